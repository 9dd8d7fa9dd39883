//! Counts, in Prometheus's text format. Anyone may read them, so they name no key.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::Shared;

const BUCKETS: [f64; 10] = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0, 600.0, f64::INFINITY];
/// How many ended runs wait to be taken, since it may be that nobody takes them.
const MAX_ENDED: usize = 8192;

/// A run that has ended.
#[derive(Debug)]
pub struct Ended {
    /// Its session's number, as in the log.
    pub session: u64,
    /// The name of the session's key.
    pub key: String,
    /// When it ended.
    pub at: SystemTime,
    /// How long it took.
    pub time: Duration,
}

#[derive(Debug, Default)]
pub(crate) struct Metrics {
    pub opened: AtomicU64,
    pub uploaded: AtomicU64,
    pub ended: Mutex<Vec<Ended>>,
    refusals: Mutex<BTreeMap<&'static str, u64>>,
    /// How many runs took at most each bucket's time, and the seconds of all.
    runs: Mutex<([u64; BUCKETS.len()], f64)>,
}

impl Metrics {
    pub(crate) fn refused(&self, reason: &'static str) {
        *self.refusals.lock().entry(reason).or_default() += 1;
    }

    pub(crate) fn ran(&self, session: u64, key: &str, time: Duration) {
        let ((counts, sum), seconds) = (&mut *self.runs.lock(), time.as_secs_f64());
        counts.iter_mut().zip(BUCKETS).for_each(|(n, most)| *n += u64::from(seconds <= most));
        *sum += seconds;
        let mut ended = self.ended.lock();
        if ended.len() < MAX_ENDED {
            ended.push(Ended { session, key: key.into(), at: SystemTime::now(), time });
        }
    }
}

pub(crate) fn render(server: &Shared) -> String {
    let Metrics { opened, uploaded, refusals, runs, .. } = &server.metrics;
    let one = |value: &dyn Display| vec![format!(" {value}")];
    let refusals = refusals.lock().clone().into_iter();
    let refusals = refusals.map(|(reason, n)| format!("{{reason=\"{reason}\"}} {n}")).collect();
    let (counts, sum) = *runs.lock();
    let bucket = |(most, n): (&f64, u64)| {
        format!("_bucket{{le=\"{}\"}} {n}", most.to_string().replace("inf", "+Inf"))
    };
    let totals = [format!("_sum {sum}"), format!("_count {}", counts[BUCKETS.len() - 1])];
    let runs = BUCKETS.iter().zip(counts).map(bucket).chain(totals).collect();
    let families = [
        ("sessions", "gauge", "Sessions that are open.", one(&server.sessions())),
        ("sessions_max", "gauge", "The most sessions at once.", one(&server.capacity)),
        ("sessions_queued", "gauge", "Clients that wait for room.", one(&server.queued())),
        ("sessions_total", "counter", "Sessions that got a cell.", one(&opened.load(Relaxed))),
        ("refusals_total", "counter", "Clients that were turned away.", refusals),
        ("run_seconds", "histogram", "The wall time of runs.", runs),
        ("templates", "gauge", "Templates, one a key in use.", one(&server.tenants.pools().len())),
        ("cache_bytes", "gauge", "What mounts count for in the cache.", one(&server.cache.used())),
        (
            "uploaded_bytes_total",
            "counter",
            "Mounted files received.",
            one(&uploaded.load(Relaxed)),
        ),
        (
            "draining",
            "gauge",
            "1 while shutting down.",
            one(&u8::from(server.draining.load(Relaxed))),
        ),
    ];
    let mut text = String::new();
    for (name, kind, help, samples) in families {
        text += &format!("# HELP sandcell_{name} {help}\n# TYPE sandcell_{name} {kind}\n");
        text.extend(samples.iter().map(|sample| format!("sandcell_{name}{sample}\n")));
    }
    text
}
