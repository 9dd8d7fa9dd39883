//! The shapes of what a code tool's tools return.

use pyo3::prelude::*;
use sandcell::codetool;

use crate::store::Store;

#[pyclass(frozen, module = "sandcell._native")]
pub(crate) struct ResultShapes(pub(crate) codetool::ResultShapes);

#[pymethods]
impl ResultShapes {
    #[new]
    fn new(store: Option<&Store>, max_chars: usize) -> Self {
        Self(codetool::ResultShapes::new(store.map(|it| it.0.clone().into()), max_chars))
    }
}
