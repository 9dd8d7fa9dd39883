//! What a script may do with each tool.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt::Display;
use std::str::FromStr;
use std::time::SystemTime;

use wildmatch::WildMatch;

use super::Checked;
use super::amount::Amount;
use super::period::{Calendar, Period};
use super::spelling::{self, Word};
use crate::{Error, Result};

/// What happens when a script calls a tool. A stricter mode compares as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Mode {
    /// The tool runs.
    Allow,
    /// The call waits for the approver's yes or no.
    Ask,
    /// The script gets a receipt, and the tool runs only when a person approves the proposal.
    Stage,
    /// The script gets a `PermissionError`.
    Deny,
}

impl Mode {
    const ALL: [Self; 4] = [Self::Allow, Self::Ask, Self::Stage, Self::Deny];

    /// The mode as a policy spells it.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let unknown = || Error::Policy(spelling::unknown("mode", name, &Self::ALL.map(Self::name)));
        Self::ALL.into_iter().find(|mode| mode.name() == name).ok_or_else(unknown)
    }
}

pub(super) type Ceilings = BTreeMap<String, Amount>;

/// A tool's mode and ceilings.
///
/// A ceiling is given as anything that displays as a decimal number, and is kept exactly. An
/// argument that has one must be a finite number, and not negative unless the rule is signed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub(super) mode: Mode,
    pub(super) max: Ceilings,
    pub(super) max_total: Ceilings,
    pub(super) max_calls: Option<u64>,
    pub(super) calendar: Option<Calendar>,
    pub(super) unique: Vec<String>,
    pub(super) signed: bool,
    /// Where globs or narrowing combine rules, the totals that have another period or another
    /// `unique`, and so cannot be merged into those above.
    others: Vec<Rule>,
}

impl Rule {
    /// A rule with no ceilings.
    pub fn new(mode: Mode) -> Self {
        Self {
            mode,
            max: Ceilings::new(),
            max_total: Ceilings::new(),
            max_calls: None,
            calendar: None,
            unique: Vec::new(),
            signed: false,
            others: Vec::new(),
        }
    }

    /// Bounds an argument in each call.
    pub fn with_max(mut self, argument: &str, ceiling: impl Display) -> Result<Self> {
        self.max.insert(argument.to_owned(), parse_ceiling("max", argument, ceiling)?);
        Ok(self)
    }

    /// Bounds an argument's sum over the calls to one tool that share a [`Budget`](super::Budget).
    pub fn with_max_total(mut self, argument: &str, ceiling: impl Display) -> Result<Self> {
        self.max_total.insert(argument.to_owned(), parse_ceiling("max_total", argument, ceiling)?);
        Ok(self)
    }

    /// Bounds the number of calls to one tool that share a [`Budget`](super::Budget).
    #[must_use]
    pub fn with_max_calls(mut self, calls: u64) -> Self {
        self.max_calls = Some(calls);
        self
    }

    /// Has `max_total` and `max_calls` start again each period, at midnight in a time zone such as
    /// `"UTC"` or `"Europe/Berlin"`.
    pub fn with_per(mut self, period: Period, zone: &str) -> Result<Self> {
        self.calendar = Some(Calendar::new(period, zone)?);
        Ok(self)
    }

    /// Refuses a call whose values of these arguments are all those of a call that its
    /// [`Budget`](super::Budget) counts. This does not start again with a period.
    #[must_use]
    pub fn with_unique(mut self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut seen = HashSet::new();
        self.unique = arguments.into_iter().map(Into::into).collect();
        self.unique.retain(|argument| seen.insert(argument.clone()));
        self
    }

    /// Allows negative amounts. Ceilings then bound their size, so -5 takes 5 from a total.
    #[must_use]
    pub fn with_signed(mut self, signed: bool) -> Self {
        self.signed = signed;
        self
    }

    /// What happens to a call that is within the ceilings.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Each argument that is bounded per call, with its ceiling in decimal.
    pub fn max(&self) -> impl Iterator<Item = (&str, String)> {
        self.max.iter().map(|(argument, ceiling)| (argument.as_str(), ceiling.to_string()))
    }

    /// Each argument whose sum is bounded, with its ceiling in decimal.
    pub fn max_total(&self) -> impl Iterator<Item = (&str, String)> {
        self.max_total.iter().map(|(argument, ceiling)| (argument.as_str(), ceiling.to_string()))
    }

    /// The bound on the number of calls.
    pub fn max_calls(&self) -> Option<u64> {
        self.max_calls
    }

    /// How often the totals start again, if they do.
    pub fn per(&self) -> Option<Period> {
        self.calendar.as_ref().map(|calendar| calendar.period)
    }

