//! A pool whose cells are a server's. One thread serves all of its connections.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustls::ClientConfig;
use sandcell_protocol as protocol;
use tokio::runtime::{self, Handle};
use tokio::sync::Notify;

use super::cell::RemoteCell;
use super::dial::{Address, Setback};
use super::upload::{Hashes, Upload};
use super::wire::{
    Hello, Opening, POOL_PATH, Refusal, Request, Response, SESSION_PATH, ToRelay, Welcome,
};
use super::{Hangup, Link};
use crate::cell::{self, Cell};
use crate::error::Step;
use crate::files::{Ledger, Spool};
use crate::poller::Poller;
use crate::pool::{Patience, Source, Wanted, closed};
use crate::{Error, Isolation, Limit, Limits, Result, text};

/// How long to go on following a busy server's hints.
const BUSY_PATIENCE: Duration = Duration::from_secs(60);
/// The pauses before further attempts to reach a server.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(400), Duration::from_millis(1500)];
/// A server may have to start a template, which imports the preloads.
const OPENING: Duration = Duration::from_secs(330);
/// Enough for a cell's message, and for the index of every file in a mount.
const MAX_HEAD: usize = 4 * cell::MAX_HEAD;
const POLL: Duration = Duration::from_millis(50);

/// A server for one connection.
pub struct Place {
    /// Its URL.
    pub url: String,
    /// The key that it takes.
    pub api_key: Option<String>,
    /// Dropped when the connection has ended.
    pub ticket: Box<dyn Send>,
}

/// Where a pool's servers are.
#[derive(Clone)]
pub(crate) enum Servers {
    /// A URL and a key.
    At(String, Option<String>),
    /// Asked for each connection, on a thread that may wait.
    Located(Arc<dyn Fn() -> Result<Place> + Send + Sync>),
}

impl std::fmt::Debug for Servers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Servers").finish_non_exhaustive()
    }
}

#[derive(Debug)]
pub(crate) struct Client {
    dialer: Dialer,
    welcome: OnceLock<Welcome>,
    hashes: Hashes,
    /// How many callers wait for a cell.
    opening: AtomicUsize,
}

#[derive(Debug)]
struct Dialer {
    servers: Servers,
    tls: OnceLock<Arc<ClientConfig>>,
    hello: Hello,
    runtime: Handle,
    stop: Arc<Notify>,
    links: Arc<(Mutex<Links>, Condvar)>,
}

/// An address, and the ticket that goes with it.
type Server = (Address, Box<dyn Send>);

/// The connections that are open.
#[derive(Debug, Default)]
struct Links {
    open: HashMap<u64, Hangup>,
    count: u64,
    closed: bool,
}

impl Client {
    pub(crate) fn start(servers: Servers, hello: Hello, patience: Patience<'_>) -> Result<Self> {
        let dialer = Dialer::new(servers, hello)?;
        let client =
            Self { dialer, welcome: OnceLock::new(), hashes: Hashes::default(), opening: 0.into() };
        if matches!(client.dialer.servers, Servers::At(..)) {
            client.welcome(patience).inspect_err(|_| client.close())?;
        }
        Ok(client)
    }

    fn welcome(&self, patience: Patience<'_>) -> Result<Welcome> {
        if let Some(welcome) = self.welcome.get() {
            return Ok(*welcome);
        }
        let bell = Arc::new(Poller::new().step("make a poller")?);
        let welcome = self.dialer.persist(patience, |server, patience| {
            let mut link =
                self.dialer.dial(server, POOL_PATH, &bell, &Limits::default(), patience)?;
            match response(&mut link, patience)? {
                Response::Welcome(welcome) => Ok(welcome),
                _ => Err(out_of_turn(&mut link)),
            }
        })?;
        Ok(*self.welcome.get_or_init(|| welcome))
    }

