//! What the engine asks of a driver, and what a driver may answer.

use std::sync::Arc;

use sandcell_protocol::{self as protocol, Raised};

use crate::{Mode, Outcome, Stream};

/// Names one call of one run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallId(pub u64);

/// Names one run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RunId(pub u64);

/// The next thing that a driver must do for a run.
#[derive(Debug)]
pub enum Step {
    /// The script has printed this text. It needs no answer.
    Output(Stream, String),
    /// Validate the arguments of a call whose rule, of this mode, does more than allow it. Answer
    /// with [`Answer::Bound`] or an error. If the call is still open then, its further steps come
    /// from [`Engine::next_for`](crate::engine::Engine::next_for).
    Bind(ToolCall, Mode),
    /// Run a tool that the policy simply allows, and answer with what it returned or raised.
    Invoke(ToolCall),
    /// The script no longer waits for this call, so stop what was begun for it. A step that is
    /// still open for it must be answered all the same.
    Cancel(CallId),
    /// The script succeeded, and would release this. Answer with a [`Verdict`].
    Verify(RunId, Box<Outcome>),
    /// The run has been recorded, and released or discarded. This is its last step.
    Done(Box<Outcome>),
}

/// The next thing that a driver must do for a call that it has bound.
#[derive(Debug)]
pub enum CallStep {
    /// Ask a person whether the call may run with this encoded dict of arguments, and answer with
    /// [`Answer::Decided`] or [`Answer::Later`]. The run's clock stands still meanwhile.
    Ask(Vec<u8>),
    /// Run the tool with the arguments that were bound, and answer with what it returned or raised.
    Invoke,
}

/// A script's call to a tool.
#[derive(Debug, Clone)]
pub struct ToolCall {
    /// Names the call in its answer.
    pub id: CallId,
    /// An index into the session's tools followed by the run's.
    pub tool: usize,
    /// What the cell sent: an encoded value within the limits, which should be `(args, kwargs)`.
    pub arguments: Arc<Vec<u8>>,
}

/// A driver's answer to a step of a call. One that does not fit the open step refuses the call.
#[derive(Debug)]
pub enum Answer {
    /// The arguments are valid.
    Bound {
        /// The encoded dict of what the tool would get, by parameter name.
        arguments: Vec<u8>,
        /// Changes when the tool's parameters do, which makes a waiting proposal stale.
        fingerprint: String,
    },
    /// A person said yes, or did not.
    Decided(bool),
    /// The person will answer later, so the run is to pause once its other calls have settled.
    /// From a tool that has done nothing, it says that the call needs approval: the call starts
    /// over, as if its rule were `ask`.
    Later,
    /// The tool returned: its encoded result, or why that could not be encoded.
    Returned(Result<Vec<u8>, protocol::Error>),
    /// The host's code raised: the exception, and nothing or its encoded `args`.
    Raised(Raised, Vec<u8>),
    /// The tool did not run, and the script gets this exception.
    Refused(Raised),
    /// The tool was stopped after a [`Step::Cancel`].
    Cancelled,
}

impl Answer {
    /// The tool raised an exception of the class `name`.
    pub fn error(name: &str, message: String) -> Self {
        Self::Raised(exception(name, message), Vec::new())
    }

    /// The tool did not run, and the script gets an exception of the class `name`.
    pub fn refusal(name: &str, message: String) -> Self {
        Self::Refused(exception(name, message))
    }
}

pub(crate) fn exception(name: &str, message: String) -> Raised {
    Raised { name: name.into(), base: name.into(), message }
}

/// A driver's answer to [`Step::Verify`].
#[derive(Debug)]
pub enum Verdict {
    /// Release the run's files, proposals and reply.
    Accept,
    /// Release nothing, for this reason.
    Reject(String),
}
