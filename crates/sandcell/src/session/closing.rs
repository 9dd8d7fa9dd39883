//! How a session ends.

use sandcell_backend::CancelCheck;

use super::Engine;
use super::state::{Phase, SessionState};
use crate::{Result, http};

impl Engine {
    /// Whether [`close`](Self::close) would have no run to record, nothing to save and no files
    /// to free.
    pub fn closes_quickly(&self) -> bool {
        let is_bare = |it: &SessionState| {
            it.ledger.is_empty() && it.uploads.is_empty() && it.saved.variables.is_none()
        };
        let state = self.0.state.try_lock().filter(|_| !self.is_conversation());
        state.is_some_and(|it| matches!(it.phase, Phase::Idle(_)) && is_bare(&it))
    }

    /// Whether it has a conversation that it has yet to close.
    pub fn must_save(&self) -> bool {
        self.is_conversation() && self.0.pool.owner().is_current() && !self.is_closed()
    }

    /// As [`save_and_close`](Self::save_and_close), for a caller that could do nothing about a
    /// failure.
    pub fn close(&self) {
        let _ = self.save_and_close(&mut || true);
    }

    /// Waits until its conversation is saved, if it has one, and gives up the cell. A run under way
    /// is recorded as cancelled. The session is closed even if this fails.
    pub fn save_and_close(&self, keep_waiting: CancelCheck<'_>) -> Result<()> {
        if !self.0.pool.owner().is_current() {
            return Ok(());
        }
        let _closing = self.0.closing.lock();
        let saved = self.end_turn(keep_waiting);
        let closed = SessionState::new(Phase::Closed);
        let SessionState { phase, .. } = std::mem::replace(&mut *self.0.state.lock(), closed);
        self.0.schedule_changed.notify_one();
        self.0.context.kept_value.advance(None);
        self.0.poller.lock().take().inspect(|poller| poller.ring());
        self.0.http.iter().for_each(http::Client::close_idle_connections);
        self.record_cut_off(phase);
        if self.is_conversation() {
            // A thread that is ending a run must record it before the next turn counts the runs.
            drop(self.0.end_of_run.read());
            self.0.conversation.lock().take();
        }
        saved
    }
}
