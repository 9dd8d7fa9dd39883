//! An XML part as an index of its elements into its own text, which edits are spliced into.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use quick_xml::Reader;
use quick_xml::escape::{resolve_xml_entity, unescape};
use quick_xml::events::attributes::Attributes;
use quick_xml::events::{BytesRef, BytesStart, Event};

use crate::Unreadable;

pub(crate) const TRANSITIONAL: &str =
    "http://schemas.openxmlformats.org/wordprocessingml/2006/main";
pub(crate) const STRICT: &str = "http://purl.oclc.org/ooxml/wordprocessingml/main";

const MAX_DEPTH: usize = 256;
const MAX_ELEMENTS: usize = 8_000_000;
const MAX_NAMESPACES: usize = 1_000;

/// An element's place in document order.
pub(crate) type Id = u32;

#[derive(Debug)]
struct Element {
    start: u32,
    inner: Range<u32>,
    end: u32,
    local_name: Range<u32>,
    parent: Id,
    /// The first element that is not inside this one.
    after: Id,
    is_word: bool,
}

#[derive(Debug)]
pub(crate) struct Tree {
    pub text: String,
    elements: Vec<Element>,
    /// Prefixes that Word's elements declare below the root. Markup copied from there needs them.
    pub inner_prefixes: BTreeMap<String, String>,
}

impl Tree {
    pub(crate) fn parse(name: &str, bytes: Vec<u8>) -> Result<Self, Unreadable> {
        let text = String::from_utf8(bytes)
            .map_err(|_| Unreadable::Unsupported(format!("its part {name} is not UTF-8")))?;
        let mut builder = Builder::default();
        builder.read(name, &text)?;
        Ok(Self { elements: builder.elements, inner_prefixes: builder.inner_prefixes, text })
    }

    pub(crate) fn root(&self) -> Node<'_> {
        self.node(0)
    }

    /// Where a slice of its text begins.
    pub(crate) fn offset_of(&self, slice: &str) -> usize {
        slice.as_ptr().addr() - self.text.as_ptr().addr()
    }

    pub(crate) fn node(&self, id: Id) -> Node<'_> {
        Node { tree: self, id }
    }
}

#[derive(Default)]
struct Builder {
    elements: Vec<Element>,
    open: Vec<Id>,
    /// Each prefix in scope, whether it stands for Word's namespace, and the depth that declared it.
    scopes: Vec<(String, bool, usize)>,
    /// The last prefix looked up, since nearly every element has the same one.
    recent: Option<(String, bool)>,
    inner_prefixes: BTreeMap<String, String>,
}

impl Builder {
    fn read(&mut self, name: &str, text: &str) -> Result<(), Unreadable> {
        let damaged = |why: &dyn std::fmt::Display| {
            Unreadable::Damaged(format!("{name}: {}", crate::snapshot::clip(&why.to_string(), 200)))
        };
        let body = text.trim_start_matches('\u{feff}');
        let base = text.len() - body.len();
        let mut declarations = memchr::memmem::find_iter(text.as_bytes(), "xmlns").peekable();
        let mut reader = Reader::from_str(body);
        let mut end = base;
        loop {
            let event = reader.read_event().map_err(|why| damaged(&why))?;
            let start = std::mem::replace(&mut end, base + reader.buffer_position() as usize);
            match &event {
                Event::Start(tag) | Event::Empty(tag) => {
                    let mut declares = false;
                    while declarations.next_if(|at| *at < end).is_some() {
                        declares = true;
                    }
                    self.begin(tag, start..end, declares)?;
                    if matches!(event, Event::Empty(_)) {
                        self.end(end..end);
                    }
                }
                Event::End(_) => self.end(start..end),
                Event::GeneralRef(entity) if resolve(entity).is_none() => {
                    return Err(damaged(&"an unknown entity"));
                }
                Event::DocType(_) => {
                    return Err(Unreadable::Unsupported(format!("its part {name} has a DOCTYPE")));
                }
                Event::Eof if self.open.is_empty() && !self.elements.is_empty() => return Ok(()),
                Event::Eof => return Err(damaged(&"the XML ends early")),
                _ => {}
            }
        }
    }

