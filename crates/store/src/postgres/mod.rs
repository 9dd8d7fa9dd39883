//! A store in PostgreSQL, which processes on many machines share.
//!
//! - Writers take turns, as they do in SQLite: each first updates the one row of `sandcell_store`.
//!   So the same queries are right in both, and audit entries appear in the order of their ids.
//! - A process shows that it is alive by advisory locks on its connection. The server drops them
//!   when that closes or falls silent, and the process takes them again when it reconnects. So a
//!   lock says only whether others may take over. What stops a process that has been taken over is
//!   that each of its writes checks that the row still names it as the owner.
//! - Each write leaves its number in `commits`, so a process whose connection broke during a commit
//!   can find out how that ended, and do the work again only if it was lost.

mod address;
mod connection;
mod dialect;
mod schema;
mod session;
mod socket;
mod tls;

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Mutex};

pub(crate) use address::Address;
pub use address::is_url;
use connection::{Connection, visit_all};
use ring::digest::{SHA256, digest};
pub(crate) use schema::table_names;
use session::Session;

use crate::database::Survives;
use crate::error::{Error, Fault};
use crate::fork::{self, lock};
use crate::sql::{self, ToSql, Visit};

/// How many rows of a scan are fetched at a time.
const BATCH: usize = 128;

/// The keys of other connections' advisory locks. The server shows each in two halves.
const HELD_BY_OTHERS: &str = "
    SELECT (CAST(classid AS BIGINT) << 32) | CAST(objid AS BIGINT) FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 1 AND pid != pg_backend_pid()";

pub(crate) struct Database {
    address: Arc<Address>,
    /// The same for every URL that leads to this store.
    id: String,
    session: Mutex<Arc<Session>>,
}

impl Database {
    pub(crate) fn open(address: Address) -> Result<Self, Error> {
        let address = Arc::new(address);
        let open = || -> Result<_, Fault> {
            let session = Session::start(&address)?;
            Ok((session.open()?, Mutex::new(session)))
        };
        let (id, session) = open().map_err(|fault| fault.at(address.shown()))?;
        Ok(Self { address, id, session })
    }

    pub(crate) fn path(&self) -> &Path {
        self.address.shown()
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn is_busy(&self) -> bool {
        !self.session().is_ok_and(|session| !session.is_busy())
    }

    /// The microseconds by which the server's clock is ahead of this machine's.
    pub(crate) fn skew(&self) -> i64 {
        let _postponed = fork::postpone();
        lock(&self.session).skew()
    }

    pub(crate) fn transact<T>(
        &self,
        survives: Option<Survives>,
        work: impl FnMut(&sql::Transaction<'_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.session()?.transact(survives, work)
    }

    pub(crate) fn release(&self, owner: &str) {
        _ = self.session().map(|session| session.release(key(owner)));
    }

    /// The child of a fork starts a session of its own. It must not even drop its parent's, whose
    /// threads are gone and may have left anything locked.
    fn session(&self) -> Result<Arc<Session>, Fault> {
        let _postponed = fork::postpone();
        let mut session = lock(&self.session);
        if !session.process.is_current() {
            std::mem::forget(std::mem::replace(&mut *session, Session::start(&self.address)?));
        }
        Ok(Arc::clone(&session))
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let session = lock(&self.session);
        if !session.process.is_current() {
            std::mem::forget(Arc::clone(&session));
        }
    }
}

impl std::fmt::Debug for Database {
    fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.address.fmt(to)
    }
}

/// The server's side of a [`sql::Transaction`].
pub(crate) struct Transaction<'a> {
    connection: RefCell<&'a mut Connection>,
    session: &'a Session,
    held_by_others: OnceCell<HashSet<i64>>,
}

impl Transaction<'_> {
    pub(crate) fn send(&self, sql: &str, values: &[&dyn ToSql]) -> Result<(), Fault> {
        self.connection.borrow_mut().send(sql, values, |_| Ok(()))
    }

    pub(crate) fn count_changes(&self, sql: &str, values: &[&dyn ToSql]) -> Result<usize, Fault> {
        Ok(self.connection.borrow_mut().count_changes(sql, values)? as usize)
    }

    pub(crate) fn query(
        &self,
        sql: &str,
        values: &[&dyn ToSql],
        visit: Visit<'_>,
    ) -> Result<(), Fault> {
        let rows = self.connection.borrow_mut().query(sql, values)?;
        visit_all(rows, visit).map(drop)
    }

    pub(crate) fn scan(
        &self,
        sql: &str,
        values: &[&dyn ToSql],
        visit: Visit<'_>,
    ) -> Result<(), Fault> {
        self.send(&format!("DECLARE scan NO SCROLL CURSOR FOR {sql}"), values)?;
        loop {
            let rows = self.connection.borrow_mut().query_once(&format!("FETCH {BATCH} scan"))?;
            let is_last = rows.len() < BATCH;
            if visit_all(rows, visit)?.is_break() || is_last {
                return self.send("CLOSE scan", &[]);
            }
        }
    }

    pub(crate) fn skew(&self) -> i64 {
        self.session.skew()
    }

    pub(crate) fn hold(&self, owner: &str) {
        self.session.hold(key(owner));
    }

    /// The server is asked once in a transaction, since a list may have thousands of owners. That is
    /// late enough, because an owner takes its lock before it commits the row that names it.
    pub(crate) fn is_held(&self, owner: &str) -> Result<bool, Fault> {
        let key = key(owner);
        if self.session.holds(key) || self.session.awaits_others() {
            return Ok(true);
        }
        if self.held_by_others.get().is_none() {
            let rows = self.connection.borrow_mut().query(HELD_BY_OTHERS, &[])?;
            let keys = rows.iter().map(|row| row.try_get::<_, i64>(0));
            _ = self.held_by_others.set(keys.collect::<Result<_, _>>()?);
        }
        Ok(self.held_by_others.get().is_some_and(|keys| keys.contains(&key)))
    }
}

/// The key of an owner's advisory lock.
fn key(owner: &str) -> i64 {
    let hash = digest(&SHA256, owner.as_bytes());
    i64::from_be_bytes(*hash.as_ref().first_chunk().expect("a hash has 32 bytes"))
}
