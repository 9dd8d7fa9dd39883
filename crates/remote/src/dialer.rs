//! Makes a pool's connections, tries again after failures, and serves all the sockets on one
//! thread.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustls::ClientConfig;
use sandcell_backend::{CancelCheck, Context, Error, Limits, Poller, Result, clip, pool_closed};
use tokio::runtime::{self, Handle};
use tokio::sync::Notify;

use crate::address::{Address, AttemptError};
use crate::container::{Container, ContainerOptions};
use crate::wire::{Hello, Refusal, Request};
use crate::{Hangup, Link};

/// How long to keep trying a server that says that it is busy.
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);
/// The pauses before further attempts to reach a server.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(400), Duration::from_millis(1500)];
/// How long a server may take to open a cell. It may first have to start a template, which imports
/// the preloads.
pub(crate) const OPEN_TIMEOUT: Duration = Duration::from_secs(330);
/// The largest head of a frame from a server. It fits a cell's message, or the index of every file
/// in a mount.
const MAX_HEAD: usize = 4 * sandcell_backend::MAX_HEAD;
pub(crate) const POLL: Duration = Duration::from_millis(50);

/// The server to use for one connection.
pub struct ServerLocation {
    /// Its URL.
    pub url: String,
    /// The key that it takes.
    pub api_key: Option<String>,
    /// Any value, which is dropped when the connection has ended. It can hold a reservation on the
    /// server.
    pub ticket: Box<dyn Send>,
}

/// Where a pool's servers are.
#[derive(Clone)]
pub enum Servers {
    /// A URL and a key.
    At(String, Option<String>),
    /// A function that is called for each connection. It may block.
    Located(Arc<dyn Fn() -> Result<ServerLocation> + Send + Sync>),
    /// A container that the pool starts.
    InContainer(ContainerOptions),
}

impl std::fmt::Debug for Servers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Servers").finish_non_exhaustive()
    }
}

#[derive(Debug)]
pub(crate) struct Dialer {
    servers: Servers,
    /// It is started only for [`Servers::InContainer`].
    container: Container,
    tls: OnceLock<Arc<ClientConfig>>,
    hello: Hello,
    runtime: Handle,
    stop: Arc<Notify>,
    links: Arc<(Mutex<Links>, Condvar)>,
}

/// An address, and the ticket that goes with it.
pub(crate) type Server = (Address, Box<dyn Send>);

/// The connections that are open.
#[derive(Debug, Default)]
struct Links {
    open: HashMap<u64, Hangup>,
    count: u64,
    closed: bool,
}

