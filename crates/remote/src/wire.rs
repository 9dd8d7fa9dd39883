//! What a client and a server say to each other.
//!
//! The binary messages of a WebSocket make one stream of frames, as on a cell's channel.
//!
//! ```text
//! pool      Hello ▶   ◀ Welcome
//! session   Hello, Open ▶   ◀ Welcome   (◀ Describe  Data… ▶  ◀ Missing  Data… ▶)…
//!           ◀ SendFiles  File…, FilesSent ▶ (if there are files)   ◀ Ready
//! a run     Begin, Feed… ▶   ◀ Cell…, Output…, Finished or Ended, File…, Survey
//! a mount   Remount ▶   ◀ Done   (◀ Describe  Data… ▶  ◀ Missing  Data… ▶)   ◀ Ready or Refused
//! ```
//! A run counts as accepted unless `Undo` follows it.

use std::marker::PhantomData;
use std::time::Duration;

use sandcell_backend::{End, Error, Exit, Status, clip};
use sandcell_protocol::{FromCell, Isolation, Signature};
use serde::{Deserialize, Deserializer, Serialize, de};

pub use crate::path::InnerPath;
use crate::transfer::FileMessage;

/// The version of the protocol in which every connection begins. It must change with the encoding
/// of these messages, of a cell's, or of their values. Variants and fields are encoded by position,
/// so they can be renamed but not reordered.
pub const VERSION: u32 = 1;
/// The newest version, which only adds messages to [`VERSION`]. Version 2 adds the
/// messages from [`ToRelay::Remount`] on, a cell's messages for snapshots and pauses, and the mounts
/// of skills. A client sends those only to a server that says that it knows them.
pub const NEWEST: u32 = 2;
/// The header in which a server gives [`NEWEST`].
pub const NEWEST_HEADER: &str = "sandcell-newest-protocol";
/// The header that carries [`VERSION`], in both directions.
pub const VERSION_HEADER: &str = "sandcell-protocol";
/// The header that repeats a refusal's text, since a WebSocket client may not read the body.
pub const REFUSAL_HEADER: &str = "sandcell-refusal";
/// Where a pool introduces itself.
pub const POOL_PATH: &str = "pool";
/// Where a session gets its cell.
pub const SESSION_PATH: &str = "session";

/// The most bytes in one WebSocket message, and in one body that a client sends.
pub const CHUNK: usize = 64 << 10;
/// How many bytes a client may have sent that its cell has not read.
pub const WINDOW: usize = 4 << 20;

/// The most items in any list that a client sends.
const MAX_ITEMS: usize = 100_000;

/// A SHA-256 hash.
pub type Hash = [u8; 32];

/// A mount's name, and the hash and length of its manifest.
pub type Offer = (String, Hash, u64);

/// What a pool needs of a server.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hello {
    /// Modules that must be preloaded.
    #[serde(deserialize_with = "bounded")]
    pub preload: Vec<String>,
    /// The mode that it insists on.
    pub isolation: Option<Isolation>,
}

/// What a server tells of itself.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Welcome {
    /// How its cells are confined.
    pub isolation: Isolation,
    /// The version of Landlock that confines them, or 0 for none.
    pub landlock_version: i32,
    /// Whether they have a gate.
    pub gate: bool,
}

/// What a session needs of its cell.
#[derive(Debug, Serialize, Deserialize)]
pub struct OpenRequest {
    /// Its tools.
    #[serde(deserialize_with = "bounded")]
    pub tools: Vec<Signature>,
    /// Whether its policy allows any host.
    pub network: bool,
    /// The variables that stand for documents.
    #[serde(deserialize_with = "bounded")]
    pub documents: Vec<String>,
    /// Each limit's name and value.
    #[serde(deserialize_with = "bounded")]
    pub limits: Vec<(String, f64)>,
    /// Its mounts.
    #[serde(deserialize_with = "bounded")]
    pub mounts: Vec<Offer>,
    /// Whether the session has files that `out/` must start with.
    pub has_files: bool,
}

/// Decodes a list of at most [`MAX_ITEMS`] items. The message's size is too loose a bound, since an
/// empty string takes one byte there and 24 in memory.
fn bounded<'a, D: Deserializer<'a>, T: Deserialize<'a>>(from: D) -> Result<Vec<T>, D::Error> {
    struct Items<T>(PhantomData<T>);
    impl<'a, T: Deserialize<'a>> de::Visitor<'a> for Items<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            write!(f, "at most {MAX_ITEMS} items")
        }

        fn visit_seq<A: de::SeqAccess<'a>>(self, mut items: A) -> Result<Vec<T>, A::Error> {
            let items = std::iter::from_fn(|| items.next_element().transpose());
            let items: Vec<T> = items.take(MAX_ITEMS + 1).collect::<Result<_, _>>()?;
            if items.len() > MAX_ITEMS {
                return Err(de::Error::invalid_length(items.len(), &self));
            }
            Ok(items)
        }
    }
    from.deserialize_seq(Items(PhantomData))
}

