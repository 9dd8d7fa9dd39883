//! New comments, and the part that holds them.

use std::collections::{BTreeMap, HashSet};

use quick_xml::escape::escape;

use super::markup::{Pen, run};
use super::splice::Splices;
use crate::WordFile;
use crate::package::{self, CONTENT_TYPES};
use crate::xml::{STRICT, Tree};

const DECLARATION: &str = r#"<?xml version="1.0" encoding="UTF-8" standalone="yes"?>"#;
const CONTENT_TYPE: &str =
    "application/vnd.openxmlformats-officedocument.wordprocessingml.comments+xml";
const RELATIONSHIPS: &str = "http://schemas.openxmlformats.org/package/2006/relationships";

/// The markup of the new comments.
#[derive(Default)]
pub(super) struct Comments(String);

impl Comments {
    /// Returns the markup for the start and the end of what it is about.
    pub(super) fn add(&mut self, text: &str, pen: &mut Pen) -> (String, String) {
        let id = pen.id();
        self.0 += &format!("<w:comment {}>", pen.attributes(id));
        for (index, line) in text.lines().enumerate() {
            let sign = if index == 0 { "<w:r><w:annotationRef/></w:r>" } else { "" };
            self.0 += &format!("<w:p>{sign}{}</w:p>", run(line, ""));
        }
        self.0 += "</w:comment>";
        (
            format!(r#"<w:commentRangeStart w:id="{id}"/>"#),
            format!(
                r#"<w:commentRangeEnd w:id="{id}"/><w:r><w:commentReference w:id="{id}"/></w:r>"#
            ),
        )
    }

    pub(super) fn write(self, file: &WordFile, word: &str, parts: &mut BTreeMap<String, String>) {
        if self.0.is_empty() {
            return;
        }
        let name = match &file.comments {
            Some((name, Some(tree))) => {
                let mut splices = Splices::default();
                splices.declare_prefixes(tree, word);
                parts.insert(name.clone(), appended(tree, splices, self.0));
                return;
            }
            Some((name, None)) => name.clone(),
            None => link(file, word, parts),
        };
        let types = file.content_types.root();
        let mut listed = types.children().filter_map(|it| it.attribute("PartName"));
        if !listed.any(|it| package::key(&it) == package::key(&name)) {
            let attributes =
                format!(r#"PartName="/{}" ContentType="{CONTENT_TYPE}""#, escape(&name));
            parts.insert(
                CONTENT_TYPES.into(),
                listed_in(&file.content_types, "Override", &attributes),
            );
        }
        let part = format!(r#"{DECLARATION}<w:comments xmlns:w="{word}">{}</w:comments>"#, self.0);
        parts.insert(name, part);
    }
}

/// Relates the main part to a part for comments, and returns the name for that.
fn link(file: &WordFile, word: &str, parts: &mut BTreeMap<String, String>) -> String {
    let main = &file.parts[0].name;
    let target = unused("comments", ".xml", |it| file.package.has(&package::resolve(main, it)));
    let links = file.relationships.iter().flat_map(|tree| tree.root().children());
    let ids: HashSet<_> = links.filter_map(|link| link.raw_attribute("Id")).collect();
    let id = unused("rIdComments", "", |id| ids.contains(id));
    let base = match word {
        STRICT => "http://purl.oclc.org/ooxml/officeDocument/relationships",
        _ => "http://schemas.openxmlformats.org/officeDocument/2006/relationships",
    };
    let attributes = format!(r#"Id="{id}" Type="{base}/comments" Target="{target}""#);
    let listing = match &file.relationships {
        Some(tree) => listed_in(tree, "Relationship", &attributes),
        None => format!(
            r#"{DECLARATION}<Relationships xmlns="{RELATIONSHIPS}"><Relationship {attributes}/></Relationships>"#
        ),
    };
    parts.insert(package::relationships_part(main), listing);
    package::resolve(main, &target)
}

fn unused(stem: &str, ending: &str, is_used: impl Fn(&str) -> bool) -> String {
    let numbers = std::iter::once(String::new()).chain((1..).map(|it: u32| it.to_string()));
    numbers.map(|it| format!("{stem}{it}{ending}")).find(|it| !is_used(it)).unwrap_or_default()
}

/// A listing with one more entry, in the root's namespace.
fn listed_in(tree: &Tree, name: &str, attributes: &str) -> String {
    let prefix = tree.root().qualified_name().trim_end_matches(tree.root().local_name());
    appended(tree, Splices::default(), format!("<{prefix}{name} {attributes}/>"))
}

fn appended(tree: &Tree, mut splices: Splices, markup: String) -> String {
    splices.fill(tree.root(), String::new(), markup);
    splices.apply(&tree.text)
}
