//! A cell that runs on a server. The server is trusted no more than a cell is.

mod requests;
mod run;

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use sandcell_backend::files::{Changes, File, Ledger, Spool};
use sandcell_backend::{CancelCheck, Cell, CellChannel, Exit, Limit, Limits, NoCheckpoint, Status};
use sandcell_protocol::{self as protocol, Outbox};

use crate::Link;
use crate::fork_reports::ForkReports;
use crate::remount::SentMounts;
use crate::transfer::FileReceiver;
use crate::wire::{FromRelay, ToRelay};

/// An upper bound on the bytes that can be buffered between a cell and a slow driver.
const IN_TRANSIT: u64 = 64 << 20;
/// The most frames, and the most bytes, that one exchange reads before it returns to the driver.
const ROUND: (usize, u64) = (256, 256 << 10);

#[derive(Debug)]
pub(crate) struct RemoteCell {
    link: Link,
    spool: Arc<Spool>,
    limits: Limits,
    mounts: SentMounts,
    /// Whether the server's cells have a gate.
    gate: bool,
    /// Whether the server knows only the first version of the protocol.
    is_server_old: bool,
    /// Why there is no checkpoint, if the client can tell that by itself.
    no_checkpoint: Option<NoCheckpoint>,
    forks: ForkReports,
    /// What the cell has yet to be sent from earlier runs.
    backlog: Outbox,
    /// How many bytes have been sent that the cell has not read.
    unread: usize,
    dead: bool,
    /// `None` while the clock is paused.
    deadline: Option<Instant>,
    /// When the run passed its deadline or was interrupted, and how many bytes had been received by
    /// then.
    must_end: Option<(Instant, u64)>,
    /// Whether the server has yet to say that the run has ended.
    running: bool,
    /// The files of the run that was surveyed last.
    files: Option<io::Result<FileReceiver>>,
}

impl RemoteCell {
    pub(crate) fn new(
        link: Link,
        spool: Arc<Spool>,
        limits: Limits,
        gate: bool,
        mounts: SentMounts,
        is_server_old: bool,
    ) -> Self {
        Self {
            link,
            spool,
            limits,
            mounts,
            gate,
            is_server_old,
            no_checkpoint: None,
            forks: ForkReports::default(),
            backlog: Outbox::default(),
            unread: 0,
            dead: false,
            deadline: None,
            must_end: None,
            running: false,
            files: None,
        }
    }

    fn send(&self, message: &ToRelay) {
        self.link.send(message, Vec::new());
    }

    /// Handles the status messages that can come at any time. Returns any other message.
    fn handle_status(&mut self, message: FromRelay) -> Option<FromRelay> {
        match message {
            FromRelay::Taken(bytes) => self.unread = self.unread.saturating_sub(bytes),
            FromRelay::Died => self.dead = true,
            other if self.forks.accept(&other) => {}
            other => return Some(other),
        }
        None
    }

    fn unexpected_message(&mut self) -> io::Error {
        self.link.violation(protocol::Error::Malformed)
    }

    fn refuse_files(&mut self, error: &io::Error) -> io::Error {
        self.link.cut(&format!("the run's files could not be taken: {error}"))
    }
}

impl Cell for RemoteCell {
    fn is_dead(&mut self) -> bool {
        for _ in 0..ROUND.0 {
            match self
                .link
                .take()
                .map(|frame| frame.map(|(message, _)| self.handle_status(message)))
            {
                Ok(None) => break,
                Ok(Some(None)) => {}
                Ok(Some(Some(_))) => drop(self.unexpected_message()),
                Err(_) => return true,
            }
        }
        self.dead
    }

    /// Always `true`, because the server delays a run until its cell is ready.
    fn is_settled(&mut self, _wait: bool) -> bool {
        true
    }

    fn update_mount(
        &mut self,
        name: &str,
        path: &Path,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<(), String> {
        self.send_mount(name, path, keep_waiting)
    }

    fn is_on_old_server(&self) -> bool {
        self.is_server_old
    }

    fn add_upload(
        &mut self,
        name: &str,
        file: &File,
        keep_waiting: CancelCheck<'_>,
    ) -> io::Result<()> {
        self.send_upload(name, file, keep_waiting)
    }

    fn make_expendable(&mut self) {
        self.send(&ToRelay::MakeExpendable);
    }

    fn reclaim(&mut self, may_wait: bool) -> bool {
        self.dead |= may_wait && !self.ask(&ToRelay::Reclaim);
        may_wait
    }

    fn begin(&mut self, deadline: Instant) {
        self.begin_with(ToRelay::Begin, deadline);
    }

    fn begin_snapshot(&mut self, deadline: Instant) {
        self.begin_with(ToRelay::BeginSnapshot, deadline);
    }

    fn flush(&mut self, run: &mut dyn CellChannel) {
        self.send_frames(run);
    }

    fn exchange(&mut self, run: &mut dyn CellChannel) {
        self.receive_frames(run);
    }

    fn out_is_empty(&mut self) -> bool {
        false
    }

    fn survey(&mut self, _vanished: bool, keep_waiting: CancelCheck<'_>) -> (Status, Option<Exit>) {
        let (status, exit) = self.await_survey(keep_waiting).unwrap_or_else(|error| {
            (
                Status { dead: true, ..Status::default() },
                Some(Exit::Disconnected(error.to_string())),
            )
        });
        self.dead |= status.dead;
        if status.breach == Some(Limit::Disk) {
            self.no_checkpoint.get_or_insert(NoCheckpoint::DiskLimit);
        }
        (Status { dead: self.dead, ..status }, exit)
    }

    fn collect(&mut self, ledger: &Ledger, _began: SystemTime) -> io::Result<Changes> {
        let changes = self.files.take().ok_or(ErrorKind::NotFound)??.apply_to(ledger);
        changes.map_err(|error| self.refuse_files(&error))
    }

    fn checkpoint(&mut self, possible: bool) {
        let possible = possible && self.backlog.is_empty();
        self.no_checkpoint = (!possible).then_some(NoCheckpoint::UnreadFrames);
        self.send(&ToRelay::Checkpoint { possible });
        if self.forks.order_checkpoint(!self.is_server_old) {
            self.send(&ToRelay::ReportFork);
        }
    }

    fn roll_back(&mut self) -> bool {
        let done = self.ask(&ToRelay::RollBack);
        if done {
            (self.dead, self.backlog) = (false, Outbox::default());
        }
        done
    }

    fn is_alone(&self) -> bool {
        self.forks.is_alone()
    }

    fn cannot_fork(&mut self, keep_waiting: Option<CancelCheck<'_>>) -> Option<bool> {
        self.await_fork_report(keep_waiting)
    }

    fn why_no_checkpoint(&self) -> NoCheckpoint {
        if self.link.ending().is_some() {
            NoCheckpoint::Disconnected
        } else if !self.gate {
            NoCheckpoint::NoGate
        } else if self.forks.cannot_fork() {
            NoCheckpoint::ThreadsOrProcesses
        } else {
            self.no_checkpoint.unwrap_or(NoCheckpoint::Unreported)
        }
    }

    fn undo(&mut self, _ledger: &mut Ledger, _began: SystemTime) -> bool {
        self.files = None;
        self.ask(&ToRelay::Undo)
    }

    fn kill(&mut self) {
        self.dead = true;
        self.send(&ToRelay::Kill);
    }
}
