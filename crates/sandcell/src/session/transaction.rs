//! The end of a run. Its files, proposals and reply are released together, or not at all.
//!
//! ```text
//! the script ends ─▶ collect ─▶ verify, if the driver asked to ─┬─▶ record, release
//!                                                               ├─▶ record with its pause
//!                                                               └─▶ roll back, undo out/, record
//! ```

use std::collections::BTreeMap;
use std::io::ErrorKind::{ConnectionAborted, QuotaExceeded};
use std::mem::{replace, take};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use sandcell_store::{NewPause, RunStart, Store};

use super::pause::{PauseState, skip_waiting};
use super::state::{Phase, SessionCell, SessionState};
use super::{Engine, Rollback, Verification};
use crate::codetool::Samples;
use crate::run::{Draft, Run, RunId, Step, Verdict, conclusion};
use crate::{Error, Failure, FailureKind, Interval, Limit, Outcome, Result, State, text};
use sandcell_backend::CancelCheck;
use sandcell_backend::CellChannel;
use sandcell_backend::Context as _;
use sandcell_backend::files::{File, Item, Ledger};

/// How long a server has to end a cancelled run before its cell is given up.
const CANCELLATION_GRACE: Duration = Duration::from_secs(3);

/// A run whose script has ended, and of which nothing is released yet.
#[derive(Debug)]
pub(super) struct Transaction {
    run: RunId,
    outcome: Outcome,
    reply: Option<String>,
    /// What `out/` holds if the run is accepted.
    ledger_if_accepted: Ledger,
    drafts: Vec<Draft>,
    samples: Option<Samples>,
    pausing: PauseState,
    start: Option<Arc<RunStart>>,
    began: SystemTime,
    started: Instant,
    /// When the driver was asked to verify the run, from its start.
    verifying_since: Option<Duration>,
    /// Whether the driver still owes its verdict.
    undecided: bool,
    /// The host's own failure, if it had one on the way.
    host_error: Option<Error>,
    /// The session's news in the outcome, to be told again if nobody reads that.
    news: Vec<String>,
}

/// What becomes of a run. Only a failure to record the run can change it.
enum Fate {
    Accepted(SessionCell),
    Paused(NewPause),
    /// An attempt to resume was cut short before it had begun any call.
    StillPaused,
    /// It has no cell if a fresh one must load the variables from before the run.
    Undone(Option<SessionCell>),
}

impl Transaction {
    /// Only the first verdict counts.
    pub(super) fn decide(&mut self, run: RunId, verdict: Verdict) {
        if run == self.run
            && take(&mut self.undecided)
            && let Verdict::Reject(reason) = verdict
        {
            let message = format!("The result was rejected: {}", text::clip(&reason, 8000));
            self.outcome.fail(Failure::plain(FailureKind::Rejected, message));
        }
    }

    pub(super) fn cancel(&mut self) {
        self.undecided = false;
        self.outcome.fail(conclusion::cancelled());
    }

    /// Fails the run because the host has failed. The caller gets `error` in place of the outcome.
    fn abort(&mut self, error: Error) {
        self.outcome.fail(conclusion::cancelled());
        self.host_error = Some(error);
    }

    /// What the driver is to verify, if anything.
    fn candidate(&self, verification: Verification) -> Option<Outcome> {
        let Self { outcome, reply, drafts, .. } = self;
        let releases = !outcome.files.is_empty() || !drafts.is_empty() || reply.is_some();
        let whole = || Outcome { earlier_files: self.earlier_files(), ..outcome.clone() };
        match verification {
            _ if outcome.failure.is_some() => None,
            Verification::Always => Some(whole()),
            Verification::IfReleasing if releases => {
                Some(Outcome { reply: reply.clone(), ..whole() })
            }
            _ => None,
        }
    }

    /// What earlier runs wrote to `out/`, and this one has left as it was.
    fn earlier_files(&self) -> BTreeMap<PathBuf, File> {
        let untouched = self.ledger_if_accepted.0.iter().filter_map(|(path, item)| match item {
            Item::File(file, _) if !self.outcome.files.contains_key(path) => Some((path, file)),
            _ => None,
        });
        untouched.map(|(path, file)| (path.clone(), file.clone())).collect()
    }
}

impl Engine {
    /// Releases a run that has ended, if there is nothing to measure, copy, verify or record.
    pub(super) fn release_at_once(&self, state: &mut SessionState) -> Option<Step> {
        let Phase::Running(cell, run, verification) = &mut state.phase else { return None };
        let needs_no_verdict = match verification {
            Verification::Never => true,
            Verification::Always => false,
            Verification::IfReleasing => run.reply.is_none(),
        };
        let is_plain = needs_no_verdict && run.ended_plainly() && state.ledger.is_empty();
        (is_plain && cell.cell.out_is_empty()).then_some(())?;
        let Phase::Running(mut cell, mut run, _) = replace(&mut state.phase, Phase::Closed) else {
            return None;
        };
        let mut outcome = Outcome { reply: run.reply.take(), ..run.conclude(None) };
        self.checkpoint(&mut cell);
        state.phase = Phase::Idle(Some(cell));
        state.add_news(&mut outcome);
        self.save_after_run(state, &mut outcome);
        Some(Step::Done(Box::new(outcome)))
    }

