//! Changes a file's mode, times or size on a cell's behalf, if the file is the cell's own. Landlock
//! does not cover these calls, or covers the last only from version 3.
//!
//! The host opens the file, checks where that handle leads, and acts on the handle. Whatever the
//! cell renames or rewrites meanwhile, the file that was checked is the file that changes.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, CWD, Mode, OFlags, ResolveFlags, Timespec, Timestamps};
use rustix::io::Errno;

use crate::{sys, tree};

#[derive(Debug)]
pub(super) struct Change {
    /// The cell's descriptor at which the path starts, or `AT_FDCWD`.
    start: i32,
    /// The path's address in the cell, or 0 for the descriptor itself.
    path: u64,
    follow: bool,
    what: What,
}

#[derive(Debug)]
enum What {
    Mode(u32),
    /// The times' address in the cell, or 0 for now.
    Times(u64),
    Size(i64),
}

impl Change {
    pub(super) fn decode(number: libc::c_long, [a, b, c, d, ..]: [u64; 6]) -> Option<Self> {
        let (start, path, what) = match number {
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chmod => (libc::AT_FDCWD, a, What::Mode(b as u32)),
            libc::SYS_fchmod => (a as i32, 0, What::Mode(b as u32)),
            libc::SYS_fchmodat => (a as i32, b, What::Mode(c as u32)),
            libc::SYS_utimensat => (a as i32, b, What::Times(c)),
            libc::SYS_truncate => (libc::AT_FDCWD, a, What::Size(b as i64)),
            _ => return None,
        };
        let follow = number != libc::SYS_utimensat || d as i32 & libc::AT_SYMLINK_NOFOLLOW == 0;
        Some(Self { start, path, follow, what })
    }

    /// Makes the change. `waiting` fails if the thread has ended, in which case its id may now be
    /// another process's.
    pub(super) fn make(
        &self,
        thread: u32,
        folder: &Path,
        waiting: impl Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        let memory = File::open(format!("/proc/{thread}/mem"))?;
        let file = self.open(thread, &memory)?;
        waiting()?;
        let handle = tree::path_of(&file);
        let place = std::fs::read_link(&handle)?;
        // The folder's own mode is what keeps other users out.
        if !place.starts_with(folder) || place == folder {
            return Err(Errno::ACCESS.into());
        }
        match self.what {
            What::Mode(mode) => Ok(fs::chmod(handle, Mode::from_raw_mode(mode & 0o777))?),
            What::Times(address) => {
                Ok(fs::utimensat(CWD, handle, &times(&memory, address)?, AtFlags::empty())?)
            }
            What::Size(size) => {
                // Past its own limit, the kernel would send the host a signal that ends it.
                let most = sys::file_size_limit(thread as i32)?.min(sys::file_size_limit(0)?);
                if u64::try_from(size).is_ok_and(|size| size > most) {
                    return Err(Errno::FBIG.into());
                }
                sys::truncate(handle, size)
            }
        }
    }

    fn open(&self, thread: u32, memory: &File) -> io::Result<OwnedFd> {
        if self.path == 0 {
            return start_of(thread, self.start);
        }
        let how = if self.follow { OFlags::empty() } else { OFlags::NOFOLLOW };
        open_in_cell(thread, self.start, &text(memory, self.path)?, how)
    }
}

/// A handle on what `path` means to a cell's `thread`, from its descriptor `start`.
pub(super) fn open_in_cell(
    thread: u32,
    start: i32,
    path: &CStr,
    how: OFlags,
) -> io::Result<OwnedFd> {
    // This is how libc changes a mode without following a link.
    let own = path.to_str().ok().and_then(|path| path.strip_prefix("/proc/self/fd/"));
    if let Some(fd) = own.and_then(|fd| fd.parse().ok()) {
        return Ok(descriptor(thread, fd)?);
    }
    let how = how | OFlags::PATH | OFlags::CLOEXEC;
    let start = start_of(thread, start)?;
    Ok(fs::openat2(start, path, how, Mode::empty(), ResolveFlags::NO_MAGICLINKS)?)
}

fn start_of(thread: u32, fd: i32) -> io::Result<OwnedFd> {
    let is_closed = |errno| if errno == Errno::NOENT { Errno::BADF } else { errno };
    Ok(descriptor(thread, fd).map_err(is_closed)?)
}

fn descriptor(thread: u32, fd: i32) -> rustix::io::Result<OwnedFd> {
    let how = OFlags::PATH | OFlags::CLOEXEC;
    match fd {
        libc::AT_FDCWD => fs::open(format!("/proc/{thread}/cwd"), how, Mode::empty()),
        fd => fs::open(format!("/proc/{thread}/fd/{fd}"), how, Mode::empty()),
    }
}

pub(super) fn text(memory: &File, address: u64) -> io::Result<CString> {
    let mut bytes = [0; libc::PATH_MAX as usize];
    let count = memory.read_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
    Ok(CStr::from_bytes_until_nul(&bytes[..count]).map_err(|_| Errno::NAMETOOLONG)?.to_owned())
}

fn times(memory: &File, address: u64) -> io::Result<Timestamps> {
    let mut words = [0, fs::UTIME_NOW, 0, fs::UTIME_NOW].map(i64::to_ne_bytes);
    if address != 0 {
        memory.read_exact_at(words.as_flattened_mut(), address).map_err(|_| Errno::FAULT)?;
    }
    let [access, access_nanos, change, change_nanos] = words.map(i64::from_ne_bytes);
    Ok(Timestamps {
        last_access: Timespec { tv_sec: access, tv_nsec: access_nanos },
        last_modification: Timespec { tv_sec: change, tv_nsec: change_nanos },
    })
}
