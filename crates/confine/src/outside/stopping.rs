//! Tells when a stopped cell can safely be woken.
//!
//! Linux lets a waking overtake a stop. An older gVisor can lose a waking that arrives while a
//! thread is on its way to stopping, and may then ignore all later ones too. So under gVisor a cell
//! is woken only once all of it stands still.

use std::io;
use std::time::Duration;

use rustix::process::Signal;

use super::procfs;
use crate::{is_gvisor, sys};

/// How often a waking is put off, by some milliseconds each time. A thread whose child has borrowed
/// its memory does not stop until that child has gone on, so the wait must have an end. That is not
/// a time, which one stall of the machine could use up.
pub const MOST_DELAYS: u32 = 40;

/// Whether these process groups, which have been told to stop, are sure to notice a waking now.
pub(super) fn can_wake(groups: &[i32]) -> bool {
    !is_gvisor() || have_stopped(groups).unwrap_or(false)
}

/// Stops these process groups, and waits until they can be woken, or for [`MOST_DELAYS`].
pub(crate) fn stop_groups(groups: &[i32]) {
    for _ in 0..MOST_DELAYS {
        // A session may have woken its cell since the last round.
        groups.iter().for_each(|group| sys::signal_group(*group, Signal::STOP));
        if can_wake(groups) {
            return;
        }
        std::thread::sleep(Duration::from_millis(2));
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
