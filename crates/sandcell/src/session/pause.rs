//! Stores a run that has paused, with all that must be the same when it is resumed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use sandcell_backend::CancelCheck;
use sandcell_backend::files::Ledger;
use sandcell_protocol::{ChunkHash, Settings, chunk_hash};
use sandcell_store::{HeldConversation, NewPause, ProposalRecord, RunStart};
use serde::{Deserialize, Serialize};

use super::paused_files::PausedFiles;
use super::{Engine, record};
use crate::run::{Past, Pause, Pausing, Run, conclusion, journal};
use crate::tools::Toolbox;
use crate::{Call, CallOutcome, Error, FailureKind, Outcome, PendingCall, Result, text};

/// What a run that may pause was started with, besides its [`RunStart`].
#[derive(Debug, Clone)]
pub(crate) struct Beginning {
    pub tools: Arc<Toolbox>,
    pub reply: Option<String>,
    pub settings: Settings,
    /// From when on a change of a file counts as one during this attempt.
    pub since: SystemTime,
}

/// What the end of a run must know of its pauses.
#[derive(Debug)]
pub(super) struct PauseState {
    pause: Option<Pause>,
    beginning: Option<Beginning>,
    is_resumed: bool,
    has_acted: bool,
}

impl PauseState {
    pub(super) fn take_from(run: &mut Run) -> Self {
        let (pause, Pausing { beginning, is_resumed, has_acted, .. }) =
            (run.take_pause(), &mut run.pausing);
        Self { pause, beginning: beginning.take(), is_resumed: *is_resumed, has_acted: *has_acted }
    }

    /// Whether it is a resumed run that was cut short from outside before it had begun any call.
    pub(super) fn stays_paused(&self, outcome: &Outcome) -> bool {
        let was_cut_short = outcome.disconnected || outcome.failed_as(&FailureKind::Cancelled);
        self.is_resumed && !self.has_acted && was_cut_short
    }

    pub(super) fn could_not_be_resumed(&self, outcome: &Outcome) -> bool {
        self.is_resumed && outcome.failed_as(&FailureKind::NotResumable)
    }
}

/// What a paused run started from. It is part of the store's format, in postcard's encoding.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Head {
    pub code: String,
    #[serde(with = "serde_bytes")]
    pub inputs: Vec<u8>,
    pub reply: Option<String>,
    pub is_verified: bool,
    pub began: SystemTime,
    /// How long its type check took, and whether that came to its end.
    pub check: Option<(Duration, bool)>,
    /// The hash of the signature of each tool that the script names or has called.
    pub tools: BTreeMap<String, String>,
    pub files: PausedFiles,
    /// The hash of the variables from before the run.
    pub variables: ChunkHash,
}

impl Engine {
    /// The calls that the conversation's paused run waits for: those that have no answer yet, or
    /// all of them once each has one. So it is empty only if there is no run to resume.
    pub fn questions(&self) -> Vec<PendingCall> {
        let state = self.0.state.lock();
        open_questions(state.questions.as_deref().unwrap_or_default())
    }

    /// Whether the conversation has a paused run, which [`start`](Self::start) would have to cancel
    /// in the store.
    pub fn is_paused(&self) -> bool {
        self.is_conversation() && self.0.state.lock().questions.is_some()
    }

    pub(super) fn held(&self) -> Result<Arc<HeldConversation>> {
        let why = "only a conversation has a run to resume; open the session with conversation=";
        self.0.state.lock().held.clone().ok_or_else(|| Error::Usage(why.into()))
    }

