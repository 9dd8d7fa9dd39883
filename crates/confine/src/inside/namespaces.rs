//! Namespaces, and the minimal root that a cell sees in them.
//!
//! The keeper and the template share one user namespace, in which they may mount. A cell builds
//! its root with that right, then moves to a user namespace of its own and so loses it.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, FsPickFlags, MountAttrFlags, MountPropagationFlags,
    MoveMountFlags, OpenTreeFlags, UnmountFlags,
};
use rustix::net::{RecvFlags, SendFlags};
use rustix::process;
use rustix::thread::{self, ThreadNameSpaceType, UnshareFlags};

use super::view::View;
use crate::error::{Context, Result};
use crate::link::{self, Report};
use crate::{MAX_FILES, sys, with_slack};

/// The user and group that a cell sees itself as. Not 0, so that `exec` grants it nothing.
const CELL_ID: u32 = 1000;

/// Moves the keeper into the pool's user and mount namespaces.
pub(super) fn enter_pool(host: &OwnedFd) -> Result<()> {
    sys::unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS).context("create a user namespace")?;
    let (answer, theirs) = link::pair().context("ask for a user map")?;
    link::send_with(host, &Report::MapMe, &[theirs.as_fd()], SendFlags::empty())
        .context("ask for a user map")?;
    drop(theirs);
    link::receive::<()>(answer, RecvFlags::empty())
        .and_then(|mapped| mapped.ok_or(io::ErrorKind::PermissionDenied.into()))
        .context("get a user map")?;
    // Mounts that the host makes later still appear here, so sessions can use them. Ours never
    // appear in the host.
    mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)
        .context("change mounts in a user namespace")
}

/// Moves a cell into namespaces of its own, with a root that holds `view` and little else.
pub(super) fn enter_cell(view: &View, disk: u64) -> Result<()> {
    let own_proc = File::open("/proc/self").context("open /proc/self")?;
    let namespaces =
        UnshareFlags::NEWNS | UnshareFlags::NEWNET | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS;
    sys::unshare(namespaces).context("create mount, network, ipc and uts namespaces")?;
    rustix::system::sethostname(b"sandcell").context("set the host name")?;

    // pivot_root needs a mount point, so mount the new root on top of `/`. That hides nothing:
    // absolute paths still reach the old root, while relative paths now reach the new one.
    let root = memory_disk(disk).context("create the cell's file system")?;
    mount_at(&root, Path::new("/")).context("mount the cell's file system")?;
    process::fchdir(&root).context("enter the cell's file system")?;
    fill_root(view, expose)?;

    // This stacks the old root on the new, from where it is detached. No path leads back to it.
    process::pivot_root(".", ".").context("switch to the new root")?;
    mount::unmount(".", UnmountFlags::DETACH).context("detach the old root")?;

    enter_own_user_namespace(&own_proc)
}

/// Fills the new root, which is the working folder. `expose` shows a path of the host's there.
pub(super) fn fill_root(view: &View, expose: impl Fn(&Path, bool) -> io::Result<()>) -> Result<()> {
    for (path, is_folder) in &view.real {
        expose(path, *is_folder).context(format_args!("mount {}", path.display()))?;
    }
    for (link, target) in &view.links {
        in_new_root(link)
            .and_then(|link| symlink(target, link))
            .context(format_args!("link {}", link.display()))?;
    }
    // There is no procfs: /proc/self/exe would lead back to the host's writable mount.
    for folder in ["tmp", "dev/shm"] {
        fs::create_dir_all(folder).context(format_args!("create /{folder}"))?;
    }
    Ok(())
}

/// The cell's other namespaces belong to the pool's user namespace, so no capability in this one
/// applies to them.
pub(super) fn enter_own_user_namespace(own_proc: &File) -> Result<()> {
    let (uid, gid) = (process::geteuid().as_raw(), process::getegid().as_raw());
    sys::unshare(UnshareFlags::NEWUSER).context("create the cell's user namespace")?;
    let write = |file, text: &str| {
        rustix::fs::openat(own_proc, file, OFlags::WRONLY, Mode::empty())
            .and_then(|file| rustix::io::write(file, text.as_bytes()))
    };
    // A group map can be written only once setgroups is denied, where there is such a setting.
    crate::tree::unless_moved(write("setgroups", "deny")).context("write setgroups")?;
    write("uid_map", &format!("{CELL_ID} {uid} 1")).context("write uid_map")?;
    write("gid_map", &format!("{CELL_ID} {gid} 1")).context("write gid_map").map(drop)
}

