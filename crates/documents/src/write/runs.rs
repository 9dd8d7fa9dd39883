//! Splits runs where text is deleted or markup is put in.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use super::markup::{Pen, element, field_character, text_element};
use super::splice::Splices;
use crate::xml::{Id, Node, Tree};

/// The offset past an element's text, or past an element that has none.
pub(super) const END: usize = usize::MAX;

/// A place between characters: in a `t`, or else before (0) or after ([`END`]) an element.
#[derive(Debug, Clone, Copy)]
pub(super) struct Point {
    pub node: Id,
    pub offset: usize,
}

/// What happens to one child of a run.
#[derive(Default)]
struct Cuts {
    /// These are in order, and do not overlap.
    deleted: Vec<Range<usize>>,
    added: BTreeMap<usize, String>,
}

/// The changes to the runs of one part.
pub(super) struct Runs<'a> {
    pub tree: &'a Tree,
    pub splices: Splices,
    /// The changes, keyed by the run and then by its child.
    cuts: BTreeMap<Id, BTreeMap<Id, Cuts>>,
}

impl<'a> Runs<'a> {
    pub(super) fn new(tree: &'a Tree) -> Self {
        Self { tree, splices: Splices::default(), cuts: BTreeMap::new() }
    }

    fn cuts(&mut self, child: Node<'_>) -> &mut Cuts {
        self.cuts.entry(child.parent().id).or_default().entry(child.id).or_default()
    }

    /// Deletes a range of a run's child, which must not lie before an earlier one.
    pub(super) fn delete(&mut self, child: Id, range: Range<usize>) {
        self.cuts(self.tree.node(child)).deleted.push(range);
    }

    /// Deletes everything from one element to another, but for what belongs to a comment or a note.
    pub(super) fn delete_all(&mut self, nodes: RangeInclusive<Id>, pen: &mut Pen) {
        let (mut id, end) = (*nodes.start(), self.tree.node(*nodes.end()).after());
        while id < end {
            let node = self.tree.node(id);
            id = node.after();
            match node.name() {
                "del" | "moveFrom" | "pPr" | "rPr" | "sdtPr" | "sdtEndPr" => {}
                "commentReference" | "footnoteRef" | "endnoteRef" => {}
                _ if node.parent().name() == "r" => self.delete(node.id, 0..END),
                name => {
                    match name {
                        "fldSimple" => self.delete_simple_field(node, pen),
                        "sdt" => self.delete_control(node, pen),
                        _ => {}
                    }
                    id = node.id + 1;
                }
            }
        }
    }

    /// Only a field that is made of runs can be tracked as deleted, so it is rewritten as one.
    fn delete_simple_field(&mut self, field: Node<'_>, pen: &mut Pen) {
        let mark = |kind: &str| field_character(kind, "");
        let instruction =
            text_element("delInstrText", &field.attribute("instr").unwrap_or_default());
        let head = [mark("begin"), element("r", &instruction), mark("separate")].concat();
        let (head, tail) = (pen.revision("del", &head), pen.revision("del", &mark("end")));
        let (outer, inner) = (field.range(), field.inner());
        if field.end_tag().is_empty() {
            return self.splices.replace(outer, head + &tail);
        }
        self.splices.replace(outer.start..inner.start, head);
        self.splices.replace(inner.end..outer.end, tail);
    }

