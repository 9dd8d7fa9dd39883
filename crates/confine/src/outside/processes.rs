//! Signals and counts all of a cell's processes.

use std::io;
use std::path::Path;
use std::sync::LazyLock;

use rustix::process::{self, Signal};

use super::procfs::{self, field, inspect, read};
use super::stopping;
use crate::sys;

/// The process group that holds a cell. Its number is the cell's own until the cell is released.
#[derive(Debug, Clone, Copy)]
pub struct Group {
    leader: i32,
    anchor: i32,
}

/// How many threads and processes a cell has besides its first.
#[derive(Debug, Clone, Copy, Default)]
pub struct TaskCount {
    /// Threads other than each process's first.
    pub threads: u32,
    /// Processes, those that have ended and not been waited for included.
    pub processes: u32,
}

impl Group {
    pub(super) fn new(leader: i32, anchor: i32) -> Self {
        Self { leader, anchor }
    }

    /// The cell's first process.
    pub fn leader(self) -> i32 {
        self.leader
    }

    /// Stops every process. The filter leaves them no way to wake each other.
    pub fn stop(self) {
        sys::signal_group(self.anchor, Signal::STOP);
    }

    /// Whether the processes, which have been told to stop, are sure to notice a waking now.
    pub fn can_wake(self) -> bool {
        stopping::can_wake(&[self.anchor])
    }

    /// Lets every process run again.
    pub fn resume(self) {
        sys::signal_group(self.anchor, Signal::CONT);
    }

    /// Kills every process.
    pub fn kill(self) {
        sys::signal_group(self.anchor, Signal::KILL);
    }

    /// Sends a signal to the first thread of the first process.
    pub fn signal_leader(self, signal: i32) {
        if self.holds(self.leader) {
            sys::signal_main_thread(self.leader, signal);
        }
    }

    /// Kills one process, if it is the cell's.
    pub fn kill_one(self, pid: i32) {
        self.signal_one(pid, Signal::KILL);
    }

    /// Stops one process, if it is the cell's.
    pub fn stop_one(self, pid: i32) {
        self.signal_one(pid, Signal::STOP);
    }

    /// Lets one process run again, if it is the cell's.
    pub fn resume_one(self, pid: i32) {
        self.signal_one(pid, Signal::CONT);
    }

    fn signal_one(self, pid: i32, signal: Signal) {
        if let Some(pid) = sys::pid(pid).ok().filter(|_| self.holds(pid)) {
            let _ = process::kill_process(pid, signal);
        }
    }

    /// Whether a process is the cell's, and has not ended.
    pub fn is_alive(self, pid: i32) -> bool {
        self.holds(pid) && inspect(pid).is_ok_and(|found| found.is_some())
    }

    /// Whether a process or thread belongs to the cell.
    pub fn holds(self, pid: i32) -> bool {
        pid > 0 && pid != self.anchor && sys::group_of(pid) == Some(self.anchor)
    }

    /// Whether this is how `kill` names the group.
    pub(super) fn is_named_by(self, target: i32) -> bool {
        target == 0 || target == -self.anchor
    }

    /// Every process of the cell. This looks at each process on the machine.
    pub fn members(self) -> io::Result<Vec<i32>> {
        Ok(procfs::ids_in("/proc")?.into_iter().filter(|pid| self.holds(*pid)).collect())
    }

    /// The children of the first process, which must have one thread. It is far cheaper than
    /// [`members`](Self::members), on kernels that keep this list.
    pub fn children(self) -> io::Result<Vec<i32>> {
        static LISTED: LazyLock<bool> =
            LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
        let leader = self.leader;
        if !*LISTED {
            return Ok(self.members()?.into_iter().filter(|pid| *pid != leader).collect());
        }
        let children = read(&format!("/proc/{leader}/task/{leader}/children"))?;
        Ok(children.split_whitespace().filter_map(|pid| pid.parse().ok()).collect())
    }
}

impl TaskCount {
    /// Counts the threads of a cell's `processes`.
    pub fn of(processes: &[i32]) -> io::Result<Self> {
        let mut count = Self { threads: 0, processes: processes.len().saturating_sub(1) as u32 };
        for pid in processes {
            let status = procfs::status(&format!("/proc/{pid}"))?;
            count.threads += field(&status, "Threads:").unwrap_or(0).saturating_sub(1) as u32;
        }
        Ok(count)
    }

    /// Whether a thread that was allowed to start another has certainly done so. A thread is
    /// running or in uninterruptible sleep throughout `clone`, so any other state means that the
    /// call is over.
    pub fn has_started(thread: u32) -> bool {
        procfs::state(&format!("/proc/{thread}")).is_ok_and(|it| !matches!(it, Some('R' | 'D')))
    }
}
