//! Cross-references, struck ones too, and the bookmarks that they name.

use std::collections::HashMap;

use super::story::{Position, Reader};
use crate::details::{Quote, Reference, Shows};
use crate::xml::Node;

/// The most bytes, and pieces of tracked text, in a bookmark whose words a field is to follow.
const LONGEST_QUOTE: usize = 2_000;
const MAX_SPANS: usize = 200;

/// A place in the text, with the number of spans before it, since struck text has no width.
pub(super) type Mark = (Position, usize);

#[derive(Default)]
pub(super) struct References<'a> {
    /// By its name in lower case: the slot in which a bookmark starts, its start and its id.
    starts: HashMap<String, (usize, Mark, &'a str)>,
    /// By the id of a bookmark.
    ends: HashMap<&'a str, Mark>,
    /// Each with the name of its bookmark, which may come later.
    fields: Vec<(String, Reference)>,
}

impl<'a> Reader<'a> {
    pub(super) fn mark(&self) -> Mark {
        ((self.layouts.len(), self.offset()), self.snapshot.details.spans.len())
    }

    /// Notes the start or the end of a bookmark.
    pub(super) fn note_bookmark(&mut self, node: Node<'a>) {
        let (slot, mark, id) = (self.slot(), self.mark(), node.raw_attribute("id").unwrap_or(""));
        if node.name() == "bookmarkStart" {
            let name = node.raw_attribute("name").unwrap_or_default().to_ascii_lowercase();
            self.references.starts.entry(name).or_insert((slot, mark, id));
        } else {
            self.references.ends.entry(id).or_insert(mark);
        }
    }

    /// Notes a field that began at `start` and ends here, if it is a cross-reference.
    pub(super) fn note_reference(&mut self, instruction: &str, start: Mark) {
        let ((paragraph, end), last) = self.mark();
        let (range, spans) = (start.0.1..end, start.1..last);
        let mut words = instruction.split_whitespace().map(str::to_ascii_lowercase);
        // Word takes a bookmark's name alone for a reference to it.
        let name = match words.next() {
            Some(word) if word == "ref" => words.next(),
            word => word.filter(|it| it.starts_with("_ref")),
        };
        let shows = words.fold(Shows::Text, |shows, switch| match (&*switch, shows) {
            (r"\w", Shows::Text | Shows::Direction) => Shows::FullNumber,
            (r"\r", Shows::Text | Shows::Direction) => Shows::RelativeNumber,
            (r"\n", Shows::Text | Shows::Direction) => Shows::Label,
            (r"\p", Shows::Text) => Shows::Direction,
            _ => shows,
        });
        let has_text = start.0.0 == paragraph && !(range.is_empty() && spans.is_empty());
        if let Some(name) = name.filter(|_| has_text && !self.as_released) {
            let reference = Reference { paragraph, range, spans, target: 0, quote: None, shows };
            self.references.fields.push((name.trim_matches('"').into(), reference));
        }
    }

    pub(super) fn resolve_references(&mut self) {
        let References { starts, ends, fields } = std::mem::take(&mut self.references);
        for (name, reference) in fields {
            let Some(&(target, start, id)) = starts.get(&name) else { continue };
            let end = ends.get(id).filter(|_| reference.shows == Shows::Text);
            let quote = end.and_then(|end| self.quote(start, *end));
            let all = &mut self.snapshot.details.references;
            // Of a field inside another, only the inner one is followed.
            let is_around = all.last().is_some_and(|it| {
                it.paragraph == reference.paragraph && it.range.end > reference.range.start
                    || it.spans.end > reference.spans.start
            });
            all.extend((!is_around).then_some(Reference { target, quote, ..reference }));
        }
    }

    /// The text between two marks, if it is a short passage of one paragraph.
    fn quote(&self, ((paragraph, start), first): Mark, (end, last): Mark) -> Option<Quote> {
        let text = &self.snapshot.paragraphs.get(paragraph)?.text;
        let end = match end {
            (own, end) if own == paragraph => end,
            (next, 0) if next == paragraph + 1 => text.len(),
            _ => return None,
        };
        let spans =
            self.snapshot.details.spans.get(first..last).filter(|it| it.len() <= MAX_SPANS)?;
        let struck: usize = spans.iter().map(|it| it.removed.len()).sum();
        let is_short = text.get(start..end)?.len() + struck <= LONGEST_QUOTE;
        is_short.then_some(Quote { paragraph, range: start..end, spans: first..last })
    }
}