    /// The time zone in which a period begins.
    pub fn zone(&self) -> &str {
        self.calendar.as_ref().map_or("UTC", Calendar::zone)
    }

    /// The arguments whose values no two calls may share.
    pub fn unique(&self) -> &[String] {
        &self.unique
    }

    /// Whether negative amounts are allowed.
    pub fn is_signed(&self) -> bool {
        self.signed
    }

    /// Whether a call's fate depends on the calls before it.
    pub(crate) fn has_totals(&self) -> bool {
        self.parts().any(|part| part.has_sums() || !part.unique.is_empty())
    }

    pub(super) fn has_sums(&self) -> bool {
        self.max_calls.is_some() || !self.max_total.is_empty()
    }

    /// Each set of totals that is in force, with its own period and `unique`.
    pub(super) fn parts(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.others)
    }

    pub(super) fn bounded_arguments(&self) -> impl Iterator<Item = &str> {
        let summed = self.parts().flat_map(|part| part.max_total.keys());
        self.max.keys().chain(summed).map(String::as_str)
    }

    pub(crate) fn unique_sets(&self) -> impl Iterator<Item = &[String]> {
        self.parts().map(|part| &part.unique[..]).filter(|names| !names.is_empty())
    }

    /// The budget's slot in which the present period began, if this part has a period.
    pub(super) fn first_slot(&self, now: SystemTime) -> Option<i64> {
        self.calendar.as_ref().map(|calendar| calendar.first_slot(now))
    }

    /// The words that follow a total to give its period, or nothing.
    pub(super) fn per_period(&self) -> String {
        let words = |it: &Calendar| format!(" per {} ({})", it.period.name(), it.zone());
        self.calendar.as_ref().map(words).unwrap_or_default()
    }

    /// The words for what a ceiling on this argument bounds.
    pub(super) fn size_of(&self, argument: &str) -> String {
        if self.signed { format!("the size of {argument}") } else { argument.to_owned() }
    }

    /// Refuses a rule that cannot do what its author meant.
    pub(super) fn check(&self) -> Checked<()> {
        if self.calendar.is_some() && !self.has_sums() {
            let fix = "max and unique never start again";
            return Err(format!("per needs a max_total or a max_calls to start again; {fix}"));
        }
        Ok(())
    }

    /// The stricter mode, and the tighter of each ceiling.
    fn and(mut self, mut other: Self) -> Self {
        self.mode = self.mode.max(other.mode);
        let allows_signs = |rule: &Self| rule.signed || rule.bounded_arguments().next().is_none();
        self.signed = (self.signed || other.signed) && allows_signs(&self) && allows_signs(&other);
        tighten(&mut self.max, std::mem::take(&mut other.max));

        let further = std::mem::take(&mut other.others);
        for mut part in std::iter::once(other).chain(further) {
            let mut others = std::mem::take(&mut self.others);
            // What is in force already goes first, so that no two parts come to have it.
            for exactly in [true, false] {
                self.take_totals(&mut part, exactly);
                others.iter_mut().for_each(|ours| ours.take_totals(&mut part, exactly));
            }
            others.extend(part.has_totals().then_some(part));
            self.others = others;
        }
        self
    }

    /// Moves here those totals of `other` that have this part's period or `unique`. Unless
    /// `exactly`, it also moves those of a kind that this part lacks.
    fn take_totals(&mut self, other: &mut Self, exactly: bool) {
        let fits = if self.has_sums() { self.calendar == other.calendar } else { !exactly };
        if fits && other.has_sums() {
            self.calendar = other.calendar.take();
            self.max_calls = self.max_calls.into_iter().chain(other.max_calls.take()).min();
            tighten(&mut self.max_total, std::mem::take(&mut other.max_total));
        }
        if BTreeSet::from_iter(&self.unique) == BTreeSet::from_iter(&other.unique) {
            other.unique.clear();
        } else if self.unique.is_empty() && !exactly {
            self.unique = std::mem::take(&mut other.unique);
        }
    }
}

fn tighten(ours: &mut Ceilings, theirs: Ceilings) {
    for (argument, ceiling) in theirs {
        if ours.get(&argument).is_none_or(|ours| ceiling < *ours) {
            ours.insert(argument, ceiling);
        }
    }
}

impl From<Mode> for Rule {
    fn from(mode: Mode) -> Self {
        Self::new(mode)
    }
}

fn parse_ceiling(kind: &str, argument: &str, ceiling: impl Display) -> Result<Amount> {
    let text = ceiling.to_string();
    Amount::parse(&text).ok_or_else(|| {
        Error::Policy(format!(
            "{kind} for {argument:?} must be a finite number, 0 or more, not {text:?}"
        ))
    })
}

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
