//! Tells when a stopped cell can safely be woken.
//!
//! Linux lets a waking overtake a stop. An older gVisor can lose a waking that arrives while a
//! thread is on its way to stopping, and may then ignore all later ones too. So under gVisor a cell
//! is woken only once all of it stands still.

use std::io;
use std::time::{Duration, Instant};

use super::procfs;
use crate::{is_gvisor, sys};

/// The longest that a waking waits for a stop. A thread whose child has borrowed its memory does
/// not stop until that child has gone on, so the wait cannot be without end.
pub const LONGEST_STOP: Duration = Duration::from_millis(200);

/// Whether these process groups, which have been told to stop, are sure to notice a waking now.
pub(super) fn can_wake(groups: &[i32]) -> bool {
    !is_gvisor() || have_stopped(groups).unwrap_or(false)
}

/// Waits for [`can_wake`], but no longer than [`LONGEST_STOP`].
pub(crate) fn wait_until_wakeable(groups: &[i32]) {
    let start = Instant::now();
    while !can_wake(groups) && start.elapsed() < LONGEST_STOP {
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn have_stopped(groups: &[i32]) -> io::Result<bool> {
    let is_member = |pid: &i32| sys::group_of(*pid).is_some_and(|group| groups.contains(&group));
    for pid in procfs::ids_in("/proc")?.into_iter().filter(is_member) {
        for thread in procfs::ids_in(&format!("/proc/{pid}/task"))? {
            let state = procfs::state(&format!("/proc/{pid}/task/{thread}"))?;
            if state.is_some_and(|it| !matches!(it, 'T' | 'Z' | 'X')) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
