//! Statements on one connection. Many may be on their way at once, and no wait is endless.

use std::collections::{HashMap, VecDeque};
use std::ops::ControlFlow;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::{Duration, Instant};

use rusqlite::types::Value;
use tokio_postgres::Statement;

use super::Address;
use super::dialect::{Datum, translate};
use super::socket::{self, Channel};
use crate::error::Fault;
use crate::fork::lock;
use crate::sql::{Row, ToSql, Visit, params};

/// The most bytes that are sent before their replies are read. A short statement counts for more.
const MOST_IN_FLIGHT: usize = 8 << 20;
const STATEMENT_COST: usize = 4 << 10;
/// The bytes that even a slow network carries in a second.
const SLOWEST_RATE: usize = 256 << 10;
/// However busy the server says that it is, one statement gets no longer than this.
const LONGEST_STATEMENT: Duration = Duration::from_secs(300);

type Reply = Pin<Box<dyn Future<Output = Result<(), Fault>> + Send>>;

/// The server's process for a connection. Its start tells it from a later one with the same id.
#[derive(Debug, Clone, Copy)]
pub(super) struct Backend {
    pub process: i64,
    pub started: i64,
}

/// Picks a [`Backend`] from `pg_stat_activity`.
pub(super) const IS_BACKEND: &str =
    "pid = ?1 AND CAST(extract(epoch FROM backend_start) * 1000000 AS BIGINT) = ?2";

pub(super) struct Connection {
    /// The replies that have yet to be read, oldest first.
    unread: VecDeque<Reply>,
    in_flight: usize,
    statements: HashMap<String, Statement>,
    channel: Channel,
    address: Arc<Address>,
    host: usize,
    /// Once this is set, the server is asked about it whenever it has been silent for long.
    pub backend: Option<Backend>,
}

impl Connection {
    /// `watcher` is woken when the connection has ended.
    pub(super) fn open(
        address: &Arc<Address>,
        host: usize,
        timeout: Duration,
        watcher: Option<Thread>,
    ) -> Result<Self, Fault> {
        Ok(Self {
            channel: socket::open(address, host, timeout, watcher)?,
            address: Arc::clone(address),
            host,
            unread: VecDeque::new(),
            in_flight: 0,
            statements: HashMap::new(),
            backend: None,
        })
    }

    /// Sends statements that have no parameters, and does not wait.
    pub(super) fn send_text(&mut self, sql: impl AsRef<str> + Send + Sync + 'static) {
        let client = Arc::clone(&self.channel.client);
        self.start(async move { Ok(client.batch_execute(sql.as_ref()).await?) });
    }

    /// Sends a statement, and does not wait. `check` gets its rows when the reply is read.
    pub(super) fn send(
        &mut self,
        sql: &str,
        values: &[&dyn ToSql],
        check: impl FnOnce(&[tokio_postgres::Row]) -> Result<(), Fault> + Send + 'static,
    ) -> Result<(), Fault> {
        let (statement, values) = self.prepare(sql, values)?;
        let client = Arc::clone(&self.channel.client);
        self.start(async move { check(&client.query(&statement, &borrowed(&values)).await?) });
        if self.in_flight > MOST_IN_FLIGHT { self.finish() } else { Ok(()) }
    }

    /// Waits for all that has been sent, up to the first failure.
    pub(super) fn finish(&mut self) -> Result<(), Fault> {
        self.in_flight = 0;
        std::mem::take(&mut self.unread).into_iter().try_for_each(|reply| self.wait(reply))
    }

    /// Waits a little for all that has been sent. What is left is read with the next statement.
    pub(super) fn finish_within(&mut self, limit: Duration) -> Result<(), Fault> {
        while let Some(reply) = self.unread.front_mut()
            && let Some(result) = block_on(reply.as_mut(), limit)
        {
            self.unread.pop_front();
            result?;
        }
        Ok(())
    }

    /// Ignores the replies to all that has been sent.
    pub(super) fn forget_replies(&mut self) {
        self.unread.clear();
        self.in_flight = 0;
    }

    pub(super) fn count_changes(&mut self, sql: &str, values: &[&dyn ToSql]) -> Result<u64, Fault> {
        let (statement, values) = self.prepare(sql, values)?;
        let client = Arc::clone(&self.channel.client);
        self.ask(client.execute(&statement, &borrowed(&values)))
    }

    pub(super) fn query(
        &mut self,
        sql: &str,
        values: &[&dyn ToSql],
    ) -> Result<Vec<tokio_postgres::Row>, Fault> {
        let (statement, values) = self.prepare(sql, values)?;
        let client = Arc::clone(&self.channel.client);
        self.ask(client.query(&statement, &borrowed(&values)))
    }

