//! The life of a proposal. Every change of status is one transaction with its audit entry.
//!
//! ```text
//! pending -> running -> applied | failed | unknown
//!         -> rejected | stale
//! ```

use rusqlite::{Connection, params};
use serde::Deserialize;

use crate::database::{Survives, rows};
use crate::error::{Error, Fault};
use crate::runs::resolve;
use crate::schema::from_row;
use crate::{Staged, Store, audit, check_choice, fork, new_id};

const STATUSES: [&str; 7] =
    ["pending", "running", "applied", "failed", "rejected", "stale", "unknown"];

const SELECT: &str = "SELECT id, run, tool, staged, status, schema, error, arguments, sent, value,
    rule FROM proposals";

/// A proposal as it stood when it was read.
#[derive(Debug, Clone, Deserialize)]
pub struct ProposalRecord {
    /// Its whole id.
    pub id: String,
    /// The run that staged it.
    pub run: String,
    /// The host's name for the tool.
    pub tool: String,
    /// When it was staged, in microseconds since 1970; 0 if it has not been read from a store.
    pub staged: i64,
    /// `pending`, `running`, `applied`, `failed`, `rejected`, `stale` or `unknown`.
    pub status: String,
    /// The tool's fingerprint when it was staged.
    pub schema: String,
    /// Why it was not applied.
    pub error: Option<String>,
    /// The encoded dict of validated arguments, which the person sees.
    #[serde(with = "serde_bytes")]
    pub arguments: Vec<u8>,
    /// The encoded `(args, kwargs)` that the script sent.
    #[serde(with = "serde_bytes")]
    pub sent: Vec<u8>,
    /// What the tool returned, encoded.
    #[serde(with = "serde_bytes")]
    pub value: Option<Vec<u8>>,
    /// The rule that staged it. Version 1 of the format did not record this.
    pub rule: Option<String>,
}

impl ProposalRecord {
    /// The record of a call that this run has just staged.
    pub fn pending(Staged { id, tool, arguments, sent, schema, rule }: Staged, run: &str) -> Self {
        let (run, status, rule) = (run.into(), "pending".into(), Some(rule));
        Self {
            id,
            run,
            tool,
            staged: 0,
            status,
            schema,
            error: None,
            arguments,
            sent,
            value: None,
            rule,
        }
    }
}

/// How the tool of an approved proposal ended.
#[derive(Debug, Clone, Copy)]
pub enum Ending<'a> {
    /// It returned this encoded value, or one that cannot be encoded.
    Applied(Option<&'a [u8]>),
    /// It raised this.
    Failed(&'a str),
    /// It was cut short by this.
    Unknown(&'a str),
}

/// The sole right to run a proposal's tool. If it is dropped unfinished, the outcome is `unknown`.
#[derive(Debug)]
pub struct Claim {
    store: Store,
    id: String,
    owner: String,
    process: u32,
}

impl Store {
    /// Proposals, oldest first: those with this status, and those of the run with this whole id.
    pub fn proposals(
        &self,
        status: Option<&str>,
        run: Option<&str>,
    ) -> Result<Vec<ProposalRecord>, Error> {
        check_choice("status", status, &STATUSES)?;
        self.mark_abandoned()?;
        let by_status = if status.is_some() { "status = ?" } else { "? IS NULL" };
        let by_run = if run.is_some() { "run = ?" } else { "? IS NULL" };
        let sql = format!("{SELECT} WHERE {by_status} AND {by_run} ORDER BY seq");
        self.database.read(|db| Ok(rows(db, &sql, [status, run], from_row)?))
    }

    /// The one proposal whose id starts with `prefix`.
    pub fn proposal(&self, prefix: &str) -> Result<ProposalRecord, Error> {
        self.mark_abandoned()?;
        self.database.read(|db| {
            let id = resolve(db, "proposal", prefix, self.database.path())?;
            Ok(db.prepare_cached(&format!("{SELECT} WHERE id = ?"))?.query_row([id], from_row)?)
        })
    }

    /// Approves it. Only one caller ever gets the claim, and only once that is on the disk.
    pub fn claim(&self, id: &str, by: &str) -> Result<Option<Claim>, Error> {
        let (owner, process) = (new_id(), std::process::id());
        let claim = Claim { store: self.clone(), id: id.into(), owner, process };
        let won = self.database.write(Survives::PowerLoss, |db| {
            let sql = "UPDATE proposals SET status = 'running', owner = ?
                       WHERE id = ? AND status = 'pending'";
            let won = db.prepare_cached(sql)?.execute([&claim.owner, id])? == 1;
            if won {
                audit::proposal(db, id, by, "approved", None)?;
                self.locks.hold(&claim.owner)?;
            }
            Ok(won)
        })?;
        Ok(won.then_some(claim))
    }

    /// Rejects it, if it is pending.
    pub fn reject(&self, id: &str, by: &str, reason: Option<&str>) -> Result<(), Error> {
        if self.dismiss(id, "rejected", by, reason)? {
            fork::lock(&self.rejected).insert(id.into());
        }
        Ok(())
    }

    /// Records that `by` approved it but the tool no longer fits, if it is pending.
    pub fn mark_stale(&self, id: &str, by: &str, reason: &str) -> Result<(), Error> {
        if self.dismiss(id, "stale", by, Some(reason))? {
            fork::lock(&self.rejected).insert(id.into());
        }
        Ok(())
    }

    /// Returns whether it was still pending.
    fn dismiss(&self, id: &str, status: &str, by: &str, why: Option<&str>) -> Result<bool, Error> {
        self.database.write(Survives::PowerLoss, |db| {
            let sql = "UPDATE proposals SET status = ?, error = ?
                       WHERE id = ? AND status = 'pending'";
            let pending = db.prepare_cached(sql)?.execute(params![status, why, id])? == 1;
            if pending {
                audit::proposal(db, id, by, status, why)?;
            }
            Ok(pending)
        })
    }
}

impl Claim {
    /// Records how the tool ended.
    pub fn finish(self, ending: Ending<'_>) -> Result<(), Error> {
        let ending = match ending {
            Ending::Applied(_) if !self.store.payloads => Ending::Applied(None),
            other => other,
        };
        let database = &self.store.database;
        database.write(Survives::PowerLoss, |db| end(db, &self.id, &self.owner, ending))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            self.store.locks.release(&self.owner);
        }
    }
}

pub(crate) fn end(db: &Connection, id: &str, owner: &str, how: Ending<'_>) -> Result<(), Fault> {
    let (status, value, error) = match how {
        Ending::Applied(value) => ("applied", value, None),
        Ending::Failed(error) => ("failed", None, Some(error)),
        Ending::Unknown(error) => ("unknown", None, Some(error)),
    };
    let sql = "UPDATE proposals SET status = ?, value = ?, error = ?, owner = NULL
               WHERE id = ? AND owner = ?";
    if db.prepare_cached(sql)?.execute(params![status, value, error, id, owner])? == 1 {
        audit::proposal(db, id, "sandcell", status, None)?;
    }
    Ok(())
}
