//! Forks a cell, so that the fork can take over if the cell is killed.
//!
//! The fork is as untrusted as the cell. The host allows it only when it has asked for one, and
//! then keeps it stopped.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use rustix::process::{self, WaitOptions};

use crate::{CHECKPOINT_TRIES, PARK, sys};

/// Reaps the `previous` checkpoint, which the host has killed, and makes another.
///
/// Returns its id, or `None` if the host refused. In the checkpoint itself this returns
/// `Some(0)`, with a new and empty stream behind `channel`.
pub fn checkpoint(channel: BorrowedFd<'_>, previous: Option<i32>) -> Option<i32> {
    if let Some(previous) = previous.and_then(|pid| sys::pid(pid).ok()) {
        let _ =
            rustix::io::retry_on_intr(|| process::waitpid(Some(previous), WaitOptions::empty()));
    }
    for _ in 0..CHECKPOINT_TRIES {
        // The interpreter's own fork would run handlers that reseed `random` and close things,
        // where a checkpoint must be an exact copy.
        // SAFETY: the host lets this fork go ahead only in a process with one thread.
        match sys::check(unsafe { libc::fork() }) {
            Ok(0) => {
                // SAFETY: takes no pointer. The gate answers in the kernel's place.
                if unsafe { libc::syscall(libc::SYS_getpriority, PARK, channel.as_raw_fd()) } < 0 {
                    sys::exit(1);
                }
                return Some(0);
            }
            Ok(pid) => return Some(pid as i32),
            // A thread that was just joined may still be counted.
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EINTR)) => {
                std::thread::sleep(Duration::from_millis(2));
            }
            Err(_) => break,
        }
    }
    None
}
