//! Internal to sandcell: what crosses the channel between a host and a cell.
//!
//! A frame is a message (the head) and at most one encoded value or image (the body). The host
//! reads all three as hostile input, so every length is checked before memory is spent on it.

mod frame;
mod image;
mod isolation;
mod message;
mod snapshot;
mod spin;
mod token;
mod value;

pub use frame::{Inbox, Outbox};
pub use image::image_format;
pub use isolation::Isolation;
pub use message::{Cause, Fault, FromCell, Open, Order, Raised, Settings, Signature, ToCell};
pub use snapshot::{CHUNK_SIZE, ChunkHash, Load, Progress, Save, Skipped, chunk_hash};
pub use spin::Spinner;
pub use token::{Kind, MAX_DEPTH, Reader, Token, Writer, measure};
pub use value::Value;

/// The signal that asks a cell's main thread to stop its script: `SIGRTMAX - 2`, which programs
/// are unlikely to claim for themselves as they do `SIGINT`.
pub const INTERRUPT_SIGNAL: i32 = 62;

/// The most characters in the text of a run, unless a code tool has another limit.
pub const DEFAULT_MAX_CHARS: usize = 8_000;

/// The most bytes in one image.
pub const MAX_IMAGE_BYTES: usize = 1 << 20;

/// The most images that one run returns.
pub const MAX_IMAGES: usize = 32;

/// The most files and folders that a cell may hold.
pub const MAX_FILES: u64 = 100_000;

/// How deeply its folders may nest.
pub const MAX_NESTING: usize = 64;

/// A cell holds on to a last value of this many bytes or more, in case a model is told to read it.
pub const RECALLED_FROM: usize = 256;

/// Why bytes could not be read or written as a frame or a value.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize,
)]
pub enum Error {
    /// The value is past the size limit.
    #[error("the value is too large")]
    TooLarge,
    /// The value is nested past [`MAX_DEPTH`].
    #[error("the value is nested more than {MAX_DEPTH} levels deep, or contains itself")]
    TooDeep,
    /// The bytes do not follow the format.
    #[error("malformed data")]
    Malformed,
}
