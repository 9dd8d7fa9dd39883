//! One process's use of a server: its connection, its locks, and coming back after a break.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread::Thread;
use std::time::{Duration, Instant, SystemTime};

use sandcell_backend::Owner;

use super::connection::{Backend, Connection, IS_BACKEND};
use super::{Address, Transaction, schema};
use crate::database::Survives;
use crate::error::Fault;
use crate::fork::lock;
use crate::sql::{self, params};
use crate::{new_id, timestamp};

/// The time between attempts to connect again.
const PAUSE: Duration = Duration::from_millis(50);
/// What other processes are allowed for logging in, when all do so at once.
const TIME_TO_LOG_IN: Duration = Duration::from_secs(1);
/// A lock may be released on an event loop, which must not wait long for the server to confirm it.
const LONGEST_RELEASE: Duration = Duration::from_millis(100);
/// A clock that is within this many microseconds of the server's is left as it is.
const CLOSE_ENOUGH: i64 = 2_000_000;

/// Takes the turn to write, and notes which of this writer's transactions is its latest.
const BEGIN_WRITING: &str = "
    WITH noted AS (
        INSERT INTO commits VALUES (?, ?, now())
        ON CONFLICT (writer) DO UPDATE SET number = excluded.number, time = excluded.time)
    UPDATE sandcell_store SET change = change + 1 RETURNING version";

pub(super) struct Session {
    pub process: Owner,
    address: Arc<Address>,
    /// Names this session in the table `commits`.
    writer: String,
    state: Mutex<State>,
    /// The keys of the locks that this process means to hold.
    wanted: Mutex<HashSet<i64>>,
    /// The microseconds by which the server's clock is ahead of ours.
    skew: AtomicI64,
    /// When the other processes will have had time to come back after the latest outage.
    others_are_back: Mutex<Instant>,
    heartbeat: Thread,
}

#[derive(Default)]
struct State {
    connection: Option<Connection>,
    /// The keys of the locks that the connection has been told to take.
    taken: HashSet<i64>,
    /// That of the latest connection, even if it has broken.
    backend: Option<Backend>,
    outage: Option<Outage>,
    writes: i64,
}

/// A series of failures to reach the server.
struct Outage {
    first: Instant,
    last: Instant,
    why: String,
}

impl Outage {
    /// How long a process that holds locks waits before it next tries to take them again.
    fn pause(&self, longest: Duration) -> Duration {
        ((self.last - self.first) / 10).clamp(PAUSE, longest)
    }
}

impl Session {
    /// It connects when it is first used.
    pub(super) fn start(address: &Arc<Address>) -> Result<Arc<Self>, Fault> {
        let (give, given) = mpsc::channel();
        let thread = std::thread::Builder::new().name("sandcell-locks".into());
        let thread = thread.spawn(move || given.recv().map(keep_alive))?;
        let session = Arc::new(Self {
            process: Owner::current(),
            address: Arc::clone(address),
            writer: new_id(),
            state: Mutex::default(),
            wanted: Mutex::default(),
            skew: AtomicI64::new(0),
            others_are_back: Mutex::new(Instant::now()),
            heartbeat: thread.thread().clone(),
        });
        _ = give.send(Arc::downgrade(&session));
        Ok(session)
    }

    /// Connects, creates the tables if need be, and gives the store's id. It tries only once.
    pub(super) fn open(&self) -> Result<String, Fault> {
        schema::open(self.connected(&mut lock(&self.state))?, &self.address)
    }

    pub(super) fn skew(&self) -> i64 {
        self.skew.load(Relaxed)
    }

    pub(super) fn is_busy(&self) -> bool {
        !self.state.try_lock().is_ok_and(|state| state.outage.is_none())
    }

    /// The lock is taken just before the transaction under way commits.
    pub(super) fn hold(&self, key: i64) {
        lock(&self.wanted).insert(key);
    }

    pub(super) fn holds(&self, key: i64) -> bool {
        lock(&self.wanted).contains(&key)
    }

    /// A restart drops every lock, so the first process to come back must not take the rest for dead.
    pub(super) fn awaits_others(&self) -> bool {
        Instant::now() < *lock(&self.others_are_back)
    }

    pub(super) fn release(&self, key: i64) {
        if !lock(&self.wanted).remove(&key) {
            return;
        }
        let Ok(mut state) = self.state.try_lock() else { return self.heartbeat.unpark() };
        self.update_locks(&mut state);
        if state.connection.as_mut().is_some_and(|it| it.finish_within(LONGEST_RELEASE).is_err()) {
            state.connection = None;
            self.heartbeat.unpark();
        }
    }

