//! Checks edits against a snapshot and against each other. What it accepts can be written.

mod by_paragraph;
mod carrying;
mod change;
mod claims;
mod decisions;
mod diff;
mod edit;
mod linked;
mod partial;
mod quotes;
mod redline;
mod references;
mod renames;
mod review;
mod rich;
mod structure;
mod text;
mod typed;

use std::sync::Arc;

pub(crate) use by_paragraph::Changes;
pub(crate) use change::{Added, Change, Hunk, Inside, NewRow};
pub use edit::{Action, Edit};
pub use redline::{Marking, Redline};
pub(crate) use references::Consequences;
pub use review::EditRedline;
pub(crate) use rich::{Citation, Rich, Style};

use crate::snapshot::{Protection, clip};
use crate::{Refusal, Snapshot};
use claims::{Claim, Claims, Use, part, whole};
use edit::{new_texts, target};
use rich::MARKUP_BYTES;
use text::guards_in;

/// The most edits in a plan. Each new paragraph counts as one.
const MAX_EDITS: usize = 10_000;
/// The most bytes in a plan's targets and new text together.
const MAX_TEXT_BYTES: usize = 8 << 20;
/// The most comparisons of words that a plan's diffs may make: about a tenth of a second's work.
const DIFF_EFFORT: usize = 50_000_000;

/// Edits that can all be made to one snapshot.
#[derive(Debug)]
pub struct Plan {
    pub(crate) snapshot: Arc<Snapshot>,
    edits: Vec<Edit>,
    /// One for each edit.
    steps: Vec<Step>,
    claims: Claims,
    /// The number of edits and of bytes that have been added so far.
    used: (usize, usize),
    effort: usize,
}

#[derive(Debug)]
struct Step {
    /// The index of the paragraph, if the target is text.
    paragraph: usize,
    claims: Vec<Claim>,
    change: Change,
    /// If it is a rename that has given way: why it does nothing, and what it would do otherwise.
    yields: Option<(String, Change)>,
}

impl Plan {
    /// A plan with no edits.
    pub fn new(snapshot: Arc<Snapshot>) -> Self {
        let (edits, steps, claims) = Default::default();
        Self { snapshot, edits, steps, claims, used: (0, 0), effort: DIFF_EFFORT }
    }

    /// The edits, in the order in which they were added.
    pub fn edits(&self) -> &[Edit] {
        &self.edits
    }

    /// Adds all of `edits`, or none.
    pub fn add(&mut self, edits: &[Edit]) -> Result<(), Refusal> {
        let before = (self.steps.len(), self.used, self.effort);
        edits.iter().try_for_each(|edit| self.add_one(edit)).inspect_err(|_| self.undo(before))
    }

    /// Tries each of `edits` after those before it, and adds none. For each it says whether it can
    /// be added, and why it would do nothing. It refuses only for a reason that concerns them all.
    pub fn trial(&mut self, edits: &[Edit]) -> Result<Vec<(bool, Option<String>)>, Refusal> {
        let before = (self.steps.len(), self.used, self.effort);
        let reason = |edit: &Edit| {
            let used = self.used;
            self.admit(edit)?;
            Ok(match self.push(edit).inspect_err(|_| self.used = used) {
                Ok(()) => {
                    (true, self.steps.last().and_then(|it| Some(it.yields.as_ref()?.0.clone())))
                }
                Err(why) => (false, Some(why)),
            })
        };
        let reasons = edits.iter().map(reason).collect();
        self.undo(before);
        reasons
    }

    fn undo(&mut self, (count, used, effort): (usize, (usize, usize), usize)) {
        self.steps.drain(count..).for_each(|step| self.claims.withdraw(&step.claims, count));
        self.edits.truncate(count);
        (self.used, self.effort) = (used, effort);
    }

    fn add_one(&mut self, edit: &Edit) -> Result<(), Refusal> {
        self.admit(edit)?;
        self.push(edit).map_err(|why| {
            let paragraph =
                self.snapshot.index_of(&edit.paragraph).map(|it| &self.snapshot.paragraphs[it]);
            let place = paragraph.map(|it| format!(" ({})", it.place())).unwrap_or_default();
            Refusal(format!(
                "cannot {} {:?}{place}: {why}",
                edit.action.verb(),
                clip(&edit.expected, 60)
            ))
        })
    }

