//! Lets the host go on measuring its cells while it has no descriptor to spare.
//!
//! The limit on descriptors applies to each table of them, and a thread can have a table of its own.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr;

use crate::sys;

/// Does `work`. If that finds the host out of descriptors, it is done again on a thread whose table
/// holds only the standard streams and `kept`.
///
/// `work` must use no other descriptor of the host's, and must close all that it opens.
pub(super) fn despite_shortage<T: Send>(
    kept: Option<BorrowedFd<'_>>,
    work: impl Fn() -> io::Result<T> + Sync,
) -> io::Result<T> {
    match work() {
        Err(error) if error.raw_os_error() == Some(libc::EMFILE) => std::thread::scope(|scope| {
            let apart = || leave_table(kept).and_then(|()| work());
            std::thread::Builder::new().spawn_scoped(scope, apart)?.join().unwrap_or(Err(error))
        }),
        done => done,
    }
}

fn leave_table(kept: Option<BorrowedFd<'_>>) -> io::Result<()> {
    let kept = kept.map_or(2, |fd| fd.as_raw_fd().max(2)) as u32;
    // SAFETY: the set outlives the calls. The descriptors are closed only in this thread's copy of
    // the table, and the thread runs nothing that uses them. That includes the host's signal
    // handlers, which are blocked first.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, ptr::null_mut());
        let own_table = libc::CLOSE_RANGE_UNSHARE;
        sys::check(libc::syscall(
            libc::SYS_close_range,
            kept + 1,
            sys::LAST_DESCRIPTOR,
            own_table,
        ))?;
        if kept > 3 {
            sys::check(libc::syscall(libc::SYS_close_range, 3, kept - 1, 0))?;
        }
    }
    Ok(())
}
