//! The driver for a Rust host. It answers the engine's steps on the calling thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::options::Approver;
use super::{Engine, Job, SessionOptions, Setup, ToolStyle, Verification};
use crate::run::{Answer, CallStep, Step, ToolCall, Verdict};
use crate::tools::{ToolOrigin, ToolSpec};
use crate::{
    Arguments, Error, Mode, Outcome, Pool, Result, Snapshot, Stream, Task, Tool, ToolError, Value,
};

type OnOutput<'a> = dyn FnMut(Stream, &str) + 'a;
type Verify<'a> = dyn FnOnce(&Outcome) -> Result<(), String> + 'a;

/// A series of runs whose variables persist. Dropping it saves its conversation, if it has one, and
/// gives up its cell.
#[derive(Debug)]
pub struct Session {
    pub(crate) engine: Engine,
    options: SessionOptions,
    /// Still set at the next run if `on_output` or `verify` panicked.
    running: bool,
}

/// A script, and what goes with it into one run. Text converts to one.
#[must_use]
pub struct Script<'a> {
    pub(crate) code: &'a str,
    pub(crate) inputs: Vec<(Value, Value)>,
    pub(crate) tools: Vec<Tool>,
    pub(crate) on_output: Box<OnOutput<'a>>,
    pub(crate) verify: Option<Box<Verify<'a>>>,
    /// The name of the check, for the store.
    pub(crate) verifier: &'static str,
    pub(crate) verification: Verification,
    pub(crate) reply: Option<String>,
    pub(crate) task: Option<Task>,
}

/// A call under an `ask` rule, which waits for the approver's word.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PendingCall {
    /// The host's name for the tool.
    pub tool: String,
    /// A dict of all of its arguments, by parameter name.
    pub arguments: Value,
    /// Its id as a question, once its run has paused.
    pub id: Option<String>,
    encoded: Vec<u8>,
}

impl PendingCall {
    pub(super) fn new(id: Option<String>, tool: String, arguments: &[u8]) -> Self {
        let (encoded, arguments) = (arguments.to_vec(), Value::decode(arguments, u64::MAX));
        Self { tool, arguments: arguments.unwrap_or_default(), id, encoded }
    }

    /// [`arguments`](Self::arguments) as they are stored, for a host with a decoder of its own.
    pub fn encoded_arguments(&self) -> &[u8] {
        &self.encoded
    }
}

impl<'a> Script<'a> {
    /// A script with no inputs.
    pub fn new(code: &'a str) -> Self {
        Self {
            code,
            inputs: Vec::new(),
            tools: Vec::new(),
            on_output: Box::new(|_, _| {}),
            verify: None,
            verifier: "",
            verification: Verification::Never,
            reply: None,
            task: None,
        }
    }

    /// Sets a global variable before the script runs.
    pub fn input(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.inputs.push((name.into(), value.into()));
        self
    }

    /// Adds tools for this run alone.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// Receives the output as it is printed.
    pub fn on_output(self, on_output: impl FnMut(Stream, &str) + 'a) -> Self {
        Self { on_output: Box::new(on_output), ..self }
    }

    /// Sees what a successful script would release, and may reject it with a reason for the model.
    pub fn verify(self, verify: impl FnOnce(&Outcome) -> Result<(), String> + 'a) -> Self {
        let verifier = std::any::type_name_of_val(&verify);
        Self {
            verify: Some(Box::new(verify)),
            verifier,
            verification: Verification::Always,
            ..self
        }
    }

    /// Drafts an answer for the user, which is in [`Outcome::reply`] only if the run is accepted.
    pub fn reply(self, reply: impl Into<String>) -> Self {
        Self { reply: Some(reply.into()), ..self }
    }

    /// Makes the run part of an agent's task.
    pub fn task(self, task: &Task) -> Self {
        Self { task: Some(task.clone()), ..self }
    }
}

