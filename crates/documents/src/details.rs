//! What a snapshot has beside its text: revisions, threads, rows, forms and cross-references.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::read::Numbering;
use crate::{Snapshot, Story, Table};

/// The part of a snapshot that is encoded after the rest, where a cell of an older release ignores it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Details {
    /// The tracked changes that are there already, in the order of the paragraphs.
    pub revisions: Vec<Revision>,
    /// One for each of the snapshot's comments.
    pub threads: Vec<Thread>,
    /// The tables outside the body, whose indexes go on from those of the snapshot's.
    pub(crate) other_tables: Vec<Table>,
    /// The rows of each table, in the body or not.
    pub(crate) rows: Vec<Vec<Row>>,
    /// The blanks and choices of a template, in order.
    pub forms: Vec<Form>,
    /// Text that Word does not show, after the index of its paragraph.
    pub hidden: Vec<(usize, String)>,
    /// The paragraphs of each text box, after the index of the paragraph that holds it.
    pub boxes: Vec<(usize, Range<usize>)>,
    /// How many equations there are.
    pub equations: usize,
    /// Whether its protection forbids accepting and rejecting.
    pub(crate) must_track: bool,
    /// Whether its protection allows nothing but filling in its forms.
    pub(crate) forms_only: bool,
    pub(crate) is_as_released: bool,
    pub(crate) slots: Vec<Slot>,
    pub(crate) spans: Vec<Span>,
    pub(crate) references: Vec<Reference>,
    pub(crate) numbering: Numbering,
}

/// A tracked change. Neighbouring ones of one kind and author in a paragraph are one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Revision {
    /// Who made it.
    pub author: String,
    /// When, as the file has it.
    pub date: String,
    /// What it does.
    pub kind: RevisionKind,
    /// The text that it is about. A paragraph's mark alone is `\n`, and tabs part a row's cells.
    pub text: String,
    /// For formatting, what has changed. Otherwise, what it holds beside its text, such as a picture.
    pub detail: String,
    /// Its paragraph, or the nearest one if that is deleted.
    pub paragraph: Option<usize>,
    /// Its clause. One that is deleted has the number that it had.
    pub clause: String,
    /// The first of the revisions that stand or fall with it, as the two ends of a move do.
    pub(crate) group: usize,
    /// The next of those.
    pub(crate) next: Option<usize>,
    pub(crate) slots: Range<usize>,
}

/// What a revision does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "Word's own terms")]
pub enum RevisionKind {
    Insertion,
    Deletion,
    MoveFrom,
    MoveTo,
    RowInsertion,
    RowDeletion,
    CellInsertion,
    CellDeletion,
    Formatting,
}

impl RevisionKind {
    /// In lower case, as in a sentence.
    pub fn name(self) -> &'static str {
        match self {
            Self::Insertion => "insertion",
            Self::Deletion => "deletion",
            Self::MoveFrom => "move from",
            Self::MoveTo => "move to",
            Self::RowInsertion => "row insertion",
            Self::RowDeletion => "row deletion",
            Self::CellInsertion => "cell insertion",
            Self::CellDeletion => "cell deletion",
            Self::Formatting => "formatting",
        }
    }

    /// Whether it adds or removes text, and not a row, a cell or formatting.
    pub(crate) fn is_inline(self) -> bool {
        matches!(self, Self::Insertion | Self::Deletion | Self::MoveFrom | Self::MoveTo)
    }

    pub(crate) fn adds(self) -> bool {
        matches!(self, Self::Insertion | Self::MoveTo | Self::RowInsertion | Self::CellInsertion)
    }

    pub(crate) fn removes(self) -> bool {
        !self.adds() && self != Self::Formatting
    }
}

/// A comment's place in its thread.
#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
pub struct Thread {
    /// For a reply, the index of the comment that began the thread.
    pub parent: Option<usize>,
    /// Whether it is marked as resolved.
    pub resolved: bool,
}

/// What a table's row has beside its cells.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Row {
    /// The columns in which its cells begin.
    pub columns: Vec<usize>,
    /// The same places, counted in Word's grid.
    pub starts: Vec<usize>,
    /// Those of `starts` at which its cell is merged into the one above.
    pub merged: Vec<usize>,
    pub part: usize,
    pub paragraphs: Range<usize>,
}

