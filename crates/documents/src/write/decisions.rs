//! Accepts and rejects revisions as Word does. It copies the part, and rebuilds only the elements
//! that hold a labelled one.

use std::collections::{BTreeMap, HashMap};

use super::labels::{Label, Labels};
use crate::read::blocks::{is_block, is_table};
use crate::xml::{Id, Node, Tree};

pub(super) fn decided(tree: &Tree, labels: &Labels) -> String {
    let decision = |node: Node<'_>| match labels.of(node)? {
        Label::Mirror => None,
        label => Some((node.id, label == Label::Accept)),
    };
    let decisions = tree.root().descendants().filter_map(decision).collect();
    let Tree { text, .. } = tree;
    let mut writer = Writer {
        text,
        decisions,
        out: String::new(),
        displaced: String::new(),
        solid: 0,
        restores: false,
    };
    writer.out += &text[..tree.root().range().start];
    writer.node(tree.root());
    writer.out + &text[tree.root().range().end..]
}

struct Writer<'a> {
    text: &'a str,
    /// For each labelled element, whether it is accepted.
    decisions: BTreeMap<Id, bool>,
    out: String,
    /// What has lost its paragraph, and goes at the start of the next.
    displaced: String,
    /// Counts the elements written that can only stand in a paragraph.
    solid: usize,
    /// Whether the text that is being written is deleted no longer.
    restores: bool,
}

/// Whether it only marks a place, and may stand between paragraphs as well as in one.
fn is_marker(node: Node<'_>) -> bool {
    node.name().ends_with("Start") || node.name().ends_with("End") || node.name() == "proofErr"
}

/// The children of a properties element that a change of formatting does not cover, as the schema
/// orders them: those before the formatting, and those after it.
fn uncovered(properties: &str) -> [&'static [&'static str]; 2] {
    match properties {
        "rPr" => [&["ins", "del", "moveFrom", "moveTo"], &[]],
        "sectPr" => [&["headerReference", "footerReference"], &[]],
        "pPr" => [&[], &["rPr", "sectPr"]],
        "trPr" => [&[], &["ins", "del"]],
        "tcPr" => [&[], &["cellIns", "cellDel", "cellMerge"]],
        _ => [&[], &[]],
    }
}

