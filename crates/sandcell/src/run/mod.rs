//! One run of a script, as a state machine that does no I/O.
//!
//! The cell's frames and the driver's answers go in. Frames for the cell, steps for the driver and
//! slow work for the engine's threads come out. `rules` has the order of a call's stages, `frames`
//! reads what the cell says, and `conclusion` makes the outcome once the script has ended. `pausing`,
//! `journal`, `journaling` and `replay` let a run wait for a person, and go on in another process.

mod calls;
mod charging;
mod clock;
pub(crate) mod conclusion;
mod frames;
pub(crate) mod journal;
mod journaling;
mod kept_value;
mod news;
mod output;
mod pausing;
mod replay;
mod rules;
mod steps;

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use sandcell_protocol::{Outbox, ToCell};
use sandcell_store::RunStart;

use crate::codetool::Samples;
use crate::semaphore::{Permit, Semaphore};
use crate::tools::Toolbox;
use crate::{Budget, Call, Limit, Limits};
use calls::Calls;
use charging::Bill;
pub(crate) use charging::uncounted;
use clock::Deadline;
pub(crate) use clock::{Clock, SystemClock};
pub(crate) use kept_value::KeptValue;
pub(crate) use news::News;
use output::Capture;
pub(crate) use pausing::{Decision, Pause, Pausing};
pub(crate) use replay::Past;
use rules::{BoundCall, Reclaim};
pub(crate) use rules::{Draft, Progress};
use sandcell_backend::{End, Status};
pub(crate) use steps::exception;
pub use steps::{Answer, CallId, CallStep, RunId, Step, ToolCall, Verdict};

/// A run this short has had no time to go far past a limit, so it is not measured again at its
/// end. The supervisor's next sample will do.
const TOO_SHORT_TO_MEASURE: Duration = Duration::from_millis(1);

/// What a run takes from its session.
#[derive(Debug, Clone)]
pub(crate) struct Context {
    pub tools: Arc<Toolbox>,
    /// The indexes of the tools for documents, which the engine serves in place of the driver.
    pub document_tools: Range<usize>,
    pub limits: Limits,
    pub allows_network: bool,
    pub has_approver: bool,
    pub budget: Budget,
    /// Holds `Limits::value`. It outlasts runs, as their requests can.
    pub bytes_in_flight: Semaphore,
    pub kept_value: KeptValue,
    pub clock: Arc<dyn Clock>,
}

/// What is to be done next for a run.
#[derive(Debug)]
pub(crate) enum Action {
    Step(Step),
    Work(Work),
    Chore(Chore),
    /// The script has ended, and all of its steps have been handed out.
    Finish,
}

/// What a thread must do for a run that is pausing or has been resumed.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Chore {
    /// Call [`Run::wake`] after this long.
    Wake(Duration),
    /// Write [`Run::take_unwritten`] to the store.
    WriteJournal,
}

/// A call that the engine serves itself. It waits for a disk or a network, so it gets a thread.
#[derive(Debug)]
pub(crate) struct Work {
    pub id: CallId,
    pub service: Service,
    pub arguments: Arc<Vec<u8>>,
    /// Covers the arguments, which the thread may hold past the end of the run.
    pub permit: Arc<Permit>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Service {
    Fetch,
    ReadDocument,
    EditDocuments,
}

/// Why the host told the script to stop.
#[derive(Debug, Clone, PartialEq)]
enum Stop {
    Limit(Limit),
    Cancelled,
    Paused,
    /// A call was put off, but the run could not be resumed. The text is a clause that says why.
    CannotPause(String),
    /// Likewise for a resumed run that must not go on.
    CannotGoOn(String),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum TypeCheck {
    NotAsked,
    UnderWay,
    Over { took: Duration, complete: bool },
}

#[derive(Debug)]
pub(crate) struct Run {
    context: Context,
    /// A number that the cell cannot guess, so that it can say nothing in this run's name early.
    pub token: u64,
    /// What the store is to hold of the run's start, if the session has a store.
    pub start: Option<Arc<RunStart>>,
    pub began: SystemTime,
    pub started: Instant,
    deadline: Deadline,
    /// How much later than that the run may end, as far as its cell has said.
    extension: Duration,
    is_past_deadline: bool,
    check: TypeCheck,

    calls: Calls,
    /// The calls that wait to be held to their ceilings.
    bound: VecDeque<BoundCall>,
    reclaim: Reclaim,
    /// The call that is being charged to a stored budget, and the turn at doing that.
    charging: Option<(BoundCall, Bill)>,
    turn: Arc<parking_lot::Mutex<()>>,
    pub drafts: Vec<Draft>,
    /// The answer for the user that is released with the run.
    pub reply: Option<String>,
    /// The tool whose result becomes `reply`, until it has returned once.
    pub reply_tool: Option<String>,
    /// What its tools have returned, if a model is to be told the shapes of that.
    pub samples: Option<Samples>,
    /// Steps that wait to be handed out.
    pending: VecDeque<Step>,
    chores: VecDeque<Chore>,
    pub pausing: Pausing,
    /// `None` once a resumed run has used up its journal, and in any other run.
    replay: Option<Box<replay::Replay>>,

    outbox: Outbox,
    /// The permits of the HTTP responses that are in the outbox.
    unsent: Vec<Permit>,
    output: [Capture; 2],
    images: Vec<Vec<u8>>,
    told: news::Told,

