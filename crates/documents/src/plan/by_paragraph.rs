//! A plan's changes, gathered by the paragraph at which they are made.

use std::collections::BTreeMap;
use std::ops::Range;

use super::decisions::Decisions;
use super::{Added, Change, Consequences, Hunk, Plan, Step};

/// All that a plan does at one paragraph.
#[derive(Debug, Default)]
pub(crate) struct Changes<'a> {
    pub before: Vec<&'a Added>,
    /// Whether struck paragraphs before it come back, so that new ones are to follow those.
    pub follows_restored: bool,
    /// In the order of the text.
    pub hunks: Vec<&'a Hunk>,
    /// The starts of the hunks that correct a cross-reference, which is to stay a field.
    pub corrected: Vec<usize>,
    pub removed: bool,
    /// Whether its row is removed.
    pub with_row: bool,
    pub comments: Vec<(Range<usize>, &'a str)>,
    pub after: Vec<&'a Added>,
}

impl Plan {
    /// How many struck slots lead a paragraph, if any of them comes back. Otherwise it is 0.
    pub(super) fn restored_before(&self, paragraph: usize, decisions: &Decisions<'_>) -> usize {
        let details = &self.snapshot.details;
        let slots = &details.slots[details.slots_of(paragraph..paragraph + 1)];
        let struck = || slots.iter().take_while(|it| it.is_struck);
        let is_rejected = |it| decisions.is_rejected(it);
        if struck().any(|it| it.deleted.is_some_and(is_rejected)) { struck().count() } else { 0 }
    }

    /// The plan's changes to paragraphs, grouped by their index.
    pub(crate) fn changes<'a>(
        &'a self,
        consequences: &'a Consequences,
    ) -> BTreeMap<usize, Changes<'a>> {
        let mut steps: Vec<_> = self.steps.iter().collect();
        // At one point, what ends the text before it comes ahead of what begins the text after.
        let leads = |step: &Step| step.change.hunks().first().is_some_and(|it| it.leads);
        let place = |step: &Step| step.claims.first().map(|it| (it.1, it.2, it.3));
        steps.sort_by_key(|step| (place(step), leads(step)));
        let (mut all, decisions) = (BTreeMap::<_, Changes<'_>>::new(), self.decisions());
        for step in steps {
            let at = step.paragraph;
            match &step.change {
                _ if step.yields.is_some() => {}
                Change::Text(hunks) => all.entry(at).or_default().hunks.extend(hunks),
                Change::Removal => all.entry(at).or_default().removed = true,
                Change::Paragraphs { after: true, added } => {
                    all.entry(at).or_default().after.extend(added)
                }
                Change::Paragraphs { after: false, added } => {
                    let changes = all.entry(at).or_default();
                    changes.follows_restored = self.restored_before(at, &decisions) > 0;
                    changes.before.extend(added)
                }
                Change::Comment(range, text) => {
                    all.entry(at).or_default().comments.push((range.clone(), text))
                }
                Change::RowRemoval { table, row } => {
                    let paragraphs = self.snapshot.details.rows[*table][*row].paragraphs.clone();
                    paragraphs.for_each(|at| all.entry(at).or_default().with_row = true);
                }
                _ => {}
            }
        }
        for (_, at, hunk) in &consequences.updates {
            all.entry(*at).or_default().hunks.push(hunk);
        }
        for (at, start) in &consequences.corrected {
            all.entry(*at).or_default().corrected.push(*start);
        }
        all.values_mut().for_each(|it| it.hunks.sort_by_key(|hunk| (hunk.old.start, hunk.old.end)));
        all
    }
}
