//! Agents' tasks. Times are microseconds since 1970, and durations are microseconds.

use serde::{Deserialize, Serialize};

use crate::Store;
use crate::database::Survives;
use crate::error::{Error, Fault};
use crate::ids::resolve;
use crate::payload::label;
use crate::sql::{Row, Transaction, from_row, params};

const SELECT: &str = "SELECT id, name, started, duration, status, error_class FROM tasks";

/// What an agent did for one request: the runs that name it, its model calls and its milestones.
#[derive(Debug, Clone, Default, Serialize)]
pub struct TaskRecord {
    /// From [`new_id`](crate::new_id).
    pub id: String,
    /// The host's name for it.
    pub name: String,
    /// When it started.
    pub started: i64,
    /// How long it took, once it has ended.
    pub duration: Option<i64>,
    /// `running`, `finished` or `failed`; `unknown` if its host died.
    pub status: String,
    /// The name of the exception that ended it.
    pub error_class: Option<String>,
    /// Its model calls that have ended, earliest first.
    pub model_calls: Vec<ModelCallRecord>,
    /// Its milestones, earliest first.
    pub milestones: Vec<Milestone>,
}

/// One request to a model.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ModelCallRecord {
    /// The model's name.
    pub model: String,
    /// When it started.
    pub started: i64,
    /// How long it took.
    pub duration: i64,
    /// The tokens that were sent, if the host knew.
    pub input_tokens: Option<i64>,
    /// The tokens that came back, if the host knew.
    pub output_tokens: Option<i64>,
    /// What it raised, as `Name: message`.
    pub error: Option<String>,
}

/// A moment worth marking on a timeline.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Milestone {
    /// Such as `staged` or `answered`.
    pub name: String,
    /// When it was reached.
    pub time: i64,
    /// The run that marked it, unless the host did.
    pub run: Option<String>,
}

impl Store {
    /// Records how a task stands, and adds its model calls and milestones to those recorded before.
    pub fn record_task(&self, task: &TaskRecord) -> Result<(), Error> {
        let owner = task.duration.is_none().then_some(&task.id);
        let recorded = self.database.write(Survives::ProcessDeath, |db| {
            db.run(
                "INSERT INTO tasks (id, name, started, duration, status, owner, error_class)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
                 ON CONFLICT (id) DO UPDATE
                     SET duration = ?4, status = ?5, owner = ?6, error_class = ?7
                     WHERE tasks.duration IS NULL",
                params![
                    task.id,
                    label(&task.name),
                    task.started + db.skew(),
                    task.duration,
                    task.status,
                    owner,
                    task.error_class.as_deref().map(label),
                ],
            )?;
            for call in &task.model_calls {
                db.run(
                    "INSERT INTO model_calls
                         (task, model, started, duration, input_tokens, output_tokens, error)
                     VALUES (?, ?, ?, ?, ?, ?, ?)",
                    params![
                        task.id,
                        label(&call.model),
                        call.started + db.skew(),
                        call.duration,
                        call.input_tokens,
                        call.output_tokens,
                        call.error.as_deref().map(|error| self.exception(error)),
                    ],
                )?;
            }
            for Milestone { name, time, run } in &task.milestones {
                mark(db, Some(&task.id), run.as_deref(), name, time + db.skew())?;
            }
            owner.map(|owner| self.locks.hold(db, owner)).transpose()?;
            Ok(())
        });
        if owner.is_none() {
            self.locks.release(&task.id);
        }
        recorded
    }

    /// The newest tasks, newest first.
    pub fn tasks(&self, limit: Option<u64>) -> Result<Vec<TaskRecord>, Error> {
        self.mark_abandoned()?;
        let limit = limit.and_then(|limit| i64::try_from(limit).ok()).unwrap_or(i64::MAX);
        let sql = format!("{SELECT} ORDER BY started DESC, seq DESC LIMIT ?");
        self.database.read(|db| db.rows(&sql, [limit], |row| task(db, row)))
    }

    /// The one task whose id starts with `prefix`.
    pub fn task(&self, prefix: &str) -> Result<TaskRecord, Error> {
        self.mark_abandoned()?;
        self.database.read(|db| {
            let id = resolve(db, "task", prefix, self.database.path())?;
            db.one(&format!("{SELECT} WHERE id = ?"), [id], |row| task(db, row))
        })
    }
}

pub(crate) fn mark(
    db: &Transaction,
    task: Option<&str>,
    run: Option<&str>,
    name: &str,
    time: i64,
) -> Result<(), Fault> {
    let sql = "INSERT INTO milestones (task, run, name, time) VALUES (?, ?, ?, ?)";
    db.run(sql, params![task, run, label(name), time])
}

/// The milestones whose `column`, `task` or `run`, is `id`.
pub(crate) fn milestones(
    db: &Transaction,
    column: &str,
    id: &str,
) -> Result<Vec<Milestone>, Fault> {
    let sql =
        format!("SELECT name, time, run FROM milestones WHERE {column} = ? ORDER BY time, seq");
    db.rows(&sql, [id], from_row)
}

fn task(db: &Transaction, row: &Row<'_>) -> Result<TaskRecord, Fault> {
    let (id, name, started, duration, status, error_class): (String, _, _, _, _, _) =
        row.try_into()?;
    let calls = "SELECT * FROM model_calls WHERE task = ? ORDER BY started, seq";
    let (model_calls, milestones) =
        (db.rows(calls, [&id], from_row)?, milestones(db, "task", &id)?);
    Ok(TaskRecord { id, name, started, duration, status, error_class, model_calls, milestones })
}
