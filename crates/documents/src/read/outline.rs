//! Nests the body's headings and numbered clauses into sections.

use super::numbering::{Numbered, joined};
use crate::Paragraph;
use crate::snapshot::clip;

const MAX_DEPTH: usize = 32;

#[derive(Debug)]
struct Open {
    index: usize,
    heading: Option<u8>,
    number: String,
    rank: Option<(u32, usize)>,
    /// Whether its label is like `(a)`, and says nothing of what it is part of.
    is_item: bool,
}

/// The sections that the next paragraph may belong to, outermost first.
#[derive(Debug, Default)]
pub(super) struct Outline(Vec<Open>);

impl Outline {
    /// Places the last of `paragraphs`.
    pub(super) fn place(
        &mut self,
        paragraphs: &mut [Paragraph],
        heading: Option<u8>,
        numbered: Option<Numbered>,
    ) {
        let index = paragraphs.len() - 1;
        let text = paragraphs[index].text.trim();
        let heading = heading.filter(|_| !text.is_empty());
        // A line of a table of contents starts like the clause that it points to.
        let may_be_typed = paragraphs[index].no_edits.is_none();
        let numbered = numbered.or_else(|| typed(text, heading.is_some()).filter(|_| may_be_typed));
        if heading.is_some() || numbered.is_some() {
            let (number, rank) = numbered.map(|it| (it.number, it.rank)).unwrap_or_default();
            let mut new = Open { index, heading, is_item: number.starts_with('('), number, rank };
            while self.0.last().is_some_and(|it| !it.holds(&new)) || self.0.len() == MAX_DEPTH {
                self.close(paragraphs, index);
            }
            if let Some(clause) = self.0.iter().rfind(|it| new.is_item && !it.is_item) {
                new.number = joined(&clause.number, &new.number).unwrap_or_default();
            }
            let paragraph = &mut paragraphs[index];
            (paragraph.is_heading, paragraph.number) = (heading.is_some(), new.number.clone());
            self.0.push(new);
        }
        if let Some(open) = self.0.last() {
            let title = || clip(paragraphs[open.index].text.trim(), 60);
            let clause = if open.number.is_empty() { title() } else { open.number.clone() };
            paragraphs[index].clause = clause;
        }
    }

    fn close(&mut self, paragraphs: &mut [Paragraph], end: usize) {
        let depth = self.0.len();
        self.0.pop().inspect(|open| paragraphs[open.index].section = Some((depth, end)));
    }

    pub(super) fn finish(&mut self, paragraphs: &mut [Paragraph]) {
        while !self.0.is_empty() {
            self.close(paragraphs, paragraphs.len());
        }
    }
}

impl Open {
    fn holds(&self, new: &Self) -> bool {
        let rest = new.number.strip_prefix(&self.number).filter(|_| !self.number.is_empty());
        match (self.rank.zip(new.rank), self.heading, new.heading) {
            (Some((own, other)), ..) if own.0 == other.0 => own.1 < other.1,
            (_, Some(own), Some(other)) => own < other,
            _ if rest.is_some_and(|rest| rest.starts_with(['.', '('])) => true,
            (_, None, Some(_)) => false,
            (_, Some(_), None) => true,
            (_, None, None) => new.is_item && !self.is_item,
        }
    }
}

/// A number that was typed at the start of the text: `7.2 Fees`, `7.<tab>`, `(a) the`.
fn typed(text: &str, is_heading: bool) -> Option<Numbered> {
    let (label, rest) = text.split_at(text.find(char::is_whitespace)?);
    let short = |part: &str, fits: fn(&u8) -> bool| {
        (1..=3).contains(&part.len()) && part.as_bytes().iter().all(fits)
    };
    let fits = match label.strip_prefix('(').and_then(|it| it.strip_suffix(')')) {
        Some(item) => short(item, u8::is_ascii_lowercase) || short(item, u8::is_ascii_digit),
        None => {
            let starts_sentence =
                rest.trim_start().starts_with(|it: char| it.is_uppercase() || "\"“".contains(it));
            label.trim_end_matches('.').split('.').all(|part| short(part, u8::is_ascii_digit))
                && (is_heading || rest.starts_with('\t') || label.contains('.') && starts_sentence)
        }
    };
    Some(Numbered { number: joined("", label).filter(|_| fits)?, label: String::new(), rank: None })
}
