//! Reads the host's frames, and hands each to the thread or the event loop that waits for it.
//!
//! There is no reading thread. A thread that must wait reads for all of them, unless another one
//! already does. Python's signal handlers run only between reads, so they cannot tear a frame.

use std::collections::{HashMap, VecDeque};
use std::io::{self, ErrorKind, Read};
use std::ops::ControlFlow::{Break, Continue};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use pyo3::prelude::*;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::RecvFlags;
use rustix::time::{ClockId, clock_gettime};
use sandcell_protocol::{Inbox, Spinner, ToCell};

use super::exit;
use super::messages::Reply;

pub(super) struct Receiver {
    stream: UnixStream,
    received: Mutex<Received>,
    /// Notified after each read.
    has_read: Condvar,
    spinner: Spinner,
    /// Takes each reply that no thread is blocked on, with the number of its call.
    on_reply: Py<PyAny>,
}

#[derive(Default)]
struct Received {
    /// `None` while a thread is reading.
    inbox: Option<Inbox>,
    /// Every frame that is not a reply, a probe or an order to stop saving.
    orders: VecDeque<(ToCell, Vec<u8>)>,
    /// The calls that threads are blocked on, and their replies once they have come.
    blocked_calls: HashMap<u64, Option<Reply>>,
    /// The replies that `on_reply` has yet to get.
    other_replies: Vec<(u64, Reply)>,
    must_stop_saving: bool,
    is_probed: bool,
}

impl Receiver {
    pub(super) fn new(stream: UnixStream, on_reply: Py<PyAny>) -> Self {
        let inbox = Some(Inbox::new(usize::MAX, usize::MAX));
        let received = Mutex::new(Received { inbox, ..Received::default() });
        Self { stream, received, has_read: Condvar::new(), spinner: Spinner::default(), on_reply }
    }

    pub(super) fn stream(&self) -> &UnixStream {
        &self.stream
    }

    /// Waits for the next frame that is not a reply.
    pub(super) fn next_order(&self, py: Python<'_>) -> PyResult<(ToCell, Vec<u8>)> {
        self.wait(py, |received| received.orders.pop_front())
    }

    /// Fills `target` with the bytes that follow an order to load.
    pub(super) fn read_raw(&self, target: &mut [u8]) {
        let count = self.received.lock().inbox.as_mut().map_or(0, |inbox| inbox.take_raw(target));
        (&self.stream).read_exact(&mut target[count..]).unwrap_or_else(|_| exit());
    }

    pub(super) fn must_stop_saving(&self) -> bool {
        let mut received = self.received.lock();
        self.read(&mut received, RecvFlags::DONTWAIT);
        received.must_stop_saving
    }

    /// Whether the host has asked to hear when the script is idle, since this was last called.
    pub(super) fn take_probe(&self) -> bool {
        std::mem::take(&mut self.received.lock().is_probed)
    }

    /// Runs `send`, and waits for the reply to `call`. Gives `None` if the run ends first.
    /// `on_probe` is called if the host asks meanwhile whether the script is idle.
    pub(super) fn reply_to(
        &self,
        py: Python<'_>,
        call: u64,
        send: impl FnOnce() -> PyResult<()>,
        on_probe: impl Fn() -> PyResult<()>,
    ) -> PyResult<Option<Reply>> {
        // This comes first, since another thread may read the reply before `send` returns.
        self.received.lock().blocked_calls.insert(call, None);
        let reply = send().and_then(|()| {
            loop {
                let found = self.wait(py, |received| match received.blocked_calls.get_mut(&call) {
                    Some(None) => std::mem::take(&mut received.is_probed).then_some(Continue(())),
                    slot => Some(Break(slot.and_then(Option::take))),
                });
                match found? {
                    Break(reply) => return Ok(reply),
                    Continue(()) if py.detach(other_threads_rest) => on_probe()?,
                    Continue(()) => {
                        self.poll(py)?;
                        py.check_signals()?;
                        self.received.lock().is_probed = true;
                    }
                }
            }
        });
        self.received.lock().blocked_calls.remove(&call);
        reply
    }

    /// Has every pending [`reply_to`](Self::reply_to) give `None`.
    pub(super) fn abandon_calls(&self) {
        self.received.lock().blocked_calls.clear();
    }

