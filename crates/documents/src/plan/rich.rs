//! New text, in which stretches may be bold, italic or cross-references.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Snapshot;

/// Holds the place of a cross-reference, whose number is known only once the plan is whole.
const REFERENCE: &str = "\u{fffc}";

/// A styled stretch becomes a run or a field of its own, whose markup counts as this much text.
pub(super) const MARKUP_BYTES: usize = 64;

#[derive(Debug, Clone, Default)]
pub(crate) struct Rich {
    pub text: String,
    /// In order, and none overlaps another.
    marks: Vec<(Range<usize>, Style)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Style {
    pub bold: bool,
    pub italic: bool,
    /// The index of the paragraph that it refers to.
    pub reference: Option<usize>,
}

impl From<String> for Rich {
    fn from(text: String) -> Self {
        Self { text, marks: Vec::new() }
    }
}

impl Rich {
    /// Reads an edit's [pieces](crate::Edit::pieces), which give one text for each cell.
    pub(super) fn read(
        pieces: &[(String, String)],
        snapshot: &Snapshot,
    ) -> Result<Vec<Self>, String> {
        let (mut done, mut rich) = (Vec::new(), Self::default());
        for (kind, text) in pieces {
            let (mut style, mut text) = (Style::default(), checked(text)?);
            for word in kind.split(' ') {
                match word {
                    "text" => {}
                    "bold" => style.bold = true,
                    "italic" => style.italic = true,
                    "cell" => done.push(std::mem::take(&mut rich)),
                    "ref" => {
                        let id = std::mem::replace(&mut text, REFERENCE.into());
                        let is_citable = |it: &usize| {
                            let paragraph = &snapshot.paragraphs[*it];
                            paragraph.section.is_some() && !paragraph.text.is_empty()
                        };
                        let target = snapshot.index_of(&id).filter(is_citable);
                        style.reference = Some(target.ok_or("a reference is to no section")?);
                    }
                    _ => return Err("a piece of the new text is of an unknown kind".into()),
                }
            }
            let range = rich.text.len()..rich.text.len() + text.len();
            rich.text += &text;
            rich.marks
                .extend((style != Style::default() && !range.is_empty()).then_some((range, style)));
        }
        done.push(rich);
        Ok(done)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// About as many bytes as it takes to write.
    pub(super) fn weight(&self) -> usize {
        self.text.len() + MARKUP_BYTES * self.marks.len()
    }

    pub(super) fn is_plain(&self) -> bool {
        self.marks.is_empty()
    }

    pub(super) fn slice(&self, Range { start, end }: Range<usize>) -> Self {
        let later = &self.marks[self.marks.partition_point(|it| it.0.end <= start)..];
        let within = later.iter().take_while(|it| it.0.start < end && start < end);
        let moved = within
            .map(|(it, style)| (it.start.max(start) - start..it.end.min(end) - start, *style));
        Self { text: self.text[start..end].into(), marks: moved.collect() }
    }

    pub(crate) fn lines(&self) -> Vec<Self> {
        let mut at = 0;
        let line = |line: &str| {
            at += line.len();
            self.slice(at - line.len()..at - usize::from(line.ends_with('\n')))
        };
        self.text.split_inclusive('\n').map(line).collect()
    }

    /// The text with each styled character replaced by one of its size that no document has, so
    /// that a comparison finds styled words to be new.
    pub(super) fn masked(&self) -> String {
        let mask = |it: char| ['\u{1}', '\u{80}', '\u{ffff}', '\u{10ffff}'][it.len_utf8() - 1];
        let stretch = |(text, style): (&str, Style)| match style == Style::default() {
            true => text.to_owned(),
            false => text.chars().map(mask).collect(),
        };
        self.stretches().into_iter().map(stretch).collect()
    }

    pub(crate) fn stretches(&self) -> Vec<(&str, Style)> {
        let (mut all, mut at) = (Vec::new(), 0);
        for (range, style) in &self.marks {
            all.push((&self.text[at..range.start], Style::default()));
            all.push((&self.text[range.clone()], *style));
            at = range.end;
        }
        all.push((&self.text[at..], Style::default()));
        all.retain(|it| !it.0.is_empty());
        all
    }

    pub(super) fn references(&self) -> impl Iterator<Item = usize> {
        self.marks.iter().filter_map(|it| it.1.reference)
    }

    /// As it will read, given what each cross-reference shows.
    pub(crate) fn shown(&self, citations: &BTreeMap<usize, Citation>) -> String {
        let cited = |style: Style| Some(&*citations.get(&style.reference?)?.text);
        self.stretches().into_iter().map(|(text, style)| cited(style).unwrap_or(text)).collect()
    }
}

/// What a new cross-reference to a paragraph shows.
#[derive(Debug, Clone)]
pub(crate) struct Citation {
    pub text: String,
    /// Whether that is an automatic number. If not, it is the start of the paragraph's text.
    pub is_automatic: bool,
}

/// Text with plain line ends, unless it has a character that XML cannot hold.
pub(super) fn checked(text: &str) -> Result<String, String> {
    let text = text.replace("\r\n", "\n");
    let forbidden =
        |it: &char| matches!(it, '\0'..='\x08' | '\x0b'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    match text.chars().find(forbidden).map(u32::from) {
        Some(code) => {
            Err(format!("the new text has the control character U+{code:04X}; remove it"))
        }
        None => Ok(text),
    }
}
