//! The list of tasks and runs, newest first.
//!
//! Text is searched by reading it, since an index of it would slow every run that is recorded. A
//! page that has read its share ends early, and says where the next one starts.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use super::search::{Words, other_names};
use super::{Field, Record, all, nested, one};
use crate::Store;
use crate::error::{Error, Fault};
use crate::sql::{Row, Transaction, params};

const PAGE: usize = 60;
/// The most bytes of text that one page searches. Even a short row counts for a minimum.
const SHARE: usize = 16 << 20;
const ROW_COST: usize = 512;
/// With fewer calls than this, starting from a tool's calls beats starting from the newest run.
const RARE: i64 = 4000;

pub(super) const TASK: &str = "
    SELECT id, name, started, duration, status, error_class, model_calls, input_tokens,
        output_tokens, with_input_tokens, with_output_tokens,
        (SELECT count(*) FROM runs WHERE task = ?1 AND +verdict IN ('failed', 'rejected', 'unknown'))
            AS failed_count,
        (SELECT count(*) FROM runs CROSS JOIN proposals ON proposals.run = runs.id
         WHERE task = ?1 AND +proposals.status = 'pending') AS pending,
        (SELECT count(*) FROM runs WHERE task = ?1) AS run_count,
        (SELECT count(*) FROM runs JOIN calls ON calls.run = runs.seq WHERE task = ?1) AS call_count
    FROM tasks, (
        SELECT count(*) AS model_calls, count(input_tokens) AS with_input_tokens,
            count(output_tokens) AS with_output_tokens,
            sum(CAST(input_tokens AS DOUBLE PRECISION)) AS input_tokens,
            sum(CAST(output_tokens AS DOUBLE PRECISION)) AS output_tokens
        FROM model_calls WHERE task = ?1) AS sums
    WHERE id = ?1";

/// Which tasks and runs to list. Each field that is set must match.
#[derive(Debug, Clone, Default)]
pub struct Search<'a> {
    /// Words that are all in a run's code, output, errors, reply or task's name, or begin its ids.
    pub words: &'a str,
    /// A run's verdict, or a task's status.
    pub outcome: Option<&'a str>,
    /// A tool that a run called.
    pub tool: Option<&'a str>,
    /// The `next` of the page before.
    pub before: Option<i64>,
}

#[derive(Default)]
struct Page {
    runs: Vec<String>,
    tasks: BTreeSet<String>,
    next: Option<i64>,
}

impl Store {
    /// A page of `runs`, the `tasks` that match or that those runs belong to, and `next` if there
    /// may be more.
    pub fn history(&self, search: &Search<'_>) -> Result<Record, Error> {
        self.mark_abandoned()?;
        self.database.read(|db| {
            let page = find(db, search)?;
            let runs = page.runs.iter().map(|id| listed(db, id)).collect::<Result<_, _>>()?;
            let mut tasks = Vec::new();
            for id in &page.tasks {
                tasks.extend(all(db, TASK, [id])?);
            }
            let next = ("next".into(), page.next.map_or(Field::Null, Field::Integer));
            Ok(vec![nested("runs", runs), nested("tasks", tasks), next])
        })
    }

    /// The `tools` that runs have called, by `name`.
    pub fn tools_called(&self) -> Result<Record, Error> {
        // DISTINCT would read every call; this steps from one name to the next.
        let sql = "WITH RECURSIVE tools (name) AS (
                       SELECT min(tool) FROM calls UNION ALL
                       SELECT (SELECT min(tool) FROM calls WHERE tool > name)
                       FROM tools WHERE name IS NOT NULL)
                   SELECT name FROM tools WHERE name IS NOT NULL LIMIT 5000";
        self.database.read(|db| Ok(vec![nested("tools", all(db, sql, params![])?)]))
    }
}

