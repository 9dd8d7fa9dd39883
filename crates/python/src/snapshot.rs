//! A snapshot of a session.

use pyo3::prelude::*;

use crate::error::detached;

#[pyclass(frozen)]
pub(crate) struct Snapshot(pub sandcell::Snapshot);

#[pymethods]
impl Snapshot {
    #[new]
    fn new(py: Python<'_>, data: &[u8]) -> PyResult<Self> {
        detached(py, || sandcell::Snapshot::from_bytes(data.to_vec())).map(Self)
    }

    fn to_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        detached(py, || self.0.to_bytes())
    }

    /// Each one's name, the reason, and the line that made it.
    fn skipped(&self) -> Vec<(&str, &str, &str)> {
        self.0.skipped().iter().map(|it| (&*it.name, &*it.why, &*it.line)).collect()
    }
}
