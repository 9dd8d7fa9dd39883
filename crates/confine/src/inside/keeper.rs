//! The keeper: the parent of the template and of every anchor.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::net::{RecvFlags, SendFlags};
use rustix::process::{self, Pid, PidfdFlags, Resource, Rlimit, Signal, WaitOptions};

use super::anchor::{self, Anchor};
use super::gvisor::{self, Root};
use super::{Forker, Template, landlock, namespaces};
use crate::error::{Context, Result};
use crate::link::{self, Change, Fork, Order, Report, Settings};
use crate::outside::stop_groups;
use crate::sys::{self, Children};
use crate::{Isolation, is_gvisor, remove_scratch};

/// How often the keeper looks whether the host has ended, where the kernel cannot tell it.
const HOST_CHECK: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };

/// Turns this process, whose standard input is the host's link, into the keeper. Returns only in
/// a template, once each time that one is needed.
pub fn keep(fork: Forker<'_>) -> Template {
    let Ok((host, settings, watchdog)) = connect_to_host() else { sys::exit(1) };
    let mut keeper = match Keeper::start(&host, &settings, watchdog) {
        Ok(keeper) => keeper,
        Err(error) => {
            let _ = link::send(&host, &Report::Failed { id: None, error });
            finish(&settings);
        }
    };
    match keeper.serve(&host, &settings, fork) {
        Ok(Some(orders)) => Template::new(host, orders, settings),
        ended => {
            if let Err(error) = ended {
                eprintln!("{error}");
            }
            keeper.kill_all();
            finish(&settings);
        }
    }
}

fn connect_to_host() -> std::io::Result<(OwnedFd, Settings, OwnedFd)> {
    // SAFETY: the interpreter has just started and holds nothing past the standard three. Any
    // other descriptor leaked from the host, and must not reach a cell.
    sys::check(unsafe { libc::syscall(libc::SYS_close_range, 3, sys::LAST_DESCRIPTOR, 0) })?;
    let host = rustix::io::fcntl_dupfd_cloexec(rustix::stdio::stdin(), 3)?;
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    let (settings, mut fds) =
        link::receive(&host, RecvFlags::empty())?.ok_or(std::io::ErrorKind::UnexpectedEof)?;
    Ok((host, settings, fds.pop().ok_or(std::io::ErrorKind::UnexpectedEof)?))
}

fn finish(settings: &Settings) -> ! {
    remove_scratch(Path::new(OsStr::from_bytes(&settings.folder)));
    sys::exit(0);
}

struct Keeper {
    /// Readable once the host has ended. Watching the link is not enough, since the host's forks
    /// keep it open. gVisor has no such descriptor, and there the keeper's `parent` changes.
    host_end: Option<OwnedFd>,
    parent: Option<Pid>,
    /// A timer that the host keeps putting off while any cell may be running.
    watchdog: OwnedFd,
    children: Children,
    lifeline: (OwnedFd, OwnedFd),
    /// The template's id, and the socket on which it takes orders.
    template: Option<(i32, OwnedFd)>,
    /// Every unreaped anchor, and the cell that it is for. The template keeps those that it starts.
    anchors: HashMap<i32, (u64, Option<Anchor>)>,
    /// The cells that are wanted, and whose anchors the template has yet to start.
    unanchored: HashSet<u64>,
    groups: HashMap<u64, i32>,
    /// The groups whose leader has been reaped, while their other processes are still ending.
    ending: Vec<Pid>,
}

impl Keeper {
    fn start(host: &OwnedFd, settings: &Settings, watchdog: OwnedFd) -> Result<Self> {
        let watch_host = || {
            let peer = rustix::net::sockopt::socket_peercred(host).context("identify the host")?;
            process::pidfd_open(peer.pid, PidfdFlags::empty()).context("watch the host")
        };
        let (host_end, parent) = ((!is_gvisor()).then(watch_host).transpose()?, process::getppid());
        // Without a terminal, Ctrl-C reaches only the host, and no cell can type into it.
        sys::start_session().context("leave the host's terminal")?;
        let adopting = process::set_child_subreaper(Some(process::getpid()));
        // Older versions of gVisor give all orphans to process 1. A cell still dies with its anchor.
        if !is_gvisor() {
            adopting.context("adopt orphans")?;
        }
        let none = Rlimit { current: Some(0), maximum: Some(0) };
        process::setrlimit(Resource::Core, none).context("turn off core dumps")?;
        let _ = rustix::thread::set_name(c"sandcell-keeper");
        match settings.isolation {
            Isolation::Namespaces if is_gvisor() => gvisor::enter_pool(host, settings)?,
            Isolation::Namespaces => namespaces::enter_pool(host)?,
            _ => landlock::require(settings)?,
        }
        Ok(Self {
            host_end,
            parent,
            watchdog,
            children: Children::watch().context("watch for children")?,
            lifeline: rustix::pipe::pipe().context("make the anchors' lifeline")?,
            template: None,
            anchors: HashMap::new(),
            unanchored: HashSet::new(),
            groups: HashMap::new(),
            ending: Vec::new(),
        })
    }

