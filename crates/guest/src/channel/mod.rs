//! A cell's end of the channel to its host, shared by all of the cell's threads and event loops.
//!
//! This file is the conversation: a session opens, runs follow, and each run makes calls.
//! [`receiver`] reads what the host sends, and [`messages`] has the forms that Python sees.

mod messages;
mod receiver;
mod snapshots;

use std::ffi::OsString;
use std::os::fd::{AsFd, AsRawFd, IntoRawFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

pub(crate) use messages::{Encoded, Reply};
use messages::{FaultFields, RunFields, SessionFields};
use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyOSError, PyRuntimeError};
use pyo3::prelude::*;
use receiver::Receiver;
use sandcell_codec::Failure;
use sandcell_confine::inside::{self, Sealed};
use sandcell_protocol::{
    FromCell, Load, MAX_IMAGE_BYTES, Order, Outbox, Progress, Save, Skipped, ToCell,
};
pub(crate) use snapshots::{LoadOrder, SaveOrder};

#[pyclass(frozen)]
pub(crate) struct Channel {
    receiver: Receiver,
    /// The last step of confinement, until a session opens.
    sealed: Mutex<Option<Sealed>>,
    /// The session's limit on one value.
    value_limit: OnceLock<u64>,
    /// The run under way. It is locked while writing, so that nothing follows a run's last frame.
    run: Mutex<Option<u64>>,
    last_run: Mutex<Option<u64>>,
    /// The id of the child that holds the variables as they were before the present run.
    checkpoint: Mutex<Option<i32>>,
}

#[pymethods]
impl Channel {
    /// A channel with no host, on which a run of `code` waits. The caller closes its other end.
    #[staticmethod]
    fn for_warm_up(py: Python<'_>, code: String, check: Option<String>) -> PyResult<(Self, RawFd)> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut outbox = Outbox::default();
        let run = ToCell::Run(Order { code, check, ..Order::default() });
        outbox.push(&run, Vec::new()).map_err(Failure::Limit)?;
        outbox.flush(&theirs)?;
        Ok((Self::new(None, ours, py.None()), theirs.into_raw_fd()))
    }

    fn fileno(&self) -> RawFd {
        self.receiver.stream().as_raw_fd()
    }

    /// Whether the host sends nothing for this long.
    fn stays_quiet(&self, seconds: f64) -> bool {
        self.receiver.stays_quiet(Duration::from_secs_f64(seconds))
    }

    /// Waits for a session, and completes the confinement before returning anything of it.
    fn open(&self, py: Python<'_>) -> PyResult<SessionFields> {
        let (ToCell::Open(open), _) = self.receiver.next_order(py)? else { exit() };
        let mounts = open.mounts.into_iter().map(|(name, path)| (name, OsString::from_vec(path)));
        let mounts: Vec<_> = mounts.collect();
        let Some(sealed) = self.sealed.lock().take() else { exit() };
        let opened = sealed.open(mounts.iter().map(|(_, path)| Path::new(path)), open.disk_limit);
        opened.map_err(|error| PyOSError::new_err(error.to_string()))?;
        let limit = *self.value_limit.get_or_init(|| open.value_limit);
        let tools = messages::tools(open.tools);
        Ok((tools, mounts, open.network, limit, open.documents, open.checked, open.process_limit))
    }

