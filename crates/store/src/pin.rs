//! Stops other processes from deleting SQLite's write-ahead log while a store is open.
//!
//! SQLite's locks belong to the process, which loses them when it closes any descriptor of the
//! file, as Python's own `sqlite3` does. The next connection to close then takes itself for the
//! last, and deletes the log that this process still writes to. So the locks that say "in use" are
//! taken again, as locks of a descriptor. Closing that descriptor would drop SQLite's, so all
//! handles on a file share it, and it outlives their connections.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use sandcell_backend::Owner;

use crate::file_locks::sibling;
use crate::fork::{Slot, lock};

/// The suffix, offset and length of the bytes that SQLite read-locks for as long as it is connected.
const IN_USE: [(&str, libc::off_t, libc::off_t); 2] = [("", 0x4000_0002, 510), ("-shm", 128, 1)];

/// The pinned files of this process, by device and inode.
static FILES: Mutex<BTreeMap<(u64, u64), Shared>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Shared {
    handles: usize,
    /// The open files, each with the process that locked it, since a forked child shares its
    /// parent's locks.
    locked: Vec<(Owner, File)>,
}

/// Holds the extra locks for one store. Make it before connecting, and postpone forks whenever it
/// is made, used or dropped.
#[derive(Debug)]
pub(crate) struct Pin {
    file: (u64, u64),
    slot: Arc<Slot>,
}

impl Pin {
    pub(crate) fn new(path: &Path, slot: Arc<Slot>) -> io::Result<Self> {
        let file = path.metadata().map(|it| (it.dev(), it.ino()))?;
        lock(&FILES).entry(file).or_default().handles += 1;
        Ok(Self { file, slot })
    }

    /// Takes the locks; call it once connected. If that fails, SQLite's own locks still apply.
    pub(crate) fn hold(&self, path: &Path) {
        let mut files = lock(&FILES);
        let locked = &mut files.entry(self.file).or_default().locked;
        if locked.iter().any(|(owner, _)| owner.is_current()) {
            return;
        }
        for (suffix, start, length) in IN_USE {
            if let Ok(file) = File::open(sibling(path, suffix)) {
                set_lock(&file, libc::F_RDLCK, start, length);
                locked.push((Owner::current(), file));
            }
        }
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let mut files = lock(&FILES);
        let shared = files.entry(self.file).or_default();
        shared.handles -= 1;
        let last = if shared.handles == 0 { files.remove(&self.file) } else { None };
        // Unlocked first, or SQLite could not fold the log into the file as it closes.
        for (owner, file) in last.iter().flat_map(|it| &it.locked) {
            if owner.is_current() {
                set_lock(file, libc::F_UNLCK, 0, 0);
            }
        }
        lock(&self.slot).take();
        drop(last);
    }
}

#[expect(unsafe_code, reason = "nothing safe locks a range through a descriptor")]
fn set_lock(file: &File, kind: libc::c_int, start: libc::off_t, length: libc::off_t) {
    let Ok(l_type) = kind.try_into() else { return };
    let range = libc::flock { l_type, l_whence: 0, l_start: start, l_len: length, l_pid: 0 };
    // SAFETY: the descriptor is open, and the call only reads `range`, which outlives it.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &raw const range) };
}
