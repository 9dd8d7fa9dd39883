//! What a run makes of all that its cell says. None of it can be trusted.

use std::io::{self, Write};
use std::time::Instant;

use sandcell_protocol::{
    self as protocol, FromCell, MAX_IMAGE_BYTES, MAX_IMAGES, Outbox, Progress, Raised, Skipped,
};

use super::calls::{Place, Target};
use super::journal::{self, Event};
use super::rules::{NO_APPROVER, not_approved};
use super::{Run, Step, Stop, TypeCheck, exception};
use crate::{Call, Limit, Mode, Stream, policy, text};
use sandcell_backend::{CellChannel, End, Status};

const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";

/// A call as it comes from the cell.
#[derive(Debug)]
pub(super) struct Arrival {
    pub number: u64,
    /// `None` for an HTTP request.
    pub tool: Option<String>,
    pub arguments: Vec<u8>,
    pub size: u64,
    /// Its place in the record, if it was first made before a pause.
    pub index: Option<usize>,
}

impl Run {
    fn interpret(&mut self, message: FromCell, body: Vec<u8>) -> Result<(), protocol::Error> {
        match message {
            FromCell::Call { run, .. } | FromCell::Done { run, .. } if run != self.token => {
                return Err(protocol::Error::Malformed);
            }
            FromCell::Call { .. } | FromCell::Cancel { .. } if self.stop.is_some() => {}
            FromCell::Call { call, tool, .. } => {
                let size = protocol::measure(&body, self.context.limits.value)?;
                let arrival = Arrival { number: call, tool, arguments: body, size, index: None };
                self.note_activity();
                if self.replay.is_some() && !self.is_harmless(arrival.tool.as_deref()) {
                    self.replay_call(arrival);
                } else {
                    self.take_call(arrival);
                }
            }
            FromCell::Cancel { call } => self.withdraw(call),
            FromCell::Checked { complete } => {
                if self.check == TypeCheck::UnderWay {
                    self.check = TypeCheck::Over { took: self.elapsed(), complete };
                }
            }
            FromCell::Tape if self.pausing.journal.is_some() => self.note(|_| Event::Tape(body)),
            FromCell::Idle if self.pausing.journal.is_some() => self.note_idle(),
            FromCell::TapeCoversFiles => self.pausing.tape_covers_files = true,
            FromCell::Snapshot(Progress::Skipped(Skipped { name, why, .. })) => {
                let (name, why) = (text::clip(&name, 100), text::clip(&why, 200));
                self.pausing.obstacle.get_or_insert(format!(
                    "it uses `{name}`, which cannot be saved ({why}); make that again in the script \
                     itself"
                ));
            }
            FromCell::Snapshot(_) | FromCell::Tape | FromCell::Idle => {
                return Err(protocol::Error::Malformed);
            }
            FromCell::Image => {
                let fits = self.images.len() < MAX_IMAGES && body.len() <= MAX_IMAGE_BYTES;
                if !(fits && body.starts_with(PNG_SIGNATURE)) {
                    return Err(protocol::Error::Malformed);
                }
                self.images.push(body);
            }
            FromCell::Done { fault: Some(fault), .. } => self.end(End::Done(Err(fault))),
            FromCell::Done { fault: None, .. } => {
                protocol::measure(&body, self.context.limits.value)?;
                self.end(End::Done(Ok(body)));
            }
        }
        Ok(())
    }

    /// Whether it is one of sandcell's own tools that change nothing, which no journal keeps.
    fn is_harmless(&self, tool: Option<&str>) -> bool {
        let tools = &self.context.tools;
        tool.and_then(|name| tools.find(name))
            .is_some_and(|it| tools.is_own(it) && !tools.is_guarded(it))
    }

