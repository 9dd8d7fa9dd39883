//! Charging calls to a stored budget, which must not be waited for while the session is locked.
//!
//! The calls of a run are charged one at a time, in the order in which they were bound. Each waits
//! on its own thread, and whichever thread has the turn charges the call at the head of the queue.

use std::sync::Arc;
use std::time::SystemTime;

use sandcell_store::Store;

use super::calls::{Stage, Target};
use super::rules::{BoundCall, Reservation};
use super::{CallId, Draft, Run, exception};
use crate::policy::Charge;
use crate::tools::Toolbox;
use crate::{Budget, Result};

/// A call's share of the budget, or why the policy refuses it, or the store's failure.
pub(crate) type Charged = Result<Result<Reservation, String>>;

/// A call that is to be charged.
#[derive(Debug, Clone)]
pub(crate) struct Bill {
    pub id: CallId,
    budget: Budget,
    tools: Arc<Toolbox>,
    tool: usize,
    arguments: Arc<Vec<u8>>,
}

impl Bill {
    pub(super) fn must_wait(&self) -> bool {
        self.budget.must_wait_for(self.tools.rule(self.tool))
    }

    pub(crate) fn charge(&self) -> Charged {
        let (name, rule) = (&self.tools.spec(self.tool).name, self.tools.rule(self.tool));
        let charged = self.budget.charge(name, rule, &self.arguments, SystemTime::now())?;
        Ok(charged.map(|charge| Reservation(Some(charge))))
    }
}

impl Run {
    pub(super) fn bill(&mut self, call: &BoundCall) -> Option<Bill> {
        let Target::Tool(tool) = self.calls.open(call.id)?.0.target else { return None };
        let (budget, tools) = (self.context.budget.clone(), self.context.tools.clone());
        Some(Bill { id: call.id, budget, tools, tool, arguments: call.arguments.clone() })
    }

    /// The call that must be charged before the call `waiting` can go on, if that still waits.
    pub(crate) fn next_bill(&mut self, waiting: CallId) -> Option<Bill> {
        let waits = self.calls.open(waiting)?.0.stage == Stage::Authorizing;
        self.charging.as_ref().filter(|_| waits).map(|(_, bill)| bill.clone())
    }

    /// Goes on after [`Progress::Charge`](super::Progress::Charge).
    pub(crate) fn charged(&mut self, id: CallId, charged: Charged) {
        let Some((call, _)) = self.charging.take_if(|(call, _)| call.id == id) else { return };
        if self.is_wanted(id) {
            self.authorize(call, charged);
        }
        self.authorize_in_order();
    }

    /// The share that an open call has reserved.
    pub(crate) fn share(&mut self, id: CallId) -> Option<Charge> {
        self.calls.open(id)?.0.reservation.as_ref()?.0.clone()
    }
}

impl Draft {
    /// Must succeed before these drafts are added to `store` as proposals.
    pub(crate) fn keep_shares(all: &[Self], budget: &Budget, store: Option<&Store>) -> Result<()> {
        let shares = all.iter().filter_map(|it| Some((it.reservation.0.as_ref()?, &*it.staged.id)));
        budget.keep_staged(store, shares)
    }
}

/// What a script gets if the store of its budget fails. The cause names the store's path, which is
/// none of the script's business.
pub(crate) fn uncounted() -> sandcell_protocol::Raised {
    exception("OSError", "The call did not run, because its budget could not count it.".into())
}