    /// Takes a run whose script has ended on to its `Verify` or its `Done`, however long that is.
    pub(super) fn end_run(&self, keep_waiting: CancelCheck<'_>) -> Result<Step> {
        self.write_rest_of_journal();
        let _one_thread_at_a_time = self.0.end_of_run.write();
        let mut state = self.0.state.lock();
        let cancelled = match &state.phase {
            Phase::Running(_, run, _) if run.has_ended() => run.is_cancelled(),
            Phase::Verifying(_, transaction) if !transaction.undecided => false,
            Phase::Verifying(..) => return Err(Error::Usage("the run awaits a verdict".into())),
            Phase::Closed => return Err(closed_during_run()),
            _ if self.0.closing.is_locked() => return Err(closed_during_run()),
            _ => return Err(Error::Usage("the session has no run to end".into())),
        };
        let phase = replace(&mut state.phase, Phase::Ending { cancelled });
        let ledger = take(&mut state.ledger);
        drop(state);

        let (cell, transaction) = match phase {
            Phase::Running(mut cell, run, verification) => {
                let mut transaction = self.collect(*run, &mut cell, &ledger, keep_waiting);
                let candidate = transaction.candidate(verification);
                let mut state = self.0.state.lock();
                if matches!(state.phase, Phase::Closed) {
                    drop(state);
                    self.record_cut_off(Phase::Verifying(cell, Box::new(transaction)));
                    return Err(closed_during_run());
                }
                if let Some(candidate) = candidate.filter(|_| !state.is_unwanted()) {
                    let since = self.0.context.clock.now() - transaction.started;
                    (transaction.verifying_since, transaction.undecided) = (Some(since), true);
                    let step = Step::Verify(transaction.run, Box::new(candidate));
                    state.phase = Phase::Verifying(cell, Box::new(transaction));
                    state.ledger = ledger;
                    return Ok(step);
                }
                (cell, transaction)
            }
            Phase::Verifying(cell, transaction) => (cell, *transaction),
            _ => unreachable!("no other phase gets past the check above"),
        };
        let outcome = self.finish(cell, ledger, transaction, keep_waiting);
        self.0.context.budget.settle();
        outcome.map(|outcome| Step::Done(Box::new(outcome)))
    }

    /// Measures the cell a last time, and copies the run's files to where the cell cannot reach.
    fn collect(
        &self,
        mut run: Run,
        SessionCell { cell, .. }: &mut SessionCell,
        ledger: &Ledger,
        keep_waiting: CancelCheck<'_>,
    ) -> Transaction {
        let (clock, mut unwanted_since) = (&self.0.context.clock, None);
        let mut keep_waiting = || {
            if unwanted_since.is_none() {
                if !keep_waiting() {
                    self.cancel();
                }
                unwanted_since = self.0.state.lock().is_unwanted().then(|| clock.now());
            }
            unwanted_since.is_none_or(|since| clock.now() - since < CANCELLATION_GRACE)
        };
        let (id, began, started) = (RunId(run.token), run.began, run.started);
        let (start, drafts, reply) = (run.start.take(), take(&mut run.drafts), run.reply.take());
        let (samples, pausing) = (run.samples.take(), PauseState::take_from(&mut run));
        let mut outcome = run.measure_and_conclude(&mut **cell, &mut keep_waiting);
        outcome.id = start.as_ref().map(|start| start.id.clone());

        let (mut ledger_if_accepted, mut host_error) = (Ledger::default(), None);
        match outcome.failure.is_none().then(|| cell.collect(ledger, began)) {
            None => {}
            Some(Ok(changes)) => {
                (ledger_if_accepted, outcome.files) = (changes.ledger, changes.written);
                outcome.proposals = drafts.iter().map(|draft| draft.staged.clone()).collect();
                outcome.documents = self.0.spec.documents.clone();
            }
            Some(Err(error)) if error.kind() == QuotaExceeded => {
                outcome.fail(conclusion::exceeded(Limit::Disk, &self.0.context.limits, None));
            }
            Some(Err(error)) if error.kind() == ConnectionAborted => {
                outcome.fail(conclusion::disconnected(&error.to_string()));
            }
            Some(Err(error)) => {
                outcome.fail(conclusion::cancelled());
                host_error = Err::<(), _>(error).context("copy the run's files from out/").err();
            }
        }
        Transaction {
            run: id,
            outcome,
            reply,
            ledger_if_accepted,
            drafts,
            samples,
            pausing,
            start,
            began,
            started,
            verifying_since: None,
            undecided: false,
            host_error,
            news: Default::default(),
        }
    }

