//! The engine's rules, against a fake cell and a fake clock. Each test plays the driver.

mod calls;
mod endings;
mod fake;

use std::sync::Arc;
use std::time::Duration;

use super::{Engine, Job, Setup};
use crate::engine::{Answer, CallId, CallStep, RunId, Step, ToolCall};
use crate::tools::ToolSpec;
use crate::{Limit, Outcome, Policy, Pool, Rule, Value};
use fake::{Act, Fake};

/// The time limit of every run here, in seconds.
const LIMIT: u64 = 10;

struct Rig {
    engine: Engine,
    fake: Fake,
}

/// A session with an approver and one tool, `pay(cents)`, under `rule`.
fn setup(rule: Rule) -> Setup {
    let policy = Policy::builder().rule("pay", rule).limit(Limit::Seconds, LIMIT).build().unwrap();
    let pay =
        ToolSpec { name: "pay".into(), parameters: vec!["cents".into()], ..Default::default() };
    Setup { policy, tools: vec![pay], has_approver: true, ..Setup::default() }
}

impl Rig {
    fn new(setup: Setup) -> Self {
        let fake = Fake::new();
        let pool = Pool::with_backend(Box::new(fake.clone()), Vec::new());
        pool.sources().never_ask_for_versions();
        Self { engine: Engine::with_clock(&pool, setup, Arc::new(fake.clone())).unwrap(), fake }
    }

    fn start(&self, job: Job, script: impl IntoIterator<Item = Act>) {
        self.engine.prepare(Some(&mut || true)).unwrap();
        self.engine.start(job).unwrap();
        self.then(script);
    }

    /// Adds to what the script does.
    fn then(&self, script: impl IntoIterator<Item = Act>) {
        self.fake.0.lock().script.extend(script);
    }

    /// The next step other than `Cancel`.
    #[track_caller]
    fn step(&self) -> Step {
        let next = || self.engine.next(Duration::from_millis(5), &mut || true).unwrap();
        let mut steps = std::iter::repeat_with(next).take(100).flatten();
        steps.find(|step| !matches!(step, Step::Cancel(_))).expect("the engine has a step")
    }

    /// Takes a `Bind` step, and answers it with the amount that the script passed.
    #[track_caller]
    fn bind(&self) -> CallId {
        let Step::Bind(call, _) = self.step() else { panic!("the step is not Bind") };
        self.engine.answer(call.id, bound(&call));
        call.id
    }

    /// Takes a bound call's `Ask` step, and gives what the person is shown.
    #[track_caller]
    fn ask(&self, id: CallId) -> Value {
        let Some(CallStep::Ask(shown)) = self.engine.next_for(id) else { panic!("it is not Ask") };
        Value::decode(&shown, u64::MAX).unwrap()
    }

    /// Answers a call's `Ask` step, and runs its tool if the engine says so. Returns whether it did.
    fn decide(&self, id: CallId, approved: bool) -> bool {
        self.engine.answer(id, Answer::Decided(approved));
        let invoked = matches!(self.engine.next_for(id), Some(CallStep::Invoke));
        self.engine.answer(id, returned());
        invoked
    }

    #[track_caller]
    fn verify(&self) -> (RunId, Outcome) {
        let Step::Verify(run, outcome) = self.step() else { panic!("the step is not Verify") };
        (run, *outcome)
    }

    #[track_caller]
    fn done(&self) -> Outcome {
        let Step::Done(outcome) = self.step() else { panic!("the step is not Done") };
        *outcome
    }

    /// Has the script succeed now, and gives the outcome.
    #[track_caller]
    fn finish(&self) -> Outcome {
        self.then([Act::Succeed]);
        self.done()
    }

    /// What the engine has done to the cell since this was last asked.
    fn log(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.fake.0.lock().log)
    }
}

fn bound(call: &ToolCall) -> Answer {
    let sent = crate::Arguments::decode(&call.arguments).unwrap();
    let arguments = Value::from_iter([("cents", sent.positional[0].clone())]);
    Answer::Bound { arguments: arguments.encode(u64::MAX).unwrap(), fingerprint: String::new() }
}

fn returned() -> Answer {
    Answer::Returned(Value::None.encode(u64::MAX))
}

fn call_outcomes(outcome: &Outcome) -> Vec<&'static str> {
    outcome.calls.iter().map(|call| call.outcome.name()).collect()
}