    /// Word tracks the deletion of a control's two ends, apart from that of its text.
    fn delete_control(&mut self, control: Node<'_>, pen: &mut Pen) {
        let Some(content) = control.child("sdtContent") else { return };
        let mut range = || {
            let id = pen.id();
            let start = format!("<w:customXmlDelRangeStart {}/>", pen.attributes(id));
            (start, format!(r#"<w:customXmlDelRangeEnd w:id="{id}"/>"#))
        };
        let (opening, closing) = (range(), range());
        self.splices.insert(control.range().start, opening.0);
        self.splices.fill(content, opening.1, closing.0);
        self.splices.insert(control.range().end, closing.1);
    }

    /// Puts `markup` between runs, and outside another person's insertion.
    pub(super) fn add(&mut self, Point { node, offset }: Point, markup: String) {
        let node = self.tree.node(node);
        let is_edge = |it: Node<'_>| match offset {
            0 => it.earlier_siblings().all(|it| it.name() == "rPr"),
            END => it.later_siblings().next().is_none(),
            _ => false,
        };
        let mut outer = node;
        while (outer.parent().name() == "r" || is_insertion(outer.parent())) && is_edge(outer) {
            outer = outer.parent();
        }
        if node.parent().name() == "r" && !is_insertion(outer) {
            self.cuts(node).added.entry(offset).or_default().push_str(&markup);
        } else {
            let Range { start, end } = outer.range();
            self.splices.insert(if offset == 0 { start } else { end }, markup);
        }
    }

    pub(super) fn finish(mut self, pen: &mut Pen) -> Splices {
        for (run, cuts) in &self.cuts {
            let run = self.tree.node(*run);
            let mut split = Split { run, pen, done: String::new(), open: None, copies: 0 };
            for child in run.children().filter(|child| child.name() != "rPr") {
                match cuts.get(&child.id) {
                    Some(cuts) => split.cut(child, cuts),
                    None => split.push(false, child.markup()),
                }
            }
            split.close();
            self.splices.replace(run.range(), split.done);
        }
        self.splices
    }
}

fn is_insertion(node: Node<'_>) -> bool {
    matches!(node.name(), "ins" | "moveTo")
}

/// The runs that one run becomes.
struct Split<'a> {
    run: Node<'a>,
    pen: &'a mut Pen,
    done: String,
    /// Whether the run that is being built is deleted, and its content so far.
    open: Option<(bool, String)>,
    copies: usize,
}

impl Split<'_> {
    fn cut(&mut self, child: Node<'_>, Cuts { deleted, added }: &Cuts) {
        let text = child.text();
        let edges = deleted.iter().flat_map(|range| [range.start, range.end]);
        let mut offsets: Vec<_> = edges.chain(added.keys().copied()).chain([0, END]).collect();
        offsets.sort_unstable();
        offsets.dedup();
        for (index, &from) in offsets.iter().enumerate() {
            added.get(&from).inspect(|markup| self.interrupt(markup));
            let Some(&to) = offsets.get(index + 1) else { break };
            let next = deleted.get(deleted.partition_point(|range| range.end <= from));
            let is_deleted = next.is_some_and(|range| range.start <= from);
            let part = || &text[from..to.min(text.len())];
            let markup = match (child.name(), is_deleted) {
                ("t", true) => text_element("delText", part()),
                ("instrText", true) => text_element("delInstrText", part()),
                ("t", false) if offsets.len() > 2 => text_element("t", part()),
                _ => child.markup().into(),
            };
            self.push(is_deleted, &markup);
        }
    }

    fn push(&mut self, is_deleted: bool, markup: &str) {
        if self.open.as_ref().is_some_and(|open| open.0 != is_deleted) {
            self.close();
        }
        self.open.get_or_insert((is_deleted, String::new())).1 += markup;
    }

    fn close(&mut self) {
        let Some((is_deleted, content)) = self.open.take() else { return };
        let properties = self.run.properties("rPr");
        let original = properties.map_or("", Node::markup);
        let properties = match properties.and_then(|it| it.child("rPrChange")) {
            Some(change) if self.copies > 0 => self.pen.renumbered(original, change),
            _ => original.into(),
        };
        self.copies += 1;
        let run = [self.run.start_tag(), &properties, &content, self.run.end_tag()].concat();
        self.done += &if is_deleted { self.pen.revision("del", &run) } else { run };
    }

    fn interrupt(&mut self, markup: &str) {
        self.close();
        let parent = self.run.parent();
        if is_insertion(parent) {
            let resumed = self.pen.renumbered(parent.start_tag(), parent);
            self.done.extend([parent.end_tag(), markup, &resumed]);
        } else {
            self.done += markup;
        }
    }
}