    /// Checks an edit against the document's protection and the plan's limits.
    fn admit(&mut self, edit: &Edit) -> Result<(), Refusal> {
        let is_comment = matches!(edit.action, Action::Comment | Action::Reply | Action::Resolve);
        let decides = matches!(edit.action, Action::Accept | Action::Reject);
        match self.snapshot.protection {
            Some(Protection::CommentsOnly) if is_comment => {}
            Some(Protection::ReadOnly)
                if self.snapshot.details.forms_only && edit.action == Action::Replace => {}
            Some(protection) => return Err(Refusal(protection.to_string())),
            None if decides && self.snapshot.details.must_track => {
                let why = "the document is protected so that no change can be accepted or rejected";
                return Err(Refusal(format!("{why}; edit their text, or comment on it")));
            }
            None => {}
        }
        self.used.0 += edit.text.split('\n').count();
        self.used.1 += edit.expected.len() + edit.text.len();
        for (kind, text) in &edit.pieces {
            self.used.0 += text.matches('\n').count();
            self.used.1 += kind.len() + text.len() + MARKUP_BYTES;
        }
        if self.used.0 <= MAX_EDITS && self.used.1 <= MAX_TEXT_BYTES {
            return Ok(());
        }
        Err(Refusal(format!(
            "a document takes at most {MAX_EDITS} edits or lines, and {} MiB of text, in one run",
            MAX_TEXT_BYTES >> 20
        )))
    }

    fn push(&mut self, edit: &Edit) -> Result<(), String> {
        let mut texts = new_texts(edit, &self.snapshot)?;
        let mut text = || texts.pop().unwrap_or_default();
        let mut paragraph = 0;
        let (mut change, mut claims) = match edit.action {
            Action::InsertRow | Action::DeleteRow => self.row_change(edit, texts)?,
            Action::Accept | Action::Reject => self.decision(edit)?,
            Action::Reply | Action::Resolve => self.answer(edit, text())?,
            Action::Comment if edit.paragraph.starts_with('r') => self.remark(edit, text())?,
            _ => {
                paragraph = self.index_of(&edit.paragraph)?;
                self.text_change(edit, paragraph, text())?
            }
        };
        claims.extend(change.hunks().iter().map(|it| part(Use::Changed, paragraph, &it.old)));
        let cited = change.texts().into_iter().flat_map(Rich::references);
        claims.extend(cited.map(|it| whole(Use::Cited, it)));
        let mut yields = None;
        if edit.action == Action::Rename {
            // Another edit may have changed a word of the term that the rename would keep.
            let term = target(edit, &self.snapshot.paragraphs[paragraph])?;
            let changed = claims.iter().copied().filter(|it| it.0 == Use::Changed);
            let wanted: Vec<_> = changed.chain([part(Use::Changed, paragraph, &term)]).collect();
            if self.claims.check(&wanted).is_err() {
                let why = "it overlaps another edit of these words, and gives way to that".into();
                yields = Some((why, std::mem::replace(&mut change, Change::Text(Vec::new()))));
                claims.clear();
            }
        }
        self.claims.check(&claims)?;
        self.claims.add(&claims, self.steps.len());
        self.steps.push(Step { paragraph, claims, change, yields });
        self.edits.push(edit.clone());
        Ok(())
    }

    fn index_of(&self, id: &str) -> Result<usize, String> {
        self.snapshot
            .index_of(id)
            .ok_or_else(|| format!("there is no paragraph {:?}", clip(id, 40)))
    }

    /// Every change, in the order of the edits.
    pub(crate) fn all_changes(&self) -> impl Iterator<Item = &Change> {
        self.steps.iter().map(|step| &step.change)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Paragraph;

    #[test]
    fn a_refused_batch_gives_up_its_own_claims_and_no_others() {
        let paragraph = Paragraph { id: "p1".into(), text: "abcd".into(), ..Paragraph::default() };
        let mut snapshot = Snapshot::default();
        snapshot.paragraphs.push(paragraph);
        let mut plan = Plan::new(Arc::new(snapshot));
        let edit = |action, start, expected: &str| Edit {
            action,
            paragraph: "p1".into(),
            start: Some(start),
            expected: expected.into(),
            text: "x".into(),
            like: None,
            pieces: Vec::new(),
            with_previous: false,
        };
        let (insert, delete) = (edit(Action::InsertAfter, 0, "a"), edit(Action::Delete, 2, "cd"));
        assert!(plan.add(std::slice::from_ref(&insert)).is_ok());
        assert!(plan.add(&[insert, delete.clone(), delete.clone()]).is_err());

        assert!(plan.add(&[delete]).is_ok());
        let around_the_insertion = plan.add(&[edit(Action::Delete, 0, "ab")]);
        assert!(around_the_insertion.is_err_and(|refusal| refusal.0.contains("overlaps")));
    }
}
