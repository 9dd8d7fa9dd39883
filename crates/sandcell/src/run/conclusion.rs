//! Turns a run that has ended into its outcome.

use sandcell_protocol::{self as protocol, Cause, Fault, MAX_FILES, MAX_NESTING};

use super::output::Capture;
use super::{Run, Stop, TypeCheck};
use crate::{Failure, FailureKind, Limit, Limits, Outcome, PendingCall, State, text};
use sandcell_backend::CancelCheck;
use sandcell_backend::{Cell, End, Exit};

impl Run {
    /// Measures the cell a last time, and gives the outcome without its files.
    pub(crate) fn measure_and_conclude(
        mut self,
        cell: &mut dyn Cell,
        keep_waiting: CancelCheck<'_>,
    ) -> Outcome {
        let vanished = matches!(self.end, Some(End::Died)) && self.stop.is_none();
        let (status, exit) = cell.survey(vanished, keep_waiting);
        (self.status.dead, self.status.breach) = (status.dead, status.breach);
        self.status.gave_up_checkpoint |= status.gave_up_checkpoint;
        self.conclude(exit)
    }

    /// If the script has ended by leaving its journal, a clause that says how.
    pub(crate) fn divergence(&self) -> Option<String> {
        let how = self.replay.as_ref()?.divergence(self.calls.record());
        match (&self.stop, failure(self, None)) {
            (Some(Stop::CannotGoOn(why)), _) => Some(why.clone()),
            (_, None) => Some(how),
            (_, Some(Failure { kind: FailureKind::Script { .. }, message, .. })) => {
                Some(format!("{how}. It ended with {}", text::clip(&message, 500)))
            }
            _ => None,
        }
    }

    /// If a replay has ended at a limit, a clause that says so.
    pub(crate) fn limit_reached(&self) -> Option<String> {
        let FailureKind::Limit(limit) = failure(self, None)?.kind else { return None };
        Some(format!("it does not keep within Limits.{} when it is replayed", limit.name()))
    }

    /// The outcome without its files. `exit` is how the cell ended, if it did.
    pub(crate) fn conclude(self, exit: Option<Exit>) -> Outcome {
        let disconnected = matches!(exit, Some(Exit::Disconnected(_)));
        let failure = self.divergence().map(|why| cannot_go_on(&why)).or(failure(&self, exit));
        let kind = failure.as_ref().map(|failure| &failure.kind);
        let limits = self.context.limits;
        let check = match self.check {
            TypeCheck::Over { took, complete } => Some((took, complete)),
            _ => None,
        };
        let mut notes = Vec::new();
        if let Some((_, false)) = check {
            notes.push(
                "The type check did not finish, so the script ran without being checked.".into(),
            );
        }
        if let Some(limit) = self.status.refused.filter(|it| kind != Some(&FailureKind::Limit(*it)))
        {
            let (name, most) = (limit.name(), limits.show(limit));
            notes.push(format!(
                "Something that the script tried to start or map was refused: Limits.{name} is {most}."
            ));
        }
        if self.status.gave_up_checkpoint && failure.is_none() {
            notes.push(
                "To fit the memory limit, this script ran without a checkpoint to roll back to."
                    .into(),
            );
        }
        let [stdout, stderr] = Capture::finish(self.output, limits.output);
        Outcome {
            notes,
            began: Some(self.began),
            check,
            disconnected: disconnected && kind == Some(&FailureKind::CellLost),
            kept_value: Some((self.context.kept_value, self.token)),
            value: match self.end {
                Some(End::Done(Ok(value))) if failure.is_none() => value,
                _ => Vec::new(),
            },
            failure,
            stdout,
            stderr,
            images: self.images,
            calls: self.calls.into_record(self.duration),
            state: if self.status.dead { State::Lost } else { State::Kept },
            duration: self.duration,
            ..Outcome::default()
        }
    }
}

pub(crate) fn cancelled() -> Failure {
    Failure::plain(FailureKind::Cancelled, "The run was cancelled.".into())
}

pub(crate) fn paused(questions: &[PendingCall]) -> Failure {
    let calls =
        text::calls_to(questions.iter().map(|question| &*question.tool)).unwrap_or_default();
    Failure::plain(
        FailureKind::Paused,
        format!("The script is paused until a person decides on {calls}."),
    )
}

/// `why` is a clause.
pub(crate) fn cannot_pause(why: &str) -> Failure {
    let what = "A call needs a person's approval, and the script cannot wait for it";
    Failure::plain(FailureKind::NotResumable, format!("{what}: {why}."))
}

