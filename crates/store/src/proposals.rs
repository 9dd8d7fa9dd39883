//! The life of a proposal. Every change of status is one transaction with its audit entry.
//!
//! ```text
//! pending ─┬────────────────┬─▶ running ─┬─────────────┬─▶ applied | failed
//!          ├◀─▶ approved ───┘            └─▶ unknown ──┘
//!          └─▶ rejected | stale
//! ```

use serde::Deserialize;

use crate::database::Survives;
use crate::error::{Error, Fault};
use crate::ids::{resolve, resolve_task};
use crate::locks::OwnLock;
use crate::sql::{Transaction, UNSET, from_row, params};
use crate::{Staged, Store, audit, check_choice};

const STATUSES: [&str; 8] =
    ["pending", "approved", "running", "applied", "failed", "rejected", "stale", "unknown"];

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
    /// When it was staged, in microseconds since 1970.
    pub staged: i64,
    /// `pending`, `approved`, `running`, `applied`, `failed`, `rejected`, `stale` or `unknown`.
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
    pub fn pending(
        Staged { id, tool, arguments, sent, schema, rule }: Staged,
        run: &str,
        staged: i64,
    ) -> Self {
        let (run, status, rule) = (run.into(), "pending".into(), Some(rule));
        Self {
            id,
            run,
            tool,
            staged,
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
    lock: OwnLock,
    store: Store,
    id: String,
}

impl Store {
    /// The proposals that match each filter given, oldest first. An id may be shortened.
    pub fn proposals(
        &self,
        status: Option<&str>,
        run: Option<&str>,
        task: Option<&str>,
    ) -> Result<Vec<ProposalRecord>, Error> {
        check_choice("status", status, &STATUSES)?;
        self.mark_abandoned()?;
        let by_status = match (status, run.or(task)) {
            (None, _) => UNSET,
            (_, None) => "status = ?",
            // A run has far fewer proposals than a status may have, so its index is the better.
            _ => "+status = ?",
        };
        let by_run = if run.is_some() { "run = ?" } else { UNSET };
        let of_task = "run IN (SELECT id FROM runs WHERE task = ?)";
        let by_task = if task.is_some() { of_task } else { UNSET };
        let sql = format!("{SELECT} WHERE {by_status} AND {by_run} AND {by_task} ORDER BY seq");
        self.database.read(|db| {
            let run = run.map(|id| resolve(db, "run", id, self.path())).transpose()?;
            let task = task.map(|id| resolve_task(db, id, self.path())).transpose()?;
            db.rows(&sql, params![status, run, task], from_row)
        })
    }

    /// The one proposal whose id starts with `prefix`.
    pub fn proposal(&self, prefix: &str) -> Result<ProposalRecord, Error> {
        self.mark_abandoned()?;
        self.database.read(|db| self.named(db, prefix))
    }

    /// The one proposal for each of these starts of ids.
    pub fn proposals_named(&self, prefixes: &[String]) -> Result<Vec<ProposalRecord>, Error> {
        self.mark_abandoned()?;
        self.database.read(|db| prefixes.iter().map(|prefix| self.named(db, prefix)).collect())
    }

    fn named(&self, db: &Transaction, prefix: &str) -> Result<ProposalRecord, Fault> {
        let id = resolve(db, "proposal", prefix, self.database.path())?;
        db.one(&format!("{SELECT} WHERE id = ?"), [id], from_row)
    }

    /// Gives the right to apply a proposal that is pending and that `by` approves, or with no `by`
    /// one that is `approved`. Only one caller ever gets it, and only once that is on the disk.
    pub fn claim(&self, id: &str, by: Option<&str>) -> Result<Option<Claim>, Error> {
        self.claim_if((id, by, None), |_| Ok(true), |_| Ok(()))
    }

    /// Claims it if `is_allowed`, and then does `more` in the same transaction.
    pub(crate) fn claim_if(
        &self,
        (id, by, reason): (&str, Option<&str>, Option<&str>),
        mut is_allowed: impl FnMut(&Transaction) -> Result<bool, Fault>,
        more: impl Fn(&Transaction) -> Result<(), Fault>,
    ) -> Result<Option<Claim>, Error> {
        let claim = Claim { lock: OwnLock::new(self), store: self.clone(), id: id.into() };
        let won = self.database.write(Survives::PowerLoss, |db| {
            let from = if by.is_some() { "pending" } else { "approved" };
            let sql = "UPDATE proposals SET status = 'running', owner = ?
                       WHERE id = ? AND status = ?";
            let won = is_allowed(db)? && db.count_changes(sql, [claim.lock.name(), id, from])? == 1;
            if won {
                by.map(|by| audit::proposal(db, id, by, "approved", reason)).transpose()?;
                more(db)?;
                claim.lock.hold(db)?;
            }
            Ok(won)
        })?;
        Ok(won.then_some(claim))
    }

    /// Rejects, in one transaction, those of `ids` that are pending, and returns them. An approved
    /// question counts as pending while its run is paused and its call has not begun.
    pub fn reject(&self, ids: &[&str], by: &str, why: Option<&str>) -> Result<Vec<String>, Error> {
        self.mark_abandoned()?;
        self.dismiss(ids, "rejected", by, why)
    }

    /// Settles an `unknown` proposal as `applied` or `failed`. Returns whether it was `unknown`.
    pub fn resolve(
        &self,
        id: &str,
        by: &str,
        applied: bool,
        note: Option<&str>,
    ) -> Result<bool, Error> {
        self.mark_abandoned()?;
        let status = if applied { "applied" } else { "failed" };
        let error = (!applied).then(|| note.unwrap_or("it was found not to have taken effect"));
        self.database.write(Survives::PowerLoss, |db| {
            let sql = "UPDATE proposals SET status = ?, error = ?
                       WHERE id = ? AND status = 'unknown'";
            let was_unknown = db.count_changes(sql, params![status, error, id])? == 1;
            if was_unknown {
                audit::proposal(db, id, by, status, note.or(error))?;
            }
            Ok(was_unknown)
        })
    }

    /// Records that `by` approved it but the tool no longer fits, if it is pending.
    pub fn mark_stale(&self, id: &str, by: &str, reason: &str) -> Result<(), Error> {
        self.dismiss(&[id], "stale", by, Some(reason)).map(drop)
    }

    /// Returns those that were still pending.
    fn dismiss(
        &self,
        ids: &[&str],
        status: &str,
        by: &str,
        why: Option<&str>,
    ) -> Result<Vec<String>, Error> {
        let dismissed = self.database.write(Survives::PowerLoss, |db| {
            let sql = "UPDATE proposals SET status = ?, error = ?
                       WHERE id = ? AND (status = 'pending' OR status = 'approved' AND id IN (
                           SELECT proposal FROM questions JOIN runs ON runs.id = questions.run
                           JOIN calls ON calls.run = runs.seq AND calls.position = questions.position
                           WHERE verdict = 'paused' AND outcome = 'waiting'))";
            let mut dismissed = Vec::new();
            for &id in ids {
                if db.count_changes(sql, params![status, why, id])? == 1 {
                    audit::proposal(db, id, by, status, why)?;
                    dismissed.push(id.to_owned());
                }
            }
            Ok(dismissed)
        })?;
        self.note_rejected(&dismissed);
        Ok(dismissed)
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
        database.write(Survives::PowerLoss, |db| end(db, &self.id, self.lock.name(), ending))
    }
}

/// The proposals that meet a condition with one parameter, oldest first.
pub(crate) fn matching(
    db: &Transaction,
    which: &str,
    value: &str,
) -> Result<Vec<ProposalRecord>, Fault> {
    db.rows(&format!("{SELECT} WHERE {which} ORDER BY seq"), [value], from_row)
}

/// Ends a proposal that `owner` has claimed. An `unknown` one keeps its owner, which may only have
/// lost its connection for a while, and can then still say how the tool ended. A success even
/// replaces what a person has settled meanwhile, who may have looked too early. A failure does not,
/// since a tool that raises may still have taken effect.
pub(crate) fn end(db: &Transaction, id: &str, owner: &str, how: Ending<'_>) -> Result<(), Fault> {
    let (status, value, error) = match how {
        Ending::Applied(value) => ("applied", value, None),
        Ending::Failed(error) => ("failed", None, Some(error)),
        Ending::Unknown(error) => ("unknown", None, Some(error)),
    };
    let sql = "UPDATE proposals SET status = ?1, value = ?, error = ?,
                   owner = CASE WHEN ?1 = 'unknown' THEN owner END
               WHERE id = ? AND owner = ?
                   AND (status = 'running' OR ?1 = 'applied' OR ?1 = 'failed' AND status = 'unknown')";
    if db.count_changes(sql, params![status, value, error, id, owner])? == 1 {
        audit::proposal(db, id, "sandcell", status, error)?;
    }
    Ok(())
}
