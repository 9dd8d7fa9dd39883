//! How much of a run is kept, and its hashes.

use std::borrow::Cow;
use std::io::{self, Read};

use ring::digest::{Context, SHA256, digest};
pub(crate) use sandcell_backend::hex;
use serde::Serialize;

use crate::{FileRecord, MAX_PAYLOAD, Store};

pub(crate) const MAX_CODE: usize = 1 << 20;
const MAX_LABEL: usize = 200;
const MAX_EXCEPTION: usize = 2 << 10;
pub(crate) const MAX_FILE: u64 = 4 << 20;
/// The most that one run keeps of its calls' payloads, and again of its files and figures.
const MAX_TOTAL: u64 = 32 << 20;

/// A value in the wire format, as it was stored.
#[derive(Debug, Clone, Serialize)]
pub struct Payload {
    /// `None` if there was none, or it was not kept.
    #[serde(rename = "encoded", with = "serde_bytes")]
    pub bytes: Option<Vec<u8>>,
    /// Its length, or 0 if there was none.
    pub size: i64,
}

/// The bytes that a run may still store of one kind of payload.
pub(crate) struct Allowance(u64);

impl Allowance {
    pub(crate) fn new(payloads: bool) -> Self {
        Self(if payloads { MAX_TOTAL } else { 0 })
    }

    /// The room for a run's files and figures, of which each may have `most` bytes.
    pub(crate) fn for_files(payloads: bool, most: u64) -> Self {
        Self(if payloads && most > 0 { MAX_TOTAL.max(2 * most) } else { 0 })
    }

    fn take(&mut self, size: u64, most: u64) -> bool {
        let fits = self.0 > 0 && size <= most.min(self.0);
        self.0 -= if fits { size } else { 0 };
        fits
    }

    /// Part of an encoded value is of no use, so it is kept whole or not at all.
    pub(crate) fn value<'a>(&mut self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        (!bytes.is_empty() && self.take(bytes.len() as u64, MAX_PAYLOAD as u64)).then_some(bytes)
    }

    /// The figure's hash, and its content if there is room.
    pub(crate) fn image<'a>(&mut self, png: &'a [u8], most: u64) -> (String, Option<&'a [u8]>) {
        (sha256(png).unwrap_or_default(), self.take(png.len() as u64, most).then_some(png))
    }

    /// The file's hash, and its content if there is room.
    pub(crate) fn file(
        &mut self,
        file: FileRecord<'_>,
        most: u64,
    ) -> io::Result<(String, Option<Vec<u8>>)> {
        let mut kept = self.take(file.size, most).then(Vec::new);
        let keep = |chunk: &[u8]| kept.iter_mut().for_each(|kept| kept.extend_from_slice(chunk));
        Ok((read_and_hash(file.content.take(file.size), keep)?, kept))
    }
}

impl Store {
    /// What is kept of `Name: message`. The message may quote a payload, and the name cannot.
    pub(crate) fn exception<'a>(&self, error: &'a str) -> Cow<'a, str> {
        match error.split_once(':') {
            Some((name, _)) if !self.payloads => clip(name, MAX_EXCEPTION),
            _ => clip(error, MAX_EXCEPTION),
        }
    }
}

/// A name, cut to the length that a listing can show.
pub(crate) fn label(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_LABEL)]
}

/// The head and the tail, with a count in place of the rest.
pub(crate) fn clip(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most {
        return text.into();
    }
    let head = text.floor_char_boundary(most / 2);
    let tail = text.ceil_char_boundary(text.len() - most / 2);
    format!("{}\n[{} bytes not recorded]\n{}", &text[..head], tail - head, &text[tail..]).into()
}

pub(crate) fn sha256(bytes: &[u8]) -> Option<String> {
    (!bytes.is_empty()).then(|| hex(digest(&SHA256, bytes).as_ref()))
}

/// The SHA-256 of all that the reader gives, in hexadecimal.
pub fn hash_of(reader: impl Read) -> io::Result<String> {
    read_and_hash(reader, |_| {})
}

fn read_and_hash(mut reader: impl Read, mut visit: impl FnMut(&[u8])) -> io::Result<String> {
    let (mut hash, mut chunk) = (Context::new(&SHA256), Vec::new());
    while reader.by_ref().take(256 << 10).read_to_end(&mut chunk)? > 0 {
        hash.update(&chunk);
        visit(&chunk);
        chunk.clear();
    }
    Ok(hex(hash.finish().as_ref()))
}
