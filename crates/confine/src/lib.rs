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
//!   mounts, stops every cell if the host stops watching them, and kills and removes everything
//!   when the host is gone.
//! - The **template** is a warm interpreter that does nothing but fork.
//! - An **anchor** leads the process group that holds every process of one cell, so one signal
//!   stops or kills them all. With namespaces it is also the cell's pid 1.
//! - The **gate** is a seccomp listener, through which the host rules on the few system calls that
//!   a filter cannot judge from their registers.
//!
//! [`inside`] runs in those processes, and [`inside::cell`] has the steps that confine a cell, in
//! order. [`outside`] runs in the host. Neither knows of scripts, tools or sessions.

#![expect(unsafe_code, reason = "this crate is the home of `unsafe`")]

mod error;
pub mod inside;
mod link;
mod loaded_file;
pub mod outside;
mod sys;
pub mod tree;

pub use error::Error;
pub use loaded_file::LoadedFile;
use sandcell_protocol::{Isolation, MAX_FILES};
pub use sys::is_gvisor;

/// The working folder, within a cell's own folder.
const WORK: &str = "work";
/// Under gVisor, the mount that holds the roots of a pool's cells, within its scratch folder.
const ROOTS: &str = "roots";
/// The folder whose files come back, within the working folder.
pub const OUT: &str = "out";
/// The time of modification that [`OUT`] is created with, in seconds and nanoseconds that no
/// program would choose. While the folder still has this time it is taken to be empty, which saves
/// a short run from listing it. A script that fakes the time only delays its files to a later run,
/// which it could also do by writing them then.
pub const UNTOUCHED: (i64, u32) = (946_684_800, 271_828_183);

/// The status with which a template exits if it could not import a preload. It tells the host
/// that no other isolation mode would do better.
pub const PRELOAD_FAILED: i32 = 78;

/// A checkpoint announces itself at the gate by `getpriority` with this, which the kernel has no
/// use for. Every container's profile lets that call through. From the cell itself, the call says
/// that its fork has failed.
const PARK: i32 = i32::from_be_bytes(*b"park");

/// The folder in which the host puts new versions of the mounts of a cell without namespaces. The
/// cell may read it. It lies beside the cell's own `folder`, where the cell cannot write.
fn mirrors_of(folder: &std::path::Path) -> std::path::PathBuf {
    folder.with_extension("mounts")
}

/// Removes a pool's `scratch` folder, and first what is mounted in it.
fn remove_scratch(scratch: &std::path::Path) {
    if is_gvisor() {
        let _ = rustix::mount::unmount(scratch.join(ROOTS), rustix::mount::UnmountFlags::DETACH);
    }
    let _ = tree::remove(rustix::fs::CWD, scratch);
}

/// How much the kernel lets a cell write. It is past the `disk` limit, so that the host can tell a
/// cell that hit the limit from one that just fits.
fn with_slack(disk: u64) -> u64 {
    disk.min(1 << 60) + (64 << 10)
}
