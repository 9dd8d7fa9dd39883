//! A session's engine, and the steps that it hands out.

use std::path::PathBuf;
use std::time::Duration;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use sandcell::engine::{
    self, Answer, CallStep, Job, Polled, RunId, Setup, Step, ToolCall, Verdict, Verification,
};
use sandcell::{Error, Mode, SessionSpec, Stream};
use sandcell_protocol::Raised;

use crate::codec::{self, Failure};
use crate::error::{detached, interruptibly, raise};
use crate::outcome::{File, Outcome, Question, question};
use crate::policy::{Budget, Policy};
use crate::pool::Pool;
use crate::proposals::DocumentSet;
use crate::skills::ResultShapes;
use crate::snapshot::Snapshot;
use crate::store::Store;
use crate::tasks::Task;
use crate::timeline::TimedCall;
use crate::tools::{Spec, specs};

/// An exception whose `args` weigh more crosses with its message alone.
const MAX_EXCEPTION_ARGS: u64 = 64 << 10;

#[pyclass(frozen)]
pub(crate) struct Engine(pub(crate) engine::Engine);

#[pymethods]
impl Engine {
    /// `spec` is a `SessionSpec` in JSON, so that these bindings name none of its options. Documents
    /// come apart from it, since they carry what has been read of their files.
    #[new]
    #[expect(clippy::too_many_arguments, reason = "they are the fields of a `Setup`")]
    fn new(
        pool: &Pool,
        spec: &str,
        documents: &DocumentSet,
        policy: &Policy,
        tools: Vec<Spec>,
        budget: Option<&Budget>,
        has_approver: bool,
        store: Option<&Store>,
        restore: Option<&Snapshot>,
    ) -> PyResult<Self> {
        let spec: SessionSpec =
            serde_json::from_str(spec).map_err(|why| raise(Error::Usage(why.to_string())))?;
        let setup = Setup {
            spec: spec.documents(documents.0.clone()),
            policy: policy.0.clone(),
            tools: specs(tools),
            budget: budget.map(|budget| budget.0.clone()),
            has_approver,
            store: store.map(|store| store.0.clone()),
            restore: restore.map(|snapshot| snapshot.0.clone()),
        };
        engine::Engine::new(&pool.0, setup).map(Self).map_err(raise)
    }

    fn tell_shapes(&self, shapes: &ResultShapes) {
        self.0.tell_shapes(&shapes.0);
    }

    fn budget(&self) -> Budget {
        Budget(self.0.budget().clone())
    }

    fn fileno(&self) -> i64 {
        self.0.descriptor()
    }

    fn is_checkpointing(&self) -> bool {
        self.0.is_checkpointing()
    }

    fn prepare_quickly(&self) -> PyResult<bool> {
        self.0.prepare(None).map_err(raise)
    }

    fn prepare(&self, py: Python<'_>) -> PyResult<()> {
        interruptibly(py, |keep_waiting| self.0.prepare(Some(keep_waiting))).map(drop)
    }

    #[expect(clippy::too_many_arguments, reason = "they are the fields of a `Job`")]
    fn start(
        &self,
        py: Python<'_>,
        code: String,
        inputs: Option<&Bound<'_, PyAny>>,
        tools: Vec<Spec>,
        type_check: bool,
        task: Option<PyRef<'_, Task>>,
        verification: &str,
        reply: Option<String>,
        reply_tool: Option<String>,
    ) -> PyResult<()> {
        let inputs =
            inputs.map(|inputs| codec::encode(inputs, self.0.value_limit())).transpose()?;
        let (inputs, tools) = (inputs.unwrap_or_default(), specs(tools));
        let verification = verification_named(verification);
        let task = task.map(|task| task.0.clone());
        let size = inputs.len() + code.len();
        let job = Job { code, inputs, tools, type_check, task, verification, reply, reply_tool };
        match self.0.is_paused() {
            true => py.detach(|| self.0.start(job)),
            false => detached_if_large(py, size, || self.0.start(job)),
        }
        .map_err(raise)
    }

