//! A cell that runs on a server. The server is trusted no more than a cell is.

use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use sandcell_backend::files::{Changes, File, Ledger, Spool};
use sandcell_backend::{
    CancelCheck, Cell, CellChannel, End, Exit, Limit, Limits, NoCheckpoint, Status, Stream, clip,
};
use sandcell_protocol::{self as protocol, Outbox};

use crate::Link;
use crate::fork_reports::ForkReports;
use crate::remount::{self, SentMounts};
use crate::transfer::{self, FileReceiver};
use crate::wire::{CHUNK, CollectError, FromRelay, Refusal, ToRelay, WINDOW};

/// How long after a deadline or an interruption the server has to end the run, before the client
/// cuts the connection.
const END_TIMEOUT: Duration = Duration::from_secs(4);
/// An upper bound on the bytes that can be buffered between a cell and a slow driver.
const IN_TRANSIT: u64 = 64 << 20;
/// How long the server may stay silent while it works on a cell's files.
const FILE_WORK_TIMEOUT: Duration = Duration::from_secs(60);
/// The most frames, and the most bytes, that one exchange reads before it returns to the driver.
const ROUND: (usize, u64) = (256, 256 << 10);
/// How often a mount is sent if its files change on the way.
const REMOUNT_ATTEMPTS: usize = 3;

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

    /// Takes one frame of a run. Returns whether there was one.
    fn receive_frame(&mut self, run: &mut dyn CellChannel) -> io::Result<bool> {
        let Some((message, body)) = self.link.take()? else { return Ok(false) };
        match self.handle_status(message) {
            None => {}
            Some(FromRelay::Cell(message)) => run.receive(message, body),
            Some(FromRelay::Output { stderr }) => {
                run.print(if stderr { Stream::Stderr } else { Stream::Stdout }, &body);
            }
            Some(FromRelay::TimedOut) => run.time_out(),
            Some(FromRelay::Ended(end, status)) => {
                self.running = false;
                match end {
                    // A script's result must come as the cell's own frame, because only that is
                    // validated.
                    End::Done(_) => return Err(self.unexpected_message()),
                    end => run.end(end),
                }
                self.finish_run(run, status);
            }
            Some(FromRelay::Finished(message, status)) => {
                self.running = false;
                run.receive(message, body);
                if !run.has_ended() {
                    return Err(self.unexpected_message());
                }
                self.finish_run(run, status);
            }
            Some(_) => return Err(self.unexpected_message()),
        }
        if run.has_ended() && self.running {
            self.dead = true;
            self.finish_run(run, Status::default());
        }
        Ok(true)
    }

    fn finish_run(&mut self, run: &mut dyn CellChannel, status: Status) {
        if self.dead || status.dead || !run.cell_survives() {
            self.kill();
        }
        // A frame that is partly sent must be finished, or the next run's would be misread.
        self.backlog.append(run.close(Status { dead: self.dead, ..status }));
    }

    /// Whether the server should have ended the run by now. A slow driver that has not `caught_up`
    /// gets longer, since the end may be among the frames that it has yet to read.
    fn is_overdue(&mut self, caught_up: bool) -> bool {
        let now = Instant::now();
        if self.deadline.is_some_and(|deadline| now >= deadline) {
            self.must_end.get_or_insert((now, self.link.received()));
        }
        self.must_end.is_some_and(|(since, received)| {
            now > since + END_TIMEOUT
                && (caught_up || self.link.received() - received > IN_TRANSIT + self.limits.value)
        })
    }

    /// Waits for the next message that is not a status message.
    fn wait(&mut self, keep_waiting: CancelCheck<'_>) -> io::Result<(FromRelay, Vec<u8>)> {
        // Each status message extends the timeout, so cap their number or a server could stall us
        // for ever.
        for _ in 0..WINDOW / CHUNK + 2 {
            let (message, body) = match self.link.receive(keep_waiting) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {
                    return Err(self.link.cut("the client stopped waiting"));
                }
                frame => frame?,
            };
            if let Some(message) = self.handle_status(message) {
                return Ok((message, body));
            }
        }
        Err(self.unexpected_message())
    }

    fn await_survey(
        &mut self,
        keep_waiting: CancelCheck<'_>,
    ) -> io::Result<(Status, Option<Exit>)> {
        let mut files = FileReceiver::new(self.spool.clone(), self.limits.disk);
        let most = self.link.received() + IN_TRANSIT + self.limits.value;
        self.link.set_timeout(FILE_WORK_TIMEOUT);
        loop {
            match self.wait(keep_waiting)? {
                (FromRelay::Ended(..) | FromRelay::Finished(..), _) if self.running => {
                    self.running = false;
                }
                // The client ended the run first, so skip the frames that were already on their
                // way.
                _ if self.running && self.link.received() < most => {}
                (FromRelay::File(message), body) if !self.running => {
                    if let Err(error) = files.take(message, &body) {
                        return Err(self.refuse_files(&error));
                    }
                }
                (FromRelay::Survey(status, exit, collect_error), _) if !self.running => {
                    self.files = Some(match collect_error {
                        None => Ok(files),
                        Some(CollectError::PastTheLimit) => Err(ErrorKind::QuotaExceeded.into()),
                        Some(CollectError::Other(why)) => Err(io::Error::other(clip(&why, 500))),
                    });
                    return Ok((status, exit));
                }
                _ => return Err(self.unexpected_message()),
            }
        }
    }

    /// Sends a request and waits for the answer. Returns whether the server did as it was asked.
    fn ask(&mut self, message: &ToRelay) -> bool {
        self.send(message);
        self.await_answer(&mut || true)
    }

    fn await_answer(&mut self, keep_waiting: CancelCheck<'_>) -> bool {
        self.link.set_timeout(FILE_WORK_TIMEOUT);
        let until = Instant::now() + FILE_WORK_TIMEOUT;
        match self.wait(&mut || Instant::now() < until && keep_waiting()) {
            Ok((FromRelay::Done(done), _)) => return done,
            Ok(_) => drop(self.unexpected_message()),
            Err(_) => {}
        }
        self.dead = true;
        false
    }

    fn begin_with(&mut self, message: fn(Duration) -> ToRelay, deadline: Instant) {
        (self.deadline, self.must_end, self.running, self.files) =
            (Some(deadline), None, true, None);
        if self.forks.begin_run() && !self.is_on_old_server() {
            self.send(&ToRelay::ReportAlone);
        }
        self.send(&message(deadline.saturating_duration_since(Instant::now())));
        if self.link.ending().is_some() {
            self.link.poller().ring();
        }
    }

    fn feed(&mut self) -> (&mut Outbox, ChannelWriter<'_>) {
        (&mut self.backlog, ChannelWriter { link: &self.link, unread: &mut self.unread })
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
        for _ in 0..REMOUNT_ATTEMPTS {
            let Some(upload) = self.mounts.changes(name, path, keep_waiting)? else {
                return Ok(());
            };
            if self.is_server_old {
                return Err("the server is too old to take changes".into());
            }
            if !self.ask(&ToRelay::Remount(upload.offer())) {
                return Err(self.unexpected_message().to_string());
            }
            match remount::send(&upload, &mut self.link, keep_waiting) {
                Ok(Ok(())) => {
                    self.mounts.note_sent(&upload);
                    return Ok(());
                }
                Ok(Err(Refusal::Changed(_))) => {}
                Ok(Err(refusal)) => {
                    return Err(format!(
                        "the server says that {}",
                        clip(&refusal.to_string(), 300)
                    ));
                }
                Err(error) => return Err(self.link.cut(&error.to_string()).to_string()),
            }
        }
        Err("its files kept changing while they were sent".into())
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
        self.link.set_timeout(FILE_WORK_TIMEOUT);
        self.send(&ToRelay::Upload(name.into(), file.size()));
        let send = |message, body| self.link.stream(&ToRelay::File(message), body, keep_waiting);
        if let Err(error) = transfer::send_data(file, send) {
            return Err(self.link.cut(&error.to_string()));
        }
        match self.await_answer(keep_waiting) {
            true => Ok(()),
            false => Err(io::Error::other("the server could not take it")),
        }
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
        if run.has_ended() {
            return;
        }
        if let Some(deadline) = run.take_deadline() {
            self.deadline = deadline;
            self.send(if deadline.is_some() { &ToRelay::Resume } else { &ToRelay::Pause });
        }
        if run.take_interruption() {
            self.must_end.get_or_insert((Instant::now(), self.link.received()));
            self.send(&ToRelay::Interrupt);
        }
        // Whatever does not fit the window is sent after the next `Taken`.
        let (backlog, mut feed) = self.feed();
        let _ = backlog.flush(&mut feed).and_then(|()| run.flush(&mut feed));
    }

    fn exchange(&mut self, run: &mut dyn CellChannel) {
        self.link.poller().clear_bell();
        let (mut heard, enough) = (Ok(true), self.link.received() + ROUND.1);
        for _ in 0..ROUND.0 {
            heard = self.receive_frame(run);
            if run.has_ended() || !matches!(heard, Ok(true)) || self.link.received() > enough {
                break;
            }
        }
        if run.has_ended() {
            return;
        }
        match heard {
            Ok(more) if !self.is_overdue(!more) => {
                if more {
                    self.link.poller().ring();
                }
                return self.flush(run);
            }
            Ok(_) => {
                self.link.cut("the run did not end in time");
                run.time_out();
                run.end(End::Unresponsive);
            }
            Err(_) => run.end(End::Died),
        }
        self.finish_run(run, Status::default());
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
        if self.forks.order_checkpoint(!self.is_on_old_server()) {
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

    fn cannot_fork(&mut self, mut keep_waiting: Option<CancelCheck<'_>>) -> Option<bool> {
        self.link.set_timeout(FILE_WORK_TIMEOUT);
        // As in `wait`, the number of status messages is capped.
        for _ in 0..WINDOW / CHUNK + 2 {
            if self.is_dead() || !self.forks.is_answer_due() {
                return Some(self.forks.cannot_fork() && !self.dead);
            }
            match self.link.receive(keep_waiting.as_mut()?).map(|(it, _)| self.handle_status(it)) {
                Ok(None) => {}
                Ok(Some(_)) => break,
                Err(_) => return Some(false),
            }
        }
        self.unexpected_message();
        Some(false)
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

/// Writes to the cell's channel, staying at most [`WINDOW`] bytes ahead of what the cell has read.
struct ChannelWriter<'a> {
    link: &'a Link,
    unread: &'a mut usize,
}

impl Write for ChannelWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = bytes.len().min(CHUNK).min(WINDOW - *self.unread);
        // Also bound our own queue, since a server could acknowledge bytes that it has not read.
        if count == 0 || self.link.unsent() > 2 * WINDOW {
            return Err(ErrorKind::WouldBlock.into());
        }
        self.link.send(&ToRelay::Feed, bytes[..count].to_vec());
        *self.unread += count;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
