//! How a run comes to pause, once an approver has put a call off.
//!
//! ```text
//! a call is put off ─▶ the other calls settle ─▶ the script says that it is idle ─▶ the cell is killed
//! ```
//! Waiting for the script lets the calls that it gathers be asked together. Nothing depends on its
//! word, since a run can be replayed from any point at which no call is under way.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant, SystemTime};

use sandcell_backend::show_size;
use sandcell_protocol::ToCell;
use sandcell_store::Staged;

use super::calls::Target;
use super::journal::{Event, Journal, MAX_JOURNAL};
use super::journaling::Journaling;
use super::replay::{Past, Replay};
use super::{Action, CallId, Chore, Run, Stop, TypeCheck};
use crate::{CallOutcome, Interval};

/// How long a script that is neither idle nor making calls may hold up its pause.
const LONGEST_BUSY: Duration = Duration::from_secs(1);
/// How long a script that goes on making other calls, as when it polls, may hold up its pause. It
/// gets at most half of the time that it has left, so that it pauses before it reaches its limit.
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
    /// The cell's word, which can only spare its own run from being refused.
    pub tape_covers_files: bool,
    /// Whether the host has looked for files that changed during the replay.
    has_checked_files: bool,
    /// The places in the record of the harmless calls that it has yet to make again, by tool.
    pub(super) harmless: HashMap<String, VecDeque<usize>>,
    /// The answer for each call that was put off before, by the call's index.
    pub(super) answers: HashMap<usize, Decision>,
    pub(super) journaling: Journaling,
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
        self.pausing = Pausing {
            is_resumed: true,
            answers,
            harmless: std::mem::take(&mut past.harmless),
            journaling: Journaling::after(past.printed),
            ..Pausing::default()
        };
        self.replay = Some(Box::new(Replay::new(past)));
    }

    /// Whether it has yet to use up its journal.
    pub(crate) fn is_replaying(&self) -> bool {
        self.replay.is_some()
    }

    /// When the replay began, and whether its tape covers its files. It gives these only once, after
    /// the journal has been used up.
    pub(crate) fn take_file_check(&mut self) -> Option<(SystemTime, bool)> {
        let Pausing { beginning, has_checked_files, tape_covers_files, .. } = &mut self.pausing;
        let is_due = self.replay.is_none() && !std::mem::replace(has_checked_files, true);
        beginning.as_ref().filter(|_| is_due).map(|it| (it.since, *tape_covers_files))
    }

    /// Fails a resumed run. `why` is a clause.
    pub(crate) fn give_up_resume(&mut self, why: String) {
        self.cut_off(Stop::CannotGoOn(why));
    }

    /// The arguments that a person approved for this call while the run was paused, if one did.
    pub(crate) fn approved_arguments(&mut self, id: CallId) -> Option<Vec<u8>> {
        self.calls.open(id)?.0.approved.clone()
    }

    pub(super) fn note_activity(&mut self) {
        if self.pausing.journal.is_some() || self.calls.has_deferred() {
            self.pausing.last_activity = Some(self.context.clock.now());
        }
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
        journal.add_always(&Event::Printed(self.pausing.journaling.passed_on));
        Some(Pause { journal: journal.take_unwritten(), questions })
    }
}
