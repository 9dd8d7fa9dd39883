//! The files that the host has given a session, in a folder that its cell can only read.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;

use sandcell_backend::files::{Extent, File, UPLOADS};

use crate::factory::Lease;

/// The folder lies in the pool's scratch folder, so it does not outlast the host.
#[derive(Debug)]
pub(crate) struct Uploads {
    folder: PathBuf,
    /// Where the cell finds the folder.
    target: PathBuf,
}

impl Uploads {
    /// Makes the folder, and shows it to the cell.
    pub(crate) fn attach(lease: &Lease) -> io::Result<Self> {
        let folder = lease.folder_for_uploads();
        DirBuilder::new().mode(0o700).recursive(true).create(&folder)?;
        Ok(Self { target: lease.mount_uploads()?, folder })
    }

    /// Adds a file, or replaces the one of that name, which must have been checked.
    pub(crate) fn add(&self, lease: &Lease, name: &str, file: &File) -> io::Result<()> {
        lease.supervisor.cell.link(UPLOADS, &self.target)?;
        // A script may still have the old file open or mapped, and must not see it change.
        let draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        Extent::of(file).copy_to(draft.as_file())?;
        draft.as_file().set_permissions(Permissions::from_mode(0o444))?;
        draft.persist(self.folder.join(name)).map(drop).map_err(|failure| failure.error)
    }

    pub(crate) fn remove(&self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}