/// Mounts the host's `source`, read-only, on a mount point that a running cell already has.
pub(super) fn attach(cell: &OwnedFd, source: &Path, target: &Path) -> Result<()> {
    let tree = read_only_copy(source, false).context(format_args!("open {}", source.display()))?;
    in_mount_namespace(cell, || mount_at(&tree, target))
        .context(format_args!("mount {}", source.display()))
}

/// As [`attach`], but first makes the folder `target` in the cell's root. Neither step follows a link
/// that a script may have put there.
pub(super) fn attach_late(cell: &OwnedFd, source: &Path, target: &Path) -> Result<()> {
    // If it is there already, or cannot be made, mounting will tell.
    let _ = in_mount_namespace(cell, || fs::create_dir(target));
    attach(cell, source, target)
}

/// Mounts `source` in the place of what [`attach`] put on `target`. The old mount goes first, since
/// the kernel mounts nothing on a file that has been deleted.
pub(super) fn replace(cell: &OwnedFd, source: &Path, target: &Path) -> Result<()> {
    let tree = read_only_copy(source, false).context(format_args!("open {}", source.display()))?;
    in_mount_namespace(cell, || {
        match mount::unmount(target, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW) {
            // Nothing is mounted there if an earlier attempt failed halfway.
            Ok(()) | Err(rustix::io::Errno::INVAL) => mount_at(&tree, target),
            Err(error) => Err(error.into()),
        }
    })
    .context(format_args!("mount {}", source.display()))
}

/// Changes how much a running cell's file system holds.
pub(super) fn resize(cell: &OwnedFd, disk: u64) -> Result<()> {
    in_mount_namespace(cell, || {
        let context = mount::fspick(CWD, "/", FsPickFlags::FSPICK_CLOEXEC)?;
        set_size(&context, disk)?;
        Ok(mount::fsconfig_reconfigure(&context)?)
    })
    .context("resize the cell's file system")
}

fn in_mount_namespace(cell: &OwnedFd, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let home = File::open("/proc/self/ns/mnt")?;
    thread::move_into_thread_name_spaces(cell.as_fd(), ThreadNameSpaceType::MOUNT)?;
    let done = work();
    if thread::move_into_link_name_space(home.as_fd(), None).is_err() {
        // Stuck inside a cell's root, the keeper would resolve every later path wrongly.
        sys::exit(1);
    }
    done
}

fn memory_disk(disk: u64) -> io::Result<OwnedFd> {
    let context = mount::fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    set_size(&context, disk)?;
    // Allow one more than the limit, so that the host can tell a cell that went past it from one
    // that just fits.
    mount::fsconfig_set_string(&context, "nr_inodes", (MAX_FILES + 1).to_string())?;
    mount::fsconfig_set_string(&context, "mode", "755")?;
    mount::fsconfig_create(&context)?;
    let attributes = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?)
}

fn set_size(context: &OwnedFd, disk: u64) -> io::Result<()> {
    Ok(mount::fsconfig_set_string(context, "size", with_slack(disk).to_string())?)
}

fn expose(path: &Path, is_folder: bool) -> io::Result<()> {
    let tree = read_only_copy(source_of(path), path.starts_with("/dev"))?;
    mount_at(&tree, make_mount_point(path, is_folder)?)
}

/// What a cell finds at `path`.
pub(super) fn source_of(path: &Path) -> &Path {
    // Mapping /dev/zero makes shared memory without passing the gate. /dev/full reads the same.
    if path == Path::new("/dev/zero") { Path::new("/dev/full") } else { path }
}

/// Makes an empty folder or file in the new root, and returns its path relative to that root.
pub(super) fn make_mount_point(path: &Path, is_folder: bool) -> io::Result<&Path> {
    let target = in_new_root(path)?;
    if is_folder {
        fs::create_dir(target)?
    } else {
        drop(File::create(target)?)
    }
    Ok(target)
}

/// Makes the folders above the absolute `path` in the new root, and returns the path relative to
/// that root.
pub(super) fn in_new_root(path: &Path) -> io::Result<&Path> {
    let path = path.strip_prefix("/").map_err(io::Error::other)?;
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(path)
}

fn read_only_copy(source: &Path, devices: bool) -> io::Result<OwnedFd> {
    // A user namespace may not uncover what lies beneath a mount, so the copy is recursive.
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(CWD, source, flags)?;
    sys::seal_mounts(&tree, devices)?;
    Ok(tree)
}

fn mount_at(tree: &OwnedFd, target: &Path) -> io::Result<()> {
    Ok(mount::move_mount(tree, "", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}
