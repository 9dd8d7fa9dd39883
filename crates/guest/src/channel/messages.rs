//! The protocol's messages in the forms that Python takes and gives.

use std::ffi::OsString;

use pyo3::prelude::*;
use sandcell_protocol::{Cause, Fault, Raised, Settings, Signature};

/// A tool's name, its alias, whether it is awaited, its docstring, whether it is sandcell's own,
/// and whether a call of it ends the script.
pub(super) type ToolFields = (String, String, bool, String, bool, bool);
/// The tools, the mounts, whether there is a network, the limit on values, the documents,
/// whether scripts will be type-checked, and the limit on processes.
pub(super) type SessionFields =
    (Vec<ToolFields>, Vec<(String, OsString)>, bool, u64, Vec<String>, bool, u32);
/// The code, its inputs, the tools for this run alone, whether the last run was discarded, the
/// contracts to check it against, whether the last run's value is wanted in a variable, and its
/// settings unless they are the defaults.
pub(super) type RunFields =
    (String, Reply, Vec<ToolFields>, bool, Option<String>, bool, Option<SettingsFields>);
/// The most characters in its text, whether it is verified, whether there are uploads, and the
/// tape of a run that may pause.
pub(super) type SettingsFields = (Option<u64>, bool, bool, Option<Vec<u8>>);
/// The cause, the exception's class, its message, the traceback, and the line's number and text.
pub(super) type FaultFields = (String, String, String, String, Option<(u32, String)>);

pub(super) fn tools(signatures: Vec<Signature>) -> Vec<ToolFields> {
    let fields = |it: Signature| {
        let ends_script = it.ends_script();
        (it.name, it.alias, it.awaitable, it.doc, it.own, ends_script)
    };
    signatures.into_iter().map(fields).collect()
}

pub(super) fn settings(settings: Settings, tape: Vec<u8>) -> SettingsFields {
    let Settings { max_chars, is_verified, has_uploads, may_pause } = settings;
    (max_chars, is_verified, has_uploads, may_pause.then_some(tape))
}

pub(super) fn fault((cause, type_name, message, traceback, line): FaultFields) -> Fault {
    let cause = match cause.as_str() {
        "memory" => Cause::Memory,
        "disk" => Cause::Disk,
        "value" => Cause::Value,
        "spawn" => Cause::Spawn,
        "check" => Cause::Check,
        _ => Cause::Script,
    };
    Fault { cause, type_name, message, traceback, line }
}

/// A value or an exception from the host. It is decoded by whoever asked for it, so that a failure
/// to decode it is raised there.
#[pyclass(frozen)]
pub(crate) struct Reply {
    pub(super) raised: Option<Raised>,
    pub(super) body: Vec<u8>,
}

#[pymethods]
impl Reply {
    #[getter]
    fn raised(&self) -> Option<(&str, &str, &str)> {
        self.raised.as_ref().map(|it| (it.name.as_str(), it.base.as_str(), it.message.as_str()))
    }

    fn value<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        (!self.body.is_empty()).then(|| sandcell_codec::decode(py, &self.body)).transpose()
    }
}

/// A script's last value, ready to be sent.
#[pyclass]
pub(crate) struct Encoded(pub(super) Vec<u8>, sandcell_codec::Displays);

#[pymethods]
impl Encoded {
    #[new]
    fn new(value: &Bound<'_, PyAny>, limit: u64) -> PyResult<Self> {
        let (bytes, displays) = sandcell_codec::encode_last_value(value, limit)?;
        Ok(Self(bytes, displays))
    }

    /// Hands over the parts of the value that a notebook might display.
    fn take_displays(&mut self) -> sandcell_codec::Displays {
        std::mem::take(&mut self.1)
    }

    fn size(&self) -> usize {
        self.0.len()
    }
}
