//! Finds the paragraph and the clause of each revision.

use std::collections::HashMap;

use super::{Kind, Reader};
use crate::Story;

impl Reader<'_> {
    /// Gives each revision its place, once all stories are read.
    pub(in crate::read) fn place_revisions(&mut self) {
        for (first, marks) in std::mem::take(&mut self.tracking.moves).into_values() {
            first.inspect(|first| self.tracking.elements[*first].extend(marks));
        }
        let mut latest = HashMap::new();
        for index in 0..self.tracking.elements.len() {
            let group = self.group_of(index);
            self.revisions()[index].group = group;
            latest.insert(group, index).inspect(|it| self.revisions()[*it].next = Some(index));
        }
        let snapshot = &mut self.snapshot;
        let has_struck = snapshot.details.slots.iter().any(|slot| slot.is_struck);
        let original = has_struck.then(|| snapshot.renumbered(&|_| true, &Default::default()));
        let original = original.unwrap_or_default();
        for (slot, numbered) in snapshot.details.slots.iter_mut().zip(&original) {
            slot.depth = numbered.as_ref().and_then(|it| it.depth).filter(|_| slot.is_struck);
        }
        for index in 0..snapshot.details.revisions.len() {
            let (slots, revision) = (&snapshot.details.slots, &snapshot.details.revisions[index]);
            let Some(last) = slots.len().checked_sub(1) else { break };
            let first = revision.slots.start.min(last);
            let (slot, range) = (&slots[first], first..revision.slots.end.clamp(first, last + 1));
            let is_own =
                |at: &usize| snapshot.paragraphs.get(*at).is_some_and(|it| it.story == slot.story);
            let paragraph =
                [slot.paragraph, slot.paragraph.saturating_sub(1)].into_iter().find(is_own);
            let former = original.get(first).and_then(Option::as_ref).filter(|_| slot.is_struck);
            let clause =
                former.map(|it| &it.clause).or(paragraph.map(|it| &snapshot.paragraphs[it].clause));
            let mut clause = clause.cloned().unwrap_or_default();
            let is_block = !revision.kind.is_inline() && revision.kind != Kind::Formatting;
            // A struck row with no number of its own is still in the clause of its table.
            if is_block && slot.is_struck && slot.depth.is_none() && slot.story == Story::Body {
                let before =
                    slot.paragraph.checked_sub(1).map(|it| &snapshot.paragraphs[it].clause);
                clause = before.cloned().unwrap_or(clause);
            }
            let text = is_block.then(|| {
                let is_rejected = |it| it == index && revision.kind.removes();
                let texts =
                    range.clone().take(256).map(|slot| snapshot.text_of(slot, &is_rejected));
                self.tracking.repeat(&texts.collect::<Vec<_>>().join("\t"))
            });
            let revision = &mut snapshot.details.revisions[index];
            (revision.paragraph, revision.clause, revision.slots) = (paragraph, clause, range);
            text.into_iter().for_each(|text| revision.text = text);
        }
    }
}
