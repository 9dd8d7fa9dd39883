//! A session's engine, and the steps that it hands out.

use std::path::PathBuf;
use std::time::Duration;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use sandcell::engine::{self, Job, Polled, RunId, Setup, Step, Verdict, Verification};
use sandcell::{Error, SessionSpec, Stream};

use crate::call::Call;
use crate::codec;
use crate::documents::DocumentSet;
use crate::error::{detached, detached_if_large, interruptibly, raise};
use crate::outcome::{File, Outcome, Question, question};
use crate::policy::{Budget, Policy};
use crate::pool::Pool;
use crate::shapes::ResultShapes;
use crate::snapshot::Snapshot;
use crate::store::Store;
use crate::tasks::Task;
use crate::tools::{Spec, specs};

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
        let call = |mode, call| Call::new(self.0.clone(), mode, call).into_bound_py_any(py);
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
