//! Proof that a process is still at work: a lock with a name, which goes when the process does.

use std::sync::Arc;

use crate::error::Fault;
use crate::file_locks::FileLocks;
use crate::postgres;
use crate::sql::Transaction;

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
