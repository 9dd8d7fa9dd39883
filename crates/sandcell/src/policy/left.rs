//! What a model is told of a rule's ceilings, and of what is left of them.

use std::time::SystemTime;

use bigdecimal::{BigDecimal, Zero};

use super::amount::Amount;
use super::{Budget, Period, Rule};
use crate::Result;

impl Rule {
    /// Its ceilings in words, or nothing if it has none.
    pub(crate) fn ceilings(&self) -> String {
        let mut words: Vec<_> =
            self.max().map(|(name, most)| format!("{name} at most {most} a call")).collect();
        for part in self.parts() {
            let per = part.per_period();
            words.extend(part.total_words());
            words.extend(part.max_calls.map(|most| format!("at most {most} calls{per}")));
        }
        if self.signed && self.bounded_arguments().next().is_some() {
            words.push("negative amounts count by their size".into());
        }
        words
            .extend(self.unique_sets().map(|it| format!("one call for each {}", it.join(" and "))));
        words.join(", ")
    }
}

impl Budget {
    /// What is left of each total that the tool has drawn on, in words. It may wait for a store.
    pub(crate) fn left(&self, tool: &str, rule: &Rule, now: SystemTime) -> Result<String> {
        if !rule.parts().any(Rule::has_sums) {
            return Ok(String::new());
        }
        let (account, mut words) = (self.account(tool)?, Vec::new());
        let now = self.shared_time(now);
        for part in rule.parts() {
            let mut spent = account.since(part.first_slot(now));
            let when = match part.per() {
                _ if spent.calls == 0 => continue,
                None => "",
                Some(Period::Day) => " today",
                Some(Period::Week) => " this week",
                Some(Period::Month) => " this month",
            };
            for (name, most) in &part.max_total {
                let left = &most.0 - spent.amounts.remove(name).unwrap_or_default();
                words.push(format!("{name} {}{when}", Amount(left.max(BigDecimal::zero()))));
            }
            words.extend(part.max_calls.map(|most| match most.saturating_sub(spent.calls) {
                1 => format!("1 call{when}"),
                left => format!("{left} calls{when}"),
            }));
        }
        Ok(words.join(", "))
    }
}
