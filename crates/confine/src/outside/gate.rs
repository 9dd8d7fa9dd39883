//! The gate, at which some of a cell's system calls wait for the host to allow or refuse them.
//!
//! The host allows a call only by looking at its registers, which cannot change while it waits. If
//! a call names its target in memory, which the cell could change, the host makes the call itself.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use super::shortage::despite_shortage;
use super::{Cell, handlers, metadata, moves};
use crate::sys;

/// The listener of one cell's seccomp filter.
#[derive(Debug)]
pub struct Gate(OwnedFd);

/// A system call that only the session's limits can decide.
#[derive(Debug, Clone, Copy)]
pub struct Request {
    id: u64,
    /// The thread that waits.
    pub thread: u32,
    /// What it wants.
    pub kind: RequestKind,
}

/// What a [`Request`] asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RequestKind {
    /// Another thread.
    Thread,
    /// Another process.
    Process,
    /// This many bytes of shared memory.
    SharedMemory(u64),
    /// To be the cell's checkpoint, with a channel of its own at this descriptor.
    Park(u32),
}

impl AsFd for Gate {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Gate {
    pub(super) fn new(listener: OwnedFd) -> Self {
        Self(listener)
    }

    /// Whether a call waits that has not been taken yet.
    pub fn is_readable(&self) -> bool {
        sys::is_readable(self)
    }

    /// Takes one waiting call. The gate must be readable. A call that depends on the session's
    /// limits is returned, and any other is answered here.
    pub fn receive(&self, cell: &Cell) -> Option<Request> {
        // SAFETY: all zeros is a valid `seccomp_notif`, and what the kernel demands.
        let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call).ok()?;
        let (id, thread, arguments) = (call.id, call.pid, call.data.args);
        let (number, target) = (libc::c_long::from(call.data.nr), arguments[0] as i32);
        let waiting = || self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { id });
        if let Some(wanted) = moves::Move::decode(number, arguments) {
            let make = || wanted.make(thread, cell.folder(), waiting);
            match despite_shortage(Some(self.as_fd()), make) {
                Ok(is_made) => self.answer(id, 0, !is_made),
                Err(error) => self.answer(id, errno_of(&error), false),
            }
            return None;
        }
        let kind = match number {
            libc::SYS_clone if target & libc::CLONE_THREAD != 0 => RequestKind::Thread,
            libc::SYS_clone => RequestKind::Process,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_fork | libc::SYS_vfork => RequestKind::Process,
            libc::SYS_getpriority => RequestKind::Park(arguments[1] as u32),
            libc::SYS_mmap => RequestKind::SharedMemory(arguments[1]),
            libc::SYS_rt_sigaction => {
                let adjust = || handlers::make_restarting(thread, arguments[1], waiting);
                let _ = despite_shortage(Some(self.as_fd()), adjust);
                self.answer(id, 0, true);
                return None;
            }
            _ => {
                let group = cell.group();
                match metadata::Change::decode(number, arguments) {
                    Some(change) => {
                        let make = || change.make(thread, cell.folder(), waiting);
                        let made = despite_shortage(Some(self.as_fd()), make);
                        self.answer(id, made.as_ref().err().map_or(0, errno_of), false);
                    }
                    // Every other gated call has a process as its first argument.
                    None if group.holds(target) => self.answer(id, 0, true),
                    None if number == libc::SYS_kill && group.is_named_by(target) => {
                        self.answer(id, 0, true);
                    }
                    // As with namespaces, other processes seem not to exist.
                    None => self.answer(id, libc::ESRCH, false),
                }
                return None;
            }
        };
        Some(Request { id, thread, kind })
    }

    /// Lets the call go on.
    pub fn allow(&self, request: Request) {
        self.answer(request.id, 0, true);
    }

    /// Answers by putting one end of a new channel at `descriptor`. Returns the other end. After
    /// an error the call still waits.
    pub fn hand_channel(&self, request: Request, descriptor: u32) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let mut addition = libc::seccomp_notif_addfd {
            id: request.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
            srcfd: theirs.as_raw_fd() as u32,
            newfd: descriptor,
            newfd_flags: libc::O_CLOEXEC as u32,
        };
        self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition)?;
        // Only from Linux 5.14 could the call above answer as well.
        let mut answer = libc::seccomp_notif_resp { id: request.id, val: 0, error: 0, flags: 0 };
        self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer).map(|()| ours)
    }

    /// Fails the call as the kernel would for lack of resources.
    pub fn refuse(&self, request: Request) {
        let memory = matches!(request.kind, RequestKind::SharedMemory(_));
        self.answer(request.id, if memory { libc::ENOMEM } else { libc::EAGAIN }, false);
    }

    fn answer(&self, id: u64, errno: i32, go_on: bool) {
        let flags = if go_on { libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 };
        let mut answer = libc::seccomp_notif_resp { id, val: 0, error: -errno, flags };
        // This fails only if the caller no longer waits.
        let _ = self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer);
    }

    fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<()> {
        assert_eq!(request as usize >> 16 & 0x3fff, size_of::<T>());
        loop {
            // SAFETY: a request's number holds the size that the kernel will touch, checked above.
            match sys::check(unsafe {
                libc::ioctl(self.0.as_raw_fd(), request, &raw mut *argument)
            }) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                done => return done.map(drop),
            }
        }
    }
}

fn errno_of(error: &io::Error) -> i32 {
    error.raw_os_error().unwrap_or(libc::EPERM)
}
