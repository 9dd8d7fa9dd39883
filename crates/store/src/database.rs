//! The two kinds of database that a store may be in, and their transactions.

use std::path::Path;
use std::sync::Arc;

use crate::error::{Error, Fault};
use crate::locks::Locks;
use crate::sql::Transaction;
use crate::{postgres, sqlite};

/// What a committed transaction survives. In a server, all but the least survive its crash.
#[derive(Clone, Copy)]
pub(crate) enum Survives {
    /// The death of this process, and no more even in a server. It suits what is written again later.
    Little,
    ProcessDeath,
    PowerLoss,
}

/// The `work` of a transaction is done again if the connection to a server breaks, so it must have
/// no effect outside the database that would be wrong twice.
#[derive(Debug)]
pub(crate) enum Database {
    Sqlite(sqlite::Database),
    Postgres(Arc<postgres::Database>),
}

impl Database {
    pub(crate) fn open(location: &Path) -> Result<(Self, Locks), Error> {
        if let Some(address) = postgres::Address::parse(location)? {
            let database = Arc::new(postgres::Database::open(address)?);
            return Ok((Self::Postgres(Arc::clone(&database)), Locks::Server(database)));
        }
        let (database, locks) = sqlite::Database::open(location)?;
        Ok((Self::Sqlite(database), Locks::Files(locks)))
    }

    pub(crate) fn path(&self) -> &Path {
        match self {
            Self::Sqlite(database) => database.path(),
            Self::Postgres(database) => database.path(),
        }
    }

    /// Whether other processes can open it.
    pub(crate) fn is_shared(&self) -> bool {
        match self {
            Self::Sqlite(database) => database.has_file(),
            Self::Postgres(_) => true,
        }
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Postgres(ours), Self::Postgres(theirs)) => ours.id() == theirs.id(),
            _ => std::ptr::eq(self, other) || self.is_shared() && self.path() == other.path(),
        }
    }

    /// Whether a transaction may have to wait for another thread, which may wait for long.
    pub(crate) fn is_busy(&self) -> bool {
        match self {
            Self::Sqlite(database) => database.is_busy(),
            Self::Postgres(database) => database.is_busy(),
        }
    }

    /// The microseconds by which its clock is ahead of this machine's.
    pub(crate) fn skew(&self) -> i64 {
        match self {
            Self::Sqlite(_) => 0,
            Self::Postgres(database) => database.skew(),
        }
    }

    /// What tells this machine from the others that use the store, if anything does.
    pub(crate) fn machine(&self) -> Option<String> {
        match self {
            Self::Sqlite(_) => Some(String::new()),
            Self::Postgres(_) => std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok(),
        }
    }

    /// Reads from one snapshot.
    pub(crate) fn read<T>(
        &self,
        work: impl FnMut(&Transaction) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        match self {
            Self::Sqlite(database) => database.read(work),
            Self::Postgres(database) => database.transact(None, work).map_err(self.named()),
        }
    }

    /// Writes while nobody else does.
    pub(crate) fn write<T>(
        &self,
        survives: Survives,
        work: impl FnMut(&Transaction) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        match self {
            Self::Sqlite(database) => database.write(survives, work),
            Self::Postgres(database) => {
                database.transact(Some(survives), work).map_err(self.named())
            }
        }
    }

    /// Like [`write`](Self::write), but gives `None` if the disk is full.
    pub(crate) fn write_if_room<T>(
        &self,
        work: impl FnMut(&Transaction) -> Result<T, Fault>,
    ) -> Result<Option<T>, Error> {
        match self {
            Self::Sqlite(database) => database.write_if_room(work),
            Self::Postgres(database) => {
                match database.transact(Some(Survives::ProcessDeath), work) {
                    Err(fault) if fault.lacks_room() => Ok(None),
                    result => result.map(Some).map_err(self.named()),
                }
            }
        }
    }

    /// Leaves no deleted bytes in a file. A server keeps them until it has used their room again.
    pub(crate) fn empty_log(&self) -> Result<(), Error> {
        match self {
            Self::Sqlite(database) => database.empty_log(),
            Self::Postgres(_) => Ok(()),
        }
    }

    fn named(&self) -> impl Fn(Fault) -> Error {
        |fault| fault.at(self.path())
    }
}
