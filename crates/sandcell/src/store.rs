//! The record of runs, tasks, proposals and decisions, and the types in which it is read.
//!
//! In those types, a time is microseconds since 1970 and a duration is microseconds.

use std::path::Path;
use std::time::SystemTime;

pub use sandcell_store::{
    AuditEntry, Call, ConversationSummary, File, Filter, Image, Milestone, ModelCallRecord, Origin,
    Payload, RunRecord, RunSummary, Source, TaskRecord, Verifier,
};

use crate::snapshot::Manifest;
use crate::{Budget, Error, Proposal, Result};

/// A SQLite file that several processes may share, or a PostgreSQL database that several machines
/// may. Clones share one connection.
///
/// Wherever it takes an id, the first four or more characters will do if they name only one thing.
#[derive(Debug, Clone)]
pub struct Store(pub(crate) sandcell_store::Store);

impl Store {
    /// Opens the file, or a URL such as `postgresql://user:password@host/database`, and creates the
    /// store there if need be.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        sandcell_store::Store::open(path.as_ref(), true).map(Self)
    }

    /// Copies all of this file into an empty store in PostgreSQL, or nothing, and counts the runs.
    /// The file must not be used afterwards, or a proposal could be applied from both.
    pub fn copy_to(&self, target: &Self) -> Result<usize> {
        self.0.copy_to(&target.0)
    }

    /// Has this handle keep the content of files and figures up to a size such as `"16MiB"`, in
    /// place of 4 MiB. Of larger ones it keeps the size and hash.
    pub fn with_max_file_size(self, size: impl std::fmt::Display) -> Result<Self> {
        self.0.with_max_file_size(&size.to_string()).map(Self)
    }

    /// The budget of this name, which all processes share and which outlasts them. A new name has
    /// spent nothing. Names that begin with `conversation:` are reserved.
    pub fn budget(&self, name: &str) -> Result<Budget> {
        let problem = match name {
            _ if name.starts_with("conversation:") => {
                "must not begin with 'conversation:', which is reserved for conversations"
            }
            _ if name.is_empty() || name.len() > 200 => "must have 1 to 200 bytes",
            // A stray space would give a job a second budget, with nothing spent.
            _ if name.trim() != name || name.contains(char::is_control) => {
                "must have no control characters, and no space at either end"
            }
            _ => return Ok(Budget::stored(&self.0, name)),
        };
        Err(Error::Usage(format!("a budget's name {problem}; choose one such as 'refunds'")))
    }

    /// The runs that match, newest first.
    pub fn runs(&self, filter: &Filter<'_>) -> Result<Vec<RunSummary>> {
        self.0.runs(filter)
    }

    /// All that was kept of one run, apart from the content of its files and figures.
    pub fn run(&self, id: &str) -> Result<RunRecord> {
        self.0.run(id)
    }

    /// The accepted runs that wrote the bytes of the file at `path`, newest first. The record of
    /// each has its sources and its check, and [`runs`](Self::runs) finds its session's others.
    pub fn trace(&self, path: impl AsRef<Path>) -> Result<Vec<Origin>> {
        self.0.trace(path.as_ref())
    }

    /// The newest tasks, newest first, each with its model calls and milestones.
    pub fn tasks(&self, limit: Option<u64>) -> Result<Vec<TaskRecord>> {
        self.0.tasks(limit)
    }

    /// The proposals, oldest first: all of them, or those with one [`status`](Proposal::status).
    pub fn proposals(&self, status: Option<&str>) -> Result<Vec<Proposal>> {
        self.proposals_of(status, None, None)
    }

    /// As [`proposals`](Self::proposals), but only those of a run or a task, if one is given.
    pub fn proposals_of(
        &self,
        status: Option<&str>,
        run: Option<&str>,
        task: Option<&str>,
    ) -> Result<Vec<Proposal>> {
        let records = self.0.proposals(status, run, task)?.into_iter();
        records.map(|record| Proposal::stored(&self.0, record)).collect()
    }

    /// One proposal.
    pub fn proposal(&self, id: &str) -> Result<Proposal> {
        Proposal::stored(&self.0, self.0.proposal(id)?)
    }

    /// The conversations, those saved last first.
    pub fn conversations(&self) -> Result<Vec<ConversationSummary>> {
        self.0.conversations()
    }

    /// Begins the conversation `to` from a save of `from`: the first that holds the run with the
    /// id `run`, or else the last. It also starts with all that `from` has spent.
    pub fn branch(&self, from: &str, to: &str, run: Option<&str>) -> Result<()> {
        let chunks = |head: &[u8]| match Manifest::decode(head) {
            Ok((manifest, _)) => Ok(manifest.hashes()),
            Err(why) => {
                Err(crate::Error::Store(format!("that save of {from:?} cannot be used: {why}")))
            }
        };
        self.0.branch((from, to), run, chunks, &mut || true)
    }

    /// Deletes a conversation with its saves, its spending and its runs, and overwrites their bytes.
    /// The audit log stays, as does a run with a proposal that awaits a person.
    pub fn forget(&self, conversation: &str) -> Result<()> {
        self.0.forget(conversation, false, &mut || true)
    }

    /// Who decided what and when, oldest first.
    pub fn audit(&self) -> Result<Vec<AuditEntry>> {
        self.audit_after(0)
    }

    /// The entries that follow the one with this [`id`](AuditEntry::id).
    pub fn audit_after(&self, id: i64) -> Result<Vec<AuditEntry>> {
        self.0.audit(None, id)
    }

    /// Deletes the runs that started before `before` and are not among the newest `keep`, and
    /// counts them. At least one of the two must be given.
    ///
    /// The audit log stays, as does a run that is running or has a proposal that is pending,
    /// approved, running or unknown. A task goes with its last run.
    pub fn prune(&self, before: Option<SystemTime>, keep: Option<u64>) -> Result<usize> {
        self.0.prune(before, keep)
    }
}

/// For packages for other languages, which also use the store's own crate.
impl From<sandcell_store::Store> for Store {
    fn from(store: sandcell_store::Store) -> Self {
        Self(store)
    }
}
