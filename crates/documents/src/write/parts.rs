//! Adds parts to a package, with the content types and relationships that they need.

use std::collections::{BTreeMap, HashSet};

use quick_xml::escape::escape;

use super::splice::Splices;
use crate::WordFile;
use crate::package::{self, CONTENT_TYPES};
use crate::xml::Tree;

const DECLARATION: &str = r#"<?xml version="1.0" encoding="UTF-8" standalone="yes"?>"#;
const CONTENT_TYPE: &str = "application/vnd.openxmlformats-officedocument.wordprocessingml";
const RELATIONSHIPS: &str = "http://schemas.openxmlformats.org/package/2006/relationships";

pub(super) struct NewPart {
    /// The last word of its relationship's type, and of its content type.
    pub kind: &'static str,
    /// The rest of its relationship's type.
    pub base: &'static str,
    /// Its name, if the main part has a relationship to it already.
    pub name: Option<String>,
    pub markup: String,
}

pub(super) fn add(file: &WordFile, new: Vec<NewPart>, parts: &mut BTreeMap<String, String>) {
    let main = &file.parts[0].name;
    let links = file.relationships.iter().flat_map(|tree| tree.root().children());
    let ids: HashSet<_> = links.filter_map(|link| link.raw_attribute("Id")).collect();
    let (mut types, mut links) = (Vec::new(), Vec::new());
    for NewPart { kind, base, name, markup } in new {
        let name = name.unwrap_or_else(|| {
            let target = unused(kind, ".xml", |it| file.package.has(&package::resolve(main, it)));
            let id = unused(&format!("rId{kind}"), "", |id| ids.contains(id));
            links.push(format!(r#"Id="{id}" Type="{base}/{kind}" Target="{target}""#));
            package::resolve(main, &target)
        });
        let mut listed =
            file.content_types.root().children().filter_map(|it| it.attribute("PartName"));
        if !listed.any(|it| package::key(&it) == package::key(&name)) {
            types.push(format!(
                r#"PartName="/{}" ContentType="{CONTENT_TYPE}.{kind}+xml""#,
                escape(&name)
            ));
        }
        parts.insert(name, [DECLARATION, &markup].concat());
    }
    if !types.is_empty() {
        parts.insert(CONTENT_TYPES.into(), listed_in(&file.content_types, "Override", &types));
    }
    if !links.is_empty() {
        let listing = match &file.relationships {
            Some(tree) => listed_in(tree, "Relationship", &links),
            None => {
                let entries = entries("Relationship", &links);
                format!(
                    r#"{DECLARATION}<Relationships xmlns="{RELATIONSHIPS}">{entries}</Relationships>"#
                )
            }
        };
        parts.insert(package::relationships_part(main), listing);
    }
}

fn unused(stem: &str, ending: &str, is_used: impl Fn(&str) -> bool) -> String {
    let numbers = std::iter::once(String::new()).chain((1..).map(|it: u32| it.to_string()));
    numbers.map(|it| format!("{stem}{it}{ending}")).find(|it| !is_used(it)).unwrap_or_default()
}

fn entries(name: &str, attributes: &[String]) -> String {
    attributes.iter().map(|it| format!("<{name} {it}/>")).collect()
}

/// A listing with more entries, in the root's namespace.
fn listed_in(tree: &Tree, name: &str, attributes: &[String]) -> String {
    let mut splices = Splices::default();
    splices.fill(
        tree.root(),
        String::new(),
        entries(&[tree.root().prefix(), name].concat(), attributes),
    );
    splices.apply(&tree.text)
}
