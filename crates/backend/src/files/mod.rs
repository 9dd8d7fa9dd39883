//! The files that runs write to `out/`, kept where no cell can change them.

mod ledger;
mod spool;
mod uploads;

use std::fs;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Weak};

pub use ledger::{Changes, Item, Ledger, Stamp, weight_of_path};
pub use spool::{Extent, Spool};
pub use uploads::{UPLOADS, Uploads, check_upload};

/// A file that a run wrote. It lies on disk, and stays readable after its session and pool close.
#[derive(Debug, Clone)]
pub struct File(Arc<Extent>);

impl File {
    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.0.size()
    }

    /// Where the engine keeps its hash, once that has been taken.
    #[doc(hidden)]
    pub fn sha256(&self) -> &std::sync::OnceLock<String> {
        &self.0.sha256
    }

    /// Tells it from every other file, without keeping its bytes on disk.
    #[doc(hidden)]
    pub fn downgrade(&self) -> Weak<Extent> {
        Arc::downgrade(&self.0)
    }

    /// Reads it from the start.
    pub fn open(&self) -> impl Read + Send + use<> {
        Reader { file: self.clone(), position: 0 }
    }

    /// Reads from `position` into `buffer`, and returns how many bytes that was.
    pub fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        self.0.read_at(buffer, position)
    }

    /// Writes it to `path`, making the folders above. A reader of `path` sees the old file or
    /// the whole new one.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
        fs::create_dir_all(folder)?;
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let draft = builder.prefix(".tmp").tempfile_in(folder)?;
        self.0.copy_to(draft.as_file())?;
        draft.as_file().sync_data()?;
        draft.persist(path).map(drop).map_err(|failure| failure.error)
    }
}

struct Reader {
    file: File,
    position: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}
