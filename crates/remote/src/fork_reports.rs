//! What a server has said of whether its cell can fork a checkpoint.
//!
//! A cell that has other threads or processes cannot. A server says after a run if the cell is
//! alone. Otherwise the client asks about each checkpoint, and reads the answer when it needs it.

use crate::wire::FromRelay;

#[derive(Debug, Default)]
pub(crate) struct ForkReports {
    /// Whether the last run left the cell alone. It is `None` until a run has begun.
    is_alone: Option<bool>,
    /// How many answers about checkpoints are still to come.
    due: u32,
    /// The last of those answers.
    cannot_fork: bool,
}

impl ForkReports {
    /// Notes that a run begins, and returns whether it is the cell's first.
    pub(crate) fn begin_run(&mut self) -> bool {
        self.is_alone.replace(false).is_none()
    }

    /// Notes that a checkpoint has been ordered, and returns whether to ask the server about it.
    /// An old server cannot be asked.
    pub(crate) fn order_checkpoint(&mut self, can_ask: bool) -> bool {
        if self.is_alone() && !self.is_answer_due() {
            self.cannot_fork = false;
            return false;
        }
        self.due += u32::from(can_ask);
        can_ask
    }

    /// Takes in the message if it is one of these reports, and is expected now.
    pub(crate) fn accept(&mut self, message: &FromRelay) -> bool {
        match *message {
            FromRelay::Alone if self.is_alone == Some(false) => self.is_alone = Some(true),
            FromRelay::CannotFork(answer) if self.is_answer_due() => {
                (self.cannot_fork, self.due) = (answer, self.due - 1);
            }
            _ => return false,
        }
        true
    }

    pub(crate) fn is_alone(&self) -> bool {
        self.is_alone == Some(true)
    }

    pub(crate) fn is_answer_due(&self) -> bool {
        self.due > 0
    }

    pub(crate) fn cannot_fork(&self) -> bool {
        self.cannot_fork
    }
}
