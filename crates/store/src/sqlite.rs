//! A store in SQLite: its connection, and its transactions.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE as KEEP_LOG;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use sandcell_backend::Owner;

use crate::database::Survives;
use crate::error::{Error, Fault, foreign};
use crate::file_locks::{FileLocks, sibling};
use crate::fork::{self, Slot, lock};
use crate::schema;
use crate::sql::Transaction;
use crate::system::{Pin, create_private_folder, open_private_file};

/// How long to wait for another process's transaction.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// Whether other connections can use the file while this one is open.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    Shared,
    /// Sharing takes a file of its own, for which a full disk has no room. Such a connection shuts
    /// all others out, so it is closed after each use.
    Exclusive,
}

#[derive(Debug)]
pub(crate) struct Database {
    path: PathBuf,
    slot: Arc<Slot>,
    pin: Option<Pin>,
    /// The process whose memory holds it, if it has no file.
    home: Option<Owner>,
    /// Whether the file could not be written when it was opened, and so has yet to be set up.
    is_outdated: AtomicBool,
}

impl Database {
    pub(crate) fn open(path: &Path) -> Result<(Self, FileLocks), Error> {
        let postponed = fork::postpone();
        let slot = Arc::new(Mutex::new(None));
        let open = || -> Result<_, Fault> {
            let path = create(path)?;
            let pin = Pin::new(&path, Arc::clone(&slot))?;
            let ((mut connection, access), locks) = (connect(&path)?, FileLocks::beside(&path));
            let mode: String = connection.pragma_query_value(None, "journal_mode", |r| r.get(0))?;
            let version = schema::version(&connection.transaction()?, &path)?;
            let is_outdated = (mode != "wal" || version < schema::VERSION)
                && match set_up(&mut connection, &path) {
                    Err(fault) if version >= schema::OLDEST_READABLE && fault.cannot_write() => {
                        true
                    }
                    result => result.map(|()| false)?,
                };
            if access == Access::Shared {
                pin.hold(&path);
                *lock(&slot) = Some(connection);
            }
            Ok((path, pin, locks, is_outdated.into()))
        };
        let (path, pin, locks, is_outdated) = open().map_err(|fault| fault.at(path))?;
        fork::register(&slot);
        locks.keep_from_forks();
        drop(postponed);
        Ok((Self { path, slot, pin: Some(pin), home: None, is_outdated }, locks))
    }

