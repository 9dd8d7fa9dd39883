//! A plan by paragraph, as the first release stored it. Approving one of that release's proposals
//! compares the two, so this must not change.

use super::{Added, Changes, Consequences, Plan};
use crate::Paragraph;
use crate::snapshot::{clip, clip_start};

/// Characters of unchanged text shown on each side of a change.
const CONTEXT: usize = 120;

/// What becomes of a stretch of text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Marking {
    /// It stays as it is.
    Same,
    /// The edit deletes it, as a tracked change.
    Deleted,
    /// The edit inserts it, as a tracked change.
    Inserted,
    /// It is tracked as deleted already, and the edit leaves that so.
    TheirDeletion,
    /// It is tracked as inserted already, and the edit leaves that so.
    TheirInsertion,
    /// It becomes ordinary text, because an insertion is accepted or a deletion rejected.
    Kept,
    /// It goes without a trace, because a deletion is accepted or an insertion rejected.
    Dropped,
}

/// One paragraph that a plan touches or adds.
#[derive(Debug)]
pub struct Redline {
    /// Such as `7.2(a), p41`.
    pub place: String,
    /// Its text.
    pub spans: Vec<(Marking, String)>,
    /// What each new comment is about, and what it says.
    pub comments: Vec<(String, String)>,
}

impl Plan {
    /// The edits to text, in the order of the document. [`review`](Self::review) shows every kind.
    pub fn redline(&self) -> Vec<Redline> {
        let mut lines = Vec::new();
        for (index, changes) in self.changes(&Consequences::default()) {
            let paragraph = &self.snapshot.paragraphs[index];
            let added = |side: &str, added: &Added| Redline {
                place: format!("new paragraph {side} {}", paragraph.place()),
                spans: vec![(Marking::Inserted, added.text.text.clone())],
                comments: Vec::new(),
            };
            lines.extend(changes.before.iter().map(|it| added("before", it)));
            if changes.removed || !changes.hunks.is_empty() || !changes.comments.is_empty() {
                lines.push(changed(paragraph, &changes));
            }
            lines.extend(changes.after.iter().map(|it| added("after", it)));
        }
        lines
    }
}

fn changed(paragraph: &Paragraph, changes: &Changes<'_>) -> Redline {
    let (text, mut place, mut spans) = (&paragraph.text, paragraph.place(), Vec::new());
    if changes.removed {
        place += ", the whole paragraph";
        let objects = paragraph.objects.iter().map(|object| format!(" (with {object})"));
        spans.push((Marking::Deleted, std::iter::once(text.clone()).chain(objects).collect()));
    } else {
        let mut at = 0;
        for hunk in &changes.hunks {
            spans.push((Marking::Same, between(&text[at..hunk.old.start], at == 0)));
            spans.push((Marking::Deleted, text[hunk.old.clone()].into()));
            spans.push((Marking::Inserted, hunk.new.text.clone()));
            at = hunk.old.end;
        }
        spans.push((Marking::Same, clip(&text[at..], CONTEXT)));
    }
    spans.retain(|(_, text)| !text.is_empty());
    let comments = changes.comments.iter();
    let comments =
        comments.map(|(range, said)| (clip(&text[range.clone()], CONTEXT), (*said).into()));
    Redline { place, spans, comments: comments.collect() }
}

fn between(text: &str, is_first: bool) -> String {
    if is_first {
        clip_start(text, CONTEXT)
    } else if text.chars().nth(2 * CONTEXT).is_some() {
        format!("{} {}", clip(text, CONTEXT), clip_start(text, CONTEXT))
    } else {
        text.into()
    }
}
