//! Holds one cell to its limits from outside. The session and the pool's threads share it.

use std::io;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use sandcell_confine::outside::{Cell, Census, Meter, Wish};
use sandcell_protocol::INTERRUPT_SIGNAL;

use super::admission::Admission;
use super::chores::Chores;
use crate::poller::Poller;
use crate::{Limit, Limits};

/// How long a script has to end by itself once it is interrupted.
const GRACE: Duration = Duration::from_millis(300);
/// A script may swallow one interruption, or not have started when it came.
const REPEAT: Duration = Duration::from_millis(50);
/// Stopping and continuing would slow runs that follow closely on each other.
const IDLE: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub(crate) struct Guard {
    pub cell: Cell,
    state: Mutex<State>,
    exited: Condvar,
    meter: Mutex<Meter>,
    admission: Mutex<Admission>,
}

/// What the guard has seen.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Status {
    /// The run has passed its deadline.
    pub timed_out: bool,
    /// The script was interrupted and did not end in time. The cell is stopped.
    pub overdue: bool,
    /// A limit that refused the script something in this run.
    pub refused: Option<Limit>,
    /// The cell has been killed, or has ended.
    pub dead: bool,
    /// The limit for which it was killed.
    pub breach: Option<Limit>,
}

#[derive(Debug)]
struct State {
    phase: Phase,
    status: Status,
    limits: Limits,
    bell: Option<Arc<Poller>>,
    /// `Some(None)` if the cell has ended and nobody can say how.
    exit: Option<Option<ExitStatus>>,
    /// Whether it is on the watch thread's list.
    listed: bool,
    /// Whether it may ever have had a second thread or process.
    threaded: bool,
    forked: bool,
    /// When its files are next to be measured; `None` while that is under way.
    next_audit: Option<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Phase {
    Spare,
    Running { deadline: Instant },
    Interrupted { until: Instant, next_signal: Instant },
    Idle { since: Instant },
    Stopped,
}

impl Guard {
    pub(super) fn new(cell: Cell) -> io::Result<Self> {
        let gated = cell.gate().is_some();
        let state = State {
            phase: Phase::Spare,
            status: Status::default(),
            limits: Limits::default(),
            bell: None,
            exit: None,
            listed: false,
            threaded: !gated,
            forked: !gated,
            next_audit: Some(Instant::now()),
        };
        Ok(Self {
            meter: Mutex::new(Meter::new(cell.group().leader(), gated)?),
            cell,
            state: Mutex::new(state),
            exited: Condvar::new(),
            admission: Mutex::default(),
        })
    }

    /// `bell` is rung whenever the status changes in a way that ends a run.
    pub(crate) fn assign(&self, limits: Limits, bell: Arc<Poller>) {
        let mut state = self.state.lock();
        (state.limits, state.bell) = (limits, Some(bell));
    }

    pub(crate) fn status(&self) -> Status {
        self.state.lock().status
    }

    /// Returns whether the cell must be added to the watch thread's list.
    pub(super) fn begin(&self, deadline: Instant) -> bool {
        let mut state = self.state.lock();
        if state.phase == Phase::Stopped && !state.status.dead {
            self.cell.group().resume();
        }
        state.phase = Phase::Running { deadline };
        state.status = Status { timed_out: false, overdue: false, refused: None, ..state.status };
        !std::mem::replace(&mut state.listed, true)
    }

    /// Asks the script to end now. If it does not, the status becomes `overdue`.
    pub(crate) fn interrupt(&self) {
        self.interrupt_locked(&mut self.state.lock());
    }

    fn interrupt_locked(&self, state: &mut State) {
        if !matches!(state.phase, Phase::Running { .. }) || state.status.dead {
            return;
        }
        let now = Instant::now();
        state.phase = Phase::Interrupted { until: now + GRACE, next_signal: now + REPEAT };
        self.cell.group().signal_leader(INTERRUPT_SIGNAL);
        // `os.system` would wait for its child through any signal.
        self.kill_others(state);
    }

    fn kill_others(&self, state: &mut State) {
        if state.forked && !state.status.dead && self.cell.group().kill_others().is_err() {
            self.kill_locked(state, None);
        }
    }

    /// Notes that the run has ended. From here on, no interruption is sent.
    pub(crate) fn end(&self) -> Status {
        let mut state = self.state.lock();
        if !matches!(state.phase, Phase::Running { .. }) {
            self.kill_others(&mut state);
        }
        if state.phase == Phase::Stopped || state.threaded || state.forked {
            // Nothing else would keep its threads and processes from going on.
            self.stop(&mut state);
        } else {
            state.phase = Phase::Idle { since: Instant::now() };
        }
        state.status
    }

    fn stop(&self, state: &mut State) {
        state.phase = Phase::Stopped;
        if !state.status.dead {
            self.cell.group().stop();
        }
    }

    /// The session has let go. An idle cell can wait for the watch thread to kill it.
    pub(super) fn dismiss(&self) {
        let mut state = self.state.lock();
        state.bell = None;
        if matches!(state.phase, Phase::Running { .. } | Phase::Interrupted { .. }) {
            self.kill_locked(&mut state, None);
        }
    }

    pub(crate) fn kill(&self) {
        self.kill_locked(&mut self.state.lock(), None);
    }

    fn kill_locked(&self, state: &mut State, breach: Option<Limit>) {
        // Once a cell is dead it may be released, and its group's number given to a stranger.
        if !std::mem::replace(&mut state.status.dead, true) {
            state.status.breach = breach;
            self.cell.group().kill();
            state.ring();
        }
    }

