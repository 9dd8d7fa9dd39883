//! Counting calls against their rules' totals, in memory or in a store.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use sandcell_store::{Account, Rejections, Share, Store, StoredBudget};
use serde::{Deserialize, Serialize};

use super::amount::Amount;
use super::demand::Demand;
use super::period::Calendar;
use super::rule::Rule;
use crate::Result;

/// What has been spent against `max_total`, `max_calls` and `unique`, for each tool. Clones share
/// one count.
///
/// One from [`Budget::new`] ends with the process. One from [`Store::budget`](crate::Store::budget)
/// is shared by all processes, and outlasts them.
#[derive(Clone, Debug, Default)]
pub struct Budget(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    stored: Option<StoredBudget>,
    /// A budget in memory that each call must fit as well.
    also: Option<Budget>,
    /// An event loop may wait for this lock, so no store is used while it is held.
    memory: Mutex<Memory>,
}

#[derive(Debug, Default)]
struct Memory {
    /// What has been spent, unless the budget is stored.
    totals: Totals,
    /// The proposals whose rejection the budget must ask after: where to ask, the id and the share.
    staged: Vec<(Rejections, String, Entry)>,
    /// The ids of stored shares that have yet to be given back.
    refunds: Vec<String>,
}

/// All that a budget has spent, by tool. Snapshots keep it, so its serialized form must not change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Totals(BTreeMap<String, Account>);

/// Where a call is counted.
#[derive(Clone, Debug)]
enum Entry {
    Memory(Share),
    /// The id of its share.
    Stored(String),
}

/// One call's share of a budget. Dropping it leaves the share spent.
#[derive(Clone, Debug)]
pub(crate) struct Charge {
    budget: Budget,
    /// `None` if it is not counted, as in a stored budget under a rule without totals.
    entry: Option<Entry>,
    has_totals: bool,
    also: Option<Box<Charge>>,
}

impl Budget {
    /// A budget with nothing spent.
    pub fn new() -> Self {
        Self::default()
    }

    /// The budget of this name in a store, whatever the name. It does not touch the store.
    pub(crate) fn stored(store: &Store, name: &str) -> Self {
        Self(Arc::new(Shared { stored: Some(store.budget(name)), ..Shared::default() }))
    }

    /// A budget in memory that has spent this much.
    pub(crate) fn from_totals(totals: Totals) -> Self {
        let memory = Mutex::new(Memory { totals, ..Memory::default() });
        Self(Arc::new(Shared { memory, ..Shared::default() }))
    }

    /// Has a budget that was only just made count each call in `other` too, which is in memory.
    pub(crate) fn and(mut self, other: Option<Self>) -> Self {
        Arc::get_mut(&mut self.0).expect("the budget has no clone yet").also = other;
        self
    }

    /// What a budget in memory has spent. A stored one has nothing here: see
    /// [`read_totals`](Self::read_totals).
    pub(crate) fn totals(&self) -> Totals {
        self.0.memory.lock().totals.clone()
    }

    /// What a budget of either kind has spent. It may wait for a store.
    pub(crate) fn read_totals(&self) -> Result<Totals> {
        self.reclaim_rejected();
        self.0.stored.as_ref().map_or_else(|| Ok(self.totals()), |it| it.accounts().map(Totals))
    }

    /// Forgets what a budget in memory has spent, for an agent that keeps its session between runs.
    #[doc(hidden)]
    pub fn start_again(&self) {
        *self.0.memory.lock() = Memory::default();
    }

    /// Its name, if it is stored.
    pub fn name(&self) -> Option<&str> {
        self.0.stored.as_ref().map(StoredBudget::name)
    }

    /// The sum of a bounded argument over a tool's calls, or with `None` their number, in decimal.
    ///
    /// It covers the present day, week or month if the rule of the tool's latest call had one.
    /// Calls that are staged or wait for a person count too.
    pub fn spent(&self, tool: &str, argument: Option<&str>) -> Result<String> {
        self.reclaim_rejected();
        let account = self.account(tool)?;
        let calendar: Option<Calendar> = account.period.as_deref().map(str::parse).transpose()?;
        let mut tally =
            account.since(calendar.map(|it| it.first_slot(self.shared_time(SystemTime::now()))));
        let sum = |argument| Amount(tally.amounts.remove(argument).unwrap_or_default()).to_string();
        Ok(argument.map(sum).unwrap_or_else(|| tally.calls.to_string()))
    }

    /// What has been spent on a tool, without the keys. It may wait for a store.
    pub(super) fn account(&self, tool: &str) -> Result<Account> {
        if let Some(stored) = &self.0.stored {
            return stored.account(tool);
        }
        let without_keys = |it: &Account| Account {
            all: it.all.clone(),
            recent: it.recent.clone(),
            period: it.period.clone(),
            keys: Default::default(),
        };
        Ok(self.0.memory.lock().totals.0.get(tool).map(without_keys).unwrap_or_default())
    }

    /// Whether [`charge`](Self::charge) uses a store for a call under this rule.
    pub(crate) fn must_wait_for(&self, rule: &Rule) -> bool {
        self.0.stored.is_some() && rule.has_totals()
    }

