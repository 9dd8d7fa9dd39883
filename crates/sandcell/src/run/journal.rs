//! What a run that may pause writes down, so that another process can replay it.
//!
//! The first attempt keeps its journal in memory, and stores it only if it pauses. A resumed run has
//! a stored journal that a later process could replay, so it must write each call there *before*
//! the call runs. A call that was begun and never closed is then `unknown`, and is not tried again.

use std::time::Duration;

use sandcell_protocol::{ChunkHash, Raised, chunk_hash};
use serde::{Deserialize, Serialize};

use crate::{Call, CallOutcome, Error, Interval, Result};

/// The most bytes of inputs, results and tape that a paused run may have.
pub(crate) const MAX_JOURNAL: usize = 64 << 20;

/// What tells a call from others: a hash of its tool, which a request lacks, and of its arguments.
pub(crate) type Key = ChunkHash;

pub(super) fn key(tool: Option<&str>, arguments: &[u8]) -> Key {
    let tool = tool.map(|name| chunk_hash(name.as_bytes())).unwrap_or_default();
    chunk_hash([tool, chunk_hash(arguments)].as_flattened())
}

/// A journal is a series of these, in postcard's encoding. It is part of the store's format, so
/// variants and fields must keep their order. An `index` is a call's place in its run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Event {
    /// More of the cell's readings of clocks and random numbers, which only a cell interprets.
    Tape(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The script made its next call. One of sandcell's own that changes nothing has no key, and is
    /// simply made again.
    Made { name: String, is_request: bool, key: Option<Key>, start: Duration },
    /// The call may have begun to run.
    Begun { index: usize },
    /// The call is over.
    Closed { index: usize, ending: Ending, reply: Option<Reply> },
    /// The call became this proposal, which waits for the end of the run.
    Staged(StagedCall),
    /// The call has waited since `since` for the answer to the question with this id.
    Asked { index: usize, question: String, since: Duration },
    /// So many bytes of standard output and standard error have been passed on.
    Printed([u64; 2]),
}

/// What the record of a run says of a call's end.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Ending {
    outcome: String,
    error: Option<String>,
    duration: Duration,
    approval: Option<(Duration, Duration)>,
    status: Option<u16>,
}

/// What the script was sent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub raised: Option<Raised>,
    #[serde(with = "serde_bytes")]
    pub body: Vec<u8>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct StagedCall {
    pub id: String,
    pub tool: String,
    #[serde(with = "serde_bytes")]
    pub arguments: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub sent: Vec<u8>,
    pub fingerprint: String,
}

#[derive(Debug, Default)]
pub(crate) struct Journal {
    /// The events that the store lacks, encoded.
    unwritten: Vec<u8>,
    /// The bytes of all of it, with the run's inputs.
    size: usize,
}

impl Journal {
    /// One that goes on after `size` bytes.
    pub(crate) fn after(size: usize) -> Self {
        Self { unwritten: Vec::new(), size }
    }

    /// Past the limit, only that calls have begun is kept, so that none of them can be run again.
    pub(super) fn add(&mut self, event: &Event) {
        if !self.is_too_large() || matches!(event, Event::Made { .. } | Event::Begun { .. }) {
            self.add_always(event);
        }
    }

    pub(super) fn add_always(&mut self, event: &Event) {
        let before = self.unwritten.len();
        postcard::to_io(event, &mut self.unwritten).expect("an event has only plain data");
        self.size += self.unwritten.len() - before;
    }

    pub(super) fn is_too_large(&self) -> bool {
        self.size > MAX_JOURNAL
    }

    pub(super) fn take_unwritten(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.unwritten)
    }
}

/// The events in a stored journal.
pub(crate) fn events(mut bytes: &[u8]) -> impl Iterator<Item = Result<Event>> {
    std::iter::from_fn(move || {
        let read = (!bytes.is_empty()).then(|| postcard::take_from_bytes(bytes))?;
        bytes = read.as_ref().map_or(&[], |(_, rest)| rest);
        Some(read.map(|(event, _)| event).map_err(|_| damaged()))
    })
}

pub(crate) fn damaged() -> Error {
    Error::Store("the journal of the paused run is damaged; run a new script to cancel it".into())
}

impl Ending {
    pub(super) fn of(call: &Call) -> Self {
        Self {
            outcome: call.outcome.name().into(),
            error: call.error.clone(),
            duration: call.duration,
            approval: call.approval.map(|it| (it.start, it.duration)),
            status: call.status,
        }
    }

    pub(super) fn apply_to(self, call: &mut Call) {
        call.outcome = self.outcome.parse().unwrap_or(CallOutcome::Unknown);
        call.approval = self.approval.map(|(start, duration)| Interval { start, duration });
        (call.error, call.duration, call.status) = (self.error, self.duration, self.status);
    }
}
