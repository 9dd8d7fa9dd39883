//! The states of a session.
//!
//! ```text
//! Idle ─start─▶ Running ─the script ends─▶ Ending ─────────────────────────────────────▶ Idle
//!                                             └─▶ Verifying ─the verdict─▶ Ending ───────┘
//! ```
//!
//! `Closed` can follow any of them. The cell belongs to whichever state the session is in, so no
//! state can have a run without a cell, or two runs.

use std::sync::Arc;
use std::time::Instant;

use sandcell_store::{HeldConversation, ProposalRecord};

use super::Verification;
use super::conversation::Moment;
use super::saving::{Saved, Schedule};
use super::transaction::Transaction;
use crate::run::Run;
use crate::{Error, Outcome, Result, State};
use sandcell_backend::Cell;
use sandcell_backend::files::{Ledger, Uploads};

#[derive(Debug)]
pub(super) enum Phase {
    /// Between runs. There is no cell before the first run, or after the last one lost it.
    Idle(Option<SessionCell>),
    /// The script is running, or has ended with steps still to hand out.
    Running(SessionCell, Box<Run>, Verification),
    /// A thread is measuring, recording or rolling back the run. It has taken the cell out of the
    /// lock, so that a late answer from an event loop does not wait for that work.
    Ending {
        cancelled: bool,
    },
    /// The run has succeeded, and waits for the driver's verdict.
    Verifying(SessionCell, Box<Transaction>),
    Closed,
}

/// Whether the host knows that the session's variables were lost.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Loss {
    None,
    /// The next outcome must tell of it.
    Unreported,
    /// The last outcome told of it. If nobody read that outcome, it must be told again.
    Reported,
}

#[derive(Debug)]
pub(super) struct SessionState {
    pub phase: Phase,
    /// What `out/` held after the last accepted run.
    pub ledger: Ledger,
    pub uploads: Uploads,
    pub saved: Saved,
    pub schedule: Schedule,
    /// What a conversation has yet to write to its store.
    pub unwritten: Option<Moment>,
    /// Whether a run may start at any moment, so that the pool must not take the cell.
    pub is_prepared: bool,
    pub held: Option<Arc<HeldConversation>>,
    /// The questions of the conversation's paused run, if it has one.
    pub questions: Option<Vec<ProposalRecord>>,
    pub loss: Loss,
    /// Whether the session has ever had a cell.
    pub has_begun: bool,
    /// What the next outcome must tell of, from before its run.
    pub notes: Vec<String>,
}

impl SessionState {
    pub(super) fn new(phase: Phase) -> Self {
        let (ledger, uploads, saved, schedule, notes) = Default::default();
        let (unwritten, is_prepared, has_begun) = (None, false, false);
        let loss = Loss::None;
        Self {
            phase,
            ledger,
            uploads,
            saved,
            schedule,
            unwritten,
            is_prepared,
            held: None,
            questions: None,
            loss,
            has_begun,
            notes,
        }
    }

    /// Notes that the cell has gone between runs, so that the next will have only what was saved.
    pub(super) fn lose_cell(&mut self) {
        if self.saved.go_back() {
            self.loss = Loss::Unreported;
        }
    }

    /// The place of an idle session's cell.
    pub(super) fn idle(&mut self) -> Result<&mut Option<SessionCell>> {
        match &mut self.phase {
            Phase::Idle(cell) => Ok(cell),
            Phase::Closed => Err(session_closed()),
            _ => Err(Error::Usage("the session is in a run".into())),
        }
    }

    /// Takes the cell of a session that has been prepared.
    pub(super) fn take_cell(&mut self) -> Result<SessionCell> {
        self.idle()?.take().ok_or_else(|| Error::Usage("the session has no cell".into()))
    }

    /// Whether the driver has given up on the run that is being ended.
    pub(super) fn is_unwanted(&self) -> bool {
        matches!(self.phase, Phase::Ending { cancelled: true } | Phase::Closed)
    }

    /// Has `outcome` tell of an earlier loss, and of all else that the host has not heard of.
    /// Returns the notes that were waiting for it.
    pub(super) fn add_news(&mut self, outcome: &mut Outcome) -> Vec<String> {
        outcome.notes.extend_from_slice(&self.notes);
        if self.loss == Loss::Unreported {
            outcome.own_state = Some(std::mem::replace(&mut outcome.state, State::Lost));
            outcome.notes.push(match &self.saved.loss {
                Some(loss) => format!("Before this script, the session had lost its cell. {loss}"),
                None => "Earlier variables had been lost before this script began.".into(),
            });
        }
        self.loss = if outcome.state == State::Lost { Loss::Reported } else { Loss::None };
        std::mem::take(&mut self.notes)
    }

    /// Notes that nobody will read the last outcome, after which the variables may be `lost`.
    /// The next one tells its `news`.
    pub(super) fn outcome_was_not_read(&mut self, lost: bool, news: Vec<String>) {
        self.notes.splice(..0, news);
        if lost || self.loss == Loss::Reported {
            self.loss = Loss::Unreported;
        }
    }
}

pub(super) fn session_closed() -> Error {
    Error::Usage("the session is closed".into())
}

/// A session's cell, and what the session remembers of it.
#[derive(Debug)]
pub(super) struct SessionCell {
    pub cell: Box<dyn Cell>,
    pub runs: u64,
    /// Whether the pool may destroy it to make room.
    pub is_expendable: bool,
    /// Whether the host discarded the cell's last run, which the cell hears with its next.
    pub discarded_last_run: bool,
    /// What the model has been told of the mounts that are out of date.
    pub mount_warnings: Vec<String>,
}

impl SessionCell {
    pub(super) fn new(cell: Box<dyn Cell>) -> Self {
        Self {
            cell,
            runs: 0,
            is_expendable: false,
            discarded_last_run: false,
            mount_warnings: Vec::new(),
        }
    }

    /// Keeps the pool from taking it. Returns `false` if that would take waiting, and it may not.
    pub(super) fn reclaim(&mut self, may_wait: bool) -> bool {
        self.is_expendable = self.is_expendable && !self.cell.reclaim(may_wait);
        !self.is_expendable
    }

    /// Lets the cell run until `deadline`. Returns whether its last run was discarded.
    pub(super) fn begin(&mut self, deadline: Instant) -> bool {
        self.runs += 1;
        self.cell.begin(deadline);
        std::mem::take(&mut self.discarded_last_run)
    }
}
