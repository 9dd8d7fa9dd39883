//! Hands a resumed script what it got the first time, until its journal is used up.
//!
//! Gathered calls need not arrive in their first order, so a call is matched by its tool, its
//! arguments, and how many like it came before. The replies do go back in their first order. Any
//! other call is held until the journal is used up, and if it never is, that call never runs.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::time::Duration;

use sandcell_protocol::ToCell;

use super::frames::Arrival;
use super::journal::{self, Event, Key, Reply, StagedCall};
use super::{Run, Stop};
use crate::{Call, CallOutcome, Interval, Result, text};

/// All that a stored journal says.
#[derive(Debug, Default)]
pub(crate) struct Past {
    pub calls: Vec<Call>,
    pub staged: Vec<StagedCall>,
    pub tape: Vec<u8>,
    /// The id of the question that each waiting call has asked, by the call's index.
    pub questions: BTreeMap<usize, String>,
    pub(super) printed: [u64; 2],
    /// The calls that are simply made again, each tool's in order.
    pub(super) harmless: HashMap<String, VecDeque<usize>>,
    /// The calls that the script has yet to make again, each key's in order.
    expected: HashMap<Key, VecDeque<usize>>,
    replies: VecDeque<(usize, Reply)>,
    closed: HashSet<usize>,
    begun: HashSet<usize>,
    /// A staged call counts only with its end, which is the next event. A journal that has reached
    /// its limit lacks that, and the call is then made again.
    staging: Option<StagedCall>,
}

/// A replay that is under way.
#[derive(Debug)]
pub(super) struct Replay {
    past: Past,
    /// The cell's number for each closed call that it has made again.
    numbers: HashMap<usize, u64>,
    held: Vec<Arrival>,
    held_bytes: u64,
    /// The cell's numbers for those that the script no longer waits for.
    withdrawn: Vec<u64>,
}

impl Past {
    /// `now` counts from the start of the run.
    pub(crate) fn read(journal: &[u8], now: Duration) -> Result<Self> {
        let mut past = Self::default();
        for event in journal::events(journal) {
            past.take(event?, now).ok_or_else(journal::damaged)?;
        }
        Ok(past)
    }

    fn take(&mut self, event: Event, now: Duration) -> Option<()> {
        match event {
            Event::Tape(mut more) => self.tape.append(&mut more),
            Event::Printed(bytes) => self.printed = bytes,
            Event::Staged(call) => self.staging = Some(call),
            Event::Made { name, is_request, key, start } => {
                let (index, is_own) = (self.calls.len(), key.is_none());
                match key {
                    Some(key) => self.expected.entry(key).or_default().push_back(index),
                    None => self.harmless.entry(name.clone()).or_default().push_back(index),
                }
                self.calls.push(Call { is_request, is_own, ..Call::queued(name, start) });
            }
            Event::Asked { index, question, since } => {
                let call = self.calls.get_mut(index)?;
                (call.outcome, call.approval) =
                    (CallOutcome::Waiting, Some(Interval::between(since, now)));
                self.questions.insert(index, question);
                // Its tool may have begun, only to say that the call needs approval.
                self.begun.remove(&index);
            }
            Event::Begun { index } => {
                self.calls.get_mut(index)?.outcome = CallOutcome::Unknown;
                self.begun.insert(index);
            }
            Event::Closed { index, ending, reply } => {
                ending.apply_to(self.calls.get_mut(index)?);
                self.staged.extend(self.staging.take());
                self.replies.extend(reply.map(|reply| (index, reply)));
                self.closed.insert(index);
                self.questions.remove(&index);
            }
        }
        Some(())
    }

    /// Whether a call was under way when the process that wrote the journal ended.
    pub(crate) fn has_unknown_call(&self) -> bool {
        !self.begun.is_subset(&self.closed)
    }
}

impl Replay {
    pub(super) fn new(past: Past) -> Self {
        Self {
            past,
            numbers: HashMap::new(),
            held: Vec::new(),
            held_bytes: 0,
            withdrawn: Vec::new(),
        }
    }

    /// Notes that the script no longer waits for a call. If that is a held one, it must still be
    /// closed in the journal, or a later resume would look for its answer.
    pub(super) fn withdraw(&mut self, number: u64) {
        if self.held.iter().any(|call| call.number == number) && !self.withdrawn.contains(&number) {
            self.withdrawn.push(number);
        }
    }

    /// Says how the script has left its journal. `calls` is the run's record.
    pub(super) fn divergence(&self, calls: &[Call]) -> String {
        let missing = self.past.expected.values().flatten().min().map(|index| &calls[*index].tool);
        let stray = self.held.iter().find(|call| call.index.is_none());
        let stray = stray.map(|call| text::clip(call.tool.as_deref().unwrap_or("fetch"), 80));
        let how = match (stray, missing) {
            (Some(stray), Some(missing)) if stray == *missing => {
                format!("it called {stray} with other arguments than before")
            }
            (Some(stray), Some(missing)) => {
                format!("it called {stray} where it had called {missing}")
            }
            (None, Some(missing)) => format!("it did not get to its call to {missing} again"),
            (_, None) => "it did not wait for its calls as before".into(),
        };
        format!(
            "the script diverged when it was replayed: {how}. It may depend on something that does \
             not repeat, such as id(), a process id, a thread, or the clock or randomness of a \
             database; work that out in one script, and use it in the next"
        )
    }
}

impl Run {
    /// Takes a call that has come during a replay.
    pub(super) fn replay_call(&mut self, mut call: Arrival) {
        let (Some(replay), limits) = (&mut self.replay, &self.context.limits) else { return };
        let (expected, key) =
            (&mut replay.past.expected, journal::key(call.tool.as_deref(), &call.arguments));
        call.index = expected.get_mut(&key).and_then(VecDeque::pop_front);
        if expected.get(&key).is_some_and(VecDeque::is_empty) {
            expected.remove(&key);
        }
        match call.index.filter(|index| replay.past.closed.contains(index)) {
            Some(index) => {
                replay.numbers.insert(index, call.number);
                self.calls.keep_arguments(index, call.arguments.into(), call.size);
            }
            None => {
                replay.held_bytes += call.size;
                replay.held.push(call);
                if replay.held_bytes > limits.value || replay.held.len() > limits.calls as usize {
                    return self.diverge();
                }
            }
        }
        self.go_on_replaying();
    }

    /// Sends the replies whose turn has come, and lets the held calls go once the journal is used up.
    fn go_on_replaying(&mut self) {
        while let Some(Replay { past, numbers, .. }) = self.replay.as_deref_mut()
            && let Some(&call) = past.replies.front().and_then(|(index, _)| numbers.get(index))
            && let Some((index, Reply { raised, body })) = past.replies.pop_front()
        {
            if self.calls.record()[index].outcome == CallOutcome::Ok {
                self.calls.keep_result(self.calls.id(index), &body);
            }
            self.send(&ToCell::Reply { call, raised }, body);
        }
        let used_up =
            self.replay.take_if(|it| it.past.expected.is_empty() && it.past.replies.is_empty());
        if let Some(replay) = used_up {
            replay.held.into_iter().for_each(|call| self.take_call(call));
            replay.withdrawn.into_iter().for_each(|number| self.withdraw(number));
        }
    }

    pub(super) fn diverge(&mut self) {
        if let Some(why) = self.replay.as_ref().map(|it| it.divergence(self.calls.record())) {
            self.cut_off(Stop::CannotGoOn(why));
        }
    }
}
