//! What a plan does to cross-references: fields follow their clause, and typed ones are reported.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use super::claims::{Use, part};
use super::rich::{Citation, Rich};
use super::{Change, Hunk, Inside, Plan, Step, guards_in};
use crate::details::{Reference, Shows};
use crate::read::{Placed, Reshaping};
use crate::snapshot::clip;

/// The words after which a number is taken for a reference, in the singular or the plural.
const CITING: [&str; 16] = [
    "clause",
    "subclause",
    "section",
    "subsection",
    "article",
    "paragraph",
    "subparagraph",
    "para",
    "schedule",
    "annex",
    "appendix",
    "exhibit",
    "item",
    "cl",
    "art",
    "§",
];

/// Each consequence comes with the index of the step that it is put down to.
#[derive(Debug, Default)]
pub(crate) struct Consequences {
    /// The fields that follow, each with its paragraph.
    pub(super) updates: Vec<(usize, usize, Hunk)>,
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
        let restored = self.restored_references();
        let renumbers = !(causes.is_empty() && acceptances.is_empty() && restored.is_empty());
        let cited: Vec<_> =
            self.steps.iter().flat_map(|it| it.change.texts()).flat_map(Rich::references).collect();
        let is_unaffected =
            !renumbers && cited.is_empty() && self.snapshot.details.references.is_empty();
        if is_unaffected || self.snapshot.details.is_as_released {
            return found;
        }
        let (details, decisions) = (&self.snapshot.details, self.decisions());
        let is_rejected = |it: usize| decisions.get(&details.revisions[it].group) == Some(&false);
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
        let typed: HashMap<_, _> = (self.steps.iter())
            .flat_map(|step| {
                step.change.hunks().iter().map(|it| ((step.paragraph, it.old.clone()), &it.new))
            })
            .collect();
        let acceptance = |(step, index): (&Step, usize)| match step.change {
            Change::Decision { revision, accepts: true } => {
                Some((details.revisions[revision].group, index))
            }
            _ => None,
        };
        let accepted: HashMap<_, _> = self.steps.iter().zip(0..).filter_map(acceptance).collect();
        for reference in &details.references {
            let struck = details
                .slots
                .get(reference.target)
                .filter(|it| it.is_struck)
                .and_then(|it| it.deleted);
            if let Some(step) = struck.and_then(|it| accepted.get(&details.revisions[it].group)) {
                found.warnings.extend(
                    self.about(reference, "names a clause that goes").map(|it| (*step, it)),
                );
            }
            let typed = typed.get(&(reference.paragraph, reference.range.clone())).copied();
            self.follow(reference, typed, &numbers, &mut found);
        }
        if renumbers {
            self.check_typed(&numbers, &restored, &mut found.warnings);
        }
        for target in cited {
            found.citations.entry(target).or_insert_with(|| self.citation(target, &numbers));
        }
        found
    }

    fn citation(&self, target: usize, numbers: &Numbers) -> Citation {
        let (paragraph, details) = (&self.snapshot.paragraphs[target], &self.snapshot.details);
        let slot = details.last_slot(target).unwrap_or_default();
        let placed = numbers.new.get(slot).and_then(Option::as_ref);
        if let Some(Placed { number, .. }) = placed.filter(|it| it.is_automatic) {
            return Citation { text: number.clone(), is_automatic: true };
        }
        let text = match paragraph.number.is_empty() {
            true => paragraph.text.trim_end(),
            false => paragraph.text.split_whitespace().next().unwrap_or("").trim_end_matches('.'),
        };
        Citation { text: text.chars().take(255).collect(), is_automatic: false }
    }

    /// Each struck text that comes back and names a clause, after its step.
    fn restored_references(&self) -> Vec<(usize, &str)> {
        let (all, mut seen) = (&self.snapshot.details.revisions, HashSet::new());
        let mut found = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            if let Change::Decision { revision, accepts: false } = step.change
                && seen.insert(all[revision].group)
            {
                let struck = self.members(all[revision].group).filter(|it| all[*it].kind.removes());
                found.extend(struck.map(|it| (index, &*all[it].text)));
            }
        }
        found.retain(|it| !typed_references(it.1).is_empty());
        found
    }

    /// It also gives the `causes` and the `acceptances` of [`Numbers`].
    fn reshaping(&self) -> (Reshaping<'_>, [BTreeMap<usize, usize>; 2]) {
        let (details, decisions) = (&self.snapshot.details, self.decisions());
        let (mut reshaping, mut causes) =
            (Reshaping::default(), [BTreeMap::new(), BTreeMap::new()]);
        let rank =
            |like| details.last_slot(like).map(|it| details.slots[it].rank).unwrap_or_default();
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
    fn leaves(&self, paragraph: usize, range: &Range<usize>) -> bool {
        ![Use::Changed, Use::Rejected]
            .iter()
            .any(|it| self.claims.overlaps(part(*it, paragraph, range)))
    }

    /// A warning about a field, unless the plan changes that too.
    fn about(
        &self,
        Reference { paragraph: index, range, .. }: &Reference,
        fate: &str,
    ) -> Option<String> {
        let paragraph =
            self.snapshot.paragraphs.get(*index).filter(|_| self.leaves(*index, range))?;
        let shown = clip(paragraph.text.get(range.clone())?, 60);
        Some(format!("The cross-reference {shown:?} in {} {fate}.", paragraph.whereabouts()))
    }

    /// `typed` is what an edit puts in the field's place, if one does.
    fn follow(
        &self,
        reference: &Reference,
        typed: Option<&Rich>,
        numbers: &Numbers,
        found: &mut Consequences,
    ) {
        let Reference { paragraph: index, range, target, shows } = reference;
        let (Some(paragraph), Some(old)) =
            (self.snapshot.paragraphs.get(*index), numbers.old.get(*target))
        else {
            return;
        };
        let Some(shown) = paragraph.text.get(range.clone()) else { return };
        let new = numbers.new[*target].as_ref();
        let right = new.filter(|it| *shows != Shows::Text && !it.number.is_empty());
        // Whoever tracked a change may not have updated the fields since.
        let original = numbers.original[*target].as_ref();
        let is_shown = |it: &&Placed| {
            [&it.number, &it.label].contains(&&shown.trim_end_matches('.').to_owned())
        };
        let former = old.as_ref().filter(is_shown).or(original.filter(is_shown)).or(old.as_ref());
        let right = right.map(|new| restated(shown, *shows, former, new));
        if typed.is_some_and(|it| it.is_plain() && Some(&it.text) == right.as_ref()) {
            found.corrected.insert((*index, range.start));
        }
        let has_target = old.is_some() || new.is_some();
        let Some(cause) =
            numbers.cause(*target).filter(|_| has_target && self.leaves(*index, range))
        else {
            return;
        };
        let mut warn =
            |fate: &str| found.warnings.extend(self.about(reference, fate).map(|it| (cause, it)));
        let is_locked =
            paragraph.no_edits.is_some() || guards_in(paragraph, range).any(|it| it.1.is_some());
        match right {
            None if new.is_none() => warn("names a clause that goes"),
            Some(right) if right != shown && is_locked => {
                warn(&format!("cannot be edited, and should be {right}"));
            }
            Some(right) if right != shown => {
                let hunk = Hunk {
                    old: range.clone(),
                    new: right.into(),
                    leads: false,
                    inside: Some(Inside::Field),
                };
                found.updates.push((cause, *index, hunk));
            }
            _ => {}
        }
    }

    fn check_typed(
        &self,
        numbers: &Numbers,
        restored: &[(usize, &str)],
        warnings: &mut Vec<(usize, String)>,
    ) {
        let [original, old] = [&numbers.original, &numbers.old].map(|all| {
            // Schedules often count from 1 again, and a bare number then means the main text's.
            let mut slots = HashMap::new();
            for (slot, placed) in all.iter().enumerate() {
                let number = number(placed).filter(|it| !it.is_empty());
                number.map(|number| slots.entry(number.to_lowercase()).or_insert(slot));
            }
            (all, slots)
        });
        // The slot that a reference names, and what becomes of that, unless it keeps its number.
        let fate = |word: &str, typed: &str, is_new: bool| {
            let typed = typed.to_lowercase();
            let is_part = ["schedule", "annex", "appendix", "exhibit"].contains(&word);
            let counts = [&original, &old];
            let (all, slot) = counts[usize::from(is_new)..].iter().find_map(|(all, slots)| {
                let slot = slots.get(&format!("{word} {typed}"));
                Some((all, *slot.or(slots.get(&typed).filter(|_| !is_part))?))
            })?;
            match number(&numbers.new[slot]) {
                new if new == number(&all[slot]) => None,
                Some(new) if !new.is_empty() => Some((slot, format!("becomes {new}"))),
                _ => Some((slot, "goes".into())),
            }
        };
        let mut said = HashSet::new();
        let mut warn = |step: usize, word: &str, typed: &str, place: &str, fate: &str| {
            let text = format!(
                "The typed reference to {word} {typed} in {place} names a clause that {fate}."
            );
            warnings.extend(said.insert(text.clone()).then_some((step, text)));
        };
        let details = &self.snapshot.details;
        for (index, paragraph) in self.snapshot.paragraphs.iter().enumerate() {
            for (word, range) in typed_references(&paragraph.text) {
                // A number that was itself written as a tracked change counts the clauses as they are.
                let spans = details.spans_of(details.slots_of(index..index + 1));
                let next = spans.partition_point(|it| it.range.end <= range.start);
                let is_new = spans.get(next).is_some_and(|it| it.range.start < range.end);
                let is_field = guards_in(paragraph, &range).any(|it| it.1.is_none());
                let typed = &paragraph.text[range.clone()];
                if !is_field
                    && self.leaves(index, &range)
                    && let Some((slot, fate)) = fate(word, typed, is_new)
                    && let Some(cause) = numbers.cause(slot)
                {
                    warn(cause, word, typed, &paragraph.whereabouts(), &fate);
                }
            }
        }
        for (step, text) in restored {
            for (word, range) in typed_references(text) {
                if let Some((_, fate)) = fate(word, &text[range.clone()], false) {
                    warn(*step, word, &text[range], "restored text", &fate);
                }
            }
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

/// Each number that follows a word such as `clause`, alone or in a list, with that word.
fn typed_references(text: &str) -> Vec<(&'static str, Range<usize>)> {
    let (mut found, mut citing, mut is_due, mut end) = (Vec::new(), None, false, 0);
    for token in
        text.split_inclusive(|it: char| it.is_whitespace() || matches!(it, '§' | '-' | '–'))
    {
        let start = end;
        end += token.len();
        let mut word =
            token.trim_end_matches(|it: char| !it.is_alphanumeric() && !")§".contains(it));
        while word.ends_with(')')
            && word.matches(')').count() > word.matches('(').count()
            && word.len() < 40
        {
            word = word[..word.len() - 1].trim_end_matches('.');
        }
        let name = word.trim_start_matches(['(', '[']);
        let is_roman = !word.is_empty() && word.bytes().all(|it| b"IVXL".contains(&it));
        let is_number = word.starts_with(|it: char| it.is_ascii_digit()) || is_roman;
        let singular = name.strip_suffix(['s', 'S']).unwrap_or(name);
        if let Some(kind) = CITING.iter().find(|it| it.eq_ignore_ascii_case(singular)) {
            (citing, is_due) = (Some(*kind), true);
        } else if let Some(kind) = citing.filter(|_| is_number && is_due) {
            found.push((kind, start..start + word.len()));
            is_due = token[word.len()..].contains([',', '-', '–']);
        } else if ["and", "or", "to", "through", "and/or"].contains(&word) {
            is_due = true;
        } else if !word.is_empty() {
            citing = None;
        }
    }
    found
}
