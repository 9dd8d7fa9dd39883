//! A paragraph's text, in stretches that are marked with what becomes of them.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Hunk, Marking, Redline, Reviewer};
use crate::details::Span;
use crate::snapshot::clip;

impl Reviewer<'_> {
    /// A paragraph with our hunks and the revisions that it has already. All of `around` is shown.
    pub(super) fn line(&self, index: usize, hunks: &[Hunk], around: Range<usize>) -> Redline {
        self.line_with(index, hunks, around, &[], self.room)
    }

    /// Likewise, with what becomes of the revisions in `decided`, and `room` bytes on each side.
    pub(super) fn line_with(
        &self,
        index: usize,
        hunks: &[Hunk],
        around: Range<usize>,
        decided: &[usize],
        room: usize,
    ) -> Redline {
        let (text, details) =
            (&self.plan.snapshot.paragraphs[index].text, &self.plan.snapshot.details);
        let shown = widened(text, around, room);
        let slots = details.own_slots(index..index + 1);
        let is_shown = |it: &&Span| it.range.end >= shown.start && it.range.start <= shown.end;
        let theirs = |span: &Span, pending, adds: bool| match decided.contains(&span.revision) {
            true if self.decisions.is_rejected(span.revision) == adds => Marking::Dropped,
            true => Marking::Kept,
            false => pending,
        };

        let mut points = BTreeMap::<usize, Point>::from(
            [shown.start, shown.end].map(|it| (it, Point::default())),
        );
        for span in details.spans_of(slots).iter().filter(is_shown) {
            if !span.removed.is_empty() {
                let marking = theirs(span, Marking::TheirDeletion, false);
                let most = if marking == Marking::TheirDeletion { room } else { usize::MAX };
                points
                    .entry(span.range.start)
                    .or_default()
                    .texts
                    .push((marking, clip(&span.removed, most)));
            } else if !span.range.is_empty() {
                points.entry(span.range.end.min(shown.end)).or_default().theirs =
                    Some(Marking::Same);
                let marking = theirs(span, Marking::TheirInsertion, true);
                points.entry(span.range.start.max(shown.start)).or_default().theirs = Some(marking);
            }
        }
        for hunk in hunks {
            points.entry(hunk.old.start).or_default().deletes = Some(true);
            let end = points.entry(hunk.old.end).or_default();
            end.deletes = Some(false);
            end.texts.push((Marking::Inserted, hunk.new.shown(&self.consequences.citations)));
        }

        let mut spans = vec![(Marking::Same, if shown.start > 0 { "…" } else { "" }.to_owned())];
        let (mut at, mut marking, mut deletes) = (shown.start, Marking::Same, false);
        for (offset, point) in points {
            spans.push((if deletes { Marking::Deleted } else { marking }, text[at..offset].into()));
            spans.extend(point.texts);
            (at, marking, deletes) =
                (offset, point.theirs.unwrap_or(marking), point.deletes.unwrap_or(deletes));
        }
        spans.push((Marking::Same, if shown.end < text.len() { "…" } else { "" }.into()));
        spans.retain(|it| !it.1.is_empty());
        spans.dedup_by(|next, last| (next.0 == last.0).then(|| last.1 += &next.1).is_some());
        Redline { place: self.place(index), spans, comments: Vec::new() }
    }
}

/// What happens at an offset of a paragraph.
#[derive(Default)]
struct Point {
    /// Text that is shown there, and that the paragraph's own does not have.
    texts: Vec<(Marking, String)>,
    /// From there on: how the other side has marked the text, and whether we delete it.
    theirs: Option<Marking>,
    deletes: Option<bool>,
}

/// `range` with up to `room` bytes on each side, cut between words.
pub(super) fn widened(text: &str, range: Range<usize>, room: usize) -> Range<usize> {
    let start = text.floor_char_boundary(range.start.saturating_sub(room));
    let end = text.floor_char_boundary(range.end + room);
    let after_space =
        text[start..range.start].find(' ').filter(|_| start > 0).map(|at| start + at + 1);
    let at_space =
        text[range.end..end].rfind(' ').filter(|_| end < text.len()).map(|at| range.end + at);
    after_space.unwrap_or(start)..at_space.unwrap_or(end)
}
