//! The store. Its records arrive in Python as dicts.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use pyo3::prelude::*;
use sandcell_store::Filter;
use serde::Serialize;

use crate::codec;
use crate::error::detached;
use crate::proposals::Proposal;

/// A record as a dict, or several as a list of dicts.
pub(crate) type Data<'py> = PyResult<Bound<'py, PyAny>>;

#[pyclass(frozen)]
pub(crate) struct Store(pub sandcell_store::Store);

#[pymethods]
impl Store {
    #[classattr]
    const VERDICTS: [&str; 7] = sandcell_store::VERDICTS;

    #[new]
    fn new(py: Python<'_>, path: PathBuf, payloads: bool, max_file_size: &str) -> PyResult<Self> {
        let open =
            || sandcell_store::Store::open(&path, payloads)?.with_max_file_size(max_file_size);
        detached(py, open).map(Self)
    }

    #[staticmethod]
    fn is_url(location: PathBuf) -> bool {
        sandcell_store::is_url(&location.to_string_lossy())
    }

    /// The URL without its password, if the store is in a server.
    #[getter]
    fn url(&self) -> Option<String> {
        self.0.is_remote().then(|| self.0.path().display().to_string())
    }

    fn copy_to(&self, py: Python<'_>, target: &Self) -> PyResult<usize> {
        detached(py, || self.0.copy_to(&target.0))
    }

    fn trace<'py>(&self, py: Python<'py>, path: PathBuf) -> Data<'py> {
        read(py, || self.0.trace(&path))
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

    fn budget(&self, name: &str) -> PyResult<crate::policy::Budget> {
        self.public().budget(name).map(crate::policy::Budget).map_err(crate::error::raise)
    }

    fn tasks<'py>(&self, py: Python<'py>, limit: Option<u64>) -> Data<'py> {
        read(py, || self.0.tasks(limit))
    }

    fn task<'py>(&self, py: Python<'py>, prefix: &str) -> Data<'py> {
        read(py, || self.0.task(prefix))
    }

    fn runs<'py>(
        &self,
        py: Python<'py>,
        matching: [Option<String>; 5],
        since: Option<u64>,
        before: Option<u64>,
        limit: Option<u64>,
    ) -> Data<'py> {
        let [verdict, error_class, tool, session, task] = matching.each_ref().map(Option::as_deref);
        let (since, before) = (since.map(time), before.map(time));
        let filter = Filter { verdict, error_class, tool, session, task, since, before, limit };
        read(py, || self.0.runs(&filter))
    }

    fn run<'py>(&self, py: Python<'py>, prefix: &str) -> Data<'py> {
        read(py, || self.0.run(prefix))
    }

    fn file(&self, py: Python<'_>, run: &str, path: PathBuf) -> PyResult<Option<Vec<u8>>> {
        detached(py, || self.0.file(run, &path))
    }

    fn image(&self, py: Python<'_>, run: &str, index: i64) -> PyResult<Option<Vec<u8>>> {
        detached(py, || self.0.image(run, index))
    }

    fn proposals(
        &self,
        py: Python<'_>,
        status: Option<&str>,
        run: Option<&str>,
        task: Option<&str>,
    ) -> PyResult<Vec<Proposal>> {
        let proposals = detached(py, || self.public().proposals_of(status, run, task))?;
        Ok(proposals.into_iter().map(Proposal).collect())
    }

    fn proposal(&self, py: Python<'_>, prefix: &str) -> PyResult<Proposal> {
        detached(py, || self.public().proposal(prefix)).map(Proposal)
    }

    fn audit<'py>(&self, py: Python<'py>, run: Option<&str>, after: i64) -> Data<'py> {
        read(py, || self.0.audit(run, after))
    }

    fn reject(
        &self,
        py: Python<'_>,
        ids: Vec<String>,
        by: &str,
        reason: Option<&str>,
    ) -> PyResult<Vec<String>> {
        detached(py, || self.public().reject(&ids, by, reason))
    }

    fn conversations<'py>(&self, py: Python<'py>) -> Data<'py> {
        read(py, || self.0.conversations())
    }

    fn branch(&self, py: Python<'_>, source: &str, name: &str, run: Option<&str>) -> PyResult<()> {
        detached(py, || self.public().branch(source, name, run))
    }

    fn forget(&self, py: Python<'_>, conversation: &str, keep_runs: bool) -> PyResult<()> {
        detached(py, || self.0.forget(conversation, keep_runs, &mut || true))
    }

    fn prune(&self, py: Python<'_>, before: Option<u64>, keep: Option<u64>) -> PyResult<usize> {
        detached(py, || self.0.prune(before.map(time), keep))
    }
}

impl Store {
    pub(crate) fn public(&self) -> sandcell::Store {
        self.0.clone().into()
    }
}

fn time(micros: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(micros)
}

fn read<T: Serialize + Send>(
    py: Python<'_>,
    query: impl FnOnce() -> sandcell::Result<T> + Send,
) -> Data<'_> {
    Ok(pythonize::pythonize(py, &detached(py, query)?)?)
}