    fn begin(
        &mut self,
        tag: &BytesStart<'_>,
        at: Range<usize>,
        declares: bool,
    ) -> Result<(), Unreadable> {
        let (depth, id) = (self.open.len(), self.elements.len() as Id);
        if depth == MAX_DEPTH {
            return Err(Unreadable::TooLarge(format!("{MAX_DEPTH} levels of nesting")));
        }
        if self.elements.len() == MAX_ELEMENTS {
            return Err(Unreadable::TooLarge(format!("{MAX_ELEMENTS} XML elements in a part")));
        }
        let declared = if declares { declarations(tag.attributes()).collect() } else { Vec::new() };
        for (prefix, uri) in &declared {
            self.scopes.push(((*prefix).into(), [TRANSITIONAL, STRICT].contains(&&**uri), depth));
            self.recent = None;
        }
        if self.scopes.len() > MAX_NAMESPACES {
            return Err(Unreadable::TooLarge(format!("{MAX_NAMESPACES} XML namespaces")));
        }
        let name = tag.name().0;
        let local = name.bytes().position(|byte| byte == b':').map_or(0, |colon| colon + 1);
        let is_word = self.is_word(&name[..local.saturating_sub(1)]);
        if is_word && depth > 0 {
            let named = declared.iter().filter(|(prefix, _)| !prefix.is_empty());
            self.inner_prefixes.extend(named.map(|(it, uri)| ((*it).into(), uri.to_string())));
        }
        let (start, end) = (at.start as u32, at.end as u32);
        self.elements.push(Element {
            start,
            inner: end..end,
            end,
            local_name: start + 1 + local as u32..start + 1 + name.len() as u32,
            parent: self.open.last().copied().unwrap_or(0),
            after: id + 1,
            is_word,
        });
        self.open.push(id);
        Ok(())
    }

    fn is_word(&mut self, prefix: &str) -> bool {
        match &self.recent {
            Some((recent, is_word)) if recent.bytes().eq(prefix.bytes()) => *is_word,
            _ => {
                let scope = self.scopes.iter().rfind(|scope| scope.0 == prefix);
                self.recent.insert((prefix.into(), scope.is_some_and(|scope| scope.1))).1
            }
        }
    }

    fn end(&mut self, at: Range<usize>) {
        let after = self.elements.len() as Id;
        if let Some(id) = self.open.pop() {
            let element = &mut self.elements[id as usize];
            (element.inner.end, element.end, element.after) =
                (at.start as u32, at.end as u32, after);
        }
        while self.scopes.pop_if(|scope| scope.2 == self.open.len()).is_some() {
            self.recent = None;
        }
    }
}

fn declarations(mut all: Attributes<'_>) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
    all.with_checks(false);
    all.map_while(Result::ok).filter_map(|it| match it.key.0 {
        "xmlns" => Some(("", it.value)),
        key => Some((key.strip_prefix("xmlns:")?, it.value)),
    })
}

fn resolve(entity: &BytesRef<'_>) -> Option<char> {
    entity.resolve_char_ref().ok()?.or_else(|| resolve_xml_entity(entity)?.chars().next())
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Node<'a> {
    tree: &'a Tree,
    pub id: Id,
}

