//! The order of a call's stages, which is what holds it to the policy's rule.
//!
//! ```text
//! queued ─┬─ simply allowed ──────────────────────────────────────────┬─▶ invoke
//!         └─ bind ─▶ authorize ─┬─ allow ─────────────┬─▶ record ─────┘
//!                               ├─ ask ─▶ a person ───┘ or later, after a pause
//!                               └─ stage ─▶ a receipt, and a proposal if the run is accepted
//! ```
//!
//! A driver cannot skip a stage, because each step is made only from the answer to the one before.

use std::sync::Arc;

use sandcell_protocol::{self as protocol, Raised, ToCell};
use sandcell_store::Staged;

use super::calls::{Stage, Target};
use super::charging::{Charged, uncounted};
use super::journal::Reply;
use super::{
    Action, Answer, CallId, CallStep, Run, Service, Step, Stop, ToolCall, Work, exception,
};
use crate::policy::Charge;
use crate::proposals::is_same_value;
use crate::semaphore::Permit;
use crate::{Call, CallOutcome, Limit, Mode, Value, text};

/// A share of the budget that is given back unless it is spent.
#[derive(Debug)]
pub(crate) struct Reservation(pub(super) Option<Charge>);

impl Reservation {
    pub(crate) fn spend(mut self) -> Option<Charge> {
        self.0.take()
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Charge::refund);
    }
}

/// A staged call, which becomes a proposal if its run is accepted.
#[derive(Debug)]
pub(crate) struct Draft {
    pub staged: Staged,
    pub reservation: Reservation,
    /// The host keeps its arguments whole, so they count as in flight until the run's end.
    _permit: Arc<Permit>,
}

impl Draft {
    /// One that was staged before a pause. The journal's limit has bounded its arguments.
    pub(crate) fn restored(staged: Staged, charge: Charge, permit: Permit) -> Self {
        Self { staged, reservation: Reservation(Some(charge)), _permit: permit.into() }
    }
}

/// A call whose arguments the driver has validated.
#[derive(Debug)]
pub(super) struct BoundCall {
    pub id: CallId,
    pub arguments: Arc<Vec<u8>>,
    fingerprint: String,
}

/// The search for rejected proposals, whose shares go back to the budget. It reads the store and
/// a script may be refused thousands of times, so a run searches once, at its first refusal.
#[derive(Debug, PartialEq)]
pub(super) enum Reclaim {
    NotTried,
    UnderWay,
    Done,
}

/// What must be done next for a call that has been bound.
#[derive(Debug)]
pub(crate) enum Progress {
    Step(CallStep),
    /// Return the shares of rejected proposals to the budget, and report to [`Run::reclaimed`].
    Reclaim,
    /// With this lock held, charge [`Run::next_bill`], and report to [`Run::charged`].
    Charge(Arc<parking_lot::Mutex<()>>),
    /// Write the call to the store with this answer, and report to [`Run::recorded`].
    Record(Option<bool>),
}

impl Run {
    /// Gives the call that has waited longest its first step.
    pub(super) fn dispatch(&mut self) -> Option<Action> {
        let id = self.calls.pop_queued(self.elapsed())?;
        let (open, call) = self.calls.open(id)?;
        let tool = if let Target::Tool(tool) = open.target { Some(tool) } else { None };
        let (tools, needs_yes) = (&self.context.tools, open.approved.is_some() || open.must_ask);
        let is_guarded = needs_yes || tool.is_some_and(|tool| tools.is_guarded(tool));
        let must_write_first = self.pausing.is_resumed && !is_guarded && !call.is_own;
        match is_guarded {
            true => open.stage = Stage::Binding,
            false if must_write_first && tool.is_some() => open.stage = Stage::Recording,
            false => (open.stage, call.outcome) = (Stage::Invoking, CallOutcome::Unknown),
        }
        let (arguments, permit) = (open.arguments.clone(), open.permit.clone());
        let service =
            match tool.map(|tool| (self.drivers_index(tool), self.context.tools.rule(tool))) {
                Some((Some(tool), rule)) => {
                    let call = ToolCall { id, tool, arguments };
                    let mode = if needs_yes { Mode::Ask } else { rule.mode() };
                    if must_write_first {
                        self.invoke_once_written(call);
                        return None;
                    }
                    let step = if is_guarded { Step::Bind(call, mode) } else { Step::Invoke(call) };
                    return Some(Action::Step(step));
                }
                Some(_) if is_guarded => Service::EditDocuments,
                Some(_) => Service::ReadDocument,
                None => Service::Fetch,
            };
        if must_write_first {
            self.note_begun(id);
        }
        Some(Action::Work(Work { id, service, arguments, permit }))
    }

