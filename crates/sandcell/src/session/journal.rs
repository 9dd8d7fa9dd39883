//! Writes the journal of a resumed run to the store as the run goes on.

use super::Engine;

impl Engine {
    /// A script may end before the end of its last call has been written. A crash while the run is
    /// verified would then leave that call `unknown`.
    pub(super) fn write_rest_of_journal(&self) {
        if self.is_conversation() && self.with_run(|run| run.is_write_ordered()) == Some(true) {
            self.write_journal();
        }
    }

    /// Writes what a resumed run has added to its journal. If that fails, the run is stopped.
    pub(super) fn write_journal(&self) {
        if !self.is_conversation() {
            return;
        }
        let _one_thread_at_a_time = self.0.journal_writer.lock();
        let _run_cannot_end = self.0.end_of_run.read();
        let unwritten = self.with_run(|run| {
            Some((run.take_unwritten()?, run.start.clone()?, run.take_file_check()))
        });
        let Some((events, start, check)) = unwritten.flatten() else { return };
        // Every new call waits for a write, so none has begun before the first one after the replay.
        let change = check.and_then(|(since, covers)| self.change_during_replay(since, covers));
        if let Some(why) = change {
            self.with_run(|run| run.give_up_resume(why));
        }
        let written = self.held().and_then(|held| held.extend_journal(&start.id, &events));
        self.with_run(|run| run.journal_written(written.is_ok()));
    }
}
