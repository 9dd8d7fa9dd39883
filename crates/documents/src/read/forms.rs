//! The content controls and the older form fields that a person could fill in.

use std::ops::Range;

use super::inline::LONGEST_CODE;
use super::references::Mark;
use super::story::Reader;
use crate::details::Form;
use crate::snapshot::{Obstacle, clip};
use crate::xml::Node;

/// How an older check box reads, when it is empty and when it is ticked.
pub(crate) const BOXES: [&str; 2] = ["☐", "☒"];

/// A field that has begun in struck text, and not ended.
pub(super) struct StruckField<'a> {
    begin: Node<'a>,
    start: Mark,
    instruction: String,
}

/// The setting by which Word takes a control's text from the document's properties or data.
pub(crate) fn binding(properties: Node<'_>) -> Option<Node<'_>> {
    let child = |name| properties.children().find(|it| it.local_name() == name);
    child("dataBinding").filter(|_| child("repeatingSection").is_none())
}

/// Names the bound value. Each control has prefixes of its own, so those are left out.
fn value_of(binding: Node<'_>) -> String {
    let [store, path] =
        ["storeItemID", "xpath"].map(|it| binding.attribute(it).unwrap_or_default());
    let is_name = |it: &str| it.chars().all(char::is_alphanumeric);
    let steps = path
        .split('/')
        .map(|it| it.split_once(':').filter(|it| is_name(it.0)).map_or(it, |it| it.1));
    store.to_ascii_uppercase() + &steps.collect::<Vec<_>>().join("/").replace("[1]", "")
}

/// What a check box in a content control shows when it is empty, and when it is ticked.
pub(crate) fn symbols(checkbox: Node<'_>) -> [char; 2] {
    [("uncheckedState", '☐'), ("checkedState", '☒')].map(|(name, usual)| {
        let state = checkbox.children().find(|it| it.local_name() == name);
        let code = state.and_then(|it| u32::from_str_radix(it.raw_attribute("val")?, 16).ok());
        code.and_then(char::from_u32).unwrap_or(usual)
    })
}

/// The entries of an older list. An empty one reads as a space, so that it can be a target.
pub(crate) fn entries(list: Node<'_>) -> impl Iterator<Item = String> {
    let values = list.named("listEntry").map(|it| it.attribute("val").unwrap_or_default());
    values.map(|it| if it.is_empty() { " ".into() } else { it.replace(char::is_control, " ") })
}

/// What a field shows and what it could, if it is an older check box or list.
pub(super) fn choice(begin: Node<'_>) -> Option<(String, Vec<String>)> {
    let data = begin.child("ffData")?;
    if let Some(boxed) = data.child("checkBox") {
        let is_ticked =
            boxed.is_on(if boxed.child("checked").is_some() { "checked" } else { "default" });
        return Some((BOXES[usize::from(is_ticked)].into(), BOXES.map(String::from).into()));
    }
    let list = data.child("ddList")?;
    let all: Vec<_> = entries(list).collect();
    let index: usize = list.number("result").or_else(|| list.number("default")).unwrap_or(0);
    Some((all.get(index).or(all.first())?.clone(), all))
}

impl<'a> Reader<'a> {
    /// Why the text of a content control cannot be edited, if it cannot.
    pub(super) fn obstacle(&self, control: Node<'_>) -> Option<Obstacle> {
        let properties = control.properties("sdtPr")?;
        let is_choice = |it: Node<'_>| ["dropDownList", "checkbox"].contains(&it.local_name());
        if matches!(properties.value("lock").as_deref(), Some("contentLocked" | "sdtContentLocked"))
        {
            Some(Obstacle::Locked)
        } else if self.as_released && binding(properties).is_some() {
            Some(Obstacle::Bound)
        } else if properties.is_on("showingPlcHdr") || properties.children().any(is_choice) {
            Some(Obstacle::Form)
        } else {
            None
        }
    }

    /// Reads a struck field character. At the end of a check box or a list, it gives what that showed.
    pub(super) fn struck_field(&mut self, character: Node<'a>) -> Option<String> {
        match character.raw_attribute("fldCharType")? {
            "begin" => {
                let field = StruckField {
                    begin: character,
                    start: self.mark(),
                    instruction: String::new(),
                };
                self.flow.struck_fields.push(field);
                None
            }
            "end" => {
                let StruckField { begin, start, instruction } = self.flow.struck_fields.pop()?;
                self.note_reference(&instruction, start);
                choice(begin).filter(|_| self.mark() == start && !self.as_released).map(|it| it.0)
            }
            _ => None,
        }
    }

    pub(super) fn struck_instruction(&mut self, code: Node<'a>) {
        let field = self.flow.struck_fields.last_mut();
        if let Some(field) = field.filter(|it| it.instruction.len() < LONGEST_CODE) {
            field.instruction += &clip(&code.text(), LONGEST_CODE);
        }
    }

    /// Notes one of the fields of older templates, whose result began at `start`.
    pub(super) fn note_form_field(&mut self, begin: Node<'a>, start: usize, choices: Vec<String>) {
        let data = begin.child("ffData");
        if data.is_some_and(|it| it.child("enabled").is_some() && !it.is_on("enabled")) {
            return;
        }
        let name = data.and_then(|it| it.value("name")).unwrap_or_default();
        let (paragraph, range, name) = (self.layouts.len(), start..self.offset(), clip(&name, 100));
        self.note_form(begin, Form { paragraph, range, name, choices, ..Form::default() });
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
        let (obstacle, binding) = (self.obstacle(control), binding(properties).map(value_of));
        let is_filled = match obstacle {
            _ if child(properties, "picture").is_some() => return,
            Some(Obstacle::Form) => false,
            // It is replaced whole, so that the others which are bound to its value can follow.
            _ if binding.is_some() => false,
            None if takes_text => true,
            _ => return,
        };
        let choices = if let Some(boxed) = child(properties, "checkbox") {
            symbols(boxed).map(String::from).into()
        } else {
            let items = child(properties, "dropDownList").into_iter().flat_map(Node::children);
            let shown =
                items.filter_map(|it| it.attribute("displayText").or(it.attribute("value")));
            shown.map(Into::into).collect()
        };
        let name = properties.value("alias").or_else(|| properties.value("tag"));
        let name = clip(&name.unwrap_or_default(), 100);
        let is_locked = obstacle == Some(Obstacle::Locked);
        self.note_form(
            control,
            Form { paragraph, range, name, choices, is_filled, is_locked, binding },
        );
    }
}
