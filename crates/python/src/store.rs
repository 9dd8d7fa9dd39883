//! The store. Its records arrive in Python as dicts.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use sandcell_store::{
    Ending, Error, Filter, Milestone, ModelCall, Payload, Proposal, Summary, Task,
};

use crate::codec;
use crate::error::{StoreError, UsageError};

type Record<'py> = Bound<'py, PyDict>;
/// A task's id, name, start, duration, status and class of error.
type Standing = (String, String, i64, Option<i64>, String, Option<String>);
/// The fields of a [`ModelCall`].
type Request = (String, i64, i64, Option<i64>, Option<i64>, Option<String>);

/// A dict of the named fields of `$source`, and of any further entries.
macro_rules! record {
    ($py:expr, $source:expr, [$($field:ident),*] $(, $name:ident = $value:expr)*) => {{
        let record = PyDict::new($py);
        $(record.set_item(stringify!($field), &$source.$field)?;)*
        $(record.set_item(stringify!($name), $value)?;)*
        PyResult::Ok(record)
    }};
}

#[pyclass(frozen)]
pub(crate) struct Store(pub sandcell_store::Store);

#[pymethods]
impl Store {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, payloads: bool) -> PyResult<Self> {
        detached(py, || sandcell_store::Store::open(&path, payloads)).map(Self)
    }

    #[staticmethod]
    fn encode(value: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
        Ok(codec::encode(value, u64::MAX)?)
    }

    #[staticmethod]
    fn decode<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
        sandcell_protocol::measure(bytes, u64::MAX).map_err(codec::Failure::Limit)?;
        codec::decode(py, bytes)
    }

    fn path(&self) -> &OsStr {
        self.0.path().as_os_str()
    }

    fn record_task(
        &self,
        py: Python<'_>,
        standing: Standing,
        model_calls: Vec<Request>,
        milestones: Vec<(String, i64)>,
    ) -> PyResult<()> {
        let (id, name, started, duration, status, error_class) = standing;
        let call = |(model, started, duration, input_tokens, output_tokens, error)| ModelCall {
            model,
            started,
            duration,
            input_tokens,
            output_tokens,
            error,
        };
        let model_calls = model_calls.into_iter().map(call).collect();
        let milestone = |(name, time)| Milestone { name, time, run: None };
        let milestones = milestones.into_iter().map(milestone).collect();
        let task =
            Task { id, name, started, duration, status, error_class, model_calls, milestones };
        detached(py, || self.0.record_task(&task))
    }

    fn tasks<'py>(&self, py: Python<'py>, limit: Option<u64>) -> PyResult<Vec<Record<'py>>> {
        detached(py, || self.0.tasks(limit))?.iter().map(|it| task(py, it)).collect()
    }

    fn task<'py>(&self, py: Python<'py>, prefix: &str) -> PyResult<Record<'py>> {
        task(py, &detached(py, || self.0.task(prefix))?)
    }

    fn runs<'py>(
        &self,
        py: Python<'py>,
        matching: [Option<String>; 5],
        since: Option<u64>,
        before: Option<u64>,
        limit: Option<u64>,
    ) -> PyResult<Vec<Record<'py>>> {
        let [verdict, error_class, tool, session, task] = matching.each_ref().map(Option::as_deref);
        let (since, before) = (since.map(time), before.map(time));
        let filter = Filter { verdict, error_class, tool, session, task, since, before, limit };
        detached(py, || self.0.runs(&filter))?.iter().map(|run| summary(py, run)).collect()
    }

    fn run<'py>(&self, py: Python<'py>, prefix: &str) -> PyResult<Record<'py>> {
        let run = detached(py, || self.0.run(prefix))?;
        let calls = run.calls.iter().map(|call| {
            record!(
                py,
                call,
                [index, tool, start, duration, outcome, error, approval],
                arguments = payload(&call.arguments),
                result = payload(&call.result)
            )
        });
        let files = (run.files.iter())
            .map(|file| record!(py, file, [size, sha256, kept], name = file.path.as_os_str()));
        let images = run.images.iter().map(|it| record!(py, it, [index, size, sha256, kept]));
        let whole = record!(
            py,
            run,
            [policy, state, traceback, stdout, stderr, reply, inputs_sha256, value_sha256],
            payloads = run.payloads,
            check = run.check,
            verification = run.verification,
            images = images.collect::<PyResult<Vec<_>>>()?,
            milestones = milestones(py, &run.milestones)?,
            inputs = payload(&run.inputs),
            value = payload(&run.value),
            calls = calls.collect::<PyResult<Vec<_>>>()?,
            files = files.collect::<PyResult<Vec<_>>>()?
        )?;
        whole.update(summary(py, &run.summary)?.as_mapping())?;
        Ok(whole)
    }

    fn file(&self, py: Python<'_>, run: &str, path: PathBuf) -> PyResult<Option<Vec<u8>>> {
        detached(py, || self.0.file(run, &path))
    }

    fn image(&self, py: Python<'_>, run: &str, index: i64) -> PyResult<Option<Vec<u8>>> {
        detached(py, || self.0.image(run, index))
    }

    fn proposals<'py>(
        &self,
        py: Python<'py>,
        status: Option<&str>,
        run: Option<&str>,
    ) -> PyResult<Vec<Record<'py>>> {
        detached(py, || self.0.proposals(status, run))?.iter().map(|it| proposal(py, it)).collect()
    }

    fn proposal<'py>(&self, py: Python<'py>, prefix: &str) -> PyResult<Record<'py>> {
        proposal(py, &detached(py, || self.0.proposal(prefix))?)
    }

    fn claim(&self, py: Python<'_>, id: &str, by: &str) -> PyResult<Option<Claim>> {
        Ok(detached(py, || self.0.claim(id, by))?.map(|claim| Claim(Mutex::new(Some(claim)))))
    }

    fn reject(&self, py: Python<'_>, id: &str, by: &str, reason: Option<&str>) -> PyResult<()> {
        detached(py, || self.0.reject(id, by, reason))
    }

    fn mark_stale(&self, py: Python<'_>, id: &str, by: &str, reason: &str) -> PyResult<()> {
        detached(py, || self.0.mark_stale(id, by, reason))
    }

    fn audit<'py>(&self, py: Python<'py>, run: Option<&str>) -> PyResult<Vec<Record<'py>>> {
        let entry = |it: &sandcell_store::AuditEntry| {
            record!(py, it, [time, by, action, run, proposal, call, tool, arguments_sha256, reason])
        };
        detached(py, || self.0.audit(run))?.iter().map(entry).collect()
    }

    fn prune(&self, py: Python<'_>, before: Option<u64>, keep: u64) -> PyResult<usize> {
        detached(py, || self.0.prune(before.map(time), keep))
    }
}

