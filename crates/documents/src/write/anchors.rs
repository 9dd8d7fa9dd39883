//! Where a comment is attached, if its target is not text: at a revision, or beside its thread.

use super::boxes;
use crate::WordFile;
use crate::xml::{Id, Node};

impl WordFile {
    /// The part of a revision, and the first and the last child of a paragraph that it is about.
    pub(super) fn extent(&self, revision: usize) -> Option<(usize, [Id; 2])> {
        let elements = &self.elements.revisions[revision];
        let part = elements.first()?.0;
        let is_content = |it: &Node<'_>| it.parent().name() == "p" && it.name() != "pPr";
        let mut ids = Vec::new();
        for node in elements.iter().map(|it| self.parts[it.0].tree.node(it.1)) {
            match node.parent().name() {
                "trPr" | "tcPr" => {
                    let own = node.parent().parent().descendants().filter(is_content);
                    let is_boxed = |it: &Node<'_>| boxes::box_around(*it).is_some();
                    ids.extend(own.filter(|it| !is_boxed(it)).map(|it| it.id));
                }
                _ if matches!(node.name(), "del" | "moveFrom") => {
                    let mut around = std::iter::once(node).chain(node.ancestors());
                    ids.extend(around.find(is_content).map(|it| it.id));
                }
                _ => {}
            }
        }
        Some((part, [*ids.iter().min()?, *ids.iter().max()?]))
    }

    /// The elements after which a reply's range starts and ends. Word orders a thread by its
    /// references, so these are those of the thread's last comment.
    pub(super) fn reply_anchors(&self, thread: usize) -> [Option<(usize, Id)>; 2] {
        let all = self.snapshot().details.threads.iter().zip(&self.elements.comments).enumerate();
        let own = all.filter(|(index, it)| *index == thread || it.0.parent == Some(thread));
        let last = own
            .map(|(_, it)| it.1.1)
            .filter(|marks| marks[1].is_some())
            .max_by_key(|marks| marks[1]);
        last.unwrap_or_default()
    }
}
