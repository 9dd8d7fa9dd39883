//! What stands beside a paragraph, which decides whether its mark can go.

use crate::xml::Node;

pub(crate) fn is_block(node: Node<'_>) -> bool {
    matches!(node.name(), "p" | "tbl" | "sdt" | "customXml" | "altChunk" | "ins" | "moveTo")
        || node.local_name() == "AlternateContent"
}

pub(crate) fn is_table(node: Option<Node<'_>>) -> bool {
    node.is_some_and(|node| node.name() == "tbl")
}

pub(crate) fn next_block(paragraph: Node<'_>) -> Option<Node<'_>> {
    paragraph.later_siblings().find(|it| is_block(*it))
}

pub(crate) fn must_stay(paragraph: Node<'_>) -> bool {
    next_block(paragraph).is_none()
        || paragraph.properties("pPr").is_some_and(|it| it.child("sectPr").is_some())
}
