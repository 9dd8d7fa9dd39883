//! A run's outcome and its files.

use std::ffi::OsStr;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use sandcell::FailureKind;

use crate::codec;
use crate::proposals::Proposal;
use crate::timeline::{TimedCall, Timeline};

/// A question's id, its tool and its encoded arguments.
pub(crate) type Question = (Option<String>, String, Vec<u8>);

pub(crate) fn question(call: &sandcell::PendingCall) -> Question {
    (call.id.clone(), call.tool.clone(), call.encoded_arguments().to_vec())
}

#[pyclass(frozen)]
pub(crate) struct Outcome(pub sandcell::Outcome);

#[pymethods]
impl Outcome {
    #[staticmethod]
    fn without_cell(why: String) -> Self {
        Self(sandcell::Outcome::without_cell(why))
    }

    fn is_quick_to_decode(&self) -> bool {
        codec::is_quick_to_decode(self.0.encoded_value())
    }

    fn value<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let bytes = self.0.encoded_value();
        (!bytes.is_empty()).then(|| codec::decode(py, bytes)).transpose()
    }

    /// The kind, the message, the traceback, and the exception's class or the limit's name.
    fn failure(&self) -> Option<(&str, &str, &str, &str)> {
        let failure = self.0.failure.as_ref()?;
        let (kind, name) = match &failure.kind {
            FailureKind::Script { type_name, .. } => ("script", type_name.as_str()),
            FailureKind::Limit(limit) => ("limit", limit.name()),
            FailureKind::TypeCheck => ("check", ""),
            FailureKind::Rejected => ("rejected", ""),
            FailureKind::Paused => ("paused", ""),
            FailureKind::NotResumable => ("not_resumable", ""),
            _ => ("lost", ""),
        };
        Some((kind, &failure.message, &failure.traceback, name))
    }

    fn disconnected(&self) -> bool {
        self.0.disconnected
    }

    fn id(&self) -> Option<&str> {
        self.0.id.as_deref()
    }

    fn reply(&self) -> Option<&str> {
        self.0.reply.as_deref()
    }

    fn proposals(&self) -> Vec<Proposal> {
        self.0.proposals().into_iter().map(Proposal).collect()
    }

    fn questions(&self) -> Vec<Question> {
        self.0.questions.iter().map(question).collect()
    }

    fn stdout(&self) -> &str {
        &self.0.stdout
    }

    fn stderr(&self) -> &str {
        &self.0.stderr
    }

    fn state(&self) -> &'static str {
        self.0.state.name()
    }

    fn duration(&self) -> f64 {
        self.0.duration.as_secs_f64()
    }

    fn files(&self) -> Vec<(&OsStr, File)> {
        self.0.files.iter().map(|(path, file)| (path.as_os_str(), File(file.clone()))).collect()
    }

    fn earlier_files(&self) -> Vec<(&OsStr, File)> {
        let files = self.0.earlier_files.iter();
        files.map(|(path, file)| (path.as_os_str(), File(file.clone()))).collect()
    }

    fn images(&self) -> Vec<&[u8]> {
        self.0.images.iter().map(Vec::as_slice).collect()
    }

    fn call_count(&self) -> usize {
        self.0.calls.len()
    }

    fn call(&self, index: usize) -> (&str, bool, f64, f64, &str, Option<&str>) {
        let call = &self.0.calls[index];
        let (start, duration) = (call.start.as_secs_f64(), call.duration.as_secs_f64());
        (&call.tool, call.is_request(), start, duration, call.outcome.name(), call.error.as_deref())
    }

    fn arguments<'py>(&self, py: Python<'py>, call: usize) -> PyResult<Option<Bound<'py, PyAny>>> {
        let bytes = self.0.calls.get(call).and_then(|call| call.encoded_arguments());
        bytes.map(|bytes| codec::decode(py, bytes)).transpose()
    }

    fn timeline(&self) -> Timeline {
        Timeline::new(&self.0)
    }

    fn timed_call(&self, call: usize) -> Option<TimedCall> {
        Some(TimedCall::new(self.0.began?, self.0.calls.get(call)?))
    }

    fn room_for_value(&self, max_chars: usize) -> usize {
        self.0.room_for_value(max_chars)
    }

    fn keep_value(&self) -> bool {
        self.0.keep_value()
    }

    fn text(&self, value: Option<&str>, max_chars: usize) -> String {
        self.0.text_with(value, max_chars)
    }
}

#[pyclass(frozen)]
pub(crate) struct File(pub sandcell::File);

#[pymethods]
impl File {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn read<'py>(
        &self,
        py: Python<'py>,
        position: u64,
        most: u64,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let length = most.min(self.0.size().saturating_sub(position)) as usize;
        PyBytes::new_with(py, length, |buffer| {
            Ok(py.detach(|| self.0.read_at(buffer, position).map(drop))?)
        })
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let named = |error: std::io::Error| {
            std::io::Error::new(error.kind(), format!("{}: {error}", path.display()))
        };
        Ok(py.detach(|| self.0.save(&path)).map_err(named)?)
    }
}
