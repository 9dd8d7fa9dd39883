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

use serde::{Deserialize, Serialize};

pub use error::Error;

/// How cells are confined.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Isolation {
    /// Own namespaces and a minimal root, seccomp, and Landlock where the kernel has it.
    Namespaces,
    /// Landlock and a stricter seccomp filter. Needs no privileges.
    Landlock,
}

impl Isolation {
    /// `"namespaces"` or `"landlock"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Namespaces => "namespaces",
            Self::Landlock => "landlock",
        }
    }
}

impl std::str::FromStr for Isolation {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = [Self::Namespaces, Self::Landlock].into_iter().find(|it| it.name() == name);
        known.ok_or_else(|| format!("isolation must be auto, namespaces or landlock, not {name:?}"))
    }
}

/// The working folder, within a cell's own folder.
pub const WORK: &str = "work";
/// The folder whose files come back, within [`WORK`].
pub const OUT: &str = "out";

/// The most files and folders that a cell may hold.
pub const MAX_FILES: u64 = 100_000;

/// How often a cell asks to fork for one checkpoint.
pub const CHECKPOINT_TRIES: u32 = 5;

/// A checkpoint announces itself at the gate by `getpriority` with this, which the kernel has no
/// use for. Every container's profile lets that call through.
const PARK: i32 = i32::from_be_bytes(*b"park");

/// How far past the disk limit the kernel lets a cell write. The host can then tell a cell that
/// hit the limit from one that just fits.
const DISK_SLACK: u64 = 64 << 10;
