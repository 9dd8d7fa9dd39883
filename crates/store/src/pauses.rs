//! Runs that wait for a person's answer, with their journals and their questions.
//!
//! A question is a proposal whose fingerprint is [`QUESTION`], so it is listed, decided and audited
//! as any other. But approving it runs nothing: it stays `approved` until its run is resumed.

use std::time::Duration;

use crate::database::Survives;
use crate::error::{Error, Fault};
use crate::payload::Allowance;
use crate::sql::{Transaction, params};
use crate::{CallRecord, HeldConversation, ProposalRecord, Staged, Store};
use crate::{audit, micros, proposals, recording};

/// Stands in the place of a tool's fingerprint in a proposal that is a paused run's question.
pub const QUESTION: &str = "question";
/// How long a run may stay paused.
const LONGEST_PAUSE: Duration = Duration::from_secs(30 * 24 * 3600);
/// Why a run ended that was paused for too long.
pub const EXPIRED: &str = "it had waited 30 days for an answer, and has expired";

/// What is stored with a run that pauses. The store does not read the head or the journal.
#[derive(Debug)]
pub struct NewPause {
    /// What the run started from.
    pub head: Vec<u8>,
    /// What is to be added to its journal.
    pub journal: Vec<u8>,
    /// The sentences that say which calls have run.
    pub summary: String,
    /// The questions, each with the index of its call.
    pub questions: Vec<(usize, Staged)>,
}

/// A conversation's paused run.
#[derive(Debug)]
pub struct StoredPause {
    /// The run's id.
    pub run: String,
    /// As in [`NewPause`].
    pub summary: String,
    /// Its head and its whole journal, unless it has expired.
    pub replay: Option<(Vec<u8>, Vec<u8>)>,
}

impl HeldConversation {
    /// The conversation's paused run, if it has one.
    pub fn pause(&self) -> Result<Option<StoredPause>, Error> {
        self.store.mark_abandoned()?;
        self.store.database.read(|db| {
            let sql = "SELECT run, summary, head FROM pauses WHERE conversation = ?";
            let found = db.first(sql, [&self.id], |row| row.try_into());
            let Some((run, summary, head)) = found? else { return Ok(None) };
            let sql = "SELECT events FROM journals WHERE run = ? ORDER BY seq";
            let journal = db.rows(sql, [&run], |row| row.get::<Vec<u8>>(0))?.concat();
            let replay = Option::map(head, |head| (head, journal));
            Ok(Some(StoredPause { run, summary, replay }))
        })
    }

    /// Records the answers of `by`, all or none, and gives the paused run's questions as they then
    /// are. A no is final, and it takes the place of a yes that has yet to be acted on.
    pub fn answer(
        &self,
        answers: &[(String, bool)],
        by: &str,
    ) -> Result<Vec<ProposalRecord>, Error> {
        let survives =
            if answers.is_empty() { Survives::ProcessDeath } else { Survives::PowerLoss };
        self.store.database.write(survives, |db| {
            self.check(db)?;
            let asked = questions(db, &self.id)?;
            for (id, approved) in answers {
                if !asked.iter().any(|question| question.id == *id) {
                    let id = sandcell_backend::clip(id, 40);
                    let fix = "answer those in the session's `questions`";
                    let why = format!("the paused run has no question {id:?}; {fix}");
                    return Err(Error::Usage(why).into());
                }
                answer(db, id, *approved, by, None)?;
            }
            questions(db, &self.id)
        })
    }

    /// Marks the paused run as running, at a new `position` in its conversation.
    pub fn begin_resume(&self, run: &str, position: i64) -> Result<(), Error> {
        self.store.database.write(Survives::ProcessDeath, |db| {
            self.check(db)?;
            let sql = "UPDATE runs SET verdict = 'running', owner = id, position = ?, error = NULL
                       WHERE id = ? AND id IN (SELECT run FROM pauses WHERE head IS NOT NULL)";
            if db.count_changes(sql, params![position, run])? != 1 {
                return Err(Error::Usage(format!("the run cannot be resumed: {EXPIRED}")).into());
            }
            self.store.locks.hold(db, run)
        })
    }

