//! Budgets that processes share, and that outlast them.
//!
//! A call's share is checked and counted in one transaction. At first it is only *held*: its row
//! names a lock, and it counts for as long as that is locked. So a call that waits for a person, or
//! is staged by a run that has yet to end, costs nothing if its process dies. The share is *kept*
//! just before the tool runs, or by the transaction that adds its proposal. When a proposal becomes
//! rejected or stale, a trigger hands its share to an owner that holds no lock.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use crate::database::Survives;
use crate::error::{Error, Fault};
use crate::fork::lock;
use crate::locks::OwnLock;
use crate::sql::{Row, Transaction, params};
use crate::tally::SLOTS_KEPT;
use crate::{Account, Share, Store, Tally, new_id};

/// The slot of the row that adds up all of a tool's calls.
const ALL: i64 = -1;

/// A handle on one budget. The shares that it holds stop counting when it is dropped.
#[derive(Debug)]
pub struct StoredBudget {
    /// The lock that its held shares name.
    owner: Mutex<Option<OwnLock>>,
    store: Store,
    name: String,
}

impl Store {
    /// A handle on the budget of this name. It does not touch the file until it is used.
    pub fn budget(&self, name: &str) -> StoredBudget {
        StoredBudget { store: self.clone(), name: name.into(), owner: Mutex::default() }
    }
}

impl StoredBudget {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is in this store, and so learns of that store's proposals by itself.
    pub fn is_in(&self, store: &Store) -> bool {
        self.store.is_same(store)
    }

    /// Holds a share and gives its id, unless `check` refuses it. The account that `check` sees
    /// has the slots from `since` on, and only those keys that the share has too.
    pub fn hold<Refusal>(
        &self,
        share: &Share,
        since: Option<i64>,
        check: impl Fn(&Account) -> Result<(), Refusal>,
    ) -> Result<Result<String, Refusal>, Error> {
        let (name, tool) = (&self.name, &share.tool);
        self.store.database.write(Survives::ProcessDeath, |db| {
            self.lapsed(db)?.iter().try_for_each(|(id, _)| give_back(db, name, id))?;
            let mut account = account(db, name, tool, since.unwrap_or(i64::MAX))?;
            for key in &share.keys {
                let sql = "SELECT 1 FROM budget_keys WHERE budget = ? AND key = ?";
                if db.exists(sql, [name, key])? {
                    account.keys.insert(key.clone());
                }
            }
            if let Err(refusal) = check(&account) {
                return Ok(Err(refusal));
            }
            let id = new_id();
            count(db, name, &id, &self.owner(db)?, share)?;
            Ok(Ok(id))
        })
    }

    /// Makes held shares outlast this process, on the disk.
    pub fn keep(&self, ids: &[&str]) -> Result<(), Error> {
        let sql = "UPDATE budget_shares SET owner = NULL WHERE budget = ? AND id = ?";
        self.store.database.write(Survives::PowerLoss, |db| {
            ids.iter().try_for_each(|id| self.expect_one(db.count_changes(sql, [&self.name, *id])?))
        })
    }

    /// Ties each held share to the id of a proposal that is about to be added to this store.
    pub fn tie(&self, pairs: &[(&str, &str)]) -> Result<(), Error> {
        let sql = "UPDATE budget_shares SET proposal = ? WHERE budget = ? AND id = ?";
        self.store.database.write(Survives::ProcessDeath, |db| {
            pairs.iter().try_for_each(|(id, proposal)| {
                self.expect_one(db.count_changes(sql, [*proposal, &self.name, *id])?)
            })
        })
    }

    /// Has a share given back as soon as its proposal is rejected or goes stale, if that is in a
    /// `store` without a file. Only this process can decide such a proposal.
    pub fn give_back_on_rejection(&self, share: &str, store: &Store, proposal: &str) {
        if !store.database.is_shared() {
            let owed = (self.store.budget(&self.name), share.into());
            lock(&store.foreign_shares).insert(proposal.into(), owed);
        }
    }

    /// Stops counting shares whose calls never ran.
    pub fn give_back(&self, ids: &[String]) -> Result<(), Error> {
        // A run's host may not have heard that its proposals were added, and they can still be applied.
        let is_staged = "SELECT 1 FROM budget_shares
                         WHERE budget = ? AND id = ? AND owner IS NULL AND proposal IS NOT NULL";
        self.store.database.write(Survives::ProcessDeath, |db| {
            for id in ids {
                if !db.exists(is_staged, [&self.name, id])? {
                    give_back(db, &self.name, id)?;
                }
            }
            Ok(())
        })
    }

