//! A run, in the terms of a store or a trace.

use std::time::{Duration, SystemTime};

use sandcell_store::{CallRecord, FileRecord, RunEnd, RunStart, Store};

use super::{CallId, Engine};
use crate::{Call, Error, FailureKind, Interval, Outcome, Result};

impl Outcome {
    /// How it ended, and the class of its failure.
    #[doc(hidden)]
    pub fn verdict(&self) -> (&'static str, Option<String>) {
        match self.failure.as_ref().map(|failure| &failure.kind) {
            None => ("accepted", None),
            Some(FailureKind::Script { type_name, .. }) => ("failed", Some(type_name.clone())),
            Some(FailureKind::Limit(limit)) => ("failed", Some(format!("Limits.{}", limit.name()))),
            Some(FailureKind::TypeCheck) => ("failed", Some("TypeCheckError".into())),
            Some(FailureKind::CellLost) => ("failed", Some("CellLost".into())),
            Some(FailureKind::Rejected) => ("rejected", Some("Rejected".into())),
            Some(FailureKind::Cancelled) => ("cancelled", None),
        }
    }
}

impl Engine {
    /// When the run under way began, and the record of one of its calls, once that is closed.
    pub fn settled(&self, id: CallId) -> Option<(SystemTime, Call)> {
        let state = self.0.state.lock();
        let run = state.run.as_ref()?;
        Some((run.began, run.calls.settled(id)?.clone()))
    }
}

pub(super) fn run(store: &Store, run: &RunStart, outcome: &Outcome) -> Result<()> {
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
        calls: outcome
            .calls
            .iter()
            .enumerate()
            .map(|(index, call)| call_record(index, call))
            .collect(),
        files: files
            .map(|(path, file)| FileRecord {
                path,
                size: file.size(),
                content: Box::new(file.open()),
            })
            .collect(),
        images: &outcome.images,
        proposals: &outcome.proposals,
    };
    store.record_run(run, end).map_err(|error| {
        Error::Store(format!("the run could not be recorded, so it has released nothing: {error}"))
    })
}

fn pair(interval: Interval) -> (Duration, Duration) {
    (interval.start, interval.duration)
}

pub(super) fn call_record(index: usize, call: &Call) -> CallRecord<'_> {
    CallRecord {
        index,
        tool: &call.tool,
        is_request: call.is_request,
        approval: call.approval.map(pair),
        start: call.start,
        duration: call.duration,
        outcome: call.outcome.name(),
        error: call.error.as_deref(),
        arguments: call.encoded_arguments(),
        result: call.result.as_deref(),
        result_size: call.result_size,
    }
}
