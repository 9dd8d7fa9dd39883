//! A pool's conversations: those that are open, and the cells that closed ones have left warm.
//!
//! A warm cell holds nothing that the store lacks, so it can be dropped at any time.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sandcell_backend::files::{Ledger, Uploads};
use sandcell_backend::{Mounts, Poller, pool_closed};
use sandcell_protocol::Open;
use sandcell_store::Store;

use super::Engine;
use super::engine::Shared;
use super::saving::Saved;
use super::state::SessionCell;
use crate::snapshot::HashedFiles;
use crate::{Limits, Result};

const MOST_WARM: usize = 32;
const LONGEST_WARM: Duration = Duration::from_secs(300);
/// How often cells are dropped that are too old, or whose conversation has gone on or been forgotten.
const TIDY_INTERVAL: Duration = Duration::from_secs(2);

/// A cell's first message, its limits and mounts, and its session's spec as JSON.
pub(super) type Terms = (Open, Limits, Mounts, String);

/// What a conversation's turn leaves to the next.
#[derive(Debug)]
pub(super) struct WarmCell {
    /// The number of the save that it matches.
    pub number: i64,
    pub terms: Terms,
    pub cell: SessionCell,
    pub poller: Arc<Poller>,
    pub ledger: Ledger,
    pub uploads: Uploads,
    pub saved: Saved,
    pub notes: Vec<String>,
    pub hashed_files: HashedFiles,
}

#[derive(Debug)]
struct Entry {
    conversation: String,
    store: Store,
    since: Instant,
    warm: WarmCell,
}

#[derive(Debug, Default)]
pub(crate) struct Conversations(Arc<Mutex<Lists>>);

#[derive(Debug, Default)]
struct Lists {
    open: Vec<Weak<Shared>>,
    /// The oldest first.
    warm: VecDeque<Entry>,
    has_thread: bool,
    is_closed: bool,
}

impl Conversations {
    pub(super) fn add_open(&self, engine: &Engine) -> Result<()> {
        let mut lists = self.0.lock();
        lists.open.retain(|it| it.strong_count() > 0);
        lists.open.push(Arc::downgrade(&engine.0));
        if lists.is_closed { Err(pool_closed()) } else { Ok(()) }
    }

    pub(super) fn take_warm(&self, conversation: &str) -> Option<WarmCell> {
        let warm = &mut self.0.lock().warm;
        let index = warm.iter().position(|it| it.conversation == conversation)?;
        warm.remove(index).map(|entry| entry.warm)
    }

    pub(super) fn keep_warm(&self, conversation: &str, store: &Store, warm: WarmCell) {
        let mut lists = self.0.lock();
        if !(lists.has_thread || lists.is_closed) {
            let (weak, thread) = (Arc::downgrade(&self.0), std::thread::Builder::new());
            let tidy = move || {
                while weak.upgrade().is_some_and(|lists| tidy(&lists)) {
                    std::thread::sleep(TIDY_INTERVAL);
                }
            };
            lists.has_thread = thread.name("sandcell-warm".into()).spawn(tidy).is_ok();
        }
        if lists.has_thread && !lists.is_closed {
            let (conversation, store) = (conversation.to_owned(), store.clone());
            lists.warm.push_back(Entry { conversation, store, since: Instant::now(), warm });
        }
        let _oldest = (lists.warm.len() > MOST_WARM).then(|| lists.warm.pop_front());
        drop(lists);
    }

    /// Drops the cell that has been warm for longest. Returns whether there was one.
    pub(crate) fn drop_oldest(&self) -> bool {
        let oldest = self.0.lock().warm.pop_front();
        oldest.is_some()
    }

    /// Saves and closes the conversations that are open, and drops the warm cells.
    pub(crate) fn close(&self) {
        let mut lists = self.0.lock();
        lists.is_closed = true;
        let (open, _warm) = (lists.open.clone(), std::mem::take(&mut lists.warm));
        drop(lists);
        open.iter().filter_map(Weak::upgrade).for_each(|shared| Engine(shared).close());
    }
}

/// Drops the warm cells that no turn will use. Returns whether any are left.
fn tidy(lists: &Mutex<Lists>) -> bool {
    let describe = |it: &Entry| (it.conversation.clone(), it.warm.number, it.store.clone());
    let mut outdated: Vec<_> = lists.lock().warm.iter().map(describe).collect();
    outdated.retain(|(id, number, store)| store.last_save(id).is_ok_and(|it| it != Some(*number)));
    let mut lists = lists.lock();
    let (mut dropped, all) = (Vec::new(), std::mem::take(&mut lists.warm));
    for mut entry in all {
        let is_entry =
            |it: &(String, i64, _)| it.0 == entry.conversation && it.1 == entry.warm.number;
        let is_useless = outdated.iter().any(is_entry)
            || entry.since.elapsed() > LONGEST_WARM
            || entry.warm.cell.cell.is_dead();
        if is_useless { dropped.push(entry) } else { lists.warm.push_back(entry) }
    }
    lists.has_thread = !lists.warm.is_empty();
    let goes_on = lists.has_thread;
    drop(lists);
    goes_on
}
