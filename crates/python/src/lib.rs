//! Internal to sandcell: the Python bindings.

mod error;
mod policy;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::policy::{Budget, Policy};
}
