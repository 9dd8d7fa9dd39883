//! When a session saves: soon after a run on a thread of its own, or before a run that needs it.

use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use sandcell_backend::CancelCheck;

use super::Turn;
use crate::session::Engine;
use crate::session::preparing::again;
use crate::session::state::{Phase, SessionState};
use crate::{Error, Outcome, Result};

/// How long after a run the save begins. Runs that follow each other faster share one.
const DELAY: Duration = Duration::from_millis(50);
/// How long a save is put off for a run that is about to start.
const POSTPONEMENT: Duration = Duration::from_secs(1);
/// A save gives way to runs for this long, or for ten times what the last one took if that is more.
const LONGEST_UNSAVED: Duration = Duration::from_secs(5);
/// How often the thread looks whether the pool has taken an idle cell, whose files it then frees.
const TIDY_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(crate) struct Schedule {
    due: Option<Instant>,
    /// Since when there has been a change that no save has.
    changed: Option<Instant>,
    pub(super) last_took: Duration,
    /// Why the last save that failed did so.
    pub failure: Option<String>,
    has_thread: bool,
}

impl Schedule {
    pub(crate) fn has_changes(&self) -> bool {
        self.changed.is_some()
    }

    fn is_overdue(&self) -> bool {
        self.changed.is_some_and(|since| since.elapsed() > LONGEST_UNSAVED.max(10 * self.last_took))
    }
}

impl Engine {
    /// Notes what a run has done to the variables, and has them saved if the session wants that.
    pub(in crate::session) fn save_after_run(
        &self,
        state: &mut SessionState,
        outcome: &mut Outcome,
    ) {
        state.saved.end_run(outcome);
        self.save_soon(state);
    }

    /// Notes that the variables or the files have changed, for a session that saves by itself.
    pub(in crate::session) fn save_soon(&self, state: &mut SessionState) {
        let rolls_back = self.0.spec.rollback.is_some() && state.saved.variables.is_some();
        if !self.is_conversation() && !rolls_back {
            return;
        }
        state.is_prepared = false;
        let (schedule, now) = (&mut state.schedule, Instant::now());
        schedule.changed.get_or_insert(now);
        // The thread sleeps until the time that it knows of, and then looks again.
        if schedule.due.replace(now + DELAY).is_none_or(|due| due > now + DELAY) {
            self.0.schedule_changed.notify_one();
        }
        self.start_saving_thread(schedule);
    }

    /// Starts the thread that saves, unless the session has it already.
    pub(in crate::session) fn start_saving_thread(&self, schedule: &mut Schedule) {
        if !schedule.has_thread {
            // Without a thread, the save is made before a later run, or at the close.
            let (engine, thread) = (self.clone(), std::thread::Builder::new());
            let started = thread.name("sandcell-save".into()).spawn(move || engine.keep_saving());
            schedule.has_thread = started.is_ok();
        }
    }

    /// Makes any save that the next run must not begin without, and puts off any other. Returns
    /// `false` if that would take waiting, and there is no `keep_waiting`.
    pub(crate) fn save_before_run(
        &self,
        turn: &Turn<'_>,
        mut keep_waiting: Option<CancelCheck<'_>>,
    ) -> Result<bool> {
        let mut state = self.0.state.lock();
        let schedule = &mut state.schedule;
        schedule.due = schedule.due.map(|due| due.max(Instant::now() + DELAY));
        // A run that pauses is replayed from the variables that it began with.
        let may_pause = self.0.context.has_approver && schedule.has_changes();
        let is_needed = match self.is_conversation() && (may_pause || schedule.is_overdue()) {
            true => Some(true),
            false => self.lacks_way_back(&mut state, again(&mut keep_waiting))?,
        };
        drop(state);
        match (is_needed, keep_waiting) {
            (Some(false), _) => Ok(true),
            (_, None) => Ok(false),
            (_, Some(keep_waiting)) => match self.capture(turn, false, keep_waiting) {
                Err(Error::Interrupted) => Err(Error::Interrupted),
                // The run can go on without it, but the save may have cost the session its cell.
                _ => self.prepare_cell(turn, Some(keep_waiting)),
            },
        }
    }

    /// Whether only a new save could roll the next run back. `None` if it takes waiting to tell.
    fn lacks_way_back(
        &self,
        state: &mut MutexGuard<'_, SessionState>,
        keep_waiting: Option<CancelCheck<'_>>,
    ) -> Result<Option<bool>> {
        if self.0.spec.rollback.is_none() || state.saved.is_current() {
            return Ok(Some(false));
        }
        let Some(mut cell) = state.idle()?.take_if(|it| it.runs > 0) else {
            return Ok(Some(false));
        };
        let answer = match keep_waiting {
            None => cell.cell.cannot_fork(None),
            Some(_) => MutexGuard::unlocked(state, || cell.cell.cannot_fork(keep_waiting)),
        };
        *state.idle()? = Some(cell);
        Ok(answer)
    }

    /// Saves the variables, and for a conversation sets aside all that is to be written. If the
    /// variables cannot be saved, the files still are.
    pub(crate) fn capture(
        &self,
        turn: &Turn<'_>,
        may_yield: bool,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<()> {
        let saved = self.save_variables(turn, may_yield, keep_waiting);
        let mut state = self.0.state.lock();
        state.idle()?;
        if matches!(saved, Ok(None) | Err(Error::Interrupted)) {
            state.schedule.due = Some(Instant::now() + POSTPONEMENT);
            return saved.map(drop);
        }
        let has_changed = state.schedule.changed.take().is_some();
        if let Err(error) = &saved {
            // What failed is still a change, and is tried again when the session next saves.
            (state.schedule.changed, state.schedule.failure) =
                (Some(Instant::now()), Some(error.to_string()));
        }
        if has_changed && self.is_conversation() {
            state.unwritten =
                state.saved.variables.clone().map(|variables| state.moment(variables));
            state.schedule.due = Some(Instant::now());
            self.0.schedule_changed.notify_one();
        }
        saved.map(drop)
    }

    fn keep_saving(&self) {
        let mut state = self.0.state.lock();
        while !matches!(state.phase, Phase::Closed) {
            if state.schedule.due.take_if(|due| *due <= Instant::now()).is_some() {
                MutexGuard::unlocked(&mut state, || self.save_in_background());
                continue;
            }
            let until = state.schedule.due.unwrap_or_else(|| Instant::now() + TIDY_INTERVAL);
            self.0.schedule_changed.wait_until(&mut state, until);
            if let Some(_turn) = self.0.turn.try_lock()
                && let Ok(cell) = state.idle()
                && let Some(taken) = cell.take_if(|it| it.is_expendable && it.cell.is_dead())
            {
                MutexGuard::unlocked(&mut state, || drop(taken));
            }
        }
    }

    /// What fails here is tried again after the next run, and reported at the close.
    fn save_in_background(&self) {
        let is_conversation = self.is_conversation();
        let turn = self.0.turn.lock();
        let mut state = self.0.state.lock();
        let is_wanted = state.schedule.has_changes()
            && state.idle().is_ok()
            && (is_conversation
                || matches!(self.lacks_way_back(&mut state, Some(&mut || true)), Ok(Some(true))));
        let may_yield = is_conversation && !state.schedule.is_overdue();
        drop(state);
        if is_wanted {
            let _ = self.capture(&turn, may_yield, &mut || true);
        }
        drop(turn);
        if is_conversation && self.write_conversation().is_ok() {
            let _turn = self.0.turn.lock();
            let mut state = self.0.state.lock();
            if !state.is_prepared {
                state.offer_cell();
            }
        }
    }
}
