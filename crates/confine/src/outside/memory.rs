//! Measures the memory that a cell uses beyond its template.

use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use super::Group;
use super::procfs::{self, Process, field};
use super::vfork::{self, Lender};
use crate::is_gvisor;

/// How long a mapping that the gate allowed may take to appear.
const SETTLING: Duration = Duration::from_millis(250);
/// How long a thread that has called `vfork` may wait for a core, before it waits for its child.
const LENDING: Duration = Duration::from_secs(1);
/// An exact count takes milliseconds, so it is reused for this many times as long as it took.
const REUSE: u32 = 8;

/// One cell's memory: resident and swapped pages of its own, page tables, and shared mappings.
#[derive(Debug)]
pub struct MemoryMeter {
    group: Group,
    /// What the first process held as a spare, nearly all of it shared with the template.
    baseline: u64,
    /// The shared mappings that were allowed and have not been seen yet: thread, time and size.
    announced: Vec<(u32, Instant, u64)>,
    /// The size of each shared mapping, by inode. A mapping counts in full, because its pages
    /// stay in memory even when no page table lists them.
    shared: HashMap<u64, u64>,
    /// Without a gate, mappings come unannounced.
    gated: bool,
    /// The last proportional count: when it expires, the rough count at the time, and the count
    /// itself.
    proportional: Option<(Instant, u64, u64)>,
    /// The last count of what a checkpoint alone holds: its folder in procfs, when the count
    /// expires, and the count itself.
    unshared: Option<(String, Instant, u64)>,
    /// Since when the cell has been past its limit, unless a running thread has lent its memory.
    doubted_since: Option<Instant>,
}

/// What a cell uses, in bytes.
#[derive(Debug, Clone, Copy, Default)]
pub struct MemoryUse {
    /// What it would use without its checkpoint.
    pub own: u64,
    /// What the checkpoint adds: the pages that the cell has since changed or freed.
    pub added_by_checkpoint: u64,
    /// What the checkpoint would use if it took over.
    pub checkpoint: u64,
}

impl MemoryUse {
    /// All that counts against a limit.
    pub fn total(self) -> u64 {
        self.own.saturating_add(self.added_by_checkpoint)
    }
}

/// How exact a measurement must be.
#[derive(Debug, Clone, Copy)]
pub struct Precision {
    /// The limit that the result is held to.
    pub limit: u64,
    /// A result at or below this may be an overestimate.
    pub rough_below: u64,
    /// Whether it may miss pages that forks have stopped sharing since the last measurement.
    pub quick: bool,
}

impl MemoryMeter {
    /// Takes what a spare cell holds now as the baseline.
    pub fn new(group: Group, gated: bool) -> io::Result<Self> {
        let baseline = procfs::inspect(group.leader())?.map_or(0, |(_, status)| private(&status));
        let (announced, shared, proportional, unshared, doubted_since) = Default::default();
        Ok(Self {
            group,
            baseline,
            announced,
            shared,
            gated,
            proportional,
            unshared,
            doubted_since,
        })
    }

    /// Notes that `thread` is about to map this much shared memory. Call [`measure`](Self::measure)
    /// first, because this forgets the thread's previous announcement: a mapping that was not found
    /// by then has already been unmapped.
    pub fn announce(&mut self, thread: u32, bytes: u64, now: Instant) {
        self.announced.retain(|(other, ..)| *other != thread);
        self.announced.push((thread, now, bytes));
    }

    /// Measures a cell's processes and its checkpoint. `now` is by the clock that
    /// [`announce`](Self::announce) is given, which must stand still while the cell cannot run.
    pub fn measure(
        &mut self,
        pids: &[i32],
        checkpoint: Option<i32>,
        precision: Precision,
        now: Instant,
    ) -> io::Result<MemoryUse> {
        let mut living = Vec::new();
        for pid in pids {
            match procfs::inspect(*pid)? {
                Some(process) => living.push(process),
                // gVisor lists no thread of a process whose first has ended, so the rest would run
                // unmeasured. The signal does not alter the status of one that is ending anyway.
                None if is_gvisor() => self.group.kill_one(*pid),
                None => {}
            }
        }
        let has_forks = living.len() > 1;
        let checkpoint = checkpoint.map(procfs::inspect).transpose()?.flatten();
        let beyond_template = |bytes: u64| bytes.saturating_sub(self.baseline);
        let own = beyond_template(living.iter().map(|(_, status)| private(status)).sum());
        let size = checkpoint.as_ref().map_or(0, |(_, status)| beyond_template(private(status)));
        living.extend(checkpoint.clone());
        let own = own.saturating_add(self.measure_shared(&living, now)?);

        // Forks share pages, which this counts once for each.
        let mut used = MemoryUse { own, added_by_checkpoint: size, checkpoint: size };
        if used.total() <= precision.rough_below {
            self.doubted_since = None;
            return Ok(used);
        }
        if let Some(checkpoint) = &checkpoint {
            let unshared = self.unshared(checkpoint, precision.quick)?;
            used.added_by_checkpoint = unshared.clamp(size.saturating_sub(own), size);
        }
        // gVisor's rough count takes in the pages of mapped files too.
        if has_forks || is_gvisor() {
            let total = self.proportional(&living, own.saturating_add(size), precision, now)?;
            used.own = own.min(total.saturating_sub(used.added_by_checkpoint));
        }
        Ok(used)
    }

