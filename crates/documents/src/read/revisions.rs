//! Gathers the tracked changes that a file has, and the elements that make up each.

use std::collections::{BTreeSet, HashMap};

use super::blocks::must_stay;
use super::story::Reader;
use crate::Story;
use crate::details::{Rank, Revision, RevisionKind as Kind, Slot, Span};
use crate::snapshot::clip;
use crate::xml::{Id, Node};

/// The most characters kept of the text of a row, a cell or a paragraph that a revision is about.
const LONGEST_TEXT: usize = 4_000;

/// The most characters of hidden text that a revision's detail quotes.
const LONGEST_DETAIL: usize = 300;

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

    fn push_span(&mut self, node: Node<'a>, revision: usize, removed: String) -> usize {
        let (slot, at) = (self.slot(), self.offset());
        let inserted = self.tracking.inserting.filter(|_| !removed.is_empty());
        self.tracking.span_elements.push((self.flow.part, node.id));
        let spans = &mut self.snapshot.details.spans;
        spans.push(Span { slot, revision, range: at..at, removed, inserted });
        spans.len() - 1
    }

    /// Reads an `ins` or a `moveTo`.
    pub(super) fn insertion(&mut self, node: Node<'a>, is_nested: bool) {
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
    pub(super) fn struck(&mut self, node: Node<'a>, mut revision: Option<usize>) {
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
    pub(super) fn range_mark(&mut self, node: Node<'a>) {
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

    /// Notes a revision of a run's formatting. The run's text began at `start`.
    pub(super) fn run_format(&mut self, properties: Node<'a>, start: usize) {
        let Some(change) = properties.child("rPrChange") else { return };
        let detail = difference(change);
        let differs =
            |it: &mut (usize, _, _)| self.snapshot.details.revisions[it.0].detail != detail;
        self.tracking.latest[1].take_if(differs);
        let index = self.revision_of(change, Kind::Formatting, start);
        let is_hidden = self.is_hidden(Some(properties));
        let revision = &mut self.snapshot.details.revisions[index];
        revision.text += &self.flow.draft.paragraph.text[start..];
        let hidden = properties.parent().named("t").filter(|_| is_hidden);
        hidden.for_each(|it| revision.text += &it.text());
        revision.detail = detail;
        self.end_here(index);
    }

    /// Notes a revision of the formatting of something larger than a run, whose text began at `start`.
    pub(super) fn block_format(&mut self, change: Node<'a>, start: usize) -> usize {
        let index = self.begin_revision(change, Kind::Formatting);
        self.tracking.elements[index].push((self.flow.part, change.id));
        let text = self.tracking.repeat(&self.flow.draft.paragraph.text[start..]);
        let revision = &mut self.revisions()[index];
        (revision.text, revision.detail) = (text, difference(change));
        index
    }

    /// Notes a revision of a table's, a row's or a cell's formatting. Word makes many for one
    /// change, so those of one author in one table are one.
    pub(super) fn table_format(&mut self, owner: Node<'a>) {
        let is_properties =
            |it: &Node<'_>| matches!(it.name(), "tblPr" | "tblGrid" | "tblPrEx" | "trPr" | "tcPr");
        let changes = owner.children().take(4).filter(is_properties).flat_map(Node::children);
        for change in changes.filter(|it| it.name().ends_with("Change") || it.name() == "cellMerge")
        {
            let (name, all) = (author(change), &mut self.snapshot.details.revisions);
            let fits = |it: &usize| name.is_empty() || ["", &name].contains(&&*all[*it].author);
            if let Some(index) = self.tracking.table_format.filter(fits) {
                self.tracking.elements[index].push((self.flow.part, change.id));
                if all[index].author.is_empty() {
                    all[index].author = name;
                }
            } else {
                let index = self.block_format(change, self.offset());
                self.revisions()[index].detail = "the table's layout".into();
                self.tracking.table_format = Some(index);
            }
        }
    }

    /// Begins the revisions that insert or delete a row or a cell, and says whether it is deleted.
    pub(super) fn enter(&mut self, owner: Node<'a>) -> bool {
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
    pub(super) fn leave(&mut self, length: usize) {
        for index in self.tracking.around.split_off(length) {
            let end = self.slot();
            self.revisions()[index].slots.end = end;
        }
    }

    /// Reads the content of a deleted row or cell.
    pub(super) fn struck_blocks(&mut self, container: Node<'a>) {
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
    pub(super) fn end_slot(&mut self, node: Node<'a>, start: usize) {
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

    /// Gives each revision its place, once all stories are read.
    pub(super) fn place_revisions(&mut self) {
        for (first, marks) in std::mem::take(&mut self.tracking.moves).into_values() {
            first.inspect(|first| self.tracking.elements[*first].extend(marks));
        }
        let mut latest = HashMap::new();
        for index in 0..self.tracking.elements.len() {
            let group = self.group_of(index);
            self.revisions()[index].group = group;
            latest.insert(group, index).inspect(|it| self.revisions()[*it].next = Some(index));
        }
        let snapshot = &mut self.snapshot;
        let has_struck = snapshot.details.slots.iter().any(|slot| slot.is_struck);
        let original = has_struck.then(|| snapshot.renumbered(&|_| true, &Default::default()));
        let original = original.unwrap_or_default();
        for (slot, numbered) in snapshot.details.slots.iter_mut().zip(&original) {
            slot.depth = numbered.as_ref().and_then(|it| it.depth).filter(|_| slot.is_struck);
        }
        for index in 0..snapshot.details.revisions.len() {
            let (slots, revision) = (&snapshot.details.slots, &snapshot.details.revisions[index]);
            let Some(last) = slots.len().checked_sub(1) else { break };
            let first = revision.slots.start.min(last);
            let (slot, range) = (&slots[first], first..revision.slots.end.clamp(first, last + 1));
            let is_own =
                |at: &usize| snapshot.paragraphs.get(*at).is_some_and(|it| it.story == slot.story);
            let paragraph =
                [slot.paragraph, slot.paragraph.saturating_sub(1)].into_iter().find(is_own);
            let former = original.get(first).and_then(Option::as_ref).filter(|_| slot.is_struck);
            let clause =
                former.map(|it| &it.clause).or(paragraph.map(|it| &snapshot.paragraphs[it].clause));
            let mut clause = clause.cloned().unwrap_or_default();
            let is_block = !matches!(
                revision.kind,
                Kind::Insertion | Kind::Deletion | Kind::MoveFrom | Kind::MoveTo | Kind::Formatting
            );
            // A struck row with no number of its own is still in the clause of its table.
            if is_block && slot.is_struck && slot.depth.is_none() && slot.story == Story::Body {
                let before =
                    slot.paragraph.checked_sub(1).map(|it| &snapshot.paragraphs[it].clause);
                clause = before.cloned().unwrap_or(clause);
            }
            let text = is_block.then(|| {
                let is_rejected = |it| it == index && revision.kind.removes();
                let texts =
                    range.clone().take(256).map(|slot| snapshot.text_of(slot, &is_rejected));
                self.tracking.repeat(&texts.collect::<Vec<_>>().join("\t"))
            });
            let revision = &mut snapshot.details.revisions[index];
            (revision.paragraph, revision.clause, revision.slots) = (paragraph, clause, range);
            text.into_iter().for_each(|text| revision.text = text);
        }
    }
}

/// The properties that a change of formatting alters, such as `bold, size`.
fn difference(change: Node<'_>) -> String {
    let is_setting = |it: &Node<'_>| {
        !matches!(it.name(), "ins" | "del" | "moveFrom" | "moveTo" | "rPr" | "sectPr")
            && !it.name().ends_with("Change")
    };
    fn settings<'a>(all: impl Iterator<Item = Node<'a>>) -> BTreeSet<(&'a str, &'a str)> {
        all.map(|it| (it.local_name(), it.markup())).collect()
    }
    if change.parent().name() == "numPr" {
        return "numbering".into();
    }
    let new = settings(change.parent().children().take(64).filter(is_setting));
    let old =
        settings(change.children().take(1).flat_map(Node::children).take(64).filter(is_setting));
    let describe = |(name, _): &(&str, &str)| {
        let word = match *name {
            "b" | "bCs" => "bold",
            "i" | "iCs" => "italic",
            "u" => "underline",
            "sz" | "szCs" => "size",
            "rFonts" => "font",
            "vanish" => "hidden",
            "jc" => "alignment",
            "ind" => "indent",
            "numPr" => "numbering",
            "pStyle" | "rStyle" => "style",
            other => other,
        };
        let has = |all: &BTreeSet<(&str, &str)>| all.iter().any(|it| it.0 == *name);
        let how = match (has(&old), has(&new)) {
            (false, _) => "set",
            (_, false) => "removed",
            _ => "changed",
        };
        format!("{} {how}", clip(word, 30))
    };
    let all: BTreeSet<_> = new.symmetric_difference(&old).map(describe).collect();
    all.into_iter().collect::<Vec<_>>().join(", ")
}
