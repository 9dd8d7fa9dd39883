//! The stored form of a snapshot. A conversation's save keeps the head, and the chunks apart.
//!
//! ```text
//! head     "sandcell snapshot\n" · version: u32 · length: u64 · manifest · hash of the manifest
//! chunks   each one once, in the order in which the manifest first names it
//! ```
//! Numbers are little-endian, the manifest is in postcard's encoding, and hashes are BLAKE3. The
//! host writes the head. What a cell wrote is in the chunks, which only a cell ever interprets.

use std::collections::HashSet;

use sandcell_protocol::{ChunkHash, Skipped, chunk_hash};
use sandcell_remote::wire::InnerPath;
use serde::{Deserialize, Serialize};

use super::Content;
use crate::policy::Totals;
use crate::{Error, Result};

const MAGIC: &[u8] = b"sandcell snapshot\n";
/// It must change with [`Manifest`], whose fields are encoded by position.
const VERSION: u32 = 1;

/// All that a snapshot holds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The parts that a cell made of its variables.
    pub variables: Vec<Content>,
    pub skipped: Vec<Skipped>,
    /// What `out/` holds. A folder has no content.
    pub out: Vec<(InnerPath, Option<Content>)>,
    pub uploads: Vec<(String, Content)>,
    /// What the session's budget had spent. A conversation keeps that in the store instead.
    pub spent: Totals,
}

impl Manifest {
    fn contents(&self) -> impl Iterator<Item = &Content> {
        let out = self.out.iter().filter_map(|(_, content)| content.as_ref());
        self.variables.iter().chain(out).chain(self.uploads.iter().map(|(_, content)| content))
    }

    /// The bytes of its variables and files.
    pub(crate) fn size(&self) -> u64 {
        self.contents().map(|content| content.size).sum()
    }

    /// The hash and the length of each chunk, once.
    pub(crate) fn chunks(&self) -> Vec<(ChunkHash, usize)> {
        let mut seen = HashSet::new();
        let all = self.contents().flat_map(Content::chunks);
        all.filter(|(hash, _)| seen.insert(*hash))
            .map(|(hash, range)| (*hash, range.len()))
            .collect()
    }

    pub(crate) fn hashes(&self) -> Vec<ChunkHash> {
        self.chunks().into_iter().map(|(hash, _)| hash).collect()
    }

    /// The head of a snapshot.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let manifest = postcard::to_stdvec(self).expect("a manifest has only plain data");
        let length = (manifest.len() as u64).to_le_bytes();
        [MAGIC, &VERSION.to_le_bytes(), &length, &manifest, &chunk_hash(&manifest)].concat()
    }

    /// Reads the head of a snapshot, and returns the bytes that follow it too.
    pub(crate) fn decode(bytes: &[u8]) -> Result<(Self, &[u8])> {
        let Some(rest) = bytes.strip_prefix(MAGIC) else {
            let is_cut_off = !bytes.is_empty() && MAGIC.starts_with(bytes);
            return Err(if is_cut_off { cut_off() } else { refusal("it is not a snapshot") });
        };
        let (version, rest) = rest.split_first_chunk().ok_or_else(cut_off)?;
        match u32::from_le_bytes(*version) {
            VERSION => {}
            0 => return Err(damaged()),
            newer => {
                return Err(refusal(&format!(
                    "it has format version {newer}, and this sandcell knows only up to {VERSION}; \
                     upgrade sandcell"
                )));
            }
        }
        let (length, rest) = rest.split_first_chunk().ok_or_else(cut_off)?;
        let length = usize::try_from(u64::from_le_bytes(*length)).map_err(|_| damaged())?;
        let (manifest, rest) = rest.split_at_checked(length).ok_or_else(cut_off)?;
        let (hash, rest) = rest.split_first_chunk().ok_or_else(cut_off)?;
        let is_intact = chunk_hash(manifest) == *hash;
        let manifest: Option<Self> =
            is_intact.then(|| postcard::from_bytes(manifest).ok()).flatten();
        let manifest = manifest.filter(|it| it.contents().all(Content::is_consistent));
        Ok((manifest.ok_or_else(damaged)?, rest))
    }
}

/// Errors about a snapshot are clauses, to which the caller adds which snapshot it is.
pub(crate) fn refusal(why: &str) -> Error {
    Error::Usage(why.into())
}

pub(super) fn damaged() -> Error {
    refusal("it is damaged, since its bytes do not match their checksums")
}

pub(super) fn cut_off() -> Error {
    refusal("it is cut off; check that all of its bytes were written and read")
}