    /// The memory that no other process shares with this one.
    fn unshared(&mut self, (folder, status): &Process, quick: bool) -> io::Result<u64> {
        match self.unshared.as_ref().filter(|(counted, ..)| counted == folder) {
            Some((_, until, bytes)) if quick || Instant::now() < *until => return Ok(*bytes),
            None if quick => return Ok(0),
            _ => {}
        }
        let start = Instant::now();
        let rollup = procfs::read(&format!("{folder}/smaps_rollup"))?;
        let bytes = sum(&rollup, &["Private_Dirty:", "SwapPss:"]) + sum(status, &["VmPTE:"]);
        self.unshared = Some((folder.clone(), Instant::now() + start.elapsed() * REUSE, bytes));
        Ok(bytes)
    }

    /// Counts each page that the `living` share only once. For a while, the growth of the `rough`
    /// count is added to the last result.
    fn proportional(
        &mut self,
        living: &[Process],
        rough: u64,
        how: Precision,
        now: Instant,
    ) -> io::Result<u64> {
        if let Some((until, was_rough, was_exact)) = self.proportional
            && let estimate = was_exact.saturating_add(rough.saturating_sub(was_rough))
            && estimate <= how.limit
            && (how.quick || Instant::now() < until)
        {
            return Ok(estimate);
        }
        let start = Instant::now();
        let shared = self.shared_bytes();
        let mut exact = proportional(living, Lender::Waiting)?.saturating_add(shared);
        if exact > how.limit {
            // Read again, since a fork that ends between two readings has its share counted twice.
            let is_early = now < *self.doubted_since.get_or_insert(now) + LENDING;
            let lender = if is_early { Lender::WaitingOrRunning } else { Lender::Waiting };
            exact = proportional(living, lender)?.saturating_add(shared);
        } else {
            self.doubted_since = None;
        }
        self.proportional = Some((Instant::now() + start.elapsed() * REUSE, rough, exact));
        Ok(exact)
    }

    fn shared_bytes(&self) -> u64 {
        self.shared.values().fold(0, |sum, bytes| sum.saturating_add(*bytes))
    }

    fn measure_shared(&mut self, living: &[Process], now: Instant) -> io::Result<u64> {
        // Under gVisor the filter allows no such mapping.
        if is_gvisor() || self.gated && self.announced.is_empty() && self.shared.is_empty() {
            return Ok(0);
        }
        let mut mapped = HashMap::<u64, u64>::new();
        for (folder, _) in living {
            let maps = procfs::read(&format!("{folder}/maps"))?;
            for mapping in
                procfs::deleted_mappings(&maps).filter(|mapping| mapping.path == "/dev/zero")
            {
                let extent = mapped.entry(mapping.inode).or_default();
                *extent = mapping.extent.max(*extent);
            }
        }
        self.shared.retain(|inode, _| mapped.contains_key(inode));
        let mut fresh: Vec<_> =
            mapped.into_iter().filter(|(inode, _)| !self.shared.contains_key(inode)).collect();
        fresh.sort_by_key(|(_, extent)| std::cmp::Reverse(*extent));
        self.announced.sort_by_key(|(.., bytes)| *bytes);
        for (inode, extent) in fresh {
            // The cell may have unmapped a part already, so each takes the largest size announced.
            let announced = self.announced.pop().map_or(0, |(.., bytes)| bytes);
            self.shared.insert(inode, extent.max(announced));
        }
        self.announced.retain(|(_, when, _)| now < *when + SETTLING);
        Ok(self.shared_bytes())
    }
}

/// Tells a cell, which cannot read `/proc`, that it may use `room` more bytes.
///
/// Linux ignores `RLIMIT_RSS`, so that carries the number. It is the `RLIMIT_DATA` that the cell
/// would have to set itself, for an allocation to fail before the cell is killed.
pub fn tell_room(pid: i32, room: u64) -> io::Result<()> {
    let Some((_, status)) = procfs::inspect(pid)? else { return Ok(()) };
    // New pages need page tables too, which count against the cell and not against `RLIMIT_DATA`.
    let current = Some(sum(&status, &["VmData:"]).saturating_add(room - room / 256));
    let limit = Rlimit { current, maximum: getrlimit(Resource::Rss).maximum };
    let pid = Pid::from_raw(pid).ok_or(io::ErrorKind::NotFound)?;
    Ok(prlimit(Some(pid), Resource::Rss, limit).map(drop)?)
}

/// The memory of the `living`, in which what a child has borrowed counts only for its parent.
fn proportional(living: &[Process], lender: Lender) -> io::Result<u64> {
    vfork::owners(living, lender)?.into_iter().try_fold(0_u64, |total, (folder, status)| {
        if is_gvisor() {
            // It does not say which pages forks share, so those count once for each. A line break
            // in the name of a mapped file can add a false line, which must not wrap the sum round.
            let mappings = procfs::read(&format!("{folder}/smaps"))?;
            let sizes = mappings.lines().filter_map(|line| field(line, "Anonymous:"));
            return Ok(sizes.map(|kib| kib.saturating_mul(1024)).fold(total, u64::saturating_add));
        }
        let rollup = procfs::read(&format!("{folder}/smaps_rollup"))?;
        Ok(total + sum(&rollup, &["Pss_Anon:", "SwapPss:"]) + sum(status, &["VmPTE:"]))
    })
}

/// The sum of some fields that count KiB, in bytes.
fn sum(text: &str, names: &[&str]) -> u64 {
    names.iter().filter_map(|name| field(text, name)).sum::<u64>() << 10
}

fn private(status: &str) -> u64 {
    let resident = field(status, "RssAnon:").or_else(|| field(status, "VmRSS:"));
    let kib = [resident, field(status, "VmSwap:"), field(status, "VmPTE:")];
    kib.into_iter().flatten().sum::<u64>() << 10
}
