//! The back end that gets its cells from a server, and the handshake that opens one.

use std::io::{self, ErrorKind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use sandcell_backend::files::{Ledger, Spool};
use sandcell_backend::{
    Backend, CancelCheck, Capabilities, Cell, CellRequest, Context, Error, Limit, Limits, Poller,
    PoolUsage, Result, SKILL_PREFIX,
};
use sandcell_protocol as protocol;

use crate::address::AttemptError;
use crate::cell::RemoteCell;
use crate::dialer::{Dialer, Server, Servers};
use crate::remount::SentMounts;
use crate::upload::{Hashes, Upload};
use crate::wire::{
    Hello, OpenRequest, POOL_PATH, Request, Response, SESSION_PATH, ToRelay, Welcome,
};
use crate::{Link, transfer};

/// Gets each cell from a server, over a connection of its own.
#[derive(Debug)]
pub struct RemoteBackend {
    spool: Arc<Spool>,
    dialer: Dialer,
    welcome: OnceLock<Welcome>,
    hashes: Arc<Hashes>,
    /// How many callers wait for a cell.
    opening: AtomicUsize,
}

impl RemoteBackend {
    /// A server at a fixed address, or in a container, is greeted at once, so that a wrong URL, key
    /// or image fails here.
    pub fn start(servers: Servers, hello: Hello, keep_waiting: CancelCheck<'_>) -> Result<Self> {
        let is_fixed = !matches!(servers, Servers::Located(_));
        let dialer = Dialer::new(servers, hello)?;
        let client = Self {
            spool: Arc::default(),
            dialer,
            welcome: OnceLock::new(),
            hashes: Arc::default(),
            opening: 0.into(),
        };
        if is_fixed {
            client.welcome(keep_waiting).inspect_err(|_| client.close())?;
        }
        Ok(client)
    }

    fn welcome(&self, keep_waiting: CancelCheck<'_>) -> Result<Welcome> {
        if let Some(welcome) = self.welcome.get() {
            return Ok(*welcome);
        }
        let poller = Arc::new(Poller::new().context("make a poller")?);
        let welcome = self.dialer.with_retries(keep_waiting, |server, keep_waiting| {
            let (mut link, _) =
                self.dialer.dial(server, POOL_PATH, &poller, &Limits::default(), keep_waiting)?;
            match response(&mut link, keep_waiting)? {
                Response::Welcome(welcome) => Ok(welcome),
                _ => Err(unexpected_message(&mut link)),
            }
        })?;
        Ok(*self.welcome.get_or_init(|| welcome))
    }

    /// Opens a cell on one server. No script runs until this has succeeded, so it is safe to try
    /// again after any failure.
    fn attempt(
        &self,
        server: Server,
        request: &CellRequest<'_>,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<RemoteCell, AttemptError> {
        let limits = request.limits;
        let mounts = Upload::survey(request.mounts, &self.hashes, keep_waiting)
            .map_err(AttemptError::Own)?;
        let (mut link, is_old) =
            self.dialer.dial(server, SESSION_PATH, &request.poller, limits, keep_waiting)?;
        if is_old && request.mounts.keys().any(|name| name.starts_with(SKILL_PREFIX)) {
            let why = "it is too old to take skills; upgrade it, or leave the skills out";
            return Err(AttemptError::refused(why));
        }
        let opening = OpenRequest {
            tools: request.open.tools.clone(),
            network: request.open.network,
            documents: request.open.documents.clone(),
            limits: Limit::ALL.map(|it| (it.name().into(), limits.get(it))).into(),
            mounts: mounts.iter().map(Upload::offer).collect(),
            has_files: !request.ledger.is_empty(),
        };
        link.send(&Request::Open(opening), Vec::new());
        // Each request is answered at most once, so a server cannot keep this loop going.
        let (mut unsent, mut described) = (mounts.iter().enumerate(), None);
        let (mut welcomed, mut files_sent) = (None, false);
        loop {
            let sent = match response(&mut link, keep_waiting)? {
                Response::Welcome(welcome) if welcomed.replace(welcome).is_none() => {
                    self.welcome.get_or_init(|| welcome);
                    Some(Ok(()))
                }
                Response::Describe(index) => {
                    described = unsent.find(|(at, _)| *at == index).map(|(_, mount)| mount);
                    described.map(|mount| mount.describe(&mut link, keep_waiting))
                }
                Response::Missing(files) => {
                    described.take().map(|mount| mount.send(&files, &mut link, keep_waiting))
                }
                Response::SendFiles if !std::mem::replace(&mut files_sent, true) => {
                    Some(upload_files(request.ledger, &mut link, keep_waiting))
                }
                Response::Ready => {
                    let gate = welcomed.is_none_or(|welcome| welcome.gate);
                    let mounts = SentMounts::new(&mounts, self.hashes.clone());
                    let spool = self.spool.clone();
                    return Ok(RemoteCell::new(link, spool, *limits, gate, mounts, is_old));
                }
                _ => None,
            };
            match sent.ok_or_else(|| unexpected_message(&mut link))? {
                // If the connection was cut, read on: the server may have sent its reason first.
                Err(error) if error.kind() != ErrorKind::ConnectionAborted => {
                    return Err(attempt_error(error));
                }
                _ => {}
            }
        }
    }
}

fn upload_files(ledger: &Ledger, link: &mut Link, keep_waiting: CancelCheck<'_>) -> io::Result<()> {
    let send = |message, body| link.stream(&ToRelay::File(message), body, keep_waiting);
    transfer::send_changes(ledger, &Ledger::default(), send)?;
    link.send(&ToRelay::FilesSent, Vec::new());
    Ok(())
}

fn response(link: &mut Link, keep_waiting: CancelCheck<'_>) -> Result<Response, AttemptError> {
    match link.receive(keep_waiting).map_err(attempt_error)?.0 {
        Response::Refused(refusal) => Err(AttemptError::Refused(refusal)),
        response => Ok(response),
    }
}

fn unexpected_message(link: &mut Link) -> AttemptError {
    AttemptError::refused(link.violation(protocol::Error::Malformed))
}

fn attempt_error(error: io::Error) -> AttemptError {
    match error.kind() {
        ErrorKind::Interrupted => AttemptError::Own(Error::Interrupted),
        ErrorKind::ConnectionAborted => AttemptError::Unreachable(error.to_string()),
        _ => AttemptError::Own(Error::System { step: "send files to the server", source: error }),
    }
}

impl Backend for RemoteBackend {
    fn capabilities(&self, keep_waiting: CancelCheck<'_>) -> Result<Capabilities> {
        let Welcome { isolation, landlock_version, gate } = self.welcome(keep_waiting)?;
        Ok(Capabilities::new(isolation, landlock_version, gate))
    }

    fn usage(&self) -> PoolUsage {
        PoolUsage {
            spare: 0,
            in_use: self.dialer.open_links(),
            waiting: self.opening.load(Relaxed),
        }
    }

    fn open(
        &self,
        request: CellRequest<'_>,
        keep_waiting: Option<CancelCheck<'_>>,
    ) -> Result<Option<Box<dyn Cell>>> {
        let Some(keep_waiting) = keep_waiting else { return Ok(None) };
        self.opening.fetch_add(1, Relaxed);
        let cell = self.dialer.with_retries(keep_waiting, |server, keep_waiting| {
            self.attempt(server, &request, keep_waiting)
        });
        self.opening.fetch_sub(1, Relaxed);
        Ok(Some(Box::new(cell?)))
    }

    fn close(&self) {
        self.dialer.close();
    }
}
