//! Tells a budget which of its proposals have been rejected, without making it wait.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use crate::Store;
use crate::fork::lock;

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
        let shared = self.database.has_file().then(|| self.clone());
        Rejections { own: self.rejected.clone(), shared }
    }
}

impl Rejections {
    /// Whether the proposal is known to be rejected or stale. While the connection is busy, the
    /// answer is no.
    pub fn contains(&self, id: &str) -> bool {
        let sql = "SELECT 1 FROM proposals WHERE id = ? AND status IN ('rejected', 'stale')";
        let look_up = |store: &Store| {
            !store.database.is_busy()
                && store
                    .database
                    .read(|db| Ok(db.prepare_cached(sql)?.exists([id])?))
                    .unwrap_or(false)
        };
        let own = lock(&self.own).contains(id);
        own || self.shared.as_ref().is_some_and(look_up)
    }
}
