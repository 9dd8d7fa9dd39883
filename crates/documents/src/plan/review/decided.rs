//! What accepting or rejecting a revision does, in words and in its paragraph.

use std::collections::HashMap;
use std::ops::Range;

use super::line::widened;
use super::{Decisions, Marking, Plan, Redline, Reviewer, only};
use crate::RevisionKind;

/// The bytes shown on each side of a decision, if the one before it has shown the passage.
const REMINDER: usize = 60;

impl Plan {
    /// Pairs the halves of each replacement that has nothing to tell but its old and its new words.
    pub(super) fn other_halves(&self, decisions: &Decisions<'_>) -> HashMap<usize, usize> {
        let details = &self.snapshot.details;
        let is_plain = |index: usize| {
            let revision = &details.revisions[index];
            let slot = details.slots.get(revision.slots.start);
            matches!(revision.kind, RevisionKind::Insertion | RevisionKind::Deletion)
                && revision.detail.is_empty()
                && revision.paragraph.is_some()
                && self.members(revision.group).nth(1).is_none()
                && slot.is_some_and(|it| {
                    !it.is_struck && ![it.inserted, it.deleted].contains(&Some(index))
                })
        };
        let mut halves = HashMap::new();
        for [(one, _), (other, _)] in self.replacements(decisions) {
            if [one, other].iter().all(|it| is_plain(*it) && !halves.contains_key(it)) {
                halves.extend([(one, other), (other, one)]);
            }
        }
        halves
    }
}

impl Reviewer<'_> {
    pub(super) fn decision(&mut self, index: usize, accepts: bool) -> (String, Vec<Redline>) {
        let plan = self.plan;
        let revision = &plan.snapshot.details.revisions[index];
        let other_half = self.other_halves.get(&index).copied();
        let (kind, effect) = match other_half {
            Some(_) if accepts => ("replacement", "the new text stays"),
            Some(_) => ("replacement", "the old text comes back"),
            None => {
                let kind = revision.kind.name().trim_end_matches(" from").trim_end_matches(" to");
                (kind, effect(revision.kind, accepts))
            }
        };
        let verb = if accepts { "Accept" } else { "Reject" };
        let author = if revision.author.is_empty() { "someone" } else { &revision.author };
        let detail = if revision.detail.is_empty() {
            String::new()
        } else {
            format!(" ({})", revision.detail)
        };
        let summary = format!(
            "{verb} {author}'s {kind}{detail}: {effect}, and Word keeps no trace of the change."
        );
        let is_first = self.shown.insert(revision.group);
        let lines = match other_half {
            Some(_) if !is_first => return Default::default(),
            Some(other) => {
                self.shown.insert(other);
                vec![self.decided(&[index, other], accepts)]
            }
            None if !is_first => vec![self.decided(&[index], accepts)],
            None => plan.members(revision.group).map(|it| self.decided(&[it], accepts)).collect(),
        };
        (summary, lines)
    }

    /// The line for one revision, or for both halves of a replacement.
    fn decided(&mut self, indexes: &[usize], accepts: bool) -> Redline {
        let (index, snapshot) = (indexes[0], &self.plan.snapshot);
        let (details, revision) = (&snapshot.details, &snapshot.details.revisions[index]);
        let slot = details.slots.get(revision.slots.start);
        let slot = slot.filter(|it| revision.kind.is_inline() && !it.is_struck);
        let Some((slot, paragraph)) = slot.zip(revision.paragraph) else {
            let marking = match revision.kind {
                RevisionKind::Formatting => Marking::Same,
                kind if kind.removes() == accepts => Marking::Dropped,
                _ => Marking::Kept,
            };
            return only(self.place_of(index), marking, revision.text.clone());
        };
        let spans = details.spans_of(revision.slots.clone()).iter();
        let mut own = spans.filter(|it| indexes.contains(&it.revision));
        let first = own.next().map_or(slot.range.end..slot.range.end, |it| it.range.clone());
        let around = first.start..own.map(|it| it.range.end).fold(first.end, usize::max);
        let room = self.room_around(paragraph, &around);
        let mut line = self.line_with(paragraph, &[], around, indexes, room);
        if [slot.inserted, slot.deleted].contains(&Some(index)) {
            line.place += ", with the paragraph's end";
            let rest =
                || snapshot.text_of(revision.slots.start, &|it| self.decisions.is_rejected(it));
            if !accepts && revision.kind.adds() && !rest().is_empty() {
                line.place += ", so that what is left joins the next paragraph";
            }
        }
        line
    }

    /// How much to show on each side of a decision. A clause in which many revisions are decided
    /// is thus shown whole only once.
    fn room_around(&mut self, paragraph: usize, around: &Range<usize>) -> usize {
        if let Some((latest, shown)) = &self.latest
            && *latest == paragraph
            && shown.start <= around.start
            && around.end <= shown.end
        {
            return REMINDER;
        }
        let text = &self.plan.snapshot.paragraphs[paragraph].text;
        self.latest = Some((paragraph, widened(text, around.clone(), self.room)));
        self.room
    }
}

fn effect(kind: RevisionKind, accepts: bool) -> &'static str {
    match (kind, accepts) {
        (RevisionKind::Formatting, true) => "the new formatting stays",
        (RevisionKind::Formatting, false) => "the old formatting comes back",
        (RevisionKind::MoveFrom | RevisionKind::MoveTo, true) => "the text stays at its new place",
        (RevisionKind::MoveFrom | RevisionKind::MoveTo, false) => {
            "the text goes back to its old place"
        }
        (kind, true) if kind.adds() => "what it adds stays",
        (kind, false) if kind.adds() => "what it adds goes",
        (_, true) => "what it strikes goes",
        (_, false) => "what it strikes comes back",
    }
}
