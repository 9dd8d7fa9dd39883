//! Leaves a value that is too large to show a model in a variable, for the model's next script.
//!
//! A cell holds on to each sizeable value until its next run. It puts the value in the variable
//! only if the host has told the model about it by then. That way a script which reads a part of
//! the variable does not replace it.

use std::sync::Arc;

use parking_lot::Mutex;

/// Tracks which run's value the model has been told to look for. A session and its outcomes
/// share one.
#[derive(Debug, Clone, Default)]
pub(crate) struct KeptValue(Arc<Mutex<Runs>>);

#[derive(Debug, Default)]
struct Runs {
    latest: Option<u64>,
    promised: Option<u64>,
}

impl KeptValue {
    /// Notes which run is the latest, if any is, and returns the one whose value was promised.
    pub(crate) fn advance(&self, latest: Option<u64>) -> Option<u64> {
        let mut runs = self.0.lock();
        runs.latest = latest;
        runs.promised
    }

    /// The run whose value was promised last.
    pub(crate) fn promised(&self) -> Option<u64> {
        self.0.lock().promised
    }

    /// Returns whether the next script will find the value of `run`.
    pub(crate) fn promise(&self, run: u64) -> bool {
        let mut runs = self.0.lock();
        let in_time = runs.latest == Some(run);
        if in_time {
            runs.promised = Some(run);
        }
        in_time
    }
}
