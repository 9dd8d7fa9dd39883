//! A run's calls: the record of all of them, and the stage of each that is still open.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use super::CallId;
use super::rules::Reservation;
use crate::policy::Charge;
use crate::semaphore::{Permit, Semaphore};
use crate::{Call, CallOutcome, Interval, Limit, Limits};

/// What a call is addressed to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Target {
    Tool(usize),
    Fetch,
    Unknown,
}

/// Where a call goes in the record.
#[derive(Debug)]
pub(super) enum Place {
    New(Call),
    /// The index that it got before a pause.
    Earlier(usize),
}

/// How far an open call has come. It only moves down this list, but starts over once if its tool
/// says that it needs a person's approval.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Stage {
    /// It waits for its turn under `Limits::concurrency`.
    Queued,
    /// The driver is validating its arguments.
    Binding,
    /// It waits to be held to its ceilings.
    Authorizing,
    /// It is within its ceilings, and a person must be asked about it.
    NeedsApproval,
    /// The driver is asking a person.
    Asking,
    /// The answer is to come later, so the run must pause.
    Deferred,
    /// It must be written to the store, with the person's answer if one was asked.
    Decided(Option<bool>),
    /// It is being written to the store.
    Recording,
    /// Nothing stands in its way any more.
    Cleared,
    /// Its tool or request is running.
    Invoking,
}

#[derive(Debug)]
pub(super) struct OpenCall {
    /// The cell's own number for the call.
    number: u64,
    pub target: Target,
    pub stage: Stage,
    /// Whether the script has stopped waiting for it.
    pub withdrawn: bool,
    /// Whether it was over before a pause and is only made again, so that it keeps its first times.
    is_repeated: bool,
    /// What the cell sent.
    pub arguments: Arc<Vec<u8>>,
    /// The share of `Limits::value` that its arguments take.
    pub permit: Arc<Permit>,
    /// Its share of the budget, from when it is authorized until it begins.
    pub reservation: Option<Reservation>,
    /// That share once it has begun.
    pub spent: Option<Charge>,
    /// Whether its tool has said that it needs a person's approval, which no rule asks for.
    pub must_ask: bool,
    /// Since when it has waited for a person.
    pub asked: Option<Duration>,
    /// The validated arguments that a person is to be shown, and those that one approved at a pause.
    pub shown: Option<Vec<u8>>,
    pub approved: Option<Vec<u8>>,
}

/// Times are given from the start of the run.
#[derive(Debug)]
pub(super) struct Calls {
    /// Ids count up from here, so that a late answer cannot be taken for one of a later run's.
    first_id: u64,
    limits: Limits,
    bytes_in_flight: Semaphore,
    record: Vec<Call>,
    /// How many more bytes of arguments and results the record may keep.
    record_bytes_left: u64,
    /// The unanswered calls, by their index in the record.
    open: HashMap<usize, OpenCall>,
    by_number: HashMap<u64, usize>,
    /// The open calls that are [`Stage::Queued`].
    queue: BTreeSet<usize>,
    /// Those that are [`Stage::Deferred`].
    deferred: BTreeSet<usize>,
}

impl Calls {
    pub(super) fn new(first_id: u64, limits: Limits, bytes_in_flight: Semaphore) -> Self {
        Self {
            first_id,
            limits,
            bytes_in_flight,
            record: Vec::new(),
            record_bytes_left: limits.value,
            open: HashMap::new(),
            by_number: HashMap::new(),
            queue: BTreeSet::new(),
            deferred: BTreeSet::new(),
        }
    }

    pub(super) fn id(&self, index: usize) -> CallId {
        CallId(self.first_id.wrapping_add(index as u64))
    }

    pub(super) fn index(&self, id: CallId) -> usize {
        id.0.wrapping_sub(self.first_id) as usize
    }

    /// Takes the record of a run that is being resumed.
    pub(super) fn restore(&mut self, mut record: Vec<Call>) {
        record.iter_mut().enumerate().for_each(|(index, call)| call.id = self.id(index).0);
        self.record = record;
    }

    pub(super) fn record(&self) -> &[Call] {
        &self.record
    }

    /// Keeps a call's arguments, which weigh `size`, if the record has room for them.
    pub(super) fn keep_arguments(&mut self, index: usize, arguments: Arc<Vec<u8>>, size: u64) {
        if let Some(left) = self.record_bytes_left.checked_sub(size) {
            (self.record_bytes_left, self.record[index].arguments) = (left, Some(arguments));
        }
    }

