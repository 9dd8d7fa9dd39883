//! What a paragraph's style says of its name, its numbering and its level as a heading.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use crate::snapshot::clip;
use crate::xml::{Node, Tree};

/// Bounds the chain of styles that are based on each other, since it may be circular.
const MAX_ANCESTORS: usize = 32;
/// The outline level that stands for body text.
const BODY_TEXT: u8 = 9;

/// What a paragraph or a style sets.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Settings {
    pub list: Option<u32>,
    pub level: Option<usize>,
    outline: Option<u8>,
}

impl Settings {
    pub(super) fn read(properties: Option<Node<'_>>) -> Self {
        let numbering = properties.and_then(|it| it.child("numPr"));
        Self {
            list: numbering.and_then(|it| it.number("numId")),
            level: numbering.and_then(|it| it.number("ilvl")),
            outline: properties.and_then(|it| it.number("outlineLvl")),
        }
    }

    pub(super) fn or(self, inherited: Self) -> Self {
        Self {
            list: self.list.or(inherited.list),
            level: self.level.or(inherited.level),
            outline: self.outline.or(inherited.outline),
        }
    }

    pub(super) fn heading(self) -> Option<u8> {
        self.outline.filter(|level| *level < BODY_TEXT)
    }
}

#[derive(Debug, Default)]
pub(super) struct Style {
    pub name: String,
    /// Its own id, and then those of the styles that it is based on.
    pub lineage: Vec<String>,
    pub settings: Settings,
}

#[derive(Debug, Default)]
pub(super) struct Styles {
    by_id: HashMap<String, Style>,
    default: Option<String>,
    /// The ids of the styles, of paragraphs or of characters, that hide their text.
    pub hiding: HashSet<String>,
}

impl Styles {
    pub(super) fn read(tree: Option<&Tree>) -> Self {
        let mut own = HashMap::new();
        let mut default = None;
        for style in tree.into_iter().flat_map(|tree| tree.root().named("style")) {
            let kind = style.raw_attribute("type").unwrap_or("paragraph");
            let (Some(id), "paragraph") = (style.attribute("styleId"), kind) else { continue };
            let id = clip(&id, 255);
            if style.raw_attribute("default").is_some_and(crate::xml::is_true) {
                default = Some(id.clone());
            }
            let name = style.value("name").map_or_else(|| id.clone(), |name| shown(&name));
            let settings = Settings::read(style.child("pPr")).or(implied(&name));
            own.insert(id, (name, settings, style.value("basedOn")));
        }
        let resolve = |(id, (name, ..)): (&String, &(String, _, _))| {
            let mut style = Style { name: name.clone(), ..Style::default() };
            let mut next = own.get_key_value(id);
            while let Some((id, (_, settings, base))) = next {
                style.lineage.push(id.clone());
                style.settings = style.settings.or(*settings);
                let base = base.as_deref().filter(|_| style.lineage.len() < MAX_ANCESTORS);
                next = base.and_then(|base| own.get_key_value(base));
            }
            (id.clone(), style)
        };
        Self { by_id: own.iter().map(resolve).collect(), default, hiding: hiding(tree) }
    }

    pub(super) fn get(&self, id: Option<&str>) -> Option<&Style> {
        self.by_id.get(id.or(self.default.as_deref())?)
    }
}

fn hiding(tree: Option<&Tree>) -> HashSet<String> {
    let all = tree.into_iter().flat_map(|tree| tree.root().named("style"));
    let by_id: HashMap<_, _> = all.filter_map(|it| Some((it.attribute("styleId")?, it))).collect();
    let own = |style: &Node<'_>| hides(style.child("rPr")?);
    let own: HashMap<_, _> =
        by_id.iter().map(|(id, it)| (id, (own(it), it.value("basedOn")))).collect();
    let is_hiding = |id: &&Cow<'_, str>| {
        let lineage = std::iter::successors(own.get(*id), |it| own.get(it.1.as_ref()?));
        lineage.take(MAX_ANCESTORS).find_map(|it| it.0) == Some(true)
    };
    by_id.keys().filter(is_hiding).map(|id| id.to_string()).collect()
}

/// Whether an `rPr` hides text, if it says.
pub(super) fn hides(properties: Node<'_>) -> Option<bool> {
    properties.child("vanish").map(|_| properties.is_on("vanish"))
}

/// The file has Word's built-in names in lower case.
fn shown(name: &str) -> String {
    let name = clip(name, 100);
    name.strip_prefix("heading ").map(|level| format!("Heading {level}")).unwrap_or(name)
}

/// A built-in heading style is recognised by its name, even if the file does not define it.
pub(super) fn implied(name: &str) -> Settings {
    let level = name.strip_prefix("Heading").and_then(|it| it.trim().parse::<u8>().ok());
    Settings { outline: level.and_then(|it| it.checked_sub(1)), ..Settings::default() }
}
