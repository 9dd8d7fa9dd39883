//! A document as it reads with its tracked changes accepted. Offsets count bytes unless they say so.

use std::collections::HashMap;
use std::ops::Range;

use once_cell::race::OnceBox;
use serde::{Deserialize, Serialize};

use crate::find::Corpus;
use crate::{Details, Unreadable};

/// A document's text and structure. Cells and hosts of other releases exchange it, so its encoded
/// fields must not change; add to [`Details`].
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// Those of the body in reading order, tables included, and then those of each other story.
    pub paragraphs: Vec<Paragraph>,
    /// The tables of the body. One inside another follows it.
    pub tables: Vec<Table>,
    /// The comments that are there already.
    pub comments: Vec<Comment>,
    pub(crate) protection: Option<Protection>,
    /// Its revisions, threads, rows and forms.
    #[serde(skip)]
    pub details: Details,
    #[serde(skip)]
    by_id: OnceBox<HashMap<String, usize>>,
    #[serde(skip)]
    pub(crate) corpus: OnceBox<Corpus>,
}

/// Rows of cells, each of which is a range of paragraphs. Each cell is at the index of its column,
/// so an empty one stands for a column that a row passes over.
pub type Table = Vec<Vec<Range<usize>>>;

/// A flow of text.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
#[expect(missing_docs, reason = "Word's own terms")]
pub enum Story {
    #[default]
    Body,
    Header,
    Footer,
    Footnote,
    Endnote,
    #[strum(serialize = "text box")]
    TextBox,
}

impl Story {
    /// In lower case, as in a sentence.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// One paragraph, which may be several in the file whose marks are tracked as deleted.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Paragraph {
    /// Such as `p12`. Tracked changes leave it as it is: what is inserted after it is `p12.1`.
    pub id: String,
    /// With `\t` for a tab and `\n` for a line break.
    pub text: String,
    /// The name of its style.
    pub style: String,
    /// Its number in full, such as `7.2(a)`, or nothing.
    pub number: String,
    /// Where a reader would say that it is: its clause, its heading, or `footnote 2`.
    pub clause: String,
    /// The flow that it belongs to.
    pub story: Story,
    /// Whether it is a heading.
    pub is_heading: bool,
    /// If it begins a section: how deep that lies, from 1, and the first paragraph past it.
    pub section: Option<(usize, usize)>,
    pub(crate) part: usize,
    /// Stretches that can only be deleted whole, or with a reason, not changed at all.
    pub(crate) guards: Vec<(Range<usize>, Option<Obstacle>)>,
    /// Where the formatting changes.
    pub(crate) seams: Vec<usize>,
    /// Names of the things without text, such as pictures, that deleting the paragraph would delete
    /// too.
    pub(crate) objects: Vec<String>,
    pub(crate) no_edits: Option<Obstacle>,
    pub(crate) no_deletion: Option<Obstacle>,
    pub(crate) no_neighbours: Option<Obstacle>,
}

/// A comment in the margin.
#[derive(Debug, Serialize, Deserialize)]
pub struct Comment {
    /// Who wrote it.
    pub author: String,
    /// When, as the file has it.
    pub date: String,
    /// What it says.
    pub text: String,
    /// The start of the text that it is about.
    pub quote: String,
    /// Where that begins.
    pub paragraph: Option<usize>,
}

/// What stands in the way of an edit. Each completes "cannot edit this: ".
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum Obstacle {
    #[error("Word has no comments in text boxes")]
    TextBox,
    #[error("it is in a field that Word fills in, such as a table of contents")]
    LongField,
    #[error("a content control there is locked")]
    Locked,
    #[error("a content control there is bound to data, from which Word would restore it")]
    Bound,
    #[error("a content control there shows a placeholder or a choice; replace all of that, alone")]
    Form,
    #[error("it is in a content control that holds a single paragraph")]
    PlainText,
    #[error("its cell is merged into the one above, and Word does not show it")]
    Merged,
    #[error("it holds an equation, a text box or other content whose changes cannot be tracked")]
    Untrackable,
}

/// What stands in the way of every edit.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum Protection {
    #[error("the document is signed, and any change would void the signature")]
    Signed,
    #[error("the document is protected against editing; stop the protection in Word")]
    ReadOnly,
    #[error("the document is protected, and allows only comments")]
    CommentsOnly,
    #[error("the document uses the XML prefix w for something else; save it again from Word")]
    Prefix,
}

impl Snapshot {
    /// Encodes it, to be sent to a cell.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(&(self, &self.details)).unwrap_or_default()
    }

    /// The reverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Unreadable> {
        let damaged = |why: postcard::Error| Unreadable::Damaged(why.to_string());
        let (mut snapshot, rest): (Self, _) = postcard::take_from_bytes(bytes).map_err(damaged)?;
        // A host of an older release sends no details.
        if !rest.is_empty() {
            snapshot.details = postcard::from_bytes(rest).map_err(damaged)?;
        }
        Ok(snapshot)
    }

    pub(crate) fn index_of(&self, id: &str) -> Option<usize> {
        let ids = || self.paragraphs.iter().map(|it| it.id.clone()).zip(0..).collect();
        self.by_id.get_or_init(|| Box::new(ids())).get(id).copied()
    }
}

impl Obstacle {
    pub(crate) fn allows_comments(self) -> bool {
        !matches!(self, Self::TextBox | Self::Merged)
    }
}

impl Paragraph {
    /// Such as `7.2(a), p41`.
    pub(crate) fn place(&self) -> String {
        if self.clause.is_empty() { self.id.clone() } else { [&*self.clause, &self.id].join(", ") }
    }
}

/// The first `most` characters.
pub(crate) fn clip(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.into(), |(at, _)| format!("{}…", &text[..at]))
}

/// The last `most` characters.
pub(crate) fn clip_start(text: &str, most: usize) -> String {
    let cut = text.char_indices().nth_back(most).map(|(at, it)| at + it.len_utf8());
    cut.map_or_else(|| text.into(), |at| format!("…{}", &text[at..]))
}
