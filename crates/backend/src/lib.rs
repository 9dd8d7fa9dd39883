//! Internal to sandcell: the interface between the engine and its cells.
//!
//! A [`Backend`] makes cells, on this machine or on a server, and states its [`Capabilities`]. A
//! session drives its [`Cell`] without knowing which kind it has. A back end is given limits and
//! mounts, and knows nothing of policies, rules or tools.
//!
//! The crate also holds what both sides of that interface need: errors, limits, the [`files`] that
//! runs write, and the [`Poller`] that a session waits on.

mod backend;
mod cell;
mod clip;
pub mod descriptors;
mod error;
pub mod files;
mod hex;
mod limits;
mod mounts;
mod owner;
mod poller;
pub mod spelling;

pub use backend::{
    AUTO_PRELOAD, Backend, CancelCheck, Capabilities, CellRequest, PoolUsage, pool_closed,
};
pub use cell::{Cell, CellChannel, End, Exit, MAX_HEAD, NoCheckpoint, Status, Stream, max_body};
pub use clip::clip;
pub use error::{Context, Error, Result};
pub use hex::hex;
pub use limits::{Limit, Limits, parse_size, set_limit, show_size};
pub use mounts::{Mounts, SKILL_PREFIX, TOO_WIDE, each_mount, find_mount, place_of_mount};
pub use owner::Owner;
pub use poller::Poller;
