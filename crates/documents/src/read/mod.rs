//! Opens a file, and reads each of its stories into one snapshot.

pub(crate) mod blocks;
mod columns;
pub(crate) mod forms;
mod inline;
mod layout;
mod notes;
mod numbering;
mod numerals;
mod outline;
mod references;
mod renumber;
mod revisions;
mod story;
mod styles;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use layout::{Enclosing, Enclosure, Layout, Piece};
pub(crate) use notes::last_paragraph;
pub(crate) use numbering::Numbering;
pub(crate) use renumber::{Placed, Reshaping};
pub(crate) use revisions::Element;

use crate::package::{self, CONTENT_TYPES, Package, Relationship};
use crate::snapshot::Protection;
use crate::xml::{Id, STRICT, TRANSITIONAL, Tree, is_true};
use crate::{Snapshot, Story, Unreadable};
use story::Reader;
use styles::Styles;

const MAX_RECORDS: usize = 1_000_000;

/// A .docx file, read.
#[derive(Debug)]
pub struct WordFile {
    snapshot: Arc<Snapshot>,
    pub(crate) package: Package,
    /// The parts that hold stories, the main one first.
    pub(crate) parts: Vec<Part>,
    /// One for each of the snapshot's paragraphs.
    pub(crate) layouts: Vec<Layout>,
    pub(crate) content_types: Tree,
    pub(crate) relationships: Option<Tree>,
    /// The name that the main part has for it, and the part if it is there.
    pub(crate) comments: Option<(String, Option<Tree>)>,
    /// The same for the part that holds the comments' threads.
    pub(crate) threads: Option<(String, Option<Tree>)>,
    pub(crate) elements: Elements,
}

/// The elements that a snapshot's details come from, in the same order.
#[derive(Debug)]
pub(crate) struct Elements {
    pub revisions: Vec<Vec<Element>>,
    pub spans: Vec<Element>,
    pub rows: Vec<Vec<Id>>,
    pub forms: Vec<Id>,
    /// Each comment, with the start of its range and its reference.
    pub comments: Vec<(Id, [Option<Element>; 2])>,
}

#[derive(Debug)]
pub(crate) struct Part {
    pub name: String,
    pub tree: Tree,
    story: Story,
}

impl WordFile {
    /// Reads a file's content.
    pub fn open(bytes: &[u8]) -> Result<Self, Unreadable> {
        Self::read(bytes, false)
    }

    /// Reads a file as the first release did, since the ids and offsets in its plans depend on
    /// that: hidden text counts, equations and deleted rows do not, and no reference is followed.
    pub fn open_as_released(bytes: &[u8]) -> Result<Self, Unreadable> {
        Self::read(bytes, true)
    }

    fn read(bytes: &[u8], as_released: bool) -> Result<Self, Unreadable> {
        let mut package = Package::open(bytes)?;
        let listing = package.part(&package::relationships_part(""))?;
        let top = package::relationships("", listing.as_ref());
        let main = main_part(&mut package, &top)?;
        let content_types = package.part(CONTENT_TYPES)?.ok_or_else(|| missing(CONTENT_TYPES))?;
        let relationships = package.part(&package::relationships_part(&main.name))?;
        let links = package::relationships(&main.name, relationships.as_ref());
        let mut linked = |kind| target(&links, kind).map_or(Ok(None), |name| package.part(name));
        let styles = Styles::read(linked("styles")?.as_ref());
        let numbering = Numbering::read(linked("numbering")?.as_ref());
        let (settings, comments) = (linked("settings")?, linked("comments")?);
        let threads = linked("commentsExtended")?;
        let parts = story_parts(&mut package, main, &links)?;

        check_size(parts.iter().map(|part| &part.tree).chain(&comments))?;

        let mut reader = Reader::new(&styles, numbering, as_released);
        reader.stories(&parts)?;
        let (mut snapshot, layouts, elements) =
            reader.finish(comments.as_ref(), threads.as_ref())?;
        let trees = parts.iter().map(|part| &part.tree).chain(&comments);
        snapshot.protection = protection(&top, settings.as_ref(), trees);
        snapshot.details.must_track = allowed(settings.as_ref()) == Some("trackedChanges");
        snapshot.details.forms_only = allowed(settings.as_ref()) == Some("forms");
        snapshot.details.is_as_released = as_released;
        Ok(Self {
            snapshot: Arc::new(snapshot),
            comments: target(&links, "comments").map(|name| (name.to_owned(), comments)),
            threads: target(&links, "commentsExtended").map(|name| (name.to_owned(), threads)),
            elements,
            package,
            parts,
            layouts,
            content_types,
            relationships,
        })
    }