    /// Releases, stores or discards the run, and gets the session ready for the next.
    fn finish(
        &self,
        cell: SessionCell,
        mut ledger: Ledger,
        mut ended: Transaction,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<Outcome> {
        let now = self.0.context.clock.now() - ended.started;
        ended.outcome.verification =
            ended.verifying_since.map(|since| Interval::between(since, now));
        let mut cell = match self.decide_fate(cell, &ledger, &mut ended, keep_waiting) {
            Fate::Accepted(cell) => self.release(cell, &mut ledger, &mut ended),
            Fate::Paused(pause) => {
                ended.outcome.state = State::RolledBack;
                self.record(&mut ended, Some(pause));
                None
            }
            Fate::StillPaused => {
                ended.outcome.state = State::RolledBack;
                ended.news = self.0.state.lock().add_news(&mut ended.outcome);
                self.leave_paused(ended.start.as_deref(), &mut ended.outcome);
                None
            }
            Fate::Undone(cell) => {
                ended.outcome.state = State::RolledBack;
                let cell = cell.and_then(|cell| self.undo(cell, &mut ledger, &mut ended));
                self.record(&mut ended, None);
                cell
            }
        };

        let Transaction { mut outcome, samples, host_error, news, .. } = ended;
        if let Some(samples) = samples.filter(|_| host_error.is_none()) {
            samples.tell(&mut outcome);
        }
        let mut state = self.0.state.lock();
        if host_error.is_some() || outcome.failed_as(&FailureKind::Cancelled) {
            state.outcome_was_not_read(outcome.state == State::Lost, news);
        }
        if !matches!(state.phase, Phase::Closed) {
            cell.iter_mut().for_each(|cell| self.checkpoint(cell));
            (state.phase, state.ledger) = (Phase::Idle(cell), ledger);
            self.save_after_run(&mut state, &mut outcome);
        }
        host_error.map_or(Ok(outcome), Err)
    }

    /// Takes the last steps that can fail a run, other than recording it.
    fn decide_fate(
        &self,
        cell: SessionCell,
        ledger: &Ledger,
        ended: &mut Transaction,
        keep_waiting: CancelCheck<'_>,
    ) -> Fate {
        let (mut cell, mut pause) = (Some(cell), None);
        if let Some(start) = &ended.start
            && ended.outcome.failed_as(&FailureKind::Paused)
        {
            // The cell goes first, so that a full pool has room for the rehearsal's.
            cell = None;
            let (pausing, outcome) = (&mut ended.pausing, &mut ended.outcome);
            match self.prepare_pause(start, pausing, outcome, ledger, keep_waiting) {
                Ok(prepared) => pause = prepared,
                Err(error) => ended.abort(error),
            }
        }
        // This is the point of no return: a cancellation that comes later finds the run released.
        if matches!(self.0.state.lock().phase, Phase::Ending { cancelled: true }) {
            ended.cancel();
        }
        let (budget, store) = (&self.0.context.budget, self.0.store.as_ref());
        if ended.outcome.failure.is_none()
            && let Err(error) = Draft::keep_shares(&ended.drafts, budget, store)
        {
            ended.abort(error);
        }
        let Transaction { outcome, pausing, .. } = ended;
        match (cell, pause) {
            (Some(cell), _) if outcome.failure.is_none() => Fate::Accepted(cell),
            (_, Some(pause)) if outcome.failed_as(&FailureKind::Paused) => Fate::Paused(pause),
            _ if pausing.stays_paused(outcome) => Fate::StillPaused,
            _ if pausing.could_not_be_resumed(outcome) => Fate::Undone(None),
            (cell, _) => Fate::Undone(cell),
        }
    }

    /// Records and releases an accepted run, or undoes it if it cannot be recorded. Returns the cell
    /// if the session is to keep it.
    fn release(
        &self,
        mut cell: SessionCell,
        ledger: &mut Ledger,
        ended: &mut Transaction,
    ) -> Option<SessionCell> {
        let outcome = &mut ended.outcome;
        outcome.reply = ended.reply.take();
        // The cell may have died while the host was verifying. Its checkpoint is from before this
        // run, and must not pass for what came after.
        if cell.cell.is_dead() {
            outcome.state = State::Lost;
            outcome.notes.push("The cell ended after the script, so variables are lost.".into());
        }
        let keeps_cell = outcome.state != State::Lost;
        if !self.record(ended, None) {
            return self.undo(cell, ledger, ended);
        }
        *ledger = take(&mut ended.ledger_if_accepted);
        if let Some(store) = &ended.outcome.store {
            for Draft { staged, reservation, .. } in take(&mut ended.drafts) {
                if let Some(charge) = reservation.spend() {
                    charge.until_rejected(store, &staged.id);
                }
            }
        }
        keeps_cell.then_some(cell)
    }

    /// Rolls the variables back if the session wants that, and `out/` in any case. Returns the cell
    /// if the session is to keep it.
    fn undo(
        &self,
        mut session_cell: SessionCell,
        ledger: &mut Ledger,
        Transaction { outcome, began, .. }: &mut Transaction,
    ) -> Option<SessionCell> {
        let SessionCell { cell, runs, discarded_last_run, .. } = &mut session_cell;
        let dead = cell.is_dead();
        let wanted = self.0.spec.rollback.is_some_and(|when| dead || when == Rollback::Error);
        outcome.state = if dead { State::Lost } else { State::Kept };
        if wanted && *runs == 1 {
            // A cell has no checkpoint before its first run, because a fresh cell does as well.
            outcome.state = State::RolledBack;
            return None;
        }
        if wanted && cell.roll_back() {
            outcome.state = State::RolledBack;
        } else if (wanted || dead) && self.0.state.lock().saved.is_current() {
            outcome.state = State::RolledBack;
            // A script that the type check refused has changed nothing, so its cell will do.
            if dead || !outcome.failed_as(&FailureKind::TypeCheck) {
                self.note_going_back(outcome);
                return None;
            }
        } else if wanted {
            let why = cell.why_no_checkpoint();
            outcome.notes.push(format!("There was no checkpoint to roll back to; {why}."));
        }
        *discarded_last_run = true;
        // If the files cannot be undone, a fresh cell takes over, and is given the accepted ones.
        if outcome.state != State::Lost && !cell.undo(ledger, *began) {
            outcome.state = State::Lost;
        }
        (outcome.state != State::Lost).then_some(session_cell)
    }

    /// Tells what it costs that a fresh cell is to load the variables from before the run.
    fn note_going_back(&self, outcome: &mut Outcome) {
        let note = "The session went back to a save, so files outside out/ and uploads/ that \
                    scripts made are gone.";
        outcome.notes.push(note.into());
        // Nobody reads a cancelled run's outcome, so the next run's will tell.
        if !outcome.failed_as(&FailureKind::Cancelled) {
            let saved = &mut self.0.state.lock().saved;
            outcome.notes.extend(saved.tell_of_missing(&[]));
            saved.forget_skipped();
        }
    }

    /// Adds the session's news to the outcome, and records the run. Returns whether that worked.
    fn record(&self, ended: &mut Transaction, pause: Option<NewPause>) -> bool {
        ended.news = self.0.state.lock().add_news(&mut ended.outcome);
        let Err(error) = self.write_record(ended, pause) else { return true };
        ended.host_error = Some(error);
        false
    }

    /// Proposals always go to a store, if need be in memory, so that there is one way to decide them.
    fn write_record(&self, ended: &mut Transaction, pause: Option<NewPause>) -> Result<()> {
        let Transaction { outcome, start, began, .. } = ended;
        let store = match &self.0.store {
            Some(store) => store.clone(),
            None if outcome.proposals.is_empty() => return Ok(()),
            None => Store::in_memory().map_err(|error| Error::Store(error.to_string()))?,
        };
        let start = start.take().unwrap_or_else(|| self.run_start("", &[], *began, None, false));
        if pause.is_none() {
            skip_waiting(&mut outcome.calls);
        }
        let time = self.record_run(&store, &start, outcome, pause.as_ref())?;
        self.note_questions(pause, &start.id, time);
        (outcome.recorded, outcome.store) = (Some(time), Some(store));
        Ok(())
    }

    /// Destroys the cell of a session that was closed in `phase`. The tools of a run under way may
    /// have had their effects, so that run is still recorded.
    pub(super) fn record_cut_off(&self, phase: Phase) {
        let (cell, start, pausing, mut outcome) = match phase {
            Phase::Running(cell, mut run, _) => {
                run.close(Default::default());
                (cell, run.start.take(), PauseState::take_from(&mut run), run.conclude(None))
            }
            Phase::Verifying(cell, mut transaction) => {
                transaction.drafts.clear();
                (cell, transaction.start, transaction.pausing, transaction.outcome)
            }
            _ => return,
        };
        drop(cell);
        self.0.context.budget.settle();
        if let (Some(start), Some(store)) = (start, &self.0.store) {
            outcome.fail(conclusion::cancelled());
            outcome.state = State::Lost;
            skip_waiting(&mut outcome.calls);
            match pausing.stays_paused(&outcome) {
                true => store.abandon_resume(&start.id),
                false => drop(self.record_run(store, &start, &outcome, None)),
            }
        }
    }
}

fn closed_during_run() -> Error {
    Error::Usage("the session was closed during the run".into())
}
