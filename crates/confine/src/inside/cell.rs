//! The steps that turn a fork of the template into a cell, in the order in which they run.
//!
//! [`Cell::enter`] and [`Cell::seal`] run while the cell is a spare, and [`Sealed::open`] when a
//! session takes it. Only then does it read a script. A step that fails ends the process.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, Timespec, Timestamps};
use rustix::net::SendFlags;
use rustix::pipe::PipeFlags;
use rustix::process::{self, Resource, Rlimit};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::gvisor::Root;
use super::landlock::{self, Rules};
use super::template::report_failure;
use super::view::View;
use super::{namespaces, seccomp};
use crate::error::{Context, Error, Result};
use crate::link::{self, Fork, Report, Settings, Spare};
use crate::{Isolation, OUT, UNTOUCHED, WORK, is_gvisor, mirrors_of, sys, with_slack};

/// A process may have this many descriptors, which bounds the kernel memory behind them.
pub(super) const MAX_DESCRIPTORS: i32 = 1000;

/// How much lower a cell's priority is than the host's. On a busy core it then gets a third of the
/// host's share, so that many scripts at once do not hold up the host that serves them.
const NICENESS: i32 = 5;

/// Where a cell's own folder is, with namespaces.
const NAMESPACED_FOLDER: &str = "/.cell";

/// A cell that has its own folder and streams, but no seccomp filter yet.
#[derive(Debug)]
pub struct Cell {
    host: OwnedFd,
    order: Fork,
    settings: Settings,
    filter: &'static seccomp::Filter,
    prepared: Prepared,
}

#[derive(Debug)]
struct Prepared {
    /// This process's id as the host sees it.
    pid: i32,
    folder: PathBuf,
    work: File,
    /// The host's ends of stdout and stderr.
    output: [OwnedFd; 2],
    rules: Option<Rules>,
}

/// A cell that waits for its session.
#[derive(Debug)]
pub struct Sealed {
    /// The rules that still lack the session's mounts.
    rules: Option<Rules>,
}

impl Cell {
    pub(super) fn enter(
        host: OwnedFd,
        order: Fork,
        settings: Settings,
        view: &View,
        filter: &'static seccomp::Filter,
    ) -> Self {
        match drop_inherited_state(&host).and_then(|()| prepare(order, &settings, view)) {
            Ok(prepared) => Self { host, order, settings, filter, prepared },
            Err(error) => {
                report_failure(&host, order.id, error);
                sys::exit(1);
            }
        }
    }

    /// The cell's own folder, which holds `work`, `home` and `tmp`.
    pub fn folder(&self) -> &Path {
        &self.prepared.folder
    }

    /// Installs the seccomp filter and tells the host. Returns the cell's end of the channel.
    pub fn seal(self) -> (Sealed, UnixStream) {
        match self.install_filter() {
            Ok(channel) => (Sealed { rules: self.prepared.rules }, channel),
            Err(error) => {
                report_failure(&self.host, self.order.id, error);
                sys::exit(1);
            }
        }
    }

    fn install_filter(&self) -> Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair().context("make the channel")?;
        process::nice(NICENESS).context("lower the cell's priority")?;

        // The gate exists only once the filter does, and must then be sent to the host. So the
        // filter allows `sendmsg` on one descriptor number. That number is just past the limit on
        // descriptors, so once it is closed the cell can never open it again.
        set_limit(Resource::Nofile, MAX_DESCRIPTORS as u64 + 1)?;
        let report_fd = rustix::io::fcntl_dupfd_cloexec(&self.host, MAX_DESCRIPTORS).context(
            format_args!("reserve a descriptor; `ulimit -Hn` must exceed {MAX_DESCRIPTORS}"),
        )?;
        set_limit(Resource::Nofile, MAX_DESCRIPTORS as u64)?;
        let gate = self.filter.install()?;

        let Prepared { pid, folder, work, output: [stdout, stderr], .. } = &self.prepared;
        let mut fds = vec![theirs.as_fd(), stdout.as_fd(), stderr.as_fd(), work.as_fd()];
        fds.extend(gate.as_ref().map(AsFd::as_fd));
        let ready = Report::Ready(Spare {
            id: self.order.id,
            pid: *pid,
            anchor: self.order.anchor,
            folder: folder.as_os_str().as_bytes().to_vec(),
            landlock_abi: landlock::abi(&self.settings),
            gated: gate.is_some(),
        });
        link::send_with(&report_fd, &ready, &fds, SendFlags::empty()).context("tell the host")?;
        Ok(ours)
    }
}

impl Sealed {
    /// Lets the cell read `mounts`, bounds the size of its files, and closes the boundary.
    pub fn open<'a>(self, mounts: impl Iterator<Item = &'a Path>, disk: u64) -> Result<()> {
        set_limit(Resource::Fsize, with_slack(disk))?;
        if let Some(mut rules) = self.rules {
            for mount in mounts {
                rules.allow_reading(mount)?;
            }
            rules.enforce()?;
        }
        Ok(())
    }
}

/// Deals with what the preloads, and their handlers of `fork`, have left in this process.
fn drop_inherited_state(host: &OwnedFd) -> Result<()> {
    // Landlock, seccomp and capabilities bind only the thread that sets them.
    if fs::read_dir("/proc/self/task").context("count threads")?.count() > 1 {
        return Err("a preload starts a thread in each fork; import it in the script instead")
            .context("confine the whole cell")
            .map_err(Error::blame_preload);
    }
    blank_descriptors(host).context("close what the preloads left open")
}

