//! How a run comes to pause, once an approver has put a call off.
//!
//! ```text
//! a call is put off ─▶ the other calls settle ─▶ the script says that it is idle ─▶ the cell is killed
//! ```
//! Waiting for the script lets the calls that it gathers be asked together. Nothing depends on its
//! word, since a run can be replayed from any point at which no call is under way.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use sandcell_backend::show_size;
use sandcell_protocol::ToCell;
use sandcell_store::Staged;

use super::calls::{Stage, Target};
use super::journal::{Ending, Event, Journal, MAX_JOURNAL, Reply, StagedCall};
use super::replay::{Past, Replay};
use super::{Action, CallId, Chore, Run, Step, Stop, ToolCall, TypeCheck};
use crate::{CallOutcome, Interval, Stream};

/// How long a script that is neither idle nor making calls may hold up its pause.
const LONGEST_BUSY: Duration = Duration::from_secs(1);
/// How long a script that goes on making other calls may, as when it polls. It gets at most half of
/// the time that it has left, so that it pauses before it reaches its limit.
const LONGEST_CALLING: Duration = Duration::from_secs(10);
/// How long a replay may stand still before the script is asked whether it is waiting. If it is,
/// then it waits for something that the journal will never give it.
const LONGEST_STILL: Duration = Duration::from_millis(500);

/// All that a run keeps for pausing and for being resumed. Most runs use none of it.
#[derive(Debug, Default)]
pub(crate) struct Pausing {
    /// `None` unless the run may pause.
    pub journal: Option<Journal>,
    /// Why the run could not be resumed, if that is known already.
    pub obstacle: Option<String>,
    /// What the store is to keep of the run's start, if it pauses.
    pub beginning: Option<crate::session::Beginning>,
    pub is_resumed: bool,
    /// Whether any call has begun since the run was resumed.
    pub has_acted: bool,
    /// The answer for each call that was put off before, by the call's index.
    pub(super) answers: HashMap<usize, Decision>,
    /// The calls that wait for the journal to be written, and how many of them the write under way
    /// covers.
    unwritten_calls: VecDeque<ToolCall>,
    being_written: usize,
    pub is_write_ordered: bool,
    /// The bytes of each stream that have been passed on in any attempt, and printed in this one.
    passed_on: [u64; 2],
    printed: [u64; 2],
    /// When the script last made a call or was sent a reply, and when it was probed, if it has yet
    /// to answer.
    last_activity: Option<Instant>,
    probed: Option<Instant>,
    has_timer: bool,
    /// From when on the run pauses as soon as no other call is open.
    pause_by: Option<Instant>,
}

/// A person's answer, and the encoded arguments that they saw.
#[derive(Debug)]
pub(crate) struct Decision {
    pub approved: bool,
    pub arguments: Vec<u8>,
}

/// What a run that has paused leaves to be stored.
#[derive(Debug)]
pub(crate) struct Pause {
    pub journal: Vec<u8>,
    /// Each with its call's index.
    pub questions: Vec<(usize, Staged)>,
}

impl Run {
    /// Has the run replay `past`, which began `elapsed` ago, before it does anything new.
    pub(crate) fn resume(
        &mut self,
        mut past: Past,
        answers: HashMap<usize, Decision>,
        elapsed: Duration,
        check: Option<(Duration, bool)>,
    ) {
        self.check = check
            .map_or(TypeCheck::NotAsked, |(took, complete)| TypeCheck::Over { took, complete });
        self.started = self.started.checked_sub(elapsed).unwrap_or(self.started);
        self.calls.restore(std::mem::take(&mut past.calls));
        self.pausing =
            Pausing { is_resumed: true, answers, passed_on: past.printed, ..Pausing::default() };
        self.replay = Some(Box::new(Replay::new(past)));
    }

    /// The arguments that a person approved for this call while the run was paused, if one did.
    pub(crate) fn approved_arguments(&mut self, id: CallId) -> Option<Vec<u8>> {
        self.calls.open(id)?.0.approved.clone()
    }

    /// Adds to the journal, if the run keeps one.
    pub(super) fn note(&mut self, event: impl FnOnce(&Self) -> Event) {
        if let Some(mut journal) = self.pausing.journal.take() {
            journal.add(&event(self));
            self.pausing.journal = Some(journal);
        }
    }

