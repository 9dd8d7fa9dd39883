//! A bound on the memory of many sessions together.
//!
//! Cells that are idle and saved go first. After that, new sessions wait near the bound, and past it
//! the largest running script is stopped.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sandcell_backend::{CancelCheck, Error, Result, parse_size, show_size};

use crate::supervisor::Supervisor;

/// What a session takes that is not measured: the template's pages that it and its checkpoint have
/// copied, and the kernel's own records.
const SESSION_OVERHEAD: u64 = 4 << 20;
/// Growth of less than this stops nothing, so that a script which frees memory can always run.
pub(crate) const SLACK: u64 = 1 << 20;
const SMALLEST: u64 = 16 << 20;
/// How long a new session waits for room.
const ADMISSION_TIMEOUT: Duration = Duration::from_secs(10);

/// The most memory that the sessions of one or more pools may use together.
#[derive(Debug)]
pub struct MemoryBound {
    limit: u64,
    used: AtomicU64,
    /// Locked while a script is chosen and stopped, so that two threads do not each stop one.
    cells: Mutex<Vec<Weak<Supervisor>>>,
}

/// What one cell uses of a [`MemoryBound`]. Dropping it gives that back.
#[derive(Debug)]
pub(crate) struct Share {
    bound: Arc<MemoryBound>,
    bytes: u64,
    /// The most that it may use while the pool is past its bound.
    accepted: u64,
}

impl MemoryBound {
    /// A bound of a size such as `"4GiB"`.
    pub fn new(size: &str) -> Result<Arc<Self>> {
        let limit = parse_size(size).filter(|bytes| *bytes >= SMALLEST).ok_or_else(|| {
            let least = show_size(SMALLEST);
            Error::Usage(format!(
                "memory must be a size of at least {least}, such as \"4 GiB\", not {size:?}"
            ))
        })?;
        Ok(Arc::new(Self { limit, used: AtomicU64::new(0), cells: Mutex::default() }))
    }

    /// A share for a cell that replaces one of an open session's, which never has to wait.
    pub(crate) fn share(self: &Arc<Self>) -> Share {
        self.used.fetch_add(SESSION_OVERHEAD, Relaxed);
        Share { bound: self.clone(), bytes: 0, accepted: 0 }
    }

    /// A share for a new session, once a tenth of the bound would still be free for those that are
    /// open. Without `keep_waiting`, it gives `None` rather than wait.
    pub(crate) fn admit(
        self: &Arc<Self>,
        mut keep_waiting: Option<CancelCheck<'_>>,
    ) -> Result<Option<Share>> {
        let (most, give_up) = (self.limit - self.limit / 10, Instant::now() + ADMISSION_TIMEOUT);
        let with_one_more = |used: u64| used.checked_add(SESSION_OVERHEAD).filter(|it| *it <= most);
        while let Err(used) = self.used.fetch_update(Relaxed, Relaxed, with_one_more) {
            let Some(keep_waiting) = &mut keep_waiting else { return Ok(None) };
            if expend_one(&self.cells.lock()) {
                continue;
            }
            if !keep_waiting() {
                return Err(Error::Interrupted);
            }
            if Instant::now() > give_up {
                return Err(Error::Full(format!(
                    "there is no room for another session: those that are open use {} MiB of the \
                     {} that they may use together, and {ADMISSION_TIMEOUT:?} of waiting freed too \
                     little. Close some sessions, or raise Pool(memory=) or `serve --memory`",
                    used >> 20,
                    show_size(self.limit),
                )));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(Some(Share { bound: self.clone(), bytes: 0, accepted: 0 }))
    }

    /// Makes a cell one of those that can be stopped.
    pub(crate) fn enrol(&self, supervisor: &Arc<Supervisor>) {
        let mut cells = self.cells.lock();
        cells.retain(|cell| cell.strong_count() > 0);
        cells.push(Arc::downgrade(supervisor));
    }

    pub(crate) fn is_passed(&self) -> bool {
        self.used.load(Relaxed) > self.limit
    }

    /// Stops the script whose end frees the most: a running one, or that of the cell which `grew`.
    pub(crate) fn stop_largest(&self, grew: &Supervisor) {
        let cells = self.cells.lock();
        while self.is_passed() && expend_one(&cells) {}
        let sized = cells.iter().filter_map(Weak::upgrade).filter_map(|cell| {
            let bytes = cell.freeable_memory(std::ptr::eq(&*cell, grew))?;
            Some((bytes, cell))
        });
        if let Some((_, largest)) = sized.max_by_key(|(bytes, _)| *bytes)
            && self.is_passed()
        {
            let why = format!(
                "Stopped because all sessions together passed their {} of memory, and this was the \
                 largest script running. Work on less data at a time, or try again later.",
                show_size(self.limit)
            );
            largest.kill_for_pool(why, std::ptr::eq(&*largest, grew));
        }
    }
}

/// Destroys the cell that has been expendable for longest. Returns whether there was one.
fn expend_one(cells: &[Weak<Supervisor>]) -> bool {
    let cells = cells.iter().filter_map(Weak::upgrade);
    let dated = cells.filter_map(|cell| Some((cell.expendable_since()?, cell)));
    dated.min_by_key(|(since, _)| *since).inspect(|(_, cell)| cell.expend()).is_some()
}

impl Share {
    pub(crate) fn bound(&self) -> &Arc<MemoryBound> {
        &self.bound
    }

    /// Notes what the cell uses now by itself, and what its checkpoint adds. Returns by how much the
    /// first has grown while the pool has been past its bound.
    pub(crate) fn set(&mut self, own: u64, added: u64) -> u64 {
        let before = std::mem::replace(&mut self.bytes, own.saturating_add(added));
        self.bound.used.fetch_add(self.bytes.wrapping_sub(before), Relaxed);
        self.accepted = if self.bound.is_passed() { self.accepted.min(own) } else { own };
        own - self.accepted
    }

    /// Lets the cell keep what it uses now.
    pub(crate) fn accept(&mut self) {
        self.accepted = self.bytes;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.bound.used.fetch_sub(SESSION_OVERHEAD + self.bytes, Relaxed);
    }
}
