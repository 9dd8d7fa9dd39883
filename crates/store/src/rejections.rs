//! Tells a budget which of its proposals have been rejected, without making it wait.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use crate::fork::lock;
use crate::{Store, StoredBudget};

/// By the id of a proposal, the budget of another store that counts it, and the id of its share.
pub(crate) type ForeignShares = HashMap<String, (StoredBudget, String)>;

/// A view of one store's rejected proposals. It does not keep a store that has no file in memory.
#[derive(Debug, Clone)]
pub struct Rejections {
    /// Those rejected through this process's handle.
    own: Arc<Mutex<HashSet<String>>>,
    /// The store, if other processes can decide its proposals too.
    shared: Option<Store>,
}

impl Store {
    /// Its rejections, those yet to come included.
    pub fn rejections(&self) -> Rejections {
        let shared = self.database.is_shared().then(|| self.clone());
        Rejections { own: self.rejected.clone(), shared }
    }

    /// Records that these proposals have just been rejected or gone stale through this handle.
    pub(crate) fn note_rejected(&self, ids: &[String]) {
        lock(&self.rejected).extend(ids.iter().cloned());
        for id in ids {
            let foreign = lock(&self.foreign_shares).remove(id);
            // If this fails, the budget still learns of the rejection when it next asks.
            _ = foreign.map(|(budget, share)| budget.give_back(&[share]));
        }
    }
}

impl Rejections {
    /// Whether the proposal is known to be rejected or stale. While the connection is busy, the
    /// answer is no.
    pub fn contains(&self, id: &str) -> bool {
        let sql = "SELECT 1 FROM proposals WHERE id = ? AND status IN ('rejected', 'stale')";
        let look_up = |store: &Store| {
            !store.database.is_busy()
                && store.database.read(|db| db.exists(sql, [id])).unwrap_or(false)
        };
        let own = lock(&self.own).contains(id);
        own || self.shared.as_ref().is_some_and(look_up)
    }
}
