//! Internal to sandcell: confinement of a process by the Linux kernel.
//!
//! ```text
//! host ──orders──▶ keeper ──┬─ template ──fork──▶ cell ── its threads and processes
//!   ▲                       └─ anchor (one a cell)  │
//!   ├──────── news, from keeper, template and cell ─┤
//!   └──────── channel, stdout, stderr, gate ────────┘
//! ```
//!
//! - The **keeper** is the one process that the host starts. It restarts the template, attaches
//!   mounts, and kills and removes everything when the host is gone.
//! - The **template** is a warm interpreter that does nothing but fork.
//! - An **anchor** leads the process group that holds every process of one cell, so one signal
//!   stops or kills them all. With namespaces it is also the cell's pid 1.
//! - The **gate** is a seccomp listener, through which the host rules on the few system calls that
//!   a filter cannot judge from their registers.
//!
//! [`inside`] runs in those processes, and [`inside::cell`] is the recipe to review.
//! [`outside`] runs in the host. Neither knows of scripts, tools or sessions.

#![expect(unsafe_code, reason = "this crate is the home of `unsafe`")]

mod error;
pub mod inside;
mod link;
pub mod outside;
mod sys;
pub mod tree;

pub use error::Error;
pub use sandcell_protocol::Isolation;
use sandcell_protocol::MAX_FILES;

/// The working folder, within a cell's own folder.
pub const WORK: &str = "work";
/// The folder whose files come back, within [`WORK`].
pub const OUT: &str = "out";

/// How often a cell asks to fork for one checkpoint.
pub const CHECKPOINT_TRIES: u32 = 5;

/// A checkpoint announces itself at the gate by `getpriority` with this, which the kernel has no
/// use for. Every container's profile lets that call through.
const PARK: i32 = i32::from_be_bytes(*b"park");

/// How far past the disk limit the kernel lets a cell write. The host can then tell a cell that
/// hit the limit from one that just fits.
const DISK_SLACK: u64 = 64 << 10;
