//! Who decided what, and when.

use serde::{Deserialize, Serialize};

use crate::abridge::abridged;
use crate::error::{Error, Fault};
use crate::payload::sha256;
use crate::sql::{Row, Transaction, UNSET, from_row, params};
use crate::{CallRecord, Store};

/// One line of the audit log.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AuditEntry {
    /// Its place in the log. Every later entry has a greater one.
    #[serde(alias = "seq")]
    pub id: i64,
    /// Microseconds since 1970.
    pub time: i64,
    /// The person, or `script`, `approver` or `sandcell`.
    #[serde(alias = "actor")]
    pub by: String,
    /// `staged`, `approved`, `reopened`, `rejected`, `applied`, `failed`, `stale` or `unknown`.
    pub action: String,
    /// The run's id.
    pub run: String,
    /// The proposal's id, if it concerns one.
    pub proposal: Option<String>,
    /// The call's place in the run, if it concerns an approver's answer.
    pub call: Option<i64>,
    /// The tool's name.
    pub tool: String,
    /// The hash of the encoded arguments.
    pub arguments_sha256: Option<String>,
    /// The person's reason or note, or why it failed, is stale or is unknown.
    pub reason: Option<String>,
    /// The encoded arguments, shortened if they are long: a proposal's dict, or a call's
    /// `(args, kwargs)`. They outlast a prune.
    #[serde(with = "serde_bytes")]
    pub arguments: Option<Vec<u8>>,
}

/// What an entry is about, as `audit_arguments` names it.
const SUBJECT: &str = "coalesce(audit.proposal, audit.run || '/' || audit.call)";
const ARGUMENTS: &str = "coalesce(proposals.arguments, calls.arguments)";
const TABLES: &str = "audit LEFT JOIN runs ON runs.id = audit.run
    LEFT JOIN proposals ON proposals.id = audit.proposal
    LEFT JOIN calls ON calls.run = runs.seq AND calls.position = audit.call";

impl Store {
    /// The entries whose id is greater than `after`, oldest first: all, or those of the run with
    /// this whole id.
    pub fn audit(&self, run: Option<&str>, after: i64) -> Result<Vec<AuditEntry>, Error> {
        self.mark_abandoned()?;
        let which = if run.is_some() { "audit.run = ?" } else { UNSET };
        self.database.read(|db| {
            let select = select(db);
            let sql = format!("{select} WHERE {which} AND audit.seq > ? ORDER BY audit.seq");
            db.rows(&sql, params![run, after], |row| {
                let entry: AuditEntry = from_row(row)?;
                Ok(AuditEntry { arguments: entry.arguments.map(abridged), ..entry })
            })
        })
    }
}

/// A query for entries with their arguments, and with whether their run `is_kept`.
pub(crate) fn select(db: &Transaction) -> String {
    let pruned = match db.has_current_schema() {
        true => format!("(SELECT arguments FROM audit_arguments WHERE subject = {SUBJECT})"),
        false => "NULL".into(),
    };
    // Earlier versions left a tool's error with its proposal alone.
    format!(
        "SELECT audit.seq, time, actor, action, audit.run, proposal, call, audit.tool,
             audit.arguments_sha256,
             coalesce(reason, CASE WHEN action = status THEN proposals.error END) AS reason,
             coalesce({ARGUMENTS}, {pruned}) AS arguments, runs.seq IS NOT NULL AS is_kept
         FROM {TABLES}"
    )
}

/// Copies what the entries of a run were about, so that they still say so once it is deleted.
pub(crate) fn keep_arguments(db: &Transaction, run: &str) -> Result<(), Fault> {
    let sql = format!(
        "SELECT {SUBJECT}, session, {ARGUMENTS} FROM {TABLES}
         WHERE audit.run = ? AND (action = 'staged' OR call IS NOT NULL)
             AND {ARGUMENTS} IS NOT NULL"
    );
    let shortened =
        |row: &Row<'_>| Ok((row.get::<String>(0)?, row.get::<String>(1)?, abridged(row.get(2)?)));
    for (subject, session, arguments) in db.rows(&sql, [run], shortened)? {
        db.run(
            "INSERT INTO audit_arguments VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
            params![subject, session, arguments],
        )?;
    }
    Ok(())
}

pub(crate) fn proposal(
    db: &Transaction,
    id: &str,
    by: &str,
    action: &str,
    reason: Option<&str>,
) -> Result<(), Fault> {
    db.run(
        "INSERT INTO audit (time, actor, action, reason, run, proposal, tool, arguments_sha256)
         SELECT ?, ?, ?, ?, run, id, tool, arguments_sha256 FROM proposals WHERE id = ?",
        params![db.now(), by, action, reason, id],
    )?;
    Ok(())
}

pub(crate) fn answer(
    db: &Transaction,
    run: &str,
    call: &CallRecord<'_>,
    approved: bool,
) -> Result<(), Fault> {
    db.run(
        "INSERT INTO audit (time, actor, action, run, call, tool, arguments_sha256)
         VALUES (?, 'approver', ?, ?, ?, ?, ?)",
        params![
            db.now(),
            if approved { "approved" } else { "rejected" },
            run,
            call.index as i64,
            call.tool,
            call.arguments.and_then(sha256),
        ],
    )?;
    Ok(())
}
