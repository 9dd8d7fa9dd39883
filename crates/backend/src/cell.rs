//! The interface through which a session drives its cell, wherever that runs.
//!
//! ```text
//! engine: Run ─ CellChannel ─▶ LocalCell ─────────────────────────────────────────────▶ cell
//! engine: Run ─ CellChannel ─▶ RemoteCell ══ WebSocket ══ Relay ─ CellChannel ─▶ LocalCell ──▶ cell
//! ```

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use sandcell_protocol::{self as protocol, Fault, FromCell, MAX_IMAGE_BYTES, Outbox};
use serde::{Deserialize, Serialize};

use crate::files::{Changes, File, Ledger};
use crate::{CancelCheck, Limit, Limits};

/// The largest head of a frame from a cell, in bytes. Any traceback that a cell sends fits in it.
pub const MAX_HEAD: usize = 256 << 10;

/// The largest body of a frame from a cell, in bytes: a value or an image.
pub fn max_body(limits: &Limits) -> usize {
    MAX_IMAGE_BYTES.max(limits.value as usize)
}

/// A cell that one session holds. Dropping it destroys the cell.
///
/// For each run, the session calls `begin`, then `exchange` until the run has ended, then `survey`,
/// and then either `collect` or `undo`. No method waits unless it says so.
pub trait Cell: std::fmt::Debug + Send {
    /// Whether it has been killed, has ended, or can no longer be reached.
    fn is_dead(&mut self) -> bool;

    /// Whether a run can begin now, which it cannot while a checkpoint is being made. With `wait`,
    /// it waits for the checkpoint first. Otherwise the poller's bell rings once that is made.
    fn is_settled(&mut self, wait: bool) -> bool;

    /// Whether a fresh cell would have more preloaded, or newer versions of it.
    fn is_outdated(&self) -> bool {
        false
    }

    /// How much later than its deadline the run may end so far, because the machine has held it up.
    /// It is `None` if the deadline stands, and otherwise only the cell's status can end the run.
    fn extension(&self) -> Option<Duration> {
        None
    }