    /// Does `work` in a transaction, which only reads unless it is told what it `survives`. If the
    /// connection breaks before that has committed, it is done again on a new one.
    pub(super) fn transact<T>(
        &self,
        survives: Option<Survives>,
        mut work: impl FnMut(&sql::Transaction<'_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (asked, timeout) = (Instant::now(), self.address.timeout);
        let (mut state, mut unconfirmed) = (lock(&self.state), None);
        loop {
            // Threads that have queued behind a failure do not each wait for it again.
            if let Some(Outage { first, last, why }) = &state.outage
                && *last > asked
                && *last - *first >= timeout
            {
                let doubt = "; its last write may have been recorded all the same";
                let doubt = if unconfirmed.is_some() { doubt } else { "" };
                return Err(Fault::Unreachable(format!("{why}{doubt}")));
            }
            let began = Instant::now();
            match self.attempt(&mut state, survives, &mut work, &mut unconfirmed) {
                Err(Fault::Unreachable(why)) => self.note_failure(&mut state, began, why),
                result => {
                    state.outage = None;
                    // A failure at the commit leaves it unknown which locks were taken.
                    state.connection.take_if(|_| unconfirmed.is_some());
                    if let (Err(_), Some(connection)) = (&result, &mut state.connection) {
                        connection.forget_replies();
                        connection.send_text("ROLLBACK");
                    }
                    return result;
                }
            }
            std::thread::sleep(PAUSE);
        }
    }

    /// `unconfirmed` has the result of a transaction while it is not known whether that committed.
    fn attempt<T>(
        &self,
        state: &mut State,
        survives: Option<Survives>,
        work: &mut impl FnMut(&sql::Transaction<'_>) -> Result<T, Fault>,
        unconfirmed: &mut Option<T>,
    ) -> Result<T, Fault> {
        if unconfirmed.is_some() {
            let has_committed = self.has_committed(state)?;
            if let Some(value) = unconfirmed.take().filter(|_| has_committed) {
                return Ok(value);
            }
        }
        state.writes += i64::from(survives.is_some());
        let (number, address) = (state.writes, Arc::clone(&self.address));
        let connection = self.connected(state)?;
        // A later release may have migrated the tables since they were opened.
        let check = move |found: &[_]| schema::check_version(found, &address);
        if let Some(survives) = survives {
            connection.send_text(match survives {
                Survives::Little => "BEGIN; SET LOCAL synchronous_commit = off",
                Survives::ProcessDeath | Survives::PowerLoss => "BEGIN",
            });
            connection.send(BEGIN_WRITING, params![self.writer, number], check)?;
            if number == 1 {
                connection.send_text("DELETE FROM commits WHERE time < now() - interval '1 day'");
            }
        } else {
            connection.send_text("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
            connection.send("SELECT version FROM sandcell_store", &[], check)?;
        }
        let (connection, held_by_others) = (RefCell::new(connection), OnceCell::new());
        let transaction = Transaction { connection, session: self, held_by_others };
        let value = work(&sql::Transaction::Postgres(transaction))?;
        // The commit is sent only once the turn to write is known to be ours, which
        // `has_committed` relies on.
        self.connected(state)?.finish()?;
        if survives.is_none() {
            self.connected(state)?.send_text("COMMIT");
            return Ok(value);
        }
        self.update_locks(state);
        *unconfirmed = Some(value);
        let connection = self.connected(state)?;
        connection.send_text("COMMIT");
        connection.finish()?;
        Ok(unconfirmed.take().expect("it has just been set"))
    }

    /// Whether the latest write committed. Whoever gets the turn to write knows that it has ended.
    fn has_committed(&self, state: &mut State) -> Result<bool, Fault> {
        let number = state.writes;
        let connection = self.connected(state)?;
        // This writes, so its own commit makes sure that the earlier one is on the disk.
        connection.send_text("UPDATE sandcell_store SET change = change + 1");
        let sql = "SELECT 1 FROM commits WHERE writer = ? AND number = ?";
        Ok(!connection.query(sql, params![self.writer, number])?.is_empty())
    }

    /// An attempt that `began` soon after the last failure belongs to the same outage, however long
    /// it took. Otherwise slow failures, as with several silent hosts, would be retried for ever.
    fn note_failure(&self, state: &mut State, began: Instant, why: String) {
        let last = Instant::now();
        let earlier = state.outage.take().filter(|it| began - it.last < self.address.timeout);
        state.outage = Some(Outage { first: earlier.map_or(last, |it| it.first), last, why });
        state.connection = None;
    }

    /// Sends whatever makes the connection's locks those that are wanted. They are shared locks, so
    /// that taking one never waits for a process that has been cut off.
    fn update_locks(&self, state: &mut State) {
        let (wanted, Some(connection)) = (lock(&self.wanted), &mut state.connection) else {
            return;
        };
        let changes = [
            ("pg_advisory_lock_shared", wanted.difference(&state.taken)),
            ("pg_advisory_unlock_shared", state.taken.difference(&wanted)),
        ];
        for (function, keys) in changes {
            let keys = keys.map(i64::to_string).collect::<Vec<_>>().join(",");
            if !keys.is_empty() {
                let keys = format!("unnest(CAST('{{{keys}}}' AS BIGINT[]))");
                connection.send_text(format!("SELECT {function}(key) FROM {keys} AS key"));
            }
        }
        state.taken.clone_from(&wanted);
    }

    fn connected<'a>(&self, state: &'a mut State) -> Result<&'a mut Connection, Fault> {
        if state.connection.is_none() {
            let mut found = self.connect(0);
            for host in 1..self.address.hosts.len() {
                found = found.or_else(|_| self.connect(host));
            }
            let mut connection = found?;
            // The server may not know yet that the last connection has broken, and keep its locks.
            if let Some(Backend { process, started }) = state.backend {
                let sql = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE";
                connection.query(&format!("{sql} {IS_BACKEND}"), params![process, started])?;
            }
            // A single failure is only this connection's, since the next attempt has succeeded.
            if let Some(outage) = state.outage.as_ref().filter(|it| it.last > it.first) {
                let wait = outage.pause(self.address.timeout / 4) + TIME_TO_LOG_IN;
                *lock(&self.others_are_back) = Instant::now() + wait;
            }
            (state.backend, state.connection) = (connection.backend, Some(connection));
            state.taken.clear();
            self.update_locks(state);
        }
        Ok(state.connection.as_mut().expect("it has just been set"))
    }

    fn connect(&self, host: usize) -> Result<Connection, Fault> {
        let (timeout, watcher) = (self.address.timeout, Some(self.heartbeat.clone()));
        let mut connection = Connection::open(&self.address, host, timeout, watcher)?;
        let sql = "SELECT pid, CAST(extract(epoch FROM backend_start) * 1000000 AS BIGINT),
                       CAST(current_setting('server_version_num') AS INTEGER) >= 140000,
                       current_setting('transaction_read_only') = 'off'
                   FROM pg_stat_activity WHERE pid = pg_backend_pid()";
        let found = connection.query_once(sql)?;
        let found = found.first().ok_or_else(|| Fault::damaged("the server hides its sessions"))?;
        if !found.try_get::<_, bool>(2)? {
            return Err(std::io::Error::other("it needs PostgreSQL 14 or later").into());
        }
        if self.address.must_write && !found.try_get::<_, bool>(3)? {
            return Err(Fault::Unreachable("the server only reads".into()));
        }
        // The idle timeouts are what take the locks and the turn to write from a process that has
        // been cut off. LZ4, where the server has it, compresses payloads faster than its default.
        let (idle, choose_schema) = (timeout.as_millis(), schema::CHOOSE);
        connection.send_text(format!(
            "SET idle_session_timeout = {idle}; SET idle_in_transaction_session_timeout = {};
             SET lock_timeout = '30s'; SET jit = off;
             SET default_transaction_isolation = 'read committed';
             SELECT set_config('synchronous_commit', 'on', false)
             WHERE current_setting('synchronous_commit') = 'off';
             SELECT set_config(name, 'lz4', false) FROM pg_settings
             WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals);
             {choose_schema}",
            idle / 2
        ));
        self.read_clock(&mut connection)?;
        let (process, started) = (found.try_get::<_, i32>(0)?.into(), found.try_get(1)?);
        connection.backend = Some(Backend { process, started });
        Ok(connection)
    }