    /// The time by the store's clock, which all machines share, when this machine's says `time`.
    pub fn shared_time(&self, time: SystemTime) -> SystemTime {
        let micros = self.store.timestamp(time).try_into().unwrap_or_default();
        SystemTime::UNIX_EPOCH + Duration::from_micros(micros)
    }

    /// What has been spent on a tool, without the keys.
    pub fn account(&self, tool: &str) -> Result<Account, Error> {
        self.store.database.read(|db| {
            let mut account = account(db, &self.name, tool, 0)?;
            let lapsed = self.lapsed(db)?;
            lapsed.iter().filter(|it| it.1.tool == tool).for_each(|it| account.subtract(&it.1));
            Ok(account)
        })
    }

    /// All that has been spent, by tool.
    pub fn accounts(&self) -> Result<BTreeMap<String, Account>, Error> {
        let name = &self.name;
        self.store.database.write(Survives::ProcessDeath, |db| {
            self.lapsed(db)?.iter().try_for_each(|(id, _)| give_back(db, name, id))?;
            let tools = "SELECT tool FROM budget_totals WHERE budget = ? AND slot = ?";
            let keys = "SELECT key FROM budget_keys k JOIN budget_shares s
                        ON s.budget = k.budget AND s.id = k.share WHERE k.budget = ? AND tool = ?";
            let whole = |tool: String| {
                let keys = db.rows(keys, [name, &tool], |row| row.get(0))?.into_iter().collect();
                let account = Account { keys, ..account(db, name, &tool, 0)? };
                Ok((tool, account))
            };
            db.rows(tools, params![name, ALL], |row| row.get(0))?.into_iter().map(whole).collect()
        })
    }

    /// The shares whose owner holds no lock, with their ids.
    fn lapsed(&self, db: &Transaction) -> Result<Vec<(String, Share)>, Fault> {
        // One owner may hold thousands of shares, so this steps from each owner to the next.
        let next =
            "SELECT owner FROM budget_shares WHERE budget = ? AND owner > ? ORDER BY owner LIMIT 1";
        let sql = "SELECT tool, slot, tally, id FROM budget_shares WHERE budget = ? AND owner = ?";
        let (mut owner, mut lapsed) = (String::new(), Vec::new());
        while let Some(found) = db.first(next, [&self.name, &owner], |row| row.get(0))? {
            owner = found;
            if !self.store.locks.is_held(db, &owner)? {
                let read = |row: &Row<'_>| Ok((row.get(3)?, share_in(row)?));
                lapsed.extend(db.rows(sql, [&self.name, &owner], read)?);
            }
        }
        Ok(lapsed)
    }

    /// Takes this handle's lock, if this process has yet to. Call it inside a writing transaction.
    fn owner(&self, db: &Transaction) -> Result<String, Fault> {
        let mut owner = lock(&self.owner);
        owner.take_if(|it| it.is_inherited());
        let own = owner.get_or_insert_with(|| OwnLock::new(&self.store));
        own.hold(db)?;
        Ok(own.name().into())
    }

    fn expect_one(&self, changed: usize) -> Result<(), Fault> {
        let why = || {
            format!(
                "the budget {:?} no longer counts this call; it was deleted meanwhile, or this \
                 process lost its locks on the store {}",
                self.name,
                self.store.path().display()
            )
        };
        if changed == 1 { Ok(()) } else { Err(Error::Store(why()).into()) }
    }
}

/// Deletes a budget, inside the caller's transaction.
pub(crate) fn delete(db: &Transaction, name: &str) -> Result<(), Fault> {
    db.run("DELETE FROM budget_shares WHERE budget = ?", [name])?;
    db.run("DELETE FROM budget_totals WHERE budget = ?", [name])?;
    Ok(())
}

