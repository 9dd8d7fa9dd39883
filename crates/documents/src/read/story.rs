//! Walks a story's blocks: paragraphs, tables, and the content controls around them.

use std::collections::HashMap;
use std::ops::Range;

use super::columns::arranged;
use super::forms::StruckField;
use super::inline::{Draft, Field};
use super::numbering::{Counting, Numbering};
use super::outline::Outline;
use super::references::References;
use super::revisions::{Element, Tracking};
use super::styles::{Settings, Styles, implied};
use super::{Layout, Part};
use crate::details::{Rank, Row};
use crate::snapshot::{Obstacle, clip};
use crate::xml::{Id, Node};
use crate::{Snapshot, Story, Unreadable};

const MAX_PARAGRAPHS: usize = 500_000;

type Done = Result<(), Unreadable>;

/// A paragraph's index, and an offset in its text.
pub(super) type Position = (usize, usize);

pub(super) struct Reader<'a> {
    pub styles: &'a Styles,
    /// Whether to read as [`WordFile::open_as_released`](crate::WordFile::open_as_released) does.
    pub as_released: bool,
    pub tracking: Tracking<'a>,
    pub references: References<'a>,
    /// How many of the tables are in the body, which is read first.
    pub body_tables: usize,
    pub form_controls: Vec<Id>,
    pub row_elements: Vec<Vec<Id>>,
    /// The start of each comment's range and its reference, by its id.
    pub comment_marks: HashMap<&'a str, [Option<Element>; 2]>,
    counting: Counting,
    outline: Outline,
    pub snapshot: Snapshot,
    pub layouts: Vec<Layout>,
    pub flow: Flow<'a>,
    /// The number of each note that is referred to, by the name of its element and its id.
    pub notes: [HashMap<&'a str, usize>; 2],
    /// Where each comment starts and ends, by its id.
    pub anchors: HashMap<&'a str, (Position, Position)>,
    /// Each with its part, and the paragraph that holds it.
    pub text_boxes: Vec<(usize, usize, Node<'a>)>,
}

/// The story that is being read.
#[derive(Default)]
pub(super) struct Flow<'a> {
    pub story: Story,
    /// Whether the style of the paragraph that is being read hides its text.
    pub hides: bool,
    pub part: usize,
    clause: String,
    ids: Ids,
    pub draft: Draft<'a>,
    pub fields: Vec<Field<'a>>,
    pub struck_fields: Vec<StruckField<'a>>,
    /// What the content controls around the next paragraph forbid.
    no_edits: Option<Obstacle>,
    no_neighbours: Option<Obstacle>,
}

/// Numbers the paragraphs that a story has with its tracked changes rejected.
#[derive(Default)]
struct Ids {
    prefix: String,
    original: usize,
    inserted: usize,
    /// Whether the text of the next original paragraph has been seen, and its mark has not.
    begun: bool,
}

impl Ids {
    fn next(&mut self, mark_is_inserted: bool, has_original_text: bool) -> String {
        let is_original = !self.begun && (has_original_text || !mark_is_inserted);
        self.begun = mark_is_inserted && (self.begun || is_original);
        if is_original {
            (self.original, self.inserted) = (self.original + 1, 0);
            return format!("{}p{}", self.prefix, self.original);
        }
        self.inserted += 1;
        format!("{}p{}.{}", self.prefix, self.original, self.inserted)
    }
}

impl<'a> Reader<'a> {
    pub(super) fn new(styles: &'a Styles, numbering: Numbering, as_released: bool) -> Self {
        let mut snapshot = Snapshot::default();
        snapshot.details.numbering = numbering;
        Self {
            styles,
            as_released,
            tracking: Tracking::default(),
            references: References::default(),
            body_tables: 0,
            form_controls: Vec::new(),
            row_elements: Vec::new(),
            comment_marks: HashMap::new(),
            counting: Counting::default(),
            outline: Outline::default(),
            snapshot,
            layouts: Vec::new(),
            flow: Flow::default(),
            notes: Default::default(),
            anchors: HashMap::new(),
            text_boxes: Vec::new(),
        }
    }

