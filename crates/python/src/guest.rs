//! The steps from a fresh interpreter to a sealed cell. Each object is used once.

use std::path::PathBuf;

use pyo3::exceptions::{PyOSError, PyRuntimeError};
use pyo3::prelude::*;
use sandcell_confine::inside;

use crate::channel::Channel;

fn forker(py: Python<'_>) -> PyResult<impl FnMut() -> std::io::Result<i32>> {
    let fork = py.import("posix")?.getattr("fork")?;
    Ok(move || Ok(fork.call0()?.extract()?))
}

fn spent() -> PyErr {
    PyRuntimeError::new_err("this step has been taken")
}

#[pyfunction]
pub(crate) fn keep(py: Python<'_>) -> PyResult<Template> {
    Ok(Template(Some(inside::keep(&mut forker(py)?))))
}

#[pyclass]
pub(crate) struct Template(Option<inside::Template>);

#[pymethods]
impl Template {
    fn isolation(&self) -> PyResult<&'static str> {
        Ok(self.0.as_ref().ok_or_else(spent)?.isolation().name())
    }

    fn unfit(&self, py: Python<'_>) -> PyResult<Option<&'static str>> {
        let template = self.0.as_ref().ok_or_else(spent)?;
        Ok(py.detach(|| template.unfit())?)
    }

    fn serve(&mut self, py: Python<'_>, readable: Vec<PathBuf>) -> PyResult<Cell> {
        let cell = self.0.take().ok_or_else(spent)?.serve(readable, &mut forker(py)?);
        Ok(Cell(Some(cell.map_err(|error| PyOSError::new_err(error.to_string()))?)))
    }
}

#[pyclass]
pub(crate) struct Cell(Option<inside::Cell>);

#[pymethods]
impl Cell {
    fn folder(&self) -> PyResult<std::ffi::OsString> {
        Ok(self.0.as_ref().ok_or_else(spent)?.folder().into())
    }

    fn seal(&mut self, on_reply: Py<PyAny>) -> PyResult<Channel> {
        let (sealed, stream) = self.0.take().ok_or_else(spent)?.seal();
        Ok(Channel::new(Some(sealed), stream, on_reply))
    }
}
