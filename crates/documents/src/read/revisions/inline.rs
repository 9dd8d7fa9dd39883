//! Reads the revisions within a paragraph: text that is inserted, struck or moved.

use super::{Kind, Reader, kind_of};
use crate::details::Span;
use crate::snapshot::clip;
use crate::xml::Node;

/// The most characters of hidden text that a revision's detail quotes.
const LONGEST_DETAIL: usize = 300;

impl<'a> Reader<'a> {
    fn push_span(&mut self, node: Node<'a>, revision: usize, removed: String) -> usize {
        let (slot, at) = (self.slot(), self.offset());
        let inserted = self.tracking.inserting.filter(|_| !removed.is_empty());
        self.tracking.span_elements.push((self.flow.part, node.id));
        let spans = &mut self.snapshot.details.spans;
        spans.push(Span { slot, revision, range: at..at, removed, inserted });
        spans.len() - 1
    }

    /// Reads an `ins` or a `moveTo`.
    pub(in crate::read) fn insertion(&mut self, node: Node<'a>, is_nested: bool) {
        let start = self.offset();
        let index = self.revision_of(node, kind_of(node.name()), start);
        let span = self.push_span(node, index, String::new());
        let inserting = self.tracking.inserting.replace(index);
        let outer = self.tracking.current.replace(index);
        let objects = self.flow.draft.paragraph.objects.len();
        let hidden = &self.snapshot.details.hidden;
        let hidden = (hidden.len(), hidden.last().map_or(0, |it| it.1.len()));
        self.inline(node, true);
        let now = &self.snapshot.details.hidden;
        let known = if now.len() == hidden.0 { hidden.1 } else { 0 };
        let unseen = now.last().and_then(|it| it.1.get(known..)).filter(|it| !it.is_empty());
        let unseen = unseen.map(|it| format!("hidden text {:?}", clip(it, LONGEST_DETAIL)));
        let objects = self.flow.draft.paragraph.objects.iter().skip(objects).take(8);
        let objects: Vec<_> = objects.filter(|it| *it != "hidden text").cloned().collect();
        objects.iter().chain(&unseen).for_each(|it| self.mention(Some(index), it));
        (self.tracking.current, self.tracking.inserting) = (outer, inserting);
        self.snapshot.details.spans[span].range.end = self.offset();
        let text = &self.flow.draft.paragraph.text[start..];
        let text = if is_nested { self.tracking.repeat(text) } else { text.into() };
        self.revisions()[index].text += &text;
        self.end_here(index);
    }

    /// Notes something in a revision that its text does not show.
    fn mention(&mut self, revision: Option<usize>, what: &str) {
        let Some(index) = revision else { return };
        let detail = &mut self.revisions()[index].detail;
        if detail.len() < LONGEST_DETAIL && !detail.contains(what) {
            *detail += &format!("{}{what}", if detail.is_empty() { "with " } else { ", " });
        }
    }

    /// Reads content that is gone once `revision` is accepted, or that holds such content.
    pub(in crate::read) fn struck(&mut self, node: Node<'a>, mut revision: Option<usize>) {
        let (mut own, inserting) = (None, self.tracking.inserting);
        match node.name() {
            "pPr" | "sdtPr" | "rt" => return,
            "drawing" | "pict" | "object" => return self.mention(revision, "picture"),
            "" if node.local_name() == "AlternateContent" => {
                return self.mention(revision, "picture");
            }
            "footnoteReference" => return self.mention(revision, "footnote"),
            "endnoteReference" => return self.mention(revision, "endnote"),
            "rPr" => return self.run_format(node, self.offset()),
            "fldChar" => {
                if let Some((index, choice)) = revision.zip(self.struck_field(node)) {
                    self.strike(node, index, choice);
                }
                return self.link_field(node);
            }
            "instrText" | "delInstrText" => return self.struck_instruction(node),
            "commentRangeStart" | "commentRangeEnd" | "commentReference" => {
                return self.anchor(node);
            }
            name @ ("ins" | "moveTo" | "del" | "moveFrom") => {
                let index = self.revision_of(node, kind_of(name), self.offset());
                own = Some(index);
                if kind_of(name).adds() {
                    self.tracking.inserting = own;
                } else {
                    revision = own;
                }
            }
            name => {
                let text = match name {
                    "t" | "delText" => node.text(),
                    "tab" | "ptab" => "\t".into(),
                    "br" | "cr" if node.raw_attribute("type").is_none() => "\n".into(),
                    "noBreakHyphen" => "\u{2011}".into(),
                    _ => "".into(),
                };
                if let Some(index) = revision.filter(|_| !text.is_empty()) {
                    return self.strike(node, index, text.into());
                }
                self.range_mark(node);
            }
        }
        let outer = self.tracking.current;
        self.tracking.current = own.or(outer);
        node.children().for_each(|child| self.struck(child, revision));
        (self.tracking.current, self.tracking.inserting) = (outer, inserting);
        own.inspect(|index| self.end_here(*index));
    }

    fn strike(&mut self, node: Node<'a>, revision: usize, text: String) {
        self.revisions()[revision].text += &text;
        self.push_span(node, revision, text);
    }

    /// Notes an element that marks a place: a bookmark, or an end of a move or of a tracked control.
    pub(in crate::read) fn range_mark(&mut self, node: Node<'a>) {
        let name = node.name();
        if matches!(name, "bookmarkStart" | "bookmarkEnd") {
            self.note_bookmark(node);
        }
        if !(name.ends_with("RangeStart") || name.ends_with("RangeEnd")) {
            return;
        }
        let (id, element) = (node.raw_attribute("id").unwrap_or(""), (self.flow.part, node.id));
        let side = usize::from(name.starts_with("moveTo"));
        let tracking = &mut self.tracking;
        match name {
            "moveFromRangeStart" | "moveToRangeStart" => {
                let title = node.raw_attribute("name").unwrap_or(id);
                tracking.moving[side] = Some(title);
                tracking.move_ranges.insert(id, title);
                tracking.moves.entry(title).or_default().1.push(element);
                // Two moves that adjoin are still two.
                tracking.latest[0] = None;
            }
            "moveFromRangeEnd" | "moveToRangeEnd" => {
                if let Some(title) = tracking.move_ranges.remove(id) {
                    tracking.moving[side].take_if(|open| *open == title);
                    tracking.moves.entry(title).or_default().1.push(element);
                }
            }
            _ if kind_of(name) != Kind::Formatting => {
                let index = self.revision_of(node, kind_of(name), self.offset());
                self.tracking.control_ranges.insert(id, index);
                self.end_here(index);
            }
            _ if name.starts_with("customXml") => {
                let index = tracking.control_ranges.remove(id);
                index.inspect(|index| tracking.elements[*index].push(element));
            }
            _ => {}
        }
    }
}
