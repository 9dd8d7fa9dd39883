//! A code tool's skills.

use std::path::PathBuf;

use pyo3::prelude::*;
use sandcell::codetool;

use crate::error::{detached, raise};
use crate::policy::Policy;

#[pyclass(frozen, module = "sandcell._native")]
pub(crate) struct Skills(pub(crate) codetool::Skills);

#[pymethods]
impl Skills {
    #[new]
    fn new(py: Python<'_>, folders: Vec<PathBuf>) -> PyResult<Self> {
        detached(py, || codetool::Skills::load(folders)).map(Self)
    }

    fn mounted_in(&self, policy: &Policy) -> PyResult<Policy> {
        self.0.mounted_in(&policy.0).map(Policy).map_err(raise)
    }
}
