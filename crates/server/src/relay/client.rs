//! The client as its cell sees it: the other end of the channel, and the run's clock.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use sandcell_backend::{CellChannel, End, Status, Stream};
use sandcell_protocol::{FromCell, Outbox};
use sandcell_remote::Link;
use sandcell_remote::wire::{CHUNK, FromRelay, WINDOW};

/// The client, in the role that the engine has for a local cell.
#[derive(Debug)]
pub(super) struct Client<'a> {
    pub link: &'a mut Link,
    /// The bytes that it has sent for the cell, and that the cell has yet to read.
    pub fed: VecDeque<u8>,
    /// How many bytes the cell has read since the client was last sent `Taken`.
    taken: usize,
    pub run: RunState,
}

/// The clock and the ending of the run that is under way, or that ran last.
#[derive(Debug)]
pub(super) struct RunState {
    pub deadline: Instant,
    paused: Option<Instant>,
    clock_moved: bool,
    must_interrupt: bool,
    interrupted: bool,
    timed_out: bool,
    /// The cell's last frame, held back until the output that came before it has been sent.
    done: Option<(FromCell, Vec<u8>)>,
    pub end: Option<End>,
}

impl RunState {
    pub(super) fn new(deadline: Instant) -> Self {
        Self {
            deadline,
            paused: None,
            clock_moved: false,
            must_interrupt: false,
            interrupted: false,
            timed_out: false,
            done: None,
            end: None,
        }
    }

    pub(super) fn interrupt(&mut self) {
        self.must_interrupt = !std::mem::replace(&mut self.interrupted, true);
    }

    pub(super) fn pause(&mut self, now: Instant) {
        self.paused.get_or_insert(now);
        self.clock_moved = true;
    }

    pub(super) fn resume(&mut self, now: Instant) {
        self.deadline += self.paused.take().map_or(Duration::ZERO, |since| now - since);
        self.clock_moved = true;
    }

    /// Whether it was interrupted, or passed its deadline.
    pub(super) fn was_stopped(&self) -> bool {
        self.interrupted || self.timed_out
    }
}

impl<'a> Client<'a> {
    pub(super) fn new(link: &'a mut Link) -> Self {
        Self { link, fed: VecDeque::new(), taken: 0, run: RunState::new(Instant::now()) }
    }

    pub(super) fn send(&self, message: &FromRelay) {
        self.link.send(message, Vec::new());
    }

    /// Drops the first `count` queued bytes. After every quarter of a window, tells the client that
    /// it may send more.
    pub(super) fn discard(&mut self, count: usize) {
        self.fed.drain(..count);
        if self.fed.is_empty() {
            self.fed.shrink_to(CHUNK);
        }
        self.taken += count;
        if self.taken >= WINDOW / 4 {
            let taken = std::mem::take(&mut self.taken);
            self.send(&FromRelay::Taken(taken));
        }
    }
}

impl CellChannel for Client<'_> {
    fn receive(&mut self, message: FromCell, body: Vec<u8>) {
        match &message {
            FromCell::Done { fault, .. } => {
                self.end(End::Done(fault.clone().map_or(Ok(Vec::new()), Err)));
                self.run.done = Some((message, body));
            }
            _ => self.link.send(&FromRelay::Cell(message), body),
        }
    }

    fn print(&mut self, stream: Stream, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.link.send(&FromRelay::Output { stderr: stream == Stream::Stderr }, bytes.into());
        }
    }

    fn time_out(&mut self) {
        if !std::mem::replace(&mut self.run.timed_out, true) {
            self.send(&FromRelay::TimedOut);
        }
    }

    fn end(&mut self, end: End) {
        self.run.end.get_or_insert(end);
    }

    fn ending(&self) -> Option<&End> {
        self.run.end.as_ref()
    }

    fn flush(&mut self, channel: &mut dyn Write) -> io::Result<()> {
        while !self.fed.is_empty() {
            let count = channel.write(self.fed.as_slices().0)?;
            self.discard(count);
        }
        Ok(())
    }

    fn take_interruption(&mut self) -> bool {
        std::mem::take(&mut self.run.must_interrupt)
    }

    fn take_deadline(&mut self) -> Option<Option<Instant>> {
        let run = &mut self.run;
        std::mem::take(&mut run.clock_moved).then(|| run.paused.is_none().then_some(run.deadline))
    }

    fn close(&mut self, status: Status) -> Outbox {
        self.run.timed_out |= status.timed_out;
        match (self.run.done.take(), &self.run.end) {
            (Some((message, body)), _) => {
                self.link.send(&FromRelay::Finished(message, status), body)
            }
            (None, end) => self.send(&FromRelay::Ended(end.clone().unwrap_or(End::Died), status)),
        }
        Outbox::default()
    }
}
