//! Cross-references, and the content controls that a person could fill in.

use std::ops::Range;

use super::inline::obstacle;
use super::story::Reader;
use crate::details::{Form, Reference, Shows};
use crate::snapshot::{Obstacle, clip};
use crate::xml::Node;

impl<'a> Reader<'a> {
    /// Notes a field whose result began at `start`, if it is a cross-reference.
    pub(super) fn note_reference(&mut self, instruction: &str, start: usize) {
        let range = start..self.flow.draft.paragraph.text.len();
        let mut words = instruction.split_whitespace().map(str::to_ascii_lowercase);
        // Word takes a bookmark's name alone for a reference to it.
        let name = match words.next() {
            Some(word) if word == "ref" => words.next(),
            word => word.filter(|it| it.starts_with("_ref")),
        };
        let shows = words.find_map(|switch| match &*switch {
            r"\w" => Some(Shows::FullNumber),
            r"\r" => Some(Shows::RelativeNumber),
            r"\n" => Some(Shows::Label),
            _ => None,
        });
        if let Some(name) = name.filter(|_| !range.is_empty() && !self.as_released) {
            let (paragraph, shows) = (self.layouts.len(), shows.unwrap_or(Shows::Text));
            let reference = Reference { paragraph, range, target: 0, shows };
            self.references.push((name.trim_matches('"').into(), reference));
        }
    }

    pub(super) fn resolve_references(&mut self) {
        let all = &mut self.snapshot.details.references;
        for (name, reference) in self.references.drain(..) {
            // Of a field inside another, only the inner one is followed.
            let is_around = all.last().is_some_and(|it: &Reference| {
                it.paragraph == reference.paragraph && it.range.end > reference.range.start
            });
            let target = self.bookmarks.get(&name).filter(|_| !is_around);
            all.extend(target.map(|target| Reference { target: *target, ..reference }));
        }
    }

    /// Notes one of the text fields of older templates, whose result began at `start`.
    pub(super) fn note_text_field(&mut self, begin: Node<'a>, start: usize) {
        let name = begin.child("ffData").and_then(|it| it.value("name")).unwrap_or_default();
        let (paragraph, range, name) = (self.layouts.len(), start..self.offset(), clip(&name, 100));
        self.note_form(
            begin,
            Form { paragraph, range, name, choices: Vec::new(), is_filled: false },
        );
    }

    fn note_form(&mut self, element: Node<'a>, form: Form) {
        let forms = &mut self.snapshot.details.forms;
        let is_inside =
            |it: &Form| it.paragraph == form.paragraph && it.range.end > form.range.start;
        if !(form.range.is_empty() || self.as_released || forms.last().is_some_and(is_inside)) {
            forms.push(form);
            self.form_controls.push(element.id);
        }
    }

    /// Notes a content control, if it is one that takes an answer.
    pub(super) fn note_control(
        &mut self,
        control: Node<'a>,
        paragraph: usize,
        range: Range<usize>,
    ) {
        let Some(properties) = control.properties("sdtPr") else { return };
        let child = |parent: Node<'a>, name| parent.children().find(|it| it.local_name() == name);
        let takes_text =
            ["text", "date", "comboBox"].into_iter().any(|it| child(properties, it).is_some());
        let is_filled = match obstacle(control) {
            Some(Obstacle::Form) if child(properties, "picture").is_none() => false,
            None if takes_text => true,
            _ => return,
        };
        let choices = if let Some(boxed) = child(properties, "checkbox") {
            let state = |(name, usual)| {
                let code = child(boxed, name).and_then(|it| it.raw_attribute("val"));
                let code = code.and_then(|it| char::from_u32(u32::from_str_radix(it, 16).ok()?));
                code.unwrap_or(usual).to_string()
            };
            [("uncheckedState", '☐'), ("checkedState", '☒')].map(state).into()
        } else {
            let items = child(properties, "dropDownList").into_iter().flat_map(Node::children);
            let shown =
                items.filter_map(|it| it.attribute("displayText").or(it.attribute("value")));
            shown.map(Into::into).collect()
        };
        let name = properties.value("alias").or_else(|| properties.value("tag"));
        let name = clip(&name.unwrap_or_default(), 100);
        self.note_form(control, Form { paragraph, range, name, choices, is_filled });
    }
}
