//! A cell's mounts, kept in step with the host's files.
//!
//! The kernel shows a cell every change within a mounted folder, and every write to a mounted file.
//! It does not follow the mount's path, so a file or a folder that takes the old one's place has to
//! be attached again. Under gVisor so has one that has changed, since a mount there keeps its first
//! listing, and may be a copy.

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use sandcell_backend::{Context, Result, place_of_mount};
use sandcell_protocol::Isolation;

use crate::factory::Lease;
use crate::mirror::{Mirror, Size};
use crate::mounts::{Version, identity, locate, version};

#[derive(Debug)]
pub(crate) struct Attached {
    pub name: String,
    /// Where the cell first found it.
    pub target: PathBuf,
    is_folder: bool,
    /// What the cell reads directly, if it does, as it was when it was attached.
    shown: Option<Version>,
    /// What could not be attached, and why. Trying may be slow, so it waits for another version.
    failure: Option<(Version, String)>,
    mirror: Option<Mirror>,
}

impl Attached {
    /// Shows `source`, a path free of links, to a spare cell.
    pub(crate) fn new(lease: &Lease, name: &str, source: &Path) -> Result<Self> {
        let found = source.metadata().context("attach a mount")?;
        let target = lease.mount(name, source)?;
        lease.supervisor.cell.link(&place_of_mount(name), &target).context("attach a mount")?;
        Ok(Self {
            name: name.to_owned(),
            target,
            is_folder: found.is_dir(),
            shown: Some(version(&found)),
            failure: None,
            mirror: None,
        })
    }

    /// What its mirror takes of the host's disk.
    pub(crate) fn size(&self) -> Size {
        self.mirror.as_ref().map(Mirror::size).unwrap_or_default()
    }

    /// Shows the cell what is at `path` now. A mirror may take up to `room`. The error is a clause
    /// for the model, and so names none of the host's paths.
    pub(crate) fn update(&mut self, lease: &Lease, path: &Path, room: Size) -> Result<(), String> {
        let found = path.metadata().map_err(|error| error.kind().to_string());
        let updated = found.and_then(|found| self.follow(lease, path, &found, room));
        // Half of a folder must not pass for the whole, nor may files outlive their deletion.
        if let Some(mirror) = self.mirror.take_if(|_| updated.is_err()) {
            mirror.remove();
        }
        updated
    }

    fn follow(
        &mut self,
        lease: &Lease,
        path: &Path,
        found: &Metadata,
        room: Size,
    ) -> Result<(), String> {
        let is_current = |shown: Version| match sandcell_confine::is_gvisor() {
            true => shown == version(found),
            false => shown.0 == identity(found),
        };
        if self.shown.is_some_and(is_current) {
            return Ok(());
        }
        if let Some((_, why)) = self.failure.as_ref().filter(|(it, _)| *it == version(found)) {
            return Err(why.clone());
        }
        if found.is_dir() != self.is_folder {
            return Err("a file and a folder cannot take each other's place".into());
        }
        let source = locate(path, lease.supervisor.cell.isolation()).ok();
        let source = source.filter(|source| !lease.would_expose_cells(source));
        let source = source.ok_or("what is there now cannot be mounted")?;
        self.attach(lease, &source, found, room).map_err(|error| {
            let why = match error.kind() {
                ErrorKind::QuotaExceeded => "it is too large to copy within the disk limit".into(),
                kind => kind.to_string(),
            };
            self.failure = Some((version(found), why.clone()));
            why
        })
    }

    fn attach(
        &mut self,
        lease: &Lease,
        source: &Path,
        found: &Metadata,
        room: Size,
    ) -> io::Result<()> {
        let cell = &lease.supervisor.cell;
        self.shown = None;
        if cell.isolation() == Isolation::Namespaces {
            lease.remount(source, &self.target)?;
            self.shown = Some(version(found));
            return Ok(());
        }
        let is_new = self.mirror.is_none();
        let mirror =
            self.mirror.get_or_insert_with(|| Mirror::new(cell.mirrors().join(&self.name)));
        mirror.update(source, room)?;
        if is_new { cell.link(&place_of_mount(&self.name), mirror.place()) } else { Ok(()) }
    }
}
