//! Internal to sandcell: cells for clients on other machines.
//!
//! ```text
//! listener ─▶ routes ─▶ key, slot ─▶ session thread ─▶ limits, mounts ─▶ Relay ─▶ cell
//! ```
//!
//! A few async threads serve the sockets. Each session also has a thread of its own, because much
//! of its work waits for the disk or for a cell. Each API key is a *tenant*, with its own template
//! and its own cached files.

mod cache;
mod expendable;
mod keys;
mod listener;
mod log;
mod metrics;
mod mounts;
mod probe;
mod relay;
mod routes;
mod session;
mod stdio;
mod tenants;
mod uploads;

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sandcell_backend::{Backend, Context, Error, PoolUsage, Result};
pub use sandcell_linux::{MemoryBound, Options as PoolOptions};
use sandcell_remote::wire::Welcome;
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

use cache::Cache;
use expendable::Expendable;
pub use keys::{Key, KeyFile};
use log::Log;
pub use metrics::Ended;
use metrics::Metrics;
pub use stdio::serve_stdio;
use tenants::Tenants;

/// The descriptors that one session needs: its cell's streams, folders, gate, meter and checkpoint,
/// and its own socket and poller.
const DESCRIPTORS_A_SESSION: u64 = 14;
/// The descriptors that are kept back: half for sockets that have no session yet, and half for the
/// templates.
const OTHER_DESCRIPTORS: u64 = 2 * (listener::MAX_UNAUTHENTICATED + routes::MAX_QUEUED) as u64;

/// Who may use a server.
#[derive(Debug)]
pub enum Access {
    /// Anyone on this machine.
    Open,
    /// Whoever has this key, with no ceilings.
    Secret(String),
    /// Whoever has one of these.
    Keys(KeyFile),
}

/// A server's options.
#[derive(Debug)]
pub struct Config {
    /// `HOST:PORT`.
    pub listen: String,
    /// Who may use it.
    pub access: Access,
    /// The PEM files of its certificate chain and its private key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// The options of each tenant's pool.
    pub pool: PoolOptions,
    /// The most sessions at once.
    pub sessions: u32,
    /// How long a session may wait for its client.
    pub idle: Duration,
    /// The folder in which it makes its cache of mounts.
    pub cache: PathBuf,
    /// The most that the cache may hold, such as `"10GiB"`.
    pub cache_size: String,
    /// Whether it writes its log to stderr.
    pub log: bool,
}

/// A server that is listening. Dropping it ends every session.
#[derive(Debug)]
pub struct Server {
    shared: Arc<Shared>,
    runtime: Mutex<Option<Runtime>>,
    address: SocketAddr,
    scheme: &'static str,
}

#[derive(Debug)]
struct Shared {
    tenants: Tenants,
    cache: Cache,
    welcome: Welcome,
    preload: Vec<String>,
    idle: Duration,
    capacity: usize,
    /// One permit for each session that there is room for.
    slots: Arc<Semaphore>,
    queue: Semaphore,
    expendable: Expendable,
    draining: AtomicBool,
    metrics: Metrics,
    log: Log,
}

impl Server {
    /// Checks the options by trying them, and starts to listen.
    pub fn start(config: Config) -> Result<Self> {
        let log = Log(config.log);
        let tls = config.tls.as_ref().map(listener::tls).transpose()?;
        let socket = bind(&config.listen, &config.access)?;
        let address = socket.local_addr().context("listen")?;
        let capacity = fit_descriptor_limit(config.sessions, log);
        let cache = Cache::new(&config.cache, &config.cache_size)?;

        let mut secrets = vec![cache.folder().to_owned()];
        secrets.extend(config.tls.map(|(_, key)| key));
        if let Access::Keys(file) = &config.access {
            secrets.push(file.path().to_owned());
        }
        let welcome = probe::run(&config.pool, &secrets)?;
        let shared =
            Shared::new(config.access, config.pool, welcome, cache, capacity, config.idle, log);
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.thread_name("sandcell-net").enable_all().build();
        let runtime = runtime.context("start a thread")?;
        let socket = {
            let _inside = runtime.enter();
            tokio::net::TcpListener::from_std(socket).context("listen")?
        };
        let scheme = if tls.is_some() { "https" } else { "http" };
        if tls.is_none() && !address.ip().is_loopback() {
            let advice = "keys cross the network in the clear, unless a proxy in front has TLS";
            log.warn("no_tls", json!({ "message": advice }));
        }
        runtime.spawn(listener::accept(socket, tls, shared.clone()));
        runtime.spawn(tidy(shared.clone()));
        let server = Self { shared, runtime: Mutex::new(Some(runtime)), address, scheme };
        let isolation = welcome.isolation.name();
        log.info(
            "listening",
            json!({ "url": server.url(), "isolation": isolation, "max_sessions": capacity }),
        );
        Ok(server)
    }

