//! The one loop that every kind of session shares.

use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use parking_lot::{Condvar, Mutex, RwLock};
use sandcell_protocol::{Order, Settings, Spinner, ToCell};
use sandcell_store::Store;

use super::Beginning;
use super::conversation::Conversation;
use super::origin::Origin;
use super::resume::Resumption;
use super::state::{Phase, SessionCell, SessionState};
use super::{SessionSpec, documents};
use crate::codetool::{ResultShapes, Samples};
use crate::run::journal::Journal;
use crate::run::{
    Action, Answer, CallId, Clock, Context, KeptValue, Run, RunId, Step, SystemClock, Verdict,
};
use crate::semaphore::Semaphore;
use crate::snapshot::HashedFiles;
use crate::text::DEFAULT_MAX_CHARS;
use crate::tools::{ToolSpec, Toolbox};
use crate::{Budget, Call, Error, Outcome, Policy, Pool, Result, Snapshot, http};
use sandcell_backend::CancelCheck;
use sandcell_backend::Context as _;
use sandcell_backend::Poller;

/// The longest script, in bytes.
const MAX_CODE: usize = 16 << 20;

/// All that a session is opened with: its spec, and what the host must give afresh each time.
#[derive(Debug, Clone, Default)]
pub struct Setup {
    /// The options that are plain data.
    pub spec: SessionSpec,
    /// What scripts may do.
    pub policy: Policy,
    /// The tools of every run.
    pub tools: Vec<ToolSpec>,
    /// What the totals of the policy's rules count against, if other sessions share them.
    pub budget: Option<Budget>,
    /// Whether the driver can answer [`CallStep::Ask`](crate::engine::CallStep::Ask). If not, such calls are refused.
    pub has_approver: bool,
    /// Where runs are recorded.
    pub store: Option<Store>,
    /// What it begins from, unless it goes on with a conversation.
    pub restore: Option<Snapshot>,
}

/// A script, and what goes with it into one run.
#[derive(Debug, Default)]
pub struct Job {
    /// The script.
    pub code: String,
    /// Empty, or an encoded dict of variables.
    pub inputs: Vec<u8>,
    /// Tools for this run alone.
    pub tools: Vec<ToolSpec>,
    /// Whether it is type-checked before it runs.
    pub type_check: bool,
    /// The agent's task that it belongs to, which is then recorded in the session's store too.
    pub task: Option<crate::Task>,
    /// Whether the driver gets a [`Step::Verify`] if the script succeeds.
    pub verification: Verification,
    /// An answer for the user, which is released only with the run.
    pub reply: Option<String>,
    /// The name of a tool whose first result, if that is text, takes the place of `reply`.
    pub reply_tool: Option<String>,
}

/// Which successful runs a driver is asked to verify.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Verification {
    /// None.
    #[default]
    Never,
    /// All.
    Always,
    /// Those with files, proposals or a reply. The reply is shown too, since a model wrote it.
    IfReleasing,
}

/// What [`Engine::poll`] found.
#[derive(Debug)]
pub enum Polled {
    /// The driver must act on this.
    Step(Step),
    /// There is nothing until the engine's descriptor is readable.
    Waiting,
    /// The next step takes a disk or a network. Get it from [`Engine::next`], on a thread.
    WouldBlock,
}

/// One session. Clones are handles to it, for the threads that answer its steps.
#[derive(Debug, Clone)]
pub struct Engine(pub(super) Arc<Shared>);

