//! The process that leads a cell's process group.
//!
//! It shares the keeper's memory, so it costs a stack rather than a fork of an interpreter. Until
//! it is reaped, the kernel cannot reuse the group's number for unrelated processes.

use std::ffi::c_void;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use rustix::thread::UnshareFlags;

use crate::{Isolation, sys};

const STACK_WORDS: usize = 1024;

pub(super) struct Anchor {
    pub pid: i32,
    /// Must be kept until the process is reaped.
    _stack: Box<[u128]>,
}

/// Starts an anchor. It kills its group, or as pid 1 its namespace, once no process holds the
/// other end of `lifeline`.
pub(super) fn start(isolation: Isolation, lifeline: BorrowedFd<'_>) -> io::Result<Anchor> {
    let namespace = if isolation == Isolation::Namespaces { libc::CLONE_NEWPID } else { 0 };
    let anchor = clone(namespace, lifeline)?;
    // The anchor does this too, but a cell may ask to join before the anchor has run.
    let _ = rustix::process::setpgid(sys::pid(anchor.pid).ok(), sys::pid(anchor.pid).ok());
    Ok(anchor)
}

/// Starts an anchor from the template, as pid 1 of a namespace that the template's next fork joins.
/// It is the keeper's child all the same, though it shares the template's memory.
///
/// gVisor lets no process join a pid namespace, but unlike Linux it lets one make a new namespace
/// for its children again and again.
pub(super) fn start_from_template(lifeline: BorrowedFd<'_>) -> io::Result<Anchor> {
    sys::unshare(UnshareFlags::NEWPID)?;
    let anchor = clone(libc::CLONE_PARENT, lifeline)?;
    // Only the anchor itself or its parent can make its group.
    while sys::group_of(anchor.pid).is_some_and(|group| group != anchor.pid) {
        std::thread::sleep(Duration::from_micros(100));
    }
    Ok(anchor)
}

fn clone(flags: i32, lifeline: BorrowedFd<'_>) -> io::Result<Anchor> {
    let mut stack = vec![0_u128; STACK_WORDS].into_boxed_slice();
    let flags = libc::CLONE_VM | flags | libc::SIGCHLD;
    let (top, argument) = (stack.as_mut_ptr_range().end, lifeline.as_raw_fd() as usize);
    // SAFETY: the child runs only `wait_for_the_end`, on a stack that outlives it. Signals are
    // blocked across the call, so it can never run one of the keeper's handlers.
    let pid = sys::check(unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, &mut before);
        let pid = libc::clone(wait_for_the_end, top.cast(), flags, argument as *mut c_void);
        libc::sigprocmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        pid
    })? as i32;
    Ok(Anchor { pid, _stack: stack })
}

extern "C" fn wait_for_the_end(lifeline: *mut c_void) -> i32 {
    // `struct sigaction` as the kernel reads it: handler, flags, restorer, mask.
    let ignore = [libc::SIG_IGN, 0, 0, 0];
    let mut byte = 0_u8;
    // SAFETY: the memory and the thread-local storage are the keeper's, so this makes bare system
    // calls and nothing else. Their pointers are to this stack.
    unsafe {
        libc::syscall(libc::SYS_setpgid, 0, 0);
        libc::syscall(libc::SYS_prctl, libc::PR_SET_NAME, c"sandcell-anchor".as_ptr());
        // An idle cell is stopped, and its anchor with it. Have the kernel wake the anchor when the
        // keeper dies, so that it can kill the cell.
        libc::syscall(libc::SYS_prctl, libc::PR_SET_PDEATHSIG, libc::SIGCONT);
        // As pid 1 it inherits orphans, which the kernel then reaps by itself.
        libc::syscall(libc::SYS_rt_sigaction, libc::SIGCHLD, ignore.as_ptr(), 0, 8);
        libc::syscall(libc::SYS_dup3, lifeline as usize, 0, 0);
        libc::syscall(libc::SYS_close_range, 1, sys::LAST_DESCRIPTOR, 0);
        libc::syscall(libc::SYS_read, 0, &raw mut byte, 1);
        libc::syscall(libc::SYS_kill, 0, libc::SIGKILL);
    }
    0
}