    /// Between runs, shows it what is now at the host's `path` as its mount `name`. It waits. The
    /// error is a clause that tells the model why that could not be done.
    fn update_mount(
        &mut self,
        name: &str,
        path: &Path,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<(), String>;

    /// Whether it is on a server that knows only version 1 of the wire protocol, and so nothing of
    /// snapshots, uploads or a run's settings.
    fn is_on_old_server(&self) -> bool {
        false
    }

    /// Between runs, lets it read `file` as `uploads/NAME`. It waits. The name must have passed
    /// [`check_upload`](crate::files::check_upload).
    fn add_upload(
        &mut self,
        name: &str,
        file: &File,
        keep_waiting: CancelCheck<'_>,
    ) -> io::Result<()>;

    /// Lets the back end destroy the idle cell when it needs room, because all that it holds has
    /// been saved.
    fn make_expendable(&mut self) {}

    /// Takes that back, though the cell may have been destroyed by then. Returns `false` if that
    /// takes waiting, and it may not wait.
    fn reclaim(&mut self, _may_wait: bool) -> bool {
        true
    }

    /// Begins a run, which may last until `deadline`.
    fn begin(&mut self, deadline: Instant);

    /// Begins to save or load variables. That goes as a run does, but ends with `survey`.
    fn begin_snapshot(&mut self, deadline: Instant) {
        self.begin(deadline);
    }

    /// Sends as much of the run's queued frames as the cell will take, and passes on an
    /// interruption or a new deadline.
    fn flush(&mut self, run: &mut dyn CellChannel);

    /// Reads once from the cell's channel and output, and hands that to `run`. Ends the run if the
    /// cell has died or stopped responding.
    fn exchange(&mut self, run: &mut dyn CellChannel);

    /// Whether `out/` is known to be empty.
    fn out_is_empty(&mut self) -> bool;

    /// Measures the cell once more after a run, and waits for the result. If the cell `vanished`
    /// during the run, this also finds out how it ended. A remote cell is lost if `keep_waiting`
    /// returns `false` before its files have arrived.
    fn survey(&mut self, vanished: bool, keep_waiting: CancelCheck<'_>) -> (Status, Option<Exit>);

    /// Copies what the surveyed run, which began at `began`, changed in `out/`. It waits. Fails
    /// with `QuotaExceeded` if the files are past the limit, and with `ConnectionAborted` if the
    /// cell is lost with them.
    fn collect(&mut self, ledger: &Ledger, began: SystemTime) -> io::Result<Changes>;

    /// Discards the checkpoint and, if `possible`, has the cell make a new one in the background.
    /// It is not possible while the caller has half sent a frame to the cell.
    fn checkpoint(&mut self, possible: bool);

    /// Replaces the cell by its checkpoint, and waits for that. Returns `false` if there is none.
    fn roll_back(&mut self) -> bool;

    /// Whether it is known to have started no thread or process since its last checkpoint.
    fn is_alone(&self) -> bool {
        false
    }

    /// Whether it has no checkpoint because it could not fork: it has threads or processes, or no
    /// gate. The answer is `None` if that cannot be told without `keep_waiting`.
    fn cannot_fork(&mut self, keep_waiting: Option<CancelCheck<'_>>) -> Option<bool>;

    /// Why [`roll_back`](Self::roll_back) has just returned `false`.
    fn why_no_checkpoint(&self) -> NoCheckpoint {
        NoCheckpoint::Failed
    }

    /// Kills the processes that the last run started, and makes `out/` hold what the ledger says.
    /// It waits, and returns whether that worked.
    fn undo(&mut self, ledger: &mut Ledger, began: SystemTime) -> bool;

    /// Kills it, but not its checkpoint.
    fn kill(&mut self);
}

/// What a cell talks to during one run: the engine, or a server's relay, which passes everything on
/// to its client.
pub trait CellChannel {
    /// Takes a frame from the cell.
    fn receive(&mut self, message: FromCell, body: Vec<u8>);

    /// Takes bytes from one of the cell's output streams.
    fn print(&mut self, stream: Stream, bytes: &[u8]);

    /// Notes that the run has passed its deadline.
    fn time_out(&mut self);

    /// Ends the run. Calls after the first are ignored.
    fn end(&mut self, end: End);

    /// How the run ended, if it has.
    fn ending(&self) -> Option<&End>;

    /// Whether the run has ended.
    fn has_ended(&self) -> bool {
        self.ending().is_some()
    }

    /// Whether the run ended in a way that leaves the cell fit for another.
    fn cell_survives(&self) -> bool {
        matches!(self.ending(), Some(End::Done(_)))
    }

    /// Whether the driver has none of the run's calls or output in hand, and only waits for the cell.
    fn is_driver_idle(&self) -> bool {
        false
    }

    /// Writes what is queued for the cell.
    fn flush(&mut self, channel: &mut dyn Write) -> io::Result<()>;

    /// Whether the script must be interrupted. It returns `true` only once for each request.
    fn take_interruption(&mut self) -> bool;

    /// The new deadline, if it has changed since the last call. `Some(None)` means that the clock
    /// is paused.
    fn take_deadline(&mut self) -> Option<Option<Instant>>;

    /// Takes the cell's final status for a run that has ended. Returns the frames that are still to
    /// be sent to the cell.
    fn close(&mut self, status: Status) -> Outbox;
}

/// One of a script's two output streams.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// How a run ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum End {
    /// The cell says that the script ended: with its encoded value, or a fault.
    Done(Result<Vec<u8>, Fault>),
    /// The cell died, or closed its channel.
    Died,
    /// The script went on after it was interrupted.
    Unresponsive,
    /// The cell sent something that the protocol does not allow.
    Violation(protocol::Error),
}

/// What the back end has observed of a cell. Unlike the cell's own messages, it can be trusted.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Status {
    /// The run has passed its deadline.
    pub timed_out: bool,
    /// The script was interrupted and did not end in time. The cell is stopped.
    pub overdue: bool,
    /// A limit because of which the script was refused a thread, a process or memory in this run.
    #[serde(with = "limit_by_name")]
    pub refused: Option<Limit>,
    /// The cell has been killed, or has ended.
    pub dead: bool,
    /// The limit for which it was killed.
    #[serde(with = "limit_by_name")]
    pub breach: Option<Limit>,
    /// The checkpoint was given up in this run, to keep the cell within its memory limit.
    #[serde(skip)]
    pub gave_up_checkpoint: bool,
}

/// Why a cell has no checkpoint. It displays as a clause that can follow "There was no checkpoint
/// to roll back to;".
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NoCheckpoint {
    /// The cell has no gate, so it can never have one.
    #[error("one cannot be made here, because the kernel gives cells no seccomp listener")]
    NoGate,
    /// The cell was not alone when it should have forked.
    #[error("one cannot be made while other threads or processes are alive")]
    ThreadsOrProcesses,
    /// The order could not be sent, because earlier frames were still queued.
    #[error("none was made, because the previous script left results of its calls unread")]
    UnreadFrames,
    /// The cell used up the time allowed, in which waiting for a busy machine does not count.
    #[error("the cell did not make it in time, perhaps because of a hook that a script installed")]
    Late,
    /// The checkpoint was made, and has since ended.
    #[error("its process had ended")]
    Died,
    /// The checkpoint was killed with the cell, whose files it shares.
    #[error("it was given up, because it shared the files that were past the disk limit")]
    DiskLimit,
    /// The checkpoint was killed so that the run could go on.
    #[error("it was given up, to keep the session within its memory limit")]
    MemoryLimit,
    /// The checkpoint was killed with the cell, whose files took the pool past its bound.
    #[error("it was given up, because it shared the files that took the memory")]
    PoolMemory,
    /// The host could not open the checkpoint's channel.
    #[error("none was made, because the host was out of file descriptors")]
    Descriptors,
    /// The operating system refused some step.
    #[error("the system failed to make or resume it")]
    Failed,
    /// The checkpoint, if there is one, is on a server that can no longer be reached.
    #[error("the connection to the server was lost")]
    Disconnected,
    /// The server has none, and the protocol does not carry its reason.
    #[error(
        "the server does not say why, but often other threads or processes were alive, or memory was short"
    )]
    Unreported,
}

/// How a cell came to its end.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Exit {
    /// It wrote too large a file, and did not ignore the signal for that.
    FileTooLarge,
    /// Any other way, described for a person. After a breach of the memory limit, it says that the
    /// limit was the pool's.
    Other(String),
    /// The connection to its server was lost, for this reason.
    #[serde(skip)]
    Disconnected(String),
}

/// Serializes a limit as its name. Deriving `Serialize` for `Limit` would add to the public API.
mod limit_by_name {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::Limit;

    pub(super) fn serialize<S: Serializer>(it: &Option<Limit>, to: S) -> Result<S::Ok, S::Error> {
        it.map(Limit::name).serialize(to)
    }

    pub(super) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Option<Limit>, D::Error> {
        let name = Option::<String>::deserialize(from)?;
        name.map(|name| name.parse().map_err(D::Error::custom)).transpose()
    }
}
