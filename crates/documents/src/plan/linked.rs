//! Fields that are bound to one value, such as a company's name, are filled in together.

use std::collections::{BTreeMap, HashSet};

use super::references::Consequences;
use super::{Hunk, Inside, MAX_TEXT_BYTES, Plan, guards_in};
use crate::Form;
use crate::snapshot::{Obstacle, clip};

impl Plan {
    /// The bound forms whose text a step changes, each with the hunk that does so.
    pub(super) fn bound_forms(&self, step: usize) -> impl Iterator<Item = (&str, &Form, &Hunk)> {
        let (forms, step) = (&self.snapshot.details.forms, &self.steps[step]);
        step.change.hunks().iter().flat_map(move |hunk| {
            let [start, end] = [hunk.old.start, hunk.old.end].map(|it| (step.paragraph, it));
            let first = forms.partition_point(|it| (it.paragraph, it.range.end) <= start);
            let own =
                forms[first..].iter().take_while(move |it| (it.paragraph, it.range.start) < end);
            own.filter_map(move |form| Some((form.binding.as_deref()?, form, hunk)))
        })
    }

    pub(super) fn follow_bindings(&self, found: &mut Consequences) {
        // For each value, the first step that fills it in, or else the first that changes it.
        let mut changed = BTreeMap::new();
        for step in 0..self.steps.len() {
            for (binding, form, hunk) in self.bound_forms(step) {
                let known = changed.entry(binding).or_insert((step, form, hunk));
                if known.2.inside.is_none() && hunk.inside.is_some() {
                    *known = (step, form, hunk);
                }
            }
        }
        let (mut room, mut said) = (MAX_TEXT_BYTES, HashSet::new());
        for (index, twin) in self.snapshot.details.forms.iter().enumerate() {
            let source = twin.binding.as_deref().and_then(|it| changed.get(it));
            let Some(&(step, form, hunk)) = source else { continue };
            if !self.leaves(twin.paragraph, &twin.range) {
                continue;
            }
            let paragraph = &self.snapshot.paragraphs[twin.paragraph];
            // A lock keeps a person from typing there, but Word still repeats the value in it.
            let guards = guards_in(paragraph, &twin.range).map(|it| it.1);
            let fits = (guards.chain(paragraph.no_edits.map(Some)))
                .all(|it| matches!(it, Some(Obstacle::Form | Obstacle::Locked)))
                && (twin.choices.is_empty() || twin.choices.contains(&hunk.new.text));
            if hunk.inside.is_some() && paragraph.text[twin.range.clone()] == hunk.new.text {
                continue;
            }
            if hunk.inside.is_some() && fits && hunk.new.weight() <= room {
                room -= hunk.new.weight();
                let (old, inside) = (twin.range.clone(), Some(Inside::Form(index)));
                found.updates.push((step, twin.paragraph, Hunk { old, inside, ..hunk.clone() }));
            } else {
                let (name, place) = (self.name_of(form), paragraph.whereabouts());
                let text =
                    format!("The field {name:?} is repeated in {place}, which keeps its old text.");
                found.warnings.extend(said.insert(text.clone()).then_some((step, text)));
            }
        }
        for (step, form, _) in changed.into_values() {
            let name = self.name_of(form);
            let text = format!(
                "The field {name:?} loses its link to the document's properties or data, which keep \
                 the old value. Word would otherwise overwrite the tracked change."
            );
            found.warnings.push((step, text));
        }
    }

    fn name_of(&self, form: &Form) -> String {
        let text = &self.snapshot.paragraphs[form.paragraph].text[form.range.clone()];
        clip(if form.name.is_empty() { text } else { &form.name }, 60)
    }
}
