//! What an edit comes to, once it has been checked.

use std::ops::Range;

use super::Rich;
use crate::Snapshot;

#[derive(Debug)]
pub(crate) enum Change {
    Text(Vec<Hunk>),
    Removal,
    Paragraphs {
        after: bool,
        added: Vec<Added>,
    },
    Comment(Range<usize>, String),
    /// A comment on the text that the revision with this index strikes.
    Remark(usize, String),
    Row(NewRow),
    RowRemoval {
        table: usize,
        row: usize,
    },
    Decision {
        revision: usize,
        accepts: bool,
    },
    /// The index is that of the comment which began the thread.
    Reply(usize, String),
    Resolution(usize),
}

impl Change {
    pub(super) fn hunks(&self) -> &[Hunk] {
        if let Self::Text(hunks) = self { hunks } else { &[] }
    }

    /// The text that it adds to the document.
    pub(super) fn texts(&self) -> Vec<&Rich> {
        match self {
            Self::Paragraphs { added, .. } => added.iter().map(|it| &it.text).collect(),
            Self::Row(new) => new.cells.iter().collect(),
            _ => self.hunks().iter().map(|it| &it.new).collect(),
        }
    }
}

/// Text that takes the place of a range, either of which may be empty.
#[derive(Debug, Clone)]
pub(crate) struct Hunk {
    pub old: Range<usize>,
    pub new: Rich,
    /// For a pure insertion: whether it belongs with the text after it, and not the text before.
    pub leads: bool,
    /// What the range is all the text of, if that is to stay around the new text.
    pub inside: Option<Inside>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Inside {
    Field,
    /// The form with this index.
    Form(usize),
}

/// A new paragraph.
#[derive(Debug)]
pub(crate) struct Added {
    pub text: Rich,
    pub like: usize,
}

#[derive(Debug)]
pub(crate) struct NewRow {
    pub table: usize,
    pub after: usize,
    /// The row whose formatting it takes.
    pub model: usize,
    pub cells: Vec<Rich>,
    /// For each cell, whether it is merged into the one above.
    pub merged: Vec<bool>,
}

impl NewRow {
    /// For each cell, the paragraph whose formatting its text takes.
    pub(crate) fn models(&self, snapshot: &Snapshot) -> impl Iterator<Item = Option<usize>> {
        let cells = snapshot.cells(self.table, self.model);
        snapshot.details.rows[self.table][self.model]
            .columns
            .iter()
            .map(|it| cells[*it].clone().next())
    }
}
