//! Measures the space that a cell's files take.

use std::collections::HashMap;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RawDir, Stat};
use sandcell_protocol::MAX_NESTING;

use super::procfs;
use crate::{MAX_FILES, tree};

/// How many deleted files a cell may hold by a mapping alone. Each may be larger than its mapping
/// shows, up to the limit on one file, and only a privileged host could find out.
const MAX_HIDDEN: usize = 16;

/// For a cell that has a file system to itself.
pub(super) fn of_file_system(inside: &OwnedFd) -> io::Result<u64> {
    let stats = fs::fstatvfs(inside)?;
    if stats.f_files - stats.f_ffree > MAX_FILES {
        return Ok(u64::MAX);
    }
    Ok((stats.f_blocks - stats.f_bfree) * stats.f_frsize)
}

/// Whether the file system that `root` begins has more names or deeper folders than a cell may.
pub(super) fn has_too_many_files(root: &OwnedFd) -> io::Result<bool> {
    // The cell's own folder lies one level down.
    let within = fits(&tree::open_folder(root, ".")?, MAX_NESTING + 1, &mut { MAX_FILES })?;
    Ok(!within)
}

/// Takes the names beneath `folder` from `names`, leaving out mounts. Unlike [`tree::walk`] it makes
/// no call for each file, since calls are slow under gVisor.
fn fits(folder: &OwnedFd, levels: usize, names: &mut u64) -> io::Result<bool> {
    let device = fs::fstat(folder)?.st_dev;
    let is_own = |stat: Stat| stat.st_dev == device;
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut entries = RawDir::new(folder, &mut buffer);
    while let Some(entry) = tree::unless_moved(entries.next().transpose())?.flatten() {
        let name = entry.file_name();
        if [c".", c".."].contains(&name) {
            continue;
        }
        if levels == 0 || *names == 0 {
            return Ok(false);
        }
        *names -= 1;
        if entry.file_type() != FileType::Directory
            || !tree::unless_moved(fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW))?
                .is_some_and(is_own)
        {
            continue;
        }
        // The keeper may have mounted something on it since.
        let inner = match tree::open_folder(folder, name) {
            Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => None,
            opened => tree::unless_moved(opened)?,
        };
        if let Some(inner) = inner
            && is_own(fs::fstat(&inner)?)
            && !fits(&inner, levels - 1, names)?
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// For a cell that has a folder in a file system of the host's.
pub(super) fn of_folder(path: &Path, pids: &[i32]) -> io::Result<u64> {
    let root = tree::open_folder(fs::CWD, path)?;
    // By inode, so that neither links nor a file renamed during the walk count twice.
    let mut sizes = HashMap::new();
    let walked = tree::walk(&root, |entry| {
        // As in a memory file system, a folder is free until it has held many names.
        let free = if entry.kind() == FileType::Directory { 4096 } else { 0 };
        sizes.insert(entry.stat.st_ino, allocated(&entry.stat).saturating_sub(free));
        Ok(())
    });
    match walked {
        Err(error) if error.kind() == io::ErrorKind::QuotaExceeded => return Ok(u64::MAX),
        walked => walked?,
    }

    let device = fs::fstat(root)?.st_dev;
    let mut mapped = HashMap::<u64, u64>::new();
    for pid in pids {
        let Some((process, _)) = procfs::inspect(*pid)? else { continue };
        // Of a deleted file that is mapped but not open, only the mapping can be seen. Mappings
        // come first, so that a file which is opened meanwhile is not taken for one of those.
        let maps = procfs::read(&format!("{process}/maps"))?;
        for mapping in
            procfs::deleted_mappings(&maps).filter(|o| Path::new(o.path).starts_with(path))
        {
            let extent = mapped.entry(mapping.inode).or_default();
            *extent = mapping.extent.max(*extent);
        }
        let how = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let open = match fs::open(format!("{process}/fd"), how, Mode::empty()) {
            Ok(open) => open,
            // The folder of a process that is ending passes to root.
            Err(_) if procfs::inspect(*pid)?.is_none() => continue,
            Err(error) => return Err(error.into()),
        };
        tree::each_name(open.as_fd(), |fd| {
            if let Ok(stat) = fs::statat(&open, fd, AtFlags::empty())
                && stat.st_nlink == 0
                && stat.st_dev == device
            {
                sizes.insert(stat.st_ino, allocated(&stat));
            }
            Ok(())
        })?;
    }
    mapped.retain(|inode, _| !sizes.contains_key(inode));
    if mapped.len() > MAX_HIDDEN {
        return Ok(u64::MAX);
    }
    sizes.extend(mapped);
    Ok(sizes.values().fold(0, |sum, size| sum.saturating_add(*size)))
}

fn allocated(stat: &Stat) -> u64 {
    stat.st_blocks as u64 * 512
}