    fn is_paused(&self) -> bool {
        self.0.is_paused()
    }

    fn questions(&self) -> Vec<Question> {
        self.0.questions().iter().map(question).collect()
    }

    fn resume(
        &self,
        py: Python<'_>,
        answers: Vec<(String, bool)>,
        by: Option<&str>,
        tools: Vec<Spec>,
        verification: &str,
        reply_tool: Option<String>,
    ) -> PyResult<Option<Outcome>> {
        let (tools, verification) = (specs(tools), verification_named(verification));
        let job = Job { tools, verification, reply_tool, ..Job::default() };
        Ok(detached(py, || self.0.resume(job, &answers, by))?.map(Outcome))
    }

    fn poll<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        match self.0.poll() {
            Polled::Step(step) => self.convert(py, step).map(Some),
            Polled::Waiting => Ok(None),
            Polled::WouldBlock => Ok(Some(py.Ellipsis().into_bound(py))),
        }
    }

    fn next<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        // A signal that another thread took does not end the wait, so the wait is kept short.
        const TIMEOUT: Duration = Duration::from_millis(100);
        loop {
            match interruptibly(py, |keep_waiting| self.0.next(TIMEOUT, keep_waiting))? {
                Some(step) => return self.convert(py, step),
                None => py.check_signals()?,
            }
        }
    }

    fn wait(&self, py: Python<'_>) {
        py.detach(|| self.0.wait(Duration::from_secs(1)));
    }

    fn name_verifier(&self, name: String, sha256: Option<String>) {
        self.0.name_verifier(name, sha256);
    }

    fn answer_verify(&self, run: u64, objection: Option<String>) {
        self.0.answer_verify(RunId(run), objection.map_or(Verdict::Accept, Verdict::Reject));
    }

    fn cancel(&self) {
        self.0.cancel();
    }

    fn abandon(&self, py: Python<'_>) -> Option<Outcome> {
        py.detach(|| self.0.abandon()).map(Outcome)
    }

    fn closes_quickly(&self) -> bool {
        self.0.closes_quickly()
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        interruptibly(py, |keep_waiting| self.0.save_and_close(keep_waiting))
    }

    fn snapshot(&self, py: Python<'_>) -> PyResult<Snapshot> {
        interruptibly(py, |keep_waiting| self.0.snapshot(keep_waiting)).map(Snapshot)
    }

    fn add_bytes(&self, py: Python<'_>, name: &str, content: &[u8]) -> PyResult<()> {
        let content = (content, content.len() as u64);
        interruptibly(py, |keep_waiting| self.0.add_file(name, content, keep_waiting))
    }

    fn add_path(&self, py: Python<'_>, name: &str, path: PathBuf) -> PyResult<()> {
        interruptibly(py, |keep_waiting| self.0.add_file_at(name, &path, keep_waiting))
    }

    fn uploads(&self) -> Vec<(String, File)> {
        self.0.uploads().into_iter().map(|(name, file)| (name, File(file))).collect()
    }
}

impl Engine {
    fn convert<'py>(&self, py: Python<'py>, step: Step) -> PyResult<Bound<'py, PyAny>> {
        let call = |mode: Option<Mode>, call| {
            let (must_bind, needs_yes) = (mode.is_some(), mode == Some(Mode::Ask));
            Call { engine: self.0.clone(), must_bind, needs_yes, call }.into_bound_py_any(py)
        };
        match step {
            Step::Output(Stream::Stdout, text) => ("stdout", text).into_bound_py_any(py),
            Step::Output(Stream::Stderr, text) => ("stderr", text).into_bound_py_any(py),
            Step::Bind(it, mode) => call(Some(mode), it),
            Step::Invoke(it) => call(None, it),
            Step::Cancel(id) => ("cancel", id.0).into_bound_py_any(py),
            Step::Verify(run, candidate) => {
                ("verify", run.0, Outcome(*candidate)).into_bound_py_any(py)
            }
            Step::Done(outcome) => Outcome(*outcome).into_bound_py_any(py),
        }
    }
}