/// Replaces the budget `to` by a copy of `from`, inside the caller's transaction. Shares that are
/// only held do not count in the copy, and a proposal that is rejected gives its share back to both.
pub(crate) fn copy(db: &Transaction, from: &str, to: &str) -> Result<(), Fault> {
    delete(db, to)?;
    for sql in [
        "INSERT INTO budget_totals (budget, tool, slot, period, tally)
         SELECT ?2, tool, slot, period, tally FROM budget_totals WHERE budget = ?1",
        "INSERT INTO budget_shares (budget, id, tool, slot, owner, proposal, tally)
         SELECT ?2, id, tool, slot, CASE WHEN owner IS NOT NULL THEN 'nobody' END, proposal, tally
         FROM budget_shares WHERE budget = ?1",
        "INSERT INTO budget_keys (budget, key, share)
         SELECT ?2, key, share FROM budget_keys WHERE budget = ?1",
    ] {
        db.run(sql, [from, to])?;
    }
    Ok(())
}

/// A tool's account with the slots from `since` on, and no keys.
fn account(db: &Transaction, budget: &str, tool: &str, since: i64) -> Result<Account, Fault> {
    let sql = "SELECT slot, tally FROM budget_totals WHERE budget = ? AND tool = ? AND slot >= ?";
    let recent =
        db.rows(sql, params![budget, tool, since], |row| Ok((row.get(0)?, tally_in(row, 1)?)))?;
    let (all, period) = total(db, budget, tool, ALL)?.unwrap_or_default();
    Ok(Account { all, period, recent: recent.into_iter().collect(), ..Account::default() })
}

fn count(
    db: &Transaction,
    budget: &str,
    id: &str,
    owner: &str,
    share: &Share,
) -> Result<(), Fault> {
    let Share { tool, slot, tally, keys, period } = share;
    db.run("INSERT INTO budget_shares (budget, id, tool, slot, owner, tally) VALUES (?, ?, ?, ?, ?, ?)", params![budget, id, tool, slot, owner, json(tally)?])?;
    for key in keys {
        db.run("INSERT INTO budget_keys (budget, key, share) VALUES (?, ?, ?)", [budget, key, id])?;
    }
    for slot in [ALL, *slot] {
        let (mut sum, _) = total(db, budget, tool, slot)?.unwrap_or_default();
        sum.add(tally);
        put_total(db, budget, tool, slot, &sum, period)?;
    }
    let sql = "DELETE FROM budget_totals WHERE budget = ? AND tool = ? AND slot >= 0 AND slot < ?";
    db.run(sql, params![budget, tool, slot - SLOTS_KEPT])?;
    Ok(())
}

fn give_back(db: &Transaction, budget: &str, id: &str) -> Result<(), Fault> {
    let sql = "DELETE FROM budget_shares WHERE budget = ? AND id = ? RETURNING tool, slot, tally";
    for share in db.rows(sql, [budget, id], share_in)? {
        for slot in [ALL, share.slot] {
            if let Some((mut sum, period)) = total(db, budget, &share.tool, slot)? {
                sum.subtract(&share.tally);
                put_total(db, budget, &share.tool, slot, &sum, &period)?;
            }
        }
    }
    Ok(())
}

fn total(
    db: &Transaction,
    budget: &str,
    tool: &str,
    slot: i64,
) -> Result<Option<(Tally, Option<String>)>, Fault> {
    let sql = "SELECT tally, period FROM budget_totals WHERE budget = ? AND tool = ? AND slot = ?";
    let read = |row: &Row<'_>| Ok((tally_in(row, 0)?, row.get(1)?));
    db.first(sql, params![budget, tool, slot], read)
}

fn put_total(
    db: &Transaction,
    budget: &str,
    tool: &str,
    slot: i64,
    sum: &Tally,
    period: &Option<String>,
) -> Result<(), Fault> {
    db.run(
        "INSERT INTO budget_totals (budget, tool, slot, period, tally) VALUES (?, ?, ?, ?, ?)
         ON CONFLICT (budget, tool, slot)
         DO UPDATE SET period = excluded.period, tally = excluded.tally",
        params![budget, tool, slot, period, json(sum)?],
    )?;
    Ok(())
}

/// Reads a row that begins with a share's tool, slot and tally.
fn share_in(row: &Row<'_>) -> Result<Share, Fault> {
    let (tool, slot, tally) = (row.get(0)?, row.get(1)?, tally_in(row, 2)?);
    Ok(Share { tool, slot, tally, keys: Vec::new(), period: None })
}

fn tally_in(row: &Row<'_>, column: usize) -> Result<Tally, Fault> {
    serde_json::from_str(&row.get::<String>(column)?).map_err(Fault::damaged)
}

fn json(tally: &Tally) -> Result<String, Fault> {
    serde_json::to_string(tally).map_err(Fault::damaged)
}
