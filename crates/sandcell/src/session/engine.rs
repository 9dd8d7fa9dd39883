//! A session's engine: what it is opened with, and what its threads share.
//!
//! `starting` begins a run, `stepping` hands out its steps, `transaction` ends it, and `closing`
//! ends the session.

use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use parking_lot::{Condvar, Mutex, RwLock};
use sandcell_backend::{Context as _, Poller};
use sandcell_protocol::Spinner;
use sandcell_store::Store;

use super::conversation::Conversation;
use super::origin::Origin;
use super::state::{Phase, SessionCell, SessionState};
use super::{SessionSpec, documents};
use crate::codetool::ResultShapes;
use crate::run::{Clock, Context, KeptValue, SystemClock};
use crate::semaphore::Semaphore;
use crate::snapshot::HashedFiles;
use crate::tools::{ToolSpec, Toolbox};
use crate::{Budget, Policy, Pool, Result, Snapshot, http};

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
    pub shapes: OnceLock<ResultShapes>,
    pub http: Option<http::Client>,
    /// Counts the threads of requests and documents, those that earlier runs left unanswered included.
    pub service_threads: Semaphore,
    /// `None` once the session is closed, so that it keeps no descriptor.
    pub poller: Mutex<Option<Arc<Poller>>>,
    pub spinner: Spinner,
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

    pub(crate) fn is_conversation(&self) -> bool {
        self.0.spec.conversation.is_some()
    }

    pub(super) fn is_closed(&self) -> bool {
        matches!(self.0.state.lock().phase, Phase::Closed)
    }

    /// What the totals of its rules count against.
    pub fn budget(&self) -> &Budget {
        &self.0.context.budget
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

    pub(super) fn checkpoint(&self, cell: &mut SessionCell) {
        if self.0.spec.rollback.is_some() {
            cell.cell.checkpoint(true);
        }
    }
}