    /// Runs a query without preparing it, which saves a round trip if it is used only once.
    pub(super) fn query_once(&mut self, sql: &str) -> Result<Vec<tokio_postgres::Row>, Fault> {
        let client = Arc::clone(&self.channel.client);
        self.ask(client.query_typed(sql, &[]))
    }

    fn prepare(
        &mut self,
        sql: &str,
        values: &[&dyn ToSql],
    ) -> Result<(Statement, Vec<Datum>), Fault> {
        if !self.statements.contains_key(sql) {
            let client = Arc::clone(&self.channel.client);
            let statement = self.ask(client.prepare(&translate(sql)))?;
            self.statements.insert(sql.into(), statement);
        }
        let values: Vec<_> = values.iter().map(|it| Datum::of(*it)).collect::<Result<_, _>>()?;
        let size = values.iter().map(Datum::size).sum::<usize>();
        self.in_flight += size + STATEMENT_COST;
        // The server counts the time in which it receives a statement as idle.
        if size > SLOWEST_RATE {
            let seconds = self.address.timeout.as_secs() + (size / SLOWEST_RATE) as u64;
            self.send_text(format!("SET LOCAL idle_in_transaction_session_timeout = '{seconds}s'"));
        }
        Ok((self.statements[sql].clone(), values))
    }

    /// The client sends a request when its future is first polled.
    fn start(&mut self, request: impl Future<Output = Result<(), Fault>> + Send + 'static) {
        let mut reply: Reply = Box::pin(request);
        if let Poll::Ready(result) = reply.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            reply = Box::pin(std::future::ready(result));
        }
        self.unread.push_back(reply);
    }

    /// Sends a request behind those on their way, so that all take one round trip.
    fn ask<T>(
        &mut self,
        request: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Fault> {
        let mut request = pin!(async { Ok(request.await?) });
        let polled = request.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        self.finish()?;
        match polled {
            Poll::Ready(result) => result,
            Poll::Pending => self.wait(request),
        }
    }

    fn wait<T>(&self, reply: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let (mut reply, patience, began) = (pin!(reply), self.address.timeout / 2, Instant::now());
        let silence = || lock(&self.channel.last_used).elapsed().min(began.elapsed());
        let mut limit = patience;
        loop {
            if let Some(result) = block_on(reply.as_mut(), limit) {
                return result;
            }
            limit = patience.saturating_sub(silence());
            if limit.is_zero() {
                let is_working =
                    silence() < LONGEST_STATEMENT && self.is_working().unwrap_or(false);
                if !is_working && silence() >= patience {
                    return Err(Fault::Unreachable("the server has stopped answering".into()));
                }
                limit = patience;
            }
        }
    }

    /// Silence may mean a long statement or a broken network, so this asks on a new connection.
    ///
    /// It also ends the connection of any process that has been cut off in the middle of a
    /// statement and keeps this one waiting, since none of the server's own timeouts covers that.
    fn is_working(&self) -> Result<bool, Fault> {
        let Some(Backend { process, started }) = self.backend else { return Ok(false) };
        let mut probe = Self::open(&self.address, self.host, self.address.timeout / 2, None)?;
        let sql = format!(
            "SELECT 1 FROM pg_stat_activity WHERE {IS_BACKEND}
             AND state = 'active' AND wait_event_type IS DISTINCT FROM 'Client'"
        );
        let is_working = !probe.query(&sql, params![process, started])?.is_empty();
        let sql = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                   WHERE pid = ANY (pg_blocking_pids(?)) AND usename = current_user
                       AND application_name = current_setting('application_name')
                       AND state = 'active' AND wait_event_type = 'Client'
                       AND query_start < now() - CAST(? AS INTEGER) * interval '1 second'";
        if is_working {
            _ = probe.query(sql, params![process, self.address.timeout.as_secs() as i64]);
        }
        Ok(is_working)
    }
}

/// Hands rows to `visit` until it breaks off.
pub(super) fn visit_all(
    rows: Vec<tokio_postgres::Row>,
    visit: Visit<'_>,
) -> Result<ControlFlow<()>, Fault> {
    for row in rows {
        let values = (0..row.len()).map(|index| row.try_get(index).map(|Datum(value)| value));
        let values: Vec<Value> = values.collect::<Result<_, _>>()?;
        if visit(&Row::Postgres(row.columns(), &values))?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

fn borrowed(values: &[Datum]) -> Vec<&(dyn tokio_postgres::types::ToSql + Sync)> {
    values.iter().map(|value| value as _).collect()
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Gives the future's result, unless that takes longer than `limit`.
fn block_on<F: Future + ?Sized>(mut future: Pin<&mut F>, limit: Duration) -> Option<F::Output> {
    let (waker, began) = (Waker::from(Arc::new(Unpark(std::thread::current()))), Instant::now());
    loop {
        if let Poll::Ready(result) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(result);
        }
        std::thread::park_timeout(limit.checked_sub(began.elapsed())?);
    }
}
