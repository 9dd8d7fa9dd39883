//! A footnote or an endnote shares the fate of its reference when a revision is decided.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::splice::Splices;
use crate::xml::{Id, Node, Tree};
use crate::{Plan, Unreadable, WordFile};

/// The name of a note's element, and its id.
type Key<'a> = (&'a str, &'a str);

fn references(within: Node<'_>) -> impl Iterator<Item = Key<'_>> {
    within.descendants().filter_map(|it| {
        let kind = it.name().strip_suffix("Reference").filter(|it| it.ends_with("note"))?;
        Some((kind, it.raw_attribute("id")?))
    })
}

fn key(note: Node<'_>) -> Key<'_> {
    (note.name(), note.raw_attribute("id").unwrap_or_default())
}

fn has_notes(tree: &Tree) -> bool {
    matches!(tree.root().name(), "footnotes" | "endnotes")
}

/// The deletions, each with its part, that struck a note together with a reference that comes back.
pub(super) fn restored(file: &WordFile, plan: &Plan) -> Vec<(usize, Id)> {
    let mut authors = HashMap::new();
    for (group, _) in plan.decisions().groups().filter(|it| !it.1) {
        for (part, id) in plan.members(group).flat_map(|it| &file.elements.revisions[it]) {
            let node = file.parts[*part].tree.node(*id);
            if node.name() == "del" {
                authors.extend(references(node).map(|it| (it, node.raw_attribute("author"))));
            }
        }
    }
    let mut found = Vec::new();
    for (index, part) in file.parts.iter().enumerate().filter(|it| has_notes(&it.1.tree)) {
        for note in part.tree.root().children() {
            let Some(author) = authors.get(&key(note)) else { continue };
            let is_own =
                |it: &Node<'_>| it.name() == "del" && it.raw_attribute("author") == *author;
            found.extend(note.descendants().filter(is_own).map(|it| (index, it.id)));
        }
    }
    found
}

/// Removes the notes that have lost their reference. Their text would stay in the file unseen, and
/// LibreOffice, which takes notes in order, would show it in place of the next note's.
pub(super) fn drop_unused(
    file: &WordFile,
    written: &mut BTreeMap<String, String>,
) -> Result<(), Unreadable> {
    let body = &file.parts[0];
    let count = |text: &str| text.matches("noteReference").count();
    let Some(text) = written.get(&body.name).filter(|it| count(it) != count(&body.tree.text))
    else {
        return Ok(());
    };
    let edited = Tree::parse(&body.name, text.clone().into_bytes())?;
    let kept: HashSet<_> = references(edited.root()).collect();
    let gone: HashSet<_> = references(body.tree.root()).filter(|it| !kept.contains(it)).collect();
    for part in file.parts.iter().filter(|it| has_notes(&it.tree)) {
        let text = written.get(&part.name).unwrap_or(&part.tree.text);
        let (tree, mut splices) =
            (Tree::parse(&part.name, text.clone().into_bytes())?, Splices::default());
        for note in tree.root().children().filter(|it| gone.contains(&key(*it))) {
            splices.replace(note.range(), String::new());
        }
        if !splices.is_empty() {
            written.insert(part.name.clone(), splices.apply(&tree.text));
        }
    }
    Ok(())
}
