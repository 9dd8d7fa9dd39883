//! Has a cell save its variables, or load them.
//!
//! Either may run a script's own code, such as `__reduce__`, so it goes as a run does: under the
//! session's limits, and with nothing trusted. But every call is refused, and output is dropped.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::time::{Duration, Instant};

use sandcell_backend::files::Spool;
use sandcell_backend::{
    CancelCheck, Cell, CellChannel, Context, End, Exit, Poller, Status, Stream,
};
use sandcell_protocol::{
    self as protocol, CHUNK_SIZE, Cause, FromCell, Load, Outbox, Progress, Save, Skipped, ToCell,
};

use super::Variables;
use super::receiver::Receiver;
use crate::run::exception;
use crate::{Error, Limit, Limits, Result, text};

const MOST_SKIPPED: usize = 10_000;
/// How many chunks of a load may be waiting to be sent.
const READ_AHEAD: usize = 8;

/// Why variables were not saved or loaded.
#[derive(Debug)]
pub(super) enum Trouble {
    /// The host asked the cell to stop.
    Stopped,
    /// This variable crashed the cell or held it up. Another attempt may succeed without it.
    Variable(String),
    /// A clause that says what went wrong, and what to do.
    Cell(String),
    Host(Error),
}

/// A cell that is between runs, and what it takes to drive it.
pub(super) struct Idle<'a> {
    pub cell: &'a mut dyn Cell,
    pub poller: &'a Poller,
    pub limits: &'a Limits,
    /// If this says `false`, the cell is interrupted as a script would be.
    pub keep_waiting: CancelCheck<'a>,
}

/// What one save needs.
pub(super) struct SaveRequest<'a> {
    pub earlier: &'a Variables,
    pub skip: Vec<String>,
    pub recall: Option<u64>,
    pub after_failure: bool,
    pub spool: &'a Spool,
    /// If this says `true`, the cell is asked to stop at its next chunk, which cannot harm it.
    pub must_yield: &'a dyn Fn() -> bool,
}

struct Exchange<'a> {
    token: u64,
    order: Outbox,
    /// The bytes that follow an order to load, and those of them that are being written.
    parts: Box<dyn Iterator<Item = Result<Vec<u8>>> + 'a>,
    unwritten: io::Cursor<Vec<u8>>,
    /// The frames that follow those.
    later: Outbox,
    receiver: Option<Receiver<'a>>,
    refusals_left: u32,
    working_on: Option<(String, Instant)>,
    skipped: Vec<Skipped>,
    host_error: Option<Error>,
    must_interrupt: bool,
    timed_out: bool,
    end: Option<End>,
}