    /// Adds to the journal of a resumed run.
    pub fn extend_journal(&self, run: &str, events: &[u8]) -> Result<(), Error> {
        // Even a call that is simply allowed must not run again after a loss of power.
        self.store.database.write(Survives::PowerLoss, |db| {
            self.check(db)?;
            // A resume that has lost its lock is shown as paused again, and a person may since have
            // taken back the approval that it is about to act on.
            if !db.exists("SELECT 1 FROM runs WHERE id = ? AND verdict = 'running'", [run])? {
                let why = "the resumed run lost its lock on the store, and was taken for ended";
                return Err(Error::Store(why.into()).into());
            }
            extend_journal(db, run, events)
        })
    }

    /// Ends the paused run without running it. `calls` are its calls as its journal has them.
    pub fn end_pause(
        &self,
        run: &str,
        ending: (&str, Option<&str>, &str),
        calls: &[CallRecord<'_>],
    ) -> Result<(), Error> {
        self.store.database.write(Survives::PowerLoss, |db| {
            self.check(db)?;
            let sql = "SELECT seq FROM runs WHERE id = ?";
            let seq = db.one(sql, [run], |row| row.get(0))?;
            for call in calls {
                self.store.put_call(db, seq, call, &mut Allowance::new(false))?;
            }
            end_run(db, run, ending)?;
            remove(db, run)
        })
    }
}

impl Store {
    /// Leaves a resumed run paused again, as the end of its process would.
    pub fn abandon_resume(&self, run: &str) {
        self.locks.release(run);
    }

    /// Records that `by` says yes to those of these questions that are pending, and returns them.
    pub fn grant(&self, ids: &[&str], by: &str, note: Option<&str>) -> Result<Vec<String>, Error> {
        self.database.write(Survives::PowerLoss, |db| {
            let mut granted = Vec::new();
            for id in ids {
                granted.extend(answer(db, id, true, by, note)?.then(|| id.to_string()));
            }
            Ok(granted)
        })
    }

