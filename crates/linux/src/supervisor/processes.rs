//! Lists, wakes and kills a cell's processes.
//!
//! Listing a process group looks at every process on the machine. The gate tells of each start, so
//! that is needed only just after a script has started a process.

use std::io;

use sandcell_confine::outside::{MOST_DELAYS, TaskCount};

use super::{Phase, State, Supervisor};

impl State {
    /// Whether the cell surely has one thread, and no other process but its checkpoint.
    pub(super) fn is_alone(&self) -> bool {
        !(self.threaded || self.forked)
    }

    /// Notes that `thread` has been allowed to start a process.
    pub(super) fn expect_process(&mut self, thread: u32) {
        (self.forked, self.members, self.clock.process_started) = (true, None, true);
        self.forking.push(thread);
    }
}

impl Supervisor {
    /// The first process and those that scripts have started, without any checkpoint.
    pub(super) fn processes(&self, state: &mut State) -> io::Result<Vec<i32>> {
        let group = self.cell.group();
        state.old_checkpoint = state.old_checkpoint.filter(|pid| group.holds(*pid));
        state.old_processes.retain(|pid| group.holds(*pid));
        if !state.forked {
            return Ok(vec![group.leader()]);
        }
        // This must precede the listing, which then has every process that these threads started.
        state.forking.retain(|thread| !TaskCount::has_started(*thread));
        let may_grow = self.cell.gate().is_none() || !state.forking.is_empty();
        let mut members = match state.members.take() {
            Some(members) => members.into_iter().filter(|pid| group.holds(*pid)).collect(),
            None => group.members()?,
        };
        let checkpoints = [state.checkpoint.parked(), state.old_checkpoint];
        members
            .retain(|pid| !checkpoints.contains(&Some(*pid)) && !state.old_processes.contains(pid));
        state.members = (!may_grow).then(|| members.clone());
        Ok(members)
    }

    /// The checkpoint's process, whether it is parked or still on its way there.
    pub(super) fn checkpoint_process(&self, state: &State) -> io::Result<Option<i32>> {
        if !state.checkpoint.may_have_forked() {
            return Ok(state.checkpoint.parked());
        }
        Ok(self.cell.group().children()?.pop())
    }

    /// Lets every process but the checkpoint run.
    ///
    /// If a cell is stopped and woken during one of its forks, Linux passes the stop on to the child
    /// but not the waking. So each tick wakes the cell again, until no fork can be under way.
    pub(super) fn wake(&self, state: &mut State) {
        let group = self.cell.group();
        if state.status.dead {
            return;
        }
        if self.must_finish_stopping(state) {
            // The cell may have been woken since it was last told to stop.
            group.stop();
            (state.wake_again, state.wake_delays) = (true, state.wake_delays + 1);
            return;
        }
        state.wake_delays = 0;
        state.wake_again =
            state.checkpoint.may_have_forked() || (state.forked && !state.forking.is_empty());
        if state.checkpoint.parked().is_none() && state.to_kill.is_none() {
            return group.resume();
        }
        match self.processes(state) {
            Ok(processes) => processes.into_iter().for_each(|pid| group.resume_one(pid)),
            Err(error) => self.kill_unmeasured(state, error),
        }
    }

    /// Whether a waking could be lost now, and is to be left to the next tick. A spare has no ticks,
    /// but only the keeper stops one, and the keeper has waited for that.
    fn must_finish_stopping(&self, state: &State) -> bool {
        state.phase != Phase::Spare
            && state.wake_delays < MOST_DELAYS
            && !self.cell.group().can_wake()
    }

    /// Stops the cell, and kills every process but the checkpoint and the `spared`. Returns those.
    pub(super) fn kill_all_but(&self, state: &mut State, spared: &[i32]) -> io::Result<Vec<i32>> {
        let group = self.cell.group();
        // While they are stopped, none can fork after the list is made.
        group.stop();
        let mut killed = self.processes(state)?;
        killed.retain(|pid| !spared.contains(pid));
        killed.iter().for_each(|pid| group.kill_one(*pid));
        Ok(killed)
    }

    /// Kills the processes that scripts have started, and lets the first go on.
    pub(super) fn kill_children(&self, state: &mut State) {
        if state.forked && !state.status.dead {
            match self.kill_all_but(state, &[self.cell.group().leader()]) {
                Ok(_) => self.wake(state),
                Err(error) => self.kill_unmeasured(state, error),
            }
        }
    }

    /// The cell's processes as they are now.
    pub(crate) fn list(&self) -> Vec<i32> {
        self.processes(&mut self.state.lock()).unwrap_or_default()
    }

    /// Between runs, kills the processes that are not in `before`, an earlier result of
    /// [`list`](Self::list).
    pub(crate) fn kill_children_since(&self, before: &[i32]) {
        let mut state = self.state.lock();
        if state.forked && !state.status.dead {
            state.phase = Phase::Stopped;
            let spared = [before, &[self.cell.group().leader()]].concat();
            if let Err(error) = self.kill_all_but(&mut state, &spared) {
                self.kill_unmeasured(&mut state, error);
            }
        }
    }
}