#[derive(Debug)]
pub(super) struct Shared {
    pub pool: Pool,
    pub spec: SessionSpec,
    pub policy: Policy,
    pub store: Option<Store>,
    pub context: Context,
    /// The session's id and its policy's review, made when the store first needs them.
    pub identity: OnceLock<(String, String)>,
    /// The look at the sources of the run under way, if the session has a store.
    pub survey: Mutex<Option<crate::sources::Survey>>,
    /// Set if a model reads the runs' texts.
    shapes: OnceLock<ResultShapes>,
    pub http: Option<http::Client>,
    /// Counts the threads of requests and documents, those that earlier runs left unanswered included.
    pub service_threads: Semaphore,
    /// `None` once the session is closed, so that it keeps no descriptor.
    pub poller: Mutex<Option<Arc<Poller>>>,
    spinner: Spinner,
    /// Held for writing while a run is ended, and for reading while one of its calls is recorded,
    /// so that the run's final record is written after that of the call.
    pub end_of_run: RwLock<()>,
    /// Held while the cell is used between runs. It is taken before any other lock.
    pub turn: Mutex<()>,
    pub journal_writer: Mutex<()>,
    pub waiting_for_turn: AtomicUsize,
    pub origin: Mutex<Option<Origin>>,
    /// Held while a save is written, and taken before `state`.
    pub conversation: Mutex<Option<Conversation>>,
    pub hashed_files: Mutex<HashedFiles>,
    /// Held by whoever is closing the session, so that a second caller waits for its last save.
    pub closing: Mutex<()>,
    /// Whether the thread that records the progress of runs has this session on its list.
    pub is_watched: AtomicBool,
    pub state: Mutex<SessionState>,
    /// Wakes the thread that saves, which waits on `state`.
    pub schedule_changed: Condvar,
}

impl Engine {
    /// A session that has no cell yet.
    pub fn new(pool: &Pool, setup: Setup) -> Result<Self> {
        Self::with_clock(pool, setup, Arc::new(SystemClock))
    }

    pub(super) fn with_clock(pool: &Pool, setup: Setup, clock: Arc<dyn Clock>) -> Result<Self> {
        pool.check_owner()?;
        let Setup { mut spec, policy, mut tools, budget, has_approver, store, restore } = setup;
        let origin = Origin::new(spec.conversation.as_deref(), store.as_ref(), restore)?;
        spec.documents.attach(store.as_ref(), spec.conversation.as_deref())?;
        let host_tools = tools.len();
        tools.extend(documents::tools(&spec.documents));
        let document_tools = host_tools..tools.len();
        let tools = Toolbox::new(tools, &policy, None)?;
        documents::check_names(&spec.documents, &tools)?;
        let (limits, allows_network) = (*policy.limits(), policy.allows_network());
        let context = Context {
            tools: Arc::new(tools),
            document_tools,
            limits,
            allows_network,
            has_approver,
            budget: Origin::budget(origin.as_ref(), budget),
            bytes_in_flight: Semaphore::new(limits.value),
            kept_value: KeptValue::default(),
            clock,
        };
        Ok(Self(Arc::new(Shared {
            pool: pool.clone(),
            identity: OnceLock::new(),
            survey: Mutex::default(),
            shapes: OnceLock::new(),
            http: allows_network.then(|| http::Client::new(&policy)).transpose()?,
            service_threads: Semaphore::new(2 * u64::from(limits.concurrency)),
            poller: Mutex::new(Some(Arc::new(Poller::new().context("open a session")?))),
            spinner: Spinner::default(),
            end_of_run: RwLock::default(),
            turn: Mutex::default(),
            journal_writer: Mutex::default(),
            waiting_for_turn: AtomicUsize::default(),
            origin: Mutex::new(origin),
            conversation: Mutex::default(),
            hashed_files: Mutex::default(),
            closing: Mutex::default(),
            schedule_changed: Condvar::new(),
            is_watched: AtomicBool::new(false),
            state: Mutex::new(SessionState::new(Phase::Idle(None))),
            spec,
            policy,
            store,
            context,
        })))
    }

    pub(crate) fn documents(&self) -> &crate::DocumentSet {
        &self.0.spec.documents
    }

    /// Has runs tell the shapes of results that their tools' signatures leave open. Only the first
    /// call counts.
    pub fn tell_shapes(&self, shapes: &ResultShapes) {
        self.0.shapes.get_or_init(|| shapes.clone());
    }

    /// A descriptor, or on Windows a socket, that is readable when [`poll`](Self::poll) may have
    /// something. It is closed with the session, and is then -1.
    pub fn descriptor(&self) -> i64 {
        self.poller().map_or(-1, |poller| poller.descriptor())
    }

