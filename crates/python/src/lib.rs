//! Internal to sandcell: the Python bindings.

mod error;

#[pyo3::pymodule]
mod _native {}
