//! Finds the host's files behind a session's mounts.

use std::collections::BTreeMap;
use std::fs::FileType;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// The host's path behind each name that a cell sees.
pub type Mounts = BTreeMap<String, PathBuf>;

/// The name of a skill's mount begins with this. A cell finds `skill@NAME` as `skills/NAME`.
pub const SKILL_PREFIX: &str = "skill@";

/// Where a script finds the mount of this name, from its working folder.
pub fn place_of_mount(name: &str) -> String {
    name.replacen(SKILL_PREFIX, "skills/", 1)
}

/// Why the root folder, or one of `/proc`, cannot be mounted.
pub const TOO_WIDE: &str = "it would show the host's processes; mount only what the script needs";

/// Calls `find` on each mount's path, and pairs the result with the mount's name. An error names
/// the mount.
pub fn each_mount<T>(
    mounts: &Mounts,
    mut find: impl FnMut(&Path) -> Result<T, String>,
) -> Result<Vec<(&str, T)>> {
    let mounts = mounts.iter().map(|(name, path)| {
        let wrong =
            |why| Error::Policy(format!("cannot mount {} as {name:?}: {why}", path.display()));
        Ok((name.as_str(), find(path).map_err(wrong)?))
    });
    mounts.collect()
}

/// Resolves the links in a mount's path, and checks that it is a folder or a regular file.
pub fn find_mount(path: &Path) -> Result<(PathBuf, FileType), String> {
    let real = path.canonicalize().map_err(|error| error.to_string())?;
    let kind = real.metadata().map_err(|error| error.to_string())?.file_type();
    if !kind.is_dir() && !kind.is_file() {
        return Err("it is neither a folder nor a regular file".into());
    }
    Ok((real, kind))
}
