//! What a script can do with a Word document: read its snapshot, search it, and plan edits.
//!
//! The file itself stays in the host, which checks each plan again. A refusal is a `ValueError`.

use std::ops::Range;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use sandcell_documents as core;
use sandcell_documents::{Action, Found};

/// The paragraph's index, and the start and the end in characters.
type Passage = (usize, usize, usize);
/// The id, text, style, number and clause.
type Paragraph<'a> = (&'a str, &'a str, &'a str, &'a str, &'a str);
/// The first paragraph, the one past the last, the depth, and whether it starts with a heading.
type Section = (usize, usize, usize, bool);
/// Rows of cells, each with its first paragraph and the one past its last.
type Table = Vec<Vec<(usize, usize)>>;
type Comment<'a> = (&'a str, &'a str, &'a str, &'a str, Option<usize>);
/// The author, date, kind, text, detail, clause and paragraph.
type Revision<'a> = (&'a str, &'a str, &'a str, &'a str, &'a str, &'a str, Option<usize>);
/// Where it is, its name and its choices.
type Form<'a> = (Passage, &'a str, &'a [String]);

#[pyclass(frozen)]
pub(crate) struct Snapshot(Arc<core::Snapshot>);

#[pymethods]
impl Snapshot {
    #[new]
    fn new(encoded: &[u8]) -> PyResult<Self> {
        core::Snapshot::from_bytes(encoded).map(|it| Self(Arc::new(it))).map_err(value_error)
    }

    #[staticmethod]
    fn fold(text: &str) -> String {
        text.chars().map(core::fold).collect()
    }

    fn paragraph(&self, index: usize) -> Option<Paragraph<'_>> {
        let it = self.0.paragraphs.get(index)?;
        Some((&it.id, &it.text, &it.style, &it.number, &it.clause))
    }

    /// Each kind of story that has paragraphs, with their range.
    fn stories(&self) -> Vec<(&'static str, usize, usize)> {
        let mut end = 0;
        let stories = self.0.paragraphs.chunk_by(|a, b| a.story == b.story).map(|story| {
            end += story.len();
            (story[0].story.name(), end - story.len(), end)
        });
        stories.collect()
    }

    fn sections(&self) -> Vec<Section> {
        let section = |(index, it): (usize, &core::Paragraph)| {
            it.section.map(|(depth, end)| (index, end, depth, it.is_heading))
        };
        self.0.paragraphs.iter().enumerate().filter_map(section).collect()
    }

    fn tables(&self) -> Vec<Table> {
        self.0.tables.iter().map(table).collect()
    }

    /// Those of the body, and then those of the other stories.
    fn all_tables(&self) -> Vec<Table> {
        self.0.all_tables().map(table).collect()
    }

    fn comments(&self) -> Vec<Comment<'_>> {
        let comments = self.0.comments.iter();
        comments.map(|it| (&*it.author, &*it.date, &*it.text, &*it.quote, it.paragraph)).collect()
    }

    /// For each comment: the one that it replies to, and whether it is resolved.
    fn threads(&self) -> Vec<(Option<usize>, bool)> {
        self.0.details.threads.iter().map(|it| (it.parent, it.resolved)).collect()
    }

    fn revisions(&self) -> Vec<Revision<'_>> {
        let all = self.0.details.revisions.iter();
        all.map(|it| {
            (
                &*it.author,
                &*it.date,
                it.kind.name(),
                &*it.text,
                &*it.detail,
                &*it.clause,
                it.paragraph,
            )
        })
        .collect()
    }

    fn forms(&self) -> Vec<Form<'_>> {
        let passage = |it: &core::Form| {
            let text = &self.0.paragraphs.get(it.paragraph)?.text;
            let characters = |end| Some(text.get(..end)?.chars().count());
            Some((it.paragraph, characters(it.range.start)?, characters(it.range.end)?))
        };
        self.0
            .details
            .forms
            .iter()
            .filter(|it| !it.is_locked)
            .filter_map(|it| Some((passage(it)?, &*it.name, &*it.choices)))
            .collect()
    }

    fn hidden(&self) -> &[(usize, String)] {
        &self.0.details.hidden
    }

    /// For each text box: the paragraph that holds it, its first and the one past its last.
    fn boxes(&self) -> Vec<(usize, usize, usize)> {
        self.0.details.boxes.iter().map(|(holder, own)| (*holder, own.start, own.end)).collect()
    }

    fn has_details(&self) -> bool {
        self.0.has_details()
    }

    fn original_body(&self) -> String {
        self.0.original_body()
    }

    fn original_text(&self, start: usize, end: usize, depth: Option<usize>) -> String {
        self.0.original_text(start..end.max(start), depth)
    }

    fn row_text(&self, table: usize, row: usize) -> String {
        self.0.row_text(table, row)
    }

    fn find(&self, text: &str, start: usize, end: usize) -> Vec<Passage> {
        passages(self.0.find(text, start..end))
    }

    fn nearest(&self, text: &str, start: usize, end: usize, most: usize) -> Vec<Passage> {
        passages(self.0.nearest(text, start..end, most))
    }
}

fn table(rows: &core::Table) -> Table {
    let cells = |row: &Vec<Range<usize>>| row.iter().map(|it| (it.start, it.end)).collect();
    rows.iter().map(cells).collect()
}

fn passages(found: Vec<Found>) -> Vec<Passage> {
    found.into_iter().map(|it| (it.paragraph, it.range.start, it.range.end)).collect()
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Edit {
    action: String,
    paragraph: String,
    start: Option<usize>,
    expected: String,
    text: String,
    like: Option<String>,
    #[pyo3(default)]
    pieces: Vec<(String, String)>,
    #[pyo3(default)]
    with_previous: bool,
}

fn converted(edits: Vec<Edit>) -> PyResult<Vec<core::Edit>> {
    let convert =
        |Edit { action, paragraph, start, expected, text, like, pieces, with_previous }| {
            let action = Action::named(&action).map_err(value_error)?;
            Ok(core::Edit { action, paragraph, start, expected, text, like, pieces, with_previous })
        };
    edits.into_iter().map(convert).collect()
}

#[pyclass]
pub(crate) struct Plan(core::Plan);

#[pymethods]
impl Plan {
    #[new]
    fn new(snapshot: &Snapshot) -> Self {
        Self(core::Plan::new(snapshot.0.clone()))
    }

    fn add(&mut self, edits: Vec<Edit>) -> PyResult<()> {
        self.0.add(&converted(edits)?).map_err(value_error)
    }

    fn trial(&mut self, edits: Vec<Edit>) -> PyResult<Vec<(bool, Option<String>)>> {
        self.0.trial(&converted(edits)?).map_err(value_error)
    }
}

fn value_error(why: impl ToString) -> PyErr {
    PyValueError::new_err(why.to_string())
}
