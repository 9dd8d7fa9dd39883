//! Writes tasks to their stores, in order, on one background thread.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use sandcell_backend::Owner;
use sandcell_store::{Store, TaskRecord};

use super::put_first;
use crate::background::Background;

/// Keeps one store up to date with one task.
#[derive(Debug)]
pub(super) struct Log {
    store: Store,
    owner: Owner,
    warn: fn(&str),
    unwritten: Mutex<Option<TaskRecord>>,
    /// Whether a write is waiting its turn, and so will take any further news along.
    is_queued: AtomicBool,
}

impl Log {
    pub(super) fn new(store: Store, warn: fn(&str)) -> Arc<Self> {
        let (unwritten, is_queued) = Default::default();
        Arc::new(Self { store, owner: Owner::current(), warn, unwritten, is_queued })
    }

    pub(super) fn is_in(&self, store: &Store) -> bool {
        self.store.is_same(store)
    }

    /// Queues the task's present state, whose lists hold only entries that this log has not had.
    pub(super) fn append(self: &Arc<Self>, mut news: TaskRecord) {
        // A forked child has a copy of what is unwritten, and would write it a second time.
        if !self.owner.is_current() {
            return;
        }
        let mut unwritten = self.unwritten();
        if let Some(earlier) = unwritten.take() {
            put_first(&mut news, earlier.model_calls, earlier.milestones);
        }
        *unwritten = Some(news);
        let log = self.clone();
        if !self.is_queued.swap(true, SeqCst) && !WRITER.send(Box::new(move || log.write())) {
            self.is_queued.store(false, SeqCst);
        }
    }

    fn write(&self) {
        self.is_queued.store(false, SeqCst);
        let Some(record) = self.unwritten().take() else { return };
        if let Err(error) = self.store.record_task(&record) {
            let warning = format!("The task {} was not recorded: {error}", record.id);
            match &mut *self.unwritten() {
                Some(later) => put_first(later, record.model_calls, record.milestones),
                empty => *empty = Some(record),
            }
            (self.warn)(&warning);
        }
    }

    fn unwritten(&self) -> MutexGuard<'_, Option<TaskRecord>> {
        self.unwritten.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

type Job = Box<dyn FnOnce() + Send>;

static WRITER: Background<Job> =
    Background::new("sandcell-tasks", |jobs| jobs.into_iter().for_each(|job| job()));

/// Waits for the writes that have been queued so far.
pub(super) fn flush(timeout: Duration) {
    if WRITER.has_started() {
        let (done, wait) = mpsc::channel();
        WRITER.send(Box::new(move || _ = done.send(())));
        _ = wait.recv_timeout(timeout);
    }
}