    /// Where it listens, as a client's `url`.
    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }

    /// How many sessions it has.
    pub fn sessions(&self) -> usize {
        self.shared.sessions()
    }

    /// How many cells are spare, how many are in use, and how many clients wait for one.
    pub fn usage(&self) -> PoolUsage {
        let each = self.shared.tenants.pools().into_iter().map(|pool| pool.usage());
        let queued = PoolUsage { waiting: self.shared.queued(), ..PoolUsage::default() };
        each.fold(queued, |a, b| PoolUsage {
            spare: a.spare + b.spare,
            in_use: a.in_use + b.in_use,
            waiting: a.waiting + b.waiting,
        })
    }

    /// The runs that have ended since the last call.
    pub fn take_ended(&self) -> Vec<Ended> {
        std::mem::take(&mut self.shared.metrics.ended.lock())
    }

    /// Takes no more sessions, and fails its health check. Those that are open go on.
    pub fn drain(&self) {
        if !self.shared.draining.swap(true, Ordering::SeqCst) {
            self.shared.log.info("draining", json!({ "sessions": self.sessions() }));
        }
        while self.shared.expendable.end_one(None) {}
    }

    /// Ends every session, and waits until nothing is left.
    pub fn close(&self) {
        let Some(runtime) = self.runtime.lock().take() else { return };
        self.shared.draining.store(true, Ordering::SeqCst);
        let sessions = self.sessions();
        self.shared.tenants.close();
        let give_up = Instant::now() + Duration::from_secs(5);
        while self.sessions() > 0 && Instant::now() < give_up {
            std::thread::sleep(Duration::from_millis(5));
        }
        runtime.shutdown_timeout(Duration::from_secs(1));
        self.shared.cache.remove();
        self.shared.log.info("stopped", json!({ "sessions_cut": sessions }));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    fn new(
        access: Access,
        pool: PoolOptions,
        welcome: Welcome,
        cache: Cache,
        capacity: usize,
        idle: Duration,
        log: Log,
    ) -> Arc<Self> {
        let pool = PoolOptions { isolation: Some(welcome.isolation), ..pool };
        Arc::new(Self {
            tenants: Tenants::new(access, pool.clone(), log),
            cache,
            welcome,
            preload: pool.preload,
            idle,
            capacity,
            slots: Arc::new(Semaphore::new(capacity)),
            queue: Semaphore::new(routes::MAX_QUEUED),
            expendable: Expendable::default(),
            draining: AtomicBool::new(false),
            metrics: Metrics::new().expect("the metrics have valid names"),
            log,
        })
    }

    fn sessions(&self) -> usize {
        self.capacity - self.slots.available_permits()
    }

    fn queued(&self) -> usize {
        routes::MAX_QUEUED - self.queue.available_permits()
    }
}

fn bind(listen: &str, access: &Access) -> Result<TcpListener> {
    let wrong = |why: String| Error::Usage(format!("cannot listen on {listen}: {why}"));
    let addresses = listen.to_socket_addrs();
    let addresses: Vec<_> =
        addresses.map_err(|error| wrong(format!("{error}; write HOST:PORT")))?.collect();
    let has_keys = match access {
        Access::Open => false,
        Access::Secret(secret) => !secret.is_empty(),
        Access::Keys(file) => !file.read()?.is_empty(),
    };
    if !has_keys && addresses.iter().any(|address| !address.ip().is_loopback()) {
        return Err(wrong(
            "with no keys, anyone who can reach it could run code here. Make one with \
             `sandcell serve keys create NAME --keys FILE`, and serve with `--keys FILE`"
                .into(),
        ));
    }
    let socket = TcpListener::bind(&addresses[..]).map_err(|error| wrong(error.to_string()))?;
    // The standard library's queue is too short for a burst of clients.
    rustix::net::listen(&socket, 4096).map_err(|error| wrong(error.to_string()))?;
    socket.set_nonblocking(true).context("listen")?;
    Ok(socket)
}

/// Raises the limit on descriptors, and returns how many of the `wanted` sessions fit it.
fn fit_descriptor_limit(wanted: u32, log: Log) -> usize {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let spare = descriptors - OTHER_DESCRIPTORS.min(descriptors / 2);
    let fitting = (spare / DESCRIPTORS_A_SESSION).clamp(1, wanted.max(1).into());
    if fitting < wanted.into() {
        let advice = format!("only {fitting} sessions fit; raise `ulimit -Hn` from {descriptors}");
        log.warn("few_descriptors", json!({ "message": advice }));
    }
    fitting as usize
}

/// Checks the key file each second, so that a revoked key loses its open sessions, and closes
/// unused templates.
async fn tidy(shared: Arc<Shared>) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let shared = shared.clone();
        let work = move || shared.tenants.tidy().iter().for_each(|id| shared.cache.forget(id));
        let _ = tokio::task::spawn_blocking(work).await;
    }
}
