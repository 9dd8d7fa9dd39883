//! Where in the XML each stretch of a paragraph's text comes from.

use std::ops::{Range, RangeInclusive};

use crate::xml::Id;

#[derive(Debug, Default)]
pub(crate) struct Layout {
    /// Its first and last `p` element. Any but the last has its mark tracked as deleted.
    pub first: Id,
    pub last: Id,
    pub pieces: Vec<Piece>,
    /// An enclosure that lies inside another is listed before that one.
    pub enclosures: Vec<Enclosure>,
    /// References to footnotes and endnotes, each at its offset.
    pub notes: Vec<(usize, Id)>,
}

/// A child of a run that has text: `t`, or one that stands for a character.
#[derive(Debug)]
pub(crate) struct Piece {
    pub range: Range<usize>,
    pub node: Id,
}

#[derive(Debug)]
pub(crate) struct Enclosure {
    pub kind: Enclosing,
    pub range: Range<usize>,
    /// Its first and last element: the same one if a single element holds it, or else the field
    /// characters that begin and end it.
    pub nodes: RangeInclusive<Id>,
    /// The index of the one around it.
    pub parent: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Enclosing {
    /// Text may be changed in it, and added at its edges.
    Control,
    /// Text may be changed in it.
    Link,
    /// A control that is bound to data. Text may be changed in it.
    Bound,
    /// No text may be put in it.
    Closed,
}

impl Layout {
    /// The pieces that have any of `range`.
    pub(crate) fn pieces_in(&self, range: &Range<usize>) -> &[Piece] {
        let first = self.pieces.partition_point(|piece| piece.range.end <= range.start);
        let rest = &self.pieces[first..];
        &rest[..rest.partition_point(|piece| piece.range.start < range.end)]
    }

    /// What encloses `piece`, outermost first.
    pub(crate) fn around(&self, piece: &Piece) -> impl Iterator<Item = &Enclosure> {
        let at = piece.range.start;
        // An enclosure that contains `at` is either the first one to end after it, or lies around
        // that one.
        let first = self.enclosures.get(self.enclosures.partition_point(|it| it.range.end <= at));
        let chain = std::iter::successors(first, |it| self.enclosures.get(it.parent?));
        chain.filter(|it| it.range.contains(&at)).collect::<Vec<_>>().into_iter().rev()
    }
}