impl Dialer {
    pub(crate) fn new(servers: Servers, hello: Hello) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let (runtime, stop) = (runtime.context("start a thread")?, Arc::new(Notify::new()));
        let (handle, stopped) = (runtime.handle().clone(), stop.clone());
        let serve = move || {
            runtime.block_on(stopped.notified());
            // Do not wait for the runtime's tasks, since a look-up of the server's name may hang.
            runtime.shutdown_background();
        };
        std::thread::Builder::new()
            .name("sandcell-net".into())
            .spawn(serve)
            .context("start a thread")?;
        let links = Arc::<(Mutex<Links>, Condvar)>::default();
        let all = links.clone();
        let cut_all = move |why: &str| all.0.lock().open.values().for_each(|link| link.cut(why));
        Ok(Self {
            servers,
            container: Container::new(handle.clone(), Arc::new(cut_all)),
            tls: OnceLock::new(),
            hello,
            runtime: handle,
            stop,
            links,
        })
    }

    /// Calls `attempt` until it succeeds, fails in a way that trying again cannot mend, or has been
    /// tried enough.
    pub(crate) fn with_retries<T>(
        &self,
        keep_waiting: CancelCheck<'_>,
        mut attempt: impl FnMut(Server, CancelCheck<'_>) -> Result<T, AttemptError>,
    ) -> Result<T> {
        let (mut pauses, mut first_hint) = (PAUSES.into_iter(), None);
        loop {
            self.check_open()?;
            let (address, ticket) = self.next_server(keep_waiting)?;
            let name = address.to_string();
            let failed = match attempt((address, ticket), keep_waiting) {
                Ok(done) => return Ok(done),
                Err(failed) => failed,
            };
            self.check_open()?;
            let words = |what, why: &str| format!("{name} {what}: {}", clip(why, 5000));
            let pause = match failed {
                AttemptError::Own(error) => return Err(error),
                AttemptError::Unreachable(why) => {
                    pauses.next().ok_or_else(|| Error::Server(words("cannot be reached", &why)))?
                }
                AttemptError::Refused(Refusal::Busy(why, hint)) => {
                    let waited = first_hint.get_or_insert_with(Instant::now).elapsed();
                    if hint > BUSY_TIMEOUT.saturating_sub(waited) {
                        return Err(Error::Server(words("is busy", &why)));
                    }
                    hint.max(PAUSES[0])
                }
                AttemptError::Refused(Refusal::Template(why))
                    if let Servers::InContainer(options) = &self.servers =>
                {
                    return Err(options.template_error(&why));
                }
                AttemptError::Refused(refusal) => return Err(refusal.into_error(&name)),
            };
            // Clients that were refused together should not come back together.
            let jitter = 1.0 + (RandomState::new().hash_one(()) % 256) as f64 / 512.0;
            let until = Instant::now() + pause.mul_f64(jitter);
            while Instant::now() < until && self.check_open().is_ok() {
                std::thread::sleep(POLL);
                keep_waiting().then_some(()).ok_or(Error::Interrupted)?;
            }
        }
    }

    fn next_server(&self, keep_waiting: CancelCheck<'_>) -> Result<Server> {
        let ServerLocation { url, api_key, ticket } = match &self.servers {
            Servers::At(url, api_key) => {
                ServerLocation { url: url.clone(), api_key: api_key.clone(), ticket: Box::new(()) }
            }
            Servers::Located(locate) => locate()?,
            Servers::InContainer(options) => {
                let mut is_wanted = || self.check_open().is_ok() && keep_waiting();
                let opener = self.container.opener(options, &mut is_wanted);
                self.check_open()?;
                return Ok((Address::in_container(&options.image, opener?), Box::new(())));
            }
        };
        Ok((Address::parse(&url, api_key.as_deref(), &self.tls)?, ticket))
    }

    pub(crate) fn open_links(&self) -> usize {
        self.links.0.lock().open.len()
    }

    fn check_open(&self) -> Result<()> {
        if self.links.0.lock().closed { Err(pool_closed()) } else { Ok(()) }
    }

    /// Connects to a server and sends `Hello`. Also returns whether the server is old.
    pub(crate) fn dial(
        &self,
        (address, ticket): Server,
        path: &'static str,
        poller: &Arc<Poller>,
        limits: &Limits,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<(Link, bool), AttemptError> {
        let (tell, told) = mpsc::channel();
        let dialing = self.runtime.spawn(async move { drop(tell.send(address.dial(path).await)) });
        let (socket, is_old) = loop {
            match told.recv_timeout(POLL) {
                Ok(socket) => break socket?,
                Err(RecvTimeoutError::Timeout) if keep_waiting() => {}
                Err(_) => {
                    dialing.abort();
                    return Err(AttemptError::Own(Error::Interrupted));
                }
            }
        };
        let mut link =
            Link::with_poller(poller.clone(), MAX_HEAD, sandcell_backend::max_body(limits));
        let (mut links, all) = (self.links.0.lock(), self.links.clone());
        if links.closed {
            return Err(AttemptError::Own(pool_closed()));
        }
        links.count += 1;
        let (id, serve_socket) = (links.count, link.serve_socket(socket));
        links.open.insert(id, link.hangup());
        link.send(&Request::Hello(self.hello.clone()), Vec::new());
        link.set_timeout(OPEN_TIMEOUT);
        self.runtime.spawn(async move {
            serve_socket.await;
            all.0.lock().open.remove(&id);
            all.1.notify_all();
            tokio::task::spawn_blocking(move || drop(ticket));
        });
        Ok((link, is_old))
    }

    /// Cuts every connection, waits up to 3 s for the servers to be told, and ends the container.
    pub(crate) fn close(&self) {
        let (links, changed) = &*self.links;
        let mut links = links.lock();
        links.closed = true;
        links.open.values().for_each(|link| link.cut("the pool was closed"));
        changed.wait_while_for(&mut links, |links| !links.open.is_empty(), Duration::from_secs(3));
        drop(links);
        self.container.close();
        self.stop.notify_one();
    }
}
