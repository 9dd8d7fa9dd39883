//! Sessions: the engine that runs their scripts, and the driver for a Rust host.

mod blocking;
mod closing;
mod conversation;
mod documents;
mod engine;
mod fetch;
mod journal;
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
mod starting;
mod state;
mod stepping;
#[cfg(test)]
mod tests;
mod transaction;
mod uploads;
mod warm;
mod workers;

pub(crate) use blocking::specs;
pub use blocking::{PendingCall, Script, Session};
pub use engine::{Engine, Setup};
pub use options::SessionOptions;
pub(crate) use pause::Beginning;
pub use spec::{Rollback, SessionSpec, ToolStyle};
pub use starting::{Job, Verification};
pub use stepping::Polled;
pub(crate) use warm::Conversations;
