//! Gathers the tracked changes that a file has, and the elements that make up each.

mod blocks;
mod formatting;
mod inline;
mod places;

use std::collections::HashMap;

use super::story::Reader;
use crate::details::{Revision, RevisionKind as Kind};
use crate::snapshot::clip;
use crate::xml::{Id, Node};

/// The most characters kept of the text of a row, a cell or a paragraph that a revision is about.
const LONGEST_TEXT: usize = 4_000;

/// The most bytes of text that revisions repeat from around them. Later ones go without.
const MAX_REPEATED_BYTES: usize = 64 << 20;

/// A part's index, and an element of it.
pub(crate) type Element = (usize, Id);

#[derive(Default)]
pub(super) struct Tracking<'a> {
    /// The elements of each revision.
    pub elements: Vec<Vec<Element>>,
    /// The element of each span.
    pub span_elements: Vec<Element>,
    /// The insertion around the text that is being read.
    inserting: Option<usize>,
    /// The latest revision of text and of formatting, each with the slot and offset of its end.
    latest: [Option<(usize, usize, usize)>; 2],
    /// The revisions of the rows and cells around the text that is being read.
    pub around: Vec<usize>,
    /// The revision that holds the run that is being read.
    pub current: Option<usize>,
    /// The revision that holds the start of each open field.
    fields: Vec<Option<usize>>,
    /// The name of the open move from and of the open move to.
    moving: [Option<&'a str>; 2],
    /// By a move's name: its first revision, and the elements that mark its ranges.
    moves: HashMap<&'a str, (Option<usize>, Vec<Element>)>,
    /// By the id of a range: its move, or its revision.
    move_ranges: HashMap<&'a str, &'a str>,
    control_ranges: HashMap<&'a str, usize>,
    /// The latest revision of a table's own formatting, since the table began.
    pub table_format: Option<usize>,
    repeated: usize,
}

impl Tracking<'_> {
    /// The start of a text that other revisions may have too. Without a bound, a small file with
    /// many of those could fill the memory.
    fn repeat(&mut self, text: &str) -> String {
        let text = clip(text, if self.repeated < MAX_REPEATED_BYTES { LONGEST_TEXT } else { 0 });
        self.repeated += text.len();
        text
    }
}

fn kind_of(name: &str) -> Kind {
    match name {
        "ins" | "customXmlInsRangeStart" => Kind::Insertion,
        "del" | "customXmlDelRangeStart" => Kind::Deletion,
        "moveFrom" | "customXmlMoveFromRangeStart" => Kind::MoveFrom,
        "moveTo" | "customXmlMoveToRangeStart" => Kind::MoveTo,
        _ => Kind::Formatting,
    }
}

fn author(node: Node<'_>) -> String {
    clip(&node.attribute("author").unwrap_or_default(), 255)
}

impl<'a> Reader<'a> {
    fn revisions(&mut self) -> &mut Vec<Revision> {
        &mut self.snapshot.details.revisions
    }

    pub(super) fn offset(&self) -> usize {
        self.flow.draft.paragraph.text.len()
    }

    /// The index that the slot which is being read will have.
    pub(super) fn slot(&self) -> usize {
        self.snapshot.details.slots.len()
    }

    fn begin_revision(&mut self, node: Node<'a>, kind: Kind) -> usize {
        let (group, slot) = (self.tracking.elements.len(), self.slot());
        self.tracking.elements.push(Vec::new());
        self.revisions().push(Revision {
            author: author(node),
            date: clip(&node.attribute("date").unwrap_or_default(), 40),
            kind,
            text: String::new(),
            detail: String::new(),
            paragraph: None,
            clause: String::new(),
            group,
            next: None,
            slots: slot..slot + 1,
        });
        group
    }

    /// The revision that `node` is part of: that of its row, the one that ends here, or a new one.
    fn revision_of(&mut self, node: Node<'a>, kind: Kind, start: usize) -> usize {
        let (name, slot, all) = (author(node), self.slot(), &self.snapshot.details.revisions);
        let of_row = self.tracking.around.iter().rev().copied().find(|it| {
            let same = kind == if all[*it].kind.adds() { Kind::Insertion } else { Kind::Deletion };
            same && all[*it].author == name
        });
        let latest = self.tracking.latest[usize::from(kind == Kind::Formatting)];
        let adjoining = latest.filter(|it| (it.1, it.2) == (slot, start)).map(|it| it.0);
        let adjoining = adjoining.filter(|it| all[*it].kind == kind && all[*it].author == name);
        let index = of_row.or(adjoining).unwrap_or_else(|| self.begin_revision(node, kind));
        self.tracking.elements[index].push((self.flow.part, node.id));
        if matches!(kind, Kind::MoveFrom | Kind::MoveTo)
            && let Some(name) = self.tracking.moving[usize::from(kind == Kind::MoveTo)]
        {
            let first = *self.tracking.moves.entry(name).or_default().0.get_or_insert(index);
            self.link(first, index);
        }
        index
    }

    fn end_here(&mut self, index: usize) {
        let is_format = self.revisions()[index].kind == Kind::Formatting;
        self.tracking.latest[usize::from(is_format)] = Some((index, self.slot(), self.offset()));
    }

    fn group_of(&mut self, mut index: usize) -> usize {
        let all = self.revisions();
        while all[index].group != index {
            all[index].group = all[all[index].group].group;
            index = all[index].group;
        }
        index
    }

    fn link(&mut self, one: usize, other: usize) {
        let (one, other) = (self.group_of(one), self.group_of(other));
        self.revisions()[one.max(other)].group = one.min(other);
    }

    /// Half a field would damage the file, so revisions that share one stand or fall together.
    pub(super) fn link_field(&mut self, character: Node<'a>) {
        let Tracking { fields, current, .. } = &mut self.tracking;
        let begin = match character.raw_attribute("fldCharType") {
            Some("begin") => return fields.push(*current),
            Some("end") => fields.pop(),
            _ => fields.last().copied(),
        };
        if let Some((begin, current)) = begin.flatten().zip(*current) {
            self.link(begin, current);
        }
    }
}
