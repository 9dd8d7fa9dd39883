//! A server's side of one session. It holds a local cell, and passes messages between that and the
//! client.
//!
//! The client is not trusted, so the relay enforces the limits itself: the cell is awake only
//! during a run, and the run's clock is kept here.

mod client;

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant, SystemTime};

use sandcell_backend::files::Ledger;
use sandcell_backend::{
    Backend, Cell, CellChannel, CellRequest, Context, End, Limits, Mounts, Result, pool_closed,
};
use sandcell_linux::LocalBackend;
use sandcell_protocol::{self as protocol, Open};
use sandcell_remote::Link;
use sandcell_remote::transfer::{self, FileReceiver};
use sandcell_remote::wire::{CollectError, FromRelay, OpenRequest, Response, ToRelay, WINDOW};

use crate::mounts::SessionMounts;
use crate::session::Connection;
use crate::uploads::UploadReceiver;
use client::{Client, RunState};

/// The most messages from the client that are handled before the cell and the clock are checked
/// again.
const ROUND: usize = 256;

/// One session's cell, and the link to its client. Dropping it destroys the cell.
pub(crate) struct Relay<'a> {
    connection: &'a Connection,
    cell: Box<dyn Cell>,
    client: Client<'a>,
    longest_run: Duration,
    ledger: Ledger,
    /// The ledger after the last run. It replaces `ledger` unless the client undoes that run.
    candidate: Option<Ledger>,
    /// When the last run began, if there has been one.
    began: Option<SystemTime>,
    running: bool,
    /// Whether what is running, or ran last, saves or loads variables.
    is_snapshot: bool,
    /// Whether the client has asked for `Alone`, which an older one does not know.
    reports_alone: bool,
    is_expendable: bool,
    uploads: UploadReceiver,
    told_of_death: bool,
}

impl<'a> Relay<'a> {
    /// Opens a cell, gives it the client's files if there are any, and tells the client that it is
    /// ready.
    pub(crate) fn open(
        connection: &'a Connection,
        pool: &LocalBackend,
        limits: &Limits,
        mounts: &Mounts,
        OpenRequest { tools, network, documents, has_files, .. }: OpenRequest,
        link: &'a mut Link,
    ) -> Result<Self> {
        let mut ledger = Ledger::default();
        if has_files {
            let receiver = FileReceiver::new(pool.spool().clone(), limits.disk);
            ledger = receive_files(receiver, link).context("take the session's files")?;
        }
        let open = Open { tools, network, documents, ..Open::default() };
        let request = CellRequest {
            limits,
            mounts,
            open,
            ledger: &mut ledger,
            poller: link.poller().clone(),
            is_replacement: false,
            strict_deadlines: true,
        };
        let cell =
            pool.open(request, Some(&mut || link.ending().is_none()))?.ok_or_else(pool_closed)?;
        link.send(&Response::Ready, Vec::new());
        Ok(Self {
            connection,
            cell,
            client: Client::new(link),
            longest_run: Duration::from_secs_f64(limits.seconds),
            ledger,
            candidate: None,
            began: None,
            running: false,
            is_snapshot: false,
            reports_alone: false,
            is_expendable: false,
            uploads: UploadReceiver::new(pool.spool().clone(), limits.disk),
            told_of_death: false,
        })
    }

    /// Serves until the link ends, and returns why it did. A client that leaves the session waiting
    /// longer than `idle`, between runs or within one, is cut off. `ran` is told how long each run
    /// took.
    pub(crate) fn serve(
        mut self,
        mounts: &mut SessionMounts<'_>,
        idle: Duration,
        mut ran: impl FnMut(Duration),
    ) -> io::Error {
        let (poller, mut expires) = (self.client.link.poller().clone(), Instant::now() + idle);
        loop {
            let left = expires.saturating_duration_since(Instant::now());
            if left.is_zero() {
                let seconds = idle.as_secs_f64();
                return self.client.link.cut(&format!("the session was idle for {seconds} s"));
            }
            // Unless we are about to read the cell's output, wait for the bell alone. Unread output
            // would keep the poller ready.
            if self.running && !self.client.link.is_congested() {
                poller.wait(left);
            } else {
                poller.wait_for_bell(left);
            }
            poller.clear_bell();
            let was_running = self.running;
            let more = match self.handle_messages(mounts) {
                Ok(more) => more,
                Err(error) => return error,
            };
            if self.running && !was_running {
                expires = self.client.run.deadline + idle;
            }
            if self.running && !self.client.link.is_congested() {
                self.cell.exchange(&mut self.client);
            }
            // An exchange clears the bell, which may have been rung for a message from the client.
            if more || self.client.link.has_input() {
                poller.ring();
            }
            if self.running && self.client.has_ended() {
                self.running = false;
                if !self.is_snapshot {
                    ran(self.began.and_then(|began| began.elapsed().ok()).unwrap_or_default());
                }
                self.client.link.set_timeout(idle);
                if let Err(error) = self.report() {
                    return error;
                }
                expires = Instant::now() + idle;
            }
            if !self.running && self.cell.is_dead() && !self.told_of_death {
                if self.is_expendable {
                    return self.client.link.cut("the session was saved and idle, and has ended");
                }
                self.told_of_death = true;
                self.client.send(&FromRelay::Died);
            }
        }
    }