/// Points every inherited descriptor at a dead pipe. Python objects may still refer to these
/// numbers, so closing them would let those objects reach files that are opened later.
fn blank_descriptors(host: &OwnedFd) -> std::io::Result<()> {
    let names = fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    let open: Vec<i32> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    // Each cell has its own pipe, because cells could reach each other through a shared one.
    let (blank, _) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
    let ours = [host, &blank].map(AsRawFd::as_raw_fd);
    for fd in open.into_iter().filter(|fd| *fd > 2 && !ours.contains(fd)) {
        // SAFETY: the number stays open, so its owner can still use and close it.
        sys::check(unsafe { libc::dup3(blank.as_raw_fd(), fd, libc::O_CLOEXEC) })?;
    }
    Ok(())
}

fn prepare(order: Fork, settings: &Settings, view: &View) -> Result<Prepared> {
    let namespaced = settings.isolation == Isolation::Namespaces;
    let pid = fs::read_link("/proc/self").context("read /proc/self")?;
    let pid = pid.to_string_lossy().parse().context("read /proc/self")?;
    let _ = thread::set_name(c"sandcell-cell");
    // If the machine runs out of memory, the kernel should take a cell before the host.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");

    // The filter denies leaving the group, so a signal to the anchor's group always reaches the
    // whole cell.
    let anchor = sys::pid(if namespaced { 1 } else { order.anchor }).ok();
    process::setpgid(None, anchor).context("join the anchor's process group")?;

    let folder = if namespaced {
        if is_gvisor() {
            Root::of(settings, order.id).enter(view)?;
        } else {
            namespaces::enter_cell(view, settings.disk)?;
        }
        let folder = PathBuf::from(NAMESPACED_FOLDER);
        symlink(folder.join(WORK).join(OUT), Path::new("/").join(OUT)).context("link /out")?;
        folder
    } else {
        // Landlock cannot hide which files exist, so a sibling must not be able to guess this.
        let name = sys::random_name().context("name the cell's folder")?;
        Path::new(OsStr::from_bytes(&settings.folder)).join(name)
    };
    for inner in [&Path::new(WORK).join(OUT), Path::new("home"), Path::new("tmp")] {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder.join(inner));
        made.context(format_args!("create {}", folder.display()))?;
    }
    process::chdir(folder.join(WORK)).context("enter the working folder")?;
    let untouched = Timespec { tv_sec: UNTOUCHED.0, tv_nsec: UNTOUCHED.1.into() };
    let times = Timestamps { last_access: untouched, last_modification: untouched };
    rustix::fs::utimensat(CWD, OUT, &times, AtFlags::empty()).context("date out/")?;
    let work = File::open(".").context("open the working folder")?;
    let output = redirect_streams(namespaced).context("connect the standard streams")?;

    // With this set, `exec` cannot bring back what is dropped here, even for root.
    thread::set_no_new_privs(true).context("set no_new_privs")?;
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    thread::set_capabilities(None, sets).context("drop capabilities")?;

    let rules = match landlock::abi(settings) {
        0 if namespaced => None,
        abi => {
            let mut rules = Rules::new(abi)?;
            rules.allow_writing(&folder)?;
            rules.allow_writing(Path::new("/dev/null"))?;
            if namespaced {
                // The root holds only what the cell may read, mounts that come later included.
                rules.allow_reading(Path::new("/"))?;
                for path in ["/tmp", "/dev/shm", "/dev/stdout", "/dev/stderr"] {
                    rules.allow_writing(Path::new(path))?;
                }
            } else {
                view.real.iter().try_for_each(|(path, _)| rules.allow_reading(path))?;
                // No rule can be added later, so this is where the host puts what comes later.
                let mirrors = mirrors_of(&folder);
                fs::create_dir(&mirrors).context(format_args!("create {}", mirrors.display()))?;
                rules.allow_reading(&mirrors)?;
            }
            // Rules can only be narrowed once they are enforced, so mounts must be added first.
            if namespaced {
                rules.enforce()?;
                None
            } else {
                Some(rules)
            }
        }
    };
    Ok(Prepared { pid, folder, work, output, rules })
}

/// Replaces the three streams that came from the template. Returns the host's ends of the last two.
fn redirect_streams(namespaced: bool) -> std::io::Result<[OwnedFd; 2]> {
    let pipe = |name: &str| -> rustix::io::Result<(OwnedFd, OwnedFd)> {
        if !namespaced {
            return rustix::pipe::pipe_with(PipeFlags::CLOEXEC);
        }
        // Without a procfs, these names work only if they are the pipes themselves.
        rustix::fs::mkfifoat(CWD, name, Mode::RUSR | Mode::WUSR)?;
        let open = |how| rustix::fs::open(name, how | OFlags::CLOEXEC, Mode::empty());
        Ok((open(OFlags::RDONLY | OFlags::NONBLOCK)?, open(OFlags::WRONLY)?))
    };
    let (stdout, stderr) = (pipe("/dev/stdout")?, pipe("/dev/stderr")?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(stdout.1)?;
    rustix::stdio::dup2_stderr(stderr.1)?;
    Ok([stdout.0, stderr.0])
}

fn set_limit(resource: Resource, limit: u64) -> Result<()> {
    let limit = Some(process::getrlimit(resource).maximum.map_or(limit, |hard| hard.min(limit)));
    process::setrlimit(resource, Rlimit { current: limit, maximum: limit })
        .context(format_args!("set the {resource:?} limit"))
}
