//! New text copies the formatting around it as that will be, once the plan's rejections are made.

use std::collections::BTreeMap;

use super::labels::Label;
use crate::xml::{Id, Node};

/// The labels of the part that is being edited.
#[derive(Clone, Copy)]
pub(super) struct Rejected<'a>(pub &'a BTreeMap<Id, Label>);

impl Rejected<'_> {
    pub(super) fn has(self, revision: Node<'_>) -> bool {
        self.0.get(&revision.id) == Some(&Label::Reject)
    }

    /// These properties, or the earlier ones if their change is rejected.
    pub(super) fn format(self, properties: Option<Node<'_>>) -> Option<Node<'_>> {
        let own = properties?;
        let is_change = |it: &Node<'_>| it.name().strip_suffix("Change") == Some(own.name());
        match own.children().find(|it| self.has(*it) && is_change(it)) {
            Some(change) => change.children().next(),
            None => properties,
        }
    }

    /// Whether it lies in an insertion that is rejected.
    pub(super) fn removes(self, node: Node<'_>) -> bool {
        let is_insertion = |it: &Node<'_>| matches!(it.name(), "ins" | "moveTo");
        !self.0.is_empty() && node.ancestors().filter(is_insertion).any(|it| self.has(it))
    }
}
