//! Counts numbered paragraphs as Word does.
//!
//! A list (`num`) is an instance of a definition (`abstractNum`). Lists of one definition share
//! their counters, and a list that overrides a level's start restarts it once, on first use.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::numerals::numeral;
use crate::snapshot::clip;
use crate::xml::{Node, Tree};

const LEVELS: usize = 9;

#[derive(Debug, Serialize, Deserialize)]
struct Level {
    start: u32,
    format: String,
    /// Such as `%1.%2`.
    pattern: String,
    /// Only a level shallower than this restarts it.
    restart_below: usize,
    /// Whether it shows every count in digits.
    legal: bool,
    style: Option<String>,
}

/// Indexes into the levels of a `Numbering`.
type Levels = [Option<usize>; LEVELS];

#[derive(Debug, Serialize, Deserialize)]
struct List {
    definition: u32,
    levels: Levels,
    restarts: [Option<u32>; LEVELS],
}

#[derive(Debug, Default)]
struct Counters {
    counts: [Option<u32>; LEVELS],
    /// The full number of the latest paragraph at each level.
    numbers: [String; LEVELS],
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Numbering {
    levels: Vec<Level>,
    lists: BTreeMap<u32, List>,
}

/// How far each list has been counted.
#[derive(Debug, Default)]
pub(super) struct Counting {
    counters: HashMap<u32, Counters>,
    /// The lists and levels whose restart has been used.
    restarted: HashSet<(u32, usize)>,
}

#[derive(Debug)]
pub(super) struct Numbered {
    /// Its full number, including the levels that its own label leaves out: `7.2(a)` for `(a)`.
    pub number: String,
    /// What the margin shows.
    pub label: String,
    /// Its definition and its level there.
    pub rank: Option<(u32, usize)>,
}

impl Numbering {
    pub(super) fn read(tree: Option<&Tree>) -> Self {
        let all = |name| tree.into_iter().flat_map(move |tree| tree.root().named(name));
        let id = |node: Node<'_>, name| node.attribute(name)?.trim().parse::<u32>().ok();
        let (mut definitions, mut by_style) = (HashMap::new(), HashMap::new());
        let mut stored = Vec::new();
        let mut store = |node: Node<'_>, depth| {
            stored.push(Level::read(node, depth));
            Some(stored.len() - 1)
        };
        for node in all("abstractNum") {
            let Some(id) = id(node, "abstractNumId") else { continue };
            let mut levels = Levels::default();
            for level in node.named("lvl") {
                depth(level).inspect(|depth| levels[*depth] = store(level, *depth));
            }
            by_style.extend(node.value("styleLink").map(|style| (style, id)));
            definitions.insert(id, (levels, node.value("numStyleLink")));
        }
        let list = |node: Node<'_>| {
            let named: u32 = node.number("abstractNumId")?;
            let linked = definitions.get(&named)?.1.as_ref().and_then(|style| by_style.get(style));
            let definition = linked.copied().unwrap_or(named);
            let levels = definitions.get(&definition)?.0;
            let mut list = List { definition, levels, restarts: [None; LEVELS] };
            for change in node.named("lvlOverride") {
                let Some(depth) = depth(change) else { continue };
                list.restarts[depth] = change.number("startOverride");
                change.child("lvl").inspect(|it| list.levels[depth] = store(*it, depth));
            }
            // List 0 stands for no numbering.
            Some((id(node, "numId").filter(|id| *id != 0)?, list))
        };
        let lists = all("num").filter_map(list).collect();
        Self { levels: stored, lists }
    }

    /// The level of `list` that is tied to the nearest of these styles.
    pub(super) fn level_of(&self, list: u32, styles: &[String]) -> Option<usize> {
        let levels = &self.lists.get(&list)?.levels;
        let tied =
            |style| levels.iter().position(|it| it.is_some_and(|it| self.levels[it].has(style)));
        styles.iter().find_map(tied)
    }
}

impl Counting {
    /// Counts the next paragraph. A bullet has no number.
    pub(super) fn next(
        &mut self,
        numbering: &Numbering,
        (list, depth): (u32, usize),
    ) -> Option<Numbered> {
        let List { definition, levels, restarts } = numbering.lists.get(&list)?;
        let levels = &levels.map(|it| numbering.levels.get(it?));
        let level = levels.get(depth)?.as_ref()?;
        let Counters { counts, numbers } = self.counters.entry(*definition).or_default();
        for (at, other) in levels.iter().enumerate() {
            let Some(other) = other else { continue };
            if at <= depth {
                // A level that was skipped shows its first count, and has thereby used it.
                let step = u32::from(at == depth);
                let continued = counts[at].map(|count| count.saturating_add(step));
                let restart = restarts[at].filter(|_| self.restarted.insert((list, at)));
                counts[at] = restart.or(continued).or(Some(other.start));
            } else if depth < other.restart_below {
                counts[at] = None;
            }
        }
        numbers[depth..].fill(String::new());
        if level.format == "bullet" {
            return None;
        }
        let (label, shallowest) = level.label(depth, levels, counts);
        let above = numbers[..shallowest].iter().rfind(|it| !it.is_empty());
        numbers[depth] = joined(above.map_or("", String::as_str), &label)?;
        let label = joined("", &label)?;
        Some(Numbered { number: numbers[depth].clone(), label, rank: Some((*definition, depth)) })
    }
}

fn depth(node: Node<'_>) -> Option<usize> {
    node.attribute("ilvl")?.trim().parse().ok().filter(|depth| *depth < LEVELS)
}

/// The label as a cross-reference shows it, without a closing full stop; or nothing if it is empty.
pub(super) fn joined(above: &str, label: &str) -> Option<String> {
    let label = label.trim().trim_end_matches('.');
    let touching =
        above.ends_with(char::is_alphanumeric) && label.starts_with(char::is_alphanumeric);
    let gap = if !touching {
        ""
    } else if label.contains(' ') {
        " "
    } else {
        "."
    };
    (!label.is_empty()).then(|| clip(&[above, gap, label].concat(), 100))
}

impl Level {
    fn read(node: Node<'_>, depth: usize) -> Self {
        // A newer format comes as a choice, whose fallback is last.
        let format = node.descendants().filter(|it| it.name() == "numFmt").last();
        Self {
            start: node.number("start").unwrap_or(0),
            format: format.and_then(|it| it.attribute("val")).unwrap_or_default().into(),
            pattern: clip(&node.value("lvlText").unwrap_or_default(), 100),
            restart_below: node.number("lvlRestart").unwrap_or(depth),
            legal: node.is_on("isLgl"),
            style: node.value("pStyle").map(Into::into),
        }
    }

    fn has(&self, style: &String) -> bool {
        self.style.as_ref() == Some(style)
    }

    /// What Word shows beside the paragraph, and the shallowest level that has a part in it.
    fn label(
        &self,
        depth: usize,
        levels: &[Option<&Level>],
        counts: &[Option<u32>],
    ) -> (String, usize) {
        let mut parts = self.pattern.split('%');
        let (mut label, mut shallowest) = (parts.next().unwrap_or_default().to_owned(), depth);
        for part in parts {
            let Some(digit @ b'1'..=b'9') = part.bytes().next() else {
                label.extend(["%", part]);
                continue;
            };
            let at = usize::from(digit - b'1');
            if let (Some(level), Some(count), true) = (&levels[at], counts[at], at <= depth) {
                let in_digits = self.legal && level.format != "decimalZero";
                label += &numeral(count, if in_digits { "decimal" } else { &level.format });
                shallowest = shallowest.min(at);
            }
            label += &part[1..];
        }
        (label, shallowest)
    }
}
