//! The bytes of snapshots, by their hashes, wherever they lie.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use sandcell_backend::Context;
use sandcell_protocol::{CHUNK_SIZE, ChunkHash, chunk_hash};
use sandcell_store::Store;
use serde::{Deserialize, Serialize};

use super::manifest::damaged;
use crate::{Error, File, Result};

/// A file, or a part of the variables, as the chunks that it is cut into.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Content {
    pub size: u64,
    pub hashes: Vec<ChunkHash>,
}

/// Where one chunk lies.
#[derive(Debug, Clone)]
pub(crate) enum Chunk {
    File(File, Range<usize>),
    Memory(Arc<Vec<u8>>, Range<usize>),
}

/// Finds chunks: among its own, and then in the store if it has one.
#[derive(Debug, Clone, Default)]
pub(crate) struct Chunks {
    pub own: HashMap<ChunkHash, Chunk>,
    pub store: Option<Store>,
}

impl Content {
    /// Each chunk's hash, and where in the content it lies.
    pub(crate) fn chunks(&self) -> impl Iterator<Item = (&ChunkHash, Range<usize>)> {
        self.hashes.iter().zip(ranges(self.size))
    }

    pub(crate) fn is_consistent(&self) -> bool {
        self.size.div_ceil(CHUNK_SIZE as u64) == self.hashes.len() as u64
    }

    /// Reads and hashes a file.
    pub(crate) fn of(file: &File) -> Result<Self> {
        let hash = |range| Ok(chunk_hash(&Chunk::File(file.clone(), range).read()?));
        Ok(Self {
            size: file.size(),
            hashes: ranges(file.size()).map(hash).collect::<Result<_>>()?,
        })
    }
}

fn ranges(size: u64) -> impl Iterator<Item = Range<usize>> {
    let size = size as usize;
    (0..size).step_by(CHUNK_SIZE).map(move |start| start..size.min(start + CHUNK_SIZE))
}

impl Chunk {
    fn read(&self) -> Result<Vec<u8>> {
        match self {
            Self::Memory(bytes, range) => Ok(bytes[range.clone()].to_vec()),
            Self::File(file, range) => {
                let mut bytes = vec![0; range.len()];
                file.read_at(&mut bytes, range.start as u64).context("read a snapshot")?;
                Ok(bytes)
            }
        }
    }
}

impl Chunks {
    /// Those of a store, and no others.
    pub(crate) fn in_store(store: &Store) -> Self {
        Self { own: HashMap::new(), store: Some(store.clone()) }
    }

    /// Notes that `file` has the chunks of `content`.
    pub(crate) fn add_file(&mut self, file: &File, content: &Content) {
        let chunk = |(hash, range): (&ChunkHash, _)| (*hash, Chunk::File(file.clone(), range));
        self.own.extend(content.chunks().map(chunk));
    }

    pub(crate) fn read(&self, hash: &ChunkHash) -> Result<Vec<u8>> {
        if let Some(chunk) = self.own.get(hash) {
            return chunk.read();
        }
        let stored = self.store.as_ref().map(|store| store.chunk(hash)).transpose()?.flatten();
        stored.filter(|bytes| chunk_hash(bytes) == *hash).ok_or_else(damaged_in_store)
    }

    /// Reads the chunks of `content` one by one.
    pub(crate) fn read_all(&self, content: &Content) -> impl Iterator<Item = Result<Vec<u8>>> {
        content.chunks().map(|(hash, range)| {
            Some(self.read(hash)?).filter(|bytes| bytes.len() == range.len()).ok_or_else(damaged)
        })
    }
}

fn damaged_in_store() -> Error {
    Error::Store("some of its data is missing from the store, or is damaged".into())
}