    /// Serves the host's orders. In a newly forked template it returns that template's socket. In
    /// the keeper it returns `None`, once the host is gone.
    fn serve(
        &mut self,
        host: &OwnedFd,
        settings: &Settings,
        fork: Forker<'_>,
    ) -> Result<Option<OwnedFd>> {
        loop {
            let [host_ended, unwatched, child_ended, ordered] = self.wait(host).context("wait")?;
            if host_ended {
                return Ok(None);
            }
            self.note_anchors();
            // The read fails if the host has put the timer off again in the meantime.
            if unwatched && rustix::io::read(&self.watchdog, &mut [0; 8]).is_ok() {
                // On a busy machine the signals take long, and a cell must not be charged for that.
                let _ = link::send(host, &Report::Holding);
                stop_groups(&self.groups.values().copied().collect::<Vec<_>>());
                let _ = link::send(host, &Report::Held);
            }
            if child_ended {
                self.reap(host, settings);
            }
            if !ordered {
                continue;
            }
            let Some((order, fds)) = link::receive(host, RecvFlags::empty()).context("read")?
            else {
                return Ok(None);
            };
            match order {
                Order::Spawn { id } => {
                    if self.template.is_none()
                        && let Some(orders) = self.fork_template(fork)?
                    {
                        return Ok(Some(orders));
                    }
                    if let Err(error) = self.spawn(id, settings) {
                        let _ = link::send(host, &Report::Failed { id: Some(id), error });
                    }
                }
                Order::Release { id } => {
                    self.note_anchors();
                    self.groups.remove(&id).into_iter().for_each(kill_group);
                    if self.unanchored.remove(&id) {
                        Root::of(settings, id).remove();
                    }
                }
                Order::Resume { id } => {
                    self.groups.get(&id).inspect(|group| sys::signal_group(**group, Signal::CONT));
                }
                Order::Adjust { id, pid, change } => {
                    let adjusted = match is_gvisor() {
                        true => adjust_root(&Root::of(settings, id), change),
                        false => self.adjust(id, pid, change),
                    };
                    let error = adjusted.err().map(|error| error.to_string());
                    for reply in fds {
                        let _ = link::send(reply, &error);
                    }
                }
            }
        }
    }

