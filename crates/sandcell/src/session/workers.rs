//! The parts of a call that wait for a disk or a network, and so stay off the driver's own thread.

use std::time::Duration;

use sandcell_protocol::Raised;

use super::{Engine, documents, fetch, record};
use crate::CallOutcome;
use crate::run::{
    Answer, CallId, CallStep, Chore, Progress, Run, Service, Work, exception, uncounted,
};

/// A request outlasts its run's deadline by this, so that the script is stopped at the time limit
/// before it can get an error from the request.
const TIME_TO_STOP: Duration = Duration::from_millis(500);

impl Engine {
    /// The next step of a call whose [`Bind`](crate::engine::Step::Bind) has been answered, or
    /// `None` once the call will not run.
    ///
    /// It may wait for the store. Call it on the thread that is to ask the person and run the tool,
    /// so that the call goes on whatever the driver's own thread is doing.
    pub fn next_for(&self, id: CallId) -> Option<CallStep> {
        let step = self.advance(id);
        // A call that is cleared must begin at once, so only one that is closed waits for this.
        if step.is_none() {
            self.0.context.budget.settle();
        }
        step
    }

    fn advance(&self, id: CallId) -> Option<CallStep> {
        loop {
            match self.with_run(|run| run.advance(id))?? {
                Progress::Step(step) => return Some(step),
                Progress::Reclaim => {
                    self.0.context.budget.reclaim_rejected();
                    self.with_run(|run| run.is_open(id).then(|| run.reclaimed()));
                }
                Progress::Charge(turn) => {
                    let _one_thread_at_a_time = turn.lock();
                    if let Some(bill) = self.with_run(|run| run.next_bill(id))? {
                        let (id, charged) = (bill.id, bill.charge());
                        drop(bill);
                        self.with_run(|run| run.charged(id, charged));
                    }
                }
                Progress::Record(approved) => {
                    self.write_journal();
                    let share = self.with_run(|run| run.share(id))?;
                    let saved = self.record_intent(id, approved).and_then(|()| {
                        let share = share.filter(|_| approved != Some(false));
                        share.map_or(Ok(()), |share| share.keep().map_err(|_| uncounted()))
                    });
                    self.with_run(|run| run.recorded(id, approved, saved));
                }
            }
        }
    }

    /// The arguments that the rule of a call names as `unique`. The answer to its
    /// [`Bind`](crate::engine::Step::Bind) must have them, with their defaults if need be.
    pub fn unique_arguments(&self, id: CallId) -> Vec<String> {
        self.with_run(|run| run.unique_arguments(id)).flatten().unwrap_or_default()
    }

    /// Serves a call on a thread. The session's lock is held, and `run` is the run under way.
    pub(super) fn start_work(&self, run: &mut Run, work: Work) {
        let (id, mut thread) = (work.id, self.0.service_threads.claim());
        let deadline = run.deadline() + TIME_TO_STOP;
        if !thread.grow_to(1) {
            let why = "Too many requests of earlier runs are still unanswered. Try again later.";
            return run.answer(id, Answer::refusal("ConnectionError", why.into()));
        }
        let started = self.spawn(move |engine| {
            let Work { service, arguments, permit, .. } = work;
            if service == Service::Fetch {
                engine.write_journal();
                if engine.is_conversation()
                    && engine.with_run(|run| run.is_wanted(id)) != Some(true)
                {
                    return;
                }
                let (status, answer, response) = fetch::serve(&engine, id, &arguments, deadline);
                drop((arguments, permit, thread));
                engine.with_run(|run| run.fetched(id, status, answer, response));
            } else {
                let (set, is_edit) = (&engine.0.spec.documents, service == Service::EditDocuments);
                let answer = documents::serve(set, is_edit, &arguments, engine.value_limit());
                drop((arguments, permit, thread));
                // An edit is always staged, but may have to wait for its turn at the budget.
                if engine.answer(id, answer) {
                    engine.next_for(id);
                }
            }
        });
        if let Err(raised) = started {
            run.answer(id, Answer::Refused(raised));
        }
    }

    /// Does a chore on a thread. The session's lock is held, and `run` is the run under way.
    pub(super) fn start_chore(&self, run: &mut Run, chore: Chore) {
        let started = self.spawn(move |engine| match chore {
            Chore::WriteJournal => engine.write_journal(),
            Chore::Wake(after) => {
                std::thread::sleep(after);
                engine.with_run(Run::wake);
            }
        });
        if started.is_err() && matches!(chore, Chore::WriteJournal) {
            run.journal_written(false);
        }
    }

    /// Fails with the exception for the call that needed the thread.
    pub(super) fn spawn(&self, work: impl FnOnce(Self) + Send + 'static) -> Result<(), Raised> {
        let (engine, thread) = (self.clone(), std::thread::Builder::new());
        match thread.name("sandcell-call".into()).spawn(move || work(engine)) {
            Ok(_) => Ok(()),
            Err(error) => Err(exception("OSError", error.to_string())),
        }
    }

    /// Puts a call with consequences on disk before it runs, or gives the exception that stops it.
    pub(super) fn record_intent(&self, id: CallId, approved: Option<bool>) -> Result<(), Raised> {
        let Some(store) = &self.0.store else { return Ok(()) };
        let _run_cannot_end = self.0.end_of_run.read();
        self.record_endings_before(id);
        let refusal = |why| exception("OSError", format!("The call did not run, because {why}"));
        let intent = self.with_run(|run| Some((run.start.clone()?, run.intent(id)?)));
        let (start, (index, mut call)) =
            intent.flatten().ok_or_else(|| refusal("its run has ended."))?;
        call.outcome =
            if approved == Some(false) { CallOutcome::Refused } else { CallOutcome::Unknown };
        // The cause names the store's path, which is none of the script's business.
        store
            .record_intent(&start, &record::call_record(index, &call), approved)
            .map_err(|_| refusal("it could not be recorded."))
    }
}
