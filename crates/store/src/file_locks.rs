//! Proof that a process is still at work: a locked file, which the kernel unlocks at its death.
//! Process ids are reused and mean nothing in another container, and clocks cannot tell slow from
//! dead.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::fork::{self, lock};
use crate::system::{create_private_folder, open_private_file};

const SET_UP: &str = "set-up";

#[derive(Debug, Default)]
pub(crate) struct FileLocks {
    /// A store in memory has none, and no other process to convince.
    folder: Option<PathBuf>,
    held: Arc<Held>,
}

/// The locked file of each owner.
pub(crate) type Held = Mutex<HashMap<String, Option<File>>>;

impl FileLocks {
    pub(crate) fn beside(store: &Path) -> Self {
        Self { folder: Some(sibling(store, "-locks")), ..Self::default() }
    }

    /// Has every fork of this process let go of them. The caller holds [`fork::postpone`].
    pub(crate) fn keep_from_forks(&self) {
        fork::register_locks(&self.held);
    }

    /// Waits until no other process is creating or migrating the store.
    pub(crate) fn set_up(&self) -> io::Result<Option<File>> {
        self.locked(SET_UP)
    }

    /// Locks a file named `owner`. Call it inside a writing transaction, so that [`Self::sweep`]
    /// cannot come between the file's creation and its locking.
    pub(crate) fn hold(&self, owner: &str) -> io::Result<()> {
        if !lock(&self.held).contains_key(owner) {
            let file = self.locked(owner)?;
            lock(&self.held).insert(owner.into(), file);
        }
        Ok(())
    }

    /// Removes the lock named `owner`. Call it outside any transaction.
    pub(crate) fn release(&self, owner: &str) {
        let _postponed = fork::postpone();
        let held = lock(&self.held).remove(owner);
        // A child that has yet to `exec` may share the lock, so closing the file is not enough.
        if let (Some(_file), Some(folder)) = (held, &self.folder) {
            _ = fs::remove_file(folder.join(owner));
        }
    }

    pub(crate) fn is_held(&self, owner: &str) -> io::Result<bool> {
        match &self.folder {
            Some(folder) => is_locked(&folder.join(owner)),
            None => Ok(lock(&self.held).contains_key(owner)),
        }
    }

    /// Removes the files of dead processes. Call it inside a writing transaction.
    pub(crate) fn sweep(&self) {
        let entries = self.folder.iter().flat_map(fs::read_dir).flatten().flatten();
        for entry in entries.filter(|entry| entry.file_name() != SET_UP) {
            if is_locked(&entry.path()).is_ok_and(|locked| !locked) {
                _ = fs::remove_file(entry.path());
            }
        }
    }

    fn locked(&self, name: &str) -> io::Result<Option<File>> {
        let Some(folder) = &self.folder else { return Ok(None) };
        create_private_folder(folder)?;
        let file = open_private_file(&folder.join(name))?;
        loop {
            match file.lock() {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                locked => return locked.map(|()| Some(file)),
            }
        }
    }
}

fn is_locked(path: &Path) -> io::Result<bool> {
    match File::open(path).map(|file| file.try_lock_shared()) {
        Ok(Ok(())) => Ok(false),
        Ok(Err(TryLockError::WouldBlock)) => Ok(true),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) | Ok(Err(TryLockError::Error(error))) => Err(error),
    }
}

pub(crate) fn sibling(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