#[pyclass(frozen)]
pub(crate) struct Claim(Mutex<Option<sandcell_store::Claim>>);

#[pymethods]
impl Claim {
    fn applied(&self, py: Python<'_>, value: Option<&[u8]>) -> PyResult<()> {
        self.finish(py, Ending::Applied(value))
    }

    fn failed(&self, py: Python<'_>, error: &str) -> PyResult<()> {
        self.finish(py, Ending::Failed(error))
    }

    fn unknown(&self, py: Python<'_>, error: &str) -> PyResult<()> {
        self.finish(py, Ending::Unknown(error))
    }
}

impl Claim {
    fn finish(&self, py: Python<'_>, ending: Ending<'_>) -> PyResult<()> {
        let claim = self.0.lock().take();
        detached(py, || claim.map_or(Ok(()), |claim| claim.finish(ending)))
    }
}

pub(crate) fn detached<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T, Error> + Send,
) -> PyResult<T> {
    py.detach(work).map_err(|error| match error {
        Error::Lookup(message) => UsageError::new_err(message),
        other => StoreError::new_err(other.to_string()),
    })
}

fn time(micros: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(micros)
}

fn payload(payload: &Payload) -> (Option<&[u8]>, i64) {
    (payload.bytes.as_deref(), payload.size)
}

fn summary<'py>(py: Python<'py>, run: &Summary) -> PyResult<Record<'py>> {
    record!(
        py,
        run,
        [id, session, started, duration, verdict, error_class, error, code, call_count, task]
    )
}

fn proposal<'py>(py: Python<'py>, it: &Proposal) -> PyResult<Record<'py>> {
    record!(py, it, [id, run, tool, staged, status, schema, error, arguments, sent, value, rule])
}

fn task<'py>(py: Python<'py>, task: &Task) -> PyResult<Record<'py>> {
    let calls = (task.model_calls.iter())
        .map(|it| record!(py, it, [model, started, duration, input_tokens, output_tokens, error]));
    record!(
        py,
        task,
        [id, name, started, duration, status, error_class],
        model_calls = calls.collect::<PyResult<Vec<_>>>()?,
        milestones = milestones(py, &task.milestones)?
    )
}

fn milestones<'py>(py: Python<'py>, milestones: &[Milestone]) -> PyResult<Vec<Record<'py>>> {
    milestones.iter().map(|it| record!(py, it, [name, time, run])).collect()
}
