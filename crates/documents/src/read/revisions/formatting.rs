//! Reads the revisions of formatting, and says what each changes.

use std::collections::BTreeSet;

use super::{Kind, Reader, author};
use crate::snapshot::clip;
use crate::xml::Node;

impl<'a> Reader<'a> {
    /// Notes a revision of a run's formatting. The run's text began at `start`.
    pub(in crate::read) fn run_format(&mut self, properties: Node<'a>, start: usize) {
        let Some(change) = properties.child("rPrChange") else { return };
        let detail = difference(change);
        let differs =
            |it: &mut (usize, _, _)| self.snapshot.details.revisions[it.0].detail != detail;
        self.tracking.latest[1].take_if(differs);
        let index = self.revision_of(change, Kind::Formatting, start);
        let is_hidden = self.is_hidden(Some(properties));
        let revision = &mut self.snapshot.details.revisions[index];
        revision.text += &self.flow.draft.paragraph.text[start..];
        let hidden = properties.parent().named("t").filter(|_| is_hidden);
        hidden.for_each(|it| revision.text += &it.text());
        revision.detail = detail;
        self.end_here(index);
    }

    /// Notes a revision of the formatting of something larger than a run, whose text began at `start`.
    pub(in crate::read) fn block_format(&mut self, change: Node<'a>, start: usize) -> usize {
        let index = self.begin_revision(change, Kind::Formatting);
        self.tracking.elements[index].push((self.flow.part, change.id));
        let text = self.tracking.repeat(&self.flow.draft.paragraph.text[start..]);
        let revision = &mut self.revisions()[index];
        (revision.text, revision.detail) = (text, difference(change));
        index
    }

    /// Notes a revision of a table's, a row's or a cell's formatting. Word makes many for one
    /// change, so those of one author in one table are one.
    pub(in crate::read) fn table_format(&mut self, owner: Node<'a>) {
        let is_properties =
            |it: &Node<'_>| matches!(it.name(), "tblPr" | "tblGrid" | "tblPrEx" | "trPr" | "tcPr");
        let changes = owner.children().take(4).filter(is_properties).flat_map(Node::children);
        for change in changes.filter(|it| it.name().ends_with("Change") || it.name() == "cellMerge")
        {
            let (name, all) = (author(change), &mut self.snapshot.details.revisions);
            let fits = |it: &usize| name.is_empty() || ["", &name].contains(&&*all[*it].author);
            if let Some(index) = self.tracking.table_format.filter(fits) {
                self.tracking.elements[index].push((self.flow.part, change.id));
                if all[index].author.is_empty() {
                    all[index].author = name;
                }
            } else {
                let index = self.block_format(change, self.offset());
                self.revisions()[index].detail = "the table's layout".into();
                self.tracking.table_format = Some(index);
            }
        }
    }
}

/// The properties that a change of formatting alters, such as `bold, size`.
fn difference(change: Node<'_>) -> String {
    let is_setting = |it: &Node<'_>| {
        !matches!(it.name(), "ins" | "del" | "moveFrom" | "moveTo" | "rPr" | "sectPr")
            && !it.name().ends_with("Change")
    };
    fn settings<'a>(all: impl Iterator<Item = Node<'a>>) -> BTreeSet<(&'a str, &'a str)> {
        all.map(|it| (it.local_name(), it.markup())).collect()
    }
    if change.parent().name() == "numPr" {
        return "numbering".into();
    }
    let new = settings(change.parent().children().take(64).filter(is_setting));
    let old =
        settings(change.children().take(1).flat_map(Node::children).take(64).filter(is_setting));
    let describe = |(name, _): &(&str, &str)| {
        let word = match *name {
            "b" | "bCs" => "bold",
            "i" | "iCs" => "italic",
            "u" => "underline",
            "sz" | "szCs" => "size",
            "rFonts" => "font",
            "vanish" => "hidden",
            "jc" => "alignment",
            "ind" => "indent",
            "numPr" => "numbering",
            "pStyle" | "rStyle" => "style",
            other => other,
        };
        let has = |all: &BTreeSet<(&str, &str)>| all.iter().any(|it| it.0 == *name);
        let how = match (has(&old), has(&new)) {
            (false, _) => "set",
            (_, false) => "removed",
            _ => "changed",
        };
        format!("{} {how}", clip(word, 30))
    };
    let all: BTreeSet<_> = new.symmetric_difference(&old).map(describe).collect();
    all.into_iter().collect::<Vec<_>>().join(", ")
}
