//! Approvals that are on the disk and wait their turn to be applied.
//!
//! Each names the lock of the process that is to apply it. If that process dies, nothing has run
//! yet, so any other that has the tool may take the approval over.

use crate::database::Survives;
use crate::error::Error;
use crate::locks::OwnLock;
use crate::sql::params;
use crate::{Store, audit, documents};

/// The approvals that one process is to apply. Once it is dropped, others may take them over.
#[derive(Debug)]
pub struct ApprovalQueue {
    lock: OwnLock,
    store: Store,
}

impl Store {
    /// An empty queue.
    pub fn approval_queue(&self) -> ApprovalQueue {
        ApprovalQueue { lock: OwnLock::new(self), store: self.clone() }
    }

    /// Makes an approved proposal pending again, unless its tool has begun. Returns whether it did.
    pub fn reopen(&self, id: &str, by: &str, reason: &str) -> Result<bool, Error> {
        self.database.write(Survives::PowerLoss, |db| {
            let sql = "UPDATE proposals SET status = 'pending', owner = NULL
                       WHERE id = ? AND status = 'approved'";
            let waited = db.count_changes(sql, [id])? == 1;
            if waited {
                audit::proposal(db, id, by, "reopened", Some(reason))?;
            }
            Ok(waited)
        })
    }
}

impl ApprovalQueue {
    /// Approves, in one transaction, those of `ids` that are pending, and returns them.
    /// `only` are the edits that are approved, if not all of them are.
    pub fn add(
        &self,
        ids: &[&str],
        by: &str,
        note: Option<&str>,
        only: Option<&[usize]>,
    ) -> Result<Vec<String>, Error> {
        self.store.database.write(Survives::PowerLoss, |db| {
            let sql = "UPDATE proposals SET status = 'approved', owner = ?
                       WHERE id = ? AND status = 'pending'";
            let mut added = Vec::new();
            for &id in ids {
                if db.count_changes(sql, [self.lock.name(), id])? == 1 {
                    audit::proposal(db, id, by, "approved", note)?;
                    documents::choose(db, id, only)?;
                    added.push(id.to_owned());
                }
            }
            self.lock.hold(db)?;
            Ok(added)
        })
    }

    /// Takes over the approvals that dead processes left, if `can_apply` accepts their tool's name
    /// and fingerprint. Returns their ids, oldest first.
    pub fn adopt(&self, can_apply: impl Fn(&str, &str) -> bool) -> Result<Vec<String>, Error> {
        let Store { database, locks, .. } = &self.store;
        let orphans = database.read(|db| {
            let sql = "SELECT DISTINCT owner, tool, schema FROM proposals
                       WHERE status = 'approved' AND owner != ?";
            let mut orphans = Vec::<(String, String, String)>::new();
            for group in db.rows(sql, [self.lock.name()], |row| row.try_into())? {
                let group: (String, String, String) = group;
                if can_apply(&group.1, &group.2) && !locks.is_held(db, &group.0)? {
                    orphans.push(group);
                }
            }
            Ok(orphans)
        })?;
        if orphans.is_empty() {
            return Ok(Vec::new());
        }
        database.write(Survives::ProcessDeath, |db| {
            let sql = "UPDATE proposals SET owner = ?
                       WHERE status = 'approved' AND owner = ? AND tool = ? AND schema = ?
                       RETURNING seq, id";
            let mut adopted = Vec::<(i64, String)>::new();
            for (owner, tool, schema) in &orphans {
                let values = params![self.lock.name(), owner, tool, schema];
                adopted.extend(db.rows(sql, values, |row| <(i64, String)>::try_from(row))?);
            }
            self.lock.hold(db)?;
            adopted.sort();
            Ok(adopted.into_iter().map(|(_, id)| id).collect())
        })
    }
}
