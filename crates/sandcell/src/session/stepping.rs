//! The one loop that every kind of session shares: it hands out a run's steps, and takes the answers.

use std::time::{Duration, SystemTime};

use sandcell_backend::CancelCheck;

use super::Engine;
use super::engine::Shared;
use super::state::{Phase, SessionCell};
use crate::run::{Action, Answer, CallId, Run, RunId, Step, Verdict};
use crate::{Call, Outcome, Result};

/// What [`Engine::poll`] found.
#[derive(Debug)]
pub enum Polled {
    /// The driver must act on this.
    Step(Step),
    /// There is nothing until the engine's descriptor is readable.
    Waiting,
    /// The next step takes a disk or a network. Get it from [`Engine::next`], on a thread.
    WouldBlock,
}

impl Engine {
    /// The next step. It is `None` after `timeout`, a signal, or a frame that needed no action.
    ///
    /// The last steps of a run may take longer than `timeout`. If `keep_waiting` says `false`
    /// meanwhile, the run is cancelled. After an error, nothing of the run is released.
    pub fn next(&self, timeout: Duration, keep_waiting: CancelCheck<'_>) -> Result<Option<Step>> {
        let Shared { spinner, state, .. } = &*self.0;
        let must_wait = matches!(&state.lock().phase, Phase::Running(_, run, _) if !run.has_next());
        if must_wait
            && let Some(poller) = self.poller()
            && spinner.spin(|| poller.wait(Duration::ZERO).then_some(())).is_none()
        {
            poller.wait(timeout);
        }
        match self.poll() {
            Polled::Step(step) => Ok(Some(step)),
            Polled::Waiting => Ok(None),
            Polled::WouldBlock => self.end_run(keep_waiting).map(Some),
        }
    }

    /// Looks for the next step, with at most one round of reading. It never waits.
    pub fn poll(&self) -> Polled {
        let state = &mut *self.0.state.lock();
        let Phase::Running(cell, run, _) = &mut state.phase else { return Polled::WouldBlock };
        run.check_time(cell.cell.extension());
        let mut has_read = false;
        loop {
            match run.next() {
                Some(Action::Step(step)) => return Polled::Step(step),
                Some(Action::Work(work)) => self.start_work(run, work),
                Some(Action::Chore(chore)) => self.start_chore(run, chore),
                Some(Action::Finish) => break,
                None if has_read => {
                    self.flush(cell, run);
                    return Polled::Waiting;
                }
                None => {
                    cell.cell.exchange(&mut **run);
                    has_read = true;
                }
            }
        }
        self.release_at_once(state).map_or(Polled::WouldBlock, Polled::Step)
    }

    /// Waits until [`poll`](Self::poll) may have something, for a driver that cannot watch the
    /// descriptor. It takes no step, so any thread may call it.
    pub fn wait(&self, timeout: Duration) {
        self.poller().inspect(|poller| _ = poller.wait(timeout));
    }

    /// Answers a step of a call, from any thread. An answer that comes after its run is ignored.
    /// Returns whether the call is still open, and so has [another step](Self::next_for).
    pub fn answer(&self, id: CallId, answer: Answer) -> bool {
        let still_open = self.with_run(|run| {
            run.answer(id, answer);
            run.is_open(id)
        });
        still_open == Some(true)
    }

    /// Answers [`Step::Verify`]. A verdict that comes after its run is ignored.
    pub fn answer_verify(&self, run: RunId, verdict: Verdict) {
        if let Phase::Verifying(_, transaction) = &mut self.0.state.lock().phase {
            transaction.decide(run, verdict);
        }
    }

    /// When the run under way began, and the record of one of its calls, once that is closed.
    pub fn closed_call(&self, id: CallId) -> Option<(SystemTime, Call)> {
        let Phase::Running(_, run, _) = &self.0.state.lock().phase else { return None };
        Some((run.began, run.closed_call(id)?.clone()))
    }

    /// Stops the script, so that the run releases nothing. It does not wait: the driver must go on
    /// until [`Step::Done`], or call [`abandon`](Self::abandon).
    pub fn cancel(&self) {
        match &mut self.0.state.lock().phase {
            Phase::Running(cell, run, _) => {
                run.cancel();
                self.flush(cell, run);
            }
            Phase::Ending { cancelled } => *cancelled = true,
            Phase::Verifying(_, transaction) => transaction.cancel(),
            Phase::Idle(_) | Phase::Closed => {}
        }
    }

    /// Cancels the run, if there is one, and waits until it has been discarded.
    pub fn abandon(&self) -> Option<Outcome> {
        self.cancel();
        let outcome = loop {
            match self.next(Duration::from_millis(100), &mut || true) {
                Ok(Some(Step::Done(outcome))) => break Some(*outcome),
                Ok(_) => {}
                Err(_) => break None,
            }
        };
        self.0.state.lock().outcome_was_not_read(false, Vec::new());
        outcome
    }

    /// Acts on the run, if one is under way.
    pub(super) fn with_run<T>(&self, act: impl FnOnce(&mut Run) -> T) -> Option<T> {
        let Phase::Running(cell, run, _) = &mut self.0.state.lock().phase else { return None };
        run.check_time(cell.cell.extension());
        let result = act(run);
        self.flush(cell, run);
        Some(result)
    }

    /// Sends the cell what the run has for it, and wakes the driver if there is a step to take.
    fn flush(&self, cell: &mut SessionCell, run: &mut Run) {
        if run.take_kill() {
            cell.cell.kill();
        }
        cell.cell.flush(run);
        if run.has_next() {
            self.poller().inspect(|poller| poller.ring());
        }
    }
}