    /// Checks one call against the rule's ceilings and charges it, in one step; or says why not.
    ///
    /// `arguments` is the encoded dict of validated arguments. The rule's mode is the caller's
    /// business. A stored share lapses with this process, unless it is [kept](Charge::keep).
    pub(crate) fn charge(
        &self,
        tool: &str,
        rule: &Rule,
        arguments: &[u8],
        now: SystemTime,
    ) -> Result<Result<Charge, String>> {
        let refusal = |why: String| super::refusal(tool, &why);
        let demand = match Demand::new(tool, rule, arguments, self.shared_time(now)) {
            Ok(demand) => demand,
            Err(why) => return Ok(Err(refusal(why))),
        };
        let entry = match &self.0.stored {
            Some(_) if !rule.has_totals() => Ok(None),
            Some(stored) => {
                self.settle();
                let held =
                    stored.hold(&demand.share, demand.first_slot(), |it| demand.check(it))?;
                held.map(|id| Some(Entry::Stored(id)))
            }
            None => {
                let mut memory = self.0.memory.lock();
                let account = memory.totals.0.entry(tool.to_owned()).or_default();
                demand.check(account).map(|()| {
                    account.add(&demand.share);
                    Some(Entry::Memory(demand.share))
                })
            }
        };
        let (budget, has_totals) = (self.clone(), rule.has_totals());
        let charge = entry.map(|entry| Charge { budget, entry, has_totals, also: None });
        let (Ok(own), Some(other)) = (&charge, &self.0.also) else {
            return Ok(charge.map_err(refusal));
        };
        let also = other.charge(tool, rule, arguments, now)?.inspect_err(|_| own.clone().refund());
        Ok(also.map(|also| Charge { also: Some(also.into()), ..own.clone() }))
    }

    /// The time by which periods go, when this machine's clock says `now`.
    pub(super) fn shared_time(&self, now: SystemTime) -> SystemTime {
        self.0.stored.as_ref().map_or(now, |stored| stored.shared_time(now))
    }

    /// Writes the refunds of stored shares, which are made where no disk may be waited for. With
    /// none to write it does not touch the store, and if it fails they wait for the next time.
    pub(crate) fn settle(&self) {
        let Some(stored) = &self.0.stored else { return };
        // They stay listed meanwhile, so that no other thread goes on as if they had been written.
        let refunds = self.0.memory.lock().refunds.clone();
        if !refunds.is_empty() && stored.give_back(&refunds).is_ok() {
            let written: HashSet<_> = refunds.into_iter().collect();
            self.0.memory.lock().refunds.retain(|id| !written.contains(id));
        }
    }

    /// Makes sure that these shares outlast the process if their proposals, which are about to be
    /// added to `store`, do. Each comes with its proposal's id.
    pub(crate) fn keep_staged<'a>(
        &self,
        store: Option<&Store>,
        shares: impl Iterator<Item = (&'a Charge, &'a str)>,
    ) -> Result<()> {
        let Some(stored) = &self.0.stored else { return Ok(()) };
        let pairs: Vec<_> = shares.filter_map(|(it, id)| Some((it.stored_id()?, id))).collect();
        match store {
            _ if pairs.is_empty() => Ok(()),
            Some(store) if stored.is_in(store) => stored.tie(&pairs),
            _ => stored.keep(&pairs.iter().map(|(id, _)| *id).collect::<Vec<_>>()),
        }
    }

    /// Whether [`reclaim_rejected`](Self::reclaim_rejected) has any proposal to ask after.
    pub(crate) fn counts_proposals(&self) -> bool {
        !self.0.memory.lock().staged.is_empty() || self.0.also.iter().any(Self::counts_proposals)
    }

    /// Takes back the shares of proposals that are rejected or stale, in this process or another.
    pub(crate) fn reclaim_rejected(&self) {
        self.0.also.iter().for_each(Self::reclaim_rejected);
        let counted: Vec<_> = (self.0.memory.lock().staged.iter())
            .map(|(rejections, id, _)| (rejections.clone(), id.clone()))
            .collect();
        let rejected: HashSet<_> = (counted.into_iter())
            .filter_map(|(rejections, id)| rejections.contains(&id).then_some(id))
            .collect();
        let mut memory = self.0.memory.lock();
        let shares: Vec<_> = memory.staged.extract_if(.., |it| rejected.contains(&it.1)).collect();
        shares.into_iter().for_each(|(.., entry)| memory.take_back(entry));
        drop(memory);
        self.settle();
    }
}

impl Charge {
    /// Gives the share back, for a call that never ran. A store learns of that at the next
    /// [`Budget::settle`].
    pub(crate) fn refund(self) {
        self.also.into_iter().for_each(|also| also.refund());
        if let Some(entry) = self.entry {
            self.budget.0.memory.lock().take_back(entry);
        }
    }

    /// Makes a stored share outlast the process. A tool must not run before this has succeeded.
    pub(crate) fn keep(&self) -> Result<()> {
        let stored = self.budget.0.stored.as_ref().zip(self.stored_id());
        stored.map_or(Ok(()), |(stored, id)| stored.keep(&[id]))
    }

    /// Leaves the share spent, unless the proposal `id` is rejected or goes stale.
    pub(crate) fn until_rejected(self, store: &Store, id: &str) {
        self.also.into_iter().for_each(|also| also.until_rejected(store, id));
        let Shared { stored, memory, .. } = &*self.budget.0;
        let must_ask = self.has_totals && !stored.as_ref().is_some_and(|it| it.is_in(store));
        if let Some(entry) = self.entry.filter(|_| must_ask) {
            if let (Some(stored), Entry::Stored(share)) = (stored, &entry) {
                stored.give_back_on_rejection(share, store, id);
            }
            memory.lock().staged.push((store.rejections(), id.to_owned(), entry));
        }
    }

    fn stored_id(&self) -> Option<&str> {
        if let Some(Entry::Stored(id)) = &self.entry { Some(id) } else { None }
    }
}

impl Memory {
    fn take_back(&mut self, entry: Entry) {
        match entry {
            Entry::Stored(id) => self.refunds.push(id),
            Entry::Memory(share) => {
                self.totals.0.entry(share.tool.clone()).or_default().subtract(&share);
            }
        }
    }
}
