//! Reading runs. Times are microseconds since 1970, and durations are microseconds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize, Serializer};

use crate::error::{Error, Fault};
use crate::ids::{resolve, resolve_task};
use crate::sources::{self, Source, Verifier};
use crate::sql::{ToSql, Transaction, from_row, params};
use crate::{Milestone, Payload, Store, check_choice, tasks};

/// The verdicts that a run can have.
pub const VERDICTS: [&str; 7] =
    ["accepted", "failed", "rejected", "cancelled", "paused", "running", "unknown"];

const SUMMARY: &str = "id, session, started, duration, verdict, error_class, error, code,
    (SELECT count(*) FROM calls WHERE run = runs.seq) AS call_count, task";

/// Which runs to list. Each field that is set must match.
#[derive(Debug, Clone, Default)]
pub struct Filter<'a> {
    /// How it ended.
    pub verdict: Option<&'a str>,
    /// The class of its failure.
    pub error_class: Option<&'a str>,
    /// A tool that it called.
    pub tool: Option<&'a str>,
    /// Its session's whole id.
    pub session: Option<&'a str>,
    /// Its task's id, or the start of that.
    pub task: Option<&'a str>,
    /// The earliest start.
    pub since: Option<SystemTime>,
    /// It started before this.
    pub before: Option<SystemTime>,
    /// The most runs to list.
    pub limit: Option<u64>,
}

/// What a list shows of a run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the fields are those of `RunStart` and `RunEnd`")]
pub struct RunSummary {
    pub id: String,
    pub session: String,
    pub started: i64,
    pub duration: Option<i64>,
    /// Also `running`, or `unknown` if its host died.
    pub verdict: String,
    pub error_class: Option<String>,
    pub error: Option<String>,
    pub code: String,
    pub call_count: i64,
    pub task: Option<String>,
}

/// All that was kept of a run, but for the content of its files and figures.
#[derive(Debug, Clone, Serialize)]
#[expect(missing_docs, reason = "the fields are those of `RunStart` and `RunEnd`")]
pub struct RunRecord {
    #[serde(flatten)]
    pub summary: RunSummary,
    /// Whether payloads were being recorded.
    pub payloads: bool,
    pub policy: String,
    pub state: Option<String>,
    pub traceback: Option<String>,
    pub stdout: Option<String>,
    pub stderr: Option<String>,
    pub reply: Option<String>,
    pub inputs: Payload,
    pub inputs_sha256: Option<String>,
    pub value: Payload,
    pub value_sha256: Option<String>,
    pub calls: Vec<Call>,
    pub files: Vec<File>,
    pub images: Vec<Image>,
    pub milestones: Vec<Milestone>,
    pub check: Option<i64>,
    pub verification: Option<(i64, i64)>,
    /// The files that it could read, by name.
    pub sources: Vec<Source>,
    /// A sentence on each way in which `sources` falls short.
    pub source_notes: Vec<String>,
    /// The version of the Python that ran it.
    pub python: Option<String>,
    /// The version of each package that it could import, by name.
    pub packages: BTreeMap<String, String>,
    /// The host's check that judged it.
    pub verifier: Option<Verifier>,
}

/// A recorded call.
#[derive(Debug, Clone, Serialize)]
#[expect(missing_docs, reason = "the fields are those of `CallRecord`")]
pub struct Call {
    pub index: i64,
    pub tool: String,
    pub start: i64,
    pub duration: i64,
    pub outcome: String,
    pub error: Option<String>,
    pub arguments: Payload,
    pub result: Payload,
    pub approval: Option<(i64, i64)>,
}

/// A recorded file.
#[derive(Debug, Clone, Serialize)]
pub struct File {
    /// Its path in `out/`.
    #[serde(serialize_with = "path_as_bytes")]
    pub path: PathBuf,
    /// Its length in bytes.
    pub size: i64,
    /// The hash of all of it.
    pub sha256: String,
    /// Whether [`Store::file`] has its content.
    pub kept: bool,
}

/// A recorded figure.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Image {
    /// Its place among the run's figures.
    pub index: i64,
    /// Its length in bytes.
    pub size: i64,
    /// The hash of all of it.
    pub sha256: String,
    /// Whether [`Store::image`] has its content.
    pub kept: bool,
}

impl Store {
    /// The runs that match, newest first.
    pub fn runs(&self, filter: &Filter<'_>) -> Result<Vec<RunSummary>, Error> {
        check_choice("verdict", filter.verdict, &VERDICTS)?;
        self.mark_abandoned()?;
        let whole = |id| self.database.read(|db| resolve_task(db, id, self.path()));
        let task = filter.task.map(whole).transpose()?;
        let [since, before] =
            [filter.since, filter.before].map(|it| it.map(|it| self.timestamp(it)));
        let limit = filter.limit.and_then(|limit| i64::try_from(limit).ok()).unwrap_or(i64::MAX);
        let has_tool = "EXISTS (SELECT 1 FROM calls WHERE run = runs.seq AND tool = ?)";
        let (mut sql, mut values) = (format!("SELECT {SUMMARY} FROM runs WHERE true"), Vec::new());
        for (test, value) in [
            ("verdict = ?", given(&filter.verdict)),
            ("error_class = ?", given(&filter.error_class)),
            ("session = ?", given(&filter.session)),
            ("task = ?", given(&task)),
            (has_tool, given(&filter.tool)),
            ("started >= ?", given(&since)),
            ("started < ?", given(&before)),
        ] {
            if let Some(value) = value {
                sql = format!("{sql} AND {test}");
                values.push(value);
            }
        }
        sql += " ORDER BY started DESC, seq DESC LIMIT ?";
        values.push(&limit);
        self.database.read(|db| db.rows(&sql, &*values, from_row))
    }

