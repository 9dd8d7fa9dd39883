//! The host's end of a keeper.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::Mutex;
use std::time::Duration;

use rustix::fs::{MemfdFlags, OFlags};
use rustix::net::{RecvFlags, SendFlags, Shutdown};
use rustix::process;
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use super::{Cell, Streams};
use crate::error::Context;
use crate::link::{self, Change, Order, Report, Settings};
use crate::{Error, Isolation, LoadedFile, sys};

/// How to start a keeper.
#[derive(Debug)]
pub struct Launch<'a> {
    /// A program that calls [`crate::inside::keep`].
    pub command: Command,
    /// How its cells are confined.
    pub isolation: Isolation,
    /// The folder that it may use, and must remove.
    pub scratch: &'a Path,
    /// The disk limit that its spare cells start with.
    pub disk: u64,
    /// Use no Landlock feature past this version, as on an older kernel.
    pub max_landlock_abi: Option<i32>,
}

/// An event that the keeper, the template or a new cell reports.
#[derive(Debug)]
pub enum KeeperEvent {
    /// The cell of this id is confined and waits for a session, if the host could take it over.
    Ready(u64, io::Result<(Cell, Streams)>),
    /// A cell could not be confined; without an id, none can be.
    Failed {
        /// The id given to [`Keeper::spawn`].
        id: Option<u64>,
        /// The step that failed, and why.
        error: Error,
    },
    /// A process has ended, which may have been a cell's first.
    Exited {
        /// The id given to [`Keeper::spawn`], if it is still known.
        id: Option<u64>,
        /// The process.
        pid: i32,
        /// How it ended.
        status: ExitStatus,
    },
    /// The template has ended. The next [`Keeper::spawn`] starts another.
    TemplateEnded(ExitStatus),
    /// The template has loaded a file of a preloaded package.
    Loaded(LoadedFile),
    /// The [watchdog](Keeper::set_watchdog) has run out, so the keeper begins to stop every cell.
    Holding,
    /// The keeper has stopped every cell.
    Held,
    /// The keeper has ended, and with it every cell.
    KeeperEnded,
}

/// A running keeper.
#[derive(Debug)]
pub struct Keeper {
    link: OwnedFd,
    pid: u32,
    /// gVisor has none. There the link tells of the keeper's end, once the template has ended too.
    pidfd: Option<OwnedFd>,
    watchdog: OwnedFd,
    child: Mutex<Child>,
    log: File,
    isolation: Isolation,
    disk: u64,
}

impl Keeper {
    /// Starts the keeper's process.
    pub fn launch(launch: Launch<'_>) -> io::Result<Self> {
        let Launch { mut command, isolation, scratch, disk, max_landlock_abi } = launch;
        let (link, theirs) = link::pair()?;
        let folder = scratch.as_os_str().as_bytes().to_vec();
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let watchdog = time::timerfd_create(TimerfdClockId::Monotonic, flags)?;
        let settings = Settings { isolation, folder, disk, max_landlock_abi };
        link::send_with(&link, &settings, &[watchdog.as_fd()], SendFlags::empty())?;
        let log = File::from(rustix::fs::memfd_create("sandcell-log", MemfdFlags::CLOEXEC)?);
        rustix::fs::fcntl_setfl(&log, OFlags::APPEND)?;
        let mut child =
            command.stdin(theirs).stdout(log.try_clone()?).stderr(log.try_clone()?).spawn()?;
        let pid = process::Pid::from_child(&child);
        let open = || process::pidfd_open(pid, process::PidfdFlags::empty());
        let pidfd = (!sys::is_gvisor()).then(open).transpose().inspect_err(|_| {
            let _ = (child.kill(), child.wait());
        })?;
        let (pid, child) = (child.id(), Mutex::new(child));
        Ok(Self { link, pid, pidfd, watchdog, child, log, isolation, disk })
    }

    /// Has the keeper stop every cell unless this is called again `within` that time. Zero turns
    /// the watchdog off.
    pub fn set_watchdog(&self, within: Duration) {
        let it_value = Timespec::try_from(within).unwrap_or_default();
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        let _ = time::timerfd_settime(&self.watchdog, TimerfdTimerFlags::empty(), &once);
    }

    /// Whether the watchdog is set, and has not run out.
    pub fn is_watchdog_running(&self) -> bool {
        time::timerfd_gettime(&self.watchdog).is_ok_and(|it| it.it_value != Timespec::default())
    }

    /// [`Self::next_event`] has something when any of these is readable.
    pub fn wakers(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        [&self.link].into_iter().chain(&self.pidfd).map(AsFd::as_fd)
    }

    /// The next event, without waiting.
    pub fn next_event(&self) -> Option<KeeperEvent> {
        // Check this before reading, so that what the keeper sent just before it ended is not
        // missed.
        let alive = !self.pidfd.as_ref().is_some_and(sys::is_readable);
        let (report, fds) = match link::receive(&self.link, RecvFlags::DONTWAIT) {
            Ok(Some(packet)) => packet,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && alive => return None,
            _ => return Some(KeeperEvent::KeeperEnded),
        };
        let status = ExitStatus::from_raw;
        Some(match report {
            Report::MapMe => match self
                .map_users()
                .and_then(|()| fds.iter().try_for_each(|fd| link::send(fd, &())))
                .context("map users into a namespace")
            {
                Ok(()) => return self.next_event(),
                Err(error) => KeeperEvent::Failed { id: None, error },
            },
            Report::Ready(spare) => {
                KeeperEvent::Ready(spare.id, Cell::adopt(spare, self.isolation, fds))
            }
            Report::Failed { id, error } => KeeperEvent::Failed { id, error },
            Report::Exited { id, pid, status: raw } => {
                KeeperEvent::Exited { id, pid, status: status(raw) }
            }
            Report::TemplateEnded { status: raw } => KeeperEvent::TemplateEnded(status(raw)),
            Report::Loaded(file) => KeeperEvent::Loaded(file),
            Report::Holding => KeeperEvent::Holding,
            Report::Held => KeeperEvent::Held,
        })
    }