/// A client's messages before its session is ready.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Always first.
    Hello(Hello),
    /// Asks for a cell.
    Open(OpenRequest),
    /// The body is the next part of a manifest or of a mounted file.
    Data,
}

/// A server's messages before the session is ready.
#[derive(Debug, Serialize, Deserialize)]
pub enum Response {
    /// Answers `Hello`.
    Welcome(Welcome),
    /// Asks for the manifest of the mount with this index.
    Describe(usize),
    /// Asks for the files that have these indexes in that manifest.
    Missing(Vec<usize>),
    /// Asks for the files of `out/`.
    SendFiles,
    /// The session has its cell.
    Ready,
    /// The server refuses. Unless this answers `Remount`, it sends nothing more.
    Refused(Refusal),
}

/// Why a server will not serve a pool or a session.
#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub enum Refusal {
    /// As [`Error::Policy`].
    Policy(String),
    /// As [`Error::Isolation`].
    Isolation(String),
    /// As [`Error::Template`].
    Template(String),
    /// As [`Error::Server`].
    Other(String),
    /// It is worth trying again after this long.
    Busy(String, Duration),
    /// A mounted file was not as its manifest said. Only `Remount` is refused in this way.
    Changed(String),
}

impl Refusal {
    /// The error for a client, which calls the one that refused `server`.
    pub(crate) fn into_error(self, server: &str) -> Error {
        let (kind, why): (fn(String) -> Error, _) = match self {
            Self::Policy(why) => (Error::Policy, why),
            Self::Isolation(why) => (Error::Isolation, why),
            Self::Template(why) => (Error::Template, why),
            Self::Other(why) | Self::Busy(why, _) | Self::Changed(why) => (Error::Server, why),
        };
        kind(format!("{server} cannot be used: {}", clip(&why, 5000)))
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        Self::Other(error.to_string())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Policy(why) => Self::Policy(why),
            Error::Isolation(why) => Self::Isolation(why),
            Error::Template(why) => Self::Template(why),
            other => Self::Other(other.to_string()),
        }
    }
}

/// A client's messages about its cell. Most stand for a method of `Cell`.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToRelay {
    /// Part of the files that `out/` must start with.
    File(FileMessage),
    /// All of those files have been sent.
    FilesSent,
    /// Begins a run, which may take this long.
    Begin(Duration),
    /// The body is the next bytes of the cell's channel.
    Feed,
    /// Asks the script to stop.
    Interrupt,
    /// Stops the run's clock while the script waits for a person.
    Pause,
    /// Starts the clock again.
    Resume,
    /// Kills the cell, but not its checkpoint.
    Kill,
    /// Replaces the checkpoint.
    Checkpoint {
        /// `false` if the client has half sent a frame, so that no new checkpoint can be made.
        possible: bool,
    },
    /// Replaces the cell by its checkpoint. The answer is `Done`.
    RollBack,
    /// Undoes the last run's changes to `out/`. The answer is `Done`.
    Undo,
    /// Offers a new version of a mount. After `Done`, both sides speak as they do before a session
    /// is ready, until `Ready` or `Refused`. The session goes on after either.
    Remount(Offer),
    /// As `Begin`, to save or load variables. No files are sent at its end.
    BeginSnapshot(Duration),
    /// Gives the cell an upload of this name and size. Its bytes follow as `File`, and the answer to
    /// the last of them is `Done`.
    Upload(String, u64),
    /// Lets the server end the idle session when it needs room.
    MakeExpendable,
    /// Takes that back. The answer is `Done`.
    Reclaim,
    /// Asks for `CannotFork`, once the checkpoint is settled.
    ReportFork,
    /// Asks for `Alone` after every run from now on.
    ReportAlone,
}

/// A server's messages about a session's cell.
#[derive(Debug, Serialize, Deserialize)]
pub enum FromRelay {
    /// A frame of the cell's, with its body.
    Cell(FromCell),
    /// The body is what was printed.
    Output {
        /// Whether it went to stderr rather than stdout.
        stderr: bool,
    },
    /// The cell has read this many more bytes.
    Taken(usize),
    /// The run has passed its deadline.
    TimedOut,
    /// The run has ended with this frame of the cell's.
    Finished(FromCell, Status),
    /// The run has ended without one.
    Ended(End, Status),
    /// Part of the files that the run changed.
    File(FileMessage),
    /// The last measurement of a run that has ended. It follows the run's files.
    Survey(Status, Option<Exit>, Option<CollectError>),
    /// The cell died between runs.
    Died,
    /// Whether a request worked. It also acknowledges `Remount`.
    Done(bool),
    /// Whether the cell was unable to fork its checkpoint.
    CannotFork(bool),
    /// The run that has ended left no thread or process, so the client need not send `ReportFork`
    /// and wait a round trip for its answer.
    Alone,
}

/// Why a run's files could not be collected.
#[derive(Debug, Serialize, Deserialize)]
pub enum CollectError {
    /// They are past the disk limit.
    PastTheLimit,
    /// Any other reason, described for a person.
    Other(String),
}