    /// All that the store is to keep of a run that has just paused. The outcome gets its questions,
    /// and the variables from before the run are written. A run that could not be resumed is failed
    /// instead.
    pub(super) fn prepare_pause(
        &self,
        start: &RunStart,
        pausing: &mut PauseState,
        outcome: &mut Outcome,
        ledger: &Ledger,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<Option<NewPause>> {
        let Some((Pause { journal, questions }, beginning)) =
            pausing.pause.take().zip(pausing.beginning.as_ref())
        else {
            return Ok(None);
        };
        let stored = if pausing.is_resumed { self.held()?.pause()? } else { None };
        let (_, mut whole_journal) = stored.and_then(|it| it.replay).unwrap_or_default();
        whole_journal.extend(&journal);
        let past = Past::read(&whole_journal, outcome.duration)?;
        drop(whole_journal);
        let rehearsed = self.rehearse(start, beginning, past, ledger, keep_waiting);
        let files = match rehearsed.and_then(|covers| self.stable_files(beginning.since, covers)) {
            Ok(files) => files,
            Err(why) => {
                outcome.fail(conclusion::cannot_pause(&why));
                return Ok(None);
            }
        };
        let asked = questions
            .iter()
            .map(|(_, it)| PendingCall::new(Some(it.id.clone()), it.tool.clone(), &it.arguments));
        outcome.questions = asked.collect();
        outcome.failure = Some(conclusion::paused(&outcome.questions));
        // The replay will show them again.
        outcome.images.clear();
        self.write_conversation()?;
        let head = Head {
            code: start.code.clone(),
            inputs: start.inputs.clone(),
            reply: beginning.reply.clone(),
            is_verified: beginning.settings.is_verified,
            began: start.started,
            check: outcome.check,
            tools: signatures(&beginning.tools, &start.code, &outcome.calls)?,
            files,
            variables: self.variables_hash(),
        };
        let head = postcard::to_stdvec(&head).map_err(|why| Error::Store(why.to_string()))?;
        Ok(Some(NewPause {
            head,
            journal,
            summary: text::calls_that_ran(&outcome.calls),
            questions,
        }))
    }

    /// Notes the pause, or the lack of one, with which a run was recorded at `time`.
    pub(super) fn note_questions(&self, pause: Option<NewPause>, run: &str, time: i64) {
        let pending = |(_, question)| ProposalRecord::pending(question, run, time);
        self.0.state.lock().questions =
            pause.map(|it| it.questions.into_iter().map(pending).collect());
    }

    /// Ends an attempt to resume that has done nothing new, so that a later one can take its place.
    pub(super) fn leave_paused(&self, start: Option<&RunStart>, outcome: &mut Outcome) {
        self.0.survey.lock().take();
        if let Some((store, start)) = self.0.store.as_ref().zip(start) {
            store.abandon_resume(&start.id);
        }
        outcome.notes.push("The run is still paused, and can be resumed again.".into());
    }

    pub(super) fn variables_hash(&self) -> ChunkHash {
        let variables = self.0.state.lock().saved.variables.clone().unwrap_or_default();
        let hashes = variables.parts.iter().flat_map(|part| part.hashes.as_flattened());
        chunk_hash(&hashes.copied().collect::<Vec<_>>())
    }

    /// Cancels the paused run, if there is one, and has the next outcome tell of that.
    pub(super) fn cancel_pause(&self) -> Result<()> {
        if !self.is_paused() {
            return Ok(());
        }
        let held = self.held()?;
        if let Some(pause) = held.pause()? {
            // A journal that is damaged must not keep the conversation from going on.
            let past = pause.replay.as_ref().and_then(|(head, events)| read(head, events).ok());
            let calls = past.map(|(_, past)| past.calls);
            let summary = calls.as_deref().map_or(pause.summary, text::calls_that_ran);
            let ending = ("cancelled", None, "A new script took its place.");
            held.end_pause(&pause.run, ending, &record::call_records(&calls.unwrap_or_default()))?;
            let how =
                if pause.replay.is_some() { "This script cancels it" } else { "It has expired" };
            let note = format!(
                "An earlier script was waiting for a person's approval. {how}, so the calls that \
                 waited or were staged will not run, and its variables and files are gone. {summary}"
            );
            self.0.state.lock().notes.push(note.trim_end().into());
        }
        self.0.state.lock().questions = None;
        Ok(())
    }
}

pub(super) fn read(head: &[u8], events: &[u8]) -> Result<(Head, Past)> {
    let head: Head = postcard::from_bytes(head).map_err(|_| journal::damaged())?;
    let past = Past::read(events, head.began.elapsed().unwrap_or_default())?;
    Ok((head, past))
}

/// Settles the calls that were still waiting for a person when their run ended for good.
pub(super) fn skip_waiting(calls: &mut [Call]) {
    let waiting = calls.iter_mut().filter(|call| call.outcome == CallOutcome::Waiting);
    waiting.for_each(|call| call.outcome = CallOutcome::Skipped);
}

pub(super) fn open_questions(all: &[ProposalRecord]) -> Vec<PendingCall> {
    let are_all_answered = all.iter().all(|it| it.status != "pending");
    let open = all.iter().filter(|it| are_all_answered || it.status == "pending");
    open.map(|it| PendingCall::new(Some(it.id.clone()), it.tool.clone(), &it.arguments)).collect()
}

/// Making a signature's hash may run the host's code, so hold no lock.
fn signatures(tools: &Toolbox, code: &str, calls: &[Call]) -> Result<BTreeMap<String, String>> {
    let mut used = tools.named_in(code);
    used.extend(calls.iter().filter(|it| !it.is_request).filter_map(|it| tools.find(&it.tool)));
    let hosts =
        used.into_iter().filter(|index| !tools.is_own(*index)).map(|index| tools.spec(index));
    hosts.map(|spec| Ok((spec.name.clone(), spec.signature_hash()?))).collect()
}
