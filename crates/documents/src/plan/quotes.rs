//! A field that shows bookmarked words, such as a heading, follows them when they change.

use std::collections::HashMap;
use std::ops::Range;

use super::claims::{Use, whole};
use super::decisions::Decisions;
use super::references::Consequences;
use super::{Action, Hunk, Plan};
use crate::details::{Quote, Reference, Span};

/// The most bytes that a field is given. Past that it is only reported.
const LONGEST_TEXT: usize = 4_000;

/// What a plan does to the words of paragraphs.
pub(super) struct Rewording<'a> {
    plan: &'a Plan,
    /// By paragraph and in order, each after its step.
    hunks: HashMap<usize, Vec<(usize, &'a Hunk)>>,
    decisions: &'a Decisions<'a>,
}

impl<'a> Rewording<'a> {
    pub(super) fn new(plan: &'a Plan, decisions: &'a Decisions<'a>) -> Self {
        let mut hunks = HashMap::<_, Vec<_>>::new();
        for (index, step) in plan.steps.iter().enumerate() {
            for hunk in step.change.hunks() {
                hunks.entry(step.paragraph).or_default().push((index, hunk));
            }
        }
        hunks.values_mut().for_each(|all| all.sort_by_key(|it| (it.1.old.start, it.1.old.end)));
        Self { plan, hunks, decisions }
    }

    pub(super) fn is_rejected(&self, revision: usize) -> bool {
        self.decisions.is_rejected(revision)
    }

    /// The step that brings this struck text back, if one does.
    pub(super) fn restorer(&self, span: &Span) -> Option<usize> {
        let is_back = span.returns(&|it| self.is_rejected(it));
        self.decisions.of(span.revision).filter(|_| is_back).map(|it| it.0)
    }

    /// The hunks that change a passage. New text is written after the text that it replaces, or
    /// beside the character that it belongs with.
    fn hunks_in(&self, Quote { paragraph, range, .. }: &Quote) -> Vec<(usize, &'a Hunk)> {
        let all = self.hunks.get(paragraph).map_or(&[][..], |it| it);
        let near = all[all.partition_point(|it| it.1.old.end < range.start)..].iter();
        let is_within = |(_, Hunk { old, leads, .. }): &(usize, &Hunk)| match old.is_empty() {
            true if *leads => range.contains(&old.start),
            true => range.start < old.start,
            false => range.start < old.end && old.start < range.end,
        };
        near.take_while(|it| it.1.old.start <= range.end).copied().filter(is_within).collect()
    }

    fn text(
        &self,
        quote: &Quote,
        hunks: &[(usize, &Hunk)],
        is_rejected: &dyn Fn(usize) -> bool,
    ) -> String {
        let (snapshot, Range { start, end }) = (&self.plan.snapshot, quote.range.clone());
        let spans = snapshot.details.spans[quote.spans.clone()].iter();
        let mut cuts: Vec<_> = (spans.filter(|it| is_rejected(it.revision)))
            .map(|it| (it.range.clone(), if it.returns(is_rejected) { &*it.removed } else { "" }))
            .collect();
        for (_, Hunk { old, new, .. }) in hunks {
            let words = new.stretches().into_iter().filter(|it| it.1.reference.is_none());
            cuts.push((old.clone(), ""));
            cuts.extend(words.filter(|_| old.end <= end).map(|it| (old.end..old.end, it.0)));
        }
        cuts.sort_by_key(|it| (it.0.start, it.0.end));
        let (whole, mut text, mut at) =
            (&snapshot.paragraphs[quote.paragraph].text, String::new(), start);
        for (range, new) in cuts {
            text += whole.get(at..range.start.min(end)).unwrap_or_default();
            text += &new[..new.floor_char_boundary(LONGEST_TEXT.saturating_sub(text.len()) + 4)];
            at = at.max(range.end);
        }
        text + whole.get(at..end).unwrap_or_default()
    }

    /// How a passage reads once the plan is carried out.
    pub(super) fn passage(&self, quote: &Quote) -> String {
        self.text(quote, &self.hunks_in(quote), &|it| self.is_rejected(it))
    }

    /// Likewise, a whole paragraph.
    pub(super) fn paragraph(&self, paragraph: usize) -> String {
        let (snapshot, details) = (&self.plan.snapshot, &self.plan.snapshot.details);
        let slots = details.own_slots(paragraph..paragraph + 1);
        let [first, last] =
            [slots.start, slots.end].map(|at| details.spans.partition_point(|it| it.slot < at));
        let range = 0..snapshot.paragraphs[paragraph].text.len();
        self.passage(&Quote { paragraph, range, spans: first..last })
    }

    /// What a field that shows `shown` should show, if it has shown its bookmark's very words.
    pub(super) fn restated(&self, quote: &Quote, shown: &str) -> Option<String> {
        let was_shown = |rejects: bool| self.text(quote, &[], &|_| rejects).trim() == shown.trim();
        let new = (was_shown(false) || was_shown(true)).then(|| self.passage(quote))?;
        let new = if new.trim() == shown.trim() { shown.into() } else { new };
        (!new.trim().is_empty() && new.len() <= LONGEST_TEXT).then_some(new)
    }

    pub(super) fn follow(&self, reference: &Reference, found: &mut Consequences) {
        let (plan, details) = (self.plan, &self.plan.snapshot.details);
        let Some(quote) = &reference.quote else { return };
        let is_gone = details.slots.get(reference.target).is_none_or(|it| it.is_struck)
            || plan.claims.overlaps(whole(Use::Changed, quote.paragraph))
                && plan.claims.overlaps(whole(Use::Gone, quote.paragraph));
        let Some(shown) = plan.shown(reference).filter(|_| !is_gone) else { return };
        let edits = self.hunks_in(quote).into_iter().map(|it| it.0);
        let decisions = details.spans[quote.spans.clone()].iter();
        let causes =
            edits.chain(decisions.filter_map(|it| Some(self.decisions.of(it.revision)?.0)));
        let is_rename = |step: &usize| plan.edits[*step].action == Action::Rename;
        let Some(cause) = causes.min_by_key(is_rename) else { return };
        match self.restated(quote, shown) {
            Some(right) if !is_rename(&cause) => plan.update(reference, right, cause, found),
            _ if self.passage(quote) == self.text(quote, &[], &|_| false) => {}
            _ => {
                let fate = "shows words that change, and is wrong until Word updates its fields";
                found.warnings.extend(plan.about(reference, fate).map(|it| (cause, it)));
            }
        }
    }
}
