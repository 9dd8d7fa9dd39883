//! A session for a Rust host: drives the engine on the calling thread.

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use crate::engine::{Answer, CallId, Engine, Event, Job, Ruling, Settings, Verdict};
use crate::{
    Arguments, Error, Mode, Outcome, Policy, Pool, Result, Stream, Tool, ToolError, Value,
};

type OnOutput<'a> = dyn FnMut(Stream, &str) + 'a;

/// A series of runs whose variables persist. Dropping it destroys its cell.
#[derive(Debug)]
pub struct Session {
    engine: Engine,
    tools: Vec<Tool>,
    /// Still set at the next run if `on_output` panicked.
    running: bool,
}

/// A script, and what goes with it into one run. Text converts to one.
#[must_use]
pub struct Script<'a> {
    code: &'a str,
    inputs: Vec<(Value, Value)>,
    on_output: Box<OnOutput<'a>>,
}

impl<'a> Script<'a> {
    /// A script with no inputs.
    pub fn new(code: &'a str) -> Self {
        Self { code, inputs: Vec::new(), on_output: Box::new(|_, _| {}) }
    }

    /// Sets a global variable before the script runs.
    pub fn input(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.inputs.push((name.into(), value.into()));
        self
    }

    /// Receives the output as it is printed.
    pub fn on_output(self, on_output: impl FnMut(Stream, &str) + 'a) -> Self {
        Self { on_output: Box::new(on_output), ..self }
    }
}

impl<'a, Text: AsRef<str> + ?Sized> From<&'a Text> for Script<'a> {
    fn from(code: &'a Text) -> Self {
        Self::new(code.as_ref())
    }
}

impl Session {
    pub(crate) fn open(pool: &Pool, policy: &Policy, tools: Vec<Tool>) -> Result<Self> {
        let staged =
            |tool: &&Tool| policy.rule_for(&tool.spec.name, Mode::Allow).mode() == Mode::Stage;
        if let Some(Tool { spec, .. }) = tools.iter().find(staged) {
            return Err(Error::Policy(format!(
                "the rule for {:?} is \"stage\", and only a Python host can approve proposals",
                spec.name
            )));
        }
        let specs = tools.iter().map(|tool| tool.spec.clone()).collect();
        let engine = Engine::new(pool, policy, Settings::default(), specs)?;
        engine.prepare(Some(&mut || true))?;
        Ok(Self { engine, tools, running: false })
    }

    /// Runs a script to its end, serving its tool calls meanwhile.
    ///
    /// A script that fails is no error here: see [`Outcome::failure`].
    pub fn run<'a>(&mut self, script: impl Into<Script<'a>>) -> Result<Outcome> {
        let Script { code, inputs, mut on_output } = script.into();
        let inputs = Value::Dict(inputs).encode(self.engine.value_limit());
        let inputs =
            inputs.map_err(|error| Error::Usage(format!("the inputs cannot cross: {error}")))?;
        if std::mem::take(&mut self.running) {
            self.engine.abandon();
        }
        self.engine.prepare(Some(&mut || true))?;
        self.engine.start(Job { code: code.to_owned(), inputs, ..Job::default() })?;
        self.running = true;
        loop {
            match self.engine.next(Duration::from_secs(60)) {
                Some(Event::Output(stream, text)) => on_output(stream, &text),
                Some(Event::Call { id, tool, arguments, guarded }) => {
                    let (engine, tool) = (self.engine.clone(), self.tools[tool].clone());
                    if tool.spec.awaitable {
                        let work = move || serve(&engine, id, &tool, &arguments, guarded);
                        if let Err(error) = std::thread::Builder::new().spawn(work) {
                            self.engine.answer(id, Answer::refusal("OSError", error.to_string()));
                        }
                    } else {
                        serve(&engine, id, &tool, &arguments, guarded);
                    }
                }
                // A thread cannot be stopped, so the call runs on.
                Some(Event::Cancel(_)) | None => {}
                Some(Event::Ended) => {
                    self.running = false;
                    return self.engine.finish(Verdict::Accept(None), &mut || true);
                }
            }
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.engine.close();
    }
}

fn serve(engine: &Engine, id: CallId, tool: &Tool, arguments: &[u8], guarded: bool) {
    let Some(arguments) = Arguments::decode(arguments) else {
        return engine.answer(id, Answer::refusal("TypeError", "malformed arguments".into()));
    };
    if guarded {
        let mut named = Vec::new();
        for (position, name) in tool.spec.parameters.iter().enumerate() {
            // A ceiling must not check one of two values while the tool reads the other.
            if position < arguments.positional.len() && arguments.named(name).is_some() {
                let message = format!("{}() got two values for {name}", tool.spec.name);
                return engine.answer(id, Answer::refusal("TypeError", message));
            }
            named.extend(arguments.get(position, name).map(|value| (name.as_str(), value.clone())));
        }
        let named = Value::from_iter(named).encode(u64::MAX).unwrap_or_default();
        if engine.authorize(id, named, String::new()) != Ruling::Allowed
            || !engine.proceed(id, None)
        {
            return;
        }
    }
    let result = panic::catch_unwind(AssertUnwindSafe(|| (tool.function)(&arguments)));
    let answer = match result.unwrap_or_else(|_| Err(ToolError::from("the tool panicked"))) {
        Ok(value) => Answer::Value(value.encode(engine.value_limit())),
        Err(ToolError { type_name, message }) => Answer::error(&type_name, message),
    };
    engine.answer(id, answer);
}
