//! What approvals have made of documents, and which of a proposal's edits a person chose.
//!
//! A step has only hashes, and outlasts a prune. The bytes that they name go with their proposal.

use std::sync::Arc;

use serde::Deserialize;

use crate::error::{Error, Fault};
use crate::payload::hex;
use crate::sql::{Transaction, from_row, params};
use crate::{Claim, Store};

/// One approval's change to one document.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Step {
    /// The hash of the version that was edited.
    pub old: String,
    /// The hash of the result.
    pub new: String,
    /// The hash of the encoded edits.
    pub edits: String,
}

/// Bytes after their hash.
pub type Content = (String, Arc<[u8]>);

/// A step that is recorded as its proposal is claimed.
#[derive(Debug)]
pub struct NewStep {
    /// What the document's steps are filed under.
    pub document: String,
    /// The change.
    pub step: Step,
    /// How many steps the document must have so far. Only one that exists nowhere but in the store
    /// has this, since a file's lock does the same job.
    pub follows: Option<usize>,
    /// The versions and the edits that a later approval may need.
    pub contents: Vec<Content>,
}

/// How an attempt to claim a proposal's edits ended.
#[derive(Debug)]
pub enum Claimed {
    /// The caller is to apply them.
    Won(Claim),
    /// The proposal has been decided.
    Lost,
    /// Another approval came between, so the edits must be worked out again.
    Outdated,
}

/// What the steps of a conversation's document are filed under.
pub fn document_in(conversation: &str, variable: &str) -> String {
    format!("{}/{variable}", hex(conversation.as_bytes()))
}

impl Store {
    /// The document's steps, oldest first.
    pub fn steps(&self, document: &str) -> Result<Vec<Step>, Error> {
        let sql = "SELECT old, new, edits FROM document_steps WHERE document = ? ORDER BY seq";
        self.database.read(|db| match db.has_current_schema() {
            true => Ok(db.rows(sql, [document], from_row)?),
            false => Ok(Vec::new()),
        })
    }

    /// The version or the edits with this hash, if they are still kept.
    pub fn document_content(&self, sha256: &str) -> Result<Option<Vec<u8>>, Error> {
        let sql = "SELECT content FROM document_contents WHERE sha256 = ? LIMIT 1";
        self.database.read(|db| db.first(sql, [sha256], |it| it.get(0)))
    }

    /// The edits that the proposal's latest approval named, unless that was of them all.
    pub fn chosen_edits(&self, id: &str) -> Result<Option<Vec<usize>>, Error> {
        self.database.read(|db| if db.has_current_schema() { chosen(db, id) } else { Ok(None) })
    }

    /// Like [`claim`](Self::claim), for a proposal that edits documents. `only` are the edits to be
    /// made, and `reason` tells the audit log of them.
    pub fn claim_edits(
        &self,
        id: &str,
        by: Option<&str>,
        (only, reason): (Option<&[usize]>, Option<&str>),
        steps: &[NewStep],
    ) -> Result<Claimed, Error> {
        let mut is_outdated = false;
        let is_current = |db: &Transaction| {
            is_outdated = false;
            let sql = "SELECT count(*) FROM document_steps WHERE document = ?";
            for NewStep { document, follows, .. } in steps {
                let count: i64 = db.one(sql, [document], |it| it.get(0))?;
                is_outdated |= follows.is_some_and(|it| it as i64 != count);
            }
            // The approval may have been withdrawn, and given again for other edits.
            is_outdated |= by.is_none() && chosen(db, id)?.as_deref() != only;
            Ok(!is_outdated)
        };
        let record = |db: &Transaction| {
            choose(db, id, only)?;
            steps.iter().try_for_each(|step| self.put_step(db, id, step))
        };
        Ok(match self.claim_if((id, by, reason), is_current, record)? {
            Some(claim) => Claimed::Won(claim),
            None if is_outdated => Claimed::Outdated,
            None => Claimed::Lost,
        })
    }

    fn put_step(&self, db: &Transaction, id: &str, new: &NewStep) -> Result<(), Fault> {
        let NewStep { document, step, follows, contents } = new;
        db.run(
            "INSERT INTO document_steps (document, old, new, edits) VALUES (?, ?, ?, ?)",
            [document, &step.old, &step.new, &step.edits],
        )?;
        // A file's earlier version is of use only to a proposal that was staged on it.
        let is_awaited = "SELECT 1 FROM proposals AS it JOIN runs ON runs.id = it.run
             WHERE it.id = ? AND payloads = 1 AND EXISTS (
                 SELECT 1 FROM proposals
                 WHERE status IN ('pending', 'approved') AND schema = it.schema)";
        if follows.is_some() || (self.payloads && db.exists(is_awaited, [id])?) {
            contents.iter().try_for_each(|content| keep(db, id, content))?;
        }
        Ok(())
    }
}

fn chosen(db: &Transaction, id: &str) -> Result<Option<Vec<usize>>, Fault> {
    let sql = "SELECT indexes FROM chosen_edits WHERE proposal = ?";
    let text: Option<String> = db.first(sql, [id], |it| it.get(0))?;
    // A damaged choice is one of no edits, which cannot be applied.
    Ok(text.map(|text| serde_json::from_str(&text).unwrap_or_default()))
}

pub(crate) fn choose(db: &Transaction, id: &str, only: Option<&[usize]>) -> Result<(), Fault> {
    db.run("DELETE FROM chosen_edits WHERE proposal = ?", [id])?;
    if let Some(only) = only {
        db.run(
            "INSERT INTO chosen_edits (proposal, indexes) VALUES (?, ?)",
            [id, &serde_json::json!(only).to_string()],
        )?;
    }
    Ok(())
}

pub(crate) fn keep(db: &Transaction, proposal: &str, content: &Content) -> Result<(), Fault> {
    db.run(
        "INSERT INTO document_contents (sha256, proposal, content) VALUES (?, ?, ?)
         ON CONFLICT DO NOTHING",
        params![content.0, proposal, &*content.1],
    )?;
    Ok(())
}

/// Has a later conversation of the same name start from the bytes that it is given.
pub(crate) fn forget(db: &Transaction, conversation: &str) -> Result<(), Fault> {
    let sql = "DELETE FROM document_steps WHERE substr(document, 1, length(?1)) = ?1";
    db.run(sql, [document_in(conversation, "")])
}