    pub(super) fn stories(&mut self, parts: &'a [Part]) -> Done {
        let mut ordinal = 0;
        for (index, Part { tree, story, .. }) in parts.iter().enumerate() {
            if index > 0 && parts[index - 1].story != *story {
                ordinal = 0;
            }
            match story {
                Story::Body => {
                    let body = tree.root().child("body").unwrap_or(tree.root());
                    self.story(body, Story::Body, index, 0, None)?;
                    self.outline.finish(&mut self.snapshot.paragraphs);
                    self.body_tables = self.snapshot.tables.len();
                }
                Story::Footnote | Story::Endnote => {
                    self.referred_notes(tree.root(), *story, index, &mut ordinal)?;
                }
                _ => {
                    ordinal += 1;
                    self.story(tree.root(), *story, index, ordinal, None)?;
                }
            }
        }
        // The list can grow during the loop, since a text box may hold another.
        let mut done = 0;
        while let Some((part, holder, content)) = self.text_boxes.get(done).copied() {
            done += 1;
            let first = self.layouts.len();
            self.story(content, Story::TextBox, part, done, None)?;
            self.snapshot.details.boxes.push((holder, first..self.layouts.len()));
        }
        self.resolve_references();
        self.place_revisions();
        Ok(())
    }

    /// `ordinal` tells it from others of its kind in ids, and `number` is what a reader sees.
    pub(super) fn story(
        &mut self,
        root: Node<'a>,
        story: Story,
        part: usize,
        ordinal: usize,
        number: Option<usize>,
    ) -> Done {
        self.flow = Flow { story, part, ..Flow::default() };
        if story != Story::Body {
            let name = story.name();
            self.flow.ids.prefix = format!("{}{ordinal}.", name.replace(' ', ""));
            self.flow.clause = number.map_or(name.into(), |number| format!("{name} {number}"));
        }
        self.blocks(root)
    }

    fn blocks(&mut self, container: Node<'a>) -> Done {
        for node in container.children() {
            match node.name() {
                "p" => self.paragraph(node)?,
                "tbl" => {
                    self.end_dangling()?;
                    self.table(node)?;
                }
                "commentRangeStart" | "commentRangeEnd" => self.anchor(node),
                "sectPr" => {
                    node.child("sectPrChange")
                        .map(|change| self.block_format(change, self.offset()));
                }
                _ => self.unwrap(node, &mut Self::blocks)?,
            }
        }
        self.end_dangling()
    }

