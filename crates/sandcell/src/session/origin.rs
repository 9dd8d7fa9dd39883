//! How a session begins from a snapshot, or from a conversation's last save.

use std::sync::Arc;

use sandcell_backend::CancelCheck;
use sandcell_store::{History, Store, budget_of};

use super::Engine;
use super::conversation::Conversation;
use super::saving::{Turn, Variables, start_of};
use super::warm::{Terms, WarmCell};
use crate::snapshot::{self, Chunks, Manifest};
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
    pub(super) fn terms(&self) -> Terms {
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
}