    pub(super) fn note_exit(&self, status: Option<ExitStatus>) {
        let mut state = self.state.lock();
        state.exit.get_or_insert(status);
        self.kill_locked(&mut state, None);
        self.exited.notify_all();
    }

    /// How the first process ended. The news comes a moment after its channel closes.
    pub(crate) fn exit_status(&self) -> Option<ExitStatus> {
        let mut state = self.state.lock();
        self.exited.wait_while_for(&mut state, |s| s.exit.is_none(), Duration::from_millis(100));
        state.exit.flatten()
    }

    /// Moves the clock on and samples the cell. Returns whether it needs further ticks.
    pub(super) fn tick(self: &Arc<Self>, chores: &Chores) -> bool {
        let now = Instant::now();
        let mut state = self.state.lock();
        match state.phase {
            _ if state.status.dead => return false,
            Phase::Running { deadline } if now >= deadline => {
                state.status.timed_out = true;
                self.interrupt_locked(&mut state);
                state.ring();
            }
            Phase::Interrupted { until, .. } if now >= until => {
                // The script may have ended, unseen by a host that is busy. So the cell is not
                // killed here, but held until the session has read its channel.
                state.status.overdue = true;
                self.stop(&mut state);
                state.ring();
            }
            Phase::Interrupted { until, next_signal } if now >= next_signal => {
                state.phase = Phase::Interrupted { until, next_signal: now + REPEAT };
                self.cell.group().signal_leader(INTERRUPT_SIGNAL);
            }
            Phase::Idle { since } if now >= since + IDLE => self.stop(&mut state),
            _ => {}
        }
        let stopped = state.phase == Phase::Stopped;
        let audit = state.next_audit.take_if(|due| stopped || now >= *due).is_some();
        // A cell stays listed until an audit has begun after it stopped.
        state.listed = !(stopped && audit);
        let listed = state.listed;
        drop(state);
        if audit {
            chores.audit(self.clone());
        }
        self.sample();
        listed
    }

    /// Measures memory, threads and processes, and kills the cell if it is past a limit.
    pub(crate) fn sample(&self) {
        let (limits, crowded) = {
            let state = self.state.lock();
            (state.limits, state.threaded || state.forked)
        };
        let breach = || -> io::Result<_> {
            let taken = Instant::now();
            let processes = self.processes()?;
            if self.meter.lock().measure(&processes, limits.memory)? > limits.memory {
                return Ok(Some(Limit::Memory));
            }
            if !crowded {
                return Ok(None);
            }
            let census = Census::of(&processes)?;
            self.admit((census, taken), &limits);
            // With a gate, only a start that took very long to show can get this far.
            let over = [
                (census.threads > limits.threads, Limit::Threads),
                (census.processes > limits.processes, Limit::Processes),
            ];
            Ok(over.into_iter().find_map(|(over, limit)| over.then_some(limit)))
        };
        self.enforce(breach());
    }

    /// Measures the cell's files, and kills it if they are past the limit.
    pub(crate) fn check_disk(&self) {
        let limit = self.state.lock().limits.disk;
        let used = self.processes().and_then(|processes| self.cell.disk_usage(&processes));
        self.enforce(used.map(|used| (used > limit).then_some(Limit::Disk)));
    }

    pub(super) fn audit_disk(&self) {
        let start = Instant::now();
        if !self.status().dead {
            self.check_disk();
        }
        // A cell with very many files may take no more than half of this thread's time.
        self.state.lock().next_audit = Some(Instant::now() + start.elapsed());
    }

    /// A cell that cannot be measured is killed too.
    fn enforce(&self, breach: io::Result<Option<Limit>>) {
        if !matches!(breach, Ok(None)) {
            self.kill_locked(&mut self.state.lock(), breach.unwrap_or(None));
        }
    }

    fn processes(&self) -> io::Result<Vec<i32>> {
        let group = self.cell.group();
        if self.state.lock().forked { group.members() } else { Ok(vec![group.leader()]) }
    }

    /// Takes one request from the cell's gate, which must be readable.
    pub(super) fn answer_gate(&self) {
        let Some(gate) = self.cell.gate() else { return };
        let Some(request) = gate.receive(&self.cell) else { return };
        let limits = self.state.lock().limits;
        match request.wish {
            Wish::SharedMemory(bytes) if bytes > limits.memory => {
                self.state.lock().status.refused = Some(Limit::Memory);
                gate.refuse(request);
            }
            Wish::SharedMemory(bytes) => {
                self.sample();
                self.meter.lock().announce(request.thread, bytes);
                gate.allow(request);
            }
            Wish::Thread | Wish::Process => {
                self.admission.lock().push(request);
                let taken = Instant::now();
                match self.processes().and_then(|processes| Census::of(&processes)) {
                    Ok(census) => self.admit((census, taken), &limits),
                    Err(_) => self.kill(),
                }
            }
        }
    }

    fn admit(&self, census: (Census, Instant), limits: &Limits) {
        let Some(gate) = self.cell.gate() else { return };
        self.admission.lock().decide(gate, census, limits, |wish, refused| {
            let mut state = self.state.lock();
            match (refused, wish) {
                (Some(_), _) => state.status.refused = refused,
                (None, Wish::Thread) => state.threaded = true,
                (None, _) => state.forked = true,
            }
        });
    }
}

impl State {
    fn ring(&self) {
        self.bell.iter().for_each(|bell| bell.ring());
    }
}
