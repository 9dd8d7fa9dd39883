//! What a template's fields keep beside their text, and from which Word would restore that.

use std::collections::HashSet;
use std::ops::Range;

use super::markup::{children, element, field_character, text_element};
use super::splice::Splices;
use crate::Unreadable;
use crate::read::forms::{BOXES, binding, entries};
use crate::xml::{Node, Tree};

/// The runs of a copy of an older check box or list, set to `choice`. Word cannot track the state
/// of these, so a tracked change replaces the whole field.
pub(super) fn chosen(data: Node<'_>, choice: &str, format: &str) -> String {
    let (mut settings, mut instruction) = (String::new(), " FORMDROPDOWN ");
    for setting in data.children() {
        settings += &match setting.name() {
            "checkBox" => {
                instruction = " FORMCHECKBOX ";
                let state = format!(r#"<w:checked w:val="{}"/>"#, u8::from(choice == BOXES[1]));
                element("checkBox", &(children(Some(setting), |it| it != "checked") + &state))
            }
            "ddList" => {
                let index = entries(setting).position(|it| it == choice).unwrap_or(0);
                let others = children(Some(setting), |it| it != "result");
                element("ddList", &format!(r#"<w:result w:val="{index}"/>{others}"#))
            }
            _ => setting.markup().into(),
        };
    }
    let data = element("ffData", &settings);
    let begin = format!(r#"{format}<w:fldChar w:fldCharType="begin">{data}</w:fldChar>"#);
    let instruction = [format, &text_element("instrText", instruction)].concat();
    [element("r", &begin), element("r", &instruction), field_character("end", format)].concat()
}

/// The edited part, in which no control whose text has changed has a binding or a stored date.
///
/// On opening a file, Word replaces the content of a bound control with the bound value (ECMA-376,
/// 17.5.2.6). The old value would undo the edit, and the new one could leave it untracked.
pub(super) fn detached(old: &Tree, edited: String) -> Result<String, Unreadable> {
    if !["dataBinding", "fullDate"].iter().any(|it| old.text.contains(it)) {
        return Ok(edited);
    }
    let known: HashSet<_> = sources(old).map(|(at, text)| (&old.text[at], text)).collect();
    let (new, mut splices) = (Tree::parse("a part", edited.into_bytes())?, Splices::default());
    for (at, text) in sources(&new) {
        if !known.contains(&(&new.text[at.clone()], text)) {
            splices.replace(at, String::new());
        }
    }
    Ok(splices.apply(&new.text))
}

/// Where each binding and each stored date is, with the text of its control.
fn sources(tree: &Tree) -> impl Iterator<Item = (Range<usize>, String)> {
    let controls = tree.root().descendants().filter(|it| it.name() == "sdt");
    controls.filter(|it| it.ancestors().all(|it| it.name() != "sdtPr")).flat_map(move |control| {
        let properties = control.properties("sdtPr");
        let date = properties.and_then(|it| {
            let value = it.child("date")?.raw_attribute("fullDate")?;
            let before = &tree.text[..tree.offset_of(value)];
            let start = before[..before.rfind("fullDate")?].rfind([' ', '\t', '\r', '\n'])?;
            Some(start..before.len() + value.len() + 1)
        });
        let text =
            move || control.descendants().filter(|it| it.name() == "t").map(Node::text).collect();
        properties
            .and_then(binding)
            .map(Node::range)
            .into_iter()
            .chain(date)
            .map(move |at| (at, text()))
    })
}