    /// Handles the client's waiting messages. Returns whether there may be more.
    fn handle_messages(&mut self, mounts: &mut SessionMounts<'_>) -> io::Result<bool> {
        for _ in 0..ROUND {
            let Some((message, body)) = self.client.link.take()? else { return Ok(false) };
            let (client, now) = (&mut self.client, Instant::now());
            let resting = self.began.filter(|_| !self.running);
            match (message, resting) {
                (ToRelay::Feed, _) if client.fed.len() + body.len() <= WINDOW => {
                    client.fed.extend(body);
                }
                (ToRelay::Reclaim, _) if self.is_expendable => {
                    self.connection.server.expendable.remove(self.connection.peer.id);
                    self.is_expendable = false;
                    self.cell.reclaim(true);
                    client.send(&FromRelay::Done(true));
                }
                _ if self.is_expendable => {
                    return Err(client.link.violation(protocol::Error::Malformed));
                }
                (ToRelay::MakeExpendable, _) if !self.running => {
                    self.is_expendable = true;
                    self.cell.make_expendable();
                    self.connection.make_expendable(client.link);
                }
                (ToRelay::ReportFork, _) if !self.running => {
                    let answer = self.cell.cannot_fork(Some(&mut || true));
                    client.send(&FromRelay::CannotFork(answer == Some(true)));
                }
                (ToRelay::ReportAlone, _) => self.reports_alone = true,
                (ToRelay::Upload(name, size), _) if !self.running => {
                    let file = self.uploads.receive(&name, size, client.link)?;
                    self.cell.is_settled(true);
                    let added = self.cell.add_upload(&name, &file, &mut || true);
                    client.send(&FromRelay::Done(added.is_ok()));
                }
                (begin @ (ToRelay::Begin(time) | ToRelay::BeginSnapshot(time)), _)
                    if !self.running =>
                {
                    self.is_snapshot = matches!(begin, ToRelay::BeginSnapshot(_));
                    self.ledger = self.candidate.take().unwrap_or(std::mem::take(&mut self.ledger));
                    self.cell.is_settled(true);
                    client.run = RunState::new(now + time.min(self.longest_run));
                    (self.began, self.running) = (Some(SystemTime::now()), true);
                    match self.is_snapshot {
                        true => self.cell.begin_snapshot(client.run.deadline),
                        false => self.cell.begin(client.run.deadline),
                    }
                }
                // These four are accepted at any time, since the client may have sent them before
                // it heard that the run had ended.
                (ToRelay::Interrupt, _) => client.run.interrupt(),
                (ToRelay::Pause, _) => client.run.pause(now),
                (ToRelay::Resume, _) => client.run.resume(now),
                (ToRelay::Kill, _) => self.cell.kill(),
                (ToRelay::Checkpoint { possible }, Some(_)) => {
                    self.cell.flush(client);
                    self.cell.is_settled(true);
                    self.cell.checkpoint(possible && client.fed.is_empty());
                }
                (ToRelay::RollBack, _) if !self.running => {
                    let done = self.cell.roll_back();
                    if done {
                        self.told_of_death = false;
                        client.discard(client.fed.len());
                    }
                    client.send(&FromRelay::Done(done));
                }
                (ToRelay::Undo, Some(began)) => {
                    self.candidate = None;
                    client.send(&FromRelay::Done(self.cell.undo(&mut self.ledger, began)));
                }
                (ToRelay::Remount(offer), _) if !self.running => {
                    client.send(&FromRelay::Done(true));
                    self.cell.is_settled(true);
                    let replaced = mounts.replace(&offer, client.link, &mut *self.cell);
                    let verdict = replaced.map_or_else(Response::Refused, |()| Response::Ready);
                    client.link.send(&verdict, Vec::new());
                }
                _ => return Err(client.link.violation(protocol::Error::Malformed)),
            }
            if self.running {
                self.cell.flush(client);
            } else if client.link.unsent() > WINDOW {
                return Err(client.link.cut("the client does not read its answers"));
            }
        }
        Ok(true)
    }

    /// Sends the files and the last measurement of the run that has ended.
    fn report(&mut self) -> io::Result<()> {
        let Client { link, run, .. } = &mut self.client;
        let stopped = run.was_stopped();
        let vanished = matches!(run.end, Some(End::Died)) && !stopped;
        let (status, exit) = self.cell.survey(vanished, &mut || true);
        let mut collect_error = None;
        if let (Some(End::Done(Ok(_))), Some(began)) = (&run.end, self.began)
            && !(stopped || status.dead || self.is_snapshot)
        {
            match self.cell.collect(&self.ledger, began) {
                Ok(changes) => {
                    let send =
                        |message, body| link.stream(&FromRelay::File(message), body, &mut || true);
                    transfer::send_changes(&changes.ledger, &self.ledger, send)?;
                    self.candidate = Some(changes.ledger);
                }
                Err(error) if error.kind() == ErrorKind::QuotaExceeded => {
                    collect_error = Some(CollectError::PastTheLimit);
                }
                Err(error) => collect_error = Some(CollectError::Other(error.to_string())),
            }
        }
        self.told_of_death = status.dead;
        if self.reports_alone && self.cell.is_alone() {
            link.send(&FromRelay::Alone, Vec::new());
        }
        link.send(&FromRelay::Survey(status, exit, collect_error), Vec::new());
        Ok(())
    }
}

fn receive_files(mut receiver: FileReceiver, link: &mut Link) -> io::Result<Ledger> {
    link.send(&Response::SendFiles, Vec::new());
    loop {
        match link.receive(&mut || true)? {
            (ToRelay::File(message), body) => receiver.take(message, &body)?,
            (ToRelay::FilesSent, _) => return Ok(receiver.apply_to(&Ledger::default())?.ledger),
            _ => return Err(link.violation(protocol::Error::Malformed)),
        }
    }
}