fn find(db: &Transaction, search: &Search<'_>) -> Result<Page, Fault> {
    let words = Words::new(search.words);
    let sql = candidates(db, search, !words.is_empty())?;
    let values = params![search.before.unwrap_or(i64::MAX), search.outcome, search.tool];
    let (mut page, mut found, mut read, mut last) = (Page::default(), 0, 0, None);
    db.scan(&sql, values, |row| {
        let started = Some(row.get(0)?);
        // The key is the time alone, so a page cannot end between two rows that share one.
        if (found >= PAGE || read >= SHARE) && started != last {
            page.next = last;
            return Ok(ControlFlow::Break(()));
        }
        last = started;
        let (ids, text) = searchable(row)?;
        read += ROW_COST + text.len() * (1 + words.len() / 8);
        if words.are_in(&text, &ids) {
            found += 1;
            page.runs.extend(row.get::<Option<String>>(1)?);
            page.tasks.extend(row.get::<Option<String>>(2)?);
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(page)
}

/// A query for the time, the run's id and the task's id. To search, the session's id, the class of
/// the error and other texts follow. Its parameters are the time before, the outcome and the tool.
fn candidates(db: &Transaction, search: &Search<'_>, with_text: bool) -> Result<String, Fault> {
    let joined = |text| match db {
        Transaction::Sqlite { .. } => format!("group_concat(DISTINCT {text})"),
        Transaction::Postgres(_) => format!("string_agg(DISTINCT {text}, ',')"),
    };
    let (of_run, of_task) = if with_text {
        let run = format!(
            ", session, error_class, code, stdout, stderr, error, traceback, reply,
            (SELECT name FROM tasks WHERE id = runs.task),
            (SELECT {} FROM calls WHERE run = runs.seq AND error IS NOT NULL)",
            joined("tool || ' ' || error")
        );
        let task = format!(
            ", NULL, error_class, name, NULL, NULL, NULL, NULL, NULL, NULL,
            (SELECT {} FROM model_calls WHERE task = tasks.id)",
            joined("error")
        );
        (run, task)
    } else {
        Default::default()
    };
    let (verdict, status) = match search.outcome {
        Some(_) => ("verdict = ?2", "status = ?2"),
        None => ("CAST(?2 AS TEXT) IS NULL", "true"),
    };
    let runs = format!("SELECT started, id, task {of_run} FROM runs");
    // PostgreSQL merges the halves, in place of sorting all rows, only if each is told to be in order.
    let (open, close) = db.dialect(("", ""), ("(", "ORDER BY 1 DESC)"));
    Ok(match search.tool {
        None => format!(
            "{open}{runs} WHERE started < ?1 AND {verdict} AND CAST(?3 AS TEXT) IS NULL {close}
             UNION ALL {open}SELECT started, NULL, id {of_task} FROM tasks
             WHERE started < ?1 AND {status} {close} ORDER BY 1 DESC"
        ),
        Some(tool) if is_rare(db, tool)? => format!(
            "{runs} NOT INDEXED WHERE seq IN (SELECT run FROM calls WHERE tool = ?3)
             AND started < ?1 AND {verdict} ORDER BY 1 DESC"
        ),
        Some(_) => format!(
            "{runs} WHERE EXISTS (SELECT 1 FROM calls WHERE run = runs.seq AND tool = ?3 LIMIT 1)
             AND started < ?1 AND {verdict} ORDER BY 1 DESC"
        ),
    })
}

fn is_rare(db: &Transaction, tool: &str) -> Result<bool, Fault> {
    db.one(
        "SELECT count(*) < ?2 FROM (SELECT 1 FROM calls WHERE tool = ?1 LIMIT ?2) AS few",
        params![tool, RARE],
        |row| row.get(0),
    )
}

/// The ids and the text in a row of [`candidates`].
fn searchable<'a>(row: &'a Row<'_>) -> Result<(Vec<&'a str>, String), Fault> {
    let (mut ids, mut text) = (Vec::new(), String::with_capacity(2 << 10));
    for column in 1..row.width() {
        match (column, row.value(column)?.as_str().unwrap_or_default()) {
            (1..=3, id) => ids.push(id),
            (4, class) => text.extend([class, "\n", other_names(class), "\n"]),
            (_, part) => text.extend([part, "\n"]),
        }
    }
    Ok((ids, text))
}

fn listed(db: &Transaction, id: &str) -> Result<Record, Fault> {
    let run = "SELECT id, task, started, duration, verdict, error_class,
                   substr(error, 1, 200) AS error, substr(code, 1, 1000) AS code,
                   (SELECT count(*) FROM files WHERE run = runs.seq)
                       + (SELECT count(*) FROM images WHERE run = runs.seq) AS file_count,
                   (SELECT count(*) FROM proposals WHERE run = ?1 AND +status = 'pending') AS pending
               FROM runs WHERE id = ?1";
    let tools = "SELECT tool, count(*) AS count FROM calls
                 WHERE run = (SELECT seq FROM runs WHERE id = ?) GROUP BY tool ORDER BY 2 DESC, 1";
    let mut record = one(db, run, [id])?;
    record.push(nested("tools", all(db, tools, [id])?));
    Ok(record)
}
