//! How a session begins from a snapshot or a conversation's last save, and how it writes the next.

use std::sync::Arc;

use sandcell_backend::CancelCheck;
use sandcell_backend::files::{Ledger, Uploads};
use sandcell_store::{HeldConversation, History, Save, Store, budget_of};

use super::Engine;
use super::saving::{Turn, Variables, start_of};
use super::state::{Phase, SessionState};
use super::warm::{Terms, WarmCell};
use crate::snapshot::{self, Chunks, HashedFiles, Manifest};
use crate::{Budget, Error, Result, Snapshot, text};

/// Where a session's first variables and files come from, until it has taken them.
#[derive(Debug)]
pub(super) enum Origin {
    Snapshot(Snapshot),
    Conversation(String, Store),
}

impl Origin {
    pub(super) fn new(
        conversation: Option<&str>,
        store: Option<&Store>,
        restore: Option<Snapshot>,
    ) -> Result<Option<Self>> {
        let Some(name) = conversation else { return Ok(restore.map(Self::Snapshot)) };
        let why = match (store, restore) {
            (Some(store), None) => {
                store.check_conversation(name)?;
                return Ok(Some(Self::Conversation(name.into(), store.clone())));
            }
            (None, _) => "needs a store to be saved in; give the pool one, as in store=\"runs.db\"",
            (_, Some(_)) => {
                "goes on from its own last save, so leave out restore= or conversation="
            }
        };
        Err(Error::Usage(format!("the conversation {:?} {why}", text::clip(name, 100))))
    }

    /// The budget of a session with this origin. A `given` one that is stored lasts by itself. One
    /// in memory may be fresh, so what the session has spent before counts as well.
    pub(super) fn budget(origin: Option<&Self>, given: Option<Budget>) -> Budget {
        let own = match origin.filter(|_| given.as_ref().is_none_or(|it| it.name().is_none())) {
            None => return given.unwrap_or_default(),
            Some(Self::Snapshot(snapshot)) => Budget::from_totals(snapshot.0.0.spent.clone()),
            Some(Self::Conversation(name, store)) => Budget::stored(store, &budget_of(name)),
        };
        own.and(given)
    }
}

/// A conversation that the session holds.
#[derive(Debug)]
pub(super) struct Conversation {
    pub held: Arc<HeldConversation>,
    /// The number of its last save, or 0.
    number: i64,
    /// The position of the first run that the next save can hold.
    first_run: i64,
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
    /// Takes the session's first variables and files, if it has yet to. Returns `false` if that is
    /// to be done, and there is no `keep_waiting`.
    pub(super) fn take_origin(
        &self,
        _: &Turn<'_>,
        keep_waiting: Option<CancelCheck<'_>>,
    ) -> Result<bool> {
        let mut origin = self.0.origin.lock();
        match (&*origin, keep_waiting) {
            (None, _) => return Ok(true),
            (_, None) => return Ok(false),
            (Some(Origin::Snapshot(Snapshot(snapshot))), _) => {
                self.unpack(&snapshot.0, snapshot.1.clone()).map_err(|it| self.not_restored(it))?;
            }
            (Some(Origin::Conversation(name, store)), Some(keep_waiting)) => {
                self.open_conversation(name, store, &mut || keep_waiting() && !self.is_closed())?;
            }
        }
        *origin = None;
        Ok(true)
    }

    fn unpack(&self, manifest: &Manifest, chunks: Chunks) -> Result<()> {
        let (spool, disk) = (self.0.pool.spool(), self.0.context.limits.disk);
        let files = self.0.hashed_files.lock().unpack((manifest, &chunks), spool, disk)?;
        let (parts, skipped) = (manifest.variables.clone(), manifest.skipped.clone());
        let mut state = self.0.state.lock();
        state.idle()?;
        (state.ledger, state.uploads) = files;
        state.saved.replace(Arc::new(Variables { parts, skipped, chunks }));
        Ok(())
    }

    fn open_conversation(
        &self,
        name: &str,
        store: &Store,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<()> {
        let (held, history) = store.hold_conversation(name, keep_waiting)?;
        let History { save, runs, unsaved, unsaved_scripts, questions } = history;
        let (number, saved_run) = save.as_ref().map_or((0, 0), |it| (it.number, it.last_run));
        let warm = self.0.pool.conversations().take_warm(&held.id);
        match warm.filter(|it| it.number == number && it.terms == self.terms()) {
            Some(warm) => self.adopt(warm)?,
            None => {
                let manifest = save.map(|save| Manifest::decode(&save.manifest).map(|it| it.0));
                let unpack =
                    |it: Option<_>| self.unpack(&it.unwrap_or_default(), Chunks::in_store(store));
                manifest.transpose().and_then(unpack).map_err(|it| self.not_restored(it))?;
            }
        }
        self.0
            .identity
            .get_or_init(|| (held.id.clone(), self.0.policy.review(Some(self.budget()))));
        self.0.pool.conversations().add_open(self)?;

        let (mut conversation, mut state) = (self.0.conversation.lock(), self.0.state.lock());
        state.idle()?;
        let held = Arc::new(held);
        (state.held, state.questions) = (Some(held.clone()), questions);
        *conversation = Some(Conversation { held, number, first_run: runs + 1 });
        (state.saved.saved_run, state.saved.last_run) = (saved_run, runs);
        state.saved.note_later(unsaved, unsaved_scripts.iter().map(|code| start_of(code)));
        state.lose_cell();
        Ok(())
    }

    /// Goes on in the cell of the conversation's last turn.
    fn adopt(&self, warm: WarmCell) -> Result<()> {
        let WarmCell { cell, poller, ledger, uploads, saved, notes, hashed_files, .. } = warm;
        *self.0.hashed_files.lock() = hashed_files;
        let mut state = self.0.state.lock();
        *state.idle()? = Some(cell);
        (state.ledger, state.uploads, state.saved, state.notes) = (ledger, uploads, saved, notes);
        state.has_begun = true;
        *self.0.poller.lock() = Some(poller);
        Ok(())
    }

    /// All that a cell is opened with, and so keeps for good.
    fn terms(&self) -> Terms {
        let spec = serde_json::to_string(&self.0.spec).unwrap_or_default();
        (self.opening(), self.0.context.limits, self.0.policy.mounts().clone(), spec)
    }

    /// Completes the clause of an error about what the session begins from.
    pub(super) fn not_restored(&self, error: Error) -> Error {
        match (&self.0.spec.conversation, error) {
            (Some(name), Error::Usage(why) | Error::Store(why)) => Error::Store(format!(
                "the last save of the conversation {name:?} cannot be restored: {why}. It is left \
                 as it is, and `branch` can go on from an earlier run"
            )),
            (_, error) => snapshot::not_restored(error),
        }
    }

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
