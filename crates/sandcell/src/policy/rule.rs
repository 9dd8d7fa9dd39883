//! What a script may do with one tool.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt::Display;
use std::str::FromStr;
use std::time::SystemTime;

use super::Checked;
use super::amount::Amount;
use super::period::{Calendar, Period};
use super::spelling;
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
        spelling::choose("mode", name, &Self::ALL, Self::name)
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

    /// The words for each of its own `max_total`s, such as `amount at most 100 in all`.
    pub(super) fn total_words(&self) -> impl Iterator<Item = String> {
        let span = if self.calendar.is_some() { self.per_period() } else { " in all".into() };
        self.max_total().map(move |(name, most)| format!("{name} at most {most}{span}"))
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
    pub(super) fn and(mut self, mut other: Self) -> Self {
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
