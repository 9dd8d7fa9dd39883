//! Finds text however its quotes and spaces were typed.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem;

use crate::Snapshot;

/// Separates paragraphs in the searched text, so that no match spans two. XML cannot contain it.
const BOUNDARY: char = '\0';

/// A passage of one paragraph.
#[derive(Debug, PartialEq, Eq)]
pub struct Found {
    /// The paragraph's index.
    pub paragraph: usize,
    /// Where it is in the paragraph's text, counted in characters.
    pub range: Range<usize>,
}

/// Every paragraph as it is searched, in one string.
#[derive(Debug)]
pub(crate) struct Corpus {
    text: String,
    starts: Vec<usize>,
}

/// The plain form of a quote, a space or a hyphen, and any other character as it is.
pub fn fold(character: char) -> char {
    match character {
        '\0'..='\x7f' => character,
        '‘' | '’' | '‚' | '‛' | 'ʼ' | '′' => '\'',
        '“' | '”' | '„' | '‟' | '″' => '"',
        '\u{2010}' | '\u{2011}' => '-',
        _ if character.is_whitespace() => ' ',
        _ => character,
    }
}

/// The characters that a search sees, each with the index of the one that it stands for.
/// A stretch of any kinds of space is one space, and what is invisible is nothing.
fn searched(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut after_space = false;
    text.chars().enumerate().filter_map(move |(index, character)| {
        let character = match character {
            '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2060}' | '\u{feff}' => {
                return None;
            }
            '\t' | '\n' | '\r' => ' ',
            _ => fold(character),
        };
        let repeated = std::mem::replace(&mut after_space, character == ' ') && after_space;
        (!repeated).then_some((index, character))
    })
}

pub(crate) fn searched_text(text: &str) -> Cow<'_, str> {
    // A fold is used in place of `all` because the compiler can vectorise it.
    let is_printable = text.bytes().fold(true, |all, it| all & matches!(it, b' '..=b'~'));
    if is_printable && !text.contains("  ") {
        return text.into();
    }
    searched(text).map(|(_, character)| character).collect()
}

impl Snapshot {
    fn corpus(&self) -> &Corpus {
        self.corpus.get_or_init(|| {
            let size = self.paragraphs.iter().map(|it| it.text.len() + 1).sum();
            let mut corpus = Corpus { text: String::with_capacity(size), starts: Vec::new() };
            for paragraph in &self.paragraphs {
                corpus.starts.push(corpus.text.len());
                corpus.text.push_str(&searched_text(&paragraph.text));
                corpus.text.push(BOUNDARY);
            }
            corpus.starts.push(corpus.text.len());
            Box::new(corpus)
        })
    }

    /// Each occurrence of `wanted` in the paragraphs of `within`, in order.
    pub fn find(&self, wanted: &str, within: Range<usize>) -> Vec<Found> {
        let (Corpus { text, starts }, wanted) = (self.corpus(), searched_text(wanted));
        let (Some(&first), Some(&last)) = (starts.get(within.start), starts.get(within.end)) else {
            return Vec::new();
        };
        if wanted.is_empty() || wanted.contains(BOUNDARY) || first > last {
            return Vec::new();
        }
        let paragraph_at = |at: usize| starts.partition_point(|start| *start <= at) - 1;
        let hits = memmem::find_iter(&text.as_bytes()[first..last], wanted.as_bytes());
        let hits: Vec<_> = hits.map(|at| (paragraph_at(first + at), first + at)).collect();
        let in_paragraph = |hits: &[(usize, usize)]| {
            let paragraph = hits[0].0;
            let offsets = hits.iter().map(|(_, at)| at - starts[paragraph]);
            self.locate(paragraph, offsets.map(|at| at..at + wanted.len()))
        };
        hits.chunk_by(|a, b| a.0 == b.0).flat_map(in_paragraph).collect()
    }

    /// Turns byte ranges of a paragraph as it is searched into characters of its own text.
    fn locate(&self, paragraph: usize, ranges: impl Iterator<Item = Range<usize>>) -> Vec<Found> {
        let text = &self.paragraphs[paragraph].text;
        // For each byte, where its character was, and whether that was a space.
        let origins: Vec<_> = searched(text)
            .flat_map(|(index, it)| std::iter::repeat_n((index, it == ' '), it.len_utf8()))
            .collect();
        let found = |range: Range<usize>| {
            let end = match origins[range.end - 1] {
                (_, true) => origins.get(range.end).map_or_else(|| text.chars().count(), |it| it.0),
                (last, false) => last + 1,
            };
            Found { paragraph, range: origins[range.start].0..end }
        };
        ranges.map(found).collect()
    }

    /// The `most` passages that have most in common with `wanted`, best first, one a paragraph.
    pub fn nearest(&self, wanted: &str, within: Range<usize>, most: usize) -> Vec<Found> {
        const SLOTS: usize = 1 << 16;
        let slot = |gram: &[u8]| {
            let hash = gram.iter().fold(0, |hash, it| hash * 257 + usize::from(it | 0x20));
            hash % SLOTS
        };
        let (Corpus { text, starts }, wanted) = (self.corpus(), searched_text(wanted));
        let (gram, mut needed) = (wanted.len().clamp(1, 3), vec![0i32; SLOTS]);
        wanted.as_bytes().windows(gram).for_each(|it| needed[slot(it)] += 1);
        let width = (wanted.len() + 1).saturating_sub(gram).max(1);

        let mut scored = Vec::new();
        for paragraph in within.start..within.end.min(self.paragraphs.len()) {
            let bytes = &text.as_bytes()[starts[paragraph]..starts[paragraph + 1] - 1];
            let slots: Vec<_> = bytes.windows(gram).map(slot).collect();
            let (mut shared, mut best) = (0, (0, 0..0));
            // The window slides past the end of the text, so that `needed` is restored for the next
            // paragraph.
            for at in 0..slots.len() + width.min(slots.len()) {
                if let Some(left) = at.checked_sub(width.min(slots.len())) {
                    needed[slots[left]] += 1;
                    shared -= usize::from(needed[slots[left]] > 0);
                }
                if let Some(&entered) = slots.get(at) {
                    shared += usize::from(needed[entered] > 0);
                    needed[entered] -= 1;
                    if shared > best.0 {
                        best = (shared, (at + 1).saturating_sub(width)..at + gram);
                    }
                }
            }
            if best.0 * 4 > width {
                scored.push((best.0, paragraph, best.1));
            }
        }
        scored.sort_by_key(|(shared, ..)| std::cmp::Reverse(*shared));
        let best = scored.into_iter().take(most);
        best.flat_map(|(_, paragraph, range)| self.locate(paragraph, [range].into_iter())).collect()
    }
}
