//! Whether one call fits its rule, given what has been spent.

use std::collections::BTreeMap;
use std::time::SystemTime;

use bigdecimal::Signed;
use sandcell_store::{Account, Share, Tally};

use super::amount::Amount;
use super::{Checked, Rule, arguments};

/// What a call asks of a budget. It is within the ceilings for one call.
#[derive(Debug)]
pub(super) struct Demand<'a> {
    pub share: Share,
    rule: &'a Rule,
    now: SystemTime,
}

impl<'a> Demand<'a> {
    /// `arguments` is the encoded dict of validated arguments.
    pub(super) fn new(
        tool: &str,
        rule: &'a Rule,
        arguments: &[u8],
        now: SystemTime,
    ) -> Checked<Self> {
        let mut amounts = BTreeMap::new();
        for argument in rule.bounded_arguments() {
            let number = arguments::number(arguments, argument);
            let number = number.filter(|it| rule.signed || !it.is_negative()).ok_or_else(|| {
                let sign = if rule.signed { "" } else { ", 0 or more" };
                format!("{argument} has a ceiling, so it must be a finite number{sign}")
            })?;
            let size = Amount(number.abs());
            if let Some(max) = rule.max.get(argument).filter(|&max| size > *max) {
                let argument = rule.size_of(argument);
                return Err(format!("{argument} is {size}, and the most for one call is {max}"));
            }
            amounts.insert(argument.to_owned(), size.0);
        }
        let key = |names| {
            arguments::key(arguments, tool, names)
                .map_err(|name| format!("{name} must be given, because calls are told apart by it"))
        };
        let share = Share {
            tool: tool.to_owned(),
            slot: sandcell_store::slot_of(now),
            tally: Tally { calls: 1, amounts },
            keys: rule.unique_sets().map(key).collect::<Checked<_>>()?,
            period: rule.calendar.as_ref().map(ToString::to_string),
        };
        Ok(Self { share, rule, now })
    }

    /// The earliest slot that [`check`](Self::check) looks at, if the rule has a period.
    pub(super) fn first_slot(&self) -> Option<i64> {
        self.rule.parts().filter_map(|part| part.first_slot(self.now)).min()
    }

    /// Says why the call does not fit beside what has been spent.
    pub(super) fn check(&self, account: &Account) -> Checked<()> {
        let mut keys = self.rule.unique_sets().zip(&self.share.keys);
        if let Some((names, _)) = keys.find(|(_, key)| account.keys.contains(*key)) {
            let names = names.join(" and ");
            return Err(format!("a call with the same {names} has already been made or staged"));
        }
        for part in self.rule.parts() {
            let (spent, when) = (account.since(part.first_slot(self.now)), part.per_period());
            if let Some(most) = part.max_calls.filter(|&most| spent.calls >= most) {
                return Err(format!("no calls are left of the {most} allowed{when}"));
            }
            for (argument, most) in &part.max_total {
                let used = Amount(spent.amounts.get(argument).cloned().unwrap_or_default());
                let amount = Amount(self.share.tally.amounts[argument].clone());
                if &used.0 + &amount.0 > most.0 {
                    let argument = self.rule.size_of(argument);
                    return Err(format!(
                        "{argument} is {amount}, and {used} of the total of {most}{when} is \
                         already used"
                    ));
                }
            }
        }
        Ok(())
    }
}