    /// Waits until the host has ended, the watchdog has run out, a child has ended or an order has
    /// come, and returns which.
    fn wait(&self, host: &OwnedFd) -> rustix::io::Result<[bool; 4]> {
        let host_end = self.host_end.as_ref();
        let mut waits = [host_end.unwrap_or(host), &self.watchdog, &self.children.0, host]
            .map(|fd| PollFd::new(fd, PollFlags::IN));
        let timeout = host_end.is_none().then_some(&HOST_CHECK);
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut waits, timeout))?;
        let mut events = waits.map(|fd| !fd.revents().is_empty());
        if host_end.is_none() {
            events[0] = process::getppid() != self.parent;
        }
        Ok(events)
    }

    /// Takes over the anchors that the template has started. The template reports each before it
    /// forks the cell, so this is in time for any order that concerns the cell.
    fn note_anchors(&mut self) {
        let Some((_, template)) = self.template.as_ref().filter(|_| is_gvisor()) else { return };
        while let Ok(Some((Fork { id, anchor }, _))) = link::receive(template, RecvFlags::DONTWAIT)
        {
            self.anchors.insert(anchor, (id, None));
            if self.unanchored.remove(&id) {
                self.groups.insert(id, anchor);
            } else {
                kill_group(anchor);
            }
        }
    }

    fn fork_template(&mut self, fork: Forker<'_>) -> Result<Option<OwnedFd>> {
        let (ours, theirs) = link::pair().context("make the template's link")?;
        let pid = fork().context("fork the template")?;
        if pid == 0 {
            // Die with the keeper, since a template stuck in a preload would never notice that its
            // link has closed.
            let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
            // In a group of its own, so that what a preload started can be killed with it.
            let _ = process::setpgid(None, None);
            return Ok(Some(theirs));
        }
        let _ = process::setpgid(sys::pid(pid).ok(), sys::pid(pid).ok());
        self.template = Some((pid, ours));
        Ok(None)
    }

    fn spawn(&mut self, id: u64, settings: &Settings) -> Result<()> {
        let lifeline = self.lifeline.0.as_fd();
        let (order, fds) = if is_gvisor() {
            self.unanchored.insert(id);
            Root::of(settings, id).create()?;
            (Fork { id, anchor: 0 }, &[lifeline][..])
        } else {
            let anchor = anchor::start(settings.isolation, lifeline).context("start a process")?;
            let order = Fork { id, anchor: anchor.pid };
            self.groups.insert(id, anchor.pid);
            self.anchors.insert(anchor.pid, (id, Some(anchor)));
            (order, &[][..])
        };
        if let Some((_, template)) = &self.template {
            // If the template has just died, the host hears of that and asks again.
            let _ = link::send_with(template, &order, fds, SendFlags::empty());
        }
        Ok(())
    }

    fn adjust(&self, id: u64, pid: i32, change: Change) -> Result<()> {
        let cell = sys::pid(pid)
            .and_then(|pid| Ok(process::pidfd_open(pid, PidfdFlags::empty())?))
            .context("find the cell")?;
        if sys::group_of(pid).is_none_or(|group| self.groups.get(&id) != Some(&group)) {
            return Err("it has ended").context("find the cell");
        }
        let path = |bytes| Path::new(OsStr::from_bytes(bytes));
        match &change {
            Change::Mount { source, target } => {
                namespaces::attach(&cell, path(source), path(target))
            }
            Change::MountLate { source, target } => {
                namespaces::attach_late(&cell, path(source), path(target))
            }
            Change::Remount { source, target } => {
                namespaces::replace(&cell, path(source), path(target))
            }
            Change::Disk(limit) => namespaces::resize(&cell, *limit),
        }
    }

    fn reap(&mut self, host: &OwnedFd, settings: &Settings) {
        for (pid, status) in self.children.reap() {
            self.note_anchors();
            let report = if let Some((id, _)) = self.anchors.remove(&pid) {
                self.groups.remove(&id).into_iter().for_each(kill_group);
                self.ending.extend(sys::pid(pid));
                if is_gvisor() {
                    Root::of(settings, id).remove();
                }
                continue;
            } else if self.template.take_if(|(template, _)| *template == pid).is_some() {
                kill_group(pid);
                self.ending.extend(sys::pid(pid));
                Report::TemplateEnded { status }
            } else {
                Report::Exited { id: None, pid, status }
            };
            let _ = link::send(host, &report);
        }
        self.ending.retain(|group| process::test_kill_process_group(*group).is_ok());
    }

    fn kill_all(&mut self) {
        self.note_anchors();
        let groups: Vec<_> =
            self.anchors.keys().copied().chain(self.template.iter().map(|(pid, _)| *pid)).collect();
        groups.iter().copied().for_each(kill_group);
        // Wait only for our own groups. Waiting for all children would never end if a preload had
        // started a daemon.
        while groups.iter().any(|group| {
            sys::pid(*group).is_ok_and(|group| process::test_kill_process_group(group).is_ok())
        }) && process::wait(WaitOptions::empty()).is_ok()
        {}
        // These would otherwise pass to process 1, which in a container may never reap them.
        for group in &self.ending {
            while process::waitpgid(*group, WaitOptions::empty()).is_ok() {}
        }
    }
}

fn adjust_root(root: &Root, change: Change) -> Result<()> {
    let path = |bytes| Path::new(OsStr::from_bytes(bytes));
    match &change {
        Change::Mount { source, target } | Change::Remount { source, target } => {
            root.attach(path(source), path(target))
        }
        Change::MountLate { source, target } => root.attach_late(path(source), path(target)),
        // The file system has no size to speak of.
        Change::Disk(_) => Ok(()),
    }
}

fn kill_group(group: i32) {
    sys::signal_group(group, Signal::KILL);
}
