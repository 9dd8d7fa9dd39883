//! Decides whether a cell may have another thread or process.
//!
//! The kernel's count lags both ways: a start that was allowed is not in it at once, and a thread
//! that was joined stays in it for a moment. So a request near the limit waits for it to settle.

use std::time::{Duration, Instant};

use sandcell_confine::outside::{Census, Gate, Request, Wish};

use crate::{Limit, Limits};

const SETTLING: Duration = Duration::from_millis(40);

#[derive(Debug, Default)]
pub(super) struct Admission {
    waiting: Vec<(Request, Instant)>,
    allowed: Vec<(Request, Instant)>,
}

impl Admission {
    pub(super) fn push(&mut self, request: Request) {
        // A thread that asks again has finished its last start, which the count therefore has.
        self.allowed.retain(|(earlier, _)| earlier.thread != request.thread);
        self.waiting.push((request, Instant::now()));
    }

    /// Answers the requests that can be answered now. Before the cell learns an answer, `note`
    /// is told of it, with the limit if it is a refusal.
    pub(super) fn decide(
        &mut self,
        gate: &Gate,
        (census, taken): (Census, Instant),
        limits: &Limits,
        mut note: impl FnMut(Wish, Option<Limit>),
    ) {
        self.allowed.retain(|(_, when)| taken.duration_since(*when) < SETTLING);
        self.waiting.retain(|&(request, since)| {
            let (alive, most, limit) = match request.wish {
                Wish::Thread => (census.threads, limits.threads, Limit::Threads),
                _ => (census.processes, limits.processes, Limit::Processes),
            };
            let starting = self.allowed.iter().filter(|(other, _)| other.wish == request.wish);
            if alive + (starting.count() as u32) < most {
                note(request.wish, None);
                self.allowed.push((request, Instant::now()));
                gate.allow(request);
            } else if most == 0 || (alive >= most && since.elapsed() > SETTLING) {
                note(request.wish, Some(limit));
                gate.refuse(request);
            } else {
                return true;
            }
            false
        });
    }
}