    /// Drops what came on a stream that has since been replaced.
    pub(super) fn forget_orders(&self) {
        let mut received = self.received.lock();
        received.orders.clear();
        received.inbox.iter_mut().for_each(Inbox::clear);
    }

    pub(super) fn poll(&self, py: Python<'_>) -> PyResult<()> {
        self.read(&mut self.received.lock(), RecvFlags::DONTWAIT);
        self.deliver(py)
    }

    pub(super) fn stays_quiet(&self, time: Duration) -> bool {
        let timeout = Timespec::try_from(time).ok();
        let mut stream = [PollFd::new(&self.stream, PollFlags::IN)];
        self.received.lock().orders.is_empty() && poll(&mut stream, timeout.as_ref()) == Ok(0)
    }

    /// Returns when there is something to read, or after the time of one spin.
    pub(super) fn spin(&self) {
        self.spinner.spin(|| (!self.stays_quiet(Duration::ZERO)).then_some(()));
    }

    /// Reads, or lets another thread read, until `find` gives something.
    fn wait<T: Send>(
        &self,
        py: Python<'_>,
        find: impl Fn(&mut Received) -> Option<T> + Sync,
    ) -> PyResult<T> {
        loop {
            let found = py.detach(|| {
                let mut received = self.received.lock();
                find(&mut received).or_else(|| {
                    if !self.read(&mut received, RecvFlags::empty()) {
                        // A signal does not end this wait, so it is kept short.
                        self.has_read.wait_for(&mut received, Duration::from_millis(20));
                    }
                    find(&mut received)
                })
            });
            self.deliver(py)?;
            match found {
                Some(found) => return Ok(found),
                None => py.check_signals()?,
            }
        }
    }

    /// Reads once and sorts the frames. Returns `false` if another thread is reading.
    fn read(&self, received: &mut MutexGuard<'_, Received>, flags: RecvFlags) -> bool {
        let Some(mut inbox) = received.inbox.take() else { return false };
        match MutexGuard::unlocked(received, || inbox.fill(SpinningReader(self, flags))) {
            Ok(1..) => {}
            Err(error)
                if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {}
            _ => exit(),
        }
        while let Some(frame) = inbox.take().unwrap_or_else(|_| exit()) {
            match frame {
                (ToCell::Reply { call, raised }, body) => {
                    let reply = Reply { raised, body };
                    match received.blocked_calls.get_mut(&call) {
                        Some(slot) => *slot = Some(reply),
                        None => received.other_replies.push((call, reply)),
                    }
                }
                (ToCell::StopSaving, _) => received.must_stop_saving = true,
                (ToCell::Probe, _) => received.is_probed = true,
                order @ (ToCell::Load(_), _) => {
                    received.orders.push_back(order);
                    // What follows it is not a frame.
                    break;
                }
                order => {
                    (received.must_stop_saving, received.is_probed) = (false, false);
                    received.orders.push_back(order);
                }
            }
        }
        received.inbox = Some(inbox);
        self.has_read.notify_all();
        true
    }

    fn deliver(&self, py: Python<'_>) -> PyResult<()> {
        let replies = std::mem::take(&mut self.received.lock().other_replies);
        replies.into_iter().try_for_each(|reply| self.on_reply.call1(py, reply).map(drop))
    }
}

/// Whether the cell's other threads, if it has any, use next to no CPU time for a moment.
fn other_threads_rest() -> bool {
    let used = |clock| Duration::try_from(clock_gettime(clock)).unwrap_or_default();
    let others = || used(ClockId::ProcessCPUTime).saturating_sub(used(ClockId::ThreadCPUTime));
    let before = others();
    // Reading the two clocks one after the other leaves a little even in a cell with one thread.
    before < Duration::from_micros(50) || {
        std::thread::sleep(Duration::from_millis(50));
        others().saturating_sub(before) < Duration::from_millis(2)
    }
}

/// Reads the stream with these flags. A read that may block spins for a moment first.
struct SpinningReader<'a>(&'a Receiver, RecvFlags);

impl io::Read for SpinningReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(Receiver { stream, spinner, .. }, flags) = *self;
        let mut receive = |flags| rustix::net::recv(stream, &mut *buffer, flags);
        let early = flags.is_empty().then(|| spinner.spin(|| receive(RecvFlags::DONTWAIT).ok()));
        Ok(early.flatten().map_or_else(|| receive(flags), Ok)?.0)
    }
}