impl<'a> Node<'a> {
    fn element(self) -> &'a Element {
        &self.tree.elements[self.id as usize]
    }

    fn slice(self, range: Range<u32>) -> &'a str {
        &self.tree.text[range.start as usize..range.end as usize]
    }

    /// Its name in whatever namespace.
    pub(crate) fn local_name(self) -> &'a str {
        self.slice(self.element().local_name.clone())
    }

    /// Its name if it is one of Word's elements, and otherwise nothing.
    pub(crate) fn name(self) -> &'a str {
        if self.element().is_word { self.local_name() } else { "" }
    }

    pub(crate) fn qualified_name(self) -> &'a str {
        self.slice(self.element().start + 1..self.element().local_name.end)
    }

    /// The prefix of its name, with the colon.
    pub(crate) fn prefix(self) -> &'a str {
        self.slice(self.element().start + 1..self.element().local_name.start)
    }

    pub(crate) fn range(self) -> Range<usize> {
        self.element().start as usize..self.element().end as usize
    }

    /// What lies between its tags.
    pub(crate) fn inner(self) -> Range<usize> {
        self.element().inner.start as usize..self.element().inner.end as usize
    }

    pub(crate) fn markup(self) -> &'a str {
        &self.tree.text[self.range()]
    }

    pub(crate) fn start_tag(self) -> &'a str {
        self.slice(self.element().start..self.element().inner.start)
    }

    /// Its end tag, which is empty if the element is written as `<name/>`.
    pub(crate) fn end_tag(self) -> &'a str {
        self.slice(self.element().inner.end..self.element().end)
    }

    pub(crate) fn after(self) -> Id {
        self.element().after
    }

    pub(crate) fn parent(self) -> Self {
        self.tree.node(self.element().parent)
    }

    /// Its parent first, and the root last.
    pub(crate) fn ancestors(self) -> impl Iterator<Item = Node<'a>> {
        std::iter::successors(Some(self), |it| (it.id > 0).then(|| it.parent())).skip(1)
    }

    fn siblings_from(self, first: Id) -> impl Iterator<Item = Node<'a>> {
        let within = move |id: Id| (id < self.after()).then(|| self.tree.node(id));
        std::iter::successors(within(first), move |node| within(node.after()))
    }

    pub(crate) fn children(self) -> impl Iterator<Item = Node<'a>> {
        self.siblings_from(self.id + 1)
    }

    pub(crate) fn later_siblings(self) -> impl Iterator<Item = Node<'a>> {
        self.parent().siblings_from(self.after())
    }

    pub(crate) fn earlier_siblings(self) -> impl Iterator<Item = Node<'a>> {
        let parent = self.parent().id;
        let previous = move |node: &Self| {
            let before = (node.id > parent + 1).then(|| self.tree.node(node.id - 1))?;
            std::iter::successors(Some(before), |it| Some(it.parent()))
                .find(|it| it.parent().id == parent)
        };
        std::iter::successors(previous(&self), previous)
    }

    pub(crate) fn descendants(self) -> impl Iterator<Item = Node<'a>> {
        (self.id + 1..self.after()).map(move |id| self.tree.node(id))
    }

    pub(crate) fn named(self, name: &'static str) -> impl Iterator<Item = Node<'a>> {
        self.children().filter(move |child| child.name() == name)
    }

    pub(crate) fn child(self, name: &'static str) -> Option<Self> {
        self.named(name).next()
    }

    /// The element that holds its properties, which comes first.
    pub(crate) fn properties(self, name: &'static str) -> Option<Self> {
        self.children().take(4).find(|child| child.name() == name)
    }

    fn attributes(self) -> Attributes<'a> {
        let rest = self.slice(self.element().local_name.end..self.element().inner.start - 1);
        let mut attributes = Attributes::new(rest.trim_end_matches('/'), 0);
        attributes.with_checks(false);
        attributes
    }

    /// The prefixes that it declares, each with its namespace.
    pub(crate) fn declarations(self) -> impl Iterator<Item = (&'a str, Cow<'a, str>)> {
        declarations(self.attributes())
    }

    /// An attribute's value as it is written, which makes it a slice of the part's text.
    pub(crate) fn raw_attribute(self, local_name: &str) -> Option<&'a str> {
        let mut all = self.attributes().map_while(Result::ok);
        match all.find(|it| it.key.0.rsplit(':').next() == Some(local_name))?.value {
            Cow::Borrowed(value) => Some(value),
            Cow::Owned(_) => None,
        }
    }

    pub(crate) fn attribute(self, local_name: &str) -> Option<Cow<'a, str>> {
        self.raw_attribute(local_name).map(|raw| unescape(raw).unwrap_or(raw.into()))
    }

    /// The `val` of a child.
    pub(crate) fn value(self, child: &'static str) -> Option<Cow<'a, str>> {
        self.child(child)?.attribute("val")
    }

    pub(crate) fn number<T: std::str::FromStr>(self, child: &'static str) -> Option<T> {
        self.value(child)?.trim().parse().ok()
    }

    /// Whether it has this on/off child, and that is on.
    pub(crate) fn is_on(self, child: &'static str) -> bool {
        self.child(child).is_some_and(|it| it.raw_attribute("val").is_none_or(is_true))
    }

    pub(crate) fn text(self) -> Cow<'a, str> {
        let raw = &self.tree.text[self.inner()];
        if memchr::memchr2(b'&', b'<', raw.as_bytes()).is_none() {
            return raw.into();
        }
        let (mut reader, mut text) = (Reader::from_str(raw), String::new());
        loop {
            match reader.read_event() {
                Ok(Event::Text(part)) => text.push_str(&part),
                Ok(Event::CData(part)) => text.push_str(&part),
                Ok(Event::GeneralRef(entity)) => text.extend(resolve(&entity)),
                Ok(Event::Eof) | Err(_) => return text.into(),
                Ok(_) => {}
            }
        }
    }
}

pub(crate) fn is_true(value: &str) -> bool {
    matches!(value, "1" | "true" | "on")
}