    /// Reads the content of `node` with `read`, if it is something that only wraps content.
    fn unwrap(
        &mut self,
        node: Node<'a>,
        read: &mut dyn FnMut(&mut Self, Node<'a>) -> Done,
    ) -> Done {
        let (content, no_edits) = match (node.name(), node.local_name()) {
            ("sdt", _) => (node.child("sdtContent"), self.obstacle(node)),
            ("customXml" | "ins" | "moveTo", _) => (Some(node), None),
            (_, "AlternateContent") => (node.children().next(), Some(Obstacle::Untrackable)),
            _ => (None, None),
        };
        let Some(content) = content else {
            self.range_mark(node);
            return Ok(());
        };
        self.end_dangling()?;
        let outer = (self.flow.no_edits, self.flow.no_neighbours);
        let plain = node.properties("sdtPr").and_then(|it| it.child("text"));
        self.flow.no_edits = outer.0.or(no_edits);
        self.flow.no_neighbours = outer.1.or(plain.map(|_| Obstacle::PlainText));
        let first = self.layouts.len();
        read(self, content)?;
        if let ([only], None) = (&self.snapshot.paragraphs[first..], outer.0) {
            self.note_control(node, first, 0..only.text.len());
        }
        (self.flow.no_edits, self.flow.no_neighbours) = outer;
        Ok(())
    }

    /// Reads each child of this name, wrapped or not.
    fn each(
        &mut self,
        parent: Node<'a>,
        name: &str,
        read: &mut dyn FnMut(&mut Self, Node<'a>) -> Done,
    ) -> Done {
        parent.children().try_for_each(|node| match node.name() == name {
            true => read(self, node),
            false => self.unwrap(node, &mut |reader, content| reader.each(content, name, read)),
        })
    }

    fn table(&mut self, table: Node<'a>) -> Done {
        let index = self.snapshot.tables.len();
        let (mut rows, mut shapes, mut elements) = (Vec::new(), Vec::new(), Vec::new());
        self.snapshot.tables.push(Vec::new());
        self.snapshot.details.rows.push(Vec::new());
        self.row_elements.push(Vec::new());
        let outer = self.tracking.table_format.take();
        self.table_format(table);
        self.each(table, "tr", &mut |reader, row| {
            reader.unless_deleted(row, &mut |reader| {
                let (cells, shape) = reader.row(row)?;
                rows.push(cells);
                shapes.push(shape);
                elements.push(row.id);
                Ok(())
            })
        })?;
        self.tracking.table_format = outer;
        if rows.is_empty() {
            self.snapshot.tables.truncate(index);
            self.snapshot.details.rows.truncate(index);
            self.row_elements.truncate(index);
        } else {
            self.snapshot.tables[index] = arranged(table, rows, &mut shapes);
            self.snapshot.details.rows[index] = shapes;
            self.row_elements[index] = elements;
        }
        Ok(())
    }

    /// Reads a row or a cell with `read`, or only notes what it had if it is deleted.
    fn unless_deleted(&mut self, node: Node<'a>, read: &mut dyn FnMut(&mut Self) -> Done) -> Done {
        let length = self.tracking.around.len();
        if self.enter(node) {
            self.struck_blocks(node);
            // Its paragraphs keep their ids, so that those of the later ones do not shift.
            let is_original = |it: &Node<'_>| {
                let mark = it.properties("pPr").and_then(|it| it.child("rPr"));
                it.name() == "p" && mark.is_none_or(|it| it.child("ins").is_none())
            };
            for _ in node.descendants().filter(is_original).filter(|_| !self.as_released) {
                self.flow.ids.next(false, false);
            }
        } else {
            read(self)?;
        }
        self.leave(length);
        Ok(())
    }

    fn row(&mut self, row: Node<'a>) -> Result<(Vec<Range<usize>>, Row), Unreadable> {
        let count = |properties: Option<Node<'_>>, name| {
            properties.and_then(|it| it.number::<usize>(name)).unwrap_or(0)
        };
        let (first, mut cells, mut shape) = (self.layouts.len(), Vec::new(), Row::default());
        let mut line = count(row.properties("trPr"), "gridBefore");
        self.each(row, "tc", &mut |reader, cell| {
            reader.unless_deleted(cell, &mut |reader| {
                let properties = cell.properties("tcPr");
                let merge = properties.and_then(|it| it.child("vMerge"));
                let is_covered = merge.is_some_and(|it| it.raw_attribute("val") != Some("restart"));
                shape.starts.push(line);
                shape.merged.extend(is_covered.then_some(line));
                line = line.saturating_add(count(properties, "gridSpan").max(1));
                let (first, outer) = (reader.layouts.len(), reader.flow.no_edits);
                reader.flow.no_edits = outer.or(is_covered.then_some(Obstacle::Merged));
                reader.blocks(cell)?;
                reader.flow.no_edits = outer;
                cells.push(first..reader.layouts.len());
                Ok(())
            })
        })?;
        (shape.part, shape.paragraphs) = (self.flow.part, first..self.layouts.len());
        Ok((cells, shape))
    }

