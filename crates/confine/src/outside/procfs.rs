//! Reads what the kernel says of a process.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;

use super::shortage::despite_shortage;
use crate::{is_gvisor, tree};

/// A process's folder in procfs, and its [`status`].
pub(super) type Process = (String, String);

/// Reads a file of procfs, giving an empty text if its process is gone. Fails with `OutOfMemory` if
/// the file is too long to read on the thread that watches every cell.
pub(super) fn read(path: &str) -> io::Result<String> {
    // A cell chooses how long its list of mappings is. With pandas it takes a twentieth of this.
    const MOST: u64 = 2 << 20;
    despite_shortage(None, || {
        let mut bytes = Vec::with_capacity(4096);
        match File::open(path).and_then(|file| file.take(MOST).read_to_end(&mut bytes)) {
            Ok(count) if count as u64 == MOST => Err(io::ErrorKind::OutOfMemory.into()),
            Err(error) if is_gone(&error) => Ok(String::new()),
            read => read.map(|_| String::from_utf8_lossy(&bytes).into_owned()),
        }
    })
}

/// The `status` in a process's or a thread's `folder`, from its state on. That leaves out its name,
/// which a cell chooses, and in which gVisor lets a line break begin a false field.
pub(super) fn status(folder: &str) -> io::Result<String> {
    let mut status = read(&format!("{folder}/status"))?;
    Ok(status.split_off(status.rfind("\nState:").map_or(0, |at| at + 1)))
}

/// The kernel's letter for a thread's state, unless the thread is gone.
pub(super) fn state(folder: &str) -> io::Result<Option<char>> {
    Ok(status(folder)?.strip_prefix("State:\t").and_then(|rest| rest.chars().next()))
}

/// The ids of the processes or threads that a folder of procfs lists.
pub(super) fn ids_in(folder: &str) -> io::Result<Vec<i32>> {
    despite_shortage(None, || {
        let mut ids = Vec::new();
        let mut add = |name: Option<&str>| ids.extend(name.and_then(|it| it.parse::<i32>().ok()));
        let listed = if is_gvisor() {
            // gVisor repeats entries when a listing takes several calls. This asks for more at once.
            std::fs::read_dir(folder).and_then(|mut entries| {
                entries.try_for_each(|entry| entry.map(|it| add(it.file_name().to_str())))
            })
        } else {
            File::open(folder).and_then(|folder| {
                tree::each_name(folder.as_fd(), |name| {
                    add(name.to_str().ok());
                    Ok(())
                })
            })
        };
        if is_gvisor() {
            ids.sort_unstable();
            ids.dedup();
        }
        match listed {
            Err(error) if !is_gone(&error) => Err(error),
            _ => Ok(ids),
        }
    })
}

fn is_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH))
}

/// The number on the line that starts with `name`.
pub(super) fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

/// The folder of procfs that shows a process's memory and descriptors, and its `status`.
///
/// A process whose first thread has ended shows neither in its own folder, yet runs on.
pub(super) fn inspect(pid: i32) -> io::Result<Option<Process>> {
    let living = |folder: String| -> io::Result<_> {
        let status = status(&folder)?;
        // For a thread that has ended, Linux leaves this line out, and gVisor gives zero.
        Ok(field(&status, "VmSize:").is_some_and(|size| size > 0).then_some((folder, status)))
    };
    if let Some(found) = living(format!("/proc/{pid}"))? {
        return Ok(Some(found));
    }
    for thread in ids_in(&format!("/proc/{pid}/task"))? {
        if let Some(found) = living(format!("/proc/{pid}/task/{thread}"))? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// A mapping of a file that has no name any more.
#[derive(Debug)]
pub(super) struct DeletedMapping<'a> {
    pub inode: u64,
    /// How far into the file the mapping reaches.
    pub extent: u64,
    pub path: &'a str,
}

pub(super) fn deleted_mappings(maps: &str) -> impl Iterator<Item = DeletedMapping<'_>> {
    maps.lines().filter_map(|line| {
        let mut fields = line.strip_suffix(" (deleted)")?.splitn(6, ' ');
        let hex = |text: &str| u64::from_str_radix(text, 16).ok();
        let (start, end) = fields.next()?.split_once('-')?;
        let extent = (hex(end)? - hex(start)?).saturating_add(hex(fields.nth(1)?)?);
        Some(DeletedMapping {
            inode: fields.nth(1)?.parse().ok()?,
            extent,
            path: fields.next()?.trim(),
        })
    })
}
