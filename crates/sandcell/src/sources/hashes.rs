//! Hashes a run's files, and remembers the hash of each version of a file.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use sandcell_store::{Store, hash_of};

use crate::File;

/// The cache starts again when it has this many hashes.
const MAX_CACHED: usize = 100_000;
/// The store remembers the hash of a file this large for other processes.
const LARGE: u64 = 1 << 20;

/// The SHA-256 of some bytes, in hexadecimal.
pub(crate) fn sha256(content: &[u8]) -> String {
    sandcell_backend::hex(ring::digest::digest(&ring::digest::SHA256, content).as_ref())
}

/// One version of a file of the host's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Stamp {
    /// Its device and inode, where the system has those.
    identity: (u64, u64),
    size: u64,
    pub modified: Option<SystemTime>,
    /// On Unix this is the time of the last change, which no program can set back.
    pub changed: Option<SystemTime>,
}

impl Stamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().ok();
        #[cfg(unix)]
        let (identity, changed) = {
            use std::os::unix::fs::MetadataExt;
            let since = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
            ((metadata.dev(), metadata.ino()), SystemTime::UNIX_EPOCH.checked_add(since))
        };
        #[cfg(not(unix))]
        let (identity, changed) = ((0, 0), modified);
        Self { identity, size: metadata.len(), modified, changed }
    }

    /// A file system's clock moves in ticks, of up to two seconds where it keeps no fractions. A
    /// file that changes twice within one keeps its stamp.
    fn is_settled(&self, now: SystemTime) -> bool {
        self.changed.is_some_and(|changed| {
            let since = changed.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            let tick = Duration::from_millis(if since.subsec_nanos() == 0 { 2_000 } else { 20 });
            now.duration_since(changed).is_ok_and(|age| age > tick)
        })
    }
}

/// The hashes of the host's files that a pool has taken.
#[derive(Debug, Default)]
pub(super) struct HashCache(Mutex<HashMap<(PathBuf, Stamp), String>>);

#[derive(Debug)]
pub(super) enum Content {
    Host((PathBuf, Stamp)),
    /// An upload or a file in `out/`, of which the host has a copy that never changes.
    Kept(File),
    /// The size and the hash of a document given as bytes.
    Given(u64, String),
}

impl Content {
    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Host((_, stamp)) => stamp.size,
            Self::Kept(file) => file.size(),
            Self::Given(size, _) => *size,
        }
    }

    pub(super) fn cached(&self, cache: &HashCache) -> Option<String> {
        match self {
            Self::Host(key) => cache.0.lock().get(key).cloned(),
            Self::Kept(file) => file.sha256().get().cloned(),
            Self::Given(_, hash) => Some(hash.clone()),
        }
    }

    /// `None` if it cannot be read, or is no longer the version that was listed.
    pub(super) fn hash(&self, cache: &HashCache, store: &Store) -> Option<String> {
        let key @ (path, stamp) = match self {
            Self::Host(key) => key,
            Self::Given(_, hash) => return Some(hash.clone()),
            Self::Kept(file) => {
                let hash = hash_of(file.open()).ok()?;
                return Some(file.sha256().get_or_init(|| hash).clone());
            }
        };
        let read = || hash_version(path, stamp);
        if !stamp.is_settled(SystemTime::now()) {
            return read();
        }
        let hash =
            if stamp.size < LARGE { read() } else { store.known_hash(&format!("{key:?}"), read) }?;
        let mut hashes = cache.0.lock();
        if hashes.len() >= MAX_CACHED {
            hashes.clear();
        }
        hashes.insert(key.clone(), hash.clone());
        Some(hash)
    }
}

/// The hash of the file, if it has this stamp both before and after it is read.
fn hash_version(path: &Path, stamp: &Stamp) -> Option<String> {
    let mut options = fs::File::options();
    // It may have been replaced by a link, or by a named pipe that would never open.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(
        &mut options,
        libc::O_NONBLOCK | libc::O_NOFOLLOW,
    );
    let file = options.read(true).open(path).ok()?;
    let is_same = || file.metadata().is_ok_and(|it| Stamp::of(&it) == *stamp);
    is_same().then(|| hash_of((&file).take(stamp.size)).ok())?.filter(|_| is_same())
}
