//! Tracks the insertion and the deletion of a table's rows.

use std::collections::HashSet;

use super::markup::{Pen, children, element};
use super::paragraphs::Paragraphs;
use super::rejected::Rejected;
use super::splice::Splices;
use crate::Snapshot;
use crate::plan::{Added, NewRow, Rich};
use crate::xml::{Id, Node};

/// Marks a row as deleted, and the rows of the tables in it. `done` has the rows that are marked
/// already, since a plan can name one twice if it has no paragraph to claim.
pub(super) fn delete(row: Node<'_>, done: &mut HashSet<Id>, splices: &mut Splices, pen: &mut Pen) {
    let rows = std::iter::once(row).chain(row.descendants().filter(|it| it.name() == "tr"));
    for row in rows.filter(|it| done.insert(it.id)) {
        let Some(properties) = row.properties("trPr") else {
            let first = row.children().find(|it| it.name() != "tblPrEx");
            let markup = element("trPr", &pen.revision("del", ""));
            match first {
                Some(first) => splices.insert(first.range().start, markup),
                None => splices.fill(row, String::new(), markup),
            }
            continue;
        };
        match properties.child("trPrChange") {
            _ if properties.child("del").is_some() => {}
            Some(change) => splices.insert(change.range().start, pen.revision("del", "")),
            None => splices.fill(properties, String::new(), pen.revision("del", "")),
        }
    }
}

/// A new row, formatted as the row `model` is, but with none of its history.
pub(super) fn added(
    new: &NewRow,
    model: Node<'_>,
    snapshot: &Snapshot,
    rejected: Rejected<'_>,
    paragraphs: &mut Paragraphs<'_>,
    pen: &mut Pen,
) -> String {
    let exceptions =
        children(rejected.format(model.properties("tblPrEx")), |name| name != "tblPrExChange");
    let left = ["ins", "del", "trPrChange", "tblHeader", "hidden"];
    let properties =
        children(rejected.format(model.properties("trPr")), |name| !left.contains(&name));
    let mut row = element("tblPrEx", &exceptions)
        + &element("trPr", &(properties + &pen.revision("ins", "")));
    let contents = new.models(snapshot).zip(&new.cells).zip(&new.merged);
    for (cell, ((like, text), is_merged)) in cells(model).into_iter().zip(contents) {
        // The schema has `vMerge` after these, and before all others.
        let leading = ["cnfStyle", "tcW", "gridSpan", "hMerge"];
        let left = ["vMerge", "cellIns", "cellDel", "cellMerge", "tcPrChange"];
        let own = rejected.format(cell.properties("tcPr"));
        let mut properties = children(own, |name| leading.contains(&name));
        properties.extend(is_merged.then_some("<w:vMerge/>"));
        properties += &children(own, |name| !leading.contains(&name) && !left.contains(&name));
        let mut content = element("tcPr", &properties);
        for text in text.lines().into_iter().chain(text.is_empty().then(Rich::default)) {
            content += &match like {
                Some(like) => paragraphs.added(&Added { text, like }, None, pen),
                None => {
                    let mark = element("pPr", &element("rPr", &pen.revision("ins", "")));
                    element("p", &(mark + &pen.insertion(&text, None)))
                }
            };
        }
        row += &element("tc", &content);
    }
    element("tr", &row)
}

/// The cells that a reader sees.
fn cells(parent: Node<'_>) -> Vec<Node<'_>> {
    let is_deleted =
        |cell: Node<'_>| cell.properties("tcPr").is_some_and(|it| it.child("cellDel").is_some());
    let within = |node| match Node::name(node) {
        "tc" if !is_deleted(node) => vec![node],
        "sdt" | "sdtContent" | "customXml" | "ins" | "moveTo" => cells(node),
        _ => Vec::new(),
    };
    parent.children().flat_map(within).collect()
}
