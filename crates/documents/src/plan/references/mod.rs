//! What a plan does to cross-references: fields follow their clause, and typed ones are reported.

mod stale;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use super::claims::{Use, part};
use super::quotes::Rewording;
use super::rich::{Citation, Rich};
use super::{Change, Hunk, Inside, Plan, guards_in};
use crate::details::{Reference, Shows};
use crate::read::{Placed, Reshaping};
use crate::snapshot::clip;

/// A field in restored text, and what it should show.
#[derive(Debug)]
pub(crate) struct Restatement {
    pub(super) step: usize,
    /// The spans that hold its text.
    pub spans: Vec<usize>,
    pub(super) old: String,
    pub new: String,
}

/// Each consequence comes with the index of the step that it is put down to.
#[derive(Debug, Default)]
pub(crate) struct Consequences {
    /// The fields that follow, each with its paragraph.
    pub(super) updates: Vec<(usize, usize, Hunk)>,
    pub(crate) restatements: Vec<Restatement>,
    /// The paragraph and the start of each field that an edit has itself set to the right number.
    pub(super) corrected: HashSet<(usize, usize)>,
    pub(super) warnings: Vec<(usize, String)>,
    /// By the paragraph that new cross-references name.
    pub(crate) citations: BTreeMap<usize, Citation>,
}

/// How the body is numbered before and after a plan, by slot.
struct Numbers {
    /// With all tracked changes rejected, which is how it was when most references were written.
    original: Vec<Option<Placed>>,
    old: Vec<Option<Placed>>,
    new: Vec<Option<Placed>>,
    /// The steps that change the numbering, by the first slot that each affects.
    causes: BTreeMap<usize, usize>,
    /// Likewise, those that accept a change of the numbering.
    acceptances: BTreeMap<usize, usize>,
}

fn number(placed: &Option<Placed>) -> Option<&String> {
    placed.as_ref().map(|it| &it.number)
}

impl Numbers {
    /// What a field that shows a number should show.
    fn restated(&self, Reference { target, shows, .. }: &Reference, shown: &str) -> Option<String> {
        let new = self.new.get(*target)?.as_ref().filter(|it| !it.number.is_empty())?;
        let number = [" above", " below"].iter().find_map(|it| shown.strip_suffix(it));
        let (number, direction) = shown.split_at(number.unwrap_or(shown).len());
        // Whoever tracked a change may not have updated the fields since.
        let (old, original) = (self.old[*target].as_ref(), self.original[*target].as_ref());
        let is_shown =
            |it: &&Placed| [&*it.number, &it.label].contains(&number.trim_end_matches('.'));
        let former = old.filter(is_shown).or(original.filter(is_shown)).or(old);
        let is_number = !matches!(shows, Shows::Text | Shows::Direction);
        is_number.then(|| restated(number, *shows, former, new) + direction)
    }

    /// The step that gives a slot another number, or that makes such a change final.
    fn cause(&self, slot: usize) -> Option<usize> {
        if number(&self.old[slot]) != number(&self.new[slot]) {
            let nearest = self.causes.range(..=slot).next_back();
            return nearest.or(self.causes.first_key_value()).map(|it| *it.1);
        }
        let has_moved = number(&self.original[slot]) != number(&self.new[slot]);
        self.acceptances.range(..=slot).next_back().filter(|_| has_moved).map(|it| *it.1)
    }
}

impl Plan {
    pub(crate) fn consequences(&self) -> Consequences {
        let mut found = Consequences::default();
        let (reshaping, [causes, acceptances]) = self.reshaping();
        self.follow_bindings(&mut found);
        let rejects =
            self.all_changes().any(|it| matches!(it, Change::Decision { accepts: false, .. }));
        let renumbers = rejects || !(causes.is_empty() && acceptances.is_empty());
        let cited: Vec<_> =
            self.steps.iter().flat_map(|it| it.change.texts()).flat_map(Rich::references).collect();
        let is_unaffected =
            !renumbers && cited.is_empty() && self.snapshot.details.references.is_empty();
        if is_unaffected || self.snapshot.details.is_as_released {
            return found;
        }
        let (details, decisions) = (&self.snapshot.details, self.decisions());
        let is_rejected = |it| decisions.is_rejected(it);
        let old = self.snapshot.renumbered(&|_| false, &Reshaping::default());
        let new = if causes.is_empty() {
            old.clone()
        } else {
            self.snapshot.renumbered(&is_rejected, &reshaping)
        };
        let original = match renumbers && !details.revisions.is_empty() {
            true => self.snapshot.renumbered(&|_| true, &Reshaping::default()),
            false => old.clone(),
        };
        let numbers = Numbers { original, old, new, causes, acceptances };
        let rewording = Rewording::new(self, &decisions);
        let typed: HashMap<_, _> = (self.steps.iter())
            .flat_map(|step| {
                step.change.hunks().iter().map(|it| ((step.paragraph, it.old.clone()), &it.new))
            })
            .collect();
        for reference in &details.references {
            let struck = details
                .slots
                .get(reference.target)
                .filter(|it| it.is_struck)
                .and_then(|it| it.deleted);
            if let Some((step, true)) = struck.and_then(|it| decisions.of(it)) {
                found
                    .warnings
                    .extend(self.about(reference, "names a clause that goes").map(|it| (step, it)));
            }
            let typed = typed.get(&(reference.paragraph, reference.range.clone())).copied();
            self.follow(reference, typed, &rewording, &numbers, &mut found);
        }
        self.follow_restored(&rewording, &numbers, &mut found);
        if renumbers {
            self.check_typed(&numbers, &rewording, &mut found.warnings);
        }
        for target in cited {
            found
                .citations
                .entry(target)
                .or_insert_with(|| self.citation(target, &rewording, &numbers));
        }
        found
    }