impl<'a, Text: AsRef<str> + ?Sized> From<&'a Text> for Script<'a> {
    fn from(code: &'a Text) -> Self {
        Self::new(code.as_ref())
    }
}

impl Session {
    pub(super) fn open(pool: &Pool, options: &SessionOptions) -> Result<Self> {
        let setup = Setup {
            tools: specs(&options.tools, options.setup.spec.tool_style),
            has_approver: options.approver.is_some(),
            ..options.setup.clone()
        };
        let engine = Engine::new(pool, setup)?;
        let session = Self { engine, options: options.clone(), running: false };
        session.engine.prepare(Some(&mut || true))?;
        Ok(session)
    }

    /// Lets scripts read `content` as `uploads/NAME`, in the place of any earlier upload of that name.
    pub fn add_file(&mut self, name: &str, content: &[u8]) -> Result<()> {
        self.engine.add_file(name, (content, content.len() as u64), &mut || true)
    }

    /// Saves the variables, `out/`, the uploads and what the budget has spent.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        self.engine.snapshot(&mut || true)
    }

    /// As dropping it, but tells whether its conversation was saved.
    pub fn close(self) -> Result<()> {
        self.engine.save_and_close(&mut || true)
    }

    /// Runs a script to its end, serving its tool calls meanwhile.
    ///
    /// A script that fails is no error here: see [`Outcome::failure`].
    pub fn run<'a>(&mut self, script: impl Into<Script<'a>>) -> Result<Outcome> {
        self.drive(script.into(), |engine, job| engine.start(job).map(|()| None))
    }

    /// The calls that its conversation's paused run waits for.
    pub fn questions(&self) -> Vec<PendingCall> {
        self.engine.questions()
    }

    /// Goes on with that run. `answers` has the yes or no of `by` for the ids of questions, on top
    /// of those in the review queue. Of `script`, only the tools and the callbacks are used.
    pub fn resume(
        &mut self,
        answers: &[(String, bool)],
        by: &str,
        script: Script<'_>,
    ) -> Result<Outcome> {
        self.drive(script, |engine, job| engine.resume(job, answers, Some(by)))
    }

    fn drive(
        &mut self,
        script: Script<'_>,
        start: impl FnOnce(&Engine, Job) -> Result<Option<Outcome>>,
    ) -> Result<Outcome> {
        let Script {
            code,
            inputs,
            tools,
            mut on_output,
            mut verify,
            verifier,
            verification,
            reply,
            task,
        } = script;
        let inputs = Value::Dict(inputs).encode(self.engine.value_limit());
        let inputs =
            inputs.map_err(|error| Error::Usage(format!("the inputs cannot cross: {error}")))?;
        if std::mem::take(&mut self.running) {
            self.engine.abandon();
        }
        self.engine.prepare(Some(&mut || true))?;
        let job = Job {
            code: code.to_owned(),
            inputs,
            tools: specs(&tools, self.options.setup.spec.tool_style),
            type_check: self.options.setup.spec.type_check,
            verification,
            reply,
            task,
            ..Job::default()
        };
        if let Some(outcome) = start(&self.engine, job)? {
            return Ok(outcome);
        }
        self.running = true;
        let session_tools = &self.options.tools;
        let tool_of = |call: &ToolCall| match session_tools.get(call.tool) {
            Some(tool) => tool.clone(),
            None => tools[call.tool - session_tools.len()].clone(),
        };
        loop {
            match self.engine.next(Duration::from_secs(60), &mut || true)? {
                Some(Step::Output(stream, text)) => on_output(stream, &text),
                Some(Step::Bind(call, mode)) => {
                    let (tool, approver) = (tool_of(&call), self.options.approver.clone());
                    if self.engine.answer(call.id, bind(&tool, &call, mode)) {
                        self.serve(tool, call, move |engine, tool, call| {
                            while let Some(step) = engine.next_for(call.id) {
                                match step {
                                    CallStep::Ask(shown) => {
                                        ask(engine, tool, call, &shown, approver.as_deref())
                                    }
                                    CallStep::Invoke => invoke(engine, tool, call),
                                }
                            }
                        });
                    }
                }
                Some(Step::Invoke(call)) => self.serve(tool_of(&call), call, invoke),
                // A thread cannot be stopped, so the call runs on.
                Some(Step::Cancel(_)) | None => {}
                Some(Step::Verify(run, candidate)) => {
                    self.engine.name_verifier(verifier.into(), None);
                    let objection = verify.take().and_then(|verify| verify(&candidate).err());
                    self.engine
                        .answer_verify(run, objection.map_or(Verdict::Accept, Verdict::Reject));
                }
                Some(Step::Done(outcome)) => {
                    self.running = false;
                    return Ok(*outcome);
                }
            }
        }
    }

    /// Serves a call: on a thread if the script awaits the tool, so that gathered calls overlap.
    fn serve(
        &self,
        tool: Tool,
        call: ToolCall,
        work: impl FnOnce(&Engine, &Tool, &ToolCall) + Send + 'static,
    ) {
        let id = call.id;
        if !is_awaited(&tool.spec, self.options.setup.spec.tool_style) {
            return work(&self.engine, &tool, &call);
        }
        if let Err(raised) = self.engine.spawn(move |engine| work(&engine, &tool, &call)) {
            self.engine.answer(id, Answer::Refused(raised));
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.engine.close();
    }
}

