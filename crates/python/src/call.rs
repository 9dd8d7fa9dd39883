//! A script's call of a tool, as a driver answers it.

use pyo3::prelude::*;
use sandcell::Mode;
use sandcell::engine::{self, Answer, CallStep, ToolCall};
use sandcell_protocol::Raised;

use crate::codec::{self, Failure};
use crate::error::detached_if_large;
use crate::timeline::TimedCall;

/// An exception whose `args` weigh more crosses with its message alone.
const MAX_EXCEPTION_ARGS: u64 = 64 << 10;

/// A tool call, with a method for each answer.
#[pyclass(frozen)]
pub(crate) struct Call {
    engine: engine::Engine,
    #[pyo3(get)]
    must_bind: bool,
    needs_yes: bool,
    call: ToolCall,
}

#[pymethods]
impl Call {
    #[getter]
    fn id(&self) -> u64 {
        self.call.id.0
    }

    #[getter]
    fn tool(&self) -> usize {
        self.call.tool
    }

    fn is_quick_to_decode(&self) -> bool {
        codec::is_quick_to_decode(&self.call.arguments)
    }

    fn arguments<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        codec::decode(py, &self.call.arguments)
    }

    /// Whether its tool is invoked only once a person has approved.
    fn needs_yes(&self) -> bool {
        self.needs_yes
    }

    fn unique(&self) -> Vec<String> {
        self.engine.unique_arguments(self.call.id)
    }

    fn approved_instead_of(&self, arguments: &Bound<'_, PyAny>) -> PyResult<Option<Vec<u8>>> {
        let encode = || codec::encode(arguments, self.engine.value_limit());
        Ok(self.engine.approved_instead_of(self.call.id, encode)?)
    }

    fn bound(&self, arguments: &Bound<'_, PyAny>, fingerprint: String) -> PyResult<bool> {
        let py = arguments.py();
        let arguments = codec::encode(arguments, self.engine.value_limit())?;
        let (size, answer) = (arguments.len(), Answer::Bound { arguments, fingerprint });
        Ok(detached_if_large(py, size, || self.engine.answer(self.call.id, answer)))
    }

    fn next_step(&self, py: Python<'_>) -> Option<&'static str> {
        py.detach(|| self.engine.next_for(self.call.id)).map(|step| match step {
            CallStep::Ask(_) => "ask",
            CallStep::Invoke => "invoke",
        })
    }

    /// `None` puts the call off.
    fn decided(&self, approved: Option<bool>) {
        self.answer(approved.map_or(Answer::Later, Answer::Decided));
    }

    fn returned(&self, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.answer(Answer::Returned(match codec::encode(value, self.engine.value_limit()) {
            Ok(encoded) => Ok(encoded),
            Err(Failure::Limit(error)) => Err(error),
            Err(Failure::Python(error)) => return Err(error),
        }));
        Ok(())
    }

    fn raised(&self, name: String, base: String, message: String, arguments: &Bound<'_, PyAny>) {
        let arguments = codec::encode(arguments, MAX_EXCEPTION_ARGS).unwrap_or_default();
        self.answer(Answer::Raised(Raised { name, base, message }, arguments));
    }

    fn refused(&self, name: &str, message: String) {
        self.answer(Answer::refusal(name, message));
    }

    fn cancelled(&self) {
        self.answer(Answer::Cancelled);
    }

    fn record(&self) -> Option<TimedCall> {
        self.engine.closed_call(self.call.id).map(|(began, call)| TimedCall::new(began, &call))
    }
}

impl Call {
    /// `mode` is that of the call's rule, if the call must be bound first.
    pub(crate) fn new(engine: engine::Engine, mode: Option<Mode>, call: ToolCall) -> Self {
        Self { engine, must_bind: mode.is_some(), needs_yes: mode == Some(Mode::Ask), call }
    }

    fn answer(&self, answer: Answer) {
        self.engine.answer(self.call.id, answer);
    }
}
