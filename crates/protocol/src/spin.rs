//! Waits for a peer that usually answers within microseconds.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// Long enough for a sleeping peer to wake and answer, so that both can get back to spinning.
const SPIN: Duration = Duration::from_micros(300);
/// A peer that is never in time costs one spin in this many waits.
const MAX_REST: u32 = 64;

static PARALLEL: LazyLock<bool> =
    LazyLock::new(|| std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1));

/// Polls for a moment before its owner sleeps, for as long as that keeps paying off. Waking a
/// sleeping core costs more than all the rest of a short round trip.
#[derive(Debug)]
pub struct Spinner {
    /// How many waits to sit out now, and how many after the next miss.
    rest: AtomicU32,
    penalty: AtomicU32,
}

impl Default for Spinner {
    fn default() -> Self {
        // With one core, the peer cannot run while we spin.
        let rest = if *PARALLEL { 0 } else { u32::MAX };
        Self { rest: rest.into(), penalty: 0.into() }
    }
}

impl Spinner {
    /// Calls `attempt` until it gives something. `None` means that it is time to sleep.
    pub fn spin<T>(&self, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
        if self.rest.fetch_update(Relaxed, Relaxed, |rest| rest.checked_sub(1)).is_ok() {
            return None;
        }
        let until = Instant::now() + SPIN;
        while Instant::now() < until {
            if let Some(found) = attempt() {
                self.penalty.store(0, Relaxed);
                return Some(found);
            }
            // The peer may be waiting for this very core. If a stranger takes it instead, the time
            // runs out, and that counts as a miss.
            std::thread::yield_now();
        }
        let penalty = self.penalty.load(Relaxed);
        self.rest.store(penalty, Relaxed);
        self.penalty.store((penalty * 2 + 1).min(MAX_REST), Relaxed);
        None
    }
}
