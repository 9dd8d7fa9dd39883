//! The pieces that new markup is made of.

use std::collections::{BTreeMap, HashSet};

use quick_xml::escape::{escape, partial_escape};

use super::Signature;
use super::splice::Extension;
use crate::plan::{Citation, Rich, Style};
use crate::xml::{Node, Tree};

const W16DU: Extension = ("w16du", "http://schemas.microsoft.com/office/word/2023/wordml/word16du");

/// Signs revisions, and gives out ids that nothing in the document has.
pub(super) struct Pen {
    signature: String,
    /// The attribute that gives a revision's time in UTC, if that is not the local time.
    utc: String,
    /// By the paragraph that new cross-references name: its bookmark, and what they show.
    pub citations: BTreeMap<usize, (String, Citation)>,
    taken: HashSet<u32>,
    last: u32,
}

impl Pen {
    pub(super) fn new<'a>(by: &Signature<'_>, trees: impl Iterator<Item = &'a Tree>) -> Self {
        // Dozens of kinds of element share these ids, so every `id` counts as taken. Skipping a
        // free one does no harm.
        let ids = |tree: &'a Tree| {
            memchr::memmem::find_iter(tree.text.as_bytes(), ":id").filter_map(|at| {
                let value = tree.text[at + 3..].trim_start().strip_prefix('=')?.trim_start();
                let digits = value.strip_prefix(['"', '\''])?;
                digits[..digits.find(|it: char| !it.is_ascii_digit())?].parse::<u32>().ok()
            })
        };
        let signature = format!(r#"w:author="{}" w:date="{}""#, escape(by.author), escape(by.date));
        let utc = (by.utc != by.date).then(|| format!(r#" w16du:dateUtc="{}""#, escape(by.utc)));
        let (utc, citations) = (utc.unwrap_or_default(), BTreeMap::new());
        Self { signature, utc, citations, taken: trees.flat_map(ids).collect(), last: 0 }
    }

    /// What a part must declare to hold its revisions.
    pub(super) fn extension(&self) -> Option<Extension> {
        (!self.utc.is_empty()).then_some(W16DU)
    }

    pub(super) fn id(&mut self) -> u32 {
        self.last += 1;
        while self.taken.contains(&self.last) {
            self.last += 1;
        }
        self.last
    }

    pub(super) fn attributes(&self, id: u32) -> String {
        format!(r#"w:id="{id}" {}"#, self.signature)
    }

    /// A revision of this name around `content`, which may be nothing.
    pub(super) fn revision(&mut self, name: &str, content: &str) -> String {
        let id = self.id();
        match content {
            "" => format!("<w:{name} {}{}/>", self.attributes(id), self.utc),
            _ => format!("<w:{name} {}{}>{content}</w:{name}>", self.attributes(id), self.utc),
        }
    }

    /// A tracked insertion of `text`, formatted as `properties` (an `rPr`) says.
    pub(super) fn insertion(&mut self, text: &Rich, properties: Option<Node<'_>>) -> String {
        let stretch = |(text, style): (&str, Style)| {
            let format = styled(properties, style);
            let Some((bookmark, citation)) = style.reference.and_then(|it| self.citations.get(&it))
            else {
                return run(text, &format);
            };
            let switch = if citation.is_automatic { r"\w " } else { "" };
            let instruction = text_element("instrText", &format!(r" REF {bookmark} {switch}\h "));
            let [begin, separate, end] =
                ["begin", "separate", "end"].map(|it| field_character(it, &format));
            [
                begin,
                element("r", &[&*format, &instruction].concat()),
                separate,
                run(&citation.text, &format),
                end,
            ]
            .concat()
        };
        let runs: String = text.stretches().into_iter().map(stretch).collect();
        if runs.is_empty() { runs } else { self.revision("ins", &runs) }
    }

    /// `markup`, which holds the start tag of `revision`, for a second part of that revision.
    pub(super) fn renumbered(&mut self, markup: &str, revision: Node<'_>) -> String {
        let Some(old) = revision.raw_attribute("id") else { return markup.into() };
        // Both are slices of the part's text.
        let at = old.as_ptr().addr() - markup.as_ptr().addr();
        format!("{}{}{}", &markup[..at], self.id(), &markup[at + old.len()..])
    }
}

pub(super) fn field_character(kind: &str, properties: &str) -> String {
    format!(r#"<w:r>{properties}<w:fldChar w:fldCharType="{kind}"/></w:r>"#)
}

/// An `rPr` as `properties` is, and bold or italic if the style says so.
pub(super) fn styled(properties: Option<Node<'_>>, style: Style) -> String {
    let mut format = String::new();
    // The schema has these first, and in this order.
    let leading = [
        ("rStyle", false),
        ("rFonts", false),
        ("b", style.bold),
        ("bCs", style.bold),
        ("i", style.italic),
        ("iCs", style.italic),
    ];
    for (name, is_set) in leading {
        format +=
            &if is_set { format!("<w:{name}/>") } else { children(properties, |it| it == name) };
    }
    format +=
        &children(properties, |name| is_inherited(name) && leading.iter().all(|it| it.0 != name));
    element("rPr", &format)
}

/// An element around `content`, or an empty string if there is no content.
pub(super) fn element(name: &str, content: &str) -> String {
    if content.is_empty() { String::new() } else { format!("<w:{name}>{content}</w:{name}>") }
}

pub(super) fn text_element(name: &str, text: &str) -> String {
    format!(r#"<w:{name} xml:space="preserve">{}</w:{name}>"#, partial_escape(text))
}

pub(super) fn run(text: &str, properties: &str) -> String {
    let mut content = properties.to_owned();
    for stretch in text.split_inclusive(['\t', '\n']) {
        let words = stretch.trim_end_matches(['\t', '\n']);
        if !words.is_empty() {
            content += &text_element("t", words);
        }
        content += match &stretch[words.len()..] {
            "\t" => "<w:tab/>",
            "\n" => "<w:br/>",
            _ => "",
        };
    }
    element("r", &content)
}

/// The markup of the children of `parent` whose names pass.
pub(super) fn children(parent: Option<Node<'_>>, passes: impl Fn(&str) -> bool) -> String {
    let all = parent.into_iter().flat_map(Node::children);
    all.filter(|child| passes(child.name())).map(Node::markup).collect()
}

/// What new text takes from an `rPr`: not its history, nor what would hide it from a reviewer.
pub(super) fn character_format(properties: Option<Node<'_>>) -> String {
    children(properties, is_inherited)
}

fn is_inherited(name: &str) -> bool {
    !["ins", "del", "moveFrom", "moveTo", "rPrChange", "vanish", "specVanish"].contains(&name)
}
