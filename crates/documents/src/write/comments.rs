//! New comments and replies. Word keeps threads, and which are resolved, in a part of their own,
//! which knows each comment by the id of its last paragraph.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::markup::{Pen, run};
use super::parts::{self, NewPart};
use super::splice::{COMPATIBILITY, Extension, Splices};
use crate::WordFile;
use crate::read::last_paragraph;
use crate::xml::{STRICT, Tree};

const W14: Extension = ("w14", "http://schemas.microsoft.com/office/word/2010/wordml");
const W15: &str = "http://schemas.microsoft.com/office/word/2012/wordml";

pub(super) struct Comments<'a> {
    file: &'a WordFile,
    /// The markup of the new comments.
    added: String,
    /// The changes to those that are there.
    splices: Splices,
    /// The id of the last paragraph of each old comment that a thread has needed, by its index.
    ids: BTreeMap<usize, String>,
    /// The id of each new reply's last paragraph, after the index of its thread's first comment.
    replies: Vec<(usize, String)>,
    resolved: HashSet<usize>,
    /// The paragraph ids that the file has, once they are needed, and the latest new one.
    taken: Option<HashSet<u32>>,
    latest: u32,
}

impl<'a> Comments<'a> {
    pub(super) fn new(file: &'a WordFile) -> Self {
        let (added, splices, ids, replies, resolved) = Default::default();
        Self { file, added, splices, ids, replies, resolved, taken: None, latest: 0x5a00_0000 }
    }

