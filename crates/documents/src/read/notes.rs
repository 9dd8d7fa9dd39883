//! Footnotes, endnotes and comments, which the text refers to by id.

use std::collections::HashMap;

use super::story::{Position, Reader};
use super::{Elements, Layout};
use crate::snapshot::clip;
use crate::xml::{Node, Tree, is_true};
use crate::{Comment, Paragraph, Snapshot, Story, Thread, Unreadable};

const LONGEST_QUOTE: usize = 500;

impl<'a> Reader<'a> {
    pub(super) fn refer_to_note(&mut self, reference: Node<'a>, story: Story) {
        let numbers = &mut self.notes[usize::from(story == Story::Endnote)];
        let next = numbers.len() + 1;
        let number = numbers.entry(reference.raw_attribute("id").unwrap_or("")).or_insert(next);
        let draft = &mut self.flow.draft;
        draft.paragraph.objects.push(format!("{} {number}", story.name()));
        draft.layout.notes.push((draft.paragraph.text.len(), reference.id));
    }

    /// Reads the notes in the order of their references. Any others are separators, or have been
    /// deleted.
    pub(super) fn referred_notes(
        &mut self,
        root: Node<'a>,
        story: Story,
        part: usize,
        ordinal: &mut usize,
    ) -> Result<(), Unreadable> {
        let numbers = &self.notes[usize::from(story == Story::Endnote)];
        let mut notes = Vec::new();
        for note in
            root.children().filter(|it| it.raw_attribute("type").is_none_or(|it| it == "normal"))
        {
            *ordinal += 1;
            let number = note.raw_attribute("id").and_then(|id| numbers.get(id));
            notes.extend(number.map(|number| (*number, *ordinal, note)));
        }
        notes.sort_by_key(|(number, ..)| *number);
        let read = |(number, ordinal, note)| self.story(note, story, part, ordinal, Some(number));
        notes.into_iter().try_for_each(read)
    }

    /// Notes the start or the end of a comment's range, or its reference.
    pub(super) fn anchor(&mut self, node: Node<'a>) {
        let here = (self.layouts.len(), self.flow.draft.paragraph.text.len());
        let marks = self.comment_marks.entry(node.raw_attribute("id").unwrap_or("")).or_default();
        match node.name() {
            "commentRangeStart" => marks[0] = Some((self.flow.part, node.id)),
            "commentReference" => marks[1] = Some((self.flow.part, node.id)),
            _ => {}
        }
        let range =
            self.anchors.entry(node.raw_attribute("id").unwrap_or("")).or_insert((here, here));
        if node.name() == "commentRangeEnd" {
            range.1 = here;
        }
    }

    pub(super) fn finish(
        mut self,
        comments: Option<&'a Tree>,
        extended: Option<&Tree>,
    ) -> Result<(Snapshot, Vec<Layout>, Elements), Unreadable> {
        // Reading the comments' own text must add nothing to these.
        let mut details = std::mem::take(&mut self.snapshot.details);
        let mut tables = std::mem::take(&mut self.snapshot.tables);
        details.other_tables = tables.split_off(self.body_tables);
        let tracking = std::mem::take(&mut self.tracking);
        let mut elements = Elements {
            revisions: tracking.elements,
            spans: tracking.span_elements,
            rows: std::mem::take(&mut self.row_elements),
            forms: std::mem::take(&mut self.form_controls),
            comments: Vec::new(),
        };
        let marks = std::mem::take(&mut self.comment_marks);
        let count = self.layouts.len();
        for node in comments.into_iter().flat_map(|tree| tree.root().named("comment")) {
            let range = node.raw_attribute("id").and_then(|id| self.anchors.remove(id));
            let range = range.filter(|(start, _)| start.0 < count);
            let own = node.raw_attribute("id").and_then(|id| marks.get(id));
            elements.comments.push((node.id, own.copied().unwrap_or_default()));
            // Read as a story for its text alone.
            self.story(node, Story::TextBox, 0, 0, None)?;
            self.layouts.truncate(count);
            let lines: Vec<_> = self.snapshot.paragraphs.drain(count..).map(|it| it.text).collect();
            let attribute = |name| node.attribute(name).unwrap_or_default().into_owned();
            self.snapshot.comments.push(Comment {
                author: attribute("author"),
                date: attribute("date"),
                text: lines.join("\n"),
                quote: range.map(|it| quote(&self.snapshot.paragraphs, it)).unwrap_or_default(),
                paragraph: range.map(|(start, _)| start.0),
            });
        }
        details.threads = threads(comments, extended);
        (self.snapshot.details, self.snapshot.tables) = (details, tables);
        Ok((self.snapshot, self.layouts, elements))
    }
}

/// The paragraph by whose id `commentsExtended.xml` knows a comment.
pub(crate) fn last_paragraph(comment: Node<'_>) -> Option<Node<'_>> {
    comment.descendants().filter(|it| it.name() == "p").last()
}

fn threads(comments: Option<&Tree>, extended: Option<&Tree>) -> Vec<Thread> {
    let all: Vec<_> = comments.into_iter().flat_map(|tree| tree.root().named("comment")).collect();
    let id = |node: Node<'_>, name| Some(node.raw_attribute(name)?.to_ascii_uppercase());
    let ids =
        all.iter().zip(0..).filter_map(|(it, at)| Some((id(last_paragraph(*it)?, "paraId")?, at)));
    let indexes: HashMap<_, usize> = ids.collect();
    let mut threads = vec![Thread::default(); all.len()];
    for entry in extended.into_iter().flat_map(|tree| tree.root().children()) {
        let index = |name| indexes.get(&id(entry, name)?).copied();
        let resolved = entry.raw_attribute("done").is_some_and(is_true);
        index("paraId")
            .inspect(|own| threads[*own] = Thread { parent: index("paraIdParent"), resolved });
    }
    // A reply to a reply belongs to the same thread. One in a circle begins its own.
    let root = |index: usize| {
        let chain = std::iter::successors(threads[index].parent, |it| threads[*it].parent);
        chain.take(100).find(|it| threads[*it].parent.is_none())
    };
    (0..threads.len()).map(|index| Thread { parent: root(index), ..threads[index] }).collect()
}

fn quote(paragraphs: &[Paragraph], (start, end): (Position, Position)) -> String {
    let mut quote = String::new();
    for (index, Paragraph { text, .. }) in paragraphs.iter().enumerate().skip(start.0) {
        if index > end.0 || quote.len() > LONGEST_QUOTE * 4 {
            break;
        }
        let from = if index == start.0 { start.1 } else { 0 };
        let to = if index == end.0 { end.1 } else { text.len() };
        quote.extend([&clip(text.get(from..to).unwrap_or_default(), LONGEST_QUOTE), "\n"]);
    }
    clip(quote.trim_end_matches('\n'), LONGEST_QUOTE)
}
