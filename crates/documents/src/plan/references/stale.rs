//! Warns of the typed references that a plan leaves with the wrong number.

use std::collections::{HashMap, HashSet};

use super::{Numbers, Plan, Rewording, guards_in, number};
use crate::plan::typed::{OwnNames, Typed, is_part, part_named};

impl Plan {
    /// The first slot of each schedule or the like, by a name such as `schedule 2`.
    fn parts(&self) -> HashMap<String, usize> {
        let mut parts = HashMap::new();
        for (index, paragraph) in self.snapshot.paragraphs.iter().enumerate() {
            let name = part_named(&paragraph.number).or_else(|| part_named(&paragraph.text));
            let slot =
                self.snapshot.details.last_slot(index).filter(|_| paragraph.section.is_some());
            name.zip(slot).map(|(name, slot)| parts.entry(name).or_insert(slot));
        }
        parts
    }

    pub(super) fn check_typed(
        &self,
        numbers: &Numbers,
        rewording: &Rewording<'_>,
        warnings: &mut Vec<(usize, String)>,
    ) {
        let (names, parts) = (OwnNames::of(&self.snapshot), self.parts());
        let [original, old] = [&numbers.original, &numbers.old].map(|all| {
            let mut slots = HashMap::<_, Vec<_>>::new();
            for (slot, placed) in all.iter().enumerate() {
                let number = number(placed).filter(|it| !it.is_empty());
                number.inspect(|number| slots.entry(number.to_lowercase()).or_default().push(slot));
            }
            (all, slots)
        });
        // The slot that a reference names, and what becomes of that, unless it keeps its number.
        let fate = |Typed { word, part, .. }: &Typed, typed: &str, is_new: bool| {
            let typed = typed.to_lowercase();
            // Schedules often count from 1 again, and a bare number then means the main text's.
            let first = part.as_ref().map_or(Some(&0), |it| parts.get(it))?;
            let counts = [&original, &old];
            let (all, slot) = counts[usize::from(is_new)..].iter().find_map(|(all, slots)| {
                let named = slots.get(&format!("{word} {typed}"));
                let slots = named.or(slots.get(&typed).filter(|_| !is_part(word)))?;
                Some((all, *slots.get(slots.partition_point(|it| it < first))?))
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
            for reference in names.references(&paragraph.text) {
                let Typed { word, range, .. } = &reference;
                // A number that was itself written as a tracked change counts the clauses as they are.
                let spans = details.spans_of(details.slots_of(index..index + 1));
                let next = spans.partition_point(|it| it.range.end <= range.start);
                let is_new = spans.get(next).is_some_and(|it| it.range.start < range.end);
                let is_field = guards_in(paragraph, range).any(|it| it.1.is_none());
                let typed = &paragraph.text[range.clone()];
                if !is_field
                    && self.leaves(index, range)
                    && let Some((slot, fate)) = fate(&reference, typed, is_new)
                    && let Some(cause) = numbers.cause(slot)
                {
                    warn(cause, word, typed, &paragraph.whereabouts(), &fate);
                }
            }
        }
        for (step, reference, typed) in self.restored_references(rewording, &names) {
            if let Some((_, fate)) = fate(&reference, &typed, false) {
                warn(step, reference.word, &typed, "restored text", &fate);
            }
        }
    }

    /// The typed references whose number comes back, each after its step and with that number.
    fn restored_references(
        &self,
        rewording: &Rewording<'_>,
        names: &OwnNames,
    ) -> Vec<(usize, Typed, String)> {
        let details = &self.snapshot.details;
        let in_fields: HashSet<_> = self.restored_fields(rewording).flat_map(|it| it.2).collect();
        let spans: Vec<_> = details.spans.iter().enumerate().collect();
        let mut found = Vec::new();
        for own in spans.chunk_by(|a, b| a.1.slot == b.1.slot) {
            let Some(slot) = details.slots.get(own[0].1.slot) else { continue };
            let whole = self.snapshot.paragraphs.get(slot.paragraph).map_or("", |it| &it.text);
            let (mut text, mut at, mut restored) = (String::new(), slot.range.start, Vec::new());
            for (index, span) in own.iter().filter(|it| rewording.is_rejected(it.1.revision)) {
                text += whole.get(at..span.range.start).unwrap_or_default();
                at = at.max(span.range.end);
                if let Some(step) = rewording.restorer(span) {
                    let range = text.len()..text.len() + span.removed.len();
                    restored.extend((!in_fields.contains(index)).then_some((range, step)));
                    text += &span.removed;
                }
            }
            if restored.is_empty() {
                continue;
            }
            text += whole.get(at..slot.range.end).unwrap_or_default();
            for typed in names.references(&text) {
                let next =
                    restored.get(restored.partition_point(|it| it.0.end <= typed.range.start));
                if let Some((_, step)) = next.filter(|it| it.0.start < typed.range.end) {
                    let number = text[typed.range.clone()].to_owned();
                    found.push((*step, typed, number));
                }
            }
        }
        found
    }
}
