//! What a driver and the engine hand to each other.

use std::sync::Arc;

use sandcell_protocol::{self as protocol, Raised};
use sandcell_store::Store;

use super::{CallId, ToolSpec};
use crate::{Budget, Stream};

/// Something that a driver must act on.
#[derive(Debug)]
pub enum Event {
    /// The script has printed this.
    Output(Stream, String),
    /// The script calls a tool. The driver must [`answer`](super::Engine::answer), from any thread.
    Call {
        /// Names the call to the engine.
        id: CallId,
        /// An index into the session's tools followed by the run's.
        tool: usize,
        /// A well-formed value within the limits, which should be `(args, kwargs)`.
        arguments: Arc<Vec<u8>>,
        /// Whether the tool may run only after [`Engine::authorize`](super::Engine::authorize) and [`Engine::proceed`](super::Engine::proceed).
        guarded: bool,
    },
    /// The script no longer waits for this call, which must still be answered.
    Cancel(CallId),
    /// The run is over, and [`Engine::finish`](super::Engine::finish) has its outcome.
    Ended,
}

/// How a call ended.
#[derive(Debug)]
pub enum Answer {
    /// The tool returned: its encoded result, or why that could not be encoded.
    Value(Result<Vec<u8>, protocol::Error>),
    /// The tool raised: the exception, and nothing or its encoded `args`.
    Error(Raised, Vec<u8>),
    /// The tool did not run, and the script gets this exception.
    Refusal(Raised),
    /// The call was staged, and this is its encoded receipt.
    Receipt(Vec<u8>),
    /// The tool was stopped after an [`Event::Cancel`].
    Cancelled,
}

impl Answer {
    /// The tool raised an exception of the class `name`.
    pub fn error(name: &str, message: String) -> Self {
        Self::Error(raised(name, message), Vec::new())
    }

    /// The tool did not run, and the script gets an exception of the class `name`.
    pub fn refusal(name: &str, message: String) -> Self {
        Self::Refusal(raised(name, message))
    }
}

pub(super) fn raised(name: &str, message: String) -> Raised {
    Raised { name: name.into(), base: name.into(), message }
}

/// When a session's variables go back to how they were at the start of a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rollback {
    /// When the cell died, or had to be killed.
    Crash,
    /// After any run that failed or was rejected.
    Error,
}

/// A session's options other than its policy and tools.
#[derive(Debug, Default)]
pub struct Settings {
    /// What its rules' totals count against.
    pub budget: Budget,
    /// When to roll back, if ever.
    pub rollback: Option<Rollback>,
    /// Whether the driver has a person to ask.
    pub attended: bool,
    /// Where its runs are recorded.
    pub store: Option<Store>,
    /// The variables that stand for documents.
    pub documents: Vec<String>,
    /// Whether its scripts will be type-checked.
    pub checked: bool,
}

/// A script, and what goes with it into one run.
#[derive(Debug, Default)]
pub struct Job {
    /// The script.
    pub code: String,
    /// Empty, or an encoded dict.
    pub inputs: Vec<u8>,
    /// Tools for this run alone.
    pub tools: Vec<ToolSpec>,
    /// If it is to be type-checked: the contracts of the [tools that it names](super::Engine::named_in).
    pub check: Option<String>,
    /// The id of the agent's task that it belongs to.
    pub task: Option<String>,
}