impl Idle<'_> {
    /// Also says whether the cell gave up its checkpoint for lack of memory.
    pub(super) fn save(self, request: SaveRequest<'_>) -> (Result<Variables, Trouble>, bool) {
        let SaveRequest { earlier, skip, recall, after_failure, spool, must_yield } = request;
        let limit = self.limits.memory;
        let receiver = Receiver::new(spool, earlier, limit);
        let order = |run| ToCell::Save(Save { run, limit, skip, recall, after_failure });
        let mut exchange = Exchange::new(order, receiver.known_hashes(), self.limits);
        exchange.receiver = Some(receiver);
        let (kept, status) = self.drive(&mut exchange, must_yield);
        let Exchange { receiver, skipped, .. } = exchange;
        let finish = |kept: Vec<u8>| {
            let variables = receiver.and_then(|it| it.finish(&kept, skipped));
            variables.ok_or_else(|| Trouble::Cell("the cell broke the protocol".into()))
        };
        (kept.and_then(finish), status.gave_up_checkpoint)
    }

    /// Returns the variables that did not come back.
    pub(super) fn load(
        self,
        saved: &Variables,
        skip: Vec<String>,
    ) -> Result<Vec<Skipped>, Trouble> {
        let sizes: Vec<_> = saved.parts.iter().map(|part| part.size).collect();
        let size = sizes.iter().sum::<u64>();
        if size > self.limits.memory {
            return Err(past(Limit::Memory, self.limits));
        }
        let order = |run| ToCell::Load(Load { run, sizes, skip });
        let chunks = || saved.parts.iter().flat_map(|part| saved.chunks.read_all(part));
        std::thread::scope(|scope| {
            let mut exchange = Exchange::new(order, Vec::new(), self.limits);
            // Reading and checking chunks takes as long as sending them, so a thread works ahead.
            let (sender, ahead) = std::sync::mpsc::sync_channel(READ_AHEAD);
            let read = move || chunks().try_for_each(|chunk| sender.send(chunk)).is_ok();
            let reader = std::thread::Builder::new().name("sandcell-load".into());
            let is_large = size > (READ_AHEAD * CHUNK_SIZE) as u64;
            exchange.parts = if is_large && reader.spawn_scoped(scope, read).is_ok() {
                Box::new(ahead.into_iter())
            } else {
                Box::new(chunks())
            };
            self.drive(&mut exchange, &|| false).0.map(|_| exchange.skipped)
        })
    }

    /// Returns the body of the cell's last frame.
    fn drive(
        self,
        exchange: &mut Exchange<'_>,
        must_yield: &dyn Fn() -> bool,
    ) -> (Result<Vec<u8>, Trouble>, Status) {
        let Self { cell, poller, limits, keep_waiting } = self;
        let allowed = Duration::from_secs_f64(limits.seconds);
        cell.is_settled(true);
        cell.begin_snapshot(Instant::now() + allowed);
        let (mut has_yielded, mut is_interrupted) = (false, false);
        let mut asked = Instant::now();
        while !exchange.has_ended() {
            if !has_yielded && must_yield() {
                has_yielded = exchange.later.push(&ToCell::StopSaving, Vec::new()).is_ok();
            }
            // Asking may have to wait for the caller's interpreter, so it is not done at every chunk.
            if !is_interrupted && asked.elapsed() >= Duration::from_millis(50) {
                (is_interrupted, asked) = (!keep_waiting(), Instant::now());
                exchange.must_interrupt = is_interrupted;
            }
            cell.flush(exchange);
            if exchange.host_error.is_some() {
                cell.kill();
            }
            poller.wait(Duration::from_millis(100));
            cell.exchange(exchange);
        }
        let vanished = matches!(exchange.end, Some(End::Died));
        let (status, exit) = cell.survey(vanished, &mut || !is_interrupted && keep_waiting());
        let (is_save, culprit) = (exchange.receiver.is_some(), exchange.working_on.take());
        let trouble = match (exchange.end.take(), status.breach, culprit) {
            (Some(End::Done(Ok(body))), ..) if !status.dead => return (Ok(body), status),
            _ if is_interrupted => Trouble::Host(Error::Interrupted),
            _ if let Some(error) = exchange.host_error.take() => Trouble::Host(error),
            (Some(End::Done(Err(_))), ..) if has_yielded && !exchange.timed_out => Trouble::Stopped,
            _ if let Some(Exit::Disconnected(why)) = &exit => {
                Trouble::Cell(format!("the connection to the server was lost ({why})"))
            }
            // To leave a variable out of a load would lose it for good, where higher limits would not.
            (_, Some(_), Some((name, _))) if is_save => Trouble::Variable(name),
            (_, Some(limit), _) => past(limit, limits),
            (.., Some((name, since)))
                if exchange.timed_out && is_save && since.elapsed() > allowed / 2 =>
            {
                Trouble::Variable(name)
            }
            _ if exchange.timed_out => past(Limit::Seconds, limits),
            (Some(End::Done(Err(fault))), ..) if fault.cause == Cause::Memory => {
                past(Limit::Memory, limits)
            }
            (Some(End::Done(Err(fault))), ..) => {
                Trouble::Cell(text::clip(&format!("{}: {}", fault.type_name, fault.message), 500))
            }
            (Some(End::Violation(error)), ..) => {
                Trouble::Cell(format!("the cell broke the protocol: {error}"))
            }
            (.., Some((name, _))) => Trouble::Variable(name),
            _ => Trouble::Cell("the cell ended".into()),
        };
        (Err(trouble), status)
    }
}

