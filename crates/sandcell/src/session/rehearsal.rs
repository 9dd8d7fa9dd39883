//! Replays a run as soon as it has paused, so that its caller learns now if it cannot be replayed.
//!
//! The rehearsal has a fresh cell and no driver, and ends when the journal is used up. So it can
//! run no tool and make no request, and nothing of it is recorded.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sandcell_backend::CancelCheck;
use sandcell_backend::files::Ledger;
use sandcell_protocol::{Order, ToCell};
use sandcell_store::RunStart;

use super::state::SessionCell;
use super::{Beginning, Engine, documents};
use crate::run::journal::Journal;
use crate::run::{Action, Chore, Context, KeptValue, Past, Run, Service, Step};
use crate::semaphore::Semaphore;

/// How long a pause waits for a cell, on top of the time that loading a save may take.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(50);

impl Engine {
    /// Returns whether the cell's tape covers the script's reading of files. The error is a clause
    /// that says how the script diverged. A rehearsal that cannot be held, as for want of a cell,
    /// is no reason to lose the run.
    pub(super) fn rehearse(
        &self,
        start: &RunStart,
        beginning: &Beginning,
        mut past: Past,
        ledger: &Ledger,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<bool, String> {
        let keep_waiting = &mut || {
            if !keep_waiting() {
                self.cancel();
            }
            !self.0.state.lock().is_unwanted()
        };
        let limits = self.0.context.limits;
        let until = Instant::now() + LONGEST_WAIT + Duration::from_secs_f64(limits.seconds);
        let is_wanted = &mut || keep_waiting() && Instant::now() < until;
        let Ok(mut cell) = self.restored_cell(&mut ledger.clone(), true, is_wanted) else {
            return Ok(false);
        };
        let context = Context {
            tools: beginning.tools.clone(),
            bytes_in_flight: Semaphore::new(limits.value),
            kept_value: KeptValue::default(),
            ..self.0.context.clone()
        };
        let (mut run, tape) = (Run::new(context, false), std::mem::take(&mut past.tape));
        run.resume(past, Default::default(), Duration::ZERO, None);
        run.pausing.journal = Some(Journal::default());
        run.send(&ToCell::Settings(beginning.settings), tape);
        let adds_tools = !Arc::ptr_eq(&beginning.tools, &self.0.context.tools);
        let order = Order {
            run: run.token,
            code: start.code.clone(),
            tools: if adds_tools { beginning.tools.signatures() } else { Vec::new() },
            after_failure: cell.begin(run.deadline()),
            ..Order::default()
        };
        run.send(&ToCell::Run(order), start.inputs.clone());
        let divergence = self.replay(&mut run, &mut cell, keep_waiting);
        cell.cell.kill();
        divergence.map_or(Ok(run.pausing.tape_covers_files), Err)
    }

    /// Goes on until the journal is used up, or gives the way in which the script left it.
    fn replay(
        &self,
        run: &mut Run,
        SessionCell { cell, .. }: &mut SessionCell,
        keep_waiting: CancelCheck<'_>,
    ) -> Option<String> {
        let (poller, mut wake_at) = (self.poller()?, None);
        while run.is_replaying() && keep_waiting() {
            run.check_time(cell.extension());
            if wake_at.take_if(|at| *at <= Instant::now()).is_some() {
                run.wake();
            }
            match run.next() {
                Some(Action::Finish) => return run.divergence().or_else(|| run.limit_reached()),
                Some(Action::Step(Step::Output(..)) | Action::Chore(Chore::WriteJournal)) => {}
                Some(Action::Chore(Chore::Wake(after))) => wake_at = Some(Instant::now() + after),
                Some(Action::Work(work)) if work.service == Service::ReadDocument => {
                    let (set, limit) = (&self.0.spec.documents, self.value_limit());
                    run.answer(work.id, documents::serve(set, false, &work.arguments, limit));
                }
                // It is a harmless tool of the driver's, such as the search for tools.
                Some(_) => return None,
                None => {
                    if run.take_kill() {
                        return run.divergence();
                    }
                    cell.flush(run);
                    poller.wait(TICK);
                    cell.exchange(run);
                }
            }
        }
        None
    }
}
