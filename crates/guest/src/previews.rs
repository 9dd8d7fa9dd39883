//! Previews of files, for the code tool's context and for the page.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use sandcell_documents::{Paragraph, Story, WordFile};
use sandcell_tables::{Bounds, Decoding, Preview, Text};

/// Takes [`Bounds`] and gives a [`Preview`], both as JSON.
#[pyfunction]
pub(crate) fn preview(
    py: Python<'_>,
    path: PathBuf,
    suffix: &str,
    bounds: &str,
) -> PyResult<String> {
    let value_error = |why: serde_json::Error| PyValueError::new_err(why.to_string());
    let bounds = serde_json::from_str(bounds).map_err(value_error)?;
    let preview = py.detach(|| match suffix {
        "docx" => Preview { text: word_text(&path, &bounds), ..Preview::default() },
        _ => sandcell_tables::read_file(&path, suffix, &bounds),
    });
    serde_json::to_string(&preview).map_err(value_error)
}

/// Takes [`Bounds`] and gives a workbook's sheets or `null`, both as JSON.
#[pyfunction]
pub(crate) fn sheets(py: Python<'_>, path: PathBuf, bounds: &str) -> PyResult<String> {
    let value_error = |why: serde_json::Error| PyValueError::new_err(why.to_string());
    let bounds = serde_json::from_str(bounds).map_err(value_error)?;
    let sheets = py.detach(|| sandcell_tables::read_sheets(&path, &bounds));
    serde_json::to_string(&sheets).map_err(value_error)
}

/// A Word file can only be read whole, so a large one has no preview.
fn word_text(path: &Path, bounds: &Bounds) -> Option<Text> {
    let (mut bytes, most) = (Vec::new(), (bounds.bytes / 64).max(48 << 10));
    File::open(path)
        .ok()?
        .take(most as u64)
        .read_to_end(&mut bytes)
        .ok()
        .filter(|it| *it < most)?;
    let file = WordFile::open(&bytes).ok()?;
    let line = |it: &Paragraph| match it.story {
        Story::Body if it.text.starts_with(&it.number) => it.text.clone(),
        Story::Body => format!("{} {}", it.number, it.text),
        story => format!("({}) {}", story.name(), it.text),
    };
    let paragraphs = file.snapshot().paragraphs.iter().filter(|it| !it.text.is_empty());
    let text = paragraphs.map(line).collect::<Vec<_>>().join("\n");
    let start: String = text.chars().take(bounds.text_chars).collect();
    Some(Text { is_whole: start.len() == text.len(), start, decoding: Decoding::default() })
}
