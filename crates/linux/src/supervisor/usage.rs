//! Measures a cell's memory and files, and answers its requests at the gate.

use std::io;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use sandcell_backend::{Error, Limit, NoCheckpoint};
use sandcell_confine::outside::{
    MemoryUse, Precision, RequestKind, TaskCount, cpu_time, tell_room,
};
use sandcell_protocol::Isolation;

use super::{Phase, State, Supervisor};
use crate::memory_bound::{SLACK, Share};

/// Up to this many cells are measured at every tick. With more awake, most are waiting for a core,
/// and one is measured only once it has used [`CPU_BETWEEN_SAMPLES`]. Nothing grows without CPU.
const FEW_CELLS: usize = 8;
const CPU_BETWEEN_SAMPLES: Duration = Duration::from_millis(2);

/// The last measurements, and what decides when the next are due.
#[derive(Debug)]
pub(super) struct Usage {
    memory: MemoryUse,
    /// The bytes of its files that take memory: now, and when the run began.
    files: u64,
    files_before_run: u64,
    /// The cell's CPU time when its memory, and its files, were last measured.
    cpu_at_memory: Duration,
    cpu_at_files: Duration,
    /// When its files may next be measured, or `None` while they are being measured.
    next_disk_check: Option<Instant>,
}

/// What a tick must measure.
#[derive(Debug, Clone, Copy)]
pub(super) struct Due {
    pub memory: bool,
    pub files: bool,
    /// Whether the cell is stopped, and needs no more ticks after these measurements.
    pub is_last: bool,
}

impl Usage {
    pub(super) fn new() -> Self {
        Self {
            memory: MemoryUse::default(),
            files: 0,
            files_before_run: 0,
            cpu_at_memory: Duration::ZERO,
            cpu_at_files: Duration::ZERO,
            next_disk_check: Some(Instant::now()),
        }
    }

    pub(super) fn begin_run(&mut self) {
        self.files_before_run = self.files;
    }

    fn has_more_files(&self) -> bool {
        self.files > self.files_before_run.saturating_add(SLACK)
    }
}

impl State {
    /// Tells the pool what the cell uses. Returns by how much it has grown while the pool is full.
    fn charge_pool(&mut self) -> u64 {
        let Usage { memory, files, .. } = self.usage;
        let set = |share: &mut Share| {
            share.set(memory.own.saturating_add(files), memory.added_by_checkpoint)
        };
        self.terms.share.as_mut().map_or(0, set)
    }

    /// Notes that only the checkpoint, if there is one, still uses memory.
    pub(super) fn note_death(&mut self) {
        let Usage { memory, files, .. } = &mut self.usage;
        (memory.own, *files) =
            self.checkpoint.parked().map_or((0, 0), |_| (memory.checkpoint, *files));
        memory.added_by_checkpoint = 0;
        self.charge_pool();
        self.terms.share.iter_mut().for_each(Share::accept);
    }

    /// Whether a cell that is past its limit should lose its checkpoint, and go on.
    ///
    /// Even reading an object copies its page, so the checkpoint can double the memory of a script
    /// that fits. But one that is itself growing fast would be killed a moment later, and then the
    /// checkpoint is needed.
    fn does_checkpoint_crowd_out_run(&self) -> bool {
        let MemoryUse { own, added_by_checkpoint: added, checkpoint } = self.usage.memory;
        let limit = self.terms.limits.memory;
        own <= limit && added >= own.saturating_sub(checkpoint).min(limit / 8)
    }
}

impl Supervisor {
    /// Decides what this tick must measure.
    pub(super) fn due(&self, state: &mut State, awake: usize) -> io::Result<Due> {
        let mut cpu = cpu_time(&self.processes(state)?);
        cpu += cpu_time(self.pending_fork(state, cpu)?.as_slice());
        state.clock.cpu_at_tick = cpu;
        let is_stopped = state.phase == Phase::Stopped;
        let has_worked = |since: Duration| {
            is_stopped || awake <= FEW_CELLS || cpu.abs_diff(since) >= CPU_BETWEEN_SAMPLES
        };
        let usage = &mut state.usage;
        let is_due = |at: &mut Instant| is_stopped || Instant::now() >= *at;
        let files =
            has_worked(usage.cpu_at_files) && usage.next_disk_check.take_if(is_due).is_some();
        let memory = has_worked(usage.cpu_at_memory) || state.admission.has_waiting();
        if files {
            usage.cpu_at_files = cpu;
        }
        if memory {
            usage.cpu_at_memory = cpu;
        }
        Ok(Due { memory, files, is_last: is_stopped && files })
    }

