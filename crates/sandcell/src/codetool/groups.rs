//! Sorts tools into groups, by which a long list of them is summed up.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use crate::quoting::start_of;
use crate::tools::ToolSpec;
use crate::tools::python::{is_word, thousands};

const MAX_LABEL_CHARS: usize = 40;
const MAX_TALLY_BYTES: usize = 1_200;
const VERBS: [&str; 10] =
    ["get", "list", "create", "add", "update", "set", "delete", "remove", "search", "find"];

/// The group of each tool.
pub(super) fn of<'a>(tools: impl Iterator<Item = &'a ToolSpec> + Clone) -> Vec<String> {
    let modules: HashSet<_> =
        tools.clone().map(|it| &it.module).filter(|it| !it.is_empty()).collect();
    let group = |tool: &ToolSpec| match tool.group.as_str() {
        // One module that holds every tool tells them apart no better than none.
        "" => label(&guess(&tool.name, if modules.len() > 1 { &tool.module } else { "" })),
        group => label(group),
    };
    tools.map(group).collect()
}

/// How many of the tools each group has.
pub(super) fn sizes<'a>(
    tools: impl Iterator<Item = &'a ToolSpec> + Clone,
) -> BTreeMap<String, usize> {
    let mut sizes = BTreeMap::new();
    for group in of(tools) {
        *sizes.entry(group).or_insert(0) += 1;
    }
    sizes
}

/// The largest groups that fit, in the order of their names, each with its size.
pub(super) fn tally(sizes: BTreeMap<String, usize>) -> String {
    let mut largest: Vec<_> = sizes.iter().collect();
    largest.sort_by_key(|(_, size)| Reverse(**size));
    let entries = largest.iter().map(|(group, size)| format!("{group} ({})", thousands(**size)));
    let mut bytes = 0;
    let fits = |entry: &String| {
        bytes += entry.len() + ", ".len();
        bytes <= MAX_TALLY_BYTES
    };
    let mut shown: Vec<_> = entries.take_while(fits).collect();
    shown.sort();
    if shown.len() < sizes.len() {
        shown.push(format!("and {} more", thousands(sizes.len() - shown.len())));
    }
    shown.join(", ")
}

/// The prefix of a name such as `crm.get`, or else the module, or else the name's first noun.
fn guess(name: &str, module: &str) -> String {
    let separator = name.find(['.', '/', ':']).into_iter().chain(name.find("__")).min();
    if let Some(end @ 1..) = separator {
        return name[..end].to_owned();
    }
    if !module.is_empty() && module != "__main__" {
        return module.rsplit('.').next().unwrap_or(module).to_owned();
    }
    // A word is some lower-case letters, perhaps after one capital.
    let spaced: String = name
        .chars()
        .flat_map(|c| [c.is_ascii_uppercase().then_some(' '), Some(c)])
        .flatten()
        .collect();
    let words = spaced.split(|c: char| !c.is_ascii_alphabetic());
    let mut words = words.filter(|it| it.contains(char::is_lowercase)).map(str::to_lowercase);
    words.find(|word| !VERBS.contains(&word.as_str())).unwrap_or_default()
}

/// A group's name stands unquoted in a model's instructions, so it keeps only plain words.
fn label(group: &str) -> String {
    let words = group.split(|c| !is_word(c) && !"./&-".contains(c)).filter(|it| !it.is_empty());
    match start_of(&words.collect::<Vec<_>>().join(" "), MAX_LABEL_CHARS) {
        "" => "other".to_owned(),
        label => label.to_owned(),
    }
}
