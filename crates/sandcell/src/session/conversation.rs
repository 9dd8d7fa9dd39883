//! How a conversation's saves are written to the store, and how its turn ends.

use std::sync::Arc;

use sandcell_backend::CancelCheck;
use sandcell_backend::files::{Ledger, Uploads};
use sandcell_store::{HeldConversation, Save};

use super::Engine;
use super::saving::Variables;
use super::state::{Phase, SessionState};
use super::warm::WarmCell;
use crate::snapshot::{Chunks, HashedFiles, Manifest};
use crate::{Error, Result};

/// A conversation that the session holds.
#[derive(Debug)]
pub(super) struct Conversation {
    pub held: Arc<HeldConversation>,
    /// The number of its last save, or 0.
    pub number: i64,
    /// The position of the first run that the next save can hold.
    pub first_run: i64,
}

/// All that a session has between two runs.
#[derive(Debug)]
pub(super) struct Moment {
    variables: Arc<Variables>,
    ledger: Ledger,
    uploads: Uploads,
    last_run: i64,
}

impl SessionState {
    pub(super) fn moment(&self, variables: Arc<Variables>) -> Moment {
        let (ledger, uploads) = (self.ledger.clone(), self.uploads.clone());
        Moment { variables, ledger, uploads, last_run: self.saved.saved_run }
    }

    fn is_all_written(&self) -> bool {
        self.saved.is_current() && !self.schedule.has_changes() && self.unwritten.is_none()
    }

    /// Lets the pool take the cell if the store has all that it holds. The caller has the turn.
    pub(super) fn offer_cell(&mut self) {
        if self.is_all_written()
            && let Ok(Some(cell)) = self.idle()
            && !std::mem::replace(&mut cell.is_expendable, true)
        {
            cell.cell.make_expendable();
        }
    }
}

impl Moment {
    pub(super) fn describe(&self, hashed: &mut HashedFiles) -> Result<(Manifest, Chunks)> {
        let Variables { parts, skipped, mut chunks } = (*self.variables).clone();
        let mut manifest = Manifest { variables: parts, skipped, ..Manifest::default() };
        hashed.list((&self.ledger, &self.uploads), &mut manifest, &mut chunks)?;
        Ok((manifest, chunks))
    }
}

impl Engine {
    /// Writes what has been set aside for the store, if anything has.
    pub(super) fn write_conversation(&self) -> Result<()> {
        let mut conversation = self.0.conversation.lock();
        let Some(Conversation { held, number, first_run }) = &mut *conversation else {
            return Ok(());
        };
        let Some(moment) = self.0.state.lock().unwritten.take() else { return Ok(()) };
        let write = || {
            let (manifest, chunks) = moment.describe(&mut self.0.hashed_files.lock())?;
            let (last_run, size) = (moment.last_run, manifest.size() as i64);
            let save = Save {
                number: *number + 1,
                first_run: *first_run,
                last_run,
                size,
                manifest: manifest.encode(),
            };
            held.save(&save, &manifest.hashes(), |hash| chunks.read(hash))
        };
        let written = write();
        let mut state = self.0.state.lock();
        if written.is_err() {
            state.unwritten.get_or_insert(moment);
            return written;
        }
        (*number, *first_run) = (*number + 1, (*first_run).max(moment.last_run + 1));
        // The store has the chunks now, so the host's own copies can go.
        if let Some(variables) = &mut state.saved.variables
            && Arc::ptr_eq(variables, &moment.variables)
        {
            let chunks = Chunks { store: variables.chunks.store.clone(), ..Chunks::default() };
            let (parts, skipped) = (variables.parts.clone(), variables.skipped.clone());
            *variables = Arc::new(Variables { parts, skipped, chunks });
        }
        drop(state);
        Ok(())
    }

    /// Makes the conversation's last save, and leaves the cell with the pool for its next turn.
    pub(super) fn end_turn(&self, keep_waiting: CancelCheck<'_>) -> Result<()> {
        let Some(name) = &self.0.spec.conversation else { return Ok(()) };
        if self.0.conversation.lock().is_none() {
            return Ok(());
        }
        // This does not ask a save that is under way to stop, as `wait_for_turn` would.
        let turn = self.0.turn.lock();
        self.stop_run_before_saving();
        let is_idle = self.0.state.lock().idle().is_ok();
        let captured = if is_idle { self.capture(&turn, false, keep_waiting) } else { Ok(()) };
        // An earlier save may have ended the cell, with work that no later one can have.
        let state = self.0.state.lock();
        let lost =
            state.schedule.failure.clone().filter(|_| state.saved.saved_run < state.saved.last_run);
        drop(state);
        let captured = captured.and(lost.map_or(Ok(()), |why| Err(Error::Store(why))));
        self.write_conversation().and(captured).map_err(|error| match error {
            Error::Usage(why) | Error::Store(why) => Error::Store(format!(
                "the conversation {name:?} could not be saved whole, so its next turn goes on from \
                 an earlier save: {why}"
            )),
            other => other,
        })?;

        let (conversation, mut state) = (self.0.conversation.lock(), self.0.state.lock());
        state.offer_cell();
        let cell = state.idle().ok().and_then(|cell| cell.take_if(|it| it.is_expendable));
        if let (Some(cell), Some(poller), Some(Conversation { held, number, .. }), Some(store)) =
            (cell, self.poller(), &*conversation, &self.0.store)
        {
            let SessionState { ledger, uploads, saved, notes, .. } =
                std::mem::replace(&mut *state, SessionState::new(Phase::Closed));
            drop(state);
            let hashed_files = std::mem::take(&mut *self.0.hashed_files.lock());
            let (number, terms) = (*number, self.terms());
            let warm = WarmCell {
                number,
                terms,
                cell,
                poller,
                ledger,
                uploads,
                saved,
                notes,
                hashed_files,
            };
            self.0.pool.conversations().keep_warm(&held.id, store, warm);
        }
        Ok(())
    }

    /// Stops a script that is still running at the close, if its cell also holds the unsaved work of
    /// earlier ones. That work would otherwise be destroyed with the cell.
    fn stop_run_before_saving(&self) {
        let mut state = self.0.state.lock();
        if state.idle().is_err() && state.schedule.has_changes() {
            drop(state);
            self.abandon();
        }
    }
}
