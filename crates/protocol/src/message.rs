//! The heads of frames. Each variant says what its frame's body holds.

use serde::{Deserialize, Serialize};

use crate::{Load, Progress, Save};

/// What the host says to a cell. Those from `Settings` on need version 2 of the wire protocol.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ToCell {
    /// Makes a spare cell a session's own. Sent once, first. No body.
    Open(Open),
    /// Runs a script. The body is empty, or a dict of inputs.
    Run(Order),
    /// Answers a call. The body is the result, or else empty or a tuple of the exception's `args`.
    Reply {
        /// The number that the cell gave the call.
        call: u64,
        /// The exception, if the call failed.
        raised: Option<Raised>,
    },
    /// Asks for a checkpoint, between runs. No body.
    Checkpoint,
    /// Comes before a `Run` whose settings are not the defaults. The body is the run's tape.
    Settings(Settings),
    /// Asks for the variables, between runs. The body has the hashes of the host's chunks.
    Save(Save),
    /// Asks the cell to give up the save that is under way, if one is. No body.
    StopSaving,
    /// Gives variables. No body: the bytes of the parts follow it, outside any frame.
    Load(Load),
    /// Asks the script to say `Idle` once it can do nothing more until a reply comes. No body.
    Probe,
}

/// What a cell must know of some runs only.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The most characters in the run's text, unless that is the default.
    pub max_chars: Option<u64>,
    /// Whether the host verifies the run's files.
    pub is_verified: bool,
    /// Whether the session has uploads.
    pub has_uploads: bool,
    /// Whether the run may pause, and so must keep a tape of the clocks and the random numbers that
    /// it reads. A run that is being replayed reads them from the tape, until that is used up.
    pub may_pause: bool,
}

/// What a cell must know of one run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Order {
    /// A number that the cell cannot guess, so that it cannot send a run's frames before the run.
    pub run: u64,
    /// The script.
    pub code: String,
    /// Tools for this run alone.
    pub tools: Vec<Signature>,
    /// Whether the host discarded the run before this one.
    pub after_failure: bool,
    /// If the script is to be type-checked: the contracts of the tools that it names, as JSON.
    pub check: Option<String>,
    /// The run whose value the cell is to put in the variable `_last`, if that was its last run.
    pub recall: Option<u64>,
}

/// What a cell must know of its session.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Open {
    /// The session's tools.
    pub tools: Vec<Signature>,
    /// Each mount's name, and the path at which the cell finds it.
    pub mounts: Vec<(String, Vec<u8>)>,
    /// Whether the policy allows any host.
    pub network: bool,
    /// The limit on one value, in bytes.
    pub value_limit: u64,
    /// The limit on all files, in bytes.
    pub disk_limit: u64,
    /// The limit on processes, by which pools of workers size themselves.
    pub process_limit: u32,
    /// The variables that stand for documents.
    pub documents: Vec<String>,
    /// Whether its scripts will be type-checked, which the cell can get ready for.
    pub checked: bool,
}

/// A tool as a script sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    /// The host's name for it.
    pub name: String,
    /// The Python identifier that calls it.
    pub alias: String,
    /// Whether a call gives a coroutine.
    pub awaitable: bool,
    /// Its docstring.
    pub doc: String,
    /// Whether it is sandcell's own rather than the application's.
    pub own: bool,
}

impl Signature {
    /// One of sandcell's own tools ends the script if its docstring ends with this sentence.
    ///
    /// Wire version 1 has no field for that. Every host of that version sends the sentence, which
    /// also tells the model, so it serves as the flag.
    pub const ENDS_SCRIPT: &str = "It ends the script.";

    /// Whether the script stops, as a success, once a call of this tool has returned.
    pub fn ends_script(&self) -> bool {
        self.own && self.doc.ends_with(Self::ENDS_SCRIPT)
    }
}

/// An exception that a tool raised.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Raised {
    /// The name of its class.
    pub name: String,
    /// The nearest built-in class that it derives from.
    pub base: String,
    /// Its `str`.
    pub message: String,
}

/// What a cell says to the host. None of it can be trusted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum FromCell {
    /// Calls a tool, or makes an HTTP request. The body is `(args, kwargs)`.
    Call {
        /// The run that it belongs to.
        run: u64,
        /// The number by which the reply will name it.
        call: u64,
        /// The tool, or `None` for an HTTP request.
        tool: Option<String>,
    },
    /// The script no longer waits for a call. No body.
    Cancel {
        /// The call's number.
        call: u64,
    },
    /// The body is a PNG.
    Image,
    /// The script has ended. Without a fault, the body is its value.
    Done {
        /// The run that ended.
        run: u64,
        /// What went wrong.
        fault: Option<Fault>,
    },
    /// The type check is over. No body.
    Checked {
        /// `false` if the checker failed, or ran out of time.
        complete: bool,
    },
    /// Part of the answer to `Save` or `Load`.
    Snapshot(Progress),
    /// The body continues the tape of a run that may pause.
    Tape,
    /// Answers a `Probe`. No body.
    Idle,
    /// The script that is being replayed reads its mounts only in ways that the tape covers. No body.
    TapeCoversFiles,
}

/// A script's failure, in the cell's own words.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    /// What the cell believes lay behind it.
    pub cause: Cause,
    /// The name of the exception's class.
    pub type_name: String,
    /// The exception's `str`.
    pub message: String,
    /// The traceback, as Python prints it.
    pub traceback: String,
    /// The number and text of the script's line that was running.
    pub line: Option<(u32, String)>,
}

/// What lay behind a [`Fault`]. This chooses the wording; it never decides whether a limit holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// The script's own mistake.
    Script,
    /// An allocation failed.
    Memory,
    /// A write found no room.
    Disk,
    /// A value was too large to cross.
    Value,
    /// A thread or a process may have failed to start.
    Spawn,
    /// The type check refused the script, which did not run.
    Check,
}