/// `why` is a clause.
pub(crate) fn cannot_go_on(why: &str) -> Failure {
    Failure::plain(FailureKind::NotResumable, format!("The paused script cannot go on: {why}."))
}

pub(crate) fn disconnected(why: &str) -> Failure {
    let message = format!("The connection to the server was lost during the run ({why}).");
    Failure::plain(FailureKind::CellLost, message)
}

/// Why the run failed, if it did. What the host saw for itself outranks what the cell says.
fn failure(run: &Run, exit: Option<Exit>) -> Option<Failure> {
    let plain = |kind, message: &str| Failure::plain(kind, message.into());
    let fault = match &run.end {
        Some(End::Done(Err(fault))) => Some(fault),
        _ => None,
    };
    let limit = match (run.stop.clone(), run.status.breach, &run.end) {
        (Some(Stop::Cancelled), ..) => {
            return Some(cancelled());
        }
        (Some(Stop::Paused), ..) => return Some(paused(&[])),
        (Some(Stop::CannotGoOn(why)), ..) => return Some(cannot_go_on(&why)),
        (Some(Stop::CannotPause(why)), ..) => return Some(cannot_pause(&why)),
        (_, Some(Limit::Memory), _) if let Some(Exit::Other(why)) = &exit => {
            return Some(plain(FailureKind::Limit(Limit::Memory), &text::clip(why, 300)));
        }
        (_, Some(limit), _) | (Some(Stop::Limit(limit)), ..) => limit,
        (.., Some(End::Violation(protocol::Error::TooLarge))) => Limit::Value,
        (.., Some(End::Violation(error))) => {
            let message = format!("The cell was ended because it broke the protocol: {error}.");
            return Some(plain(FailureKind::CellLost, &message));
        }
        (.., Some(End::Done(Ok(_)))) if !run.status.dead => return None,
        (.., Some(End::Done(Err(fault)))) => match (fault.cause, run.status.refused) {
            (Cause::Memory, _) => Limit::Memory,
            (Cause::Disk, _) => Limit::Disk,
            (Cause::Value, _) => Limit::Value,
            (Cause::Spawn, Some(limit)) => limit,
            // This failure promises that nothing ran, so the host checks that no call was made.
            (Cause::Check, _)
                if matches!(run.check, TypeCheck::Over { .. }) && run.calls.is_empty() =>
            {
                return Some(plain(FailureKind::TypeCheck, &fault.message));
            }
            _ => return Some(raised(fault)),
        },
        _ if matches!(exit, Some(Exit::FileTooLarge)) => Limit::Disk,
        _ => {
            let message = match exit {
                Some(Exit::Disconnected(why)) => return Some(disconnected(&why)),
                Some(Exit::Other(how)) => {
                    format!("The cell ended during the run ({}).", text::clip(&how, 200))
                }
                _ => "The cell ended during the run.".into(),
            };
            return Some(plain(FailureKind::CellLost, &message));
        }
    };
    Some(exceeded(limit, &run.context.limits, fault))
}

fn raised(fault: &Fault) -> Failure {
    let Fault { type_name, message, traceback, .. } = fault.clone();
    let summary =
        if message.is_empty() { type_name.clone() } else { format!("{type_name}: {message}") };
    Failure {
        message: summary,
        kind: FailureKind::Script { type_name, detail: message },
        traceback,
    }
}

pub(crate) fn exceeded(limit: Limit, limits: &Limits, fault: Option<&Fault>) -> Failure {
    let most = limits.show(limit);
    let (what, advice) = match limit {
        Limit::Seconds => (format!("{most} time limit"), String::new()),
        Limit::Memory => (format!("{most} memory limit"), "Work on less data at a time.".into()),
        Limit::Disk => (
            format!("{most} disk limit"),
            format!("It also allows {MAX_FILES} files, in folders {MAX_NESTING} deep."),
        ),
        Limit::Value => (
            format!("{most} limit on values in flight"),
            "Pass or return less at a time, or write large results to out/.".into(),
        ),
        Limit::Processes if limits.processes == 0 => {
            ("limit of 0 processes".into(), "Use threads or a library instead.".into())
        }
        _ => (format!("limit of {most} {}", limit.name()), String::new()),
    };
    let line = fault.and_then(|fault| fault.line.as_ref());
    let place =
        line.map_or(".".into(), |(n, text)| format!(", in line {n}: {}", text::clip(text, 200)));
    let message = format!("Stopped at the {what} (Limits.{}){place}\n{advice}", limit.name());
    Failure {
        kind: FailureKind::Limit(limit),
        message: message.trim_end().into(),
        traceback: fault.map(|fault| fault.traceback.clone()).unwrap_or_default(),
    }
}
