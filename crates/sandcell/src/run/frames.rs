//! What a run makes of all that its cell says. None of it can be trusted.

use std::io::{self, Write};
use std::time::Instant;

use sandcell_protocol::{self as protocol, FromCell, MAX_IMAGE_BYTES, MAX_IMAGES, Outbox, Raised};

use super::calls::Target;
use super::{Run, Step, Stop, TypeCheck, exception};
use crate::{Call, Limit, Mode, Stream, text};
use sandcell_backend::{CellChannel, End, Status};

const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";

impl Run {
    fn interpret(&mut self, message: FromCell, body: Vec<u8>) -> Result<(), protocol::Error> {
        match message {
            FromCell::Call { run, .. } | FromCell::Done { run, .. } if run != self.token => {
                return Err(protocol::Error::Malformed);
            }
            FromCell::Call { .. } | FromCell::Cancel { .. } if self.stop.is_some() => {}
            FromCell::Call { call, tool, .. } => {
                let size = protocol::measure(&body, self.context.limits.value)?;
                self.take_call(call, tool, body, size);
            }
            FromCell::Cancel { call } => self.withdraw(call),
            FromCell::Checked { complete } => {
                if self.check == TypeCheck::UnderWay {
                    self.check = TypeCheck::Over { took: self.elapsed(), complete };
                }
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

    /// Queues a call to a tool, or with no `tool` an HTTP request, unless the policy forbids it.
    fn take_call(&mut self, number: u64, tool: Option<String>, arguments: Vec<u8>, size: u64) {
        let tools = &self.context.tools;
        let (target, name) = match tool.map(|name| (tools.find(&name), name)) {
            None => (Target::Fetch, "fetch".to_owned()),
            Some((Some(index), name)) => (Target::Tool(index), name),
            Some((None, name)) => (Target::Unknown, text::clip(&name, 80)),
        };
        let refusal = self.refusal(target, &name);
        let call = Call {
            is_request: target == Target::Fetch,
            is_own: matches!(target, Target::Tool(index) if tools.is_own(index)),
            ..Call::queued(name, self.elapsed())
        };
        match (self.calls.admit(call, number, target, arguments, size), refusal) {
            (Err(limit), _) => self.halt(Stop::Limit(limit)),
            (Ok(id), Some(refusal)) => self.refuse(id, refusal),
            (Ok(_), None) => {}
        }
    }

    /// Why no call to `target` can go ahead, whatever its arguments are.
    fn refusal(&self, target: Target, name: &str) -> Option<Raised> {
        let forbidden = |message| Some(exception("PermissionError", message));
        let refused = |why| forbidden(format!("The policy refused this call to {name}: {why}."));
        match target {
            Target::Fetch if self.context.allows_network => None,
            Target::Fetch => forbidden("The policy allows no network requests.".into()),
            Target::Unknown => {
                Some(exception("NameError", format!("there is no tool named {name:?} in this run")))
            }
            Target::Tool(index) => match self.context.tools.rule(index).mode() {
                Mode::Allow | Mode::Stage => None,
                Mode::Ask if self.context.has_approver => None,
                Mode::Ask => refused("it needs a person's approval, and there is no one to ask"),
                _ => refused("this session may not use that tool"),
            },
        }
    }

    fn pass_on(&mut self, stream: Stream, text: String) {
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
