//! Gathers the chunks that a cell sends as it saves, and trusts none of what it says about them.

use std::collections::HashMap;

use sandcell_backend::Context;
use sandcell_backend::files::Spool;
use sandcell_protocol::{self as protocol, CHUNK_SIZE, ChunkHash, Progress, Skipped, chunk_hash};

use super::Variables;
use crate::Result;
use crate::snapshot::{Chunk, Content};

const MOST_PARTS: usize = 100_000;
/// A cell may write a part and then abandon it, but in all only this many times what it may keep.
const MOST_WRITTEN: u64 = 4;

pub(super) struct Receiver<'a> {
    spool: &'a Spool,
    earlier: &'a Variables,
    /// The length of each chunk that the cell need not send.
    known: HashMap<ChunkHash, usize>,
    sent: HashMap<ChunkHash, Chunk>,
    parts: Vec<Content>,
    part: Content,
    /// The most bytes that may be kept, and how many more may be written.
    limit: u64,
    room: u64,
}

impl<'a> Receiver<'a> {
    pub(super) fn new(spool: &'a Spool, earlier: &'a Variables, limit: u64) -> Self {
        let chunks = earlier.parts.iter().flat_map(Content::chunks);
        let known = chunks.map(|(hash, range)| (*hash, range.len())).collect();
        let (sent, parts, part) = Default::default();
        Self { spool, earlier, known, sent, parts, part, limit, room: MOST_WRITTEN * limit }
    }

    /// The hashes of the chunks that the cell need not send, end to end.
    pub(super) fn known_hashes(&self) -> Vec<u8> {
        self.known.keys().flatten().copied().collect()
    }

    /// The outer error is the cell's fault, and the inner one the host's.
    pub(super) fn take(
        &mut self,
        progress: Progress,
        body: &[u8],
    ) -> Result<Result<()>, protocol::Error> {
        let (hash, length) = match progress {
            Progress::EndOfPart if self.parts.len() < MOST_PARTS => {
                self.parts.push(std::mem::take(&mut self.part));
                return Ok(Ok(()));
            }
            Progress::Chunk if (1..=CHUNK_SIZE).contains(&body.len()) => {
                (chunk_hash(body), body.len())
            }
            Progress::KnownChunk(hash) => {
                (hash, *self.known.get(&hash).ok_or(protocol::Error::Malformed)?)
            }
            _ => return Err(protocol::Error::Malformed),
        };
        if !self.part.size.is_multiple_of(CHUNK_SIZE as u64) {
            return Err(protocol::Error::Malformed);
        }
        self.room = self.room.checked_sub(length as u64).ok_or(protocol::Error::TooLarge)?;
        self.part.size += length as u64;
        self.part.hashes.push(hash);
        if self.known.insert(hash, length).is_some() {
            return Ok(Ok(()));
        }
        let file = self.spool.store(body, length as u64).context("keep a snapshot");
        Ok(file.map(|file| drop(self.sent.insert(hash, Chunk::File(file, 0..length)))))
    }

    /// The variables that are made of the `kept` parts, unless the cell is wrong about those.
    pub(super) fn finish(self, kept: &[u8], skipped: Vec<Skipped>) -> Option<Variables> {
        let mut written: Vec<_> = self.parts.into_iter().map(Some).collect();
        let take = |number: &[u8; 4]| written.get_mut(u32::from_le_bytes(*number) as usize)?.take();
        let parts: Vec<_> = kept.as_chunks().0.iter().map(take).collect::<Option<_>>()?;
        let mut variables = Variables { parts, skipped, ..Variables::default() };
        variables.chunks.store.clone_from(&self.earlier.chunks.store);
        for hash in variables.parts.iter().flat_map(|part| &part.hashes) {
            let chunk = self.sent.get(hash).or_else(|| self.earlier.chunks.own.get(hash));
            variables.chunks.own.extend(chunk.map(|chunk| (*hash, chunk.clone())));
        }
        (variables.parts.iter().map(|part| part.size).sum::<u64>() <= self.limit)
            .then_some(variables)
    }
}
