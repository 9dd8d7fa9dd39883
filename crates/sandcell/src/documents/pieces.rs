//! A plan in the pieces that a person can approve one by one.
//!
//! A piece is a group of the cell's edits that only make sense together, so any choice of pieces can
//! be applied. To a reviewer, each piece is one edit.

use sandcell_documents::{Action, Edit, Plan};

use super::plan::{CHANGE_KEYS, change_from, change_values, fields, text};
use super::review::Change;
use crate::Value;

/// The keys of the stored dict. Other releases read it, so these must not change.
const KEYS: [&str; 3] = ["edits", "changes", "warnings"];
const SUMMARY: &str = "summary";

#[derive(Debug, Default)]
pub(crate) struct Piece {
    /// The indexes of its edits among those that the cell sent.
    pub(super) edits: Vec<usize>,
    pub(super) changes: Vec<Change>,
    pub(super) warnings: Vec<String>,
}

impl Piece {
    pub(super) fn all_of(plan: &Plan) -> Vec<Self> {
        let mut reviews: Vec<_> = plan.review().into_iter().map(Some).collect();
        let piece = |edits: Vec<usize>| {
            let (mut changes, mut warnings, mut said) = (Vec::new(), Vec::new(), String::new());
            for review in edits.iter().filter_map(|index| reviews[*index].take()) {
                let first = changes.len();
                changes.extend(review.lines.into_iter().map(Change::from));
                if !review.summary.is_empty() && review.summary != said {
                    if changes.len() == first {
                        changes.push(Change::default());
                    }
                    changes[first].summary.clone_from(&review.summary);
                    said = review.summary;
                }
                warnings.extend(review.warnings);
            }
            Self { edits, changes, warnings }
        };
        plan.groups().into_iter().map(piece).collect()
    }

    /// Whether two pieces do the same. A later release may word or abridge the rest otherwise.
    pub(super) fn does_the_same_as(&self, other: &Self) -> bool {
        fn effects(piece: &Piece) -> impl Iterator<Item = (&str, &str)> {
            piece.changes.iter().flat_map(|Change { spans, comments, .. }| {
                let changed =
                    spans.iter().filter(|it| it.0 != "same" && !it.0.starts_with("their_"));
                let said = comments.iter().map(|it| ("comment", it.1.as_str()));
                changed.map(|it| (it.0.as_str(), it.1.as_str())).chain(said)
            })
        }
        self.edits == other.edits && effects(self).eq(effects(other))
    }

    /// Whether the redline by paragraph, which has only our own changes to text, tells all of it.
    pub(super) fn is_plain(&self, plan: &Plan) -> bool {
        use Action::{Comment, Delete, InsertAfter, InsertBefore, Rename, Replace};
        let is_text = |it: &Edit| {
            matches!(it.action, Replace | Delete | InsertBefore | InsertAfter | Comment | Rename)
                && it.pieces.is_empty()
        };
        let is_ours = |it: &Change| {
            it.spans.iter().all(|span| matches!(&*span.0, "same" | "deleted" | "inserted"))
                && !it.place.ends_with(" that follows")
        };
        self.warnings.is_empty()
            && self.changes.iter().all(is_ours)
            && self.edits.iter().all(|index| is_text(&plan.edits()[*index]))
    }

    pub(super) fn from_value(value: &Value) -> Option<Self> {
        let [edits, changes, warnings] = fields(value, KEYS)?;
        let change = |value: &Value| {
            Some(Change { summary: text(value.get(SUMMARY)?)?, ..change_from(value)? })
        };
        let index = |value: &Value| value.as_i64()?.try_into().ok();
        Some(Self {
            edits: edits.as_slice()?.iter().map(index).collect::<Option<_>>()?,
            changes: changes.as_slice()?.iter().map(change).collect::<Option<_>>()?,
            warnings: warnings.as_slice()?.iter().map(text).collect::<Option<_>>()?,
        })
    }
}

impl From<Piece> for Value {
    fn from(Piece { edits, changes, warnings }: Piece) -> Self {
        let change = |it: Change| {
            let summary = (SUMMARY, it.summary.clone().into());
            CHANGE_KEYS.into_iter().zip(change_values(it)).chain([summary]).collect()
        };
        let values = [
            Self::List(edits.into_iter().map(|index| Self::Int(index as i64)).collect()),
            Self::List(changes.into_iter().map(change).collect()),
            Self::List(warnings.into_iter().map(Into::into).collect()),
        ];
        KEYS.into_iter().zip(values).collect()
    }
}

/// An edit as a document's history keeps it, in JSON.
type Kept = (String, String, Option<usize>, String, String, Option<String>, Vec<(String, String)>);

pub(super) fn encode_edits(plan: &Plan) -> Vec<u8> {
    let kept = |edit: &Edit| -> Kept {
        let Edit { action, paragraph, start, expected, text, like, pieces, .. } = edit.clone();
        (action.name().into(), paragraph, start, expected, text, like, pieces)
    };
    serde_json::json!(plan.edits().iter().map(kept).collect::<Vec<_>>()).to_string().into_bytes()
}

pub(super) fn decode_edits(encoded: &[u8]) -> Option<Vec<Edit>> {
    let edit = |(action, paragraph, start, expected, text, like, pieces): Kept| {
        let action = Action::named(&action).ok()?;
        Some(Edit { action, paragraph, start, expected, text, like, pieces, with_previous: false })
    };
    serde_json::from_slice::<Vec<Kept>>(encoded).ok()?.into_iter().map(edit).collect()
}
