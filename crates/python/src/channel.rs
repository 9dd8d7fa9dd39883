//! A cell's end of the channel, shared by all of its threads and event loops.
//!
//! Whoever waits and finds nobody reading reads for everyone. Python's signal handlers run only
//! between whole steps here, so an interruption cannot tear a frame.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, IntoRawFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use pyo3::exceptions::{PyOSError, PyRuntimeError};
use pyo3::prelude::*;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::RecvFlags;
use sandcell_confine::inside::Sealed;
use sandcell_protocol::{
    Cause, Fault, FromCell, Inbox, Order, Outbox, Raised, Signature, Spinner, ToCell,
};

use crate::codec::{self, Encoded};

/// A tool's name, alias, whether it is awaited, its docstring, and whether it is sandcell's own.
type Tool = (String, String, bool, String, bool);
/// The tools, the mounts, whether there is a network, the limit on values, the documents, and
/// whether scripts will be type-checked.
type Opening = (Vec<Tool>, Vec<(String, OsString)>, bool, u64, Vec<String>, bool);
/// The code, its inputs, its own tools, whether the last run was discarded, the contracts to check
/// it against, and whether the last run's value is wanted in a variable.
type Job = (String, Reply, Vec<Tool>, bool, Option<String>, bool);
type FaultFields = (String, String, String, String, Option<(u32, String)>);

#[pyclass(frozen)]
pub(crate) struct Channel {
    stream: UnixStream,
    sealed: Mutex<Option<Sealed>>,
    limit: OnceLock<u64>,
    /// The run under way. Held while writing, so that nothing follows a run's last frame.
    run: Mutex<Option<u64>>,
    last_run: Mutex<Option<u64>>,
    mail: Mutex<Mail>,
    delivered: Condvar,
    /// This process's child that holds the variables as they were before the present run.
    checkpoint: Mutex<Option<i32>>,
    spinner: Spinner,
    /// Takes the replies that no thread is blocked on.
    on_reply: Py<PyAny>,
}

struct Mail {
    /// `None` while a thread is reading.
    inbox: Option<Inbox>,
    orders: VecDeque<(ToCell, Vec<u8>)>,
    /// The calls that threads are blocked on, and their replies once they have come.
    awaited: HashMap<u64, Option<Reply>>,
    others: Vec<(u64, Reply)>,
}

#[pyclass(frozen)]
pub(crate) struct Reply {
    raised: Option<Raised>,
    body: Vec<u8>,
}

#[pymethods]
impl Reply {
    #[getter]
    fn raised(&self) -> Option<(&str, &str, &str)> {
        self.raised.as_ref().map(|it| (it.name.as_str(), it.base.as_str(), it.message.as_str()))
    }

    fn value<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        (!self.body.is_empty()).then(|| codec::decode(py, &self.body)).transpose()
    }
}

#[pymethods]
impl Channel {
    /// A channel on which a run of `code` waits, and its other end, for the caller to close.
    #[staticmethod]
    fn rehearsal(py: Python<'_>, code: String, check: Option<String>) -> PyResult<(Self, RawFd)> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut outbox = Outbox::default();
        let run = ToCell::Run(Order { code, check, ..Order::default() });
        outbox.push(&run, Vec::new()).map_err(codec::Failure::Limit)?;
        outbox.flush(&theirs)?;
        Ok((Self::new(None, ours, py.None()), theirs.into_raw_fd()))
    }

    fn fileno(&self) -> RawFd {
        self.stream.as_raw_fd()
    }

    /// Waits for a session, and closes the boundary before anything of it is returned.
    fn open(&self, py: Python<'_>) -> PyResult<Opening> {
        let (ToCell::Open(open), _) = self.wait(py, |mail| mail.orders.pop_front())? else {
            leave()
        };
        let mounts = open.mounts.into_iter().map(|(name, path)| (name, OsString::from_vec(path)));
        let mounts: Vec<_> = mounts.collect();
        let Some(sealed) = self.sealed.lock().take() else { leave() };
        let opened = sealed.open(mounts.iter().map(|(_, path)| Path::new(path)), open.disk_limit);
        opened.map_err(|error| PyOSError::new_err(error.to_string()))?;
        let limit = *self.limit.get_or_init(|| open.value_limit);
        Ok((tools(open.tools), mounts, open.network, limit, open.documents, open.checked))
    }