    fn paragraph(&mut self, node: Node<'a>) -> Done {
        let draft = &mut self.flow.draft;
        if draft.last.replace(node).is_none() {
            draft.layout.first = node.id;
        }
        draft.has_original = false;
        let (length, began_in_field) = (draft.paragraph.text.len(), !self.flow.fields.is_empty());
        let style = || node.properties("pPr")?.value("pStyle");
        let hiding = &self.styles.hiding;
        self.flow.hides = !hiding.is_empty() && style().is_some_and(|it| hiding.contains(&*it));
        self.inline(node, false);
        self.end_slot(node, length);

        let mark = node.properties("pPr").and_then(|it| it.child("rPr"));
        let marked = |names: [&str; 2]| {
            mark.is_some_and(|mark| mark.children().any(|it| names.contains(&it.name())))
        };
        let Flow { draft, ids, fields, .. } = &mut self.flow;
        if began_in_field || !fields.is_empty() {
            draft.paragraph.no_edits = Some(Obstacle::LongField);
        }
        let id = ids.next(marked(["ins", "moveTo"]), draft.has_original);
        if length == 0 {
            draft.paragraph.id = id;
        }
        if marked(["del", "moveFrom"]) { Ok(()) } else { self.end_paragraph(node) }
    }

    /// Ends a paragraph whose mark is deleted, but which has no paragraph after it to join.
    fn end_dangling(&mut self) -> Done {
        match self.flow.draft.last {
            Some(last) if !self.flow.draft.paragraph.text.is_empty() => self.end_paragraph(last),
            _ => {
                self.flow.draft = Draft::default();
                Ok(())
            }
        }
    }

    pub(super) fn rank(&self, properties: Option<Node<'a>>) -> Rank {
        let id = properties.and_then(|it| it.value("pStyle"));
        let (own, style) = (Settings::read(properties), self.styles.get(id.as_deref()));
        let inherited =
            style.map_or_else(|| implied(id.as_deref().unwrap_or("")), |it| it.settings);
        let settings = own.or(inherited);
        let list = settings.list.map(|list| {
            let tied = || self.snapshot.details.numbering.level_of(list, &style?.lineage);
            (list, own.level.or_else(tied).or(settings.level).unwrap_or(0))
        });
        Rank { list, heading: settings.heading() }
    }

    fn end_paragraph(&mut self, last: Node<'a>) -> Done {
        if self.layouts.len() == MAX_PARAGRAPHS {
            return Err(Unreadable::TooLarge(format!("{MAX_PARAGRAPHS} paragraphs")));
        }
        let Draft { mut paragraph, layout, .. } = std::mem::take(&mut self.flow.draft);
        let properties = last.properties("pPr");
        let id = properties.and_then(|it| it.value("pStyle"));
        paragraph.style = match self.styles.get(id.as_deref()) {
            Some(style) => style.name.clone(),
            None => clip(id.as_deref().unwrap_or("Normal"), 100),
        };
        let details = &self.snapshot.details;
        let rank = details.slots.last().map(|slot| slot.rank).unwrap_or_default();
        let numbered = rank.list.and_then(|it| self.counting.next(&details.numbering, it));

        let flow = &self.flow;
        (paragraph.story, paragraph.part) = (flow.story, flow.part);
        paragraph.no_edits = flow.no_edits.or(paragraph.no_edits);
        paragraph.no_neighbours = flow.no_neighbours;
        paragraph.clause.clone_from(&flow.clause);
        self.layouts.push(Layout { last: last.id, ..layout });
        if flow.story == Story::Body {
            self.snapshot.paragraphs.push(paragraph);
            self.outline.place(&mut self.snapshot.paragraphs, rank.heading, numbered);
        } else {
            paragraph.number = numbered.map(|it| it.number).unwrap_or_default();
            self.snapshot.paragraphs.push(paragraph);
        }
        Ok(())
    }
}