    pub(super) fn poller(&self) -> Option<Arc<Poller>> {
        self.0.poller.lock().clone()
    }

    /// Whether the cell is making its checkpoint, which the next run must wait for. If so, the
    /// descriptor becomes readable when it is done.
    pub fn is_checkpointing(&self) -> bool {
        match self.0.state.lock().idle() {
            Ok(Some(SessionCell { cell, .. })) => !cell.is_settled(false),
            _ => false,
        }
    }

    /// The most that one value may weigh.
    pub fn value_limit(&self) -> u64 {
        self.0.context.limits.value
    }

    /// The session's tools, with a run's on top.
    pub(super) fn toolbox(&self, for_run: Vec<ToolSpec>) -> Result<Arc<Toolbox>> {
        let beneath = self.0.context.tools.clone();
        if for_run.is_empty() {
            return Ok(beneath);
        }
        let tools = Toolbox::new(for_run, &self.0.policy, Some(beneath))?;
        documents::check_names(&self.0.spec.documents, &tools)?;
        Ok(Arc::new(tools))
    }

    /// Starts a run on a [prepared](Self::prepare) session. If its conversation
    /// [is paused](Self::is_paused), this cancels the paused run, and waits for the store to do so.
    pub fn start(&self, job: Job) -> Result<()> {
        self.begin_run(job, None)
    }

    pub(super) fn begin_run(&self, job: Job, resumption: Option<Resumption>) -> Result<()> {
        let Job { code, inputs, tools, type_check, task, verification, reply, reply_tool } = job;
        if code.len() > MAX_CODE {
            let fix = "pass data as an input or a mount instead";
            return Err(Error::Usage(format!("the script is longer than 16 MiB; {fix}")));
        }
        let (adds_tools, toolbox) = (!tools.is_empty(), self.toolbox(tools)?);
        let tools = if adds_tools { toolbox.signatures() } else { Vec::new() };
        let _turn = self.wait_for_turn(&mut || true)?;
        let has_tools = toolbox.callable().any(|(index, ..)| !toolbox.is_own(index));
        let check = type_check.then(|| toolbox.contracts_for(&code)).transpose()?;
        let shapes = self.0.shapes.get().filter(|_| has_tools);
        let samples = shapes.map(|shapes| Samples::new(shapes.clone(), toolbox.clone()));
        if resumption.is_none() {
            self.cancel_pause()?;
        }
        let may_pause = self.0.spec.conversation.is_some()
            && (resumption.is_some() || self.0.context.has_approver && toolbox.any_asks());
        let is_verified = verification != Verification::Never;
        let kept = may_pause.then(|| (toolbox.clone(), reply.clone()));
        let mut run = Run::new(Context { tools: toolbox, ..self.0.context.clone() }, type_check);
        (run.reply, run.reply_tool, run.samples) = (reply, reply_tool, samples);
        if let Some(store) = &self.0.store {
            let task = task.inspect(|task| task.record_in(&store.clone().into()));
            let task = task.map(|task| task.id().to_owned());
            run.start = Some(self.run_start(&code, &inputs, run.began, task, has_tools));
        }
        let (began, mut journal_size, mut tape) =
            (run.began, code.len() + inputs.len(), Vec::new());
        let since = resumption.as_ref().map_or(began, |it| it.checked);
        if let Some(resumption) = resumption {
            (journal_size, tape) = resumption.apply_to(&mut run);
        }
        run.pausing.journal = may_pause.then(|| Journal::after(journal_size));

        let mut state = self.0.state.lock();
        if may_pause && !state.saved.is_current() {
            run.pausing.obstacle = Some("the variables from before it could not be saved".into());
        }
        let no_cell = || Error::Usage("the session has no cell".into());
        let mut cell = state.idle()?.take().ok_or_else(no_cell)?;
        state.saved.begin_run(&code);
        let max_chars = self.0.spec.max_chars.filter(|most| *most != DEFAULT_MAX_CHARS);
        let settings = Settings {
            max_chars: max_chars.map(|most| most as u64),
            is_verified,
            has_uploads: !state.uploads.is_empty(),
            may_pause,
        };
        run.pausing.beginning =
            kept.map(|(tools, reply)| Beginning { tools, reply, settings, since });
        if settings != Settings::default() && !cell.cell.is_on_old_server() {
            run.send(&ToCell::Settings(settings), tape);
        }
        self.start_survey(&state, began);
        let recall = self.0.context.kept_value.advance(Some(run.token));
        let after_failure = cell.begin(run.deadline());
        let order = Order { run: run.token, code, tools, after_failure, check, recall };
        run.send(&ToCell::Run(order), inputs);
        cell.cell.flush(&mut run);
        state.phase = Phase::Running(cell, Box::new(run), verification);
        self.watch_progress();
        if self.0.spec.conversation.is_some() {
            // While the cell is busy with the script, this delays nothing.
            self.start_saving_thread(&mut state.schedule);
        }
        Ok(())
    }

