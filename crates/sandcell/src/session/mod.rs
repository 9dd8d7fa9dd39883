//! Sessions: the engine that runs their scripts, and the driver for a Rust host.

mod blocking;
mod conversation;
mod documents;
mod engine;
mod fetch;
mod live;
mod mounts;
mod options;
mod origin;
mod pause;
mod paused_files;
mod preparing;
mod record;
mod rehearsal;
mod resume;
mod saving;
mod spec;
mod state;
#[cfg(test)]
mod tests;
mod transaction;
mod uploads;
mod warm;
mod workers;

pub(crate) use blocking::specs;
pub use blocking::{PendingCall, Script, Session};
pub use engine::{Engine, Job, Polled, Setup, Verification};
pub use options::SessionOptions;
pub(crate) use pause::Beginning;
pub use spec::{Rollback, SessionSpec, ToolStyle};
pub(crate) use warm::Conversations;