    /// The one run whose id starts with `prefix`.
    pub fn run(&self, prefix: &str) -> Result<RunRecord, Error> {
        sources::wait_for(prefix);
        self.mark_abandoned()?;
        self.database.read(|db| {
            let id = resolve(db, "run", prefix, self.database.path())?;
            let sql = format!(
                "SELECT {SUMMARY}, seq, payloads, policy, state, traceback, stdout, stderr, reply,
                     inputs, inputs_size, inputs_sha256, value, value_size, value_sha256,
                     check_duration, verification_start, verification_duration
                 FROM runs WHERE id = ?"
            );
            db.one(&sql, [&id], |row| {
                let (list, environment, verifier) = sources::read(db, row.get("seq")?)?;
                let (python, packages) = environment.map(|it| (it.python, it.packages)).unzip();
                Ok(RunRecord {
                    summary: from_row(row)?,
                    sources: list.files,
                    source_notes: list.notes,
                    python,
                    packages: packages.unwrap_or_default(),
                    verifier,
                    payloads: row.get("payloads")?,
                    policy: row.get("policy")?,
                    state: row.get("state")?,
                    traceback: row.get("traceback")?,
                    stdout: row.get("stdout")?,
                    stderr: row.get("stderr")?,
                    reply: row.get("reply")?,
                    inputs: Payload { bytes: row.get("inputs")?, size: row.get("inputs_size")? },
                    inputs_sha256: row.get("inputs_sha256")?,
                    value: Payload { bytes: row.get("value")?, size: row.get("value_size")? },
                    value_sha256: row.get("value_sha256")?,
                    calls: calls(db, row.get("seq")?)?,
                    files: files(db, row.get("seq")?)?,
                    images: images(db, row.get("seq")?)?,
                    milestones: tasks::milestones(db, "run", &id)?,
                    check: row.get("check_duration")?,
                    verification: Option::zip(
                        row.get("verification_start")?,
                        row.get("verification_duration")?,
                    ),
                })
            })
        })
    }

    /// The content of a file of the run with this whole id, if it was kept.
    pub fn file(&self, run: &str, path: &Path) -> Result<Option<Vec<u8>>, Error> {
        let sql = "SELECT content FROM files
                   WHERE run = (SELECT seq FROM runs WHERE id = ?) AND path = ?";
        self.content(sql, params![run, path.as_os_str().as_encoded_bytes()])
    }

    /// A figure of the run with this whole id, as PNG, if it was kept.
    pub fn image(&self, run: &str, index: i64) -> Result<Option<Vec<u8>>, Error> {
        let sql = "SELECT content FROM images
                   WHERE run = (SELECT seq FROM runs WHERE id = ?) AND position = ?";
        self.content(sql, params![run, index])
    }

    fn content(&self, sql: &str, values: &[&dyn ToSql]) -> Result<Option<Vec<u8>>, Error> {
        self.database.read(|db| Ok(db.rows(sql, values, |row| row.get(0))?.pop().flatten()))
    }
}

fn given<T: ToSql>(value: &Option<T>) -> Option<&dyn ToSql> {
    value.as_ref().map(|value| value as _)
}

/// Serde's own form of a path fails on one that is not Unicode.
fn path_as_bytes<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_bytes(path.as_os_str().as_encoded_bytes())
}

fn calls(db: &Transaction, run: i64) -> Result<Vec<Call>, Fault> {
    let sql = "SELECT position, tool, start, duration, outcome, error,
                   arguments, arguments_size, result, result_size, approval_start,
                   approval_duration
               FROM calls WHERE run = ? ORDER BY position";
    db.rows(sql, [run], |row| {
        let (index, tool, start, duration, outcome, error) = row.try_into()?;
        let arguments = Payload { bytes: row.get(6)?, size: row.get(7)? };
        let result = Payload { bytes: row.get(8)?, size: row.get(9)? };
        let approval = Option::zip(row.get(10)?, row.get(11)?);
        Ok(Call { index, tool, start, duration, outcome, error, arguments, result, approval })
    })
}

fn files(db: &Transaction, run: i64) -> Result<Vec<File>, Fault> {
    let sql =
        "SELECT path, size, sha256, content IS NOT NULL FROM files WHERE run = ? ORDER BY path";
    db.rows(sql, [run], |row| {
        let (path, size, sha256, kept) = row.try_into()?;
        Ok(File { path: crate::system::path_of(path), size, sha256, kept })
    })
}

fn images(db: &Transaction, run: i64) -> Result<Vec<Image>, Fault> {
    let sql = "SELECT position AS \"index\", size, sha256, content IS NOT NULL AS kept
               FROM images WHERE run = ? ORDER BY position";
    db.rows(sql, [run], from_row)
}