/// A content control or a form field that a person could fill in.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Form {
    /// The index of its paragraph.
    pub paragraph: usize,
    /// Its text there.
    pub range: Range<usize>,
    /// Its title or its tag.
    pub name: String,
    /// What it may hold, or nothing if it takes any text.
    pub choices: Vec<String>,
    /// Whether it holds an answer already, which can be edited as any text can.
    pub(crate) is_filled: bool,
    /// Whether it only repeats another that is bound to the same value.
    pub is_locked: bool,
    /// Names the value in the document's properties or data that it is bound to.
    pub(crate) binding: Option<String>,
}

/// A paragraph as the file has it, which is less than a snapshot's if its mark is deleted.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Slot {
    /// The snapshot's paragraph that it is part of, or that follows it.
    pub paragraph: usize,
    pub range: Range<usize>,
    pub story: Story,
    pub rank: Rank,
    /// A revision of its formatting, and the rank that it had before that.
    pub earlier: Option<(usize, Rank)>,
    /// The revisions that insert and delete its mark, or its row.
    pub inserted: Option<usize>,
    pub deleted: Option<usize>,
    /// Whether nothing of it is left.
    pub is_struck: bool,
    /// Whether it follows a struck one, and has a mark that cannot be deleted.
    pub stays: bool,
    /// If it is struck and began a section, how deep that lay.
    pub depth: Option<usize>,
}

impl Slot {
    /// Its rank, once the revisions that `is_rejected` picks are rejected.
    pub(crate) fn rank_with(&self, is_rejected: &dyn Fn(usize) -> bool) -> Rank {
        self.earlier.filter(|it| is_rejected(it.0)).map_or(self.rank, |it| it.1)
    }
}

/// What decides a paragraph's number and its place in the outline.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rank {
    /// Its list, and its level there.
    pub list: Option<(u32, usize)>,
    pub heading: Option<u8>,
}

/// Text that a revision adds or removes. Spans are in the order of their slots and their starts.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Span {
    pub slot: usize,
    pub revision: usize,
    /// Where it is in the paragraph's text. This is empty for removed text.
    pub range: Range<usize>,
    pub removed: String,
    /// The revision that had inserted the removed text.
    pub inserted: Option<usize>,
}

impl Span {
    /// Whether it is removed text that comes back with these rejections.
    pub(crate) fn returns(&self, is_rejected: &dyn Fn(usize) -> bool) -> bool {
        !self.removed.is_empty()
            && is_rejected(self.revision)
            && !self.inserted.is_some_and(is_rejected)
    }
}

/// A field that shows something of a bookmarked paragraph.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Reference {
    pub paragraph: usize,
    /// This is empty if it is struck.
    pub range: Range<usize>,
    /// The spans that begin in it.
    pub spans: Range<usize>,
    /// The slot in which the bookmark starts.
    pub target: usize,
    pub quote: Option<Quote>,
    pub shows: Shows,
}

/// The bookmarked words that a field repeats.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Quote {
    pub paragraph: usize,
    pub range: Range<usize>,
    pub spans: Range<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Shows {
    FullNumber,
    /// As much of the number as a reader needs at the place of the field.
    RelativeNumber,
    Label,
    Text,
    /// Only `above` or `below`.
    Direction,
}

impl Details {
    /// The slots that make up these paragraphs, with the struck ones before each.
    pub(crate) fn slots_of(&self, paragraphs: Range<usize>) -> Range<usize> {
        let first = |at| self.slots.partition_point(|slot| slot.paragraph < at);
        first(paragraphs.start)..first(paragraphs.end)
    }

    /// Likewise, but without the struck ones before the first paragraph.
    pub(crate) fn own_slots(&self, paragraphs: Range<usize>) -> Range<usize> {
        let Range { start, end } = self.slots_of(paragraphs);
        start + self.slots[start..end].iter().take_while(|slot| slot.is_struck).count()..end
    }

    pub(crate) fn spans_of(&self, slots: Range<usize>) -> &[Span] {
        let first = |at| self.spans.partition_point(|span| span.slot < at);
        &self.spans[first(slots.start)..first(slots.end)]
    }