    /// Takes a bound call one stage on. `None` if it is closed, or waits for something else.
    pub(crate) fn advance(&mut self, id: CallId) -> Option<Progress> {
        let (stage, now) = (self.calls.open(id)?.0.stage.clone(), self.context.clock.now());
        // A person's answer is recorded even if nobody waits for the call any more.
        if matches!(stage, Stage::NeedsApproval | Stage::Cleared) && !self.is_wanted(id) {
            return None;
        }
        let (open, call) = self.calls.open(id)?;
        Some(match stage {
            Stage::Authorizing if self.charging.is_some() => Progress::Charge(self.turn.clone()),
            Stage::Authorizing => Progress::Reclaim,
            Stage::NeedsApproval => {
                let arguments = open.shown.clone()?;
                (open.stage, open.asked) = (Stage::Asking, Some(now - self.started));
                self.deadline.pause(id, now);
                Progress::Step(CallStep::Ask(arguments))
            }
            Stage::Decided(approved) => {
                open.stage = Stage::Recording;
                if approved != Some(false) {
                    self.note_begun(id);
                }
                Progress::Record(approved)
            }
            Stage::Cleared => {
                open.spent = open.reservation.take().and_then(Reservation::spend);
                (open.stage, call.outcome) = (Stage::Invoking, CallOutcome::Unknown);
                Progress::Step(CallStep::Invoke)
            }
            _ => return None,
        })
    }

    /// The arguments that tell an open call apart from others, under its rule.
    pub(crate) fn unique_arguments(&mut self, id: CallId) -> Option<Vec<String>> {
        let Target::Tool(tool) = self.calls.open(id)?.0.target else { return None };
        Some(self.context.tools.rule(tool).unique_sets().flatten().cloned().collect())
    }

    pub(crate) fn is_open(&mut self, id: CallId) -> bool {
        self.calls.open(id).is_some()
    }

    /// A tool's index among those that the driver gave. `None` for one that the engine serves.
    fn drivers_index(&self, tool: usize) -> Option<usize> {
        let own = &self.context.document_tools;
        if tool < own.end { (tool < own.start).then_some(tool) } else { Some(tool - own.len()) }
    }

    /// Takes the answer to a call's open step. An answer for a closed call is ignored.
    pub(crate) fn answer(&mut self, id: CallId, answer: Answer) {
        let Some((open, _)) = self.calls.open(id) else { return };
        match (&open.stage, answer) {
            (Stage::Binding, Answer::Bound { arguments, .. })
                if open.approved.as_ref().is_some_and(|seen| !is_same_value(seen, &arguments)) =>
            {
                let name = &self.calls.record()[self.calls.index(id)].tool;
                let why = format!(
                    "validating the arguments of {name} no longer gives those that were approved"
                );
                self.halt(Stop::CannotGoOn(why));
                self.close_call(id, CallOutcome::Skipped, None);
            }
            (Stage::Binding, Answer::Bound { arguments, fingerprint }) => {
                open.stage = Stage::Authorizing;
                self.bound.push_back(BoundCall { id, arguments: arguments.into(), fingerprint });
                self.authorize_in_order();
            }
            (Stage::Asking, Answer::Decided(approved)) => {
                open.stage = Stage::Decided(Some(approved))
            }
            (Stage::Asking, Answer::Later) => self.defer(id),
            (Stage::Invoking, Answer::Later) => self.start_over_and_ask(id),
            (Stage::Invoking, Answer::Returned(result)) => self.take_result(id, result),
            (Stage::Binding | Stage::Invoking, Answer::Raised(raised, arguments)) => {
                self.respond(id, CallOutcome::Error, Some(raised), arguments);
            }
            (Stage::Invoking, Answer::Cancelled) => {
                let raised = exception("RuntimeError", "the tool was cancelled".into());
                self.respond(id, CallOutcome::Cancelled, Some(raised), Vec::new());
            }
            (_, Answer::Refused(raised) | Answer::Raised(raised, _)) => self.refuse(id, raised),
            // The tool may be running, so the record must not claim that it was refused.
            (Stage::Invoking, _) => {
                self.answer(id, Answer::error("RuntimeError", OUT_OF_TURN.into()))
            }
            _ => self.refuse(id, exception("RuntimeError", OUT_OF_TURN.into())),
        }
    }

