//! Decides when one cell may run, and stops or kills it.
//!
//! The session and the pool's threads share a cell's supervisor. The session begins and ends runs,
//! and the watch thread calls [`Supervisor::tick`] to enforce the deadline and the limits.
//!
//! A busy machine must not make a script fail, so no deadline here goes by the wall clock alone.
//! [`clock`] says what counts.

mod checkpoint;
mod clock;
mod processes;
mod usage;

use std::io;
use std::os::unix::net::UnixStream;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use sandcell_backend::{Limit, Limits, NoCheckpoint, Poller, Status};
use sandcell_confine::outside::{Cell, MemoryMeter};
use sandcell_protocol::{INTERRUPT_SIGNAL, Isolation};

use crate::admission::Admission;
use crate::disk_workers::DiskWorkers;
use crate::memory_bound::Share;
use checkpoint::Checkpoint;
use clock::CellClock;
use usage::Usage;

/// How long a script has to end by itself once it is interrupted.
const GRACE: Duration = Duration::from_millis(300);
/// How often an interruption is repeated. A script may catch one, or may not have started when it
/// came.
const REPEAT: Duration = Duration::from_millis(50);
/// How long a cell stays awake after a run. Stopping it at once would slow runs that follow closely
/// on each other.
const IDLE: Duration = Duration::from_millis(5);
/// The longest wait for what only the kernel can delay, such as the end of a killed process. Only a
/// stuck file system should ever take this long.
const KERNEL_TIMEOUT: Duration = Duration::from_secs(60);
/// The longest wait for the report of a cell's end, where that may never come.
const ORPHAN_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct Supervisor {
    pub cell: Cell,
    state: Mutex<State>,
    /// Notified when the cell dies or ends, and when its checkpoint is settled.
    changed: Condvar,
    meter: Mutex<MemoryMeter>,
}

/// What a session holds its cell to.
#[derive(Debug, Default)]
pub(crate) struct Terms {
    pub limits: Limits,
    /// Rung whenever the status changes in a way that ends a run.
    pub poller: Option<Arc<Poller>>,
    /// Whether a run ends at its deadline even if the machine has held it up.
    pub strict_deadlines: bool,
    /// Its part of the pool's memory, if that is bounded.
    pub share: Option<Share>,
}

#[derive(Debug)]
struct State {
    phase: Phase,
    status: Status,
    terms: Terms,
    clock: CellClock,
    /// How much later than its deadline the run may end, because the machine has held it up.
    extension: Duration,
    /// Whether the driver has nothing of the run in hand, so that any delay in reading the cell is
    /// the host's own.
    driver_is_idle: bool,
    usage: Usage,
    admission: Admission,
    /// `Some(None)` if the cell has ended and nobody can say how.
    exit: Option<Option<ExitStatus>>,
    /// Why it was killed, if that was for none of the session's own limits.
    killed_because: Option<String>,
    /// Whether it is on the watch thread's list.
    listed: bool,
    /// Whether it may have a second thread, and a second process that is not a checkpoint.
    threaded: bool,
    forked: bool,
    /// The last listing of a forked cell's processes, while none can have started since.
    members: Option<Vec<i32>>,
    /// The threads that were allowed to start a process, and may still be doing so.
    forking: Vec<u32>,
    /// Whether the next tick is to wake the cell, because the last waking was put off or may have
    /// missed a fork.
    wake_again: bool,
    /// How often the next waking has been put off.
    wake_delays: u32,
    checkpoint: Checkpoint,
    /// The previous checkpoint and its channel, until the next tick kills it.
    to_kill: Option<(i32, UnixStream)>,
    /// The previous checkpoint, which the cell reaps before it makes the next.
    old_checkpoint: Option<i32>,
    /// The processes that a checkpoint has taken over from, until the kernel has removed them.
    old_processes: Vec<i32>,
    /// Whether its first process was once a checkpoint.
    promoted: bool,
    /// Whether its session has dropped it.
    dismissed: bool,
    /// Since when its pool may destroy it to make room, if it may.
    expendable_since: Option<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Phase {
    Spare,
    /// A run is under way. It has no deadline while it waits for a person.
    Running {
        deadline: Option<Instant>,
    },
    /// `until` is by the cell's clock.
    Interrupted {
        until: Instant,
        next_signal: Instant,
    },
    Idle {
        since: Instant,
    },
    Stopped,
}

impl Supervisor {
    pub(crate) fn new(cell: Cell) -> io::Result<Self> {
        let gated = cell.gate().is_some();
        let state = State {
            phase: Phase::Spare,
            status: Status::default(),
            terms: Terms::default(),
            clock: CellClock::new(),
            extension: Duration::ZERO,
            driver_is_idle: false,
            usage: Usage::new(),
            admission: Admission::default(),
            exit: None,
            killed_because: None,
            listed: false,
            threaded: !gated,
            forked: !gated,
            members: None,
            forking: Vec::new(),
            wake_again: false,
            wake_delays: 0,
            checkpoint: Checkpoint::Absent(NoCheckpoint::Failed),
            to_kill: None,
            old_checkpoint: None,
            old_processes: Vec::new(),
            promoted: false,
            dismissed: false,
            expendable_since: None,
        };
        Ok(Self {
            meter: Mutex::new(MemoryMeter::new(cell.group(), gated)?),
            cell,
            state: Mutex::new(state),
            changed: Condvar::new(),
        })
    }

