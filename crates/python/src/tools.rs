//! Python's tools as the engine knows them, and their contracts.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use pyo3::{Borrowed, intern};
use sandcell::tools::{self, LazyContract, ToolOrigin, ToolSpec};
use serde_json::Value;

use crate::error::carry;
use crate::schema::from_python;

/// A tool's `spec`: its name, whether it is awaited, its origin, and its `Parameters` object.
pub(crate) struct Spec(ToolSpec);

impl FromPyObject<'_, '_> for Spec {
    type Error = PyErr;

    fn extract(spec: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let py = spec.py();
        let (name, awaitable, kind, parameters): (_, _, String, Py<PyAny>) = spec.extract()?;
        let [doc, outline, names, group, module, _] = attribute_names(py);
        let field = |name| parameters.bind(py).getattr(name);
        Ok(Self(ToolSpec {
            name,
            awaitable,
            doc: field(doc)?.extract()?,
            signature: field(outline)?.extract()?,
            parameters: field(names)?.extract()?,
            origin: origin(&kind),
            may_ask: field(intern!(py, "may_ask"))?.extract()?,
            group: field(group)?.extract()?,
            module: field(module)?.extract()?,
            contract: Some(LazyContract::new(move || contract_of(&parameters).map_err(carry))),
        }))
    }
}

/// The attributes that are read of a `Parameters` object.
pub(crate) fn attribute_names(py: Python<'_>) -> [&Bound<'_, PyString>; 6] {
    [
        intern!(py, "doc"),
        intern!(py, "outline"),
        intern!(py, "names"),
        intern!(py, "group"),
        intern!(py, "module"),
        intern!(py, "contract"),
    ]
}

pub(crate) fn specs(tools: Vec<Spec>) -> Vec<ToolSpec> {
    tools.into_iter().map(|Spec(spec)| spec).collect()
}

pub(crate) fn origin(name: &str) -> ToolOrigin {
    match name {
        "host" => ToolOrigin::Host,
        "own" => ToolOrigin::Own,
        _ => ToolOrigin::Unvetted,
    }
}

fn contract_of(parameters: &Py<PyAny>) -> PyResult<Arc<tools::Contract>> {
    Python::attach(|py| {
        let [.., contract] = attribute_names(py);
        let contract = parameters.bind(py).getattr(contract)?;
        Ok(contract.cast::<Contract>()?.get().0.clone())
    })
}

#[pyclass(frozen, module = "sandcell._native")]
pub(crate) struct Contract(pub(crate) Arc<tools::Contract>);

#[pymethods]
impl Contract {
    /// The contract of a Python function, whose arguments Pydantic converts.
    #[new]
    fn new(
        parameters: Vec<Bound<'_, PyAny>>,
        returns: &Bound<'_, PyAny>,
        definitions: &Bound<'_, PyDict>,
    ) -> Self {
        let parameters = parameters.iter().map(from_python).collect();
        let definitions = match from_python(definitions) {
            Value::Object(definitions) => definitions,
            _ => Default::default(),
        };
        Self(tools::Contract::new(parameters, true, from_python(returns), definitions).into())
    }
}