    /// Takes the word of a tool that it has done nothing, since this call needs a person's approval.
    fn start_over_and_ask(&mut self, id: CallId) {
        let Some((open, _)) = self.calls.open(id) else { return };
        let was_asked = open.must_ask || open.shown.is_some() || open.approved.is_some();
        let may_ask =
            matches!(open.target, Target::Tool(it) if self.context.tools.spec(it).may_ask);
        if was_asked || !may_ask {
            return self.answer(id, Answer::error("RuntimeError", OUT_OF_TURN.into()));
        }
        open.must_ask = true;
        open.spent.take().into_iter().for_each(Charge::refund);
        if !(self.context.has_approver || self.pausing.is_resumed) {
            let why = format!("This call did not run: {NO_APPROVER}.");
            self.refuse(id, exception("PermissionError", why));
        } else if self.is_wanted(id) {
            self.calls.requeue(id);
        }
    }

    /// Gathered calls spend the budget in the order in which they were bound, so all of them wait
    /// while a store is being asked.
    pub(super) fn authorize_in_order(&mut self) {
        while self.reclaim != Reclaim::UnderWay
            && self.charging.is_none()
            && let Some(call) = self.bound.pop_front()
        {
            match self.is_wanted(call.id).then(|| self.bill(&call)).flatten() {
                Some(bill) if bill.must_wait() => self.charging = Some((call, bill)),
                Some(bill) => self.authorize(call, bill.charge()),
                None => {}
            }
        }
    }

    /// Goes on after [`Progress::Reclaim`].
    pub(crate) fn reclaimed(&mut self) {
        self.reclaim = Reclaim::Done;
        self.authorize_in_order();
    }

    /// Stages a call that is within its ceilings, asks about it or allows it.
    pub(super) fn authorize(&mut self, bound: BoundCall, charged: Charged) {
        let (id, tools) = (bound.id, self.context.tools.clone());
        let Some((open, call)) = self.calls.open(id) else { return };
        let Target::Tool(tool) = open.target else { return };
        let (name, rule) = (call.tool.clone(), tools.rule(tool));
        // The host adds to such a call's arguments, so `Limits.value` would not bound many of them.
        if call.is_own && self.drafts.iter().any(|draft| draft.staged.tool == name) {
            let why = format!("a run may stage only one call to {name}");
            return self.refuse(id, exception("PermissionError", why));
        }
        let budget = &self.context.budget;
        let reservation = match charged {
            Ok(Ok(reservation)) => reservation,
            Ok(Err(_)) if self.reclaim == Reclaim::NotTried && budget.counts_proposals() => {
                self.reclaim = Reclaim::UnderWay;
                return self.bound.push_front(bound);
            }
            Ok(Err(why)) => return self.refuse(id, exception("PermissionError", why)),
            Err(_) => return self.refuse(id, uncounted()),
        };
        let (arguments, fingerprint) = (Arc::unwrap_or_clone(bound.arguments), bound.fingerprint);
        match if open.must_ask { Mode::Ask } else { rule.mode() } {
            Mode::Stage => {
                let staged = Staged {
                    id: sandcell_store::new_id(),
                    tool: name,
                    arguments,
                    sent: open.arguments.to_vec(),
                    schema: fingerprint,
                    rule: rule.describe(budget),
                };
                let receipt = receipt(&staged.id);
                let _permit = open.permit.clone();
                self.note_staged(&staged);
                self.drafts.push(Draft { staged, reservation, _permit });
                self.respond(id, CallOutcome::Staged, None, receipt);
            }
            Mode::Ask if open.approved.is_none() => {
                (open.reservation, open.shown) = (Some(reservation), Some(arguments));
                open.stage = Stage::NeedsApproval;
                // Only a resumed run gets here without an approver.
                if !self.context.has_approver {
                    self.defer(id);
                }
            }
            _ => (open.reservation, open.stage) = (Some(reservation), Stage::Decided(None)),
        }
    }

    /// What the store is to hold of an open call: its index, and its record with all arguments.
    pub(crate) fn intent(&mut self, id: CallId) -> Option<(usize, Call)> {
        let index = self.calls.index(id);
        let (open, call) = self.calls.open(id)?;
        Some((index, Call { arguments: Some(open.arguments.clone()), ..call.clone() }))
    }

    /// Goes on after [`Progress::Record`].
    pub(crate) fn recorded(
        &mut self,
        id: CallId,
        approved: Option<bool>,
        saved: Result<(), Raised>,
    ) {
        let now = self.context.clock.now();
        self.deadline.resume(id, now);
        let Some((open, call)) = self.calls.open(id) else { return };
        open.stop_asking(call, now - self.started);
        match saved {
            _ if approved == Some(false) => self.refuse(id, not_approved()),
            Err(raised) => self.refuse(id, raised),
            Ok(()) => open.stage = Stage::Cleared,
        }
    }