fn past(limit: Limit, limits: &Limits) -> Trouble {
    let (name, most) = (limit.name(), limits.show(limit));
    let how = if limit == Limit::Seconds { "take too long" } else { "are too large" };
    Trouble::Cell(format!("the variables {how} for Limits.{name}, which is {most}; raise that"))
}

impl Exchange<'_> {
    fn new(order: impl FnOnce(u64) -> ToCell, body: Vec<u8>, limits: &Limits) -> Self {
        let (token, mut outbox) = (RandomState::new().hash_one(()), Outbox::default());
        let queued = outbox.push(&order(token), body).map_err(io::Error::other);
        Self {
            token,
            order: outbox,
            parts: Box::new(std::iter::empty()),
            unwritten: io::Cursor::default(),
            later: Outbox::default(),
            receiver: None,
            refusals_left: limits.calls.clamp(100, 10_000),
            working_on: None,
            skipped: Vec::new(),
            host_error: queued.context("speak to a cell").err(),
            must_interrupt: false,
            timed_out: false,
            end: None,
        }
    }

    fn interpret(&mut self, message: FromCell, body: Vec<u8>) -> Result<(), protocol::Error> {
        match message {
            FromCell::Done { run, fault } if run == self.token => {
                self.end(End::Done(fault.map_or(Ok(body), Err)));
            }
            FromCell::Call { call, .. } if self.refusals_left > 0 => {
                self.refusals_left -= 1;
                let why = "Tools and requests are refused while variables are saved or loaded.";
                let raised = Some(exception("PermissionError", why.into()));
                self.later.push(&ToCell::Reply { call, raised }, Vec::new())?;
            }
            FromCell::Snapshot(Progress::WorkingOn(name)) => {
                self.working_on = Some((text::clip(&name, 1000), Instant::now()));
            }
            FromCell::Snapshot(Progress::Skipped(Skipped { name, why, line })) => {
                let [name, why, line] = [name, why, line].map(|it| text::clip(&it, 200));
                if self.skipped.len() < MOST_SKIPPED {
                    self.skipped.push(Skipped { name, why, line });
                }
            }
            FromCell::Snapshot(progress) => {
                let receiver = self.receiver.as_mut().ok_or(protocol::Error::Malformed)?;
                if let Err(error) = receiver.take(progress, &body)? {
                    self.host_error = Some(error);
                }
            }
            // An object may draw itself as it is loaded, and a thread may give up a call.
            FromCell::Image | FromCell::Cancel { .. } => {}
            _ => return Err(protocol::Error::Malformed),
        }
        Ok(())
    }
}

impl CellChannel for Exchange<'_> {
    fn receive(&mut self, message: FromCell, body: Vec<u8>) {
        if let Err(error) = self.interpret(message, body) {
            self.end(End::Violation(error));
        }
    }

    fn print(&mut self, _: Stream, _: &[u8]) {}

    fn time_out(&mut self) {
        self.timed_out = true;
    }

    fn end(&mut self, end: End) {
        self.end.get_or_insert(end);
    }

    fn ending(&self) -> Option<&End> {
        self.end.as_ref()
    }

    fn is_driver_idle(&self) -> bool {
        true
    }

    fn flush(&mut self, channel: &mut dyn Write) -> io::Result<()> {
        self.order.flush(&mut *channel)?;
        while self.host_error.is_none() {
            let position = self.unwritten.position() as usize;
            match &self.unwritten.get_ref()[position..] {
                [] => match self.parts.next() {
                    Some(Ok(bytes)) => self.unwritten = io::Cursor::new(bytes),
                    Some(Err(error)) => self.host_error = Some(error),
                    None => return self.later.flush(channel),
                },
                rest => {
                    let count = channel.write(rest)?;
                    self.unwritten.set_position((position + count) as u64);
                }
            }
        }
        Ok(())
    }

    fn take_interruption(&mut self) -> bool {
        std::mem::take(&mut self.must_interrupt)
    }

    fn take_deadline(&mut self) -> Option<Option<Instant>> {
        None
    }

    fn close(&mut self, status: Status) -> Outbox {
        self.timed_out |= status.timed_out;
        let mut unsent = std::mem::take(&mut self.order);
        unsent.append(std::mem::take(&mut self.later));
        unsent
    }
}
