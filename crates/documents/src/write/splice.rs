//! Changes to a part's text, which leave every other byte as it was.

use std::ops::Range;

use crate::xml::{Node, Tree};

pub(super) const COMPATIBILITY: &str =
    "http://schemas.openxmlformats.org/markup-compatibility/2006";

/// The prefix and the namespace of markup that only newer versions of Word know.
pub(super) type Extension = (&'static str, &'static str);

#[derive(Debug, Default)]
pub(super) struct Splices(Vec<(Range<usize>, String)>);

impl Splices {
    pub(super) fn replace(&mut self, range: Range<usize>, markup: String) {
        self.0.push((range, markup));
    }

    /// Insertions at the same offset stay in the order in which they were made.
    pub(super) fn insert(&mut self, at: usize, markup: String) {
        self.replace(at..at, markup);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add_attribute(&mut self, node: Node<'_>, attribute: &str) {
        self.insert(node.range().start + 1 + node.qualified_name().len(), format!(" {attribute}"));
    }

    /// Adds markup at the start and the end of an element's content. Call it at most once for an
    /// element.
    pub(super) fn fill(&mut self, node: Node<'_>, first: String, last: String) {
        let Range { start, end } = node.inner();
        if node.end_tag().is_empty() {
            self.replace(end - 2..end, format!(">{first}{last}</{}>", node.qualified_name()));
        } else {
            // Replacing the tags' brackets too makes this markup enclose any other insertion at
            // those offsets.
            self.replace(start - 1..start, format!(">{first}"));
            self.replace(end..end + 1, format!("{last}<"));
        }
    }

    /// Declares on the root the prefixes that new and copied markup may use.
    pub(super) fn declare_prefixes(
        &mut self,
        tree: &Tree,
        word: &str,
        extension: Option<Extension>,
    ) {
        let root = tree.root();
        let mut wanted = tree.inner_prefixes.clone();
        wanted.insert("w".into(), word.into());
        if let Some((prefix, uri)) = extension {
            wanted.insert(prefix.into(), uri.into());
            match root.raw_attribute("Ignorable") {
                Some(listed) if listed.split_whitespace().any(|it| it == prefix) => {}
                Some(listed) => self.insert(tree.offset_of(listed), format!("{prefix} ")),
                None => {
                    wanted.insert("mc".into(), COMPATIBILITY.into());
                    self.add_attribute(root, &format!(r#"mc:Ignorable="{prefix}""#));
                }
            }
        }
        root.declarations().for_each(|(prefix, _)| drop(wanted.remove(prefix)));
        let declare = |(prefix, uri): (String, String)| {
            format!(" xmlns:{prefix}=\"{}\"", uri.replace('"', "&quot;"))
        };
        let after_name = root.range().start + 1 + root.qualified_name().len();
        self.insert(after_name, wanted.into_iter().map(declare).collect());
    }

    pub(super) fn apply(mut self, text: &str) -> String {
        self.0.sort_by_key(|(range, _)| (range.start, range.end));
        let added: usize = self.0.iter().map(|(_, markup)| markup.len()).sum();
        let (mut result, mut at) = (String::with_capacity(text.len() + added), 0);
        for (range, markup) in &self.0 {
            result.extend([&text[at..range.start], markup]);
            at = range.end;
        }
        result + &text[at..]
    }
}
