//! A Word document, and those of a session.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::{detached, raise};
use crate::store::Store;

#[pyclass(frozen)]
pub(crate) struct Document(sandcell::Document);

#[pymethods]
impl Document {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, save_as: PathBuf, author: &str) -> PyResult<Self> {
        detached(py, || sandcell::Document::open(path)?.save_as(save_as)?.author(author)).map(Self)
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, content: &[u8], name: &str, author: &str) -> PyResult<Self> {
        detached(py, || sandcell::Document::from_bytes(content, name)?.author(author)).map(Self)
    }

    fn is_bytes(&self) -> bool {
        self.0.is_bytes()
    }

    fn paths(&self) -> (&OsStr, &OsStr) {
        (self.0.path().as_os_str(), self.0.destination().as_os_str())
    }
}

#[pyclass(frozen)]
pub(crate) struct DocumentSet(pub sandcell::DocumentSet);

#[pymethods]
impl DocumentSet {
    #[classattr]
    const FINGERPRINT: &str = sandcell::DocumentSet::FINGERPRINT;

    #[classattr]
    const TOOLS: [(&str, &[&str]); 2] = sandcell::DocumentSet::TOOLS;

    #[new]
    fn new(documents: &Bound<'_, PyDict>) -> PyResult<Self> {
        let documents: BTreeMap<String, Py<Document>> = documents.extract()?;
        let documents = documents.into_iter().map(|(name, it)| (name, it.get().0.clone()));
        sandcell::DocumentSet::new(documents.collect()).map(Self).map_err(raise)
    }

    fn attached(&self, store: Option<&Store>, conversation: Option<&str>) -> PyResult<Self> {
        let store = store.map(Store::public);
        self.0.clone().attached(store.as_ref(), conversation).map(Self).map_err(raise)
    }
}
