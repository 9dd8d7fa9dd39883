//! How a cell hands over its variables, and gets them back.
//!
//! The cell writes them as **parts**, which mean nothing to the host. A part crosses in **chunks**
//! of one size, and a chunk that the host already has is only named by its hash.

use serde::{Deserialize, Serialize};

/// The bytes in every chunk but a part's last. Stored snapshots are cut at this size too.
pub const CHUNK_SIZE: usize = 256 << 10;

/// The BLAKE3 hash of a chunk.
pub type ChunkHash = [u8; 32];

/// The name of the chunk with these bytes.
pub fn chunk_hash(bytes: &[u8]) -> ChunkHash {
    blake3::hash(bytes).into()
}

/// Asks a cell for its variables.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Save {
    /// As [`Order::run`](crate::Order::run).
    pub run: u64,
    /// The most bytes that the parts may have together.
    pub limit: u64,
    /// The variables to leave out, because an earlier attempt did not get past them.
    pub skip: Vec<String>,
    /// As [`Order::recall`](crate::Order::recall).
    pub recall: Option<u64>,
    /// As [`Order::after_failure`](crate::Order::after_failure).
    pub after_failure: bool,
}

/// Gives a fresh cell the variables of another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Load {
    /// As [`Order::run`](crate::Order::run).
    pub run: u64,
    /// The size of each part.
    pub sizes: Vec<u64>,
    /// As [`Save::skip`].
    pub skip: Vec<String>,
}

/// What a cell says while it saves or loads. It ends with `Done`, whose body after a save has the
/// numbers of the parts to keep, each as a little-endian `u32`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    /// It is about to save or load the variable of this name.
    WorkingOn(String),
    /// The body is the next chunk of the present part.
    Chunk,
    /// The next chunk is one that the host has.
    KnownChunk(ChunkHash),
    /// The present part is complete.
    EndOfPart,
    /// A variable could not be saved or loaded.
    Skipped(Skipped),
}

/// A variable that a snapshot lacks. The words are a cell's, and cannot be trusted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skipped {
    /// The variable's name.
    pub name: String,
    /// Why it was left out.
    pub why: String,
    /// The line of the script that made it. Empty if that is not known.
    pub line: String,
}
