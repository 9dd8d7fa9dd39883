//! Serves one authenticated WebSocket, from the handshake to the end of its session.

use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use sandcell::{Error, Limits, Policy, Result};
use sandcell_remote::wire::{CHUNK, Hello, Refusal, Request, Response};
use sandcell_remote::{Link, socket_config};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::Shared;
use crate::keys::Key;
use crate::listener::Peer;
use crate::mounts::SessionMounts;
use crate::relay::Relay;
use crate::routes::MAX_QUEUED;
use crate::tenants::Tenant;

/// The largest message is the one with the names and docstrings of all of a session's tools.
const MAX_HEAD: usize = 16 << 20;
const MAX_MOUNTS: usize = 1000;
/// How long a client may stall before its session is ready.
pub(crate) const STALL_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Pool,
    Session,
}

pub(crate) struct Connection {
    pub server: Arc<Shared>,
    pub key: Key,
    pub tenant: Arc<Tenant>,
    pub peer: Peer,
    pub purpose: Purpose,
    /// Its places among the key's and the server's sessions. They are freed once both the cell and
    /// the socket are gone.
    pub permits: Vec<OwnedSemaphorePermit>,
}

impl Connection {
    pub(crate) async fn run(mut self, upgrade: OnUpgrade) {
        let Ok(stream) = upgrade.await.map(TokioIo::new) else { return };
        let socket =
            WebSocketStream::from_raw_socket(stream, Role::Server, Some(socket_config())).await;
        let (log, permits) = (self.server.log, Arc::new(std::mem::take(&mut self.permits)));
        let max_head = if self.purpose == Purpose::Session { MAX_HEAD } else { CHUNK };
        let started = Link::new(socket, max_head, CHUNK).and_then(|(link, run)| {
            let permits = permits.clone();
            let serve = move || {
                self.serve(link);
                drop(permits);
            };
            std::thread::Builder::new().name("sandcell-relay".into()).spawn(serve).map(|_| run)
        });
        match started {
            Ok(run) => run.await,
            Err(error) => log.warn("session_failed", json!({ "message": error.to_string() })),
        }
    }

    fn serve(&self, mut link: Link) {
        self.tenant.enter(self.peer.id, link.hangup());
        link.set_timeout(STALL_TIMEOUT);
        if let Err(refusal) = self.open_and_relay(&mut link) {
            let Self { server, key, peer, .. } = self;
            let why = link.ending().unwrap_or_else(|| format!("{:.500}", refusal.to_string()));
            let fields = json!({ "reason": "options", "key": key.name, "peer": peer.address, "message": why });
            server.metrics.refused("options");
            server.log.info("refused", fields);
            link.send(&Response::Refused(refusal), Vec::new());
        }
        self.server.expendable.remove(self.peer.id);
        self.tenant.leave(self.peer.id);
    }

    fn open_and_relay(&self, link: &mut Link) -> Result<(), Refusal> {
        let Request::Hello(hello) = link.receive(&mut || true)?.0 else {
            return Err(unexpected_message());
        };
        self.check(&hello)?;
        let pool = self.tenant.pool()?;
        link.send(&Response::Welcome(self.server.welcome), Vec::new());
        if self.purpose == Purpose::Pool {
            return Ok(());
        }
        link.set_timeout(STALL_TIMEOUT);
        let Request::Open(opening) = link.receive(&mut || true)?.0 else {
            return Err(unexpected_message());
        };
        let limits = self::limits(opening.limits.iter().map(|(name, value)| (name, value)))?;
        self.key.check(&limits)?;
        if opening.mounts.len() > MAX_MOUNTS {
            return Err(Refusal::Policy(format!("a session may have at most {MAX_MOUNTS} mounts")));
        }
        let Shared { metrics, log, idle, .. } = &*self.server;
        let mut mounts = SessionMounts::new(&self.server, &self.key.id);
        let mut policy = Policy::builder().limits(limits);
        for (index, offer) in opening.mounts.iter().enumerate() {
            policy = policy.mount(offer.0.clone(), mounts.add(index, offer, link)?);
        }
        let policy = policy.build()?;
        let relay = Relay::open(self, &pool, policy.limits(), policy.mounts(), opening, link)?;

        let (id, key, began, mut runs) = (self.peer.id, &self.key.name, Instant::now(), 0);
        metrics.opened.inc();
        log.info("session_opened", json!({ "session": id, "key": key, "peer": self.peer.address }));
        let why = relay.serve(&mut mounts, *idle, |time| {
            metrics.ran(id, key, time);
            runs += 1;
        });
        let (seconds, why) = (began.elapsed().as_millis() as f64 / 1000.0, why.to_string());
        log.info(
            "session_closed",
            json!({ "session": id, "key": key, "runs": runs, "seconds": seconds, "message": why }),
        );
        Ok(())
    }

    /// Lets the server end the session when it needs room. It does so at once if a session is
    /// waiting for a place, or if the server is draining.
    pub(crate) fn make_expendable(&self, link: &Link) {
        let Shared { expendable, queue, draining, .. } = &*self.server;
        expendable.add(self.peer.id, &self.key.id, link.hangup());
        if queue.available_permits() < MAX_QUEUED || draining.load(Ordering::SeqCst) {
            expendable.end_one(Some(&self.key.id));
        }
    }

    fn check(&self, Hello { preload, isolation }: &Hello) -> Result<()> {
        let (ours, mode) = (&self.server.preload, self.server.welcome.isolation);
        if let Some(wanted) = isolation.filter(|wanted| *wanted != mode) {
            return Err(Error::Isolation(format!(
                "its isolation is {}, not {}; leave isolation= out, or start it with --isolation",
                mode.name(),
                wanted.name()
            )));
        }
        // Importing a module imports the packages that it is in.
        let is_loaded = |module: &String| {
            let covers = |rest: &str| rest.is_empty() || rest.starts_with('.');
            ours.iter().any(|it| it.strip_prefix(module).is_some_and(covers))
        };
        match preload.iter().find(|module| !is_loaded(module)) {
            None => Ok(()),
            Some(module) => Err(Error::Template(format!(
                "it does not preload {module:.100} (it has {}); take that out of preload=, or \
                 start it with --preload {module:.100}",
                if ours.is_empty() { "no preloads".into() } else { ours.join(", ") }
            ))),
        }
    }
}

/// Limits from their names and values, held to the same rules as any policy's.
pub(crate) fn limits(
    named: impl IntoIterator<Item = (impl AsRef<str>, impl Display)>,
) -> Result<Limits> {
    let mut policy = Policy::builder();
    for (name, value) in named {
        policy = policy.limit(name.as_ref().parse()?, value);
    }
    Ok(*policy.build()?.limits())
}

pub(crate) fn unexpected_message() -> Refusal {
    io::Error::other("the client broke the protocol").into()
}
