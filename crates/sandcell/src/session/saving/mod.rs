//! Takes a session's variables out of its cell, and puts them into a fresh one.
//!
//! ```text
//! a run ends ─▶ a moment passes ─▶ the cell saves ─▶ the host keeps that ─▶ a conversation's is
//!                                  (`exchange`)      (`saved`)              written to the store
//! ```
//! The cell does one thing at a time, so a save and the preparation of a run take turns. A save in
//! the `background` gives way to a run, unless the run needs it.

mod background;
mod exchange;
mod receiver;
mod saved;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::MutexGuard;
use sandcell_backend::CancelCheck;
use sandcell_backend::files::Ledger;

use super::Engine;
use super::state::{SessionCell, session_closed};
use super::uploads::old_server;
use crate::snapshot::{Manifest, Snapshot, refusal};
use crate::{Error, Result};
pub(super) use background::Schedule;
use exchange::{Idle, SaveRequest, Trouble};
pub(super) use saved::{Saved, Variables, start_of};

/// How many variables one save or load may stumble over before it gives up.
const MOST_ATTEMPTS: usize = 4;

/// The right to use the cell between runs.
pub(super) type Turn<'a> = MutexGuard<'a, ()>;

impl Engine {
    /// Saves the variables, `out/`, the uploads and what the budget has spent. It waits for the cell.
    pub fn snapshot(&self, keep_waiting: CancelCheck<'_>) -> Result<Snapshot> {
        let turn = self.wait_for_turn(keep_waiting)?;
        self.prepare_cell(&turn, Some(keep_waiting))?;
        let variables =
            self.save_variables(&turn, false, keep_waiting).map_err(|error| match error {
                Error::Usage(why) => Error::Usage(format!("the snapshot could not be made: {why}")),
                other => other,
            })?;
        let moment = self.0.state.lock().moment(variables.ok_or(Error::Interrupted)?);
        let (manifest, chunks) = moment.describe(&mut self.0.hashed_files.lock())?;
        let manifest = Manifest { spent: self.0.context.budget.read_totals()?, ..manifest };
        Snapshot::gather(manifest, chunks, self.0.pool.spool())
    }

