//! Clearing up after dead processes, and pruning.

use std::time::SystemTime;

use crate::database::Survives;
use crate::error::Error;
use crate::proposals::{self, Ending};
use crate::{Store, timestamp};

const ABANDONED: &str = "the approving process ended, or could not write, before the tool's outcome \
                         was recorded; check whether the tool took effect";

/// Runs deleted in one transaction, so that other processes get their turn to write.
const BATCH: usize = 500;

impl Store {
    /// Marks as `unknown` whatever a dead process left `running`.
    pub(crate) fn settle(&self) -> Result<(), Error> {
        let abandoned = self.database.read(|db| {
            let mut query = db.prepare_cached(
                "SELECT false, id, owner FROM runs WHERE verdict = 'running' UNION ALL
                 SELECT true, id, owner FROM proposals WHERE status = 'running'",
            )?;
            let mut abandoned = Vec::<(bool, String, String)>::new();
            for row in query.query_map([], |row| row.try_into())? {
                let row: (_, _, String) = row?;
                if !self.locks.is_held(&row.2)? {
                    abandoned.push(row);
                }
            }
            Ok(abandoned)
        })?;
        if abandoned.is_empty() {
            return Ok(());
        }
        // An owner that has finished meanwhile has also taken its name off the row.
        self.database.write(Survives::ProcessDeath, |db| {
            for (is_proposal, id, owner) in &abandoned {
                if *is_proposal {
                    proposals::end(db, id, owner, Ending::Unknown(ABANDONED))?;
                } else {
                    let sql = "UPDATE runs SET verdict = 'unknown', owner = NULL
                               WHERE id = ? AND owner = ?";
                    db.execute(sql, [id, owner])?;
                }
            }
            self.locks.sweep();
            Ok(())
        })
    }

    /// Deletes the runs that started before `before` and are not among the newest `keep`, and
    /// counts them. A run stays while it is running or has a proposal that awaits a person.
    pub fn prune(&self, before: Option<SystemTime>, keep: u64) -> Result<usize, Error> {
        self.settle()?;
        let before = before.map_or(i64::MAX, timestamp);
        let keep = i64::try_from(keep).unwrap_or(i64::MAX);
        let old: Vec<String> = self.database.read(|db| {
            let mut query = db.prepare(
                "SELECT id FROM
                     (SELECT id, started FROM runs ORDER BY started DESC, seq DESC LIMIT -1 OFFSET ?)
                 WHERE started < ?",
            )?;
            Ok(query.query_map([keep, before], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })?;
        let mut deleted = 0;
        for batch in old.chunks(BATCH) {
            self.database.write(Survives::ProcessDeath, |db| {
                let mut delete = db.prepare_cached(
                    "DELETE FROM runs WHERE id = ?1 AND verdict != 'running' AND NOT EXISTS (
                         SELECT 1 FROM proposals
                         WHERE run = ?1 AND +status IN ('pending', 'running', 'unknown'))",
                )?;
                for id in batch {
                    deleted += delete.execute([id])?;
                }
                self.locks.sweep();
                Ok(())
            })?;
        }
        Ok(deleted)
    }
}
