//! Runs one of the engine's own scripts, in a cell that serves nothing else.

use std::time::{Duration, Instant};

use sandcell_backend::CancelCheck;

use crate::engine::{Engine, Job, Setup, Step};
use crate::{Error, Outcome, Policy, Pool, Result};

/// It gives up if it has no cell after `longest_wait`, or if `keep_waiting` says `false`. No store
/// records the run.
pub(crate) fn run(
    pool: &Pool,
    policy: Policy,
    code: String,
    longest_wait: Option<Duration>,
    keep_waiting: CancelCheck<'_>,
) -> Result<Outcome> {
    let (engine, began) =
        (Engine::new(pool, Setup { policy, ..Setup::default() })?, Instant::now());
    let is_in_time = || longest_wait.is_none_or(|most| began.elapsed() < most);
    let prepared = engine.prepare(Some(&mut || is_in_time() && keep_waiting()));
    let outcome = prepared.and_then(|_| finish(&engine, code, keep_waiting));
    engine.close();
    outcome
}

fn finish(engine: &Engine, code: String, keep_waiting: CancelCheck<'_>) -> Result<Outcome> {
    engine.start(Job { code, ..Job::default() })?;
    loop {
        match engine.next(Duration::from_millis(100), &mut *keep_waiting)? {
            Some(Step::Done(outcome)) => return Ok(*outcome),
            _ if keep_waiting() => {}
            _ => return Err(Error::Interrupted),
        }
    }
}