impl Writer<'_> {
    /// Whether this is a revision whose content the decision removes.
    fn removes(&self, revision: Node<'_>) -> bool {
        self.decisions.get(&revision.id).is_some_and(|accepts| match revision.name() {
            "ins"
            | "moveTo"
            | "cellIns"
            | "customXmlInsRangeStart"
            | "customXmlMoveToRangeStart" => !accepts,
            "del"
            | "moveFrom"
            | "cellDel"
            | "customXmlDelRangeStart"
            | "customXmlMoveFromRangeStart" => *accepts,
            _ => false,
        })
    }

    fn holds_decision(&self, node: Node<'_>) -> bool {
        self.decisions.range(node.id..node.after()).next().is_some()
    }

    fn has_removal(&self, properties: Option<Node<'_>>) -> bool {
        properties.is_some_and(|it| it.children().any(|it| self.removes(it)))
    }

    /// Whether a part of a table goes, by its own revision or because all that it holds does.
    fn goes(&self, node: Node<'_>) -> bool {
        let is_part =
            |it: &Node<'_>| matches!(it.name(), "tr" | "tc" | "sdt" | "sdtContent" | "customXml");
        let is_emptied = || {
            let mut parts = node.children().filter(|it| is_part(it) || is_block(*it)).peekable();
            parts.peek().is_some() && parts.all(|it| is_part(&it) && self.goes(it))
        };
        self.holds_decision(node)
            && match node.name() {
                "tc" => self.has_removal(node.properties("tcPr")),
                "tr" => self.has_removal(node.properties("trPr")) || is_emptied(),
                "tbl" => is_emptied(),
                "sdt" | "sdtContent" | "customXml" => {
                    node.ancestors()
                        .find(|it| !matches!(it.name(), "sdt" | "sdtContent" | "customXml"))
                        .is_some_and(|it| matches!(it.name(), "tbl" | "tr"))
                        && is_emptied()
                }
                _ => false,
            }
    }

    fn node(&mut self, node: Node<'_>) {
        let is_waiting = !self.displaced.is_empty()
            && (is_block(node) || matches!(node.name(), "tr" | "tc" | "sdtContent"));
        if !(self.holds_decision(node) || self.restores || is_waiting) {
            self.solid += usize::from(!is_marker(node));
            self.out += node.markup();
            return;
        }
        if self.decisions.contains_key(&node.id) {
            return self.revision(node);
        }
        let is_rejected = |it: &Node<'_>| self.decisions.get(&it.id) == Some(&false);
        let change = node
            .children()
            .find(|it| is_rejected(it) && it.name().strip_suffix("Change") == Some(node.name()));
        match node.name() {
            _ if self.goes(node) => {
                let kept = self.salvaged(node);
                self.displaced += &kept;
            }
            _ if change.is_some() => self.old_format(node, change),
            "p" => self.paragraph(node),
            "rPr" | "trPr"
                if !self.restores
                    && node.children().all(|it| self.decisions.contains_key(&it.id)) => {}
            "numPr" if self.has_removal(Some(node)) => {}
            "delText" | "delInstrText" => {
                let prefix = node.prefix();
                let name = if node.name() == "delText" { "t" } else { "instrText" };
                let text = &self.text[node.inner()];
                self.out +=
                    &format!(r#"<{prefix}{name} xml:space="preserve">{text}</{prefix}{name}>"#);
            }
            "sdt"
                if node
                    .earlier_siblings()
                    .take_while(|it| is_marker(*it))
                    .any(|it| self.removes(it)) =>
            {
                node.child("sdtContent").inspect(|content| self.content(*content));
            }
            "hyperlink" | "smartTag" | "fldSimple" | "ins" | "moveTo" | "del" | "moveFrom" => {
                let restores = self.restores && node.name() != "del";
                let outer = std::mem::replace(&mut self.restores, restores);
                let (start, solid) = (self.out.len(), self.solid);
                self.content(node);
                // One that has lost all its content goes too.
                if self.solid > solid || !self.holds_decision(node) {
                    self.out.insert_str(start, node.start_tag());
                    self.out += node.end_tag();
                }
                self.restores = outer;
            }
            _ => {
                self.solid += usize::from(!is_marker(node));
                self.out += node.start_tag();
                self.content(node);
                self.out += node.end_tag();
            }
        }
    }

    fn revision(&mut self, node: Node<'_>) {
        if self.removes(node) {
            let kept = self.salvaged(node);
            self.solid += usize::from(kept.contains("commentReference"));
            self.out += &kept;
        } else if matches!(node.name(), "ins" | "moveTo" | "del" | "moveFrom") {
            let outer = self.restores;
            self.restores |= matches!(node.name(), "del" | "moveFrom");
            self.content(node);
            self.restores = outer;
        }
    }

    /// Writes what lies between an element's tags.
    fn content(&mut self, parent: Node<'_>) {
        self.content_from(parent, parent.inner().start);
    }

    fn content_from(&mut self, parent: Node<'_>, start: usize) {
        let mut at = start;
        for child in parent.children().filter(|it| it.range().start >= start) {
            self.out += &self.text[at..child.range().start];
            self.node(child);
            at = child.range().end;
        }
        self.out += &self.text[at..parent.inner().end];
    }

    fn old_format(&mut self, properties: Node<'_>, change: Option<Node<'_>>) {
        let [first, last] = uncovered(properties.name());
        self.out += properties.start_tag();
        properties.children().filter(|it| first.contains(&it.name())).for_each(|it| self.node(it));
        let old = change.into_iter().flat_map(Node::children).take(1).flat_map(Node::children);
        let is_covered = |it: &Node<'_>| !first.contains(&it.name()) && !last.contains(&it.name());
        self.out.extend(old.filter(is_covered).map(Node::markup));
        properties.children().filter(|it| last.contains(&it.name())).for_each(|it| self.node(it));
        self.out += properties.end_tag();
    }

    fn loses_mark(&self, paragraph: Node<'_>) -> bool {
        paragraph.name() == "p"
            && self.has_removal(paragraph.properties("pPr").and_then(|it| it.child("rPr")))
    }

    /// A paragraph that loses its mark joins the next. With none to join, it goes if it is empty,
    /// unless its cell or story would then not end in a paragraph, or two tables would touch.
    fn paragraph(&mut self, node: Node<'_>) {
        let properties = node.properties("pPr");
        let outer = std::mem::take(&mut self.out);
        let (before, solid) = (std::mem::take(&mut self.displaced), self.solid);
        self.content_from(node, properties.map_or(node.inner().start, |it| it.range().end));
        let own = std::mem::replace(&mut self.out, outer);
        let is_empty = self.solid == solid;
        let loses_mark = self.loses_mark(node);
        let content = before + &if is_empty && loses_mark { self.salvaged(node) } else { own };

        if loses_mark {
            let stays = |it: &Node<'_>| is_block(*it) && !self.goes(*it);
            let next = node.later_siblings().find(stays);
            if next.is_some_and(|it| it.name() == "p") {
                self.displaced = content;
                return;
            }
            let previous = node.earlier_siblings().filter(stays).find(|it| !self.loses_mark(*it));
            let control = node.ancestors().nth(1).filter(|it| it.name() == "sdt");
            let is_needed = match next {
                Some(_) => is_table(next) && is_table(previous),
                None if control.is_some_and(|it| it.later_siblings().any(is_block)) => false,
                None => previous.is_none_or(|it| it.name() != "p"),
            };
            if !is_needed && only_markers(&content) {
                self.out += &content;
                return;
            }
        }
        self.solid += 1;
        if node.end_tag().is_empty() {
            let open = node.start_tag().trim_end_matches('>').trim_end_matches('/');
            self.out += &format!("{open}>{content}</{}>", node.qualified_name());
            return;
        }
        self.out += node.start_tag();
        if let Some(properties) = properties {
            self.out += &self.text[node.inner().start..properties.range().start];
            self.node(properties);
        }
        self.out.extend([&content, node.end_tag()]);
    }

    /// What must outlast content that goes: comments, and ranges whose other end is elsewhere.
    fn salvaged(&self, gone: Node<'_>) -> String {
        fn range(node: Node<'_>) -> (&str, Option<&str>) {
            (
                node.name().trim_end_matches("Start").trim_end_matches("End"),
                node.raw_attribute("id"),
            )
        }
        let is_end = |it: &Node<'_>| {
            is_marker(*it) && it.name() != "proofErr" && !self.decisions.contains_key(&it.id)
        };
        let mut ends = HashMap::<_, usize>::new();
        gone.descendants().filter(is_end).for_each(|it| *ends.entry(range(it)).or_default() += 1);
        let kept = |node: Node<'_>| match node.name() {
            "commentReference" => Some(format!("<w:r>{}</w:r>", node.markup())),
            name => {
                let is_kept =
                    is_end(&node) && (name.starts_with("comment") || ends[&range(node)] == 1);
                is_kept.then(|| node.markup().into())
            }
        };
        gone.descendants().filter_map(kept).collect()
    }
}

/// Whether this markup may stand between paragraphs.
fn only_markers(markup: &str) -> bool {
    let tree = Tree::parse("", format!("<all>{markup}</all>").into_bytes());
    let is_marker =
        |it: Node<'_>| it.local_name().ends_with("Start") || it.local_name().ends_with("End");
    tree.is_ok_and(|tree| tree.root().children().all(is_marker))
}
