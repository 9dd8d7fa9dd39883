//! A timeline, and what selecting one of its bars shows. Files and figures go by their place in
//! their run, since a name need not be text.

use super::history::TASK;
use super::{Field, Record, all, capped, nested, one};
use crate::error::{Error, Fault};
use crate::ids::resolve;
use crate::sql::{Transaction, params};
use crate::{QUESTION, Store};

/// The most items of each kind in a timeline. If there are more, it keeps the earliest and is
/// marked `cut`.
const MAX_BARS: usize = 20_000;
/// The most calls past those that it keeps too, because they did not go well.
const MAX_LATE_FAILURES: usize = 2_000;

const FILES: &str = "path FROM files WHERE run = (SELECT seq FROM runs WHERE id = ?) ORDER BY path";
const FIGURES: &str =
    "FROM images WHERE run = (SELECT seq FROM runs WHERE id = ?) ORDER BY position";

/// The end of a query for a run's files or figures, from the column of their paths on.
fn files(db: &Transaction, are_figures: bool) -> String {
    let name = "'figure-' || (position + 1) || '.png'";
    match (are_figures, db) {
        (false, _) => FILES.into(),
        (true, Transaction::Sqlite { .. }) => format!("CAST({name} AS BLOB) AS path {FIGURES}"),
        (true, Transaction::Postgres(_)) => format!("CAST({name} AS BYTEA) AS path {FIGURES}"),
    }
}

impl Store {
    /// The bars of the task, or else the run, whose id starts with `prefix`. No payload is read.
    pub fn timeline(&self, is_task: bool, prefix: &str) -> Result<Record, Error> {
        self.mark_abandoned()?;
        self.database.read(|db| {
            let noun = if is_task { "task" } else { "run" };
            let id = resolve(db, noun, prefix, self.database.path())?;
            let task: Option<String> = match is_task {
                true => Some(id.clone()),
                false => db.one("SELECT task FROM runs WHERE id = ?", [&id], |r| r.get(0))?,
            };
            let mut record = bars(db, is_task, &id)?;
            record.push(nested("tasks", all(db, TASK, [task])?));
            Ok(record)
        })
    }

    /// A run, without its calls or its files' content.
    pub fn run_alone(&self, prefix: &str) -> Result<Record, Error> {
        self.database.read(|db| {
            let id = resolve(db, "run", prefix, self.database.path())?;
            let run = "SELECT id, task, session, started, duration, verdict, error_class, error,
                           state, payloads, code, policy, traceback, stdout, stderr, reply, inputs,
                           inputs_size, value, value_size, check_duration, verification_duration
                       FROM runs WHERE id = ?";
            let mut record = one(db, run, [&id])?;
            // SQLite reads a blob's type without reading the blob.
            let kept = db.dialect("typeof(content) != 'null'", "content IS NOT NULL");
            for name in ["files", "figures"] {
                let sql = format!("SELECT size, {kept} AS kept, {}", files(db, name == "figures"));
                record.push(nested(name, all(db, &sql, [&id])?));
            }
            Ok(record)
        })
    }

    /// One call, with its run's code.
    pub fn call_at(&self, run: &str, position: i64) -> Result<Record, Error> {
        let sql = "SELECT tool, calls.error, arguments, arguments_size, result, result_size, code,
                       is_request
                   FROM runs JOIN calls ON run = seq WHERE id = ? AND calls.position = ?";
        self.part("call", |_| sql.into(), run, position)
    }

    /// One file or figure, with its content if that was kept.
    pub fn file_at(&self, is_figure: bool, run: &str, position: i64) -> Result<Record, Error> {
        let sql = |db: &Transaction| {
            format!("SELECT size, sha256, content, {} LIMIT 1 OFFSET ?", files(db, is_figure))
        };
        self.part(if is_figure { "figure" } else { "file" }, sql, run, position)
    }

    fn part(
        &self,
        noun: &str,
        sql: impl Fn(&Transaction) -> String,
        run: &str,
        position: i64,
    ) -> Result<Record, Error> {
        let found = self.database.read(|db| {
            let id = resolve(db, "run", run, self.database.path())?;
            Ok(all(db, &sql(db), params![id, position])?.pop())
        })?;
        found.ok_or_else(|| Error::Usage(format!("the run {run:?} has no {noun} {position}")))
    }
}

fn bars(db: &Transaction, is_task: bool, id: &str) -> Result<Record, Fault> {
    let (ours, owner) = if is_task { ("runs.task = ?1", "task") } else { ("runs.id = ?1", "run") };
    let queue_duration = if db.has_current_schema() { "queue_duration" } else { "NULL" };
    let queries = [
        (
            "runs",
            format!(
                "SELECT id, started, duration, verdict, error_class, check_duration,
                     verification_start, verification_duration, substr(code, 1, 1000) AS code,
                     (SELECT count(*) FROM calls WHERE run = runs.seq) AS call_count
                 FROM runs WHERE {ours} ORDER BY started"
            ),
        ),
        (
            "calls",
            format!(
                "SELECT runs.id AS run, calls.position, tool, runs.started + start AS started,
                     calls.duration, outcome, runs.started + approval_start AS approval_started,
                     approval_duration, {queue_duration} AS queue_duration
                 FROM runs JOIN calls ON calls.run = runs.seq WHERE {ours}
                 ORDER BY runs.started, runs.seq, calls.position"
            ),
        ),
        (
            "proposals",
            format!(
                "SELECT proposals.id, run, tool, staged, status,
                     schema = '{QUESTION}' AS is_question,
                     (SELECT time FROM audit WHERE proposal = proposals.id AND action != 'staged'
                      ORDER BY seq LIMIT 1) AS decided
                 FROM runs JOIN proposals ON proposals.run = runs.id WHERE {ours}
                 ORDER BY proposals.seq"
            ),
        ),
        (
            "model_calls",
            "SELECT seq, model, started, duration, input_tokens, output_tokens, error
             FROM model_calls WHERE task = ?1 ORDER BY started"
                .into(),
        ),
        ("milestones", format!("SELECT name, time FROM milestones WHERE {owner} = ?1 ORDER BY 2")),
    ];
    let (mut record, mut cut) = (Record::new(), false);
    for (name, sql) in queries {
        let (mut rows, more) = capped(db, &sql, [id], MAX_BARS)?;
        if more && name == "calls" {
            let late = format!(
                "SELECT * FROM ({sql} LIMIT {} OFFSET {MAX_BARS}) AS late
                 WHERE outcome NOT IN ('ok', 'staged')",
                i64::MAX
            );
            rows.extend(capped(db, &late, [id], MAX_LATE_FAILURES)?.0);
        }
        record.push(nested(name, rows));
        cut |= more;
    }
    record.push(("cut".into(), Field::Integer(cut.into())));
    Ok(record)
}
