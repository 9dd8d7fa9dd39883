//! Adds and removes whole paragraphs, by tracking their marks.
//!
//! A paragraph's mark is at its end and holds its formatting, and a paragraph that loses its mark
//! joins the next. Some marks must stay: the last of a cell or a story, and one that ends a
//! section. There, as in Word, the mark before it is the one that is tracked.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::markup::{Pen, character_format, children, element};
use super::splice::Splices;
use super::text::Text;
use crate::plan::{Added, Changes};
use crate::read::blocks::{is_block, is_table, must_stay, next_block};
use crate::xml::Node;

/// What is done to a paragraph's own mark, and around it.
#[derive(Default)]
struct Marks<'a> {
    before: Vec<&'a Added>,
    follows_restored: bool,
    after: Vec<&'a Added>,
    deleted: bool,
    /// The paragraph whose formatting it takes, since that one's text is going to end at it.
    heir_of: Option<usize>,
    /// Markup for the end of its content.
    content: String,
}

pub(super) struct Paragraphs<'a> {
    text: &'a dyn Fn(usize) -> Text<'a>,
    marks: BTreeMap<usize, Marks<'a>>,
    removed: HashSet<usize>,
    /// New paragraphs whose mark is to give way to one that must stay.
    yielding: HashSet<*const Added>,
    formats: HashMap<usize, Option<Node<'a>>>,
}

impl<'a> Paragraphs<'a> {
    pub(super) fn new(text: &'a dyn Fn(usize) -> Text<'a>) -> Self {
        let (marks, removed, yielding, formats) = Default::default();
        Self { text, marks, removed, yielding, formats }
    }

    /// Call it for paragraphs in document order. `content` is added at the end of this paragraph.
    pub(super) fn change(&mut self, index: usize, changes: &Changes<'a>, content: String) {
        let (mut before, mut after) = (changes.before.clone(), changes.after.clone());
        let stays = must_stay(self.node(index));
        if changes.removed && stays {
            before.append(&mut after);
        }
        let is_followed = !after.is_empty();
        let follows_restored = changes.follows_restored;
        self.marks
            .insert(index, Marks { before, follows_restored, after, content, ..Marks::default() });
        self.marks.entry(index).or_default().deleted = changes.with_row;
        if !changes.removed {
            return;
        }
        self.removed.insert(index);
        if stays {
            return self.pass_on(index);
        }
        // Two tables with no paragraph between them would become one.
        let parts_tables = !is_followed
            && is_table(next_block(self.node(index)))
            && matches!(self.survivor(index), Survivor::None { after_table: true });
        self.marks.entry(index).or_default().deleted = !parts_tables;
    }

    /// Hands the mark of a removed paragraph to the one before it. If there is none, the removed
    /// paragraph stays, empty.
    fn pass_on(&mut self, index: usize) {
        let survivor = self.survivor(index);
        let like = match survivor {
            Survivor::Old(like) | Survivor::New(&Added { like, .. }) => like,
            Survivor::None { .. } => return,
        };
        if self.is_revised(index) && self.format(index) != self.format(like) {
            return;
        }
        match survivor {
            Survivor::New(added) => drop(self.yielding.insert(added)),
            _ => self.marks.entry(like).or_default().deleted = true,
        }
        self.marks.entry(index).or_default().heir_of = Some(like);
    }