    /// Whether the host sends nothing for this long.
    fn stays_quiet(&self, seconds: f64) -> bool {
        let timeout = Timespec::try_from(Duration::from_secs_f64(seconds)).ok();
        let mut stream = [PollFd::new(&self.stream, PollFlags::IN)];
        self.mail.lock().orders.is_empty() && poll(&mut stream, timeout.as_ref()) == Ok(0)
    }

    fn next_run(&self, py: Python<'_>) -> PyResult<Job> {
        let order = loop {
            match self.wait(py, |mail| mail.orders.pop_front())? {
                (ToCell::Checkpoint, _) => py.detach(|| self.checkpoint()),
                order => break order,
            }
        };
        let (ToCell::Run(order), body) = order else { leave() };
        let Order { run, code, tools: signatures, after_failure, check, recall } = order;
        let last = self.last_run.lock().replace(run);
        let recall = recall.is_some() && recall == last;
        py.detach(|| *self.run.lock() = Some(run));
        Ok((code, Reply { raised: None, body }, tools(signatures), after_failure, check, recall))
    }

    /// Makes a call, whose reply goes to `on_reply`.
    fn start(
        &self,
        py: Python<'_>,
        call: u64,
        tool: Option<String>,
        arguments: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let body = codec::encode(arguments, self.limit.get().copied().unwrap_or(0))?;
        self.send(py, |run| FromCell::Call { run, call, tool }, body)
    }

    /// Makes a call and waits for its reply.
    fn call(
        &self,
        py: Python<'_>,
        call: u64,
        tool: Option<String>,
        arguments: &Bound<'_, PyAny>,
    ) -> PyResult<Reply> {
        self.mail.lock().awaited.insert(call, None);
        let reply = self.start(py, call, tool, arguments).and_then(|()| {
            self.wait(py, |mail| match mail.awaited.get_mut(&call) {
                Some(slot) => slot.take().map(Ok),
                None => Some(Err(run_has_ended())),
            })?
        });
        self.mail.lock().awaited.remove(&call);
        reply
    }

    fn cancel(&self, py: Python<'_>, call: u64) {
        let _ = self.send(py, |_| FromCell::Cancel { call }, Vec::new());
    }

    /// Reads what has come, without waiting.
    fn poll(&self, py: Python<'_>) -> PyResult<()> {
        self.read(&mut self.mail.lock(), RecvFlags::DONTWAIT);
        self.deliver(py)
    }

    /// Reads what comes within the time of a spin.
    fn linger(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.spinner.spin(|| (!self.stays_quiet(0.0)).then_some(())));
        self.poll(py)
    }

    fn checked(&self, py: Python<'_>, complete: bool) -> PyResult<()> {
        self.send(py, |_| FromCell::Checked { complete }, Vec::new())
    }

    fn show(&self, py: Python<'_>, image: &[u8]) -> PyResult<()> {
        self.send(py, |_| FromCell::Image, image.to_vec())
    }

    fn succeed(&self, py: Python<'_>, mut value: PyRefMut<'_, Encoded>) -> PyResult<()> {
        self.send(py, |run| FromCell::Done { run, fault: None }, std::mem::take(&mut value.0))
    }

    fn fail(&self, py: Python<'_>, fault: FaultFields) -> PyResult<()> {
        let (cause, type_name, message, traceback, line) = fault;
        let cause = match cause.as_str() {
            "memory" => Cause::Memory,
            "disk" => Cause::Disk,
            "value" => Cause::Value,
            "spawn" => Cause::Spawn,
            "check" => Cause::Check,
            _ => Cause::Script,
        };
        let fault = Some(Fault { cause, type_name, message, traceback, line });
        self.send(py, |run| FromCell::Done { run, fault }, Vec::new())
    }
}

impl Channel {
    pub(crate) fn new(sealed: Option<Sealed>, stream: UnixStream, on_reply: Py<PyAny>) -> Self {
        let inbox = Some(Inbox::new(usize::MAX, usize::MAX));
        Self {
            stream,
            sealed: Mutex::new(sealed),
            limit: OnceLock::new(),
            run: Mutex::new(None),
            last_run: Mutex::new(None),
            mail: Mutex::new(Mail {
                inbox,
                orders: VecDeque::new(),
                awaited: HashMap::new(),
                others: Vec::new(),
            }),
            delivered: Condvar::new(),
            checkpoint: Mutex::new(None),
            spinner: Spinner::default(),
            on_reply,
        }
    }