    pub(crate) fn in_memory() -> Result<Self, Error> {
        let path = PathBuf::from("in memory");
        let open = || -> Result<_, Fault> {
            let _postponed = fork::postpone();
            let mut connection = Connection::open_in_memory()?;
            schema::migrate(&mut connection)?;
            Ok(Arc::new(Mutex::new(Some(connection))))
        };
        let slot = open().map_err(|fault| fault.at(&path))?;
        Ok(Self { path, slot, pin: None, home: Some(Owner::current()), is_outdated: false.into() })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn has_file(&self) -> bool {
        self.home.is_none()
    }

    /// Whether another thread is using the connection, and may be waiting for another process.
    pub(crate) fn is_busy(&self) -> bool {
        let _postponed = fork::postpone();
        self.slot.try_lock().is_err()
    }

    /// Reads from one snapshot.
    pub(crate) fn read<T>(
        &self,
        work: impl FnOnce(&Transaction) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        self.with(|connection| self.transact(connection, TransactionBehavior::Deferred, work))
    }

    pub(crate) fn write<T>(
        &self,
        survives: Survives,
        work: impl FnOnce(&Transaction) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        self.with(|connection| self.commit(connection, survives, work))
    }

    /// Like [`write`](Self::write), but gives `None` if the disk is full. It then empties the log
    /// if it can, so that another attempt may use the log's room.
    pub(crate) fn write_if_room<T>(
        &self,
        work: impl FnOnce(&Transaction) -> Result<T, Fault>,
    ) -> Result<Option<T>, Error> {
        self.with(|connection| match self.commit(connection, Survives::ProcessDeath, work) {
            Err(fault) if fault.lacks_room() => {
                _ = connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
                Ok(None)
            }
            result => result.map(Some),
        })
    }

    /// Moves all that the log holds into the file and empties it, so that no deleted bytes are left.
    pub(crate) fn empty_log(&self) -> Result<(), Error> {
        self.with(|connection| {
            let sql = "PRAGMA wal_checkpoint(TRUNCATE)";
            if connection.query_row(sql, [], |row| row.get(0))? {
                let why = "the data is deleted, but a copy stays in the store's log until another \
                           process has ended its transaction";
                return Err(io::Error::other(why).into());
            }
            Ok(())
        })
    }

    fn commit<T>(
        &self,
        connection: &mut Connection,
        survives: Survives,
        work: impl FnOnce(&Transaction) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let set_up = self.is_outdated.load(Relaxed).then(|| set_up(connection, &self.path));
        if let Some(Ok(())) = set_up {
            self.is_outdated.store(false, Relaxed);
        }
        connection.execute_batch(match survives {
            Survives::Little | Survives::ProcessDeath => "PRAGMA synchronous = NORMAL",
            Survives::PowerLoss => "PRAGMA synchronous = FULL",
        })?;
        let written = self.transact(connection, TransactionBehavior::Immediate, work);
        // If the write needed a newer table, the cause is whatever stopped the migration.
        written.map_err(|fault| match (fault, set_up) {
            (fault @ Fault::Sqlite(_), Some(Err(cause))) if !fault.cannot_write() => cause.plain(),
            (fault, _) => fault,
        })
    }

    fn transact<T>(
        &self,
        connection: &mut Connection,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Transaction) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let transaction = connection.transaction_with_behavior(behavior)?;
        // A later release may have migrated the file since it was opened.
        let version = schema::version(&transaction, &self.path)?;
        let value = work(&Transaction::Sqlite { db: &transaction, version })?;
        transaction.commit()?;
        Ok(value)
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T, Fault>) -> Result<T, Error> {
        let attempt = || {
            // Otherwise each process could apply its own copy of a proposal.
            if self.home.is_some_and(|home| !home.is_current()) {
                let why = "it belongs to the process that forked this one; give the pool a store=";
                return Err(io::Error::other(why).into());
            }
            let _postponed = fork::postpone();
            match &mut *lock(&self.slot) {
                Some(connection) => work(connection),
                empty => {
                    let connection = match connect(&self.path)? {
                        (connection, Access::Shared) => empty.insert(connection),
                        (mut connection, Access::Exclusive) => return work(&mut connection),
                    };
                    if let Some(pin) = &self.pin {
                        pin.hold(&self.path);
                    }
                    work(connection)
                }
            }
        };
        attempt().map_err(|fault| fault.at(&self.path))
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _postponed = fork::postpone();
        self.pin.take();
        lock(&self.slot).take();
    }
}

/// Makes the file private before SQLite sees it, since its logs take the same permissions. Returns
/// the path by which every process knows it.
fn create(path: &Path) -> io::Result<PathBuf> {
    // Closing any descriptor of a file drops all of this process's SQLite locks on it, so nothing
    // may connect while one is open, and a file that exists is never opened here.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = lock(&CREATING);
    if !path.try_exists()? {
        path.parent().map(create_private_folder).transpose()?;
        open_private_file(path)?;
    }
    if !path.is_file() {
        return Err(io::Error::other("it is not a file; name one such as runs.db"));
    }
    path.canonicalize()
}

/// Gives the file a log and the present schema, while no other process does.
fn set_up(connection: &mut Connection, path: &Path) -> Result<(), Fault> {
    let _alone = FileLocks::beside(path).set_up()?;
    schema::version(&connection.transaction()?, path)?;
    connection.pragma_update(None, "journal_mode", "wal")?;
    schema::migrate(connection)
}

fn connect(path: &Path) -> Result<(Connection, Access), Fault> {
    let attempt = |access| Ok((connect_with(path, access)?, access));
    match attempt(Access::Shared) {
        Err::<_, Fault>(fault) if fault.lacks_room() => attempt(Access::Exclusive).or(Err(fault)),
        result => result,
    }
}

fn connect_with(path: &Path, access: Access) -> Result<Connection, Fault> {
    // SQLite takes a file of one byte for an empty one, and would write over it.
    if path.metadata()?.len() == 1 {
        return Err(foreign(path).into());
    }
    let had_log = sibling(path, "-wal").exists();
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    if access == Access::Exclusive {
        connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    }
    // Closing would fold the log into a file that is being refused.
    connection.set_db_config(KEEP_LOG, had_log)?;
    schema::version(&connection.transaction()?, path)?;
    connection.set_db_config(KEEP_LOG, false)?;
    connection.set_prepared_statement_cache_capacity(48);
    connection.execute_batch(
        "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 8388608",
    )?;
    Ok(connection)
}
