//! Labels elements with an attribute, so that they can be found once edits have split or moved them.

use super::splice::Splices;
use crate::Unreadable;
use crate::xml::{Id, Node, Tree};

#[derive(Debug, Clone, Copy, PartialEq, strum::Display, strum::EnumString)]
pub(super) enum Label {
    Accept,
    Reject,
    /// The content of a text box that changes.
    Mirror,
}

/// The name of the attribute, which the part does not have by itself.
pub(super) struct Labels(String);

impl Labels {
    pub(super) fn new(tree: &Tree) -> Self {
        // One dash more than any run of them that follows the stem.
        const STEM: &str = "sandcell";
        let dashes =
            |at: usize| tree.text[at + STEM.len()..].bytes().take_while(|it| *it == b'-').count();
        let most = memchr::memmem::find_iter(tree.text.as_bytes(), STEM).map(dashes).max();
        Self(format!("{STEM}{}", "-".repeat(most.unwrap_or(0) + 1)))
    }

    /// The part with these labels. Its elements have the same ids as before.
    pub(super) fn attach(&self, tree: &Tree, labels: &[(Id, Label)]) -> Result<Tree, Unreadable> {
        let mut splices = Splices::default();
        for (id, label) in labels {
            splices.add_attribute(tree.node(*id), &self.attribute(*label));
        }
        Tree::parse("a part", splices.apply(&tree.text).into_bytes())
    }

    pub(super) fn attribute(&self, label: Label) -> String {
        format!(r#"{}="{label}""#, self.0)
    }

    pub(super) fn of(&self, node: Node<'_>) -> Option<Label> {
        let has_one = node.start_tag().contains(&self.0);
        has_one.then(|| node.raw_attribute(&self.0)?.parse().ok())?
    }
}