    /// Waits until no save is using the cell. One that may give way is asked to.
    pub(super) fn wait_for_turn(&self, keep_waiting: CancelCheck<'_>) -> Result<Turn<'_>> {
        self.0.pool.check_owner()?;
        if let Some(turn) = self.0.turn.try_lock() {
            return Ok(turn);
        }
        self.0.waiting_for_turn.fetch_add(1, SeqCst);
        self.poller().inspect(|poller| poller.ring());
        let turn = loop {
            match self.0.turn.try_lock_for(Duration::from_millis(100)) {
                None if keep_waiting() => {}
                turn => break turn,
            }
        };
        self.0.waiting_for_turn.fetch_sub(1, SeqCst);
        turn.ok_or(Error::Interrupted)
    }

    /// The variables as they are now, or `None` if the save `may_yield` and has done so. A
    /// `Usage` error is a clause.
    pub(super) fn save_variables(
        &self,
        _: &Turn<'_>,
        may_yield: bool,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<Option<Arc<Variables>>> {
        let poller = self.poller().ok_or_else(session_closed)?;
        let mut state = self.0.state.lock();
        for _ in 0..MOST_ATTEMPTS {
            if state.saved.is_current() {
                return Ok(state.saved.variables.clone());
            }
            if state.idle()?.as_ref().is_some_and(|it| it.cell.is_on_old_server()) {
                return Err(old_server());
            }
            let lost = || refusal("the cell ended before its variables were saved");
            let mut cell = state.idle()?.take().ok_or_else(lost)?;
            let (earlier, skip) = (state.saved.variables.clone(), state.saved.troublesome.clone());
            let began = Instant::now();
            let (saved, cell) = MutexGuard::unlocked(&mut state, || {
                if cell.cell.is_dead() {
                    return (None, self.revive(cell));
                }
                let request = SaveRequest {
                    earlier: &earlier.unwrap_or_default(),
                    skip,
                    recall: self.0.context.kept_value.promised(),
                    after_failure: cell.discarded_last_run,
                    spool: self.0.pool.spool(),
                    must_yield: &|| may_yield && self.0.waiting_for_turn.load(SeqCst) > 0,
                };
                let keep_waiting = &mut || keep_waiting() && !self.is_closed();
                let (limits, poller) = (&self.0.context.limits, &*poller);
                let idle = Idle { cell: &mut *cell.cell, poller, limits, keep_waiting };
                let (saved, gave_up_checkpoint) = idle.save(request);
                if gave_up_checkpoint && !cell.cell.is_dead() {
                    self.checkpoint(&mut cell);
                }
                (Some(saved), if cell.cell.is_dead() { self.revive(cell) } else { Some(cell) })
            });
            // An event loop that waits for the checkpoint may have missed the bell meanwhile.
            poller.ring();
            let is_lost = cell.is_none();
            *state.idle()? = cell;
            match saved {
                Some(Ok(variables)) => {
                    let variables = Arc::new(variables);
                    state.schedule.last_took = began.elapsed();
                    if state.saved.variables.is_some() || self.0.spec.rollback.is_some() {
                        state.saved.replace(variables.clone());
                    }
                    return Ok(Some(variables));
                }
                _ if is_lost => state.lose_cell(),
                _ => {}
            }
            match saved {
                Some(Err(Trouble::Variable(name))) => {
                    let why = format!("the cell ended while it was saving the variable {name:?}");
                    state.saved.troublesome.push(name);
                    if is_lost {
                        return Err(refusal(&why));
                    }
                }
                Some(Err(Trouble::Stopped)) => return Ok(None),
                Some(Err(Trouble::Cell(why))) => return Err(refusal(&why)),
                Some(Err(Trouble::Host(error))) => return Err(error),
                _ if is_lost => return Err(lost()),
                _ => {}
            }
        }
        Err(refusal("too many variables crashed the cell or held it up; delete them"))
    }

    /// Gives the session's variables to a fresh cell from `open`, and notes those that it lacks.
    /// Its `out/` is left as the `ledger` has it.
    pub(super) fn load_variables(
        &self,
        variables: &Variables,
        ledger: &mut Ledger,
        open: impl Fn(&mut Ledger, CancelCheck<'_>) -> Result<SessionCell>,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<SessionCell> {
        let (poller, mut skip) = (self.poller().ok_or_else(session_closed)?, Vec::new());
        for _ in 0..MOST_ATTEMPTS {
            let mut cell = open(ledger, keep_waiting)?;
            if variables.parts.is_empty() {
                return Ok(cell);
            }
            let (limits, poller) = (&self.0.context.limits, &*poller);
            let idle = Idle { cell: &mut *cell.cell, poller, limits, keep_waiting };
            let began = SystemTime::now();
            let why = match idle.load(variables, skip.clone()) {
                // Loading runs the objects' own code, which may have written to files.
                Ok(_) if !cell.cell.undo(ledger, began) => refusal(
                    "the files in out/ could not be put back after its variables were loaded",
                ),
                Ok(not_loaded) => {
                    let mut state = self.0.state.lock();
                    let note = state.saved.tell_of_missing(&not_loaded);
                    state.notes.extend(note);
                    return Ok(cell);
                }
                Err(Trouble::Variable(name)) => {
                    skip.push(name);
                    continue;
                }
                Err(Trouble::Cell(why)) => refusal(&why),
                Err(Trouble::Host(error)) => error,
                Err(Trouble::Stopped) => Error::Interrupted,
            };
            return Err(self.not_restored(why));
        }
        Err(self.not_restored(refusal("too many of its variables crash the cell")))
    }
}
