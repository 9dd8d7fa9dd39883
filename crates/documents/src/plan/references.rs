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
    old: Vec<Option<Placed>>,
    new: Vec<Option<Placed>>,
    /// The steps that change the numbering, by the first slot that each affects.
    causes: BTreeMap<usize, usize>,
}

impl Numbers {
    fn cause(&self, slot: usize) -> Option<usize> {
        self.causes.range(..=slot).next_back().or(self.causes.first_key_value()).map(|it| *it.1)
    }
}

impl Plan {
    pub(crate) fn consequences(&self) -> Consequences {
        let mut found = Consequences::default();
        let (reshaping, causes) = self.reshaping();
        let cited: Vec<_> =
            self.steps.iter().flat_map(|it| it.change.texts()).flat_map(Rich::references).collect();
        let is_unaffected =
            causes.is_empty() && cited.is_empty() && self.snapshot.details.references.is_empty();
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
        let numbers = Numbers { old, new, causes };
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
        if !numbers.causes.is_empty() {
            self.check_typed(&numbers, &mut found.warnings);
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

    fn reshaping(&self) -> (Reshaping<'_>, BTreeMap<usize, usize>) {
        let details = &self.snapshot.details;
        let (mut reshaping, mut causes) = (Reshaping::default(), BTreeMap::new());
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
                    let slots = details.slots_of(step.paragraph..step.paragraph + 1);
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
                Change::Decision { revision, accepts: false } => {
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
            slot.inspect(|slot| _ = causes.entry(*slot).or_insert(index));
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
        let right = right.map(|new| restated(shown, *shows, old.as_ref(), new));
        if typed.is_some_and(|it| it.is_plain() && Some(&it.text) == right.as_ref()) {
            found.corrected.insert((*index, range.start));
        }
        let is_same = old.as_ref().map(|it| &it.number) == new.map(|it| &it.number);
        let Some(cause) = numbers.cause(*target).filter(|_| !is_same && self.leaves(*index, range))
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

    fn check_typed(&self, numbers: &Numbers, warnings: &mut Vec<(usize, String)>) {
        // Schedules often count from 1 again, and a bare number then means the main text's.
        let mut slots = HashMap::new();
        for (slot, placed) in numbers.old.iter().enumerate() {
            let number = placed.iter().map(|it| it.number.to_lowercase()).find(|it| !it.is_empty());
            number.map(|number| slots.entry(number).or_insert(slot));
        }
        let mut check =
            |text: &str, place: &dyn Fn() -> String, counts: &dyn Fn(&Range<usize>) -> bool| {
                for (word, range) in typed_references(text) {
                    let number = text[range.clone()].to_lowercase();
                    let is_part = ["schedule", "annex", "appendix", "exhibit"].contains(&word);
                    let slot = slots
                        .get(&format!("{word} {number}"))
                        .or(slots.get(&number).filter(|_| !is_part));
                    let Some(&slot) = slot.filter(|_| counts(&range)) else { continue };
                    let (old, new) = (numbers.old[slot].as_ref(), numbers.new[slot].as_ref());
                    let fate = match new.map(|it| &it.number) {
                        new if new == old.map(|it| &it.number) => continue,
                        Some(new) if !new.is_empty() => format!("becomes {new}"),
                        _ => "goes".into(),
                    };
                    let said = format!(
                        "The typed reference to {word} {} in {} names a clause that {fate}.",
                        &text[range],
                        place()
                    );
                    warnings.extend(numbers.cause(slot).map(|cause| (cause, said)));
                }
            };
        for (index, paragraph) in self.snapshot.paragraphs.iter().enumerate() {
            let counts = |range: &Range<usize>| {
                let is_field = guards_in(paragraph, range).any(|it| it.1.is_none());
                !is_field && self.leaves(index, range)
            };
            check(&paragraph.text, &|| paragraph.whereabouts(), &counts);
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
