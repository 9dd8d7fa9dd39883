//! The reader of text and CSV that cells use, for the page.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// The text, and Python's name for its encoding unless that is plain UTF-8.
#[pyfunction]
pub(crate) fn decode_text(py: Python<'_>, content: &[u8]) -> (String, Option<String>) {
    py.detach(|| sandcell_tables::decode(content))
}

/// Takes the bounds and gives the sheet, both as JSON.
#[pyfunction]
pub(crate) fn read_csv(py: Python<'_>, text: &str, bounds: &str) -> PyResult<String> {
    let read = || {
        let bounds = serde_json::from_str(bounds).map_err(|why| why.to_string())?;
        let table = sandcell_tables::csv_sheet(text, &bounds)?;
        serde_json::to_string(&table).map_err(|why| why.to_string())
    };
    py.detach(read).map_err(PyValueError::new_err)
}
