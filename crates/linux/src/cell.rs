//! A cell on this machine: moves bytes between it and a run, and looks after its files.

use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use rustix::net::SendFlags;
use rustix::process::Signal;
use sandcell_backend::files::{Changes, File, Ledger, Spool};
use sandcell_backend::{
    CancelCheck, Cell, CellChannel, CellRequest, Context, End, Exit, MAX_HEAD, NoCheckpoint,
    Poller, Result, Status, Stream, descriptors, max_body,
};
use sandcell_protocol::{Inbox, Open, Outbox, ToCell};

use crate::attached::Attached;
use crate::factory::Lease;
use crate::memory_bound::Share;
use crate::mirror::Size;
use crate::out::{self, EmptyCheck};
use crate::supervisor::{Supervisor, Terms};
use crate::templates::Templates;
use crate::uploads::Uploads;

/// The most that an output pipe can hold: 16 of the largest pages. A cell cannot enlarge its pipes.
const PIPE_CAPACITY: usize = 1 << 20;
const READ_SIZE: usize = 64 << 10;

/// The channel's token in the poller. Those of stdout and stderr are 0 and 1.
const CHANNEL: u64 = 2;
const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

#[derive(Debug)]
pub(crate) struct LocalCell {
    lease: Lease,
    templates: Arc<Templates>,
    poller: Arc<Poller>,
    inbox: Inbox,
    /// What the cell has yet to read from earlier runs, or from the opening.
    backlog: Outbox,
    wants_writing: bool,
    /// The channel of the checkpoint that took over, if one has.
    successor: Option<UnixStream>,
    /// The cell's processes when its last run began.
    children: Vec<i32>,
    mounts: Vec<Attached>,
    uploads: Option<Uploads>,
    spool: Arc<Spool>,
    disk: u64,
    empty_check: EmptyCheck,
}

impl LocalCell {
    pub(crate) fn open(
        backend: &crate::LocalBackend,
        (lease, share): (Lease, Option<Share>),
        CellRequest { limits, open, ledger, poller, strict_deadlines, .. }: CellRequest<'_>,
        mounts: &[(&str, PathBuf)],
    ) -> Result<Self> {
        share.iter().for_each(|share| share.bound().enrol(&lease.supervisor));
        let terms =
            Terms { limits: *limits, poller: Some(poller.clone()), strict_deadlines, share };
        lease.supervisor.assign(terms);
        lease.set_disk(limits.disk)?;
        let mounts = mounts.iter().map(|(name, source)| Attached::new(&lease, name, source));
        let mounts = mounts.collect::<Result<Vec<_>>>()?;
        let describe = |it: &Attached| (it.name.clone(), it.target.as_os_str().as_bytes().into());
        let open = Open {
            mounts: mounts.iter().map(describe).collect(),
            value_limit: limits.value,
            disk_limit: limits.disk,
            process_limit: limits.processes,
            ..open
        };
        let mut backlog = Outbox::default();
        backlog
            .push(&ToCell::Open(open), Vec::new())
            .map_err(io::Error::other)
            .context("open a cell")?;
        // The cell gets ready while the caller goes on. A failure shows at the first run.
        let _ = backlog.flush(Channel(&lease.streams.channel));
        lease.replenish();

        if !ledger.is_empty() {
            let (work, now) = (lease.supervisor.cell.work(), SystemTime::now());
            let restored = descriptors::patiently(|| out::restore(ledger, work, now));
            restored.context("give the session's files to a fresh cell")?;
        }

        let inbox = Inbox::new(MAX_HEAD, max_body(limits));
        let cell = Self {
            lease,
            templates: backend.templates.clone(),
            poller,
            inbox,
            backlog,
            wants_writing: false,
            successor: None,
            children: Vec::new(),
            mounts,
            uploads: None,
            spool: backend.spool.clone(),
            disk: limits.disk,
            empty_check: EmptyCheck::default(),
        };
        let Self { lease: Lease { streams, .. }, poller, .. } = &cell;
        poller.add(&streams.channel, CHANNEL).context("watch a cell")?;
        for (token, pipe) in (0..).zip(&streams.output) {
            poller.add(pipe, token).context("watch a cell")?;
        }
        Ok(cell)
    }

    fn supervisor(&self) -> &Supervisor {
        &self.lease.supervisor
    }

    fn channel(&self) -> &UnixStream {
        channel_of(&self.successor, &self.lease)
    }

    /// Whether each of stdout, stderr and the channel is ready, by its token.
    fn ready(&self) -> [bool; 3] {
        let mut ready = [false; 3];
        self.poller.poll(Some(Duration::ZERO), |token, _| ready[token as usize] = true);
        ready
    }

