//! A pool's scratch folder.
//!
//! The keeper removes it when the host ends, and the host removes it when the keeper ends. If both
//! are killed at once, the lock on it is released, and the next pool removes it.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, Mode, OFlags};

use crate::{remove_scratch, sys};

const PREFIX: &str = "sandcell-pool-";

/// A private folder that is locked while in use.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    /// Makes a folder in the system's place for temporary files.
    pub fn create() -> io::Result<Self> {
        Self::create_in(&std::env::temp_dir())
    }

    /// Makes a folder in `base`.
    pub fn create_in(base: &Path) -> io::Result<Self> {
        let base = base.canonicalize()?;
        sweep(&base);
        loop {
            let path = base.join(format!("{PREFIX}{}", sys::random_name()?));
            DirBuilder::new().mode(0o700).create(&path)?;
            // Another pool's sweep may take the folder before it is locked.
            match lock(&path) {
                Ok(lock) if path.exists() => return Ok(Self { path, _lock: lock }),
                Err(error)
                    if !matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EAGAIN)) =>
                {
                    let _ = fs::remove_dir(&path);
                    return Err(error);
                }
                _ => {}
            }
        }
    }

    /// Where it is. The path holds no link.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Removes it, and all that it holds.
    pub fn remove(&self) {
        remove_scratch(&self.path);
    }
}

fn lock(path: &Path) -> io::Result<File> {
    let how = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = rustix::fs::open(path, how, Mode::empty())?;
    rustix::fs::flock(&folder, FlockOperation::NonBlockingLockExclusive)?;
    Ok(folder.into())
}

fn sweep(base: &Path) {
    let user = rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(base).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let suffix = name.to_str().and_then(|name| name.strip_prefix(PREFIX));
        if suffix.is_some_and(|s| s.len() == 16 && s.bytes().all(|byte| byte.is_ascii_hexdigit()))
            && let Ok(abandoned) = lock(&entry.path())
            && abandoned.metadata().is_ok_and(|folder| folder.uid() == user)
        {
            remove_scratch(&entry.path());
        }
    }
}
