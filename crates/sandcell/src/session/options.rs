//! What a Rust host opens a session with.

use std::fmt;
use std::sync::Arc;

use super::{PendingCall, Session, SessionSpec, Setup};
use crate::{Budget, Policy, Pool, Result, Snapshot, Tool};

pub(super) type Approver = dyn Fn(&PendingCall) -> Option<bool> + Send + Sync;

/// The options of a [`Session`]. The defaults give no tools, mounts or network, and record nothing.
#[derive(Clone, Default)]
#[must_use]
pub struct SessionOptions {
    /// Its `tools` and `has_approver` are filled in from the fields below.
    pub(crate) setup: Setup,
    pub(crate) tools: Vec<Tool>,
    pub(crate) approver: Option<Arc<Approver>>,
}

impl SessionOptions {
    /// Starts with the default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the options that are plain data, such as rollback and the type check.
    pub fn spec(mut self, spec: SessionSpec) -> Self {
        self.setup.spec = spec;
        self
    }

    /// Sets what scripts may do.
    pub fn policy(mut self, policy: &Policy) -> Self {
        self.setup.policy = policy.clone();
        self
    }

    /// Adds tools that every script may call.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// Says yes or no to each call under an `ask` rule. Without an approver those are refused.
    ///
    /// The script's clock stands still while it decides, and a panic counts as a no.
    pub fn approver(self, approver: impl Fn(&PendingCall) -> bool + Send + Sync + 'static) -> Self {
        self.approver_or_later(move |call| Some(approver(call)))
    }

    /// As [`approver`](Self::approver), but `None` puts the call off. The run then pauses, which
    /// only that of a conversation can do, until [`Session::resume`].
    pub fn approver_or_later(
        self,
        approver: impl Fn(&PendingCall) -> Option<bool> + Send + Sync + 'static,
    ) -> Self {
        Self { approver: Some(Arc::new(approver)), ..self }
    }

    /// Shares the totals of the policy's rules with the other sessions that have this budget.
    pub fn budget(mut self, budget: &Budget) -> Self {
        self.setup.budget = Some(budget.clone());
        self
    }

    /// Records every run in `store`.
    pub fn store(mut self, store: &crate::Store) -> Self {
        self.setup.store = Some(store.0.clone());
        self
    }

    /// Begins with the variables, files and spending of `snapshot`.
    pub fn restore(mut self, snapshot: &Snapshot) -> Self {
        self.setup.restore = Some(snapshot.clone());
        self
    }

    /// Opens a session on a cell that no other has used.
    pub fn open(&self, pool: &Pool) -> Result<Session> {
        Session::open(pool, self)
    }
}

impl fmt::Debug for SessionOptions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut options = formatter.debug_struct("SessionOptions");
        options.field("spec", &self.setup.spec).field("tools", &self.tools).finish_non_exhaustive()
    }
}