    /// Waits for a run, or an order to save or load, and makes the checkpoints that the host asks
    /// for in the meantime.
    fn next_run<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let mut settings = None;
        let begin = |run| py.detach(|| *self.run.lock() = Some(run));
        loop {
            match self.receiver.next_order(py)? {
                (ToCell::Checkpoint, _) => py.detach(|| self.make_checkpoint()),
                (ToCell::Settings(given), tape) => settings = Some(messages::settings(given, tape)),
                (ToCell::Run(Order { run, code, tools, after_failure, check, recall }), body) => {
                    let last = self.last_run.lock().replace(run);
                    let recall = recall.is_some() && recall == last;
                    begin(run);
                    let (inputs, tools) = (Reply { raised: None, body }, messages::tools(tools));
                    let fields: RunFields =
                        (code, inputs, tools, after_failure, check, recall, settings);
                    return fields.into_bound_py_any(py);
                }
                (ToCell::Save(Save { run, limit, skip, recall, after_failure }), body) => {
                    begin(run);
                    let recall = recall.is_some() && recall == *self.last_run.lock();
                    let known = body.as_chunks().0.iter().copied().collect();
                    return SaveOrder { limit, skip, recall, after_failure, known }
                        .into_bound_py_any(py);
                }
                (ToCell::Load(Load { run, sizes, skip }), _) => {
                    begin(run);
                    let fill = |part: &mut [u8]| self.receiver.read_raw(part);
                    let read = |size| crate::bulk::bytearray(py, size as usize, fill);
                    let parts = sizes.into_iter().map(|size| read(size).map(Bound::unbind));
                    let parts = parts.collect::<PyResult<_>>()?;
                    return LoadOrder { parts, skip }.into_bound_py_any(py);
                }
                _ => exit(),
            }
        }
    }

    /// Makes a call, whose reply goes to the `on_reply` callback.
    fn start(
        &self,
        py: Python<'_>,
        call: u64,
        tool: Option<String>,
        arguments: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let body = sandcell_codec::encode(arguments, self.value_limit.get().copied().unwrap_or(0))?;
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
        let start = || self.start(py, call, tool, arguments);
        self.receiver.reply_to(py, call, start, || self.idle(py))?.ok_or_else(run_has_ended)
    }

    /// Tells the host that nothing waits for a call any more. After the run that needs no telling.
    fn cancel(&self, py: Python<'_>, call: u64) {
        let _ = self.send(py, |_| FromCell::Cancel { call }, Vec::new());
    }

    /// Delivers the replies that have come, without waiting.
    fn poll(&self, py: Python<'_>) -> PyResult<()> {
        self.receiver.poll(py)
    }

    /// Like `poll`, but first spins for a moment if nothing has come.
    fn poll_briefly(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.receiver.spin());
        self.receiver.poll(py)
    }

    /// Reports that the type check is over, and whether it reached the script's end.
    fn checked(&self, py: Python<'_>, complete: bool) -> PyResult<()> {
        self.send(py, |_| FromCell::Checked { complete }, Vec::new())
    }

    fn show(&self, py: Python<'_>, image: &[u8]) -> PyResult<()> {
        self.send(py, |_| FromCell::Image, image.to_vec())
    }

    /// Sends what has been added to the tape of a run that may pause.
    fn tape(&self, py: Python<'_>, added: &[u8]) -> PyResult<()> {
        // A frame's body is sure to be accepted only up to the size of an image.
        let send = |piece: &[u8]| self.send(py, |_| FromCell::Tape, piece.to_vec());
        added.chunks(MAX_IMAGE_BYTES).try_for_each(send)
    }

    /// Says that the script reads its mounts only in ways that the tape covers.
    fn tape_covers_files(&self, py: Python<'_>) -> PyResult<()> {
        self.send(py, |_| FromCell::TapeCoversFiles, Vec::new())
    }

    /// Whether the host has asked for [`idle`](Self::idle), since this was last called. A call that
    /// blocks answers by itself.
    fn take_probe(&self) -> bool {
        self.receiver.take_probe()
    }

    /// Tells the host that the script can do nothing more until a reply comes.
    fn idle(&self, py: Python<'_>) -> PyResult<()> {
        self.send(py, |_| FromCell::Idle, Vec::new())
    }

    fn working_on(&self, py: Python<'_>, name: String) -> PyResult<()> {
        self.report(py, (Progress::WorkingOn(name), Vec::new()))
    }

    fn send_chunk(&self, py: Python<'_>, order: &SaveOrder, chunk: &[u8]) -> PyResult<()> {
        self.report(py, order.frame(chunk))
    }

    fn end_part(&self, py: Python<'_>) -> PyResult<()> {
        self.report(py, (Progress::EndOfPart, Vec::new()))
    }

    fn skipped(&self, py: Python<'_>, name: String, why: String, line: String) -> PyResult<()> {
        self.report(py, (Progress::Skipped(Skipped { name, why, line }), Vec::new()))
    }

    fn must_stop_saving(&self) -> bool {
        self.receiver.must_stop_saving()
    }

    /// Ends a save, of which these parts are to be kept, or a load.
    fn end_snapshot(&self, py: Python<'_>, kept: Vec<u32>) -> PyResult<()> {
        let body = kept.into_iter().flat_map(u32::to_le_bytes).collect();
        self.send(py, |run| FromCell::Done { run, fault: None }, body)
    }

    fn succeed(&self, py: Python<'_>, mut value: PyRefMut<'_, Encoded>) -> PyResult<()> {
        self.send(py, |run| FromCell::Done { run, fault: None }, std::mem::take(&mut value.0))
    }

    fn fail(&self, py: Python<'_>, fault: FaultFields) -> PyResult<()> {
        let fault = Some(messages::fault(fault));
        self.send(py, |run| FromCell::Done { run, fault }, Vec::new())
    }
}

impl Channel {
    pub(crate) fn new(sealed: Option<Sealed>, stream: UnixStream, on_reply: Py<PyAny>) -> Self {
        Self {
            receiver: Receiver::new(stream, on_reply),
            sealed: Mutex::new(sealed),
            value_limit: OnceLock::new(),
            run: Mutex::new(None),
            last_run: Mutex::new(None),
            checkpoint: Mutex::new(None),
        }
    }

    fn report(&self, py: Python<'_>, (progress, body): (Progress, Vec<u8>)) -> PyResult<()> {
        self.send(py, |_| FromCell::Snapshot(progress), body)
    }

    /// Writes one whole frame. `message` gets the number of the run under way.
    fn send(
        &self,
        py: Python<'_>,
        message: impl FnOnce(u64) -> FromCell + Send,
        body: Vec<u8>,
    ) -> PyResult<()> {
        py.detach(|| {
            let mut run = self.run.lock();
            let message = message(run.ok_or_else(run_has_ended)?);
            if matches!(message, FromCell::Done { .. }) {
                *run = None;
                self.receiver.abandon_calls();
            }
            let mut outbox = Outbox::default();
            outbox.push(&message, body).map_err(Failure::Limit)?;
            outbox.flush(self.receiver.stream()).unwrap_or_else(|_| exit());
            Ok(())
        })
    }

    fn make_checkpoint(&self) {
        let mut child = self.checkpoint.lock();
        *child = inside::checkpoint(self.receiver.stream().as_fd(), child.take());
        if child.take_if(|pid| *pid == 0).is_some() {
            // This process is the checkpoint, and has just taken over with a new stream.
            self.receiver.forget_orders();
        }
    }
}

fn run_has_ended() -> PyErr {
    PyRuntimeError::new_err("the run has ended, and tools can be called only during one")
}

/// Ends the cell, whose channel has broken or has brought a message out of order.
fn exit() -> ! {
    inside::exit(1)
}
