//! Proposals, and the steps of approving one.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;
use pyo3::prelude::*;
use sandcell::proposals::{Action, Binder, Ending, ProposalRecord, Source};
use serde_json::json;

use crate::codec;
use crate::error::{carry, detached, interruptibly, raise};
use crate::schema::Json;
use crate::store::{Data, Store};

#[pyfunction]
pub(crate) fn check_person(by: &str) -> PyResult<()> {
    sandcell::proposals::check_person(by).map_err(raise)
}

#[pyclass(frozen)]
pub(crate) struct Proposal(pub sandcell::Proposal);

#[pymethods]
impl Proposal {
    #[classattr]
    const QUESTION: &str = sandcell_store::QUESTION;

    /// Its encoded values may be large, so each has a method of its own.
    fn record(&self) -> Json {
        let ProposalRecord { id, run, tool, staged, status, error, rule, .. } = self.0.record();
        Json(json!({
            "id": id, "run": run, "tool": tool, "staged": staged, "status": status,
            "error": error, "rule": rule,
        }))
    }

    fn bounded_arguments(&self) -> Vec<&str> {
        self.0.record().rule.as_deref().map(sandcell::Rule::bounded_in).unwrap_or_default()
    }

    fn arguments(&self) -> &[u8] {
        &self.0.record().arguments
    }

    fn value(&self) -> Option<&[u8]> {
        self.0.record().value.as_deref()
    }

    fn is_question(&self) -> bool {
        self.0.is_question()
    }

    fn edits_documents(&self) -> bool {
        self.0.edits_documents()
    }

    fn diff(&self) -> Option<String> {
        self.0.diff()
    }

    fn redlines<'py>(&self, py: Python<'py>) -> Data<'py> {
        Ok(pythonize::pythonize(py, &self.0.redlines())?)
    }

    fn numbered_diff(&self) -> Option<String> {
        self.0.numbered_diff()
    }

    fn edits(&self, with_diff: bool) -> Json {
        let with_text = |edit: sandcell::documents::Edit| {
            let mut fields = json!(edit);
            fields["diff"] = with_diff.then(|| edit.to_string()).into();
            fields
        };
        Json(self.0.edits().into_iter().map(with_text).collect())
    }

    fn choice(&self) -> Option<String> {
        self.0.choice()
    }

    fn only(&self, indexes: Vec<usize>) -> PyResult<Self> {
        self.0.only(&indexes).map(Self).map_err(raise)
    }

    fn preview(&self, py: Python<'_>) -> PyResult<BTreeMap<String, Vec<u8>>> {
        detached(py, || self.0.preview())
    }

    fn refreshed(&self, py: Python<'_>) -> PyResult<Self> {
        detached(py, || self.0.refreshed()).map(Self)
    }

    fn check_decision(&self, by: &str) -> PyResult<()> {
        self.0.check_decision(by).map_err(raise)
    }

    fn reject(&self, py: Python<'_>, by: &str, reason: Option<&str>) -> PyResult<Self> {
        detached(py, || self.0.reject(by, reason)).map(Self)
    }

    fn resolve(
        &self,
        py: Python<'_>,
        by: &str,
        applied: bool,
        note: Option<&str>,
    ) -> PyResult<Self> {
        detached(py, || self.0.resolve(by, applied, note)).map(Self)
    }

    fn withdraw(&self, py: Python<'_>, by: &str) -> PyResult<bool> {
        detached(py, || self.0.withdraw(by))
    }

    fn changed_document(&self, py: Python<'_>) -> Option<String> {
        py.detach(|| self.0.changed_document())
    }

    /// The claim, and a function that carries out its action.
    fn claim(
        &self,
        py: Python<'_>,
        by: Option<&str>,
        binder: Option<Py<PyAny>>,
    ) -> PyResult<Option<(Claim, Py<PyAny>)>> {
        let binder = binder.map(PythonBinder);
        let claimed = interruptibly(py, |wait| self.0.claim(by, binder.as_ref(), wait))?;
        let Some((claim, action)) = claimed else { return Ok(None) };
        let call = match action {
            Action::Call(call) => call,
            Action::Save(save) => Py::new(py, PendingSave(Mutex::new(Some(save))))?.into_any(),
        };
        Ok(Some((Claim(Mutex::new(Some(claim))), call)))
    }
}

#[pyclass(frozen)]
pub(crate) struct ApprovalQueue(sandcell::proposals::Queue);

/// The ids that were approved, and those that were not, each with the reason.
type Added = (Vec<String>, Vec<(String, String)>);

#[pymethods]
impl ApprovalQueue {
    #[new]
    fn new(store: &Store, fingerprints: HashMap<String, String>) -> Self {
        Self(sandcell::proposals::Queue::new(&store.public(), fingerprints))
    }

    fn add(
        &self,
        py: Python<'_>,
        ids: Vec<String>,
        by: &str,
        note: Option<&str>,
        only: Option<Vec<usize>>,
    ) -> PyResult<Added> {
        detached(py, || self.0.add(&ids, by, note, only.as_deref()))
            .map(|it| (it.approved, it.refused))
    }

    fn adopt(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        detached(py, || self.0.adopt())
    }

    fn obstacle(
        &self,
        py: Python<'_>,
        id: &str,
        tool: &str,
        schema: &str,
    ) -> PyResult<Option<String>> {
        detached(py, || self.0.obstacle(id, tool, schema))
    }
}

/// A `sandcell._tools.arguments.Binder`.
struct PythonBinder(Py<PyAny>);

impl Binder for PythonBinder {
    type Call = Py<PyAny>;

    fn fingerprint(&self) -> sandcell::Result<String> {
        Python::attach(|py| self.0.call_method0(py, "fingerprint")?.extract::<String>(py))
            .map_err(carry)
    }

    fn bind(&self, source: Source<'_>) -> sandcell::Result<Option<(Vec<u8>, Self::Call)>> {
        let arguments = match source {
            Source::Shown(encoded) => (encoded, true),
            Source::Sent(encoded) => (encoded, false),
        };
        Python::attach(|py| self.0.call_method1(py, "bind", arguments)?.extract(py)).map_err(carry)
    }
}

#[pyclass(frozen)]
pub(crate) struct Claim(Mutex<Option<sandcell::proposals::Claim>>);

#[pymethods]
impl Claim {
    fn applied(&self, py: Python<'_>, value: &[u8]) -> PyResult<()> {
        self.finish(py, Ending::Applied(Some(value)))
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

#[pyclass(frozen)]
struct PendingSave(Mutex<Option<sandcell::documents::PendingSave>>);

#[pymethods]
impl PendingSave {
    fn __call__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let save = self.0.lock().take();
        let paths = py.detach(|| save.map(|it| it.save()).transpose())?.unwrap_or_default();
        codec::decode(py, &paths.encode(u64::MAX).map_err(codec::Failure::Limit)?)
    }
}
