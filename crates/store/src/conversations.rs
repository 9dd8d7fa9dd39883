//! Conversations: who holds one, listing them, branching and forgetting. `saves` has their data.

use std::time::{Duration, Instant};

use sandcell_backend::CancelCheck;
use serde::{Deserialize, Serialize};

use crate::database::Survives;
use crate::error::{Error, Fault};
use crate::locks::OwnLock;
use crate::saves::{self, Hash, Save};
use crate::sql::{Transaction, from_row, params};
use crate::{ProposalRecord, Store, budgets, ids, new_id, pauses, upkeep};

/// How long a caller waits for whoever holds a conversation.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_NAME: usize = 500;
/// How many of the scripts that came after the last save are named.
const SCRIPTS_NAMED: i64 = 10;

/// One conversation, as a list shows it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ConversationSummary {
    /// The name that opens it.
    pub name: String,
    /// The `session` of its runs.
    pub session: String,
    /// When it was saved last, unless it has yet to be.
    pub updated: Option<i64>,
    /// The bytes of the variables and files in its last save.
    pub size: i64,
    /// How many scripts it had run by then.
    pub runs: i64,
    /// Whether a session holds it now.
    #[serde(default)]
    pub is_open: bool,
}

/// A conversation that this process holds, until this is dropped or the process ends.
#[derive(Debug)]
pub struct HeldConversation {
    lock: OwnLock,
    pub(crate) store: Store,
    /// Changes if the conversation is forgotten and begun again.
    pub id: String,
}

impl HeldConversation {
    /// The name of its lock, which is new each time that it is opened.
    pub fn owner(&self) -> &str {
        self.lock.name()
    }
}

/// What a conversation was like when it was opened.
#[derive(Debug, Default)]
pub struct History {
    /// Its last save.
    pub save: Option<Save>,
    /// The position of its latest run, which may have come after that save.
    pub runs: i64,
    /// How many scripts came after that save, leaving out those that were rolled back.
    pub unsaved: usize,
    /// The first of those.
    pub unsaved_scripts: Vec<String>,
    /// The questions of its paused run, if it has one.
    pub questions: Option<Vec<ProposalRecord>>,
}

/// The name of the budget that a conversation counts its calls against.
pub fn budget_of(conversation: &str) -> String {
    format!("conversation:{conversation}")
}

impl Store {
    /// Refuses a name that no conversation may have, and any name if this handle keeps no payloads.
    pub fn check_conversation(&self, name: &str) -> Result<(), Error> {
        if name.is_empty() || name.len() > LONGEST_NAME || name.contains(char::is_control) {
            return Err(Error::Usage(format!(
                "a conversation's name must be 1 to {LONGEST_NAME} bytes of text on one line, such \
                 as \"chat-42\", not {:?}",
                sandcell_backend::clip(name, 100)
            )));
        }
        if !self.payloads {
            return Err(Error::Usage(format!(
                "the conversation {name:?} would put variables and files in a store that has \
                 payloads=False; use a store that keeps payloads, or leave conversation= out"
            )));
        }
        Ok(())
    }