    /// The slot that holds a paragraph's mark.
    pub(crate) fn last_slot(&self, paragraph: usize) -> Option<usize> {
        self.slots_of(paragraph..paragraph + 1).next_back()
    }
}

impl Snapshot {
    /// False if it came from a host of the first release, or has no paragraphs.
    pub fn has_details(&self) -> bool {
        !self.details.slots.is_empty()
    }

    /// How the body reads with its tracked changes rejected.
    pub fn original_body(&self) -> String {
        if !self.has_details() {
            let end = self.paragraphs.partition_point(|it| it.story == Story::Body);
            return self.original_text(0..end, None);
        }
        let end = self.details.slots.partition_point(|slot| slot.story == Story::Body);
        let mut text = String::new();
        let mut boxes = self.details.boxes.iter().peekable();
        for (index, slot) in self.details.slots[..end].iter().enumerate() {
            text += &self.original_of(index);
            text.extend(slot.inserted.is_none().then_some('\n'));
            let is_last =
                self.details.slots.get(index + 1).is_none_or(|it| it.paragraph > slot.paragraph);
            while let Some((_, own)) = boxes.next_if(|it| is_last && it.0 <= slot.paragraph) {
                text += &(self.original_text(own.clone(), None) + "\n");
            }
        }
        text.strip_suffix('\n').unwrap_or(&text).into()
    }

    /// How paragraphs read with their tracked changes rejected. If they are a section of that
    /// `depth`, the deleted paragraphs at its end count too.
    pub fn original_text(&self, paragraphs: Range<usize>, depth: Option<usize>) -> String {
        let Range { start, mut end } = self.details.own_slots(paragraphs.clone());
        let slots = &self.details.slots;
        if !self.has_details() {
            let own = self.paragraphs.get(paragraphs).unwrap_or_default();
            return own.iter().map(|it| &*it.text).collect::<Vec<_>>().join("\n");
        }
        let belongs = |slot: &&Slot| {
            let is_under = depth.is_some_and(|own| slot.depth.is_none_or(|other| other > own));
            slot.is_struck && slot.story == Story::Body && is_under
        };
        end += slots[end..].iter().take_while(belongs).count();
        self.original_lines(start..end)
    }

    fn original_lines(&self, slots: Range<usize>) -> String {
        let mut text = String::new();
        for index in slots {
            text += &self.original_of(index);
            text.extend(self.details.slots[index].inserted.is_none().then_some('\n'));
        }
        text.truncate(text.strip_suffix('\n').unwrap_or(&text).len());
        text
    }

    pub(crate) fn original_of(&self, slot: usize) -> String {
        self.text_of(slot, &|_| true)
    }

    /// A slot's text, once the revisions that `is_rejected` picks are rejected.
    pub(crate) fn text_of(&self, slot: usize, is_rejected: &dyn Fn(usize) -> bool) -> String {
        let Slot { paragraph, range, .. } = &self.details.slots[slot];
        let whole = self.paragraphs.get(*paragraph).map_or("", |it| &it.text);
        let (mut text, mut at) = (String::new(), range.start);
        let spans = self.details.spans_of(slot..slot + 1).iter();
        for span in
            spans.filter(|it| is_rejected(it.revision) && !it.inserted.is_some_and(is_rejected))
        {
            text.extend([whole.get(at..span.range.start).unwrap_or_default(), &span.removed]);
            at = at.max(span.range.end);
        }
        text + whole.get(at..range.end).unwrap_or_default()
    }

    /// The tables of the body, and then those of the other stories.
    pub fn all_tables(&self) -> impl Iterator<Item = &Table> {
        self.tables.iter().chain(&self.details.other_tables)
    }

    /// A row's cells, or none if there is no such row.
    pub(crate) fn cells(&self, table: usize, row: usize) -> &[Range<usize>] {
        self.all_tables().nth(table).and_then(|rows| rows.get(row)).map_or(&[], |it| it)
    }

    /// A row's text, with tabs between its cells.
    pub fn row_text(&self, table: usize, row: usize) -> String {
        let cell = |cell: &Range<usize>| {
            self.paragraphs[cell.clone()].iter().map(|it| &*it.text).collect::<Vec<_>>().join("\n")
        };
        self.cells(table, row).iter().map(cell).collect::<Vec<_>>().join("\t")
    }
}
