//! Carries a run's frames to a remote cell and back, and ends a run that the server does not.

use std::io::{self, ErrorKind, Write};
use std::time::{Duration, Instant};

use sandcell_backend::{Cell, CellChannel, End, Status, Stream};
use sandcell_protocol::Outbox;

use super::{IN_TRANSIT, ROUND, RemoteCell};
use crate::Link;
use crate::wire::{CHUNK, FromRelay, ToRelay, WINDOW};

/// How long after a deadline or an interruption the server has to end the run, before the client
/// cuts the connection.
const END_TIMEOUT: Duration = Duration::from_secs(4);

impl RemoteCell {
    pub(super) fn begin_with(&mut self, message: fn(Duration) -> ToRelay, deadline: Instant) {
        (self.deadline, self.must_end, self.running, self.files) =
            (Some(deadline), None, true, None);
        if self.forks.begin_run() && !self.is_server_old {
            self.send(&ToRelay::ReportAlone);
        }
        self.send(&message(deadline.saturating_duration_since(Instant::now())));
        if self.link.ending().is_some() {
            self.link.poller().ring();
        }
    }

    /// Sends what the run has for the cell and for its clock.
    pub(super) fn send_frames(&mut self, run: &mut dyn CellChannel) {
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

    /// Takes the frames that have arrived, and ends the run if the server has not in time.
    pub(super) fn receive_frames(&mut self, run: &mut dyn CellChannel) {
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
                return self.send_frames(run);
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

    fn feed(&mut self) -> (&mut Outbox, ChannelWriter<'_>) {
        (&mut self.backlog, ChannelWriter { link: &self.link, unread: &mut self.unread })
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