    fn read_clock(&self, connection: &mut Connection) -> Result<(), Fault> {
        let sql = "SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT)";
        let before = timestamp(SystemTime::now());
        let theirs: i64 = connection.query_once(sql)?[0].try_get(0)?;
        let skew = theirs - theirs.clamp(before, timestamp(SystemTime::now()).max(before));
        self.skew.store(if skew.abs() < CLOSE_ENOUGH { 0 } else { skew }, Relaxed);
        Ok(())
    }

    /// Shows the server that this process is alive, and gives the time until it should again.
    fn beat(&self) -> Duration {
        let (mut state, usual) = (lock(&self.state), self.address.timeout / 4);
        if state.connection.is_none() && lock(&self.wanted).is_empty() {
            return usual;
        }
        self.update_locks(&mut state);
        let began = Instant::now();
        match self.connected(&mut state).and_then(|connection| self.read_clock(connection)) {
            Ok(()) => {
                state.outage = None;
                usual
            }
            Err(Fault::Unreachable(why)) => {
                self.note_failure(&mut state, began, why);
                state.outage.as_ref().map_or(PAUSE, |outage| outage.pause(usual))
            }
            Err(_) => {
                state.connection = None;
                usual
            }
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.heartbeat.unpark();
    }
}

fn keep_alive(session: Weak<Session>) {
    let mut pause = session.upgrade().map(|session| session.address.timeout / 4);
    while let Some(duration) = pause {
        std::thread::park_timeout(duration);
        pause = session.upgrade().map(|session| session.beat());
    }
}
