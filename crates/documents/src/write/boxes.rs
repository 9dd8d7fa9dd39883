//! Word keeps a text box twice, in a newer and an older form. Edits are made to the first, and
//! then copied to the other.

use std::collections::HashMap;

use super::labels::{Label, Labels};
use super::markup::Pen;
use super::splice::Splices;
use crate::xml::{Node, Tree};

fn is_box(node: &Node<'_>) -> bool {
    node.local_name() == "txbxContent"
}

/// The content of the outermost text box around `node`.
pub(super) fn box_around(node: Node<'_>) -> Option<Node<'_>> {
    node.ancestors().filter(is_box).last()
}

/// The part, with each labelled box copied to its other forms, and without those labels.
pub(super) fn mirrored(tree: &Tree, labels: &Labels, pen: &mut Pen) -> String {
    let mut splices = Splices::default();
    let label = format!(" {}", labels.attribute(Label::Mirror));
    let mut done = 0;
    for content in tree.root().descendants().filter(|it| is_box(it) && labels.of(*it).is_some()) {
        let start = content.range().start;
        splices.replace(start..content.inner().start, content.start_tag().replacen(&label, "", 1));
        let choice = content.ancestors().find(|it| it.parent().local_name() == "AlternateContent");
        let Some(choice) = choice.filter(|it| it.id >= done) else { continue };
        done = choice.parent().after();
        for form in choice.later_siblings() {
            let pairs = outer_boxes(choice).zip(outer_boxes(form));
            for (own, twin) in
                pairs.filter(|it| labels.of(it.0).is_some() && !it.1.end_tag().is_empty())
            {
                splices.replace(twin.inner(), renumbered(tree, own, pen));
            }
        }
    }
    splices.apply(&tree.text)
}

fn outer_boxes(form: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let mut past = 0;
    form.descendants().filter(move |it| {
        let is_outer = is_box(it) && it.id >= past;
        past = if is_outer { it.after() } else { past };
        is_outer
    })
}

/// A box's content, with new ids for its revisions and ranges.
fn renumbered(tree: &Tree, content: Node<'_>, pen: &mut Pen) -> String {
    let (mut ids, mut splices) = (HashMap::new(), Splices::default());
    let is_range = |it: &Node<'_>| it.name().ends_with("Start") || it.name().ends_with("End");
    let has_id = |it: &Node<'_>| is_range(it) || it.raw_attribute("author").is_some();
    for node in content.descendants().filter(has_id).filter(|it| !it.name().starts_with("comment"))
    {
        let Some(old) = node.raw_attribute("id") else { continue };
        let at = tree.offset_of(old) - content.inner().start;
        splices.replace(at..at + old.len(), ids.entry(old).or_insert_with(|| pen.id()).to_string());
    }
    splices.apply(&tree.text[content.inner()])
}