    /// Queues a call, unless the policy forbids it or a person has said no to it.
    pub(super) fn take_call(&mut self, arrival: Arrival) {
        let Arrival { number, tool, arguments, size, index } = arrival;
        let is_journaled = self.pausing.journal.is_some() && !self.is_harmless(tool.as_deref());
        let key = is_journaled.then(|| journal::key(tool.as_deref(), &arguments));
        let tools = &self.context.tools;
        let (target, name) = match tool.map(|name| (tools.find(&name), name)) {
            None => (Target::Fetch, "fetch".to_owned()),
            Some((Some(index), name)) => (Target::Tool(index), name),
            Some((None, name)) => (Target::Unknown, text::clip(&name, 80)),
        };
        let index = index.or_else(|| self.pausing.harmless.get_mut(&name)?.pop_front());
        let decision = index.and_then(|index| self.pausing.answers.remove(&index));
        let refusal = match &decision {
            Some(decision) if !decision.approved => Some(not_approved()),
            _ => self.refusal(target, &name),
        };
        let place = index.map(Place::Earlier).unwrap_or_else(|| {
            Place::New(Call {
                is_request: target == Target::Fetch,
                is_own: matches!(target, Target::Tool(index) if tools.is_own(index)),
                ..Call::queued(name, self.elapsed())
            })
        });
        let id = match self.calls.admit(place, number, target, arguments, size) {
            Ok(id) => id,
            Err(limit) => return self.halt(Stop::Limit(limit)),
        };
        if index.is_none() {
            self.note(|run| {
                let call = &run.calls.record()[run.calls.index(id)];
                Event::Made {
                    name: call.tool.clone(),
                    is_request: call.is_request,
                    key,
                    start: call.start,
                }
            });
        }
        if let Some((open, _)) = self.calls.open(id) {
            open.approved = decision.map(|decision| decision.arguments);
        }
        refusal.into_iter().for_each(|refusal| self.refuse(id, refusal));
    }

    /// Why no call to `target` can go ahead, whatever its arguments are.
    fn refusal(&self, target: Target, name: &str) -> Option<Raised> {
        let forbidden = |message| Some(exception("PermissionError", message));
        match target {
            Target::Fetch if self.context.allows_network => None,
            Target::Fetch => forbidden("The policy allows no network requests.".into()),
            Target::Unknown => {
                Some(exception("NameError", format!("there is no tool named {name:?} in this run")))
            }
            Target::Tool(index) => match self.context.tools.rule(index).mode() {
                Mode::Allow | Mode::Stage => None,
                Mode::Ask if self.context.has_approver || self.pausing.is_resumed => None,
                Mode::Ask => forbidden(policy::refusal(name, NO_APPROVER)),
                _ => forbidden(policy::refusal(name, "this session may not use that tool")),
            },
        }
    }

    fn pass_on(&mut self, stream: Stream, text: String) {
        let text = self.not_yet_passed_on(stream, text);
        if !text.is_empty() {
            self.pending.push_back(Step::Output(stream, text));
        }
    }
}

impl CellChannel for Run {
    fn flush(&mut self, channel: &mut dyn Write) -> io::Result<()> {
        self.outbox.flush(channel).map(|()| self.unsent.clear())
    }

    fn receive(&mut self, message: FromCell, body: Vec<u8>) {
        if let Err(error) = self.interpret(message, body) {
            self.end(End::Violation(error));
        }
    }

    fn print(&mut self, stream: Stream, bytes: &[u8]) {
        let text = self.output[stream as usize].push(bytes);
        self.pass_on(stream, text);
    }

    fn time_out(&mut self) {
        self.stop.get_or_insert(Stop::Limit(Limit::Seconds));
    }

    fn is_driver_idle(&self) -> bool {
        self.pending.is_empty() && !self.calls.any_open()
    }

    fn take_interruption(&mut self) -> bool {
        std::mem::take(&mut self.must_interrupt)
    }

    fn end(&mut self, end: End) {
        self.end.get_or_insert(end);
    }

    fn take_deadline(&mut self) -> Option<Option<Instant>> {
        self.deadline.take_change()
    }

    fn ending(&self) -> Option<&End> {
        self.end.as_ref()
    }

    fn close(&mut self, status: Status) -> Outbox {
        (self.status, self.duration) = (status, self.elapsed());
        if status.timed_out {
            self.time_out();
        }
        for stream in [Stream::Stdout, Stream::Stderr] {
            let rest = self.output[stream as usize].end();
            self.pass_on(stream, rest);
        }
        std::mem::take(&mut self.outbox)
    }
}