    /// Nothing runs before this is over, so it can be tried again at any point.
    fn attempt(
        &self,
        server: Server,
        wanted: &Wanted<'_>,
        patience: Patience<'_>,
    ) -> Result<Link, Setback> {
        let limits = wanted.policy.limits();
        let mounts = Upload::survey(wanted.policy, &self.hashes, patience).map_err(Setback::Own)?;
        let mut link = self.dialer.dial(server, SESSION_PATH, &wanted.poller, limits, patience)?;
        let opening = Opening {
            tools: wanted.open.tools.clone(),
            network: wanted.open.network,
            documents: wanted.open.documents.clone(),
            limits: Limit::ALL.map(|it| (it.name().into(), limits.get(it))).into(),
            mounts: mounts.iter().map(Upload::offer).collect(),
            has_files: !wanted.ledger.is_empty(),
        };
        link.send(&Request::Open(opening), Vec::new());
        // Each thing is sent at most once, so a server cannot keep this going.
        let (mut unsent, mut described) = (mounts.iter().enumerate(), None);
        let (mut welcomed, mut furnished) = (false, false);
        loop {
            let sent = match response(&mut link, patience)? {
                Response::Welcome(welcome) if !std::mem::replace(&mut welcomed, true) => {
                    self.welcome.get_or_init(|| welcome);
                    Some(Ok(()))
                }
                Response::Describe(index) => {
                    described = unsent.find(|(at, _)| *at == index).map(|(_, mount)| mount);
                    described.map(|mount| mount.describe(&mut link, patience))
                }
                Response::Missing(files) => {
                    described.take().map(|mount| mount.send(&files, &mut link, patience))
                }
                Response::Furnish if !std::mem::replace(&mut furnished, true) => {
                    Some(furnish(wanted.ledger, &mut link, patience))
                }
                Response::Ready => return Ok(link),
                _ => None,
            };
            match sent.ok_or_else(|| out_of_turn(&mut link))? {
                // The server may have said why before it hung up.
                Err(error) if error.kind() != ErrorKind::ConnectionAborted => {
                    return Err(setback(error));
                }
                _ => {}
            }
        }
    }
}

fn furnish(ledger: &Ledger, link: &mut Link, patience: Patience<'_>) -> io::Result<()> {
    let send = |parcel, body| link.stream(&ToRelay::Parcel(parcel), body, patience);
    ledger.pack(&Ledger::default(), send)?;
    link.send(&ToRelay::Furnished, Vec::new());
    Ok(())
}

fn response(link: &mut Link, patience: Patience<'_>) -> Result<Response, Setback> {
    match link.receive(patience).map_err(setback)?.0 {
        Response::Refused(refusal) => Err(Setback::Refused(refusal)),
        response => Ok(response),
    }
}

fn out_of_turn(link: &mut Link) -> Setback {
    Setback::refused(link.violation(protocol::Error::Malformed))
}

fn setback(error: io::Error) -> Setback {
    match error.kind() {
        ErrorKind::Interrupted => Setback::Own(Error::Interrupted),
        ErrorKind::ConnectionAborted => Setback::Unreachable(error.to_string()),
        _ => Setback::Own(Error::System { step: "send files to the server", source: error }),
    }
}

impl Source for Client {
    fn isolation(&self, patience: Patience<'_>) -> Result<Isolation> {
        Ok(self.welcome(patience)?.isolation)
    }

    fn protections(&self) -> Result<(i32, bool)> {
        Ok(self.welcome(&mut || true)?.protections)
    }

    fn usage(&self) -> (usize, usize, usize) {
        (0, self.dialer.links.0.lock().open.len(), self.opening.load(Relaxed))
    }

    fn open(
        &self,
        wanted: Wanted<'_>,
        spool: &Arc<Spool>,
        patience: Option<Patience<'_>>,
    ) -> Result<Option<Box<dyn Cell>>> {
        let Some(patience) = patience else { return Ok(None) };
        self.opening.fetch_add(1, Relaxed);
        let link = self
            .dialer
            .persist(patience, |server, patience| self.attempt(server, &wanted, patience));
        self.opening.fetch_sub(1, Relaxed);
        Ok(Some(Box::new(RemoteCell::new(link?, spool.clone(), *wanted.policy.limits()))))
    }

    fn close(&self) {
        self.dialer.close();
    }
}