    /// Returns whether there was anything to read.
    fn read_channel(&mut self, run: &mut dyn CellChannel) -> bool {
        match self.inbox.fill(channel_of(&self.successor, &self.lease)) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
            Ok(0) | Err(_) => run.end(End::Died),
            Ok(_) => {}
        }
        while !run.has_ended() {
            match self.inbox.take() {
                Ok(Some((message, body))) => run.receive(message, body),
                Ok(None) => break,
                Err(error) => run.end(End::Violation(error)),
            }
        }
        true
    }

    /// Returns whether the pipe may hold more.
    fn read_output(&self, index: usize, run: &mut dyn CellChannel) -> bool {
        let pipe = &self.lease.streams.output[index];
        let mut bytes = Vec::with_capacity(READ_SIZE);
        if pipe.take(READ_SIZE as u64).read_to_end(&mut bytes).is_ok() && bytes.len() < READ_SIZE {
            // The script has closed the pipe, which would otherwise keep the poller ready for ever.
            self.poller.remove(pipe);
        }
        run.print(STREAMS[index], &bytes);
        bytes.len() == READ_SIZE
    }

    fn finish_run(&mut self, run: &mut dyn CellChannel) {
        if !run.cell_survives() {
            self.supervisor().kill();
        }
        let status = self.supervisor().end();
        // The script printed before it ended, so all of its output is in the pipes by now.
        let ready = self.ready();
        for index in (0..2).filter(|index| ready[*index]) {
            (0..PIPE_CAPACITY / READ_SIZE).all(|_| self.read_output(index, run));
        }
        // A frame that is partly sent must be finished, or the next run's would be misread.
        self.backlog.append(run.close(status));
    }
}

impl Cell for LocalCell {
    fn is_dead(&mut self) -> bool {
        self.supervisor().status().dead
    }

    fn is_settled(&mut self, wait: bool) -> bool {
        self.supervisor().checkpoint_settled(wait)
    }

    fn is_outdated(&self) -> bool {
        self.templates.has_better_than(&self.lease.factory)
    }

    fn extension(&self) -> Option<Duration> {
        self.supervisor().extension()
    }

    fn update_mount(&mut self, name: &str, path: &Path, _: CancelCheck<'_>) -> Result<(), String> {
        let others = self.mounts.iter().filter(|mount| mount.name != name);
        let room = Size::room(self.disk, others.map(Attached::size));
        let mount = self.mounts.iter_mut().find(|mount| mount.name == name);
        mount.map_or(Ok(()), |mount| mount.update(&self.lease, path, room))
    }

    fn add_upload(&mut self, name: &str, file: &File, _: CancelCheck<'_>) -> io::Result<()> {
        let uploads = match &mut self.uploads {
            Some(uploads) => uploads,
            none => none.insert(Uploads::attach(&self.lease)?),
        };
        descriptors::patiently(|| uploads.add(&self.lease, name, file))
    }

    fn make_expendable(&mut self) {
        self.supervisor().set_expendable(true);
    }

    fn reclaim(&mut self, _: bool) -> bool {
        self.supervisor().set_expendable(false);
        true
    }

    fn begin(&mut self, deadline: Instant) {
        self.children = self.supervisor().list();
        self.lease.begin(deadline);
    }

    fn begin_snapshot(&mut self, deadline: Instant) {
        self.supervisor().tell_room();
        self.begin(deadline);
    }

    fn checkpoint(&mut self, possible: bool) {
        let gated = self.supervisor().cell.gate().is_some();
        let why = if gated { NoCheckpoint::UnreadFrames } else { NoCheckpoint::NoGate };
        self.supervisor().drop_checkpoint(why);
        // Nothing flushes the backlog between runs, so an order queued behind other frames would
        // never arrive.
        if possible && gated && self.backlog.is_empty() {
            self.lease.expect_checkpoint();
            let channel = Channel(channel_of(&self.successor, &self.lease));
            let _ = self
                .backlog
                .push(&ToCell::Checkpoint, Vec::new())
                .map(|()| self.backlog.flush(channel));
        }
    }

    fn roll_back(&mut self) -> bool {
        let Some(channel) = self.supervisor().promote() else { return false };
        self.poller.remove(self.channel());
        let watched = self.poller.add(self.successor.insert(channel), CHANNEL);
        self.inbox.clear();
        (self.backlog, self.wants_writing) = (Outbox::default(), false);
        watched.inspect_err(|_| self.supervisor().kill()).is_ok()
    }

    fn is_alone(&self) -> bool {
        self.supervisor().is_alone()
    }

