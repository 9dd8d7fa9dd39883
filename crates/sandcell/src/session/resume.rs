//! The order in which a paused run is resumed.
//!
//! 1. The answers go to the store, so that whatever follows cannot lose them.
//! 2. A mistake of the caller's, such as a missing tool, is an error and leaves the run paused.
//! 3. If the run could not be replayed faithfully, it fails, and nothing of it runs.
//! 4. If a question has no answer yet, it stays paused.
//! 5. Its staged calls are held to the ceilings again, and the script starts from its journal.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use sandcell_store::{EXPIRED, HeldConversation, ProposalRecord, Staged};

use super::pause::{self, Head};
use super::{Engine, Job, Verification, record};
use crate::quoting::quoted;
use crate::run::{CallId, Decision, Draft, Past, Run, conclusion, journal};
use crate::tools::Toolbox;
use crate::{Call, Error, Failure, Mode, Outcome, Result, State, proposals, text};

/// What a resumed run has on top of a new one.
#[derive(Debug)]
pub(super) struct Resumption {
    pub run: String,
    pub began: SystemTime,
    /// When the host began to compare the files with those at the pause.
    pub checked: SystemTime,
    pub check: Option<(std::time::Duration, bool)>,
    pub past: Past,
    pub journal_size: usize,
    pub answers: HashMap<usize, Decision>,
    pub drafts: Vec<Draft>,
}

impl Resumption {
    /// Makes `run` the paused one. Returns the size of its journal, and the tape for its cell.
    pub(super) fn apply_to(self, run: &mut Run) -> (usize, Vec<u8>) {
        let Self { run: id, began, check, mut past, journal_size, answers, drafts, .. } = self;
        let tape = std::mem::take(&mut past.tape);
        run.resume(past, answers, began.elapsed().unwrap_or_default(), check);
        (run.began, run.drafts) = (began, drafts);
        if let Some(start) = run.start.as_mut().map(Arc::make_mut) {
            (start.id, start.started) = (id, began);
        }
        (journal_size, tape)
    }
}

impl Engine {
    /// Goes on with the conversation's paused run, in a [prepared](Self::prepare) session. It may
    /// wait for the store.
    ///
    /// `answers` has the ids of questions, each with the yes or no of the person `by`. They come on
    /// top of those in the review queue. The script, its inputs and its reply are the paused run's,
    /// and `job` gives the rest. This returns an outcome if no script starts, because the run has
    /// failed or still lacks an answer. Otherwise the driver goes on as after [`start`](Self::start).
    pub fn resume(
        &self,
        job: Job,
        answers: &[(String, bool)],
        by: Option<&str>,
    ) -> Result<Option<Outcome>> {
        let held = self.held()?;
        by.map(proposals::check_person).transpose()?;
        let Some(stored) = held.pause()? else {
            self.0.state.lock().questions = None;
            let why = "the conversation has no paused run; it may have been resumed already, or a \
                       later script has cancelled it";
            return Err(Error::Usage(why.into()));
        };
        let run = stored.run;
        let Some((head, events)) = stored.replay else {
            let mut outcome = self.fail_pause(&held, run, EXPIRED, Vec::new())?;
            outcome.notes.extend(Some(stored.summary).filter(|it| !it.is_empty()));
            return Ok(Some(outcome));
        };
        let questions = held.answer(answers, by.unwrap_or("approver"))?;
        self.0.state.lock().questions = Some(questions.clone());
        let journal_size = head.len() + events.len();
        let (head, mut past) = pause::read(&head, &events)?;

        let tools = self.toolbox(job.tools.clone())?;
        check_caller(&head, &tools, job.verification)?;
        let checked = SystemTime::now();
        if let Some(why) = self.what_has_changed(&head, &past, &tools)? {
            return self.fail_pause(&held, run, &why, past.calls).map(Some);
        }
        if questions.iter().any(|it| it.status == "pending") {
            let questions = pause::open_questions(&questions);
            let failure = conclusion::paused(&questions);
            return Ok(Some(Outcome { questions, ..unstarted(run, failure, past.calls) }));
        }
        let drafts = match self.stage_again(std::mem::take(&mut past.staged), &tools)? {
            Ok(drafts) => drafts,
            Err(why) => return self.fail_pause(&held, run, &why, past.calls).map(Some),
        };

        let Head { code, inputs, reply, began, check, .. } = head;
        let position = self.0.state.lock().saved.last_run + 1;
        held.begin_resume(&run, position)?;
        let begin = || {
            // Until the run was marked as running, a no could still take the place of a yes.
            let answers = decisions(&past, held.answer(&[], "")?).ok_or_else(journal::damaged)?;
            let run = run.clone();
            let resumption =
                Resumption { run, began, checked, check, past, journal_size, answers, drafts };
            self.begin_run(Job { code, inputs, reply, type_check: false, ..job }, Some(resumption))
        };
        begin()
            .inspect_err(|_| self.0.store.iter().for_each(|store| store.abandon_resume(&run)))
            .map(|()| None)
    }

