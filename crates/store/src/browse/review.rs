//! The review queue, a page at a time. A page has `rows`, and the key of the `next` if there is one.

use super::{Field, Record, abridge_arguments, all, capped, nested, one};
use crate::Store;
use crate::error::Error;
use crate::ids::resolve;
use crate::sql::params;

pub(super) const ROWS: usize = 100;

impl Store {
    /// The proposals that await a person, oldest first; or the others, newest first. `runs` says
    /// how many are `pending` in each of their runs.
    pub fn queue(&self, waiting: bool, key: Option<i64>) -> Result<Record, Error> {
        self.mark_abandoned()?;
        let (which, key) = match waiting {
            true => ("status IN ('pending', 'unknown') AND seq > ? ORDER BY seq", key.unwrap_or(0)),
            false => (
                "+status NOT IN ('pending', 'unknown') AND seq < ? ORDER BY seq DESC",
                key.unwrap_or(i64::MAX),
            ),
        };
        let sql = format!(
            "SELECT seq, id, run, tool, staged, status, schema, arguments
             FROM proposals WHERE {which}"
        );
        let runs = format!(
            "SELECT run AS id,
                 (SELECT count(*) FROM proposals WHERE run = page.run AND +status = 'pending')
                     AS pending
             FROM (SELECT DISTINCT run
                   FROM (SELECT run FROM proposals WHERE {which} LIMIT {ROWS}) AS listed) AS page"
        );
        self.database.read(|db| {
            let (mut rows, more) = capped(db, &sql, [key], ROWS)?;
            rows.iter_mut().for_each(abridge_arguments);
            let next = rows.last().filter(|_| more).map_or(Field::Null, |last| last[0].1.clone());
            let runs = nested("runs", all(db, &runs, [key])?);
            Ok(vec![nested("rows", rows), ("next".into(), next), runs])
        })
    }

    /// The proposal whose id starts with `prefix`, with its run's code, its `audit` entries, and
    /// the pending proposal `following` it in the queue.
    pub fn case(&self, prefix: &str) -> Result<Record, Error> {
        self.mark_abandoned()?;
        self.database.read(|db| {
            let id = resolve(db, "proposal", prefix, self.database.path())?;
            let case = "SELECT it.id, it.seq, run, tool, staged, it.status, it.error, rule, schema,
                            it.value, code, policy, reply, task,
                            (SELECT name FROM tasks WHERE id = task) AS task_name,
                            (SELECT count(*) FROM proposals WHERE run = it.run) AS run_count,
                            coalesce(
                                (SELECT id FROM proposals WHERE status = 'pending' AND seq > it.seq
                                 ORDER BY seq LIMIT 1),
                                (SELECT id FROM proposals WHERE status = 'pending' AND seq < it.seq
                                 ORDER BY seq LIMIT 1)) AS following
                        FROM proposals AS it JOIN runs ON runs.id = it.run WHERE it.id = ?";
            let audit = "SELECT seq, time, actor, action, run, proposal, call, tool,
                             arguments_sha256, reason
                         FROM audit WHERE proposal = ? ORDER BY seq";
            let mut record = one(db, case, [&id])?;
            record.push(nested("audit", all(db, audit, [&id])?));
            Ok(record)
        })
    }

    /// The proposals of the task, or else the run, whose id starts with `prefix`, as `rows`. With
    /// `after`, only those that are running or have changed since that audit entry. `seen` is the
    /// latest entry.
    pub fn batch(&self, is_task: bool, prefix: &str, after: i64) -> Result<Record, Error> {
        self.mark_abandoned()?;
        self.database.read(|db| {
            let (noun, column) = if is_task { ("task", "task") } else { ("run", "id") };
            let id = resolve(db, noun, prefix, self.database.path())?;
            let about = match is_task {
                true => "name, NULL AS code FROM tasks",
                false => "NULL AS name, substr(code, 1, 1000) AS code FROM runs",
            };
            let about = format!(
                "SELECT id, started, (SELECT coalesce(max(seq), 0) FROM audit) AS seen, {about}
                 WHERE id = ?"
            );
            let ours = format!("(SELECT id FROM runs WHERE {column} = ?1)");
            let which = match after {
                0 => format!("run IN {ours} AND ?2 = 0"),
                // The audit log has no entry for the moment at which a waiting approval's tool begins.
                _ => format!(
                    "id IN (SELECT proposal FROM audit WHERE seq > ?2 AND +run IN {ours} UNION ALL
                            SELECT id FROM proposals WHERE status = 'running' AND +run IN {ours})"
                ),
            };
            // Each row comes with its latest entry, apart from those that only say how its tool ended.
            let sql = format!(
                "SELECT it.seq, id, it.run, it.tool, status, error, schema, rule, arguments,
                     actor, action, reason
                 FROM (SELECT * FROM proposals WHERE {which}) AS it
                     JOIN audit ON audit.seq = (SELECT max(seq) FROM audit WHERE proposal = it.id
                         AND NOT (actor = 'sandcell' AND action IN ('applied', 'failed', 'unknown')))
                 ORDER BY it.seq"
            );
            let (mut record, mut rows) = (one(db, &about, [&id])?, all(db, &sql, params![id, after])?);
            rows.iter_mut().for_each(abridge_arguments);
            record.push(nested("rows", rows));
            Ok(record)
        })
    }
}
