//! Proof that a process is still at work: a lock with a name, which goes when the process does.

use std::sync::Arc;

use sandcell_backend::Owner;

use crate::error::Fault;
use crate::file_locks::FileLocks;
use crate::sql::Transaction;
use crate::{Store, new_id, postgres};

#[derive(Debug)]
pub(crate) enum Locks {
    Files(FileLocks),
    /// These also go for as long as the process is cut off from the server.
    Server(Arc<postgres::Database>),
}

impl Locks {
    /// Holds the lock named `owner` from before the writing transaction `db` commits.
    pub(crate) fn hold(&self, db: &Transaction, owner: &str) -> Result<(), Fault> {
        match (self, db) {
            (Self::Files(files), _) => files.hold(owner)?,
            (_, Transaction::Postgres(db)) => db.hold(owner),
            _ => unreachable!("a server's locks are used in its own transactions"),
        }
        Ok(())
    }

    pub(crate) fn is_held(&self, db: &Transaction, owner: &str) -> Result<bool, Fault> {
        match (self, db) {
            (Self::Files(files), _) => Ok(files.is_held(owner)?),
            (_, Transaction::Postgres(db)) => db.is_held(owner),
            _ => unreachable!("a server's locks are used in its own transactions"),
        }
    }

    /// Lets go of the lock named `owner`. Call it outside any transaction.
    pub(crate) fn release(&self, owner: &str) {
        match self {
            Self::Files(files) => files.release(owner),
            Self::Server(server) => server.release(owner),
        }
    }

    /// Removes what dead processes have left. Call it inside a writing transaction.
    pub(crate) fn sweep(&self) {
        if let Self::Files(files) = self {
            files.sweep();
        }
    }
}

impl Store {
    /// Whether a row has an owner that holds its lock.
    pub(crate) fn is_held(&self, db: &Transaction, owner: Option<String>) -> Result<bool, Fault> {
        Ok(owner.map(|owner| self.locks.is_held(db, &owner)).transpose()? == Some(true))
    }
}

/// A lock with a new name, which is released when this is dropped by the process that made it.
#[derive(Debug)]
pub(crate) struct OwnLock {
    locks: Arc<Locks>,
    name: String,
    process: Owner,
}

impl OwnLock {
    /// It is not held until [`hold`](Self::hold) is called.
    pub(crate) fn new(store: &Store) -> Self {
        Self { locks: Arc::clone(&store.locks), name: new_id(), process: Owner::current() }
    }

    /// What a row that it protects has as its `owner`.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Holds it from before the writing transaction `db` commits.
    pub(crate) fn hold(&self, db: &Transaction) -> Result<(), Fault> {
        self.locks.hold(db, &self.name)
    }

    /// Whether this process has it only because it is a fork of the one that made it.
    pub(crate) fn is_inherited(&self) -> bool {
        !self.process.is_current()
    }
}

impl Drop for OwnLock {
    fn drop(&mut self) {
        if !self.is_inherited() {
            self.locks.release(&self.name);
        }
    }
}