    /// Gives the cell to a session.
    pub(crate) fn assign(&self, terms: Terms) {
        self.state.lock().terms = terms;
    }

    pub(crate) fn status(&self) -> Status {
        self.state.lock().status
    }

    /// Lets the cell run until `deadline`. If it is not on the watch thread's list, `list` is first
    /// called to put it there.
    pub(crate) fn begin(&self, deadline: Instant, list: impl FnOnce()) {
        let mut state = self.state.lock();
        self.resume(&mut state, list);
        (state.phase, state.expendable_since) = (Phase::Running { deadline: Some(deadline) }, None);
        // The host may have been held up since it set the deadline.
        let allowed = Duration::from_secs_f64(state.terms.limits.seconds);
        state.extension = (Instant::now() + allowed).saturating_duration_since(deadline);
        let Status { dead, breach, .. } = state.status;
        state.status = Status { dead, breach, ..Status::default() };
        state.usage.begin_run();
    }

    pub(crate) fn set_deadline(&self, new: Option<Instant>) {
        if let Phase::Running { deadline } = &mut self.state.lock().phase {
            *deadline = new;
        }
    }

    pub(crate) fn set_driver_idle(&self, is_idle: bool) {
        self.state.lock().driver_is_idle = is_idle;
    }

    /// How much later than its deadline the run may end so far, or `None` once its time is up.
    pub(crate) fn extension(&self) -> Option<Duration> {
        let state = self.state.lock();
        (!state.status.timed_out).then_some(state.extension)
    }

    fn resume(&self, state: &mut State, list: impl FnOnce()) {
        if !std::mem::replace(&mut state.listed, true) {
            state.clock.restart();
            list();
        }
        if state.phase == Phase::Stopped {
            self.wake(state);
        }
    }

    /// Notes that the keeper is stopping the cell.
    pub(crate) fn begin_hold(&self) {
        let clock = &mut self.state.lock().clock;
        (clock.is_held, clock.was_held) = (true, true);
    }

    /// Lets the cell go on, unless it is meant to be stopped, after the keeper has stopped it.
    pub(crate) fn end_hold(&self) {
        let mut state = self.state.lock();
        state.clock.is_held = false;
        if state.phase != Phase::Stopped {
            self.wake(&mut state);
        }
    }

    /// Asks the script to end now. If it does not, the status becomes `overdue`.
    pub(crate) fn interrupt(&self) {
        self.interrupt_locked(&mut self.state.lock());
    }

    fn interrupt_locked(&self, state: &mut State) {
        if !matches!(state.phase, Phase::Running { .. }) || state.status.dead {
            return;
        }
        let (until, next_signal) = (state.clock.now() + GRACE, Instant::now() + REPEAT);
        state.phase = Phase::Interrupted { until, next_signal };
        self.cell.group().signal_leader(INTERRUPT_SIGNAL);
        // Kill the script's children too, because `os.system` waits for its child despite any
        // signal.
        self.kill_children(state);
    }

    /// Notes that the run has ended. From here on, no interruption is sent.
    pub(crate) fn end(&self) -> Status {
        let mut state = self.state.lock();
        if !matches!(state.phase, Phase::Running { .. }) {
            self.kill_children(&mut state);
        }
        self.rest(&mut state);
        state.status
    }

    pub(crate) fn is_alone(&self) -> bool {
        self.state.lock().is_alone()
    }

    fn rest(&self, state: &mut State) {
        if state.phase == Phase::Stopped || !state.is_alone() {
            // Stop it at once, or its threads and processes would go on running between runs.
            self.stop(state);
        } else {
            state.phase = Phase::Idle { since: Instant::now() };
        }
    }

    fn stop(&self, state: &mut State) {
        (state.phase, state.wake_delays) = (Phase::Stopped, 0);
        if !state.status.dead {
            self.cell.group().stop();
        }
    }

    /// Notes that the session has dropped the cell. A running cell is killed now, and an idle one
    /// is left for the watch thread to kill.
    pub(crate) fn dismiss(&self) {
        let mut state = self.state.lock();
        (state.terms.poller, state.terms.share, state.dismissed) = (None, None, true);
        if state.is_running() {
            self.kill_locked(&mut state, None);
        }
    }

    /// Kills the cell and its checkpoint, before it is released.
    pub(crate) fn destroy(&self) {
        let mut state = self.state.lock();
        if state.checkpoint.take(NoCheckpoint::Died).parked().is_some() {
            self.cell.group().kill();
        }
        state.exit.get_or_insert(None);
        self.kill_locked(&mut state, None);
        self.changed.notify_all();
    }

    pub(crate) fn set_expendable(&self, is_expendable: bool) {
        self.state.lock().expendable_since = is_expendable.then(Instant::now);
    }

    pub(crate) fn expendable_since(&self) -> Option<Instant> {
        self.state.lock().expendable_since
    }

