//! Snapshots: a session's variables, files and spending, as data that can be stored.
//!
//! The variables are opaque here. A cell writes them and a cell reads them, and the host only
//! hashes, stores and passes on their bytes.

mod chunks;
mod files;
mod manifest;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use sandcell_backend::files::Spool;
use sandcell_protocol::{Skipped, chunk_hash};

use crate::{Error, Result};
pub(crate) use chunks::{Chunk, Chunks, Content};
pub(crate) use files::HashedFiles;
pub(crate) use manifest::{Manifest, refusal};
use manifest::{cut_off, damaged};

/// A session's variables, `out/`, uploads and spending at one moment. Clones share their data.
///
/// [`Session::snapshot`](crate::Session::snapshot) makes one, and
/// [`SessionOptions::restore`](crate::SessionOptions::restore) begins any number of sessions from it.
#[derive(Debug, Clone)]
pub struct Snapshot(pub(crate) Arc<(Manifest, Chunks)>);

impl Snapshot {
    /// Copies whatever lies in a store, which may delete it, to `spool`.
    pub(crate) fn gather(manifest: Manifest, mut chunks: Chunks, spool: &Spool) -> Result<Self> {
        for part in &manifest.variables {
            if part.hashes.iter().any(|hash| !chunks.own.contains_key(hash)) {
                chunks.add_file(&files::copy(part, &chunks, spool)?, part);
            }
        }
        Ok(Self(Arc::new((manifest, Chunks { store: None, ..chunks }))))
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave in this release or an earlier one, and checks
    /// that it is whole.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        let (bytes, mut chunks) = (Arc::new(bytes), Chunks::default());
        let mut read = || {
            let (manifest, rest) = Manifest::decode(&bytes)?;
            let mut start = bytes.len() - rest.len();
            for (hash, length) in manifest.chunks() {
                let range = start..start + length;
                if chunk_hash(bytes.get(range.clone()).ok_or_else(cut_off)?) != hash {
                    return Err(damaged());
                }
                start = range.end;
                chunks.own.insert(hash, Chunk::Memory(bytes.clone(), range));
            }
            if start == bytes.len() { Ok(manifest) } else { Err(damaged()) }
        };
        Ok(Self(Arc::new((read().map_err(not_restored)?, chunks))))
    }

    /// Its stored form.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (manifest, chunks) = &*self.0;
        let (mut bytes, listed) = (manifest.encode(), manifest.chunks());
        bytes.reserve_exact(listed.iter().map(|(_, length)| length).sum());
        for (hash, _) in &listed {
            bytes.extend(chunks.read(hash)?);
        }
        Ok(bytes)
    }

    /// The variables that could not be saved.
    pub fn skipped(&self) -> &[Skipped] {
        &self.0.0.skipped
    }
}

/// Completes the clause of an error about a snapshot that the caller gave.
pub(crate) fn not_restored(error: Error) -> Error {
    match error {
        Error::Usage(why) => Error::Usage(format!("the snapshot cannot be restored: {why}")),
        other => other,
    }
}