    /// The next step. It is `None` after `timeout`, a signal, or a frame that needed no action.
    ///
    /// The last steps of a run may take longer than `timeout`. If `keep_waiting` says `false`
    /// meanwhile, the run is cancelled. After an error, nothing of the run is released.
    pub fn next(&self, timeout: Duration, keep_waiting: CancelCheck<'_>) -> Result<Option<Step>> {
        let Shared { spinner, state, .. } = &*self.0;
        let must_wait = matches!(&state.lock().phase, Phase::Running(_, run, _) if !run.has_next());
        if must_wait
            && let Some(poller) = self.poller()
            && spinner.spin(|| poller.wait(Duration::ZERO).then_some(())).is_none()
        {
            poller.wait(timeout);
        }
        match self.poll() {
            Polled::Step(step) => Ok(Some(step)),
            Polled::Waiting => Ok(None),
            Polled::WouldBlock => self.end_run(keep_waiting).map(Some),
        }
    }

    /// Looks for the next step, with at most one round of reading. It never waits.
    pub fn poll(&self) -> Polled {
        let state = &mut *self.0.state.lock();
        let Phase::Running(cell, run, _) = &mut state.phase else { return Polled::WouldBlock };
        run.check_time(cell.cell.extension());
        let mut has_read = false;
        loop {
            match run.next() {
                Some(Action::Step(step)) => return Polled::Step(step),
                Some(Action::Work(work)) => self.start_work(run, work),
                Some(Action::Chore(chore)) => self.start_chore(run, chore),
                Some(Action::Finish) => break,
                None if has_read => {
                    self.flush(cell, run);
                    return Polled::Waiting;
                }
                None => {
                    cell.cell.exchange(&mut **run);
                    has_read = true;
                }
            }
        }
        self.release_at_once(state).map_or(Polled::WouldBlock, Polled::Step)
    }

    /// Waits until [`poll`](Self::poll) may have something, for a driver that cannot watch the
    /// descriptor. It takes no step, so any thread may call it.
    pub fn wait(&self, timeout: Duration) {
        self.poller().inspect(|poller| _ = poller.wait(timeout));
    }

    /// Answers a step of a call, from any thread. An answer that comes after its run is ignored.
    /// Returns whether the call is still open, and so has [another step](Self::next_for).
    pub fn answer(&self, id: CallId, answer: Answer) -> bool {
        let still_open = self.with_run(|run| {
            run.answer(id, answer);
            run.is_open(id)
        });
        still_open == Some(true)
    }

    /// Answers [`Step::Verify`]. A verdict that comes after its run is ignored.
    pub fn answer_verify(&self, run: RunId, verdict: Verdict) {
        if let Phase::Verifying(_, transaction) = &mut self.0.state.lock().phase {
            transaction.decide(run, verdict);
        }
    }

    /// When the run under way began, and the record of one of its calls, once that is closed.
    pub fn closed_call(&self, id: CallId) -> Option<(SystemTime, Call)> {
        let Phase::Running(_, run, _) = &self.0.state.lock().phase else { return None };
        Some((run.began, run.closed_call(id)?.clone()))
    }

