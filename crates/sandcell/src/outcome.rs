//! A run and all that it did.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use sandcell_protocol::RECALLED_FROM;

use crate::run::KeptValue;
use crate::{File, Limit, Value, text};

/// What one script did, whether or not it succeeded.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// Why it failed, if it did.
    pub failure: Option<Failure>,
    /// What it printed. Past [`Limits::output`](crate::Limits), the middle is replaced by a count.
    pub stdout: String,
    /// Likewise.
    pub stderr: String,
    /// The files that it wrote, by their path in `out/`. Empty if it failed.
    pub files: BTreeMap<PathBuf, File>,
    /// For a check, the other files in `out/`, which earlier runs wrote. Otherwise it is empty.
    pub earlier_files: BTreeMap<PathBuf, File>,
    /// The figures that it showed or left open, as PNG.
    pub images: Vec<Vec<u8>>,
    /// Its tool calls and HTTP requests, in the order in which it made them.
    pub calls: Vec<Call>,
    /// The calls that it waits for, if it has paused.
    pub questions: Vec<crate::PendingCall>,
    /// What has become of the session's variables.
    pub state: State,
    /// How long it took.
    pub duration: Duration,
    /// The encoded value; empty if it failed.
    pub(crate) value: Vec<u8>,
    /// What became of this script's variables, if `state` tells of an earlier loss instead.
    pub(crate) own_state: Option<State>,
    /// Whether variables that are lost have gone back to a save, of which a note tells.
    pub(crate) went_back: bool,
    /// Things that a model should know, which did not fail the run.
    pub(crate) notes: Vec<String>,
    /// A line for each tool whose results have a shape that the model has not been told.
    pub(crate) shapes: String,
    /// How to have the session keep this run's value, and the run's token.
    pub(crate) kept_value: Option<(KeptValue, u64)>,
    /// When it began, unless it never did.
    pub began: Option<SystemTime>,
    /// How long the type check took from the start, and whether it came to its end.
    pub check: Option<(Duration, bool)>,
    /// When the host was verifying it, if it was verified.
    pub verification: Option<Interval>,
    /// Whether it failed because the connection to its server was lost.
    pub disconnected: bool,
    /// Its id in the store, if the session has one.
    pub id: Option<String>,
    /// The answer that was drafted with the script, if the run was accepted.
    pub reply: Option<String>,
    pub(crate) proposals: Vec<sandcell_store::Staged>,
    /// The session's documents, on which its proposals may depend.
    pub(crate) documents: crate::DocumentSet,
    /// When it was recorded, in microseconds since 1970.
    pub(crate) recorded: Option<i64>,
    /// Where the proposals are, once they are released.
    pub(crate) store: Option<sandcell_store::Store>,
}

impl Outcome {
    /// The outcome of a run that never began, because no server gave it a cell.
    pub fn without_cell(why: String) -> Self {
        let failure = Some(Failure::plain(FailureKind::CellLost, why));
        Self { failure, state: State::Lost, disconnected: true, ..Self::default() }
    }

    /// Makes it a failure, which has nothing to release.
    pub(crate) fn fail(&mut self, failure: Failure) {
        (self.failure, self.reply, self.value) = (Some(failure), None, Vec::new());
        self.disconnected = false;
        self.files.clear();
        self.proposals.clear();
        self.questions.clear();
    }

    pub(crate) fn failed_as(&self, kind: &FailureKind) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.kind == *kind)
    }

    /// The value of its last expression; `None` if it has none, or failed.
    pub fn value(&self) -> Value {
        Value::decode(&self.value, u64::MAX).unwrap_or_default()
    }

    /// An account of the run for a model, of at most `max_chars` characters.
    pub fn text(&self, max_chars: usize) -> String {
        let value = self.value();
        self.text_with((value != Value::None).then(|| text::repr(&value)).as_deref(), max_chars)
    }

    /// As [`text`](Self::text), for a host that spells the value itself.
    pub fn text_with(&self, value: Option<&str>, max_chars: usize) -> String {
        text::account(self, value, max_chars)
    }

    /// The most characters of its value that [`text_with`](Self::text_with) shows whole.
    pub fn room_for_value(&self, max_chars: usize) -> usize {
        text::room_for_value(self, max_chars)
    }

    /// Has the cell leave the value in a variable for the next script. `false` if it is too late.
    pub fn keep_value(&self) -> bool {
        let held = self.state == State::Kept && self.value.len() >= RECALLED_FROM;
        held && self.kept_value.as_ref().is_some_and(|(kept, run)| kept.promise(*run))
    }

    /// Its value as it crossed from the cell, for a host with a decoder of its own.
    pub fn encoded_value(&self) -> &[u8] {
        &self.value
    }

    /// How it ended, and the class of its failure, as the store and traces name them.
    pub fn verdict(&self) -> (&'static str, Option<String>) {
        match self.failure.as_ref().map(|failure| &failure.kind) {
            None => ("accepted", None),
            Some(FailureKind::Script { type_name, .. }) => ("failed", Some(type_name.clone())),
            Some(FailureKind::Limit(limit)) => ("failed", Some(format!("Limits.{}", limit.name()))),
            Some(FailureKind::TypeCheck) => ("failed", Some("TypeCheckError".into())),
            Some(FailureKind::CellLost) => ("failed", Some("CellLost".into())),
            Some(FailureKind::Rejected) => ("rejected", Some("Rejected".into())),
            Some(FailureKind::Paused) => ("paused", None),
            Some(FailureKind::NotResumable) => ("failed", Some("NotResumable".into())),
            Some(FailureKind::Cancelled) => ("cancelled", None),
        }
    }
}

