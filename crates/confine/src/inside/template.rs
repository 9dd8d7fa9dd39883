//! The template: forks a cell for each order, and reports how each one ends.

use std::collections::HashMap;
use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::net::RecvFlags;
use rustix::process::{self, PidfdFlags};
use rustix::thread::{self, ThreadNameSpaceType};

use super::anchor::{self, Anchor};
use super::view::View;
use super::{Cell, Forker, seccomp};
use crate::error::{Context, Error, Result};
use crate::link::{self, Fork, Report, Settings};
use crate::sys::{self, Children};
use crate::{Isolation, LoadedFile};

/// A process that the keeper has forked to be the template.
#[derive(Debug)]
pub struct Template {
    host: OwnedFd,
    orders: OwnedFd,
    settings: Settings,
}

impl Template {
    pub(super) fn new(host: OwnedFd, orders: OwnedFd, settings: Settings) -> Self {
        let _ = thread::set_name(c"sandcell-templ");
        Self { host, orders, settings }
    }

    /// How the cells will be confined.
    pub fn isolation(&self) -> Isolation {
        self.settings.isolation
    }

    /// What this process has done that makes it unfit to fork cells from, if anything.
    pub fn unfit(&self) -> std::io::Result<Option<&'static str>> {
        // A thread that has been told to end may need a moment to do so. The pauses are counted
        // and not timed, since each takes longer on a busy machine, and so does that thread.
        let mut pauses = 0..250;
        while fs::read_dir("/proc/self/task")?.count() > 1 {
            if pauses.next().is_none() {
                return Ok(Some("started a thread, and a process with threads is unsafe to fork"));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        let maps = String::from_utf8_lossy(&fs::read("/proc/self/smaps")?).into_owned();
        // The kernel sets `sh` on a shared mapping that is writable or could be made so.
        let mut flags = maps.lines().filter_map(|line| line.strip_prefix("VmFlags:"));
        let shared = flags.any(|flags| flags.split(' ').any(|flag| flag == "sh"));
        Ok(shared.then_some("mapped shared memory, through which cells could reach each other"))
    }

    /// Tells the host that cells will have the file at `path` in their memory as it is now.
    pub fn note_loaded(&self, path: &Path) {
        let _ = link::send(&self.host, &Report::Loaded(LoadedFile::at(path)));
    }

    /// Forks cells that can read the system's libraries and the `interpreter`'s paths. Returns a
    /// cell only in that cell. `before_forking` runs once, after all else that the template allocates.
    pub fn serve(
        self,
        interpreter: Vec<PathBuf>,
        before_forking: impl FnOnce(),
        fork: Forker<'_>,
    ) -> Result<Cell> {
        if let Some(reason) = self.unfit().context("inspect the template")? {
            return Err(format!("it has {reason}")).context("fork the template");
        }
        // Leaked, since a cell that freed them would copy the pages that they lie on.
        let view = Box::leak(Box::new(View::new(interpreter)));
        let filter = Box::leak(Box::new(seccomp::Filter::compile(&self.settings)));
        before_forking();
        let order = self.fork_cells(fork)?;
        drop(self.orders);
        Ok(Cell::enter(self.host, order, self.settings, view, filter))
    }

    fn fork_cells(&self, fork: Forker<'_>) -> Result<Fork> {
        let children = Children::watch().context("watch for children")?;
        let (mut cells, mut anchors) = (HashMap::new(), Vec::new());
        loop {
            let mut waits = [&children.0, &self.orders].map(|fd| PollFd::new(fd, PollFlags::IN));
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut waits, None)).context("wait")?;
            let [child_ended, ordered] = waits.map(|fd| !fd.revents().is_empty());
            if child_ended {
                for (pid, status) in children.reap() {
                    let id = cells.remove(&pid);
                    let _ = link::send(&self.host, &Report::Exited { id, pid, status });
                }
            }
            if !ordered {
                continue;
            }
            let Ok(Some((mut order, fds))) =
                link::receive::<Fork>(&self.orders, RecvFlags::empty())
            else {
                sys::exit(0);
            };
            let joined = match fds.into_iter().next() {
                Some(lifeline) => self.start_anchor(&mut order, &lifeline, &mut anchors),
                None => self.join_anchor(order),
            };
            match joined.and_then(|()| fork().context("fork a cell")) {
                Ok(0) => {
                    std::mem::forget((cells, anchors));
                    return Ok(order);
                }
                Ok(pid) => drop(cells.insert(pid, order.id)),
                Err(error) => report_failure(&self.host, order.id, error),
            }
        }
    }

    fn join_anchor(&self, order: Fork) -> Result<()> {
        if self.settings.isolation == Isolation::Namespaces {
            // This moves only our future children. We stay outside, where the cell cannot see us.
            let anchor = sys::pid(order.anchor).context("find the anchor")?;
            let anchor =
                process::pidfd_open(anchor, PidfdFlags::empty()).context("find the anchor")?;
            let pid_namespace = ThreadNameSpaceType::PROCESS_ID;
            thread::move_into_thread_name_spaces(anchor.as_fd(), pid_namespace)
                .context("join the anchor's pid namespace")?;
        }
        Ok(())
    }

    /// Starts the anchor of `order`, as it must under gVisor. `anchors` keeps their stacks.
    fn start_anchor(
        &self,
        order: &mut Fork,
        lifeline: &OwnedFd,
        anchors: &mut Vec<Anchor>,
    ) -> Result<()> {
        if anchors.len() == anchors.capacity() {
            anchors.retain(|anchor| sys::group_of(anchor.pid).is_some());
            anchors.reserve(anchors.len());
        }
        let anchor = anchor::start_from_template(lifeline.as_fd()).context("start a process")?;
        order.anchor = anchor.pid;
        anchors.push(anchor);
        link::send(&self.orders, order).context("tell the keeper")
    }
}

pub(super) fn report_failure(host: &OwnedFd, id: u64, error: Error) {
    let _ = link::send(host, &Report::Failed { id: Some(id), error });
}
