//! Holding calls to their ceilings.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::amount::Amount;
use super::rules::{Ceilings, Rule};

/// What has been spent against `max_total` and `max_calls`, for each tool. Clones share one count.
#[derive(Clone, Debug, Default)]
pub struct Budget(Arc<Mutex<HashMap<String, Spent>>>);

#[derive(Debug, Default)]
struct Spent {
    calls: u64,
    totals: Ceilings,
}

/// One call's share of a budget. Dropping it leaves the share spent.
#[derive(Debug)]
pub(crate) struct Charge {
    budget: Budget,
    tool: String,
    amounts: Ceilings,
}

impl Budget {
    /// A budget with nothing spent.
    pub fn new() -> Self {
        Self::default()
    }

    /// Checks one call against the rule's ceilings and charges it, in one step; or says why not.
    ///
    /// `number` gives an argument's value as decimal text, or `None` if it is missing or not a
    /// number. The rule's mode is the caller's business.
    pub(crate) fn charge(
        &self,
        tool: &str,
        rule: &Rule,
        number: impl Fn(&str) -> Option<String>,
    ) -> Result<Charge, String> {
        let refuse = |why: String| format!("The policy refused this call to {tool}: {why}.");
        let mut amounts = Ceilings::new();
        for argument in rule.bounded_arguments() {
            let amount = number(argument).as_deref().and_then(Amount::parse).ok_or_else(|| {
                refuse(format!(
                    "{argument} has a ceiling, so it must be a finite number, 0 or more"
                ))
            })?;
            if let Some(max) = rule.max.get(argument).filter(|&max| amount > *max) {
                return Err(refuse(format!(
                    "{argument} is {amount}, and the most for one call is {max}"
                )));
            }
            amounts.insert(argument.to_owned(), amount);
        }

        let mut ledger = self.0.lock();
        let spent = ledger.entry(tool.to_owned()).or_default();
        if let Some(most) = rule.max_calls.filter(|&most| spent.calls >= most) {
            return Err(refuse(format!("no calls are left of the {most} allowed")));
        }
        for (argument, most) in &rule.max_total {
            let used = spent.totals.get(argument).cloned().unwrap_or_default();
            let amount = &amounts[argument];
            if &used.0 + &amount.0 > most.0 {
                return Err(refuse(format!(
                    "{argument} is {amount}, and {used} of the total of {most} is already used"
                )));
            }
        }
        spent.calls += 1;
        for (argument, amount) in &amounts {
            spent.totals.entry(argument.clone()).or_default().0 += &amount.0;
        }
        Ok(Charge { budget: self.clone(), tool: tool.to_owned(), amounts })
    }
}

impl Charge {
    /// Gives the share back, for a call that never ran.
    pub(crate) fn refund(self) {
        let mut ledger = self.budget.0.lock();
        let spent = ledger.entry(self.tool).or_default();
        spent.calls -= 1;
        for (argument, amount) in self.amounts {
            spent.totals.entry(argument).or_default().0 -= amount.0;
        }
    }
}
