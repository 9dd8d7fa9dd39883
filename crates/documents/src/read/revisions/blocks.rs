//! Reads the revisions of rows, of cells and of paragraphs' marks.

use super::{Kind, Reader, author, kind_of};
use crate::details::{Rank, Slot};
use crate::read::blocks::must_stay;
use crate::xml::Node;

impl<'a> Reader<'a> {
    /// Begins the revisions that insert or delete a row or a cell, and says whether it is deleted.
    pub(in crate::read) fn enter(&mut self, owner: Node<'a>) -> bool {
        self.table_format(owner);
        let properties = owner.properties("trPr").or_else(|| owner.properties("tcPr"));
        let mut is_deleted = false;
        for node in properties.into_iter().flat_map(Node::children) {
            let kind = match node.name() {
                "ins" => Kind::RowInsertion,
                "del" => Kind::RowDeletion,
                "cellIns" => Kind::CellInsertion,
                "cellDel" => Kind::CellDeletion,
                _ => continue,
            };
            // A row has at most one of each, and a cap keeps the search in `revision_of` short.
            let all = &self.snapshot.details.revisions;
            let slot = self.slot();
            let is_repeat = |it: &usize| all[*it].kind == kind && all[*it].slots.start == slot;
            let index = match self.tracking.around.iter().rev().take(2).copied().find(is_repeat) {
                Some(index) => index,
                None => {
                    let index = self.begin_revision(node, kind);
                    self.tracking.around.push(index);
                    index
                }
            };
            self.tracking.elements[index].push((self.flow.part, node.id));
            is_deleted |= kind.removes();
        }
        is_deleted
    }

    /// Ends the revisions that were begun since `around` had this length.
    pub(in crate::read) fn leave(&mut self, length: usize) {
        for index in self.tracking.around.split_off(length) {
            let end = self.slot();
            self.revisions()[index].slots.end = end;
        }
    }

    /// Reads the content of a deleted row or cell.
    pub(in crate::read) fn struck_blocks(&mut self, container: Node<'a>) {
        for node in container.children() {
            match node.name() {
                "p" => {
                    let row = self.row_revision(Kind::removes);
                    node.children().for_each(|child| self.struck(child, row));
                    self.end_slot(node, 0);
                }
                "tr" | "tc" => {
                    let length = self.tracking.around.len();
                    self.enter(node);
                    self.struck_blocks(node);
                    self.leave(length);
                }
                "tbl" | "sdt" | "sdtContent" | "customXml" => self.struck_blocks(node),
                _ => self.range_mark(node),
            }
        }
    }

    fn row_revision(&self, fits: fn(Kind) -> bool) -> Option<usize> {
        let all = &self.snapshot.details.revisions;
        self.tracking.around.iter().copied().find(|it| fits(all[*it].kind))
    }

    /// Notes a `p` element, whose text began at `start`, with the revisions of its properties.
    pub(in crate::read) fn end_slot(&mut self, node: Node<'a>, start: usize) {
        let properties = node.properties("pPr");
        let mut slot = Slot {
            paragraph: self.layouts.len(),
            range: start..self.offset(),
            story: self.flow.story,
            rank: self.rank(properties),
            inserted: self.row_revision(Kind::adds),
            deleted: self.row_revision(Kind::removes),
            ..Slot::default()
        };
        let outer = properties.into_iter().flat_map(Node::children);
        let inner = |it: Node<'a>| {
            let holds = matches!(it.name(), "rPr" | "numPr" | "sectPr");
            std::iter::once(it).chain(it.children().take_while(move |_| holds))
        };
        for change in outer.flat_map(inner) {
            match (change.parent().name(), change.name()) {
                ("rPr", name @ ("ins" | "moveTo" | "del" | "moveFrom")) => {
                    let index = self.revision_of(change, kind_of(name), self.offset());
                    let adds = kind_of(name).adds();
                    if adds { &mut slot.inserted } else { &mut slot.deleted }.get_or_insert(index);
                    let text = &mut self.revisions()[index].text;
                    text.extend(text.is_empty().then_some('\n'));
                }
                ("rPr", "rPrChange") => self.run_format(change.parent(), self.offset()),
                ("numPr", "ins") if slot.inserted.is_none() && self.is_new_paragraph(change) => {
                    let index = self.revision_of(change, Kind::Insertion, self.offset());
                    self.end_here(index);
                }
                (_, name @ ("pPrChange" | "sectPrChange" | "numberingChange" | "ins")) => {
                    let index = self.block_format(change, start);
                    match name {
                        "pPrChange" => slot.earlier = Some((index, self.rank(change.child("pPr")))),
                        "ins" => slot.earlier = Some((index, Rank { list: None, ..slot.rank })),
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        slot.is_struck = slot.deleted.is_some() && slot.range.end == 0;
        let slots = &mut self.snapshot.details.slots;
        slot.stays = slots.last().is_some_and(|it| it.is_struck) && must_stay(node);
        slots.push(slot);
    }

    /// Whether the paragraph with this inserted numbering was inserted by the same person.
    fn is_new_paragraph(&self, numbering: Node<'a>) -> bool {
        let mark = numbering.parent().parent().child("rPr").and_then(|it| it.child("ins"));
        mark.is_some_and(|mark| author(mark) == author(numbering))
    }
}
