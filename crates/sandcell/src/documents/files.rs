//! Finds and reads the files of documents. An error names no path, so that a cell may see it.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use sandcell_documents::MAX_FILE_BYTES;

/// The most symbolic links that are followed, as in Linux.
const MAX_LINKS: usize = 40;

/// A file's inode, time of last change and size.
pub(super) type Version = (u64, Option<SystemTime>, u64);

/// The file's content, or `None` if there is no such file.
pub(super) fn read(path: &Path) -> Result<Option<Vec<u8>>, String> {
    let content = fs::metadata(path).and_then(|metadata| {
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        check_size(metadata.len()).map_err(io::Error::other)?;
        fs::read(path)
    });
    match content {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        content => content.map(Some).map_err(|error| reason(&error)),
    }
}

pub(super) fn check_size(size: u64) -> Result<(), String> {
    let why = || format!("it is larger than the limit of {} MiB; split it", MAX_FILE_BYTES >> 20);
    if size > MAX_FILE_BYTES as u64 { Err(why()) } else { Ok(()) }
}

/// The system's words for an error, without the number and the path that Rust adds.
pub(super) fn reason(error: &io::Error) -> String {
    error.to_string().split(" (os error").next().unwrap_or_default().into()
}

/// Makes a path absolute and follows its links, since approval may come from another process and
/// folder. Unlike `canonicalize`, it allows the file not to exist yet.
pub(super) fn resolve(path: &Path) -> PathBuf {
    follow(path, MAX_LINKS)
}

fn follow(path: &Path, links_left: usize) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let folder = path.parent().and_then(|folder| dunce::canonicalize(folder).ok());
        let Some((folder, name)) = folder.zip(path.file_name()) else { return path };
        match fs::read_link(&path) {
            Ok(target) if links_left > 0 => follow(&folder.join(target), links_left - 1),
            _ => folder.join(name),
        }
    })
}

pub(super) fn version(path: &Path) -> Option<Version> {
    let metadata = fs::metadata(path).ok()?;
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(&metadata);
    #[cfg(not(unix))]
    let inode = 0;
    Some((inode, metadata.modified().ok(), metadata.len()))
}
