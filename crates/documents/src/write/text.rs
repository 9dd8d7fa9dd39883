//! Decides where in a paragraph new text goes, and whose formatting it takes.

use std::collections::BTreeMap;
use std::ops::Range;

use super::forms;
use super::markup::{Pen, styled};
use super::rejected::Rejected;
use super::runs::{END, Point, Runs};
use crate::plan::{Hunk, Style};
use crate::read::forms::symbols;
use crate::read::{Enclosing, Enclosure, Layout, Piece};
use crate::xml::{Node, Tree};

/// A paragraph's text, and the elements that it comes from.
#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub tree: &'a Tree,
    pub rejected: Rejected<'a>,
    pub layout: &'a Layout,
    pub text: &'a str,
}

impl<'a> Text<'a> {
    pub(super) fn change(self, hunk: &Hunk, runs: &mut Runs<'_>, pen: &mut Pen) {
        self.delete(&hunk.old, runs, pen);
        if !hunk.new.is_empty() {
            let (point, format) =
                if hunk.old.is_empty() { self.beside(hunk) } else { self.in_place_of(&hunk.old) };
            runs.add(point, pen.insertion(&hunk.new, format));
        }
    }

    /// Replaces all the text of a field or a form, which itself stays.
    pub(super) fn refill(
        self,
        hunk: &Hunk,
        form: Option<Node<'a>>,
        runs: &mut Runs<'_>,
        pen: &mut Pen,
    ) {
        let pieces = self.layout.pieces_in(&hunk.old);
        let mut format = self.format(&pieces[0]);
        let is_choice = |it: &Node<'_>| it.child("checkBox").or(it.child("ddList")).is_some();
        if let Some(data) = form.and_then(|it| it.child("ffData")).filter(is_choice)
            && let Some(field) =
                self.layout.around(&pieces[0]).find(|it| *it.nodes.start() == data.parent().id)
        {
            runs.delete_all(field.nodes.clone(), pen);
            let new = forms::chosen(data, &hunk.new.text, &styled(format, Style::default()));
            return runs.add(after(field), pen.revision("ins", &new));
        }
        // Half of an inner field, or an equation, cannot be tracked as deleted.
        let nodes = pieces.iter().map(|piece| self.tree.node(piece.node));
        let texts = nodes.filter(|it| it.parent().name() == "r" && it.name() != "fldChar");
        texts.for_each(|it| runs.delete(it.id, 0..END));
        let properties = form.and_then(|it| it.properties("sdtPr"));
        for setting in properties.into_iter().flat_map(Node::children) {
            match setting.local_name() {
                "showingPlcHdr" => {
                    // The placeholder's grey is not for the answer.
                    format = properties.and_then(|it| it.child("rPr"));
                    runs.splices.replace(setting.range(), String::new());
                }
                "checkbox" => {
                    let is_checked = hunk.new.text.starts_with(symbols(setting)[1]);
                    let state = format!(
                        r#"<{0}checked {0}val="{1}"/>"#,
                        setting.prefix(),
                        u8::from(is_checked)
                    );
                    match setting.children().find(|it| it.local_name() == "checked") {
                        Some(old) => runs.splices.replace(old.range(), state),
                        None => runs.splices.fill(setting, state, String::new()),
                    }
                }
                _ => {}
            }
        }
        runs.add(at(&pieces[pieces.len() - 1], hunk.old.end), pen.insertion(&hunk.new, format));
    }

    /// Deletes a range. Anything without text, such as a picture or a note's reference, stays
    /// unless it is in a field.
    fn delete(self, range: &Range<usize>, runs: &mut Runs<'_>, pen: &mut Pen) {
        let mut done = range.start;
        for piece in self.layout.pieces_in(range) {
            if done >= piece.range.end.min(range.end) {
                continue;
            }
            if let Some(field) = self.layout.around(piece).find(|it| it.kind == Enclosing::Closed) {
                runs.delete_all(field.nodes.clone(), pen);
                done = field.range.end;
            } else {
                runs.delete(piece.node, at(piece, range.start).offset..at(piece, range.end).offset);
            }
        }
    }