    fn citation(&self, target: usize, rewording: &Rewording<'_>, numbers: &Numbers) -> Citation {
        let (paragraph, details) = (&self.snapshot.paragraphs[target], &self.snapshot.details);
        let slot = details.last_slot(target).unwrap_or_default();
        let placed = numbers.new.get(slot).and_then(Option::as_ref);
        if let Some(Placed { number, .. }) = placed.filter(|it| it.is_automatic) {
            return Citation { text: number.clone(), is_automatic: true };
        }
        let heading = rewording.paragraph(target);
        let text = match paragraph.number.is_empty() {
            true => heading.trim_end(),
            false => paragraph.text.split_whitespace().next().unwrap_or("").trim_end_matches('.'),
        };
        Citation { text: text.chars().take(255).collect(), is_automatic: false }
    }

    /// Each field whose text comes back, with the step that restores it and the spans of that text.
    fn restored_fields<'a>(
        &'a self,
        rewording: &'a Rewording<'_>,
    ) -> impl Iterator<Item = (&'a Reference, usize, Vec<usize>)> {
        let details = &self.snapshot.details;
        details.references.iter().filter_map(|it| {
            let restorer = |span: &usize| rewording.restorer(&details.spans[*span]);
            let spans: Vec<_> = it.spans.clone().filter(|it| restorer(it).is_some()).collect();
            let is_alone = it.range.is_empty()
                || self.claims.overlaps(part(Use::Rejected, it.paragraph, &it.range));
            Some((it, restorer(spans.first().filter(|_| is_alone)?)?, spans))
        })
    }

    fn follow_restored(
        &self,
        rewording: &Rewording<'_>,
        numbers: &Numbers,
        found: &mut Consequences,
    ) {
        for (reference, step, spans) in self.restored_fields(rewording) {
            let old: String =
                spans.iter().map(|it| &*self.snapshot.details.spans[*it].removed).collect();
            let quoted = reference.quote.as_ref().and_then(|it| rewording.restated(it, &old));
            if numbers.new.get(reference.target).is_some_and(Option::is_none) {
                let shown = clip(&old, 60);
                let text = format!(
                    "The cross-reference {shown:?} in restored text names a clause that goes."
                );
                found.warnings.push((step, text));
            } else if let Some(new) =
                numbers.restated(reference, &old).or(quoted).filter(|it| *it != old)
            {
                found.restatements.push(Restatement { step, spans, old, new });
            }
        }
    }

    /// It also gives the `causes` and the `acceptances` of [`Numbers`].
    fn reshaping(&self) -> (Reshaping<'_>, [BTreeMap<usize, usize>; 2]) {
        let (details, decisions) = (&self.snapshot.details, self.decisions());
        let (mut reshaping, mut causes) =
            (Reshaping::default(), [BTreeMap::new(), BTreeMap::new()]);
        let is_rejected = |it| decisions.is_rejected(it);
        let rank = |like| {
            let slot = details.last_slot(like).map(|it| &details.slots[it]);
            slot.map(|slot| slot.rank_with(&is_rejected)).unwrap_or_default()
        };
        for (index, step) in self.steps.iter().enumerate() {
            let mut remove = |paragraphs: Range<usize>| {
                let slots = details.slots_of(paragraphs);
                reshaping.removed.extend(slots.clone().filter(|it| !details.slots[*it].is_struck));
                Some(slots.start)
            };
            let slot = match &step.change {
                Change::Removal => remove(step.paragraph..step.paragraph + 1),
                Change::RowRemoval { table, row } => {
                    remove(details.rows[*table][*row].paragraphs.clone())
                }
                Change::Paragraphs { after, added } => {
                    let mut slots = details.slots_of(step.paragraph..step.paragraph + 1);
                    slots.start += self.restored_before(step.paragraph, &decisions);
                    let (side, slot) = match after {
                        true => (&mut reshaping.after, slots.end.saturating_sub(1)),
                        false => (&mut reshaping.before, slots.start),
                    };
                    side.entry(slot)
                        .or_default()
                        .extend(added.iter().map(|it| (rank(it.like), &*it.text.text)));
                    Some(slot + usize::from(*after))
                }
                Change::Row(new) => {
                    let slot =
                        details.slots_of(details.rows[new.table][new.after].paragraphs.clone()).end;
                    let added = reshaping.after.entry(slot.saturating_sub(1)).or_default();
                    for (like, text) in new.models(&self.snapshot).zip(&new.cells) {
                        let lines = text.text.lines().chain(text.is_empty().then_some(""));
                        added.extend(lines.map(|line| (like.map(rank).unwrap_or_default(), line)));
                    }
                    Some(slot)
                }
                Change::Decision { revision, .. } => {
                    let reshapes = |member: &usize| {
                        details.slots[details.revisions[*member].slots.clone()].iter().any(|it| {
                            [it.inserted, it.deleted, it.earlier.map(|it| it.0)]
                                .contains(&Some(*member))
                        })
                    };
                    let first = self.members(details.revisions[*revision].group).find(reshapes);
                    first.map(|it| details.revisions[it].slots.start)
                }
                _ => None,
            };
            let accepts = matches!(step.change, Change::Decision { accepts: true, .. });
            slot.inspect(|slot| _ = causes[usize::from(accepts)].entry(*slot).or_insert(index));
        }
        (reshaping, causes)
    }

    /// Whether the plan leaves this text as it is.
    pub(super) fn leaves(&self, paragraph: usize, range: &Range<usize>) -> bool {
        ![Use::Changed, Use::Rejected]
            .iter()
            .any(|it| self.claims.overlaps(part(*it, paragraph, range)))
    }

    /// What a field shows, unless it is struck or the plan changes it.
    pub(super) fn shown(&self, Reference { paragraph, range, .. }: &Reference) -> Option<&str> {
        let text = self.snapshot.paragraphs.get(*paragraph)?.text.get(range.clone())?;
        (!text.is_empty() && self.leaves(*paragraph, range)).then_some(text)
    }

    /// A warning about a field, unless the plan changes that too.
    pub(super) fn about(&self, reference: &Reference, fate: &str) -> Option<String> {
        let shown = clip(self.shown(reference)?, 60);
        let place = self.snapshot.paragraphs[reference.paragraph].whereabouts();
        Some(format!("The cross-reference {shown:?} in {place} {fate}."))
    }

    /// Has a field show `right`, or warns that it cannot.
    pub(super) fn update(
        &self,
        reference: &Reference,
        right: String,
        cause: usize,
        found: &mut Consequences,
    ) {
        if self.shown(reference).is_none_or(|it| it == right) {
            return;
        }
        let (paragraph, old) =
            (&self.snapshot.paragraphs[reference.paragraph], reference.range.clone());
        if paragraph.no_edits.is_some() || guards_in(paragraph, &old).any(|it| it.1.is_some()) {
            let fate = format!("cannot be edited, and should be {}", clip(&right, 60));
            found.warnings.extend(self.about(reference, &fate).map(|it| (cause, it)));
        } else {
            let hunk = Hunk { old, new: right.into(), leads: false, inside: Some(Inside::Field) };
            found.updates.push((cause, reference.paragraph, hunk));
        }
    }

    /// `typed` is what an edit puts in the field's place, if one does.
    fn follow(
        &self,
        reference: &Reference,
        typed: Option<&Rich>,
        rewording: &Rewording<'_>,
        numbers: &Numbers,
        found: &mut Consequences,
    ) {
        let Reference { paragraph: index, range, target, quote, .. } = reference;
        let shown = self.snapshot.paragraphs.get(*index).and_then(|it| it.text.get(range.clone()));
        let Some(shown) = shown.filter(|it| !it.is_empty()) else { return };
        let right = numbers.restated(reference, shown);
        if let Some(typed) = typed.filter(|it| it.is_plain()) {
            let right = right.clone().or_else(|| rewording.restated(quote.as_ref()?, shown));
            found
                .corrected
                .extend(right.filter(|it| *it == typed.text).map(|_| (*index, range.start)));
        }
        rewording.follow(reference, found);
        let (Some(old), Some(new)) = (numbers.old.get(*target), numbers.new.get(*target)) else {
            return;
        };
        let Some(cause) = numbers.cause(*target).filter(|_| old.is_some() || new.is_some()) else {
            return;
        };
        if let Some(right) = right {
            self.update(reference, right, cause, found);
        } else if new.is_none() {
            let warning = self.about(reference, "names a clause that goes");
            found.warnings.extend(warning.map(|it| (cause, it)));
        }
    }
}

/// What a field that shows `shown` should show once its clause has moved.
fn restated(shown: &str, shows: Shows, old: Option<&Placed>, new: &Placed) -> String {
    let bare = shown.trim_end_matches('.');
    let number = match old {
        Some(old) if bare == old.number && shows != Shows::Label => &new.number,
        Some(old) if bare == old.label && shows != Shows::FullNumber => &new.label,
        _ if shows == Shows::Label => &new.label,
        _ => &new.number,
    };
    // The switch `\t` leaves out words, as of `Article 4`.
    let has_words = bare.contains(' ') || old.is_some_and(|it| !it.number.contains(' '));
    let number = if has_words { number } else { number.rsplit(' ').next().unwrap_or(number) };
    [number, &shown[bare.len()..]].concat()
}
