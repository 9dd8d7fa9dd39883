//! Internal to sandcell: runs, tasks, proposals and the audit log, in SQLite or PostgreSQL.
//!
//! Several processes may share a store. Whatever is `running` names a lock that its process holds,
//! and that lock goes at its death, so a reader can tell that the outcome is `unknown`.

mod abridge;
mod approved;
mod audit;
mod browse;
mod budgets;
mod conversations;
mod copy;
mod database;
mod documents;
mod error;
mod file_locks;
mod fork;
mod ids;
mod locks;
mod pauses;
mod payload;
#[cfg(target_os = "linux")]
mod pin;
mod postgres;
mod progress;
mod proposals;
mod record;
mod recording;
mod rejections;
mod runs;
mod saves;
mod schema;
mod shapes;
mod sources;
mod sql;
mod sqlite;
mod system;
mod tally;
mod tasks;
mod upkeep;

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use sandcell_backend::Error;

use crate::database::Database;

pub use approved::ApprovalQueue;
pub use audit::AuditEntry;
pub use browse::{Field, Record, Search};
pub use budgets::StoredBudget;
pub use conversations::{ConversationSummary, HeldConversation, History, budget_of};
pub use documents::{Claimed, Content, NewStep, Step, document_in};
pub use fork::watch_forks;
pub use ids::new_id;
pub use pauses::{EXPIRED, NewPause, QUESTION, StoredPause};
pub use payload::{Payload, hash_of};
pub use postgres::is_url;
pub use progress::Progress;
pub use proposals::{Claim, Ending, ProposalRecord};
pub use record::{CallRecord, FileRecord, RunEnd, RunStart, Staged};
pub use rejections::Rejections;
pub use runs::{Call, File, Filter, Image, RunRecord, RunSummary, VERDICTS};
pub use saves::Save;
pub use shapes::ResultShape;
pub use sources::{Environment, LateSources, Manifest, Origin, Provenance};
pub use sources::{Source, SourceList, Verifier};
pub use tally::{Account, Share, Tally, slot_of};
pub use tasks::{Milestone, ModelCallRecord, TaskRecord};

/// The longest payload that is kept whole, other than a proposal's.
pub const MAX_PAYLOAD: usize = 64 << 10;

/// A handle on a store. Its clones share one connection.
#[derive(Debug, Clone)]
pub struct Store {
    database: Arc<Database>,
    locks: Arc<locks::Locks>,
    payloads: bool,
    max_file_size: u64,
    rejected: Arc<Mutex<HashSet<String>>>,
    foreign_shares: Arc<Mutex<rejections::ForeignShares>>,
}

impl Store {
    /// Opens the file or the `postgresql://` URL, creating or migrating the store if need be. Without
    /// `payloads`, what runs read, print and return is left out.
    pub fn open(path: &Path, payloads: bool) -> Result<Self, Error> {
        if path == Path::new(":memory:") {
            let fix = "name a file, or leave store= out to record nothing";
            return Err(Error::Usage(format!("a store cannot be ':memory:'; {fix}")));
        }
        let (database, locks) = Database::open(path)?;
        Ok(Self {
            database: Arc::new(database),
            locks: Arc::new(locks),
            payloads,
            max_file_size: payload::MAX_FILE,
            rejected: Arc::default(),
            foreign_shares: Arc::default(),
        })
    }

    /// Has this handle keep the content of files and figures up to this size, in place of 4 MiB.
    pub fn with_max_file_size(self, size: &str) -> Result<Self, Error> {
        // SQLite refuses a row of a gigabyte, and a file is in memory while it is written.
        let fitting = sandcell_backend::parse_size(size).filter(|bytes| *bytes <= 512 << 20);
        let max_file_size = fitting.ok_or_else(|| {
            let form = "a number of bytes, or a size such as \"16MiB\", up to 512 MiB";
            Error::Usage(format!("max_file_size must be {form}, not {size:?}"))
        })?;
        Ok(Self { max_file_size, ..self })
    }

    /// The path by which every process knows the file, or the URL without its password.
    pub fn path(&self) -> &Path {
        self.database.path()
    }

    /// Whether it is in a server, and so has no file.
    pub fn is_remote(&self) -> bool {
        matches!(*self.database, Database::Postgres(_))
    }

    /// Whether other processes can open it.
    pub fn is_shared(&self) -> bool {
        self.database.is_shared()
    }

    /// Whether this handle records what runs read.
    pub fn keeps_payloads(&self) -> bool {
        self.payloads
    }

    /// Whether both are handles on one store.
    pub fn is_same(&self, other: &Self) -> bool {
        self.database.is_same(&other.database)
    }

    /// The time by the store's clock when this machine's says `time`.
    fn timestamp(&self, time: SystemTime) -> i64 {
        timestamp(time).saturating_add(self.database.skew())
    }

    /// A store that only this process can see, for the proposals of a session that has no other.
    pub fn in_memory() -> Result<Self, Error> {
        let database = Arc::new(Database::Sqlite(sqlite::Database::in_memory()?));
        Ok(Self {
            database,
            locks: Arc::new(locks::Locks::Files(file_locks::FileLocks::default())),
            payloads: false,
            max_file_size: 0,
            rejected: Arc::default(),
            foreign_shares: Arc::default(),
        })
    }
}

/// Refuses a filter that could match nothing, since that is surely a misspelling.
fn check_choice(name: &str, value: Option<&str>, choices: &[&str]) -> Result<(), Error> {
    let Some(value) = value.filter(|value| !choices.contains(value)) else { return Ok(()) };
    let (choices, value) = (choices.join(", "), payload::label(value).escape_debug());
    Err(Error::Usage(format!("{name} must be one of {choices}, not '{value}'")))
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

/// A time as the store keeps it: microseconds since 1970.
pub fn timestamp(time: SystemTime) -> i64 {
    micros(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}