fn is_awaited(tool: &ToolSpec, style: ToolStyle) -> bool {
    match style {
        ToolStyle::Async | ToolStyle::Blocking if tool.origin == ToolOrigin::Host => {
            style == ToolStyle::Async
        }
        _ => tool.awaitable,
    }
}

pub(crate) fn specs(tools: &[Tool], style: ToolStyle) -> Vec<ToolSpec> {
    let spec =
        |Tool { spec, .. }: &Tool| ToolSpec { awaitable: is_awaited(spec, style), ..spec.clone() };
    tools.iter().map(spec).collect()
}

fn bind(tool: &Tool, call: &ToolCall, mode: Mode) -> Answer {
    let arguments = Arguments::decode(&call.arguments).ok_or_else(|| "malformed arguments".into());
    // A ceiling reads only the parameters that it names, but a person must see every argument.
    let named = arguments.and_then(|arguments| match mode {
        Mode::Allow => tool.declared_arguments(&arguments),
        _ => tool.bind(&arguments),
    });
    match named.and_then(|named| named.encode(u64::MAX).map_err(|error| error.to_string())) {
        Ok(arguments) => Answer::Bound { arguments, fingerprint: tool.fingerprint() },
        Err(why) => Answer::refusal("TypeError", why),
    }
}

fn ask(engine: &Engine, tool: &Tool, call: &ToolCall, shown: &[u8], approver: Option<&Approver>) {
    let pending = PendingCall::new(None, tool.spec.name.clone(), shown);
    let answer =
        catch_unwind(AssertUnwindSafe(|| approver.map_or(Some(false), |ask| ask(&pending))));
    engine.answer(call.id, answer.unwrap_or(Some(false)).map_or(Answer::Later, Answer::Decided));
}

fn invoke(engine: &Engine, tool: &Tool, call: &ToolCall) {
    let run = |arguments| catch_unwind(AssertUnwindSafe(|| (tool.function)(&arguments)));
    let answer = match Arguments::decode(&call.arguments).map(run) {
        None => Answer::refusal("TypeError", "malformed arguments".into()),
        Some(Ok(Ok(value))) => Answer::Returned(value.encode(engine.value_limit())),
        Some(Ok(Err(ToolError { type_name, message }))) => Answer::error(&type_name, message),
        Some(Err(_)) => Answer::error("RuntimeError", "the tool panicked".into()),
    };
    engine.answer(call.id, answer);
}
