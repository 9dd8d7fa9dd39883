//! An edit, as a cell asks for it.

use std::ops::Range;

use super::rich::{self, Rich};
use crate::{Paragraph, Refusal, Snapshot};

pub(super) const NOT_THERE: &str = "that is not the text there";

/// What an edit does to its target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    /// Puts the text in its place.
    Replace,
    /// Removes it.
    Delete,
    /// Adds the text before a passage, or as paragraphs before a paragraph.
    InsertBefore,
    /// Adds the text after a passage, or as paragraphs after a paragraph.
    InsertAfter,
    /// Attaches the text as a comment.
    Comment,
    /// Replaces a passage as part of a rename throughout. It leaves fields alone, and gives way
    /// where an earlier edit changes the same words, unless a reviewer leaves that edit out.
    Rename,
    /// Adds a row after a row.
    InsertRow,
    /// Removes a row.
    DeleteRow,
    /// Accepts a revision that is there already.
    Accept,
    /// Rejects one.
    Reject,
    /// Adds the text to a comment's thread.
    Reply,
    /// Marks a comment's thread as resolved.
    Resolve,
}

impl Action {
    /// The action that has this name in a cell's plan, such as `insert_after`.
    pub fn named(name: &str) -> Result<Self, Refusal> {
        name.parse().map_err(|_| Refusal("an edit has an unknown action".into()))
    }

    /// The reverse of [`named`](Self::named).
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub(super) fn verb(self) -> String {
        match self {
            Self::Comment => "comment on".into(),
            Self::InsertRow => "insert a row after".into(),
            Self::DeleteRow => "delete the row".into(),
            Self::Reply => "reply to".into(),
            _ => self.name().replace('_', " "),
        }
    }
}

/// One edit. It comes from a cell, so it is untrusted until a [`Plan`] has accepted it.
#[derive(Debug, Clone)]
pub struct Edit {
    /// What to do.
    pub action: Action,
    /// The id of the paragraph, or of the row (`t1.r2`), the revision (`r5`) or the comment (`c3`).
    pub paragraph: String,
    /// Where the target starts, in characters. `None` stands for the whole paragraph.
    pub start: Option<usize>,
    /// The target's text.
    pub expected: String,
    /// The new text, or the comment.
    pub text: String,
    /// The id of the paragraph whose formatting new paragraphs take, if not the target's.
    pub like: Option<String>,
    /// New text in place of `text`, as pairs of a kind and a text. A kind is `text`, or any of
    /// `bold`, `italic` and `ref` with spaces between. The text of a `ref` is a paragraph's id.
    /// In a new row, the kind `cell` begins each cell but the first.
    pub pieces: Vec<(String, String)>,
    /// Whether it only makes sense together with the edit before it.
    pub with_previous: bool,
}

/// Where an edit's target lies in its paragraph, in bytes.
pub(super) fn target(
    edit: &Edit,
    Paragraph { text, .. }: &Paragraph,
) -> Result<Range<usize>, String> {
    let start = match edit.start {
        None => (*text == edit.expected).then_some(0),
        Some(_) if edit.expected.is_empty() => return Err("the target is empty".into()),
        Some(start) => {
            // Unlike `char_indices`, this skips many characters at a time.
            let mut rest = text.chars();
            start.checked_sub(1).and_then(|last| rest.nth(last));
            rest.as_str().starts_with(&edit.expected).then(|| text.len() - rest.as_str().len())
        }
    };
    let start = start.ok_or(NOT_THERE)?;
    Ok(start..start + edit.expected.len())
}

/// An edit's new text, or for a new row that of each cell.
pub(super) fn new_texts(edit: &Edit, snapshot: &Snapshot) -> Result<Vec<Rich>, String> {
    let texts = match edit.pieces.is_empty() {
        true => vec![rich::checked(&edit.text)?.into()],
        false if edit.text.is_empty() => Rich::read(&edit.pieces, snapshot)?,
        false => return Err("it has both a text and pieces".into()),
    };
    let adds_paragraphs =
        edit.start.is_none() && matches!(edit.action, Action::InsertBefore | Action::InsertAfter);
    let why = match (edit.action, &texts[..]) {
        _ if edit.like.is_some() && !adds_paragraphs => {
            "`like` is for new paragraphs; give a paragraph as the target"
        }
        (
            Action::Delete | Action::DeleteRow | Action::Accept | Action::Reject | Action::Resolve,
            _,
        ) => {
            return Ok(Vec::new());
        }
        (Action::InsertRow, _) => return Ok(texts),
        (_, [_, _, ..]) => "only a new row has cells",
        (Action::Comment | Action::Reply, [text]) if !text.is_plain() => "a comment is plain text",
        (Action::Replace | Action::Rename, [text])
            if text.is_plain() && text.text == edit.expected =>
        {
            "the new text is the same"
        }
        (Action::Replace | Action::Rename, _) => return Ok(texts),
        (_, [text]) if text.is_empty() => "the text is empty",
        _ => return Ok(texts),
    };
    Err(why.into())
}