    /// Its text and structure.
    pub fn snapshot(&self) -> &Arc<Snapshot> {
        &self.snapshot
    }
}

/// Refuses a file with too many of the elements for which the reader keeps a record.
fn check_size<'a>(trees: impl Iterator<Item = &'a Tree> + Clone) -> Result<(), Unreadable> {
    let is_recorded = |name: &str| {
        matches!(
            name,
            "p" | "tr"
                | "ins"
                | "del"
                | "moveFrom"
                | "moveTo"
                | "cellIns"
                | "cellDel"
                | "cellMerge"
        ) || name.ends_with("Change")
            || name.ends_with("RangeStart")
    };
    let elements: usize = trees.clone().map(|tree| tree.root().after() as usize).sum();
    let mut recorded =
        trees.flat_map(|tree| tree.root().descendants()).filter(|it| is_recorded(it.name()));
    if elements > MAX_RECORDS && recorded.nth(MAX_RECORDS).is_some() {
        return Err(Unreadable::TooLarge(format!(
            "{MAX_RECORDS} paragraphs, rows and tracked changes"
        )));
    }
    Ok(())
}

fn target<'a>(links: &'a [Relationship], kind: &str) -> Option<&'a str> {
    links.iter().find(|link| link.kind == kind).map(|link| link.target.as_str())
}

fn missing(name: &str) -> Unreadable {
    Unreadable::Damaged(format!("the part {} is missing", crate::snapshot::clip(name, 100)))
}

fn main_part(package: &mut Package, top: &[Relationship]) -> Result<Part, Unreadable> {
    let Some(name) = target(top, "officeDocument") else {
        let is_odf = package.has("content.xml");
        return Err(Unreadable::Foreign(if is_odf {
            "an OpenDocument file"
        } else {
            "a zip file"
        }));
    };
    let tree = package.part(name)?.ok_or_else(|| missing(name))?;
    match tree.root().local_name() {
        "workbook" => Err(Unreadable::Foreign("an Excel workbook")),
        "presentation" => Err(Unreadable::Foreign("a PowerPoint presentation")),
        _ if tree.root().name() != "document" => Err(Unreadable::Foreign("another Office file")),
        _ => Ok(Part { name: name.to_owned(), tree, story: Story::Body }),
    }
}

fn story_parts(
    package: &mut Package,
    main: Part,
    links: &[Relationship],
) -> Result<Vec<Part>, Unreadable> {
    let mut parts = vec![main];
    for (kind, root, story) in [
        ("footnotes", "footnotes", Story::Footnote),
        ("endnotes", "endnotes", Story::Endnote),
        ("header", "hdr", Story::Header),
        ("footer", "ftr", Story::Footer),
    ] {
        let names = links.iter().filter(|link| link.kind == kind).map(|link| &link.target);
        let names: BTreeMap<_, _> = names.map(|it| ((it.len(), package::key(it)), it)).collect();
        for name in names.into_values() {
            let tree = package.part(name)?.filter(|tree| tree.root().name() == root);
            parts.extend(tree.map(|tree| Part { name: name.clone(), tree, story }));
        }
    }
    Ok(parts)
}

/// The only kind of editing that the document's protection allows, if it has any.
fn allowed(settings: Option<&Tree>) -> Option<&str> {
    let rule = settings?.root().child("documentProtection")?;
    rule.raw_attribute("edit").filter(|_| rule.raw_attribute("enforcement").is_some_and(is_true))
}

fn protection<'a>(
    top: &[Relationship],
    settings: Option<&Tree>,
    trees: impl Iterator<Item = &'a Tree>,
) -> Option<Protection> {
    if target(top, "origin").is_some() {
        return Some(Protection::Signed);
    }
    for tree in trees {
        let inner = tree.inner_prefixes.get("w").map(|uri| uri.as_str().into());
        let outer = tree.root().declarations().filter(|it| it.0 == "w").map(|it| it.1);
        if outer.chain(inner).any(|uri| ![TRANSITIONAL, STRICT].contains(&&*uri)) {
            return Some(Protection::Prefix);
        }
    }
    match allowed(settings)? {
        "readOnly" | "forms" => Some(Protection::ReadOnly),
        "comments" => Some(Protection::CommentsOnly),
        _ => None,
    }
}
