//! The files that the host has given a session, in a folder that its cell can only read.

use std::collections::HashSet;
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
    names: HashSet<String>,
}

impl Uploads {
    /// Makes the folder, and shows it to the cell.
    pub(crate) fn attach(lease: &Lease) -> io::Result<Self> {
        let folder = lease.folder_for_uploads();
        DirBuilder::new().mode(0o700).recursive(true).create(&folder)?;
        let target = lease.mount_uploads().inspect_err(|_| _ = fs::remove_dir(&folder))?;
        Ok(Self { target, folder, names: HashSet::new() })
    }

    /// Adds a file, or replaces the one of that name, which must have been checked.
    pub(crate) fn add(&mut self, lease: &Lease, name: &str, file: &File) -> io::Result<()> {
        lease.supervisor.cell.link(UPLOADS, &self.target)?;
        // A script may still have the old file open or mapped, and must not see it change.
        let draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        Extent::of(file).copy_to(draft.as_file())?;
        draft.as_file().set_permissions(Permissions::from_mode(0o444))?;
        self.names.insert(name.into());
        draft.persist(self.folder.join(name)).map_err(|failure| failure.error)?;
        // gVisor keeps the first listing of a mount.
        if sandcell_confine::is_gvisor() {
            lease.remount(&self.folder, &self.target)
        } else {
            Ok(())
        }
    }

    /// Goes by the names, since listing the folder takes a descriptor, and there may be none.
    pub(crate) fn remove(&self) {
        self.names.iter().for_each(|name| _ = fs::remove_file(self.folder.join(name)));
        _ = fs::remove_dir(&self.folder);
    }
}
