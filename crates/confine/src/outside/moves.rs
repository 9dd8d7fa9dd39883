//! Renames or links a file from one of a cell's own folders into another, on its behalf. Version 1
//! of Landlock forbids that whatever the folders.
//!
//! The host opens both folders, checks where those handles lead, and acts on the handles. A cell
//! can move nothing out of its own folder, so they cannot come to lead elsewhere.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, OFlags, RenameFlags};

use super::metadata::{open_in_cell, text};
use crate::tree;

#[derive(Debug)]
pub(super) struct Move {
    from: Name,
    to: Name,
    how: How,
}

/// The cell's descriptor at which a path starts, or `AT_FDCWD`, and the path's address in the cell.
type Name = (i32, u64);

#[derive(Debug)]
enum How {
    Rename(u32),
    Link(i32),
}

impl Move {
    pub(super) fn decode(number: libc::c_long, [a, b, c, d, e, _]: [u64; 6]) -> Option<Self> {
        let at = |how| Self { from: (a as i32, b), to: (c as i32, d), how };
        #[cfg(target_arch = "x86_64")]
        let here = |how| Self { from: (libc::AT_FDCWD, a), to: (libc::AT_FDCWD, b), how };
        Some(match number {
            #[cfg(target_arch = "x86_64")]
            libc::SYS_rename => here(How::Rename(0)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_link => here(How::Link(0)),
            libc::SYS_renameat => at(How::Rename(0)),
            libc::SYS_renameat2 => at(How::Rename(e as u32)),
            libc::SYS_linkat => at(How::Link(e as i32)),
            _ => return None,
        })
    }

    /// Makes the move if it is between two of the cell's folders, and returns whether it was. Any
    /// other is left to the kernel, where Landlock judges it. `waiting` fails if the thread has
    /// ended, in which case its id may now be another process's.
    pub(super) fn make(
        &self,
        thread: u32,
        folder: &Path,
        waiting: impl Fn() -> io::Result<()>,
    ) -> io::Result<bool> {
        let [(from, from_name), (to, to_name)] = match self.open(thread) {
            Err(error) if error.raw_os_error() != Some(libc::EMFILE) => return Ok(false),
            opened => opened?,
        };
        waiting()?;
        let (source, target) = (place_of(&from)?, place_of(&to)?);
        if !(source.starts_with(folder) && target.starts_with(folder)) {
            return Ok(false);
        }
        match self.how {
            How::Rename(flags)
                if source != target
                    && flags & !(libc::RENAME_NOREPLACE | libc::RENAME_EXCHANGE) == 0 =>
            {
                let flags = RenameFlags::from_bits_retain(flags);
                fs::renameat_with(from, from_name, to, to_name, flags)?;
            }
            How::Link(flags) if flags & !libc::AT_SYMLINK_FOLLOW == 0 => {
                fs::linkat(CWD, tree::path_of(&from), to, to_name, AtFlags::SYMLINK_FOLLOW)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Each folder, and the name in it. For a link's source, whose name may lead anywhere, the
    /// handle is on the file itself.
    fn open(&self, thread: u32) -> io::Result<[(OwnedFd, PathBuf); 2]> {
        let memory = File::open(format!("/proc/{thread}/mem"))?;
        let from = match self.how {
            How::Rename(_) => open_parent(thread, &memory, self.from)?,
            How::Link(flags) => {
                let follow = flags & libc::AT_SYMLINK_FOLLOW != 0;
                let how = if follow { OFlags::empty() } else { OFlags::NOFOLLOW };
                let path = text(&memory, self.from.1)?;
                (open_in_cell(thread, self.from.0, &path, how)?, PathBuf::new())
            }
        };
        Ok([from, open_parent(thread, &memory, self.to)?])
    }
}

fn place_of(handle: &OwnedFd) -> io::Result<PathBuf> {
    std::fs::read_link(tree::path_of(handle))
}

/// The folder that holds the last part of a path, and that part, which the kernel will not follow.
fn open_parent(thread: u32, memory: &File, (start, path): Name) -> io::Result<(OwnedFd, PathBuf)> {
    let path = text(memory, path)?;
    let (parent, name) = split(path.as_bytes()).ok_or(rustix::io::Errno::NOENT)?;
    let parent = open_in_cell(thread, start, &CString::new(parent)?, OFlags::DIRECTORY)?;
    Ok((parent, OsStr::from_bytes(name).into()))
}

/// The last part keeps the slashes that follow it, since they demand a folder.
fn split(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = path.iter().rposition(|byte| *byte != b'/')?;
    Some(match path[..end].iter().rposition(|byte| *byte == b'/') {
        Some(slash) => path.split_at(slash + 1),
        None => (b".", path),
    })
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn the_last_part_of_a_path_is_one_name() {
        let parts = |path: &'static str| {
            split(path.as_bytes()).map(|(a, b)| [a, b].map(|it| String::from_utf8_lossy(it)))
        };
        for (path, parent, name) in [
            ("a", ".", "a"),
            ("/a", "/", "a"),
            ("a//b//", "a//", "b//"),
            ("a/../..", "a/../", ".."),
        ] {
            assert_eq!(parts(path), Some([parent.into(), name.into()]));
        }
        assert_eq!([parts(""), parts("//")], [None, None]);
    }
}