    fn cannot_fork(&mut self, keep_waiting: Option<CancelCheck<'_>>) -> Option<bool> {
        use NoCheckpoint::{NoGate, ThreadsOrProcesses};
        let is_settled = self.is_settled(keep_waiting.is_some());
        is_settled.then(|| matches!(self.why_no_checkpoint(), NoGate | ThreadsOrProcesses))
    }

    fn why_no_checkpoint(&self) -> NoCheckpoint {
        self.supervisor().why_no_checkpoint()
    }

    fn flush(&mut self, run: &mut dyn CellChannel) {
        if run.take_interruption() {
            self.supervisor().interrupt();
        }
        if let Some(deadline) = run.take_deadline() {
            self.supervisor().set_deadline(deadline);
        }
        let mut channel = Channel(channel_of(&self.successor, &self.lease));
        let flushed = self.backlog.flush(channel).and_then(|()| run.flush(&mut channel));
        // Any other failure means that the cell has closed its end, which reading will show.
        let blocked = flushed.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        if std::mem::replace(&mut self.wants_writing, blocked) != blocked {
            let _ = self.poller.want_writing(self.channel(), CHANNEL, blocked);
        }
        self.supervisor().set_driver_idle(run.is_driver_idle());
    }

    fn exchange(&mut self, run: &mut dyn CellChannel) {
        let ready = self.ready();
        let status = self.supervisor().status();
        if status.timed_out {
            run.time_out();
        }
        for index in (0..2).filter(|index| ready[*index]) {
            self.read_output(index, run);
        }
        if status.dead || status.overdue {
            // Nothing in the cell is running, so it cannot keep this loop going by sending more.
            while !run.has_ended() && self.read_channel(run) {}
            run.end(if status.dead { End::Died } else { End::Unresponsive });
        } else if ready[CHANNEL as usize] {
            self.read_channel(run);
        }
        if run.has_ended() { self.finish_run(run) } else { self.flush(run) }
    }

    fn out_is_empty(&mut self) -> bool {
        self.empty_check.is_empty(self.lease.supervisor.cell.work())
    }

    fn survey(&mut self, vanished: bool, _: CancelCheck<'_>) -> (Status, Option<Exit>) {
        let supervisor = self.supervisor();
        if !supervisor.status().dead {
            supervisor.sample(true);
            supervisor.check_disk(true);
        }
        let status = supervisor.status();
        let exit =
            (vanished && status.breach.is_none()).then(|| supervisor.exit_status()).flatten();
        let explain = |exit: std::process::ExitStatus| match exit.signal() {
            Some(signal) if signal == Signal::XFSZ.as_raw() => Exit::FileTooLarge,
            _ => Exit::Other(exit.to_string()),
        };
        // Measuring also fails for a cell that is already exiting. Blame the measurement only if
        // the host killed the cell.
        let killed = exit.is_none_or(|exit| exit.signal() == Some(Signal::KILL.as_raw()));
        let cause = supervisor.killed_because().filter(|_| killed);
        (status, cause.map(Exit::Other).or(exit.map(explain)))
    }

    fn collect(&mut self, ledger: &Ledger, began: SystemTime) -> io::Result<Changes> {
        if ledger.is_empty() && self.out_is_empty() {
            return Ok(Changes::default());
        }
        let work = self.supervisor().cell.work();
        descriptors::patiently(|| out::collect(ledger, work, began, &self.spool, self.disk))
    }

    fn undo(&mut self, ledger: &mut Ledger, began: SystemTime) -> bool {
        // Processes that the run started would otherwise go on writing files during the next one.
        self.supervisor().kill_children_since(&self.children);
        let is_unchanged = ledger.is_empty() && self.out_is_empty();
        let work = self.supervisor().cell.work();
        is_unchanged || descriptors::patiently(|| out::restore(ledger, work, began)).is_ok()
    }

    fn kill(&mut self) {
        self.supervisor().kill();
    }
}

impl Drop for LocalCell {
    fn drop(&mut self) {
        // A fork of the host shares the poller, and must leave it as it is.
        if self.lease.is_ours() {
            self.poller.remove(self.channel());
            self.lease.streams.output.iter().for_each(|pipe| self.poller.remove(pipe));
            self.uploads.iter().for_each(Uploads::remove);
        }
    }
}

/// The cell's present channel. This is not a method, so that callers can borrow the other fields at
/// the same time.
fn channel_of<'a>(successor: &'a Option<UnixStream>, lease: &'a Lease) -> &'a UnixStream {
    successor.as_ref().unwrap_or(&lease.streams.channel)
}

/// Writes without the SIGPIPE that would end a host that does not ignore it.
#[derive(Clone, Copy)]
struct Channel<'a>(&'a UnixStream);

impl io::Write for Channel<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::net::send(self.0, bytes, SendFlags::NOSIGNAL)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
