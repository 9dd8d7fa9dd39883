//! A value too large to show a model is left in a variable for its next script.
//!
//! A cell holds each sizeable value until its next run, and names it only if the host has promised
//! that by then. So reading a part of the variable does not replace it.

use std::sync::Arc;

use parking_lot::Mutex;

/// A session's side of it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Recall(Arc<Mutex<Runs>>);

#[derive(Debug, Default)]
struct Runs {
    latest: Option<u64>,
    promised: Option<u64>,
}

impl Recall {
    /// Notes which run is the latest, if any is, and returns the one whose value was promised.
    pub(super) fn advance(&self, latest: Option<u64>) -> Option<u64> {
        let mut runs = self.0.lock();
        runs.latest = latest;
        runs.promised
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
