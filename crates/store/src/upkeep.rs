//! Clearing up after dead processes, and pruning.

use std::time::SystemTime;

use crate::error::{Error, Fault};
use crate::proposals::{self, Ending};
use crate::sql::{Transaction, params};
use crate::{Store, audit};

const ABANDONED: &str = "the approving process ended, or could not write, before the tool's outcome \
                         was recorded; check whether the tool took effect";

/// Runs deleted in one transaction, so that other processes get their turn to write.
const BATCH: usize = 500;

impl Store {
    /// Marks as `unknown` whatever a dead process left `running`. Every read begins with this, so
    /// on a full disk it is left for later.
    pub(crate) fn mark_abandoned(&self) -> Result<(), Error> {
        let abandoned = self.database.read(|db| {
            let sql = "SELECT 'run', id, owner FROM runs WHERE verdict = 'running' UNION ALL
                 SELECT 'task', id, owner FROM tasks WHERE owner IS NOT NULL UNION ALL
                 SELECT 'proposal', id, owner FROM proposals WHERE status = 'running'";
            let mut abandoned = Vec::<(String, String, String)>::new();
            for row in db.rows(sql, params![], |row| row.try_into())? {
                let row: (_, _, String) = row;
                if self.is_gone(db, &row.2)? {
                    abandoned.push(row);
                }
            }
            Ok(abandoned)
        })?;
        if abandoned.is_empty() {
            return self.expire_pauses();
        }
        // If an owner has finished since the query, its row no longer names it, and so is left
        // alone.
        self.database.write_if_room(|db| {
            for (noun, id, owner) in &abandoned {
                // It may have reconnected since then, or a paused run may have been resumed again.
                if !self.is_gone(db, owner)? {
                    continue;
                }
                if noun == "proposal" {
                    proposals::end(db, id, owner, Ending::Unknown(ABANDONED))?;
                } else {
                    let column = if noun == "run" { "verdict" } else { "status" };
                    let sql = format!(
                        "UPDATE {noun}s SET {column} = 'unknown', owner = NULL
                         WHERE id = ? AND owner = ?"
                    );
                    db.run(&sql, [id, owner])?;
                }
            }
            self.locks.sweep();
            Ok(())
        })?;
        self.expire_pauses()
    }

    fn is_gone(&self, db: &Transaction, owner: &str) -> Result<bool, Fault> {
        match self.locks.is_held(db, owner) {
            // A lock that cannot be opened, as with no descriptor to spare, proves no death.
            Err(Fault::Io(_)) => Ok(false),
            is_held => Ok(!is_held?),
        }
    }

    /// Deletes the runs that started before `before` and are not among the newest `keep`, and
    /// counts them. A run stays while it is running or has a proposal that awaits a person.
    /// A task that has ended goes with its last run; one with no runs goes by the rule for runs.
    pub fn prune(&self, before: Option<SystemTime>, keep: Option<u64>) -> Result<usize, Error> {
        if before.is_none() && keep.is_none() {
            return Err(Error::Usage("say what to prune, with before=, keep= or both".into()));
        }
        self.mark_abandoned()?;
        let before = before.map_or(i64::MAX, |it| self.timestamp(it));
        let keep = i64::try_from(keep.unwrap_or(0)).unwrap_or(i64::MAX);
        let old = |table: &str| -> Result<Vec<String>, Error> {
            self.database.read(|db| {
                let sql = format!(
                    "SELECT id FROM (SELECT id, started FROM {table}
                         ORDER BY started DESC, seq DESC LIMIT ? OFFSET ?) AS older
                     WHERE started < ?"
                );
                db.rows(&sql, [i64::MAX, keep, before], |row| row.get(0))
            })
        };
        let (runs, tasks) = (old("runs")?, old("tasks")?);
        let deleted = self.delete_all(&runs, delete_run)?;
        self.delete_all(&tasks, |db, task| delete_if_spent(db, task).map(|()| 0))?;
        self.database.write_if_room(crate::sources::prune)?;
        Ok(deleted)
    }

    /// Adds up what `delete` counts for each id. Deleting takes room in the log, so on a disk that
    /// is nearly full the batches get smaller.
    fn delete_all(
        &self,
        mut ids: &[String],
        delete: impl Fn(&Transaction, &str) -> Result<usize, Fault>,
    ) -> Result<usize, Error> {
        let (mut deleted, mut most) = (0, BATCH);
        while !ids.is_empty() {
            let (batch, rest) = ids.split_at(most.clamp(1, ids.len()));
            let count = self.database.write_if_room(|db| {
                self.locks.sweep();
                batch.iter().map(|id| delete(db, id)).sum::<Result<usize, _>>()
            })?;
            match count {
                Some(count) => (deleted, ids, most) = (deleted + count, rest, most.max(1)),
                // A batch of one gets a second attempt, since the first has emptied the log.
                None if most > 0 => most = batch.len() / 2,
                None => {
                    return Err(Error::Store(format!(
                        "cannot prune the store {}: its disk is full or failing, and even \
                         deleting is written to a log; free some megabytes there, and prune again",
                        self.path().display()
                    )));
                }
            }
        }
        Ok(deleted)
    }
}

/// Deletes a run, unless it is running or has a proposal that awaits a person, and counts it.
pub(crate) fn delete_run(db: &Transaction, id: &str) -> Result<usize, Fault> {
    let is_spent =
        "SELECT 1 FROM runs WHERE id = ?1 AND verdict NOT IN ('running', 'paused') AND NOT EXISTS (
             SELECT 1 FROM proposals
             WHERE run = ?1 AND +status IN ('pending', 'approved', 'running', 'unknown'))";
    if !db.exists(is_spent, [id])? {
        return Ok(0);
    }
    audit::keep_arguments(db, id)?;
    let delete = "DELETE FROM runs WHERE id = ? RETURNING task";
    let task = db.first(delete, [id], |row| row.get::<Option<String>>(0))?;
    task.iter().flatten().try_for_each(|task| delete_if_spent(db, task))?;
    Ok(task.iter().count())
}

/// Deletes a task, unless it is running or has a run.
fn delete_if_spent(db: &Transaction, task: &str) -> Result<(), Fault> {
    let sql = "DELETE FROM tasks WHERE id = ?1 AND owner IS NULL
               AND NOT EXISTS (SELECT 1 FROM runs WHERE task = ?1)";
    if db.count_changes(sql, [task])? == 1 {
        db.run("DELETE FROM milestones WHERE task = ?", [task])?;
    }
    Ok(())
}
