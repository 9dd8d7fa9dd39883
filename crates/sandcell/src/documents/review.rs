//! A proposal's edits, as the person who decides reads them.

use std::fmt::{self, Write};

use super::Plan;
use crate::quoting::visible;

/// What a proposal would change in one document. It displays as text, with `[-deleted-]` and
/// `{+inserted+}` words. A model wrote its fields, so escape them wherever else they are shown.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Redline {
    /// The document's name in scripts.
    pub name: String,
    /// The file that would be written, or the name of a document given as bytes.
    pub path: String,
    /// Whether it was given as bytes.
    pub is_bytes: bool,
    /// Says which file it is a copy of, if it is one.
    pub note: Option<String>,
    /// The paragraphs that change. Plain changes to text are in the order of the document. If
    /// there is more to tell, these are the changes of each edit in turn.
    pub changes: Vec<Change>,
    /// What the edits leave wrong, such as a cross-reference that was typed.
    pub warnings: Vec<String>,
}

/// One paragraph of a [`Redline`] or an [`Edit`].
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Change {
    /// What is done here and in the changes that follow, until one has a summary of its own.
    pub summary: String,
    /// Where it is, such as `clause 7.2(a)`.
    pub place: String,
    /// Its text in pieces, each after its marking: `same`, `deleted` or `inserted`; `their_deletion`
    /// or `their_insertion` for a tracked change that is there already and stays; and `kept` or
    /// `dropped` for what accepting or rejecting one leaves as ordinary text, or removes.
    pub spans: Vec<(String, String)>,
    /// For each new comment, the text that it is about and what it says.
    pub comments: Vec<(String, String)>,
}

/// What a person can approve by itself. Changes that depend on each other are one edit, as are all
/// the places of a rename. It displays as a [`Redline`] does.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Edit {
    /// Its place among the proposal's edits, from 0.
    pub index: usize,
    /// The document's name in scripts.
    pub document: String,
    /// The paragraphs that it changes.
    pub changes: Vec<Change>,
    /// What it leaves wrong.
    pub warnings: Vec<String>,
    /// Whether it is among those that a person has approved.
    pub is_approved: bool,
}

impl From<sandcell_documents::Redline> for Change {
    fn from(line: sandcell_documents::Redline) -> Self {
        let spans = line.spans.into_iter().map(|(marking, text)| (marking.to_string(), text));
        Self {
            summary: String::new(),
            place: line.place,
            spans: spans.collect(),
            comments: line.comments,
        }
    }
}

impl From<Plan> for Redline {
    fn from(plan: Plan) -> Self {
        let Plan { name, path, save_as, replaces, key, redline: mut changes, pieces, .. } = plan;
        let replacing = replaces.map_or("", |_| ", replacing the file that is there");
        let note = (path != save_as).then(|| format!("a copy of {}{replacing}", path.display()));
        let (pieces, path) = (pieces.unwrap_or_default(), save_as.display().to_string());
        let warnings = pieces.iter().flat_map(|it| it.warnings.clone()).collect();
        if changes.is_empty() {
            changes.extend(pieces.into_iter().flat_map(|it| it.changes));
        }
        Self { name, path, is_bytes: key.is_some(), note, changes, warnings }
    }
}

impl Edit {
    pub(crate) fn all_of(plans: Vec<Plan>) -> Vec<Self> {
        let mut edits = Vec::new();
        for Plan { name, redline, pieces, .. } in plans {
            let parts = match pieces {
                Some(pieces) => pieces.into_iter().map(|it| (it.changes, it.warnings)).collect(),
                None => vec![(redline, Vec::new())],
            };
            for (changes, warnings) in parts {
                let (index, document) = (edits.len(), name.clone());
                edits.push(Self { index, document, changes, warnings, is_approved: false });
            }
        }
        edits
    }
}

impl Redline {
    /// The documents' edits, each under its number.
    pub(crate) fn numbered(redlines: &[Self], edits: &[Edit]) -> String {
        let is_decided = edits.iter().any(|it| it.is_approved);
        let mut lines = Vec::new();
        for redline in redlines {
            lines.push(redline.heading());
            for edit in edits.iter().filter(|it| it.document == redline.name) {
                let left =
                    if is_decided && !edit.is_approved { ", which was not approved" } else { "" };
                lines.push(format!("Edit {}{left}\n{edit}", edit.index));
            }
        }
        lines.join("\n")
    }

    fn heading(&self) -> String {
        let note = self.note.as_deref().or(self.is_bytes.then_some("given as bytes"));
        let note = note.map(|note| format!(" ({note})")).unwrap_or_default();
        visible(&format!("{}: {}{note}", self.name, self.path))
    }
}

impl fmt::Display for Redline {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}\n{}", self.heading(), lines(&self.changes, &self.warnings))
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&lines(&self.changes, &self.warnings))
    }
}

fn lines(changes: &[Change], warnings: &[String]) -> String {
    let warnings = warnings.iter().map(|it| format!("Warning: {}", escaped(it)));
    changes.iter().map(Change::text).chain(warnings).collect::<Vec<_>>().join("\n")
}

impl Change {
    pub(super) fn text(&self) -> String {
        let mut out = format!("@@ {}", visible(&self.place));
        if !self.summary.is_empty() {
            _ = write!(out, ": {}", escaped(&self.summary));
        }
        out += "\n  ";
        for (marking, text) in &self.spans {
            let (open, close) = match marking.as_str() {
                "deleted" => ("[-", "-]"),
                "inserted" => ("{+", "+}"),
                "their_deletion" => ("<<already deleted: ", ">>"),
                "their_insertion" => ("<<already inserted: ", ">>"),
                "kept" => ("<<stays for good: ", ">>"),
                "dropped" => ("<<goes for good: ", ">>"),
                _ => ("", ""),
            };
            out.extend([open, &escaped(text), close]);
        }
        for (quote, comment) in &self.comments {
            _ = write!(out, "\n  Comment on \"{}\": {}", escaped(quote), escaped(comment));
        }
        out
    }
}

/// Splits whatever looks like one of the redline's brackets, so that text cannot fake a marking.
pub(super) fn escaped(text: &str) -> String {
    let ours = [("\u{a0}", " "), ("[-", r"[\-"), ("-]", r"-\]"), ("{+", r"{\+"), ("+}", r"+\}")];
    // These go twice, since the first turn leaves a pair wherever three stood in a row.
    let theirs = [("<<", r"<\<"), (">>", r">\>")].repeat(2);
    let changes = ours.iter().chain(&theirs);
    visible(&changes.fold(text.to_owned(), |text, (from, to)| text.replace(from, to)))
}