fn verification_named(name: &str) -> Verification {
    match name {
        "never" => Verification::Never,
        "if_releasing" => Verification::IfReleasing,
        _ => Verification::Always,
    }
}

impl Drop for Engine {
    /// A tool that never returns holds its call, which must not keep the cell alive.
    fn drop(&mut self) {
        // Saving takes a while, and the garbage collector may be running on an event loop.
        let (engine, thread) = (self.0.clone(), std::thread::Builder::new());
        if !(self.0.must_save() && thread.spawn(move || engine.close()).is_ok()) {
            self.0.close();
        }
    }
}

/// Does `work` on `size` bytes. Taking the GIL back can take milliseconds, so short work keeps it.
fn detached_if_large<T: Send>(py: Python<'_>, size: usize, work: impl FnOnce() -> T + Send) -> T {
    if size < 1 << 20 { work() } else { py.detach(work) }
}

/// A tool call, with a method for each answer.
#[pyclass(frozen)]
pub(crate) struct Call {
    engine: engine::Engine,
    #[pyo3(get)]
    must_bind: bool,
    needs_yes: bool,
    call: ToolCall,
}

#[pymethods]
impl Call {
    #[getter]
    fn id(&self) -> u64 {
        self.call.id.0
    }

    #[getter]
    fn tool(&self) -> usize {
        self.call.tool
    }

    fn is_quick_to_decode(&self) -> bool {
        codec::is_quick_to_decode(&self.call.arguments)
    }

    fn arguments<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        codec::decode(py, &self.call.arguments)
    }

    /// Whether its tool is invoked only once a person has approved.
    fn needs_yes(&self) -> bool {
        self.needs_yes
    }

    fn unique(&self) -> Vec<String> {
        self.engine.unique_arguments(self.call.id)
    }

    fn approved_instead_of(&self, arguments: &Bound<'_, PyAny>) -> PyResult<Option<Vec<u8>>> {
        let encode = || codec::encode(arguments, self.engine.value_limit());
        Ok(self.engine.approved_instead_of(self.call.id, encode)?)
    }

    fn bound(&self, arguments: &Bound<'_, PyAny>, fingerprint: String) -> PyResult<bool> {
        let py = arguments.py();
        let arguments = codec::encode(arguments, self.engine.value_limit())?;
        let (size, answer) = (arguments.len(), Answer::Bound { arguments, fingerprint });
        Ok(detached_if_large(py, size, || self.engine.answer(self.call.id, answer)))
    }

    fn next_step(&self, py: Python<'_>) -> Option<&'static str> {
        py.detach(|| self.engine.next_for(self.call.id)).map(|step| match step {
            CallStep::Ask(_) => "ask",
            CallStep::Invoke => "invoke",
        })
    }

    /// `None` puts the call off.
    fn decided(&self, approved: Option<bool>) {
        self.answer(approved.map_or(Answer::Later, Answer::Decided));
    }

    fn returned(&self, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.answer(Answer::Returned(match codec::encode(value, self.engine.value_limit()) {
            Ok(encoded) => Ok(encoded),
            Err(Failure::Limit(error)) => Err(error),
            Err(Failure::Python(error)) => return Err(error),
        }));
        Ok(())
    }

    fn raised(&self, name: String, base: String, message: String, arguments: &Bound<'_, PyAny>) {
        let arguments = codec::encode(arguments, MAX_EXCEPTION_ARGS).unwrap_or_default();
        self.answer(Answer::Raised(Raised { name, base, message }, arguments));
    }

    fn refused(&self, name: &str, message: String) {
        self.answer(Answer::refusal(name, message));
    }

    fn cancelled(&self) {
        self.answer(Answer::Cancelled);
    }

    fn record(&self) -> Option<TimedCall> {
        self.engine.closed_call(self.call.id).map(|(began, call)| TimedCall::new(began, &call))
    }
}

impl Call {
    fn answer(&self, answer: Answer) {
        self.engine.answer(self.call.id, answer);
    }
}