    /// The arguments that a person approved for a call, by name, if they are not those that `bound`
    /// encodes. A validator may fill in a new id or the time, so the driver should then bind the
    /// approved ones in place of what the script sent. Any other answer to the call's
    /// [`Bind`](crate::engine::Step::Bind) fails the run.
    pub fn approved_instead_of<E>(
        &self,
        id: CallId,
        bound: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<Option<Vec<u8>>, E> {
        let Some(approved) = self.with_run(|run| run.approved_arguments(id)).flatten() else {
            return Ok(None);
        };
        Ok((!proposals::is_same_value(&approved, &bound()?)).then_some(approved))
    }

    /// A clause that says why a replay could repeat or change an effect, if it could.
    fn what_has_changed(
        &self,
        head: &Head,
        past: &Past,
        tools: &Toolbox,
    ) -> Result<Option<String>> {
        if past.has_unknown_call() {
            let why = "its process ended during a call, which is not tried again; check whether \
                       that call took effect";
            return Ok(Some(why.into()));
        }
        for (name, hash) in &head.tools {
            let now =
                tools.find(name).map(|index| tools.spec(index).signature_hash()).transpose()?;
            if now.as_ref() != Some(hash) {
                return Ok(Some(format!("the signature of the tool {} has changed", quoted(name))));
            }
        }
        if let Some(why) = self.changed_file(&head.files) {
            return Ok(Some(why));
        }
        let has_other_variables = head.variables != self.variables_hash();
        Ok(has_other_variables.then(|| "the variables from before it are gone".into()))
    }

    /// Holds the calls that the run had staged to the rules and ceilings of now. The inner error is
    /// a clause.
    fn stage_again(
        &self,
        staged: Vec<journal::StagedCall>,
        tools: &Arc<Toolbox>,
    ) -> Result<Result<Vec<Draft>, String>> {
        let (context, mut drafts) = (&self.0.context, Vec::new());
        context.budget.reclaim_rejected();
        for journal::StagedCall { id, tool, arguments, sent, fingerprint: schema } in staged {
            let rule = tools.find(&tool).map(|index| tools.rule(index));
            let Some(rule) = rule.filter(|rule| rule.mode() == Mode::Stage) else {
                return Ok(Err(format!(
                    "it had staged a call to {tool}, which is no longer staged"
                )));
            };
            let charge = match context.budget.charge(&tool, rule, &arguments, SystemTime::now())? {
                Ok(charge) => charge,
                Err(why) => {
                    return Ok(Err(format!(
                        "a call that it had staged no longer fits. {}",
                        why.trim_end_matches('.')
                    )));
                }
            };
            let staged =
                Staged { id, tool, arguments, sent, schema, rule: rule.describe(&context.budget) };
            drafts.push(Draft::restored(staged, charge, context.bytes_in_flight.claim()));
        }
        Ok(Ok(drafts))
    }

    fn fail_pause(
        &self,
        held: &HeldConversation,
        run: String,
        why: &str,
        mut calls: Vec<Call>,
    ) -> Result<Outcome> {
        pause::skip_waiting(&mut calls);
        let outcome = unstarted(run.clone(), conclusion::cannot_go_on(why), calls);
        let ((verdict, class), message) = (outcome.verdict(), outcome.failure.as_ref());
        let ending = (verdict, class.as_deref(), message.map_or("", |it| &it.message));
        held.end_pause(&run, ending, &record::call_records(&outcome.calls))?;
        self.0.context.budget.settle();
        self.0.state.lock().questions = None;
        Ok(outcome)
    }
}

fn check_caller(head: &Head, tools: &Toolbox, verification: Verification) -> Result<()> {
    let mistake = match head.tools.keys().find(|name| tools.find(name).is_none()) {
        Some(name) => {
            format!("needs the tool {}; give it to the session", quoted(&text::clip(name, 100)))
        }
        None if head.is_verified && verification == Verification::Never => {
            "was started with a check; pass verify= again".into()
        }
        None => return Ok(()),
    };
    Err(Error::Usage(format!("the run is still paused, because it {mistake}")))
}

/// The answer for each call that waits, by its index.
fn decisions(past: &Past, questions: Vec<ProposalRecord>) -> Option<HashMap<usize, Decision>> {
    let mut by_id: HashMap<_, _> = questions.into_iter().map(|it| (it.id.clone(), it)).collect();
    let decide = |(index, id): (&usize, &String)| {
        let ProposalRecord { status, arguments, .. } = by_id.remove(id)?;
        Some((*index, Decision { approved: status == "approved", arguments }))
    };
    past.questions.iter().map(decide).collect()
}

fn unstarted(run: String, failure: Failure, calls: Vec<Call>) -> Outcome {
    Outcome {
        id: Some(run),
        failure: Some(failure),
        calls,
        state: State::RolledBack,
        ..Outcome::default()
    }
}
