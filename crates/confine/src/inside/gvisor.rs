//! A cell's root under gVisor, whose kernel needs another recipe than [`namespaces`].
//!
//! gVisor lacks the calls that make a mount in one namespace and attach it in another. So all cells
//! of a pool share the keeper's mounts, and each is shut into its own root by `chroot`:
//!
//! ```text
//! scratch/roots/7/root     the cell's file system, and its root
//!                 stage    a read-only view of a source, until that is attached
//!                 empty    the second layer that such a view needs
//!                 copy     a copy of a source that cannot be a layer
//! ```
//!
//! A read-only view is an overlay with no upper layer, which nothing can ever write. A read-only
//! bind mount would not do. Older versions cannot make one, and newer ones let a file in a memory
//! file system be truncated through it, and `..` lead out of it from a folder that has been moved.

use std::ffi::{CStr, CString, OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{self, MountFlags, UnmountFlags};
use rustix::process;
use rustix::thread::UnshareFlags;

use super::namespaces;
use super::view::View;
use crate::error::{Context, Result};
use crate::link::Settings;
use crate::{ROOTS, sys};

/// gVisor cannot resize a file system, and counts its use only if it has a size. So the size is
/// vast, and the host samples the use.
const MEMORY_DISK: &CStr = c"size=1125899906842624,mode=755";

/// Gives the keeper the right to mount, and a place for the roots of its cells.
pub(super) fn enter_pool(host: &OwnedFd, settings: &Settings) -> Result<()> {
    // Without mount namespaces, a user namespace would only take the right to mount away.
    let step = if Path::new("/proc/self/ns/mnt").exists() {
        namespaces::enter_pool(host)?;
        "mount a file system"
    } else {
        "mount a file system, which in a gVisor without mount namespaces only root with \
         CAP_SYS_ADMIN may do"
    };
    let roots = roots(settings);
    fs::create_dir(&roots).and_then(|()| mount_memory_disk(&roots)).context(step)
}

fn roots(settings: &Settings) -> PathBuf {
    Path::new(OsStr::from_bytes(&settings.folder)).join(ROOTS)
}

/// The folder that holds one cell's root.
pub(super) struct Root(PathBuf);

impl Root {
    pub(super) fn of(settings: &Settings, id: u64) -> Self {
        Self(roots(settings).join(id.to_string()))
    }

    /// Makes it, with an empty root.
    pub(super) fn create(&self) -> Result<()> {
        let create = || {
            fs::create_dir(&self.0)?;
            // All else is mounted beneath this, so that one call can detach it.
            mount_memory_disk(&self.0)?;
            for name in ["root", "stage", "empty", "copy"] {
                fs::create_dir(self.0.join(name))?;
            }
            mount_memory_disk(&self.0.join("root"))
        };
        create().context("create the cell's file system")
    }

    pub(super) fn remove(&self) {
        let _ = mount::unmount(&self.0, UnmountFlags::DETACH);
        let _ = fs::remove_dir(&self.0);
    }

    /// Moves a cell into namespaces of its own, and into this root once that holds `view`.
    pub(super) fn enter(&self, view: &View) -> Result<()> {
        let own_proc = File::open("/proc/self").context("open /proc/self")?;
        let namespaces = UnshareFlags::NEWNET | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS;
        sys::unshare(namespaces).context("create network, ipc and uts namespaces")?;
        rustix::system::sethostname(b"sandcell").context("set the host name")?;

        let mounts = mount_points().context("list the mounts")?;
        let enter = || process::chdir(self.0.join("root"));
        enter().context("enter the cell's file system")?;
        namespaces::fill_root(view, |path, is_folder| {
            if path.starts_with("/dev") {
                return make_device(path);
            }
            namespaces::make_mount_point(path, is_folder)?;
            self.show_tree(path, path, &mounts)?;
            Ok(enter()?)
        })?;

        // A process that has changed its root may not make a user namespace, so that comes first.
        // The cell cannot undo the change: it keeps no capability and no descriptor from outside,
        // and its filter has no `chroot`.
        namespaces::enter_own_user_namespace(&own_proc)?;
        process::chroot(".").context("switch to the new root")
    }

    /// Shows the host's `source`, read-only, in the place of whatever is mounted on `target`.
    pub(super) fn attach(&self, source: &Path, target: &Path) -> Result<()> {
        let detach = || {
            self.inside(|| {
                match mount::unmount(target, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW) {
                    Ok(()) | Err(Errno::INVAL) => Ok(()),
                    Err(error) => Err(error.into()),
                }
            })
        };
        let attach = || {
            let mounts = mount_points()?;
            detach()?;
            self.inside(|| renew_folder(target))?;
            // Half of a tree would show what the host has covered with a mount.
            self.show_tree(source, target, &mounts).inspect_err(|_| drop(detach()))
        };
        attach().context(format_args!("mount {}", source.display()))
    }

    /// As [`attach`](Self::attach), but first makes the folder `target`.
    pub(super) fn attach_late(&self, source: &Path, target: &Path) -> Result<()> {
        // If it is there already, or cannot be made, mounting will tell.
        let _ = self.inside(|| fs::create_dir(target));
        self.attach(source, target)
    }

    /// An overlay shows one file system, so each of the `mounts` beneath `source` needs its own.
    fn show_tree(&self, source: &Path, target: &Path, mounts: &[PathBuf]) -> io::Result<()> {
        self.show(source, target, mounts.iter().any(|mount| mount == source))?;
        for mount in mounts.iter().filter(|mount| *mount != source) {
            if let Ok(inner) = mount.strip_prefix(source)
                && mount.exists()
            {
                self.show(mount, &target.join(inner), true)?;
            }
        }
        Ok(())
    }

    fn show(&self, source: &Path, target: &Path, is_mount_point: bool) -> io::Result<()> {
        let (stage, copy) = (self.0.join("stage"), self.0.join("copy"));
        let found = source.metadata()?;
        // A layer must be a folder. That of a file does not show what is mounted on the file.
        let (layer, name) = match (source.parent(), source.file_name()) {
            (Some(parent), Some(name)) if !found.is_dir() && !is_mount_point => (parent, name),
            _ if found.is_dir() => (source, OsStr::new(".")),
            _ => (copy.as_path(), OsStr::new("file")),
        };
        let show = || {
            if layer == copy {
                mount_memory_disk(&copy)?;
                File::create(copy.join(name))?;
                if found.is_file() {
                    fs::copy(source, copy.join(name))?;
                }
            }
            mount_read_only(layer, &self.0.join("empty"), &stage)?;
            self.inside(|| {
                if target.symlink_metadata()?.is_symlink() {
                    return Err(Errno::LOOP.into());
                }
                Ok(mount::mount_bind(Path::new("stage").join(name), target)?)
            })
        };
        let shown = show();
        let _ = mount::unmount(&stage, UnmountFlags::DETACH);
        if layer == copy {
            let _ = mount::unmount(&copy, UnmountFlags::DETACH);
        }
        shown
    }

    /// Does `work` with absolute paths leading where the cell's do, so that no link of a script's
    /// can take it outside. Relative paths start in this folder.
    fn inside(&self, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let home = File::open("/")?;
        process::chdir(&self.0)?;
        let done = process::chroot("root").map_err(io::Error::from).and_then(|()| work());
        if process::fchdir(home).and_then(|()| process::chroot(".")).is_err() {
            // Stuck inside a cell's root, the keeper would resolve every later path wrongly.
            sys::exit(1);
        }
        done
    }
}

/// Puts a new folder in the place of `target`, if that is one. A script may have made the old one
/// and kept it open, and the host could not count the files that it made there beneath a mount.
fn renew_folder(target: &Path) -> io::Result<()> {
    if !target.symlink_metadata()?.is_dir() {
        return Ok(());
    }
    if fs::remove_dir(target).is_err() {
        fs::rename(target, target.with_file_name(sys::random_name()?))?;
    }
    fs::create_dir(target)
}

fn mount_memory_disk(target: &Path) -> io::Result<()> {
    Ok(mount::mount("sandcell", target, "tmpfs", MountFlags::NOSUID, MEMORY_DISK)?)
}

fn mount_read_only(folder: &Path, empty: &Path, target: &Path) -> io::Result<()> {
    // The layers go by descriptor, since a path may hold the options' separators.
    let open = |path| rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    let layers = [open(folder)?, open(empty)?];
    let [folder, empty] = layers.each_ref().map(AsRawFd::as_raw_fd);
    let options = CString::new(format!("lowerdir=/proc/self/fd/{folder}:/proc/self/fd/{empty}"))?;
    let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
    Ok(mount::mount("sandcell", target, "overlay", flags, options.as_c_str())?)
}

/// gVisor lets no device be written on a read-only mount, so a cell gets nodes of its own.
fn make_device(path: &Path) -> io::Result<()> {
    let source = namespaces::source_of(path);
    let (device, target) = (source.metadata()?, namespaces::in_new_root(path)?);
    let mode = Mode::from_raw_mode(0o666);
    match rustix::fs::mknodat(CWD, target, FileType::CharacterDevice, mode, device.rdev()) {
        // The host's own node will do, if the cell cannot change its mode.
        Err(Errno::PERM) if device.uid() != process::geteuid().as_raw() => {
            File::create(target)?;
            Ok(mount::mount_bind(source, target)?)
        }
        made => Ok(made?),
    }
}

/// Every path on which something is mounted, each before those beneath it.
fn mount_points() -> io::Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/mountinfo")?;
    let lines = table.split(|byte| *byte == b'\n');
    let mut paths: Vec<_> =
        lines.filter_map(|line| line.split(|byte| *byte == b' ').nth(4)).map(unescape).collect();
    paths.sort();
    paths.dedup();
    Ok(paths)
}

/// The table of mounts writes a space, a tab, a line break or a backslash in octal, as `\040`.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at(piece.len().min(3));
        path.extend(str::from_utf8(digits).ok().and_then(|it| u8::from_str_radix(it, 8).ok()));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}