    /// Whether the script is live and still waits for the call. If not, the call is skipped.
    pub(crate) fn is_wanted(&mut self, id: CallId) -> bool {
        let wanted = self.is_live() && self.calls.open(id).is_some_and(|(open, _)| !open.withdrawn);
        if !wanted {
            self.close_call(id, CallOutcome::Skipped, None);
        }
        wanted
    }

    /// Notes that the script no longer waits for the call that it knows by `number`.
    pub(super) fn withdraw(&mut self, number: u64) {
        self.replay.iter_mut().for_each(|replay| replay.withdraw(number));
        let Some(id) = self.calls.numbered(number) else { return };
        let Some((open, _)) = self.calls.open(id).filter(|(open, _)| !open.withdrawn) else {
            return;
        };
        // It keeps its turn and its permit until its open step is answered.
        (open.withdrawn, open.reservation) = (true, None);
        if matches!(open.stage, Stage::Queued | Stage::Deferred) {
            self.close_call(id, CallOutcome::Skipped, None);
        } else if open.target != Target::Fetch {
            self.deadline.resume(id, self.context.clock.now());
            self.pending.push_back(Step::Cancel(id));
        }
    }

    fn take_result(&mut self, id: CallId, result: Result<Vec<u8>, protocol::Error>) {
        match result {
            Ok(value) => {
                if self.start.is_some() {
                    self.calls.keep_result(id, &value);
                }
                if let Some(samples) = &mut self.samples
                    && let Some((open, _)) = self.calls.open(id)
                    && let Target::Tool(tool) = open.target
                {
                    samples.add(tool, &open.arguments, &value);
                }
                let tool = self.calls.open(id).map(|(_, call)| &call.tool);
                if self.reply_tool.take_if(|name| Some(&*name) == tool).is_some()
                    && let Ok(Value::Str(text)) = Value::decode(&value, u64::MAX)
                {
                    self.reply = Some(text);
                }
                self.respond(id, CallOutcome::Ok, None, value);
            }
            Err(protocol::Error::TooLarge) => {
                if self.close_call(id, CallOutcome::Ok, None).is_some() {
                    self.halt(Stop::Limit(Limit::Value));
                }
            }
            Err(error) => {
                let message = format!("the tool ran, but its result cannot cross: {error}");
                self.answer(id, Answer::error("ValueError", message));
            }
        }
    }

    pub(super) fn refuse(&mut self, id: CallId, raised: Raised) {
        self.respond(id, CallOutcome::Refused, Some(raised), Vec::new());
    }

    /// Closes a call, and tells the script how it ended if the script still waits.
    fn respond(&mut self, id: CallId, outcome: CallOutcome, raised: Option<Raised>, body: Vec<u8>) {
        let error =
            raised.as_ref().map(|it| text::clip(&format!("{}: {}", it.name, it.message), 1000));
        let reply = || Reply { raised: raised.clone(), body: body.clone() };
        if let Some(call) = self.close_with(id, (outcome, error), Some(&reply))
            // Past its deadline the script must be stopped at the limit, not by a late error.
            && self.is_live()
        {
            self.send(&ToCell::Reply { call, raised }, body);
        }
    }

    /// Returns the cell's number for the call, if the script still waits for it.
    fn close_call(
        &mut self,
        id: CallId,
        outcome: CallOutcome,
        error: Option<String>,
    ) -> Option<u64> {
        self.close_with(id, (outcome, error), None)
    }

    /// `reply` is what the script is to be sent, if it still waits.
    fn close_with(
        &mut self,
        id: CallId,
        (outcome, error): (CallOutcome, Option<String>),
        reply: Option<&dyn Fn() -> Reply>,
    ) -> Option<u64> {
        let (now, is_own) = (self.context.clock.now(), self.calls.open(id)?.1.is_own);
        self.deadline.resume(id, now);
        let number = self.calls.close(id, outcome, error, now - self.started);
        let is_replayed = number.is_some() && (!is_own || outcome == CallOutcome::Staged);
        self.note_closed(id, || reply.filter(|_| is_replayed).map(|reply| reply()));
        number
    }
}

pub(super) fn not_approved() -> Raised {
    exception("PermissionError", "This call needed a person's approval, and did not get it.".into())
}

pub(super) const NO_APPROVER: &str = "it needs a person's approval, and there is no one to ask, \
    because the host opened the session without approver=";

const OUT_OF_TURN: &str = "the host's answer does not fit the step that this call is at";

/// What a script gets in place of a staged tool's result.
fn receipt(proposal: &str) -> Vec<u8> {
    let note = "Not applied. It runs only if a person approves it.";
    let receipt = Value::from_iter([("status", "staged"), ("proposal", proposal), ("note", note)]);
    receipt.encode(u64::MAX).unwrap_or_default()
}
