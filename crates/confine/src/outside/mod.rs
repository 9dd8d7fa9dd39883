//! What the host does to a keeper and its cells.

mod activity;
mod cell;
mod disk;
mod gate;
mod handlers;
mod keeper;
mod memory;
mod metadata;
mod moves;
mod processes;
mod procfs;
mod scratch;
mod shortage;
mod stopping;
mod vfork;

pub use activity::{Activity, cpu_time};
pub use cell::{Cell, Streams};
pub use gate::{Gate, Request, RequestKind};
pub use keeper::{Keeper, KeeperEvent, Launch};
pub use memory::{MemoryMeter, MemoryUse, Precision, tell_room};
pub use processes::{Group, TaskCount};
pub use scratch::Scratch;
pub use stopping::MOST_DELAYS;
pub(crate) use stopping::stop_groups;
