//! What a session hands to the store. Payloads are values in the wire format.

use std::io::Read;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// What is known of a run when it starts.
#[derive(Debug, Clone)]
pub struct RunStart {
    /// From [`new_id`](crate::new_id).
    pub id: String,
    /// The session's id, which is the same for all of its runs.
    pub session: String,
    /// Its place in its conversation, if it is in one.
    pub position: Option<i64>,
    /// The [`owner`](crate::HeldConversation::owner) under which its session holds that conversation.
    pub holder: Option<String>,
    /// The id of the agent's task that it belongs to.
    pub task: Option<String>,
    /// When it started.
    pub started: SystemTime,
    /// The script.
    pub code: String,
    /// The policy's review, which names no secret's value.
    pub policy: String,
    /// An encoded dict, or empty.
    pub inputs: Vec<u8>,
}

/// A tool call or an HTTP request.
#[derive(Debug, Clone)]
pub struct CallRecord<'a> {
    /// Its place among the run's calls.
    pub index: usize,
    /// The host's name for the tool; `fetch` for a request.
    pub tool: &'a str,
    /// Whether it is a request.
    pub is_request: bool,
    /// The start and the duration of its wait for a person.
    pub approval: Option<(Duration, Duration)>,
    /// How long it waited for its turn, if it got one.
    pub queue_duration: Option<Duration>,
    /// From the start of the run.
    pub start: Duration,
    /// How long it took.
    pub duration: Duration,
    /// `ok`, `error`, `refused`, `skipped`, `cancelled`, `staged` or `unknown`.
    pub outcome: &'a str,
    /// The exception that the script got.
    pub error: Option<&'a str>,
    /// An encoded `(args, kwargs)`, unless the run had no room to keep it.
    pub arguments: Option<&'a [u8]>,
    /// The encoded result, if it is no longer than [`MAX_PAYLOAD`](crate::MAX_PAYLOAD).
    pub result: Option<&'a [u8]>,
    /// The length of the encoded result, or 0 if there is none.
    pub result_size: u64,
}

/// A file that a run released.
pub struct FileRecord<'a> {
    /// Its path in `out/`.
    pub path: &'a Path,
    /// Its length in bytes.
    pub size: u64,
    /// Its bytes.
    pub content: Box<dyn Read + 'a>,
}

/// How a run ended, and all that it did.
pub struct RunEnd<'a> {
    /// `accepted`, `failed`, `rejected`, `cancelled` or `paused`.
    pub verdict: &'a str,
    /// The class of its failure: the exception's name, `Limits.seconds`, `Rejected` or `CellLost`.
    pub error_class: Option<&'a str>,
    /// The failure's message.
    pub error: Option<&'a str>,
    /// The script's traceback, or empty.
    pub traceback: &'a str,
    /// `kept`, `rolled_back` or `lost`.
    pub state: &'a str,
    /// How long it took.
    pub duration: Duration,
    /// How much of that the type check took, if there was one.
    pub check: Option<Duration>,
    /// The start and the duration of the host's verification, if there was one.
    pub verification: Option<(Duration, Duration)>,
    /// The encoded value, or empty.
    pub value: &'a [u8],
    /// What it printed.
    pub stdout: &'a str,
    /// What it printed to standard error.
    pub stderr: &'a str,
    /// The reply that it released.
    pub reply: Option<&'a str>,
    /// Every call, those already recorded as intents included.
    pub calls: Vec<CallRecord<'a>>,
    /// The files that it released.
    pub files: Vec<FileRecord<'a>>,
    /// Its figures, as PNG.
    pub images: &'a [Vec<u8>],
    /// The proposals that it released.
    pub proposals: &'a [Staged],
    /// The documents given as bytes that they edit, each after the id of its proposal.
    pub documents: Vec<(&'a str, crate::Content)>,
    /// What it is to be resumed from, if it has paused.
    pub pause: Option<&'a crate::NewPause>,
    /// What it could read, and what judged it.
    pub provenance: Option<crate::Provenance>,
}

/// A call that a script prepared, and only a person can apply.
#[derive(Debug, Clone)]
pub struct Staged {
    /// From [`new_id`](crate::new_id).
    pub id: String,
    /// The host's name for the tool.
    pub tool: String,
    /// The encoded dict of validated arguments: what the person sees, and what runs.
    pub arguments: Vec<u8>,
    /// The encoded `(args, kwargs)` that the script sent.
    pub sent: Vec<u8>,
    /// Changes when the tool's parameters do.
    pub schema: String,
    /// The rule that staged it, in the words of the policy's review.
    pub rule: String,
}