impl Dialer {
    fn new(servers: Servers, hello: Hello) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let (runtime, stop) = (runtime.step("start a thread")?, Arc::new(Notify::new()));
        let (handle, stopped) = (runtime.handle().clone(), stop.clone());
        let serve = move || {
            runtime.block_on(stopped.notified());
            // A look-up of the server's name may hang.
            runtime.shutdown_background();
        };
        std::thread::Builder::new()
            .name("sandcell-net".into())
            .spawn(serve)
            .step("start a thread")?;
        Ok(Self {
            servers,
            tls: OnceLock::new(),
            hello,
            runtime: handle,
            stop,
            links: Arc::default(),
        })
    }

    /// Makes attempts for as long as another may do better.
    fn persist<T>(
        &self,
        patience: Patience<'_>,
        mut attempt: impl FnMut(Server, Patience<'_>) -> Result<T, Setback>,
    ) -> Result<T> {
        let (mut pauses, mut first_hint) = (PAUSES.into_iter(), None);
        loop {
            self.check_open()?;
            let Place { url, api_key, ticket } = match self.servers.clone() {
                Servers::At(url, api_key) => Place { url, api_key, ticket: Box::new(()) },
                Servers::Located(locate) => locate()?,
            };
            let address = Address::parse(&url, api_key.as_deref(), &self.tls)?;
            let name = address.to_string();
            let failed = match attempt((address, ticket), patience) {
                Ok(done) => return Ok(done),
                Err(failed) => failed,
            };
            self.check_open()?;
            let words =
                |what, why: &str| format!("the server at {name} {what}: {}", text::clip(why, 5000));
            let pause = match failed {
                Setback::Own(error) => return Err(error),
                Setback::Unreachable(why) => {
                    pauses.next().ok_or_else(|| Error::Server(words("cannot be reached", &why)))?
                }
                Setback::Refused(Refusal::Busy(why, hint)) => {
                    let waited = first_hint.get_or_insert_with(Instant::now).elapsed();
                    if hint > BUSY_PATIENCE.saturating_sub(waited) {
                        return Err(Error::Server(words("is busy", &why)));
                    }
                    hint.max(PAUSES[0])
                }
                Setback::Refused(Refusal::Policy(why)) => {
                    return Err(Error::Policy(words("cannot be used", &why)));
                }
                Setback::Refused(Refusal::Isolation(why)) => {
                    return Err(Error::Isolation(words("cannot be used", &why)));
                }
                Setback::Refused(Refusal::Template(why)) => {
                    return Err(Error::Template(words("cannot be used", &why)));
                }
                Setback::Refused(Refusal::Other(why)) => {
                    return Err(Error::Server(words("cannot be used", &why)));
                }
            };
            // Clients that were refused together should not come back together.
            let jitter = 1.0 + (RandomState::new().hash_one(()) % 256) as f64 / 512.0;
            let until = Instant::now() + pause.mul_f64(jitter);
            while Instant::now() < until && self.check_open().is_ok() {
                std::thread::sleep(POLL);
                patience().then_some(()).ok_or(Error::Interrupted)?;
            }
        }
    }

    fn check_open(&self) -> Result<()> {
        if self.links.0.lock().closed { Err(closed()) } else { Ok(()) }
    }

    /// A link on which `Hello` has been said.
    fn dial(
        &self,
        (address, ticket): Server,
        path: &'static str,
        bell: &Arc<Poller>,
        limits: &Limits,
        patience: Patience<'_>,
    ) -> Result<Link, Setback> {
        let (tell, told) = mpsc::channel();
        let dialing = self.runtime.spawn(async move { drop(tell.send(address.dial(path).await)) });
        let socket = loop {
            match told.recv_timeout(POLL) {
                Ok(socket) => break socket?,
                Err(RecvTimeoutError::Timeout) if patience() => {}
                Err(_) => {
                    dialing.abort();
                    return Err(Setback::Own(Error::Interrupted));
                }
            }
        };
        let mut link = Link::ringing(bell.clone(), MAX_HEAD, cell::max_body(limits));
        let (mut links, all) = (self.links.0.lock(), self.links.clone());
        if links.closed {
            return Err(Setback::Own(closed()));
        }
        links.count += 1;
        let (id, carry) = (links.count, link.carry(socket));
        links.open.insert(id, link.hangup());
        link.send(&Request::Hello(self.hello.clone()), Vec::new());
        link.allow(OPENING);
        self.runtime.spawn(async move {
            carry.await;
            all.0.lock().open.remove(&id);
            all.1.notify_all();
            tokio::task::spawn_blocking(move || drop(ticket));
        });
        Ok(link)
    }

    /// Waits until the server has been told, or that has been given up.
    fn close(&self) {
        let (links, changed) = &*self.links;
        let mut links = links.lock();
        links.closed = true;
        links.open.values().for_each(|link| link.cut("the pool was closed"));
        changed.wait_while_for(&mut links, |links| !links.open.is_empty(), Duration::from_secs(3));
        self.stop.notify_one();
    }
}