    /// Kills the cell and its checkpoint and frees its share of the pool, if it is still expendable.
    pub(crate) fn expend(&self) {
        let mut state = self.state.lock();
        if state.expendable_since.take().is_some() {
            self.give_up_checkpoint(&mut state, NoCheckpoint::PoolMemory);
            self.kill_locked(&mut state, None);
            state.terms.share = None;
        }
    }

    /// Kills the cell, but not its checkpoint.
    pub(crate) fn kill(&self) {
        self.kill_locked(&mut self.state.lock(), None);
    }

    fn kill_locked(&self, state: &mut State, breach: Option<Limit>) {
        // Never signal a dead cell again: it may have been released, and its process group's number
        // reused.
        if std::mem::replace(&mut state.status.dead, true) {
            return;
        }
        state.status.breach = breach;
        // Past the disk limit the checkpoint is killed too, since it would inherit the same files.
        let spared = state.checkpoint.parked().filter(|_| breach != Some(Limit::Disk));
        if spared.is_none() || self.kill_all_but(state, &[]).is_err() {
            state.checkpoint = Checkpoint::Absent(match state.checkpoint {
                Checkpoint::Absent(why) => why,
                _ if breach == Some(Limit::Disk) => NoCheckpoint::DiskLimit,
                _ => NoCheckpoint::Died,
            });
            self.cell.group().kill();
        }
        state.note_death();
        state.ring();
        self.changed.notify_all();
    }

    pub(crate) fn note_exit(&self, pid: i32, status: ExitStatus) {
        let mut state = self.state.lock();
        if pid == self.cell.group().leader() {
            state.exit.get_or_insert(Some(status));
            self.kill_locked(&mut state, None);
            self.changed.notify_all();
        }
    }

    /// How the first process ended. This waits for the report, which comes after the channel closes.
    pub(crate) fn exit_status(&self) -> Option<ExitStatus> {
        let mut state = self.state.lock();
        // With namespaces, a former checkpoint is the anchor's child, and ends unreported.
        if !(state.promoted && self.cell.isolation() == Isolation::Namespaces) {
            // An older gVisor reports the end of no cell that has outlived its template.
            let timeout =
                if sandcell_confine::is_gvisor() { ORPHAN_TIMEOUT } else { KERNEL_TIMEOUT };
            self.changed.wait_while_for(&mut state, |it| it.exit.is_none(), timeout);
        }
        state.exit.flatten()
    }

    pub(crate) fn killed_because(&self) -> Option<String> {
        self.state.lock().killed_because.clone()
    }

    /// Enforces the deadline, stops an idle cell, and measures it. `awake` cells share the watch
    /// thread. Returns whether this one needs further ticks.
    pub(crate) fn tick(self: &Arc<Self>, awake: usize, disk_workers: &DiskWorkers) -> bool {
        let mut state = self.state.lock();
        self.kill_old_checkpoint(&mut state);
        let group = self.cell.group();
        // The end of a former checkpoint may go unreported, and its children keep the channel open.
        if state.dismissed || (state.promoted && state.forked && !group.is_alive(group.leader())) {
            self.kill_locked(&mut state, None);
        }
        let due = self.advance(&mut state, awake).and_then(|()| self.due(&mut state, awake));
        let due = due.map_err(|error| self.kill_unmeasured(&mut state, error));
        let Some(due) = due.ok().filter(|_| !state.status.dead) else {
            state.listed = false;
            return false;
        };
        state.listed = !due.is_last;
        drop(state);
        if due.files {
            disk_workers.measure(self.clone());
        }
        if due.memory {
            self.sample(false);
        }
        !due.is_last
    }

    /// Moves on to the next phase, if the time for this one is up.
    fn advance(&self, state: &mut State, awake: usize) -> io::Result<()> {
        if state.status.dead {
            return Ok(());
        }
        if state.wake_again && state.phase != Phase::Stopped && !state.clock.is_held {
            self.wake(state);
        }
        let (is_up, now) = (self.keep_time(state, awake)?, Instant::now());
        match state.phase {
            _ if state.checkpoint.is_pending() => self.advance_checkpoint(state, is_up),
            Phase::Running { .. } if is_up => {
                state.status.timed_out = true;
                self.interrupt_locked(state);
                state.ring();
            }
            Phase::Interrupted { .. } if is_up => {
                // The script may have ended, unseen by a host that is busy. So the cell is not
                // killed here, but held until the session has read its channel.
                state.status.overdue = true;
                self.stop(state);
                state.ring();
            }
            Phase::Interrupted { until, next_signal } if now >= next_signal => {
                state.phase = Phase::Interrupted { until, next_signal: now + REPEAT };
                self.cell.group().signal_leader(INTERRUPT_SIGNAL);
            }
            Phase::Idle { since } if now >= since + IDLE => self.stop(state),
            _ => {}
        }
        Ok(())
    }
}

impl State {
    fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Running { .. } | Phase::Interrupted { .. })
    }

    fn ring(&self) {
        self.terms.poller.iter().for_each(|poller| poller.ring());
    }
}