    /// Stops the script, so that the run releases nothing. It does not wait: the driver must go on
    /// until [`Step::Done`], or call [`abandon`](Self::abandon).
    pub fn cancel(&self) {
        match &mut self.0.state.lock().phase {
            Phase::Running(cell, run, _) => {
                run.cancel();
                self.flush(cell, run);
            }
            Phase::Ending { cancelled } => *cancelled = true,
            Phase::Verifying(_, transaction) => transaction.cancel(),
            Phase::Idle(_) | Phase::Closed => {}
        }
    }

    /// Cancels the run, if there is one, and waits until it has been discarded.
    pub fn abandon(&self) -> Option<Outcome> {
        self.cancel();
        let outcome = loop {
            match self.next(Duration::from_millis(100), &mut || true) {
                Ok(Some(Step::Done(outcome))) => break Some(*outcome),
                Ok(_) => {}
                Err(_) => break None,
            }
        };
        self.0.state.lock().outcome_was_not_read(false, Vec::new());
        outcome
    }

    /// Whether [`close`](Self::close) would have no run to record, nothing to save and no files
    /// to free.
    pub fn closes_quickly(&self) -> bool {
        let is_bare = |it: &SessionState| {
            it.ledger.is_empty() && it.uploads.is_empty() && it.saved.variables.is_none()
        };
        let state = self.0.state.try_lock().filter(|_| self.0.spec.conversation.is_none());
        state.is_some_and(|it| matches!(it.phase, Phase::Idle(_)) && is_bare(&it))
    }

    /// Whether it has a conversation that it has yet to close.
    pub fn must_save(&self) -> bool {
        self.0.spec.conversation.is_some() && self.0.pool.owner().is_current() && !self.is_closed()
    }

    /// As [`save_and_close`](Self::save_and_close), for a caller that could do nothing about a
    /// failure.
    pub fn close(&self) {
        let _ = self.save_and_close(&mut || true);
    }

    /// Waits until its conversation is saved, if it has one, and gives up the cell. A run under way
    /// is recorded as cancelled. The session is closed even if this fails.
    pub fn save_and_close(&self, keep_waiting: CancelCheck<'_>) -> Result<()> {
        if !self.0.pool.owner().is_current() {
            return Ok(());
        }
        let _closing = self.0.closing.lock();
        let saved = self.end_turn(keep_waiting);
        let closed = SessionState::new(Phase::Closed);
        let SessionState { phase, .. } = std::mem::replace(&mut *self.0.state.lock(), closed);
        self.0.schedule_changed.notify_one();
        self.0.context.kept_value.advance(None);
        self.0.poller.lock().take().inspect(|poller| poller.ring());
        self.0.http.iter().for_each(http::Client::close_idle_connections);
        self.record_cut_off(phase);
        if self.0.spec.conversation.is_some() {
            // A thread that is ending a run must record it before the next turn counts the runs.
            drop(self.0.end_of_run.read());
            self.0.conversation.lock().take();
        }
        saved
    }

    /// Acts on the run, if one is under way.
    pub(super) fn with_run<T>(&self, act: impl FnOnce(&mut Run) -> T) -> Option<T> {
        let Phase::Running(cell, run, _) = &mut self.0.state.lock().phase else { return None };
        run.check_time(cell.cell.extension());
        let result = act(run);
        self.flush(cell, run);
        Some(result)
    }

    /// Sends the cell what the run has for it, and wakes the driver if there is a step to take.
    fn flush(&self, cell: &mut SessionCell, run: &mut Run) {
        if run.take_kill() {
            cell.cell.kill();
        }
        cell.cell.flush(run);
        if run.has_next() {
            self.poller().inspect(|poller| poller.ring());
        }
    }

    pub(super) fn checkpoint(&self, cell: &mut SessionCell) {
        if self.0.spec.rollback.is_some() {
            cell.cell.checkpoint(true);
        }
    }
}
