//! What differs between operating systems. On Windows, a user's folders are private already.

use std::fs::{DirBuilder, File};
use std::io;
#[cfg(unix)]
use std::os::unix::{ffi::OsStringExt, fs::DirBuilderExt, fs::OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Opens a file that only this user can read, making it if it is not there.
pub(crate) fn open_private_file(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    options.mode(0o600);
    // Windows cannot lock a file that is open only for appending.
    options.read(true).append(true).create(true).open(path)
}

pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(path)
}

/// The path that has these encoded bytes.
pub(crate) fn path_of(bytes: Vec<u8>) -> PathBuf {
    #[cfg(unix)]
    return std::ffi::OsString::from_vec(bytes).into();
    #[cfg(windows)]
    return String::from_utf8_lossy(&bytes).into_owned().into();
}

/// Only Linux has the locks that `pin.rs` takes. Elsewhere SQLite's own must do.
#[cfg(not(target_os = "linux"))]
#[derive(Debug)]
pub(crate) struct Pin;

#[cfg(not(target_os = "linux"))]
impl Pin {
    pub(crate) fn new(_: &Path, _: std::sync::Arc<crate::fork::Slot>) -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) fn hold(&self, _: &Path) {}
}

#[cfg(target_os = "linux")]
pub(crate) use crate::pin::Pin;