/// A stretch of a run's time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Interval {
    /// From the start of the run.
    pub start: Duration,
    /// How long it lasted.
    pub duration: Duration,
}

impl Interval {
    pub(crate) fn between(start: Duration, end: Duration) -> Self {
        Self { start, duration: end.saturating_sub(start) }
    }
}

/// Why a run failed.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Failure {
    /// The kind of failure.
    pub kind: FailureKind,
    /// What happened, in a sentence or two.
    pub message: String,
    /// The traceback, with the script's lines and none of sandcell's. Empty if there is none.
    pub traceback: String,
}

impl Failure {
    pub(crate) fn plain(kind: FailureKind, message: String) -> Self {
        Self { kind, message, traceback: String::new() }
    }
}

/// The kinds of [`Failure`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailureKind {
    /// The script raised an exception, or has a syntax error.
    #[non_exhaustive]
    Script {
        /// The name of the exception's class.
        type_name: String,
        /// The exception's own message.
        detail: String,
    },
    /// The run went past a limit.
    Limit(Limit),
    /// The cell crashed, or broke the protocol.
    CellLost,
    /// The host's verification refused the outcome.
    Rejected,
    /// The host stopped the run.
    Cancelled,
    /// The type check found a mistake, and nothing ran.
    TypeCheck,
    /// The run waits for the answers to its [`questions`](Outcome::questions).
    Paused,
    /// The run had to pause or be resumed, and could not.
    NotResumable,
}

/// What has become of a session's variables.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// They are as the script left them.
    #[default]
    Kept,
    /// They are as they were before the script.
    RolledBack,
    /// The cell died, during this run or before it. The session goes on in a fresh one, from its
    /// last save if it has one.
    Lost,
}

impl State {
    /// `"kept"`, `"rolled_back"` or `"lost"`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A tool call or an HTTP request.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Call {
    /// The host's name for the tool; `fetch` for a request.
    pub tool: String,
    /// When the script made it, from the start of the run.
    pub start: Duration,
    /// How long it took to be answered, or was left waiting.
    pub duration: Duration,
    /// How it ended.
    pub outcome: CallOutcome,
    /// The exception that the script got, as `Name: message`.
    pub error: Option<String>,
    pub(crate) arguments: Option<Arc<Vec<u8>>>,
    pub(crate) is_request: bool,
    /// Whether the tool is sandcell's own.
    pub(crate) is_own: bool,
    /// How long it waited for its turn under the limit on concurrency, if it got one.
    pub(crate) queue_duration: Option<Duration>,
    /// Its wait for a person, if it had one.
    pub approval: Option<Interval>,
    /// The number in its [`CallId`](crate::engine::CallId).
    pub id: u64,
    /// The status of a request's response.
    pub status: Option<u16>,
    /// Kept only for a store, and only if it is small.
    pub(crate) result: Option<Vec<u8>>,
    pub(crate) result_size: u64,
}

impl Call {
    /// A call that the script made at `start`, and that has not begun.
    pub(crate) fn queued(tool: String, start: Duration) -> Self {
        Self {
            tool,
            start,
            duration: Duration::ZERO,
            outcome: CallOutcome::Skipped,
            error: None,
            arguments: None,
            is_request: false,
            is_own: false,
            queue_duration: None,
            approval: None,
            id: 0,
            status: None,
            result: None,
            result_size: 0,
        }
    }

    /// What the script passed. A run keeps arguments until they add up to
    /// [`Limits::value`](crate::Limits); later calls have `None`.
    pub fn arguments(&self) -> Option<crate::Arguments> {
        crate::Arguments::decode(self.arguments.as_ref()?)
    }

    /// [`arguments`](Self::arguments) as they crossed from the cell.
    pub fn encoded_arguments(&self) -> Option<&[u8]> {
        self.arguments.as_deref().map(Vec::as_slice)
    }

    /// Whether it is an HTTP request rather than a call to a tool.
    pub fn is_request(&self) -> bool {
        self.is_request
    }
}

/// How a [`Call`] ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum CallOutcome {
    /// The tool returned.
    Ok,
    /// The tool raised an exception.
    Error,
    /// The tool has not run: the call became a proposal.
    Staged,
    /// The tool never ran: the policy forbade the call, or its arguments were wrong.
    Refused,
    /// The tool never ran: the script withdrew the call, or the run ended, while it was queued.
    Skipped,
    /// The script withdrew the call, and the tool was stopped part of the way through.
    Cancelled,
    /// The tool was still running when the run ended.
    Unknown,
    /// The tool has not run: its run has paused until a person answers.
    Waiting,
}

impl CallOutcome {
    /// The variant's name in lower case.
    pub fn name(self) -> &'static str {
        self.into()
    }
}