    pub(super) fn note_activity(&mut self) {
        if self.pausing.journal.is_some() || self.calls.has_deferred() {
            self.pausing.last_activity = Some(self.context.clock.now());
        }
    }

    pub(super) fn note_closed(&mut self, id: CallId, reply: impl FnOnce() -> Option<Reply>) {
        let index = self.calls.index(id);
        self.note(|run| Event::Closed {
            index,
            ending: Ending::of(&run.calls.record()[index]),
            reply: reply(),
        });
        self.note_activity();
        // Until this is written, a crash would leave the call unknown.
        self.order_write();
    }

    pub(super) fn note_staged(&mut self, staged: &Staged) {
        self.note(|_| {
            let Staged { id, tool, arguments, sent, schema: fingerprint, .. } = staged.clone();
            Event::Staged(StagedCall { id, tool, arguments, sent, fingerprint })
        });
    }

    /// Notes that a call is about to run. In a resumed run it must not, until that is written.
    pub(super) fn note_begun(&mut self, id: CallId) {
        let index = self.calls.index(id);
        if self.pausing.is_resumed {
            self.pausing.has_acted = true;
            self.note(|_| Event::Begun { index });
        }
    }

    /// Has a tool that is simply allowed invoked once the journal says that it may have been.
    pub(super) fn invoke_once_written(&mut self, call: ToolCall) {
        self.note_begun(call.id);
        self.pausing.unwritten_calls.push_back(call);
        self.order_write();
    }

    fn order_write(&mut self) {
        if self.pausing.is_resumed && !std::mem::replace(&mut self.pausing.is_write_ordered, true) {
            self.chores.push_back(Chore::WriteJournal);
        }
    }

    /// What a resumed run must add to its stored journal. One thread at a time takes this, writes
    /// it, and reports to [`journal_written`](Self::journal_written).
    pub(crate) fn take_unwritten(&mut self) -> Option<Vec<u8>> {
        let Pausing { journal, passed_on, is_resumed, .. } = &mut self.pausing;
        let journal = journal.as_mut().filter(|_| *is_resumed)?;
        journal.add(&Event::Printed(*passed_on));
        let unwritten = journal.take_unwritten();
        self.pausing.being_written = self.pausing.unwritten_calls.len();
        self.pausing.is_write_ordered = false;
        Some(unwritten)
    }

    pub(crate) fn journal_written(&mut self, has_worked: bool) {
        if !has_worked {
            self.halt(Stop::CannotGoOn("its journal could not be written to the store".into()));
        }
        for _ in 0..std::mem::take(&mut self.pausing.being_written) {
            if let Some(ready) = self.pausing.unwritten_calls.pop_front()
                && self.is_wanted(ready.id)
                && let Some((open, call)) = self.calls.open(ready.id)
            {
                (open.stage, call.outcome) = (Stage::Invoking, CallOutcome::Unknown);
                self.pending.push_back(Step::Invoke(ready));
            }
        }
    }

    /// The part of newly printed `text` that no earlier attempt has passed on.
    pub(super) fn not_yet_passed_on(&mut self, stream: Stream, mut text: String) -> String {
        let Pausing { passed_on, printed, .. } = &mut self.pausing;
        let (passed_on, printed) = (&mut passed_on[stream as usize], &mut printed[stream as usize]);
        let repeated = passed_on.saturating_sub(*printed).min(text.len() as u64);
        *printed += text.len() as u64;
        *passed_on = (*passed_on).max(*printed);
        text.drain(..text.floor_char_boundary(repeated as usize));
        text
    }

    /// Puts off a call that a person must answer. It no longer takes a turn from other calls.
    pub(super) fn defer(&mut self, id: CallId) {
        let now = self.context.clock.now();
        self.deadline.resume(id, now);
        if !self.calls.has_deferred() {
            let half_of_rest = self.deadline().saturating_duration_since(now) / 2;
            self.pausing.pause_by = Some(now + LONGEST_CALLING.min(half_of_rest));
        }
        self.calls.defer(id, now - self.started);
        self.note_activity();
        self.is_wanted(id);
    }

