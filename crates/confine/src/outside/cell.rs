//! The host's handles to one cell.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI32, Ordering};

use rustix::fs::{self, CWD, Mode, OFlags};
use rustix::io::Errno;

use super::shortage::despite_shortage;
use super::{Gate, Group, disk};
use crate::link::Spare;
use crate::{Isolation, is_gvisor, mirrors_of, tree};

/// A confined process, and the folder that it can write.
#[derive(Debug)]
pub struct Cell {
    id: u64,
    /// Its first process, or the checkpoint that took over from it.
    leader: AtomicI32,
    anchor: i32,
    isolation: Isolation,
    landlock_abi: i32,
    /// The path of its folder as the cell sees it. Without namespaces, the host sees the same path.
    folder: PathBuf,
    work: OwnedFd,
    /// Its root, if the kernel does not count the files beneath it, as gVisor does not.
    root: Option<OwnedFd>,
    gate: Option<Gate>,
}

/// The host's ends of a cell's connections. None of them blocks.
#[derive(Debug)]
pub struct Streams {
    /// The cell's one way to ask for anything.
    pub channel: UnixStream,
    /// Its stdout and stderr.
    pub output: [File; 2],
}

impl Cell {
    pub(super) fn adopt(
        spare: Spare,
        isolation: Isolation,
        fds: Vec<OwnedFd>,
    ) -> io::Result<(Self, Streams)> {
        let Spare { id, pid, anchor, folder, landlock_abi, gated } = spare;
        let folder = PathBuf::from(OsString::from_vec(folder));
        let mut fds = fds.into_iter();
        // The kernel drops the descriptors for which the receiver has no room.
        let mut next =
            || fds.next().ok_or(Errno::MFILE).inspect_err(|_| remove(isolation, &folder));
        let (channel, stdout, stderr, work) = (next()?, next()?, next()?, next()?);
        let gate = gated.then(next).transpose()?.map(Gate::new);
        for stream in [&channel, &stdout, &stderr] {
            rustix::io::ioctl_fionbio(stream, true)?;
        }
        // No script has run yet, so the working folder still lies two levels down.
        let root = is_gvisor().then(|| tree::open_folder(&work, "../..")).transpose()?;
        let leader = AtomicI32::new(pid);
        let cell = Self { id, leader, anchor, isolation, landlock_abi, folder, work, root, gate };
        Ok((cell, Streams { channel: channel.into(), output: [stdout.into(), stderr.into()] }))
    }

    /// The id that it was spawned under.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Its processes.
    pub fn group(&self) -> Group {
        Group::new(self.leader.load(Ordering::SeqCst), self.anchor)
    }

    /// Makes another of its processes the first.
    pub fn promote(&self, pid: i32) {
        self.leader.store(pid, Ordering::SeqCst);
    }

    /// How it is confined.
    pub fn isolation(&self) -> Isolation {
        self.isolation
    }

    /// The version of Landlock that confines it, or 0.
    pub fn landlock_abi(&self) -> i32 {
        self.landlock_abi
    }

    /// Its gate. Without one, it can start threads and processes unasked.
    pub fn gate(&self) -> Option<&Gate> {
        self.gate.as_ref()
    }

    /// Its working folder. Use [`tree`] on whatever lies beneath.
    pub fn work(&self) -> BorrowedFd<'_> {
        self.work.as_fd()
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Without namespaces, the folder in which it may read uploads and new versions of its mounts.
    pub fn mirrors(&self) -> PathBuf {
        mirrors_of(&self.folder)
    }

    /// Points a link at `target`. `place` is a name in its working folder, or in a folder there, as
    /// in `a/b`. It fails if a script has put something in the way.
    pub fn link(&self, place: &str, target: &Path) -> io::Result<()> {
        let (folder, name) = match place.split_once('/') {
            Some((folder, name)) => {
                // If it is there already, or cannot be made, opening it will tell.
                let _ = fs::mkdirat(&self.work, folder, Mode::RWXU);
                (Some(tree::open_folder(&self.work, folder)?), name)
            }
            None => (None, place),
        };
        let folder = folder.as_ref().unwrap_or(&self.work);
        tree::unless_moved(fs::unlinkat(folder, name, fs::AtFlags::empty()))?;
        Ok(fs::symlinkat(target, folder, name)?)
    }

    /// The bytes that its files take, those that `processes` hold open after deleting them
    /// included. More files or deeper folders than the limits allow count as `u64::MAX`.
    pub fn disk_usage(&self, processes: &[i32]) -> io::Result<u64> {
        if let Some(root) = &self.root
            && despite_shortage(Some(root.as_fd()), || disk::has_too_many_files(root))?
        {
            return Ok(u64::MAX);
        }
        match self.isolation {
            Isolation::Namespaces => disk::of_file_system(&self.work),
            _ => despite_shortage(None, || disk::of_folder(&self.folder, processes)),
        }
    }

    /// Removes its folder, once it has been killed. With namespaces, the kernel does that.
    pub fn remove_folder(&self) {
        remove(self.isolation, &self.folder);
    }

    /// Makes an empty file or folder in a spare's root, and returns its path there.
    pub(super) fn make_mount_point(&self, name: &str, is_folder: bool) -> io::Result<PathBuf> {
        let make = |path: PathBuf| {
            // No script has run yet, so the working folder still lies two levels down.
            let inner = Path::new("../..").join(path.strip_prefix("/").unwrap_or(&path));
            if is_folder {
                fs::mkdirat(&self.work, inner, Mode::RWXU)?;
            } else {
                let how = OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                fs::openat(&self.work, inner, how, Mode::RUSR)?;
            }
            Ok(path)
        };
        match make(Path::new("/").join(name)) {
            // The name is taken by a folder above the interpreter, as "app" is by /app/.venv.
            Err(Errno::EXIST) => Ok(make(self.folder.join(format!("mount-{name}")))?),
            made => Ok(made?),
        }
    }
}

fn remove(isolation: Isolation, folder: &Path) {
    if isolation == Isolation::Landlock {
        for folder in [folder, &mirrors_of(folder)] {
            let _ = despite_shortage(None, || tree::remove(CWD, folder));
        }
    }
}
