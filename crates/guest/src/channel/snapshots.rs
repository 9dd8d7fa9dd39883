//! The host's orders to save or load the variables, in the forms that Python takes.

use std::collections::HashSet;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use sandcell_protocol::{ChunkHash, Progress, chunk_hash};

/// An order to save the variables.
#[pyclass(frozen)]
pub(crate) struct SaveOrder {
    #[pyo3(get)]
    pub(super) limit: u64,
    #[pyo3(get)]
    pub(super) skip: Vec<String>,
    /// Whether the last run's value is wanted in a variable.
    #[pyo3(get)]
    pub(super) recall: bool,
    /// Whether the host discarded the last run.
    #[pyo3(get)]
    pub(super) after_failure: bool,
    /// The chunks that the host has.
    pub(super) known: HashSet<ChunkHash>,
}

impl SaveOrder {
    /// The frame for a chunk, which has its bytes only if the host lacks them.
    pub(super) fn frame(&self, chunk: &[u8]) -> (Progress, Vec<u8>) {
        match (!self.known.is_empty()).then(|| chunk_hash(chunk)) {
            Some(hash) if self.known.contains(&hash) => (Progress::KnownChunk(hash), Vec::new()),
            _ => (Progress::Chunk, chunk.to_vec()),
        }
    }
}

/// An order to load variables from these parts.
#[pyclass]
pub(crate) struct LoadOrder {
    pub(super) parts: Vec<Py<PyByteArray>>,
    #[pyo3(get)]
    pub(super) skip: Vec<String>,
}

#[pymethods]
impl LoadOrder {
    /// Hands the parts over, so that each is freed as soon as it has been loaded.
    fn take_parts(&mut self) -> Vec<Py<PyByteArray>> {
        std::mem::take(&mut self.parts)
    }
}