    /// Ends the runs that have been paused for too long. A row stays, so that the conversation's
    /// next turn can tell the model.
    pub(crate) fn expire_pauses(&self) -> Result<(), Error> {
        let is_due = |db: &Transaction| Ok(db.has_current_schema() && !expired(db)?.is_empty());
        if self.database.read(is_due)? {
            self.database.write_if_room(expire)?;
        }
        Ok(())
    }
}

/// The paused runs that have waited too long, and have yet to be ended.
fn expired(db: &Transaction) -> Result<Vec<String>, Fault> {
    let sql = "SELECT run FROM pauses JOIN runs ON runs.id = run
               WHERE expires < ? AND head IS NOT NULL AND verdict = 'paused'";
    db.rows(sql, [db.now()], |row| row.get(0))
}

/// Ends the paused runs that have waited too long.
pub(crate) fn expire(db: &Transaction) -> Result<(), Fault> {
    expired(db)?.iter().try_for_each(|run| {
        end_run(db, run, ("cancelled", None, &format!("The run ended because {EXPIRED}.")))?;
        db.run("UPDATE pauses SET head = NULL WHERE run = ?", [run])?;
        db.run("DELETE FROM journals WHERE run = ?", [run])
    })
}

/// The questions of a conversation's paused run, or `None` if it has no such run.
pub(crate) fn waiting(db: &Transaction, id: &str) -> Result<Option<Vec<ProposalRecord>>, Fault> {
    let is_paused = db.exists("SELECT 1 FROM pauses WHERE conversation = ?", [id])?;
    is_paused.then(|| questions(db, id)).transpose()
}

fn questions(db: &Transaction, conversation: &str) -> Result<Vec<ProposalRecord>, Fault> {
    let which =
        "id IN (SELECT proposal FROM questions JOIN pauses USING (run) WHERE conversation = ?)";
    proposals::matching(db, which, conversation)
}

/// Returns whether the answer changed anything.
fn answer(
    db: &Transaction,
    id: &str,
    approved: bool,
    by: &str,
    note: Option<&str>,
) -> Result<bool, Fault> {
    let status = if approved { "approved" } else { "rejected" };
    // A question stays `approved` if its resume dies, although its call may have run.
    let sql = "UPDATE proposals SET status = ?1
               WHERE id = ?2 AND schema = ?3 AND status IN ('pending', 'approved') AND status != ?1
               AND (status = 'pending' OR EXISTS (
                   SELECT 1 FROM questions JOIN runs ON runs.id = questions.run
                   JOIN calls ON calls.run = runs.seq AND calls.position = questions.position
                   WHERE proposal = ?2 AND outcome = 'waiting'))";
    let has_changed = db.count_changes(sql, [status, id, QUESTION])? == 1;
    if has_changed {
        audit::proposal(db, id, by, status, note)?;
    }
    Ok(has_changed)
}

/// Brings the pause of a run that has just been recorded up to date: there is a new one, or none.
pub(crate) fn record(
    db: &Transaction,
    (run, conversation): (&str, &str),
    pause: Option<&NewPause>,
) -> Result<(), Fault> {
    settle_questions(db, run)?;
    let Some(NewPause { head, journal, summary, questions }) = pause else {
        return remove(db, run);
    };
    let now = db.now();
    db.run(
        "INSERT INTO pauses (run, conversation, expires, summary, head) VALUES (?, ?, ?, ?, ?)
         ON CONFLICT (run) DO UPDATE
         SET expires = excluded.expires, summary = excluded.summary, head = excluded.head",
        params![run, conversation, now + micros(LONGEST_PAUSE), summary, head],
    )?;
    for (index, question) in questions {
        recording::put_proposal(db, run, question, now)?;
        db.run(
            "INSERT INTO questions (proposal, run, position) VALUES (?, ?, ?)",
            params![question.id, run, *index as i64],
        )?;
    }
    extend_journal(db, run, journal)
}

/// Cancels the paused run of a conversation that is being forgotten.
pub(crate) fn cancel(db: &Transaction, conversation: &str) -> Result<(), Fault> {
    let sql = "SELECT run FROM pauses WHERE conversation = ?";
    db.rows(sql, [conversation], |row| row.get::<String>(0))?.iter().try_for_each(|run| {
        end_run(db, run, ("cancelled", None, "Its conversation was forgotten."))?;
        remove(db, run)
    })
}

fn extend_journal(db: &Transaction, run: &str, events: &[u8]) -> Result<(), Fault> {
    let sql = "INSERT INTO journals (run, events) VALUES (?, ?)";
    db.run(sql, params![run, events])
}

fn remove(db: &Transaction, run: &str) -> Result<(), Fault> {
    db.run("DELETE FROM pauses WHERE run = ?", [run])
}

/// Gives a run that is paused its verdict, the class of its error and the error.
fn end_run(db: &Transaction, run: &str, ending: (&str, Option<&str>, &str)) -> Result<(), Fault> {
    let (verdict, class, error) = ending;
    db.run("UPDATE runs SET verdict = ?, error_class = ?, error = ?, owner = NULL, duration = ? - started
         WHERE id = ? AND verdict IN ('paused', 'running')", params![verdict, class, error, db.now(), run])?;
    db.run(
        "UPDATE calls SET outcome = 'skipped'
         WHERE outcome = 'waiting' AND run = (SELECT seq FROM runs WHERE id = ?)",
        [run],
    )?;
    settle_questions(db, run)
}

/// Gives each of a run's open questions the status that says what became of its call.
fn settle_questions(db: &Transaction, run: &str) -> Result<(), Fault> {
    let sql = "SELECT proposal, outcome, calls.error FROM questions
               JOIN proposals ON proposals.id = proposal JOIN runs ON runs.id = questions.run
               JOIN calls ON calls.run = runs.seq AND calls.position = questions.position
               WHERE questions.run = ? AND status IN ('pending', 'approved')";
    let open: Vec<(String, String, Option<String>)> = db.rows(sql, [run], |row| row.try_into())?;
    for (id, outcome, error) in &open {
        let (status, why) = match (outcome.as_str(), error.as_deref()) {
            ("ok", _) => ("applied", None),
            ("error", error) => ("failed", error),
            ("unknown" | "cancelled", _) => {
                ("unknown", Some("its run ended during the call; check whether it took effect"))
            }
            (_, error) => ("stale", error.or(Some("its run ended without making the call"))),
        };
        db.run(
            "UPDATE proposals SET status = ?, error = ? WHERE id = ?",
            params![status, why, id],
        )?;
        audit::proposal(db, id, "sandcell", status, why)?;
    }
    db.run("DELETE FROM questions WHERE run = ?", [run])
}