    stop: Option<Stop>,
    /// Whether the cell's supervisor has yet to hear of `stop`.
    must_interrupt: bool,
    must_kill: bool,
    end: Option<End>,
    status: Status,
    duration: Duration,
}

impl Run {
    pub(crate) fn new(context: Context, type_check: bool) -> Self {
        let (limits, started) = (context.limits, context.clock.now());
        let token = RandomState::new().hash_one(());
        Self {
            token,
            start: None,
            began: SystemTime::now(),
            started,
            deadline: Deadline::new(started + Duration::from_secs_f64(limits.seconds)),
            extension: Duration::ZERO,
            is_past_deadline: false,
            check: if type_check { TypeCheck::UnderWay } else { TypeCheck::NotAsked },
            calls: Calls::new(token, limits, context.bytes_in_flight.clone()),
            bound: VecDeque::new(),
            reclaim: Reclaim::NotTried,
            charging: None,
            turn: Arc::default(),
            drafts: Vec::new(),
            reply: None,
            reply_tool: None,
            samples: None,
            pending: VecDeque::new(),
            chores: VecDeque::new(),
            pausing: Pausing::default(),
            replay: None,
            outbox: Outbox::default(),
            unsent: Vec::new(),
            output: [Capture::new(limits.output), Capture::new(limits.output)],
            images: Vec::new(),
            told: news::Told::default(),
            stop: None,
            must_interrupt: false,
            must_kill: false,
            end: None,
            status: Status::default(),
            duration: Duration::ZERO,
            context,
        }
    }

    pub(crate) fn deadline(&self) -> Instant {
        self.deadline.as_of(self.context.clock.now()) + self.extension
    }

    /// Looks at the clock, before the run is acted on. `extension` is what its cell gives.
    pub(crate) fn check_time(&mut self, extension: Option<Duration>) {
        let now = self.context.clock.now();
        self.extension = extension.unwrap_or_default();
        self.is_past_deadline = extension.is_none() && now >= self.deadline.as_of(now);
    }

    fn elapsed(&self) -> Duration {
        self.context.clock.now() - self.started
    }

    /// Whether the script is still running, and meant to.
    fn is_live(&self) -> bool {
        self.stop.is_none() && self.end.is_none() && !self.is_past_deadline
    }

    /// Whether [`next`](Self::next) may have something.
    pub(crate) fn has_next(&self) -> bool {
        !(self.pending.is_empty() && self.chores.is_empty())
            || self.end.is_some()
            || self.may_dispatch()
            || self.must_watch_for_pause()
    }

    /// A cell that does not read its replies gets no more, so they cannot pile up in the host.
    fn may_dispatch(&self) -> bool {
        self.outbox.is_empty() && self.calls.has_next() && self.is_live()
    }

    pub(crate) fn next(&mut self) -> Option<Action> {
        if let Some(step) = self.pending.pop_front() {
            return Some(Action::Step(step));
        }
        match self.end {
            Some(_) => Some(Action::Finish),
            None if self.may_dispatch() => self.dispatch().or_else(|| self.next_chore()),
            None => self.next_chore(),
        }
    }

    fn next_chore(&mut self) -> Option<Action> {
        let chore = self.chores.pop_front().map(Action::Chore);
        chore.or_else(|| self.must_watch_for_pause().then(|| self.watch_for_pause())?)
    }

    pub(crate) fn send(&mut self, message: &ToCell, body: Vec<u8>) {
        if self.outbox.push(message, body).is_err() {
            self.halt(Stop::Limit(Limit::Value));
        }
    }

    /// Answers an HTTP request. `permit` covers the response until the cell has been sent it.
    pub(crate) fn fetched(
        &mut self,
        id: CallId,
        status: Option<u16>,
        answer: Answer,
        permit: Permit,
    ) {
        if let Some((_, call)) = self.calls.open(id) {
            call.status = status;
        }
        self.answer(id, answer);
        self.unsent.push(permit);
    }

    /// The record of a call that has been closed.
    pub(crate) fn closed_call(&self, id: CallId) -> Option<&Call> {
        self.calls.closed(id)
    }

    /// Stops the script. Whatever else happens, a cancelled run releases nothing.
    pub(crate) fn cancel(&mut self) {
        self.halt(Stop::Cancelled);
        self.stop = Some(Stop::Cancelled);
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.stop == Some(Stop::Cancelled)
    }

    fn halt(&mut self, stop: Stop) {
        self.must_interrupt |= self.stop.is_none() && self.end.is_none();
        self.stop.get_or_insert(stop);
    }

    /// Ends the script by killing its cell, so that none of its `finally` blocks runs.
    fn cut_off(&mut self, stop: Stop) {
        self.must_kill |= self.stop.is_none() && self.end.is_none();
        self.stop.get_or_insert(stop);
    }

    /// Whether the cell must be killed. It returns `true` only once.
    pub(crate) fn take_kill(&mut self) -> bool {
        std::mem::take(&mut self.must_kill)
    }

    /// Whether the script succeeded at once, and left nothing to record or to approve.
    pub(crate) fn ended_plainly(&self) -> bool {
        matches!(self.end, Some(End::Done(Ok(_))))
            && self.stop.is_none()
            && !self.status.dead
            && self.duration < TOO_SHORT_TO_MEASURE
            && self.start.is_none()
            && self.drafts.is_empty()
            && !self.samples.as_ref().is_some_and(Samples::has_news)
    }
}