    /// Replacement text goes after the deleted text, and outside any link or the like that holds
    /// only a part of that.
    fn in_place_of(self, range: &Range<usize>) -> (Point, Option<Node<'a>>) {
        let pieces = self.layout.pieces_in(range);
        let free: Vec<_> = pieces.iter().filter(|piece| self.is_free(piece)).collect();
        let first = free.first().copied().unwrap_or(&pieces[0]);
        let last = free.last().copied().unwrap_or(&pieces[pieces.len() - 1]);
        let field = self.layout.around(last).find(|it| it.kind == Enclosing::Closed);
        (field.map_or(at(last, range.end), after), self.format(first))
    }

    /// Inserted text goes next to the character that it belongs with, but outside a link or a field
    /// that ends there.
    fn beside(self, hunk: &Hunk) -> (Point, Option<Node<'a>>) {
        let offset = hunk.old.start;
        let side = if hunk.leads { offset..offset + 1 } else { offset - 1..offset };
        let piece = &self.layout.pieces_in(&side)[0];
        let edge = |it: &Enclosure| if hunk.leads { it.range.start } else { it.range.end };
        let left = (self.layout.around(piece))
            .find(|it| it.kind != Enclosing::Control && edge(it) == offset);
        let point = left.map_or(at(piece, offset), if hunk.leads { before } else { after });
        let is_link = self.layout.around(piece).any(|it| it.kind == Enclosing::Link);
        let format = match left.filter(|_| is_link) {
            Some(link) => self.format_by(link),
            None if self.is_rejected(piece) => self.usual_format(),
            None => self.format(piece),
        };

        // A note's reference belongs to the sentence that it follows.
        let ends_sentence = !hunk.leads && self.text[..offset].ends_with(['.', ',', ';', ':']);
        let notes = &self.layout.notes[..self.layout.notes.partition_point(|it| it.0 <= offset)];
        match notes.last() {
            Some(&(at, node)) if ends_sentence && at == offset && left.is_none() => {
                (Point { node, offset: END }, format)
            }
            _ => (point, format),
        }
    }

    /// Where a comment on `range`, which is not empty, starts and ends. It takes in all of a link,
    /// a field or a control, some of which can hold none.
    pub(super) fn ends(self, range: &Range<usize>) -> (Point, Point) {
        let pieces = self.layout.pieces_in(range);
        let (first, last) = (&pieces[0], &pieces[pieces.len() - 1]);
        (
            self.layout.around(first).next().map_or(at(first, range.start), before),
            self.layout.around(last).next().map_or(at(last, range.end), after),
        )
    }

    fn is_free(self, piece: &Piece) -> bool {
        self.layout.around(piece).next().is_none()
    }

    fn format(self, piece: &Piece) -> Option<Node<'a>> {
        self.rejected.format(self.tree.node(piece.node).parent().properties("rPr"))
    }

    fn is_rejected(self, piece: &Piece) -> bool {
        self.rejected.removes(self.tree.node(piece.node))
    }

    /// The formatting of the plain text on either side.
    fn format_by(self, Enclosure { range, .. }: &Enclosure) -> Option<Node<'a>> {
        let wider = self.layout.pieces_in(&(range.start.saturating_sub(1)..range.end + 1));
        let sides = [wider.first(), wider.last()];
        self.format(sides.into_iter().flatten().find(|piece| self.is_free(piece))?)
    }

    /// The formatting of most of the paragraph's plain text, or of its mark if it has none.
    pub(super) fn usual_format(self) -> Option<Node<'a>> {
        let mut shares = BTreeMap::new();
        for piece in
            self.layout.pieces.iter().filter(|it| self.is_free(it) && !self.is_rejected(it))
        {
            let format = self.format(piece);
            shares.entry(format.map(Node::markup)).or_insert((0, format)).0 += piece.range.len();
        }
        let mark = || {
            self.rejected.format(self.tree.node(self.layout.last).properties("pPr")?.child("rPr"))
        };
        shares.into_values().max_by_key(|share| share.0).map_or_else(mark, |share| share.1)
    }
}

/// The point of `piece` that is nearest to an offset in the paragraph.
fn at(piece: &Piece, offset: usize) -> Point {
    let within = offset.saturating_sub(piece.range.start);
    Point { node: piece.node, offset: if offset >= piece.range.end { END } else { within } }
}

fn before(enclosure: &Enclosure) -> Point {
    Point { node: *enclosure.nodes.start(), offset: 0 }
}

fn after(enclosure: &Enclosure) -> Point {
    Point { node: *enclosure.nodes.end(), offset: END }
}
