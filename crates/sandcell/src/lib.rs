//! Run a model's Python on real CPython, in a cell that the Linux kernel confines.
//!
//! A [`Pool`] keeps a warm interpreter and a few spare cells. Each [`Session`] takes a cell that
//! no other has used, runs scripts in it under a [`Policy`], and serves their calls to [`Tool`]s.
//!
//! ```no_run
//! use sandcell::{Policy, Pool, Tool, Value};
//!
//! let pool = Pool::builder().start()?;
//! let double = Tool::new("double", |arguments| {
//!     let n = arguments.get(0, "n").and_then(Value::as_i64).ok_or("n must be an int")?;
//!     Ok(Value::from(n * 2))
//! });
//! let mut session = pool.session(&Policy::default(), [double])?;
//! assert_eq!(session.run("double(20) + 2")?.value(), Value::Int(42));
//! # Ok::<(), sandcell::Error>(())
//! ```
//!
//! The code that runs inside cells ships in the `sandcell` Python package, so the interpreter
//! that the pool starts must have that package installed.

mod background;
pub mod codetool;
pub mod documents;
pub mod engine;
mod http;
mod outcome;
mod policy;
mod pool;
pub mod proposals;
mod quoting;
mod run;
mod semaphore;
mod session;
mod snapshot;
mod sources;
pub mod store;
mod tasks;
mod text;
mod tokens;
pub mod tools;

pub use codetool::{CodeTool, CodeToolBuilder};
pub use documents::{Document, DocumentSet};
pub use outcome::{Call, CallOutcome, Failure, FailureKind, Interval, Outcome, State};
pub use policy::{Budget, Mode, Period, Policy, PolicyBuilder, Rule, Secret};
pub use pool::{Pool, PoolBuilder};
pub use proposals::Proposal;
pub use sandcell_backend::files::File;
pub use sandcell_backend::{Capabilities, Error, Limit, Limits, PoolUsage, Result, Stream};
pub use sandcell_protocol::{Isolation, Kind, Skipped, Value};
pub use sandcell_remote::ServerLocation;
pub use session::{PendingCall, Rollback, Script, Session, SessionOptions, SessionSpec, ToolStyle};
pub use snapshot::Snapshot;
pub use store::Store;
pub use tasks::{ModelCall, Task};
pub use tools::{Arguments, Tool, ToolError};

#[cfg(all(doctest, feature = "local", target_os = "linux"))]
#[doc = include_str!("../../../docs/reference/rust.md")]
struct Manual;