    fn tree(&self) -> Option<&'a Tree> {
        self.file.comments.as_ref()?.1.as_ref()
    }

    /// Returns the markup for the start and the end of what it is about.
    pub(super) fn add(&mut self, text: &str, pen: &mut Pen) -> (String, String) {
        self.add_with(text, "", pen)
    }

    fn add_with(&mut self, text: &str, last_attributes: &str, pen: &mut Pen) -> (String, String) {
        let (id, count) = (pen.id(), text.lines().count());
        self.added += &format!("<w:comment {}>", pen.attributes(id));
        for (index, line) in text.lines().enumerate() {
            let sign = if index == 0 { "<w:r><w:annotationRef/></w:r>" } else { "" };
            let attributes = if index + 1 == count { last_attributes } else { "" };
            self.added += &format!("<w:p{attributes}>{sign}{}</w:p>", run(line, ""));
        }
        self.added += "</w:comment>";
        (
            format!(r#"<w:commentRangeStart w:id="{id}"/>"#),
            format!(
                r#"<w:commentRangeEnd w:id="{id}"/><w:r><w:commentReference w:id="{id}"/></w:r>"#
            ),
        )
    }

    /// As `add`. The reply is to be about the same text as its thread.
    pub(super) fn reply(&mut self, thread: usize, text: &str, pen: &mut Pen) -> (String, String) {
        self.identify(thread);
        let id = self.new_id();
        let markup = self.add_with(text, &format!(r#" w14:paraId="{id}""#), pen);
        self.replies.push((thread, id));
        markup
    }

    pub(super) fn resolve(&mut self, thread: usize) {
        self.identify(thread);
        self.resolved.insert(thread);
    }

    /// Sees that a comment's last paragraph has an id.
    fn identify(&mut self, index: usize) {
        let Some(tree) = self.tree().filter(|_| !self.ids.contains_key(&index)) else { return };
        let comment = tree.node(self.file.elements.comments[index].0);
        let last = last_paragraph(comment);
        let id = last.and_then(|it| it.raw_attribute("paraId")).map(|it| it.replace('"', "&quot;"));
        let id = id.unwrap_or_else(|| {
            let id = self.new_id();
            let attribute = format!(r#"w14:paraId="{id}""#);
            match last {
                Some(last) => self.splices.add_attribute(last, &attribute),
                None => self.splices.fill(comment, String::new(), format!("<w:p {attribute}/>")),
            }
            id
        });
        self.ids.insert(index, id);
    }

    fn new_id(&mut self) -> String {
        let threads = self.file.threads.iter().filter_map(|it| it.1.as_ref());
        let trees = self.file.parts.iter().map(|part| &part.tree).chain(self.tree()).chain(threads);
        let ids = |tree: &'a Tree| {
            memchr::memmem::find_iter(tree.text.as_bytes(), "paraId=")
                .filter_map(|at| u32::from_str_radix(tree.text.get(at + 8..at + 16)?, 16).ok())
        };
        let taken = self.taken.get_or_insert_with(|| trees.flat_map(ids).collect());
        self.latest = (self.latest + 1..).find(|id| !taken.contains(id)).unwrap_or_default();
        format!("{:08X}", self.latest)
    }

    pub(super) fn write(mut self, word: &str, written: &mut BTreeMap<String, String>) {
        let mut new = Vec::new();
        if !self.ids.is_empty() {
            self.write_threads(&mut new, written);
        }
        match &self.file.comments {
            _ if self.added.is_empty() && self.splices.is_empty() => {}
            Some((name, Some(tree))) => {
                self.splices.declare_prefixes(tree, word, (!self.ids.is_empty()).then_some(W14));
                self.splices.fill(tree.root(), String::new(), self.added);
                written.insert(name.clone(), self.splices.apply(&tree.text));
            }
            linked => new.push(NewPart {
                kind: "comments",
                base: match word {
                    STRICT => "http://purl.oclc.org/ooxml/officeDocument/relationships",
                    _ => "http://schemas.openxmlformats.org/officeDocument/2006/relationships",
                },
                name: linked.as_ref().map(|it| it.0.clone()),
                markup: format!(r#"<w:comments xmlns:w="{word}">{}</w:comments>"#, self.added),
            }),
        }
        parts::add(self.file, new, written);
    }

    fn write_threads(&mut self, new: &mut Vec<NewPart>, written: &mut BTreeMap<String, String>) {
        let threads = &self.file.snapshot().details.threads;
        for (index, thread) in threads.iter().enumerate() {
            if thread.parent.is_some_and(|it| self.resolved.contains(&it)) {
                self.resolve(index);
            }
        }
        let tree = self.file.threads.as_ref().and_then(|it| it.1.as_ref());
        let prefix = tree.map(|it| it.root().prefix()).filter(|it| !it.is_empty());
        let declaration = if tree.is_some() && prefix.is_none() {
            format!(r#" xmlns:w15="{W15}""#)
        } else {
            String::new()
        };
        let prefix = prefix.unwrap_or("w15:");
        let entry = |id: &str, parent: Option<&str>, done: bool| {
            let parent = parent
                .map(|it| format!(r#" {prefix}paraIdParent="{}""#, it.replace('"', "&quot;")));
            let (parent, done) = (parent.unwrap_or_default(), u8::from(done));
            format!(
                r#"<{prefix}commentEx{declaration} {prefix}paraId="{id}"{parent} {prefix}done="{done}"/>"#
            )
        };
        let old = tree.into_iter().flat_map(|tree| tree.root().children());
        let mut old: HashMap<_, _> = old
            .filter_map(|it| Some((it.raw_attribute("paraId")?.to_ascii_uppercase(), it)))
            .collect();
        let (mut splices, mut added, mut seen) =
            (Splices::default(), String::new(), HashSet::new());
        for (index, id) in self.ids.iter().filter(|it| seen.insert(it.1.to_ascii_uppercase())) {
            let done = self.resolved.contains(index);
            match old.remove(&id.to_ascii_uppercase()) {
                Some(node) if done => splices
                    .replace(node.range(), entry(id, node.raw_attribute("paraIdParent"), true)),
                Some(_) => {}
                None => added += &entry(id, None, done),
            }
        }
        for (thread, id) in &self.replies {
            let done = self.resolved.contains(thread) || threads[*thread].resolved;
            added += &entry(id, self.ids.get(thread).map(String::as_str), done);
        }
        match &self.file.threads {
            Some((name, Some(tree))) => {
                splices.fill(tree.root(), String::new(), added);
                written.insert(name.clone(), splices.apply(&tree.text));
            }
            linked => new.push(NewPart {
                kind: "commentsExtended",
                base: "http://schemas.microsoft.com/office/2011/relationships",
                name: linked.as_ref().map(|it| it.0.clone()),
                markup: format!(
                    r#"<w15:commentsEx xmlns:w15="{W15}" xmlns:mc="{COMPATIBILITY}" mc:Ignorable="w15">{added}</w15:commentsEx>"#
                ),
            }),
        }
    }
}