    /// The nearest paragraph before a removed one that will remain, and that it can join.
    fn survivor(&self, mut index: usize) -> Survivor<'a> {
        loop {
            if let Some(added) = self.marks.get(&index).and_then(|it| it.before.last()) {
                return Survivor::New(added);
            }
            let Text { tree, layout, .. } = (self.text)(index);
            let previous = tree.node(layout.first).earlier_siblings().find(|it| is_block(*it));
            if previous.is_none_or(|it| it.name() != "p" || must_stay(it)) {
                return Survivor::None { after_table: is_table(previous) };
            }
            index -= 1;
            if let Some(added) = self.marks.get(&index).and_then(|it| it.after.last()) {
                return Survivor::New(added);
            }
            if !self.removed.contains(&index) {
                return Survivor::Old(index);
            }
        }
    }

    fn node(&self, index: usize) -> Node<'a> {
        let Text { tree, layout, .. } = (self.text)(index);
        tree.node(layout.last)
    }

    fn properties(&self, index: usize) -> Option<Node<'a>> {
        self.node(index).properties("pPr")
    }

    /// Whether a paragraph has a change of formatting that is not rejected.
    fn is_revised(&self, index: usize) -> bool {
        let change = self.properties(index).and_then(|it| it.child("pPrChange"));
        change.is_some_and(|it| !(self.text)(index).rejected.has(it))
    }

    /// A paragraph's formatting as the plan leaves it, with no revision in it.
    fn format(&self, index: usize) -> String {
        let rejected = (self.text)(index).rejected;
        let all = rejected.format(self.properties(index)).into_iter().flat_map(Node::children);
        let copy = |node: Node<'_>| match node.name() {
            "numPr" if node.child("ins").is_some_and(|it| rejected.has(it)) => String::new(),
            "numPr" => {
                let content = children(Some(node), |name| matches!(name, "ilvl" | "numId"));
                [node.start_tag(), &content, node.end_tag()].concat()
            }
            _ => node.markup().into(),
        };
        all.filter(|it| is_format(it.name())).map(copy).collect()
    }

    pub(super) fn finish(mut self, splices: &mut Splices, pen: &mut Pen) {
        for (index, marks) in std::mem::take(&mut self.marks) {
            let (Text { tree, layout, .. }, node) = ((self.text)(index), self.node(index));
            // A bookmark that starts just before the paragraph must not take in the new ones.
            let own = layout
                .pieces
                .first()
                .and_then(|it| tree.node(it.node).ancestors().find(|it| it.name() == "p"));
            let first =
                if marks.follows_restored { own.unwrap_or(node) } else { tree.node(layout.first) };
            let bookmarks = first.earlier_siblings().take_while(|it| it.name() == "bookmarkStart");
            let start = bookmarks.last().unwrap_or(first).range().start;
            for added in marks.before {
                splices.insert(start, self.added(added, None, pen));
            }
            let hands_over = !marks.after.is_empty() && must_stay(node);
            let properties = if hands_over {
                Some(self.inserted_mark(index, false, pen))
            } else if marks.deleted || marks.heir_of.is_some() {
                Some(self.own_mark(index, marks.heir_of.unwrap_or(index), marks.deleted, pen))
            } else {
                None
            };
            let first = match (properties, self.properties(index)) {
                (Some(new), Some(old)) => {
                    splices.replace(old.range(), new);
                    String::new()
                }
                (new, _) => new.unwrap_or_default(),
            };
            if !(first.is_empty() && marks.content.is_empty()) {
                splices.fill(node, first, marks.content);
            }
            for (count, added) in (1..).zip(&marks.after) {
                let mark = (hands_over && count == marks.after.len()).then_some(index);
                splices.insert(node.range().end, self.added(added, mark, pen));
            }
        }
    }

    /// A new paragraph, with a new mark or with that of the paragraph `mark`.
    pub(super) fn added(&mut self, added: &Added, mark: Option<usize>, pen: &mut Pen) -> String {
        let properties = match mark {
            Some(index) => self.own_mark(index, added.like, false, pen),
            None => self.inserted_mark(added.like, self.yielding.contains(&(added as _)), pen),
        };
        let usual = || (self.text)(added.like).usual_format();
        let format = *self.formats.entry(added.like).or_insert_with(usual);
        format!("<w:p>{properties}{}</w:p>", pen.insertion(&added.text, format))
    }

    fn inserted_mark(&self, like: usize, deleted: bool, pen: &mut Pen) -> String {
        let model = self.properties(like).and_then(|it| it.child("rPr"));
        let mut mark = pen.revision("ins", "");
        if deleted {
            mark += &pen.revision("del", "");
        }
        mark += &character_format((self.text)(like).rejected.format(model));
        element("pPr", &(self.format(like) + &element("rPr", &mark)))
    }

    /// The mark of paragraph `index` with all its history, formatted as paragraph `like` is.
    fn own_mark(&self, index: usize, like: usize, deleted: bool, pen: &mut Pen) -> String {
        let own = self.properties(index);
        let old_mark = own.and_then(|it| it.child("rPr"));
        // The schema wants `ins` first, and `del` next.
        let mut mark = children(old_mark, |name| name == "ins");
        if deleted && old_mark.is_none_or(|it| it.child("del").is_none()) {
            mark += &pen.revision("del", "");
        }
        mark += &children(old_mark, |name| name != "ins");

        let (old, new) = (self.format(index), self.format(like));
        let mut change = children(own, |name| name == "pPrChange");
        if old != new && !self.is_revised(index) {
            change = pen.revision("pPrChange", &format!("<w:pPr>{old}</w:pPr>"));
        }
        let section = children(own, |name| name == "sectPr");
        // Its numbering may itself be a revision, which stays with the paragraph.
        let new = if old == new { children(own, is_format) } else { new };
        element("pPr", &[new, element("rPr", &mark), section, change].concat())
    }
}

#[derive(Clone, Copy)]
enum Survivor<'a> {
    Old(usize),
    New(&'a Added),
    None { after_table: bool },
}

fn is_format(name: &str) -> bool {
    !matches!(name, "rPr" | "sectPr" | "pPrChange")
}