    /// Measures memory, threads and processes, and kills the cell if it is past a limit. `quick` is
    /// for a caller that is waiting, and leaves the slowest count to the next tick.
    pub(crate) fn sample(&self, quick: bool) {
        let leader = self.cell.group().leader();
        let measured = self.measure_memory(quick);
        let mut state = self.state.lock();
        // Ignore a measurement from before a checkpoint took over, since it is of another process.
        if state.status.dead || leader != self.cell.group().leader() {
            return;
        }
        match measured.and_then(|measured| self.breach(&mut state, measured)) {
            Ok(None) => {}
            Ok(breach) => return self.kill_locked(&mut state, breach),
            Err(error) => return self.kill_unmeasured(&mut state, error),
        }
        self.hold_to_pool(state, quick);
    }

    /// Tells a cell that is about to save how much memory it has left, so that it can leave out a
    /// variable where it would otherwise be killed. One that uses little is in no such danger.
    pub(crate) fn tell_room(&self) {
        let state = self.state.lock();
        let (used, limit) = (state.usage.memory.own, state.terms.limits.memory);
        if used > limit / 8 && !state.status.dead {
            // This is only advice, and the limit holds without it.
            let _ = tell_room(self.cell.group().leader(), limit.saturating_sub(used));
        }
    }

    /// Also returns the checkpoint that was measured.
    fn measure_memory(&self, quick: bool) -> io::Result<(MemoryUse, Option<i32>)> {
        let mut state = self.state.lock();
        let (processes, checkpoint) =
            (self.processes(&mut state)?, self.checkpoint_process(&state)?);
        let (limit, now) = (state.terms.limits.memory, state.clock.confirmed());
        // In a bounded pool an overestimate would count against other sessions.
        let rough_below = if state.terms.share.is_some() { limit.min(4 * SLACK) } else { limit };
        drop(state);
        let precision = Precision { limit, rough_below, quick };
        Ok((self.meter.lock().measure(&processes, checkpoint, precision, now)?, checkpoint))
    }

    /// The limit that the cell is past, if any.
    fn breach(
        &self,
        state: &mut State,
        (mut memory, checkpoint): (MemoryUse, Option<i32>),
    ) -> io::Result<Option<Limit>> {
        let limits = state.terms.limits;
        if checkpoint.is_some() && checkpoint == state.old_checkpoint {
            memory.added_by_checkpoint = 0;
        }
        state.usage.memory = memory;
        if memory.total() > limits.memory {
            if !state.does_checkpoint_crowd_out_run() {
                return Ok(Some(Limit::Memory));
            }
            self.drop_checkpoint_for_memory(state);
        }
        if state.is_alone() && !state.admission.has_waiting() {
            return Ok(None);
        }
        let count = self.admit(state)?;
        // The gate normally refuses these first. This catches cells without a gate, and threads
        // that took very long to appear in the count.
        let over = [
            (count.threads > limits.threads, Limit::Threads),
            (count.processes > limits.processes, Limit::Processes),
        ];
        Ok(over.into_iter().find_map(|(over, limit)| over.then_some(limit)))
    }

    /// Frees memory if this cell has taken the pool past its bound. A run that has `just_ended` can
    /// still be discarded.
    fn hold_to_pool(&self, mut state: MutexGuard<'_, State>, just_ended: bool) {
        let growth = state.charge_pool();
        let Some(bound) = state.terms.share.as_ref().map(|share| share.bound().clone()) else {
            return;
        };
        let MemoryUse { added_by_checkpoint: added, checkpoint, .. } = state.usage.memory;
        // Between runs only a hostile script grows by much, in place of making its checkpoint.
        let slack = if state.is_running() || just_ended { SLACK } else { 16 * SLACK };
        if growth > slack {
            drop(state);
            bound.stop_largest(self);
        } else if bound.is_passed() && added > 4 * SLACK + checkpoint / 64 {
            // A checkpoint always adds its page tables, but this one holds more than those.
            self.drop_checkpoint_for_memory(&mut state);
            state.charge_pool();
        }
    }

    fn drop_checkpoint_for_memory(&self, state: &mut State) {
        self.give_up_checkpoint(state, NoCheckpoint::MemoryLimit);
        (state.status.gave_up_checkpoint, state.usage.memory.added_by_checkpoint) = (true, 0);
    }

    /// The memory that killing the cell would free, if it is in a run or if `even_if_idle`.
    pub(crate) fn freeable_memory(&self, even_if_idle: bool) -> Option<u64> {
        let state = self.state.lock();
        let Usage { memory, files, .. } = state.usage;
        let freed = match state.checkpoint.parked() {
            Some(_) if !state.usage.has_more_files() => {
                memory.total().saturating_sub(memory.checkpoint)
            }
            _ => memory.total().saturating_add(files),
        };
        (!state.status.dead && (state.is_running() || even_if_idle)).then_some(freed)
    }