    /// Records and queues a call whose arguments weigh `size`, or names the limit in its way.
    pub(super) fn admit(
        &mut self,
        place: Place,
        number: u64,
        target: Target,
        arguments: Vec<u8>,
        size: u64,
    ) -> Result<CallId, Limit> {
        let index = if let Place::Earlier(index) = place { index } else { self.record.len() };
        if index >= self.limits.calls as usize {
            return Err(Limit::Calls);
        }
        let mut permit = self.bytes_in_flight.claim();
        if !permit.grow_to(size) {
            return Err(Limit::Value);
        }
        let (id, arguments) = (self.id(index), Arc::new(arguments));
        let is_repeated = self.record.get(index).is_some_and(|it| it.is_own);
        match place {
            Place::New(call) => self.record.push(Call { id: id.0, ..call }),
            Place::Earlier(_) => self.record[index].outcome = CallOutcome::Skipped,
        }
        self.keep_arguments(index, arguments.clone(), size);
        let open = OpenCall {
            number,
            target,
            stage: Stage::Queued,
            withdrawn: false,
            is_repeated,
            arguments,
            permit: Arc::new(permit),
            reservation: None,
            spent: None,
            must_ask: false,
            asked: None,
            shown: None,
            approved: None,
        };
        self.open.insert(index, open);
        self.by_number.insert(number, index);
        self.queue.insert(index);
        Ok(id)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.record.is_empty()
    }

    pub(super) fn any_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub(super) fn defer(&mut self, id: CallId, now: Duration) {
        if let Some((open, _)) = self.open(id) {
            (open.stage, open.asked) = (Stage::Deferred, open.asked.or(Some(now)));
            self.deferred.insert(self.index(id));
        }
    }

    /// Puts an open call back in the queue.
    pub(super) fn requeue(&mut self, id: CallId) {
        if let Some((open, call)) = self.open(id) {
            (open.stage, call.outcome) = (Stage::Queued, CallOutcome::Skipped);
            self.queue.insert(self.index(id));
        }
    }

    pub(super) fn deferred(&self) -> Vec<CallId> {
        self.deferred.iter().map(|index| self.id(*index)).collect()
    }

    pub(super) fn has_deferred(&self) -> bool {
        !self.deferred.is_empty()
    }

    pub(super) fn has_only_deferred(&self) -> bool {
        self.has_deferred() && self.deferred.len() == self.open.len()
    }

    /// Whether a queued call may take its turn.
    pub(super) fn has_next(&self) -> bool {
        let under_way = self.open.len() - self.queue.len() - self.deferred.len();
        !self.queue.is_empty() && under_way < self.limits.concurrency as usize
    }

    /// Takes the call that has waited longest off the queue. The caller sets its next stage.
    pub(super) fn pop_queued(&mut self, now: Duration) -> Option<CallId> {
        let index = self.queue.pop_first()?;
        let call = &mut self.record[index];
        // A call that has waited through a pause has had its turn before.
        let is_first_turn = call.approval.is_none() && !self.open[&index].is_repeated;
        call.queue_duration = is_first_turn.then(|| now.saturating_sub(call.start));
        Some(self.id(index))
    }

    pub(super) fn len(&self) -> usize {
        self.record.len()
    }

    /// The call at this index if it is open, and its record.
    pub(super) fn at(&self, index: usize) -> (Option<&OpenCall>, &Call) {
        (self.open.get(&index), &self.record[index])
    }

    /// An open call, and its record.
    pub(super) fn open(&mut self, id: CallId) -> Option<(&mut OpenCall, &mut Call)> {
        let index = self.index(id);
        Some((self.open.get_mut(&index)?, &mut self.record[index]))
    }

    /// The record of a call that has been closed.
    pub(super) fn closed(&self, id: CallId) -> Option<&Call> {
        let index = self.index(id);
        self.record.get(index).filter(|_| !self.open.contains_key(&index))
    }

    /// The open call that the cell knows by `number`.
    pub(super) fn numbered(&self, number: u64) -> Option<CallId> {
        self.by_number.get(&number).map(|index| self.id(*index))
    }

    /// Keeps a call's result for the store, if it is small enough.
    pub(super) fn keep_result(&mut self, id: CallId, result: &[u8]) {
        let (index, size) = (self.index(id), result.len() as u64);
        self.record[index].result_size = size;
        if result.len() <= sandcell_store::MAX_PAYLOAD && size <= self.record_bytes_left {
            self.record_bytes_left -= size;
            self.record[index].result = Some(result.to_vec());
        }
    }

    /// Closes a call. Returns the cell's number for it, if the script still waits.
    pub(super) fn close(
        &mut self,
        id: CallId,
        outcome: CallOutcome,
        error: Option<String>,
        now: Duration,
    ) -> Option<u64> {
        let index = self.index(id);
        let mut open = self.open.remove(&index)?;
        self.queue.remove(&index);
        self.deferred.remove(&index);
        self.by_number.remove(&open.number);
        let call = &mut self.record[index];
        open.stop_asking(call, now);
        (call.outcome, call.error) = (outcome, error);
        if !open.is_repeated {
            call.duration = now.saturating_sub(call.start);
        }
        (!open.withdrawn).then_some(open.number)
    }

    /// The record of a run that took `duration`.
    pub(super) fn into_record(mut self, duration: Duration) -> Vec<Call> {
        for (index, mut open) in self.open {
            let call = &mut self.record[index];
            call.duration = duration.saturating_sub(call.start);
            open.stop_asking(call, duration);
        }
        self.record
    }
}

impl OpenCall {
    /// Records the end of the call's wait for a person, if it is in one.
    pub(super) fn stop_asking(&mut self, call: &mut Call, now: Duration) {
        if let Some(start) = self.asked.take() {
            call.approval = Some(Interval::between(start, now));
        }
    }
}
