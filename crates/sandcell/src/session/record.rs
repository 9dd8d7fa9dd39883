//! A run, as the store holds it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use sandcell_store::{
    CallRecord, FileRecord, NewPause, Provenance, RunEnd, RunStart, Store, Verifier, new_id,
};

use super::state::SessionState;
use super::{Engine, ToolStyle};
use crate::sources::{Roots, Survey};
use crate::{Call, Error, Interval, Outcome, Result};

impl Engine {
    pub(super) fn run_start(
        &self,
        code: &str,
        inputs: &[u8],
        started: SystemTime,
        task: Option<String>,
        has_tools: bool,
    ) -> Arc<RunStart> {
        let review = || self.0.policy.review(Some(self.budget()));
        let (session, mut policy) = self.0.identity.get_or_init(|| (new_id(), review())).clone();
        // A script can be run again only in the style that it was written for.
        policy += match self.0.spec.tool_style {
            ToolStyle::Async if has_tools => "\n\nTool style: async",
            ToolStyle::Blocking if has_tools => "\n\nTool style: blocking",
            _ => "",
        };
        let (id, code, inputs) = (new_id(), code.into(), inputs.into());
        let state = self.0.spec.conversation.as_ref().map(|_| self.0.state.lock());
        let position = state.as_ref().map(|state| state.saved.last_run + 1);
        let holder = state.and_then(|state| Some(state.held.as_ref()?.owner().to_owned()));
        Arc::new(RunStart { id, session, position, holder, task, started, code, policy, inputs })
    }

    /// Begins to list what a run can read, if the session has a store. It never waits.
    pub(super) fn start_survey(&self, state: &SessionState, began: SystemTime) {
        if let Some(store) = &self.0.store {
            let (mounts, documents) = (self.0.policy.mounts(), &self.0.spec.documents);
            let roots = Roots::of(mounts, documents, (&state.ledger, &state.uploads), store);
            *self.0.survey.lock() = Some(Survey::start(&self.0.pool, roots, began));
        }
    }

    /// Names the check that is answering [`Step::Verify`](crate::engine::Step::Verify), for the
    /// run's record. `sha256` is the hash of the file that defines it.
    pub fn name_verifier(&self, name: String, sha256: Option<String>) {
        if let Some(survey) = &mut *self.0.survey.lock() {
            survey.verifier = Some(Verifier { name, sha256 });
        }
    }

    /// Records a run that has ended, with its sources.
    pub(super) fn record_run(
        &self,
        store: &Store,
        start: &RunStart,
        outcome: &Outcome,
        pause: Option<&NewPause>,
    ) -> Result<i64> {
        // A run that pauses gets its sources at its end.
        let survey = self.0.survey.lock().take().filter(|_| pause.is_none());
        match survey {
            Some(it) => {
                it.finish(store, &start.id, |found| run(store, start, outcome, Some(found), None))
            }
            None => run(store, start, outcome, None, pause),
        }
    }
}

fn run(
    store: &Store,
    run: &RunStart,
    outcome: &Outcome,
    provenance: Option<Provenance>,
    pause: Option<&NewPause>,
) -> Result<i64> {
    let failure = outcome.failure.as_ref();
    let (verdict, class) = outcome.verdict();
    let files = outcome.files.iter();
    let end = RunEnd {
        verdict,
        error_class: class.as_deref(),
        error: failure.map(|failure| failure.message.as_str()),
        traceback: failure.map_or("", |failure| &failure.traceback),
        state: outcome.state.name(),
        duration: outcome.duration,
        check: outcome.check.map(|(duration, _)| duration),
        verification: outcome.verification.map(pair),
        value: &outcome.value,
        stdout: &outcome.stdout,
        stderr: &outcome.stderr,
        reply: outcome.reply.as_deref(),
        calls: call_records(&outcome.calls),
        files: files
            .map(|(path, file)| FileRecord {
                path,
                size: file.size(),
                content: Box::new(file.open()),
            })
            .collect(),
        images: &outcome.images,
        proposals: &outcome.proposals,
        documents: outcome.documents.edited_bytes(&outcome.proposals)?,
        provenance,
        pause,
    };
    store.record_run(run, end).map_err(|error| {
        Error::Store(format!("the run could not be recorded, so it has released nothing: {error}"))
    })
}

fn pair(interval: Interval) -> (Duration, Duration) {
    (interval.start, interval.duration)
}

pub(super) fn call_records(calls: &[Call]) -> Vec<CallRecord<'_>> {
    calls.iter().enumerate().map(|(index, call)| call_record(index, call)).collect()
}

pub(super) fn call_record(index: usize, call: &Call) -> CallRecord<'_> {
    CallRecord {
        index,
        tool: &call.tool,
        is_request: call.is_request,
        approval: call.approval.map(pair),
        queue_duration: call.queue_duration,
        start: call.start,
        duration: call.duration,
        outcome: call.outcome.name(),
        error: call.error.as_deref(),
        arguments: call.encoded_arguments(),
        result: call.result.as_deref(),
        result_size: call.result_size,
    }
}