    /// Begins a conversation or goes on with one, first waiting for any other holder.
    pub fn hold_conversation(
        &self,
        name: &str,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<(HeldConversation, History), Error> {
        let (lock, store) = (OwnLock::new(self), self.clone());
        let mut held = HeldConversation { lock, store, id: String::new() };
        let history = self.once_free(name, Survives::ProcessDeath, keep_waiting, |db, id| {
            pauses::expire(db)?;
            held.id = id.unwrap_or_else(new_id);
            db.run(
                "INSERT INTO conversations (id, name, owner) VALUES (?, ?, ?)
                 ON CONFLICT (id) DO UPDATE SET owner = excluded.owner",
                [&held.id, name, held.owner()],
            )?;
            held.lock.hold(db)?;
            history(db, &held.id)
        })?;
        Ok((held, history))
    }

    /// The conversations, those saved last first.
    pub fn conversations(&self) -> Result<Vec<ConversationSummary>, Error> {
        self.database.read(|db| {
            if !db.has_current_schema() {
                return Ok(Vec::new());
            }
            let sql = "SELECT name, id AS session, time AS updated, coalesce(size, 0) AS size,
                           coalesce(last_run, 0) AS runs, owner
                       FROM conversations LEFT JOIN saves ON conversation = id
                           AND number = (SELECT max(number) FROM saves WHERE conversation = id)
                       ORDER BY time DESC NULLS FIRST, name";
            let found = db.rows(sql, params![], |row| Ok((from_row(row)?, row.get("owner")?)))?;
            let complete = |(summary, owner): (ConversationSummary, Option<String>)| {
                Ok(ConversationSummary { is_open: self.is_held(db, owner)?, ..summary })
            };
            found.into_iter().map(complete).collect()
        })
    }

    /// Begins the conversation `to` from a save of `from`: the first that holds `run`, or else the
    /// last. `chunks` lists the chunks in a save's manifest.
    pub fn branch(
        &self,
        (from, to): (&str, &str),
        run: Option<&str>,
        chunks: impl Fn(&[u8]) -> Result<Vec<Hash>, Error>,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<(), Error> {
        self.check_conversation(to)?;
        let late = || format!("the conversation {from:?} is open, and has yet to save that run");
        retry_while_held(late, keep_waiting, || {
            self.database.write(Survives::PowerLoss, |db| {
                let (source, owner) = find(db, from)?.ok_or_else(|| self.no_conversation(from))?;
                if find(db, to)?.is_some() {
                    let fix = "choose another name, or forget that one first";
                    let why = format!("there is a conversation {to:?} already; {fix}");
                    return Err(Error::Usage(why).into());
                }
                let position = run.map(|run| self.position_of(db, run, (&source, from)));
                let (position, latest) = (position.transpose()?, history(db, &source)?);
                let saved = latest.save.as_ref().map_or(0, |save| save.last_run);
                // The last save will not change while a script runs, which may be for long.
                let running = "SELECT 1 FROM runs WHERE session = ? AND verdict = 'running'";
                let is_running = position.is_none() && db.exists(running, [&source])?;
                if position.unwrap_or(latest.runs) > saved
                    && !is_running
                    && self.is_held(db, owner)?
                {
                    return Ok(None);
                }
                let save = match position {
                    None => latest.save,
                    Some(position) => Some(saves::holding(db, &source, position, from)?),
                };
                let id = new_id();
                db.run("INSERT INTO conversations (id, name) VALUES (?, ?)", [&id, to])?;
                if let Some(save) = save {
                    saves::begin_branch(db, &id, &save, &chunks(&save.manifest)?)?;
                }
                budgets::copy(db, &budget_of(from), &budget_of(to)).map(Some)
            })
        })
    }

    /// Deletes a conversation with its saves, its budget and its runs, and overwrites their bytes.
    /// A run stays while it has a proposal that awaits a person, and all do with `keep_runs`.
    pub fn forget(
        &self,
        name: &str,
        keep_runs: bool,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<(), Error> {
        self.mark_abandoned()?;
        self.once_free(name, Survives::PowerLoss, keep_waiting, |db, id| {
            let id = id.ok_or_else(|| self.no_conversation(name))?;
            pauses::cancel(db, &id)?;
            let sql = "SELECT id FROM runs WHERE session = ? AND NOT ?";
            for run in db.rows(sql, params![id, keep_runs], |row| row.get::<String>(0))? {
                upkeep::delete_run(db, &run)?;
            }
            db.run("DELETE FROM audit_arguments WHERE session = ?", [&id])?;
            db.run("DELETE FROM conversations WHERE id = ?", [&id])?;
            crate::sources::prune(db)?;
            crate::documents::forget(db, name)?;
            budgets::delete(db, &budget_of(name))
        })?;
        self.database.empty_log()
    }

    /// Does `work` in a writing transaction, once nobody holds the conversation. It gets the
    /// conversation's id, if there is one.
    fn once_free<T>(
        &self,
        name: &str,
        survives: Survives,
        keep_waiting: CancelCheck<'_>,
        mut work: impl FnMut(&Transaction, Option<String>) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let late = || format!("the conversation {name:?} is open in another session");
        retry_while_held(late, keep_waiting, || {
            self.database.write(survives, |db| {
                let (id, owner) = find(db, name)?.unzip();
                if self.is_held(db, owner.flatten())? { Ok(None) } else { work(db, id).map(Some) }
            })
        })
    }

    fn position_of(
        &self,
        db: &Transaction,
        run: &str,
        (id, name): (&str, &str),
    ) -> Result<i64, Fault> {
        let run = ids::resolve(db, "run", run, self.path())?;
        let sql = "SELECT position FROM runs WHERE id = ? AND session = ?";
        let position = db.first(sql, [&run, id], |row| row.get(0))?;
        let why = || format!("the run {run} is not one of the conversation {name:?}");
        position.ok_or_else(|| Error::Usage(why()).into())
    }

    fn no_conversation(&self, name: &str) -> Error {
        let name = sandcell_backend::clip(name, 100);
        Error::Usage(format!("the store {} has no conversation {name:?}", self.path().display()))
    }
}

/// Repeats `attempt` until it gives something. `late` says why it has not.
fn retry_while_held<T>(
    late: impl Fn() -> String,
    keep_waiting: CancelCheck<'_>,
    mut attempt: impl FnMut() -> Result<Option<T>, Error>,
) -> Result<T, Error> {
    let began = Instant::now();
    loop {
        if let Some(value) = attempt()? {
            return Ok(value);
        }
        if !keep_waiting() {
            return Err(Error::Interrupted);
        }
        if began.elapsed() > LONGEST_WAIT {
            let fix = "close that session, or try again when its turn is over";
            return Err(Error::Busy(format!(
                "{}, after {LONGEST_WAIT:?} of waiting; {fix}",
                late()
            )));
        }
        std::thread::sleep((began.elapsed() / 10).clamp(LONGEST_WAIT / 5000, LONGEST_WAIT / 200));
    }
}

/// A conversation's id and its last owner.
fn find(db: &Transaction, name: &str) -> Result<Option<(String, Option<String>)>, Fault> {
    db.first("SELECT id, owner FROM conversations WHERE name = ?", [name], |row| row.try_into())
}

fn history(db: &Transaction, id: &str) -> Result<History, Fault> {
    const AFTER: &str = "FROM runs WHERE session = ?1 AND position > ?2";
    const LOST: &str = "state IS DISTINCT FROM 'rolled_back'";
    let save = saves::last(db, id)?;
    let saved = save.as_ref().map_or(0, |save| save.last_run);
    let sql = format!("SELECT coalesce(max(position), ?2), count(*) FILTER (WHERE {LOST}) {AFTER}");
    let (runs, unsaved): (i64, i64) = db.one(&sql, params![id, saved], |row| row.try_into())?;
    let mut unsaved_scripts = Vec::new();
    if unsaved > 0 {
        let sql =
            format!("SELECT substr(code, 1, 2000) {AFTER} AND {LOST} ORDER BY position LIMIT ?3");
        unsaved_scripts = db.rows(&sql, params![id, saved, SCRIPTS_NAMED], |row| row.get(0))?;
    }
    Ok(History {
        save,
        runs,
        unsaved: unsaved as usize,
        unsaved_scripts,
        questions: pauses::waiting(db, id)?,
    })
}