    /// An ordinary user may map only itself. Root maps everyone, so that the keeper can reach an
    /// interpreter or a mount inside another user's folder, as the host can.
    fn map_users(&self) -> io::Result<()> {
        let file = |name: &str| format!("/proc/{}/{name}", self.pid);
        if !sys::is_gvisor() || Path::new(&file("setgroups")).exists() {
            fs::write(file("setgroups"), "deny")?;
        }
        for (name, own) in
            [("uid_map", process::geteuid().as_raw()), ("gid_map", process::getegid().as_raw())]
        {
            let mut everyone = String::new();
            for range in fs::read_to_string(format!("/proc/self/{name}"))?.lines() {
                if let [first, _, count] = range.split_whitespace().collect::<Vec<_>>()[..] {
                    everyone += &format!("{first} {first} {count}\n");
                }
            }
            fs::write(file(name), everyone)
                .or_else(|_| fs::write(file(name), format!("{own} {own} 1")))?;
        }
        Ok(())
    }

    /// Asks for a cell. Fails with `WouldBlock` rather than wait for a busy keeper.
    pub fn spawn(&self, id: u64) -> io::Result<()> {
        link::send_with(&self.link, &Order::Spawn { id }, &[], SendFlags::DONTWAIT)
    }

    /// Kills a cell and forgets it. Fails with `WouldBlock` rather than wait for a busy keeper.
    pub fn release(&self, id: u64) -> io::Result<()> {
        link::send_with(&self.link, &Order::Release { id }, &[], SendFlags::DONTWAIT)
    }

    /// Lets a cell go on that was [held](KeeperEvent::Held) before it was ready. Fails with
    /// `WouldBlock` rather than wait for a busy keeper.
    pub fn resume(&self, id: u64) -> io::Result<()> {
        link::send_with(&self.link, &Order::Resume { id }, &[], SendFlags::DONTWAIT)
    }

    /// Shows the host's `source`, a path free of links, to a spare cell as `name`. Returns the
    /// path at which the cell finds it.
    pub fn mount(&self, cell: &Cell, name: &str, source: &Path) -> io::Result<std::path::PathBuf> {
        let mut target = source.to_owned();
        if self.isolation == Isolation::Namespaces {
            target = cell.make_mount_point(name, source.is_dir())?;
            let [source, target] = [source, &target].map(|path| path.as_os_str().as_bytes().into());
            self.adjust(cell, Change::Mount { source, target })?;
        }
        Ok(target)
    }

    /// Shows the folder `source` to a cell with namespaces that may already have run scripts.
    pub fn mount_late(&self, cell: &Cell, source: &Path, target: &Path) -> io::Result<()> {
        let [source, target] = [source, target].map(|path| path.as_os_str().as_bytes().into());
        self.adjust(cell, Change::MountLate { source, target })
    }

    /// Shows `source` to a cell with namespaces in the place of the mount at `target`.
    pub fn remount(&self, cell: &Cell, source: &Path, target: &Path) -> io::Result<()> {
        let [source, target] = [source, target].map(|path| path.as_os_str().as_bytes().into());
        self.adjust(cell, Change::Remount { source, target })
    }

    /// Sets how much a spare cell's file system holds, where the kernel enforces that.
    pub fn set_disk(&self, cell: &Cell, disk: u64) -> io::Result<()> {
        if self.isolation == Isolation::Namespaces && disk != self.disk {
            self.adjust(cell, Change::Disk(disk))?;
        }
        Ok(())
    }

    fn adjust(&self, cell: &Cell, change: Change) -> io::Result<()> {
        let (answer, theirs) = link::pair()?;
        let order = Order::Adjust { id: cell.id(), pid: cell.group().leader(), change };
        link::send_with(&self.link, &order, &[theirs.as_fd()], SendFlags::empty())?;
        drop(theirs);
        match link::receive::<Option<String>>(&answer, RecvFlags::empty())? {
            Some((None, _)) => Ok(()),
            Some((Some(message), _)) => Err(io::Error::other(message)),
            None => Err(io::ErrorKind::BrokenPipe.into()),
        }
    }

    /// Takes the last of what the keeper and the template have printed.
    pub fn take_log(&self) -> String {
        const KEPT: u64 = 4096;
        let start = self.log.metadata().map_or(0, |log| log.len().saturating_sub(KEPT));
        let mut bytes = [0; KEPT as usize];
        let count = self.log.read_at(&mut bytes, start).unwrap_or(0);
        let _ = self.log.set_len(0);
        String::from_utf8_lossy(&bytes[..count]).trim().to_owned()
    }

    /// Ends the keeper, and waits until it has killed every cell and removed the scratch folder.
    pub fn close(&self) {
        let _ = rustix::net::shutdown(&self.link, Shutdown::Both);
        if let Ok(mut child) = self.child.lock() {
            let _ = child.wait();
        }
    }
}