    /// Kills the cell to bring its pool back within the bound, if it is still in a run or if
    /// `even_if_idle`.
    pub(crate) fn kill_for_pool(&self, why: String, even_if_idle: bool) {
        let mut state = self.state.lock();
        if !state.status.dead && (state.is_running() || even_if_idle) {
            // Rolling back would leave the new files where they are.
            if state.checkpoint.parked().is_some() && state.usage.has_more_files() {
                self.give_up_checkpoint(&mut state, NoCheckpoint::PoolMemory);
            }
            state.killed_because = Some(why);
            self.kill_locked(&mut state, Some(Limit::Memory));
        }
    }

    /// Measures the cell's files, and kills it if they are past the limit. `just_ended` says that
    /// the last run can still be discarded.
    pub(crate) fn check_disk(&self, just_ended: bool) {
        let mut state = self.state.lock();
        let (leader, checkpoint) = (self.cell.group().leader(), self.checkpoint_process(&state));
        let processes = self.processes(&mut state);
        drop(state);
        let used = processes.and_then(|mut processes| {
            processes.extend(checkpoint?);
            self.cell.disk_usage(&processes)
        });
        let mut state = self.state.lock();
        match used {
            _ if state.status.dead || leader != self.cell.group().leader() => {}
            Err(error) => self.kill_unmeasured(&mut state, error),
            Ok(used) if used > state.terms.limits.disk => {
                self.kill_locked(&mut state, Some(Limit::Disk));
            }
            // Only with namespaces are the files kept in memory.
            Ok(used) if self.cell.isolation() == Isolation::Namespaces => {
                state.usage.files = used;
                self.hold_to_pool(state, just_ended);
            }
            Ok(_) => {}
        }
    }

    pub(crate) fn check_disk_in_background(&self) {
        let start = Instant::now();
        if !self.status().dead {
            self.check_disk(false);
        }
        // Rest for as long as the measurement took, so that a cell with very many files gets at
        // most half of this thread's time.
        self.state.lock().usage.next_disk_check = Some(Instant::now() + start.elapsed());
    }

    /// Kills a cell that cannot be held to its limits, because reading its state has failed.
    pub(super) fn kill_unmeasured(&self, state: &mut State, source: io::Error) {
        let too_many_mappings = source.kind() == io::ErrorKind::OutOfMemory;
        if !state.status.dead && !too_many_mappings {
            state.killed_because = Some(Error::System { step: "measure it", source }.to_string());
        }
        self.kill_locked(state, too_many_mappings.then_some(Limit::Memory));
    }

    /// Takes one request from the cell's gate, which must be readable.
    pub(crate) fn answer_gate(&self) {
        let Some(gate) = self.cell.gate() else { return };
        let Some(request) = gate.receive(&self.cell) else { return };
        let mut state = self.state.lock();
        // A thread that asks again has finished its last request.
        state.forking.retain(|thread| *thread != request.thread);
        match request.kind {
            RequestKind::SharedMemory(bytes) if bytes > state.terms.limits.memory => {
                state.status.refused = Some(Limit::Memory);
                gate.refuse(request);
            }
            RequestKind::SharedMemory(bytes) => {
                let now = state.clock.now();
                drop(state);
                self.sample(false);
                self.meter.lock().announce(request.thread, bytes, now);
                gate.allow(request);
            }
            _ if state.checkpoint.is_pending() => {
                self.answer_for_checkpoint(&mut state, gate, request);
            }
            RequestKind::Park(_) => gate.refuse(request),
            _ => {
                let now = state.clock.now();
                state.admission.push(request, now);
                if let Err(error) = self.admit(&mut state) {
                    self.kill_unmeasured(&mut state, error);
                }
            }
        }
    }

    /// Counts the threads and processes that scripts have started, and answers the requests for
    /// more that can be decided now.
    fn admit(&self, state: &mut State) -> io::Result<TaskCount> {
        let count = TaskCount::of(&self.processes(state)?)?;
        let Some(gate) = self.cell.gate() else { return Ok(count) };
        let times = (state.clock.confirmed(), state.clock.now());
        for (request, refused) in state.admission.decide(gate, count, times, &state.terms.limits) {
            match (refused, request.kind) {
                (Some(_), _) => state.status.refused = refused,
                (None, RequestKind::Thread) => state.threaded = true,
                (None, _) => state.expect_process(request.thread),
            }
        }
        Ok(count)
    }
}
