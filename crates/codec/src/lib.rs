//! Internal to sandcell: Python objects to the protocol's tokens and back, in the host and in a cell.
//!
//! Built-in types have tokens of their own. Every other object goes through the Python package
//! `_values`, which restates it in built-in types.

#[cfg(target_os = "linux")]
mod allocator;
mod collisions;
mod decode;
mod encode;
mod pacer;
mod size;

use std::sync::OnceLock;

#[cfg(target_os = "linux")]
pub use allocator::{Allocator, advise_pages, page_size};
pub use decode::decode;
pub use encode::{Displays, encode, encode_last_value};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyDict};
use sandcell_protocol::Error;
pub use size::{is_quick_to_decode, is_quick_to_encode};

pyo3::create_exception!(sandcell, TooLarge, PyValueError, "A value is past `Limits.value`.");

/// Why a value could not be encoded.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub enum Failure {
    /// It is too large or too deep.
    Limit(#[from] Error),
    /// Converting one of its objects raised an exception.
    Python(#[from] PyErr),
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Limit(Error::TooLarge) => TooLarge::new_err("the value is past Limits.value"),
            Failure::Limit(error) => PyValueError::new_err(error.to_string()),
            Failure::Python(error) => error,
        }
    }
}

static PACKAGE: OnceLock<&str> = OnceLock::new();

/// Names the package that holds `_values`, if it is not loaded as `sandcell`. Only the first call
/// counts, and it must come before any value is converted.
pub fn set_package(name: &'static str) {
    PACKAGE.get_or_init(|| name);
}

/// Sets the codec up for a host, whose other threads must run during a long conversion, and one of
/// which may fork.
pub fn prepare_host(py: Python<'_>) -> PyResult<()> {
    converters(py)?;
    pacer::enable(py)
}

/// The functions of `_values`.
struct Converters {
    lower: Py<PyAny>,
    lower_final: Py<PyAny>,
    lift: Py<PyAny>,
}

fn converters(py: Python<'_>) -> PyResult<&Converters> {
    static CONVERTERS: PyOnceLock<Converters> = PyOnceLock::new();
    CONVERTERS.get_or_try_init(py, || {
        let module = py.import(format!("{}._values", PACKAGE.get().unwrap_or(&"sandcell")))?;
        let get = |name| module.getattr(name).map(Bound::unbind);
        Ok(Converters {
            lower: get("lower")?,
            lower_final: get("lower_final")?,
            lift: get("lift")?,
        })
    })
}

/// The keyword argument for `int.to_bytes` and `int.from_bytes`.
fn signed(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    [("signed", true)].into_py_dict(py)
}
