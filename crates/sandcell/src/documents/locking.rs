//! Lets one approval at a time write to a folder, across processes.
//!
//! The lock is on the folder, because saving replaces the file and a lock on that would go with it.
//! Other releases take the same lock: `flock` on the folder, or on Windows a lock on a file in it.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use super::files::reason;
use crate::Error;
use crate::proposals::Unapplied;

/// Holds a folder's lock until it is dropped.
#[derive(Debug)]
pub(super) struct FolderLock {
    file: File,
    /// Removes the lock's file, which Windows refuses while another process has it open.
    #[cfg(windows)]
    _path: tempfile::TempPath,
}

impl FolderLock {
    pub(super) fn take(
        folder: &Path,
        timeout: Duration,
        keep_waiting: &mut dyn FnMut() -> bool,
    ) -> Result<Self, Unapplied> {
        let (deadline, shown) = (Instant::now() + timeout, folder.display());
        let cannot_lock = |why: &str| Unapplied::pending(format!("cannot lock {shown}: {why}"));
        let lock = Self::open(folder).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Unapplied::Stale(format!("{shown} is gone")),
            _ => cannot_lock(&reason(&error)),
        })?;
        loop {
            match lock.file.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::Error(error)) => return Err(cannot_lock(&reason(&error))),
                Err(_) if Instant::now() >= deadline => {
                    return Err(cannot_lock("another process keeps it locked"));
                }
                Err(_) if !keep_waiting() => return Err(Unapplied::Pending(Error::Interrupted)),
                Err(_) => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    #[cfg(unix)]
    fn open(folder: &Path) -> io::Result<Self> {
        Ok(Self { file: File::open(folder)? })
    }

    #[cfg(windows)]
    fn open(folder: &Path) -> io::Result<Self> {
        use std::os::windows::fs::OpenOptionsExt;
        const SHARE_READ_AND_WRITE: u32 = 3;
        let (path, mut options) = (folder.join(".sandcell.lock"), File::options());
        let file = options.write(true).create(true).share_mode(SHARE_READ_AND_WRITE).open(&path)?;
        Ok(Self { file, _path: tempfile::TempPath::try_from_path(path)? })
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Closing the file is not enough, since a child forked meanwhile shares the lock.
        _ = self.file.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_stays_locked_leaves_the_proposal_pending() {
        let folder = tempfile::tempdir().expect("a folder");
        let take = || FolderLock::take(folder.path(), Duration::ZERO, &mut || true);
        let held = take().expect("the first lock");
        let Err(Unapplied::Pending(error)) = take() else { panic!("it was locked twice") };
        assert!(error.to_string().ends_with("keeps it locked; the proposal is still pending"));
        drop(held);
        assert!(take().is_ok());
    }
}
