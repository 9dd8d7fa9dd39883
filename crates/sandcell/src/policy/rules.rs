//! A policy's table of rules, and which of them is in force for a tool.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashSet};

use wildmatch::WildMatch;

use super::spelling::{self, Word};
use super::{Checked, Mode, Rule};

pub(super) type Table = BTreeMap<String, Rule>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Rules {
    table: Table,
    /// The rule keys of the original policy, before any narrowing. Only these may lower a tool's
    /// default mode. Otherwise a child's `allow` could waive the approval of a tool whose default
    /// is `ask`.
    original_keys: Vec<String>,
}

impl Rules {
    pub(super) fn new(table: Table) -> Self {
        Self { original_keys: table.keys().cloned().collect(), table }
    }

    pub(super) fn table(&self) -> &Table {
        &self.table
    }

    pub(super) fn rule_for(&self, tool: &str, default: Mode) -> Rule {
        match look_up(&self.table, tool) {
            Some(rule) if self.original_keys.iter().any(|key| matches(key, tool)) => rule,
            Some(rule) => rule.and(default.into()),
            None => default.into(),
        }
    }

    /// Rules under which every tool is bound both by these and by `added`.
    pub(super) fn and(&self, added: &Table) -> Self {
        let both = |key: &String| {
            // A rule for an exact name overrides all globs, so it must be merged with the other
            // table's globs that match it.
            let find = |table: &Table| match is_glob(key) {
                true => table.get(key).cloned(),
                false => look_up(table, key),
            };
            let rule = [added, &self.table].into_iter().filter_map(find).reduce(Rule::and)?;
            Some((key.clone(), rule))
        };
        let table = self.table.keys().chain(added.keys()).filter_map(both).collect();
        Self { table, original_keys: self.original_keys.clone() }
    }

    pub(super) fn check_tools(
        &self,
        tools: &[(&str, Vec<&str>)],
        known: impl Fn(&str) -> bool,
    ) -> Checked<()> {
        let names = || tools.iter().map(|(name, _)| *name);
        let exact: HashSet<_> = names().collect();
        let is_used = |key: &str| {
            known(key) || exact.contains(key) || is_glob(key) && names().any(|it| matches(key, it))
        };
        // A key cannot be a typo for a tool that has a rule of its own, however close the names
        // are.
        let without_rule = names().filter(|name| !self.table.contains_key(*name));
        let without_rule = LazyCell::new(|| without_rule.map(with_starts).collect::<Vec<_>>());
        for key in self.table.keys().filter(|key| !is_used(key)) {
            if let Some(name) = nearly_matched(key, &without_rule) {
                return Err(format!(
                    "rule {key:?} matches no tool; did you mean {name:?}? \
                     If not, give {name:?} a rule of its own"
                ));
            }
        }
        for (name, parameters) in tools {
            let Some(rule) = look_up(&self.table, name).filter(|rule| rule.mode != Mode::Deny)
            else {
                continue;
            };
            if let Some(argument) = rule.bounded_arguments().find(|it| !parameters.contains(it)) {
                return Err(format!(
                    "the rule for {name:?} bounds {argument:?}, which is not one of its \
                     arguments; {}",
                    spelling::suggest(argument, parameters)
                ));
            }
            let mut unique = rule.unique_sets().flatten();
            if let Some(argument) = unique.find(|it| !parameters.contains(&it.as_str())) {
                return Err(format!(
                    "the rule for {name:?} has {argument:?} in unique, which is not one of its \
                     arguments; {}",
                    spelling::suggest(argument, parameters)
                ));
            }
        }
        Ok(())
    }
}

pub(super) fn check_key(key: &str) -> Checked<()> {
    // Refuse the syntax of other glob dialects. It would match nothing, and a `deny` that matches
    // nothing is unsafe.
    let foreign = |c: char| c.is_whitespace() || c.is_control() || "[]{}()|,^$\\".contains(c);
    if key.is_empty() || key.contains(foreign) {
        return Err(format!("rule {key:?} must be one tool's name, or a glob with * and ?"));
    }
    Ok(())
}

pub(super) fn look_up(table: &Table, tool: &str) -> Option<Rule> {
    if let Some(rule) = table.get(tool).filter(|_| !is_glob(tool)) {
        return Some(rule.clone());
    }
    let matching = table.iter().filter(|(key, _)| matches(key, tool));
    matching.map(|(_, rule)| rule.clone()).reduce(Rule::and)
}

fn first_wildcard(key: &str) -> Option<usize> {
    memchr::memchr2(b'*', b'?', key.as_bytes())
}

fn is_glob(key: &str) -> bool {
    first_wildcard(key).is_some()
}

fn matches(key: &str, tool: &str) -> bool {
    match first_wildcard(key) {
        Some(at) => tool.starts_with(&key[..at]) && WildMatch::new(key).matches(tool),
        None => key == tool,
    }
}

/// A tool's name, with each prefix of it that ends at the end of a word.
fn with_starts(tool: &str) -> (&str, Vec<Word>) {
    let ends = tool.match_indices(['_', '-']).map(|(end, _)| end).chain([tool.len()]);
    (tool, ends.map(|end| Word::new(&tool[..end])).collect())
}

/// The first of `tools` that `key` would match but for a typo.
fn nearly_matched<'a>(key: &str, tools: &[(&'a str, Vec<Word>)]) -> Option<&'a str> {
    let stem = key.strip_suffix('*');
    let (word, mut tools) = (Word::new(stem.unwrap_or(key)), tools.iter());
    let found = if is_glob(stem.unwrap_or(key)) {
        let glob = WildMatch::new_case_insensitive(key);
        tools.find(|(name, _)| glob.matches(name))
    } else if stem.is_some() {
        tools.find(|(_, starts)| starts.iter().any(|start| word.is_near(start)))
    } else {
        tools.find(|(_, starts)| starts.last().is_some_and(|whole| word.is_near(whole)))
    };
    found.map(|(name, _)| *name)
}
