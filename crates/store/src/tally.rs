//! What has been spent on one tool, in the form that budgets in memory and in a store share.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use bigdecimal::BigDecimal;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Spending is added up by the quarter of an hour, since every time zone's day begins on one.
const SLOT_SECONDS: u64 = 15 * 60;
/// The slots of two months, which is more than any period reaches back.
pub(crate) const SLOTS_KEPT: i64 = 62 * 24 * 4;
/// No sum of amounts has more digits than this, so a text that does is damaged.
const MOST_DIGITS: u64 = 2_000;

/// The quarter of an hour that holds `time`, counted from 1970.
pub fn slot_of(time: SystemTime) -> i64 {
    let seconds = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    (seconds / SLOT_SECONDS) as i64
}

/// A number of calls, and the sums of their bounded arguments.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// How many calls.
    pub calls: u64,
    /// The exact sum of each argument.
    #[serde(serialize_with = "as_text", deserialize_with = "from_text")]
    pub amounts: BTreeMap<String, BigDecimal>,
}

impl Tally {
    pub(crate) fn add(&mut self, other: &Self) {
        self.calls = self.calls.saturating_add(other.calls);
        for (argument, amount) in &other.amounts {
            *self.amounts.entry(argument.clone()).or_default() += amount;
        }
    }

    pub(crate) fn subtract(&mut self, other: &Self) {
        self.calls = self.calls.saturating_sub(other.calls);
        for (argument, amount) in &other.amounts {
            *self.amounts.entry(argument.clone()).or_default() -= amount;
        }
    }
}

/// What one call takes from a budget.
#[derive(Debug, Clone)]
pub struct Share {
    /// The host's name for the tool.
    pub tool: String,
    /// When it was taken, from [`slot_of`].
    pub slot: i64,
    /// One call, and its amounts.
    pub tally: Tally,
    /// A hash for each set of its arguments that no other call may repeat.
    pub keys: Vec<String>,
    /// The period of its rule, such as `day UTC`.
    pub period: Option<String>,
}

/// All that has been spent on one tool. Snapshots keep it, so its serialized form must not change.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// Everything, since the budget began.
    pub all: Tally,
    /// The same by slot, for the last two months.
    pub recent: BTreeMap<i64, Tally>,
    /// The keys of the calls that are counted.
    pub keys: BTreeSet<String>,
    /// The period of the latest call's rule.
    pub period: Option<String>,
}

impl Account {
    /// What was spent from this slot on, or with `None` since the budget began.
    pub fn since(&self, slot: Option<i64>) -> Tally {
        let Some(slot) = slot else { return self.all.clone() };
        let mut sum = Tally::default();
        self.recent.range(slot..).for_each(|(_, tally)| sum.add(tally));
        sum
    }

    /// Counts a call.
    pub fn add(&mut self, share: &Share) {
        self.all.add(&share.tally);
        self.recent.entry(share.slot).or_default().add(&share.tally);
        while let Some(oldest) = self.recent.first_entry()
            && *oldest.key() < share.slot - SLOTS_KEPT
        {
            oldest.remove();
        }
        self.keys.extend(share.keys.iter().cloned());
        self.period.clone_from(&share.period);
    }

    /// Stops counting a call.
    pub fn subtract(&mut self, share: &Share) {
        self.all.subtract(&share.tally);
        if let Some(tally) = self.recent.get_mut(&share.slot) {
            tally.subtract(&share.tally);
        }
        share.keys.iter().for_each(|key| _ = self.keys.remove(key));
    }
}

fn as_text<S: Serializer>(sums: &BTreeMap<String, BigDecimal>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(sums.iter().map(|(name, sum)| (name, sum.normalized().to_plain_string())))
}

fn from_text<'a, D: Deserializer<'a>>(from: D) -> Result<BTreeMap<String, BigDecimal>, D::Error> {
    let parse = |(name, text): (String, String)| {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        let sum = (is_plain && text.len() as u64 <= MOST_DIGITS).then(|| text.parse().ok());
        Ok((name, sum.flatten().ok_or_else(|| serde::de::Error::custom("a sum is damaged"))?))
    };
    BTreeMap::<String, String>::deserialize(from)?.into_iter().map(parse).collect()
}
