//! How a run keeps its journal, and holds back the calls that the store does not know of yet.

use std::collections::VecDeque;

use sandcell_store::Staged;

use super::calls::Stage;
use super::journal::{Ending, Event, Reply, StagedCall};
use super::{CallId, Chore, Pausing, Run, Step, Stop, ToolCall};
use crate::{CallOutcome, Stream};

#[derive(Debug, Default)]
pub(super) struct Journaling {
    /// The calls that wait for the journal to be written.
    unwritten_calls: VecDeque<ToolCall>,
    /// How many of them the write under way covers.
    being_written: usize,
    is_write_ordered: bool,
    /// The bytes of each stream that have been passed on, in any attempt.
    pub passed_on: [u64; 2],
    /// The bytes of each that this attempt has printed.
    printed: [u64; 2],
}

impl Journaling {
    /// For an attempt whose earlier ones have passed on so much output.
    pub(super) fn after(passed_on: [u64; 2]) -> Self {
        Self { passed_on, ..Self::default() }
    }
}

impl Run {
    /// Adds to the journal, if the run keeps one.
    pub(super) fn note(&mut self, event: impl FnOnce(&Self) -> Event) {
        if let Some(mut journal) = self.pausing.journal.take() {
            journal.add(&event(self));
            self.pausing.journal = Some(journal);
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
        self.pausing.journaling.unwritten_calls.push_back(call);
        self.order_write();
    }

    fn order_write(&mut self) {
        if self.pausing.is_resumed
            && !std::mem::replace(&mut self.pausing.journaling.is_write_ordered, true)
        {
            self.chores.push_back(Chore::WriteJournal);
        }
    }

    /// Whether [`Chore::WriteJournal`] has yet to begin.
    pub(crate) fn is_write_ordered(&self) -> bool {
        self.pausing.journaling.is_write_ordered
    }

    /// What a resumed run must add to its stored journal. One thread at a time takes this, writes
    /// it, and reports to [`journal_written`](Self::journal_written).
    pub(crate) fn take_unwritten(&mut self) -> Option<Vec<u8>> {
        let Pausing { journal, journaling, is_resumed, .. } = &mut self.pausing;
        let journal = journal.as_mut().filter(|_| *is_resumed)?;
        journal.add(&Event::Printed(journaling.passed_on));
        let unwritten = journal.take_unwritten();
        journaling.being_written = journaling.unwritten_calls.len();
        journaling.is_write_ordered = false;
        Some(unwritten)
    }

    pub(crate) fn journal_written(&mut self, has_worked: bool) {
        if !has_worked {
            self.halt(Stop::CannotGoOn("its journal could not be written to the store".into()));
        }
        for _ in 0..std::mem::take(&mut self.pausing.journaling.being_written) {
            if let Some(ready) = self.pausing.journaling.unwritten_calls.pop_front()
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
        let Journaling { passed_on, printed, .. } = &mut self.pausing.journaling;
        let (passed_on, printed) = (&mut passed_on[stream as usize], &mut printed[stream as usize]);
        let repeated = passed_on.saturating_sub(*printed).min(text.len() as u64);
        *printed += text.len() as u64;
        *passed_on = (*passed_on).max(*printed);
        text.drain(..text.floor_char_boundary(repeated as usize));
        text
    }
}