    fn send(
        &self,
        py: Python<'_>,
        message: impl FnOnce(u64) -> FromCell + Send,
        body: Vec<u8>,
    ) -> PyResult<()> {
        py.detach(|| {
            let mut run = self.run.lock();
            let message = message(run.ok_or_else(run_has_ended)?);
            let is_last = matches!(message, FromCell::Done { .. });
            if is_last {
                *run = None;
                self.mail.lock().awaited.clear();
            }
            let mut outbox = Outbox::default();
            outbox.push(&message, body).map_err(codec::Failure::Limit)?;
            outbox.flush(&self.stream).unwrap_or_else(|_| leave());
            if is_last && self.limit.get().is_some() {
                // A host on this core should not wait while the cell gets ready for the next run.
                std::thread::yield_now();
            }
            Ok(())
        })
    }

    fn wait<T: Send>(
        &self,
        py: Python<'_>,
        found: impl Fn(&mut Mail) -> Option<T> + Sync,
    ) -> PyResult<T> {
        loop {
            let item = py.detach(|| {
                let mut mail = self.mail.lock();
                found(&mut mail).or_else(|| {
                    if !self.read(&mut mail, RecvFlags::empty()) {
                        // A signal does not end this wait, so it is kept short.
                        self.delivered.wait_for(&mut mail, Duration::from_millis(20));
                    }
                    found(&mut mail)
                })
            });
            self.deliver(py)?;
            match item {
                Some(item) => return Ok(item),
                None => py.check_signals()?,
            }
        }
    }

    /// Reads once and sorts the frames. Returns `false` if another thread is reading.
    fn read(&self, mail: &mut MutexGuard<'_, Mail>, flags: RecvFlags) -> bool {
        let Some(mut inbox) = mail.inbox.take() else { return false };
        match MutexGuard::unlocked(mail, || inbox.fill(Source(self, flags))) {
            Ok(1..) => {}
            Err(error)
                if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {}
            _ => leave(),
        }
        while let Some(frame) = inbox.take().unwrap_or_else(|_| leave()) {
            match frame {
                (ToCell::Reply { call, raised }, body) => match mail.awaited.get_mut(&call) {
                    Some(slot) => *slot = Some(Reply { raised, body }),
                    None => mail.others.push((call, Reply { raised, body })),
                },
                order => mail.orders.push_back(order),
            }
        }
        mail.inbox = Some(inbox);
        self.delivered.notify_all();
        true
    }

    fn checkpoint(&self) {
        let mut child = self.checkpoint.lock();
        *child = sandcell_confine::inside::checkpoint(self.stream.as_fd(), child.take());
        if child.take_if(|pid| *pid == 0).is_some() {
            // What the old channel had brought was for the process that this one replaces.
            let mut mail = self.mail.lock();
            mail.orders.clear();
            mail.inbox.iter_mut().for_each(Inbox::clear);
        }
    }

    fn deliver(&self, py: Python<'_>) -> PyResult<()> {
        let replies = std::mem::take(&mut self.mail.lock().others);
        replies.into_iter().try_for_each(|reply| self.on_reply.call1(py, reply).map(drop))
    }
}

struct Source<'a>(&'a Channel, RecvFlags);

impl io::Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(Channel { stream, spinner, .. }, flags) = *self;
        let mut receive = |flags| rustix::net::recv(stream, &mut *buffer, flags);
        let early = flags.is_empty().then(|| spinner.spin(|| receive(RecvFlags::DONTWAIT).ok()));
        Ok(early.flatten().map_or_else(|| receive(flags), Ok)?.0)
    }
}

fn tools(signatures: Vec<Signature>) -> Vec<Tool> {
    signatures.into_iter().map(|it| (it.name, it.alias, it.awaitable, it.doc, it.own)).collect()
}

fn run_has_ended() -> PyErr {
    PyRuntimeError::new_err("the run has ended, and tools can be called only during one")
}

/// Without its channel a cell has no purpose.
fn leave() -> ! {
    sandcell_confine::inside::exit(1)
}
