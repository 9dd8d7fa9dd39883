//! How much a session may use.

use std::str::FromStr;

use bytesize::{ByteSize, GB, GIB, KB, KIB, MB, MIB, TB, TIB};

use crate::{Error, spelling};

const YEAR: f64 = 365.0 * 24.0 * 3600.0;
// These two are beyond any machine, yet small enough that sums of limits cannot overflow.
const MOST_BYTES: u64 = 1024 * TIB;
const MOST_TASKS: u64 = 1 << 22;

/// How much a session may use. Start from `Limits::default()` and set fields.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Limits {
    /// Wall time of a run, in seconds; 60 by default. Time spent waiting for a person is not counted,
    /// nor on this machine the time for which a busy or suspended host holds the script up.
    pub seconds: f64,
    /// Memory that the session uses, in bytes; 1 GiB by default. Neither the template's memory nor
    /// what tools use in the host is counted.
    pub memory: u64,
    /// Everything the session writes, in bytes; 1 GiB by default. Mounts are not counted.
    pub disk: u64,
    /// One value crossing the boundary, and all that the cell has in flight, in bytes; 256 MiB by
    /// default. It does not bound the sum over a run.
    pub value: u64,
    /// Printed text kept per run, in bytes; 10 MiB by default. It does not stop a run: the head and
    /// tail are kept and the rest is counted.
    pub output: u64,
    /// Tool calls and HTTP requests per run; 10,000 by default. For a bound across runs, see
    /// `Rule::with_max_calls`.
    pub calls: u32,
    /// Tool calls in flight; 64 by default. It does not stop a run: more calls wait their turn.
    pub concurrency: u32,
    /// Threads alive at once; 64 by default. The cell's main thread is not counted.
    pub threads: u32,
    /// Processes alive at once; 0 by default. The cell itself is not counted.
    pub processes: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            seconds: 60.0,
            memory: GIB,
            disk: GIB,
            value: 256 * MIB,
            output: 10 * MIB,
            calls: 10_000,
            concurrency: 64,
            threads: 64,
            processes: 0,
        }
    }
}

/// One field of [`Limits`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// [`Limits::seconds`]
    Seconds,
    /// [`Limits::memory`]
    Memory,
    /// [`Limits::disk`]
    Disk,
    /// [`Limits::value`]
    Value,
    /// [`Limits::output`]
    Output,
    /// [`Limits::calls`]
    Calls,
    /// [`Limits::concurrency`]
    Concurrency,
    /// [`Limits::threads`]
    Threads,
    /// [`Limits::processes`]
    Processes,
}

impl Limit {
    /// Every limit, in the order of the fields.
    pub const ALL: [Self; 9] = [
        Self::Seconds,
        Self::Memory,
        Self::Disk,
        Self::Value,
        Self::Output,
        Self::Calls,
        Self::Concurrency,
        Self::Threads,
        Self::Processes,
    ];

    /// The field's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Seconds => "seconds",
            Self::Memory => "memory",
            Self::Disk => "disk",
            Self::Value => "value",
            Self::Output => "output",
            Self::Calls => "calls",
            Self::Concurrency => "concurrency",
            Self::Threads => "threads",
            Self::Processes => "processes",
        }
    }
}

impl FromStr for Limit {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        spelling::choose("limit", name, &Self::ALL, Self::name)
    }
}

impl Limits {
    /// One limit as a person reads it: "30 s", "256 MiB", "64".
    pub fn show(&self, limit: Limit) -> String {
        let number = self.get(limit);
        match limit {
            Limit::Seconds => format!("{number} s"),
            Limit::Memory | Limit::Disk | Limit::Value | Limit::Output => show_size(number as u64),
            _ => number.to_string(),
        }
    }

    /// One limit as a number. It is exact for every valid limit, since all are below 2^53.
    pub fn get(&self, limit: Limit) -> f64 {
        match limit {
            Limit::Seconds => self.seconds,
            Limit::Memory => self.memory as f64,
            Limit::Disk => self.disk as f64,
            Limit::Value => self.value as f64,
            Limit::Output => self.output as f64,
            Limit::Calls => self.calls.into(),
            Limit::Concurrency => self.concurrency.into(),
            Limit::Threads => self.threads.into(),
            Limit::Processes => self.processes.into(),
        }
    }
}

/// Sets one limit from its text, or says what is wrong with the text. Every limit enters a policy
/// through here, so this is the one place that validates them.
pub fn set_limit(limits: &mut Limits, limit: Limit, text: &str) -> Result<(), String> {
    let text = text.trim();
    let wrong = |right: &str| format!("limits.{} must be {right}, not {text:?}", limit.name());
    let size = |least: u64, most: u64| {
        let bytes = parse_size(text);
        bytes.filter(|bytes| (least..=most).contains(bytes)).ok_or_else(|| {
            let (least, most) = (show_size(least), show_size(most));
            wrong(&format!("a size from {least} to {most}, such as \"512 MiB\""))
        })
    };
    let count = |least: u64, most: u64| {
        (text.parse::<u32>().ok())
            .filter(|&count| (least..=most).contains(&count.into()))
            .ok_or_else(|| wrong(&format!("a whole number from {least} to {most}")))
    };
    match limit {
        Limit::Seconds => {
            limits.seconds = (text.parse().ok())
                .filter(|&seconds| seconds > 0.0 && seconds <= YEAR)
                .ok_or_else(|| wrong("a number above 0 and at most 31536000 (a year)"))?;
        }
        Limit::Memory => limits.memory = size(1, MOST_BYTES)?,
        Limit::Disk => limits.disk = size(1, MOST_BYTES)?,
        Limit::Value => limits.value = size(KIB, 2 * GIB)?,
        Limit::Output => limits.output = size(0, MOST_BYTES)?,
        Limit::Calls => limits.calls = count(0, u32::MAX.into())?,
        Limit::Concurrency => limits.concurrency = count(1, MOST_TASKS)?,
        Limit::Threads => limits.threads = count(0, MOST_TASKS)?,
        Limit::Processes => limits.processes = count(0, MOST_TASKS)?,
    }
    Ok(())
}

/// The bytes in a size such as `"512 MiB"`.
pub fn parse_size(text: &str) -> Option<u64> {
    text.trim().parse::<ByteSize>().ok().map(|size| size.as_u64())
}

/// A size as a person reads it. It is never rounded, so two different limits never read the same.
pub fn show_size(bytes: u64) -> String {
    let units = [TIB, TB, GIB, GB, MIB, MB, KIB, KB];
    let names = ["TiB", "TB", "GiB", "GB", "MiB", "MB", "KiB", "kB"];
    match units.into_iter().zip(names).find(|&(unit, _)| bytes > 0 && bytes.is_multiple_of(unit)) {
        Some((unit, name)) => format!("{} {name}", bytes / unit),
        None => format!("{bytes} B"),
    }
}
