//! What the host does to a keeper and its cells.

mod cell;
mod disk;
mod gate;
mod handlers;
mod keeper;
mod memory;
mod metadata;
mod processes;
mod scratch;

pub use cell::{Cell, Streams};
pub use gate::{Gate, Request, Wish};
pub use keeper::{Keeper, Launch, News};
pub use memory::Meter;
pub use processes::{Census, Group};
pub use scratch::Scratch;