    /// What the run must do, if it is about to pause or its replay is standing still.
    pub(super) fn watch_for_pause(&mut self) -> Option<Action> {
        let patience = self.patience()?;
        let now = self.context.clock.now();
        let until = self.pausing.last_activity.unwrap_or(now) + patience;
        let left = until.min(self.pausing.pause_by.unwrap_or(until)).saturating_duration_since(now);
        let is_replaying = self.replay.is_some();
        if left.is_zero() && !is_replaying {
            self.pause();
        } else if self.pausing.probed.is_none() && (left.is_zero() || !is_replaying) {
            self.pausing.probed = Some(now);
            self.send(&ToCell::Probe, Vec::new());
        }
        let needs_timer =
            self.patience().is_some() && !std::mem::replace(&mut self.pausing.has_timer, true);
        needs_timer.then_some(Action::Chore(Chore::Wake(left)))
    }

    /// Whether [`watch_for_pause`](Self::watch_for_pause) has something to do.
    pub(super) fn must_watch_for_pause(&self) -> bool {
        let Pausing { has_timer, probed, journal, .. } = &self.pausing;
        let must_probe = probed.is_none() && journal.is_some() && self.replay.is_none();
        (!has_timer || must_probe) && self.patience().is_some()
    }

    /// How long the run may go on standing still, if it is in a state in which that matters.
    fn patience(&self) -> Option<Duration> {
        let patience = match &self.replay {
            Some(_) if self.pausing.probed.is_some() || self.calls.any_open() => None,
            Some(_) => Some(LONGEST_STILL),
            None if !self.calls.has_only_deferred() => None,
            None => {
                Some(if self.pausing.journal.is_some() { LONGEST_BUSY } else { Duration::ZERO })
            }
        };
        patience.filter(|_| self.is_live())
    }

    /// Goes on after [`Chore::Wake`].
    pub(crate) fn wake(&mut self) {
        self.pausing.has_timer = false;
    }

    /// Takes the script's answer to a probe, which counts only if nothing has happened since.
    pub(super) fn note_idle(&mut self) {
        let is_fresh =
            self.pausing.probed.take().is_some_and(|it| Some(it) >= self.pausing.last_activity);
        if is_fresh && self.patience().is_some() {
            if self.replay.is_some() { self.diverge() } else { self.pause() }
        }
    }

    fn pause(&mut self) {
        let obstacle = match &self.pausing.journal {
            None => Some(
                "a script can wait for a later answer only in a conversation; open the session with \
                 conversation=, or have the approver answer at once"
                    .into(),
            ),
            Some(journal) if journal.is_too_large() => Some(format!(
                "the inputs and results that it would be replayed from are past {}; fetch the data \
                 in one script, and make this call in the next",
                show_size(MAX_JOURNAL as u64)
            )),
            Some(_) => self.pausing.obstacle.take(),
        };
        match obstacle {
            Some(why) => self.halt(Stop::CannotPause(why)),
            None => self.cut_off(Stop::Paused),
        }
    }

    /// Turns the calls that were put off into questions, if the run has paused.
    pub(crate) fn take_pause(&mut self) -> Option<Pause> {
        (self.stop == Some(Stop::Paused)).then_some(())?;
        let (mut questions, now) = (Vec::new(), self.elapsed());
        let mut journal = self.pausing.journal.take()?;
        for id in self.calls.deferred() {
            let index = self.calls.index(id);
            let (open, call) = self.calls.open(id)?;
            let Target::Tool(tool) = open.target else { continue };
            let since = open.asked.take().unwrap_or(now);
            (call.outcome, call.approval) =
                (CallOutcome::Waiting, Some(Interval::between(since, now)));
            let staged = Staged {
                id: sandcell_store::new_id(),
                tool: call.tool.clone(),
                arguments: open.shown.take()?,
                sent: open.arguments.to_vec(),
                schema: sandcell_store::QUESTION.into(),
                rule: self.context.tools.rule(tool).describe(&self.context.budget),
            };
            journal.add_always(&Event::Asked { index, question: staged.id.clone(), since });
            questions.push((index, staged));
        }
        journal.add_always(&Event::Printed(self.pausing.passed_on));
        Some(Pause { journal: journal.take_unwritten(), questions })
    }
}
