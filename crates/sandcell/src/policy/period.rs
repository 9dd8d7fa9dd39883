//! The days, weeks and months after which totals start again.

use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::spelling;
use crate::{Error, Result};

/// How often a rule's totals start again. A longer period compares as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Period {
    /// At midnight.
    Day,
    /// At the midnight that begins a Monday.
    Week,
    /// At the midnight that begins a month.
    Month,
}

impl Period {
    const ALL: [Self; 3] = [Self::Day, Self::Week, Self::Month];

    /// The period as a policy spells it.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl FromStr for Period {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        spelling::choose("period", name, &Self::ALL, Self::name)
    }
}

/// A period in a time zone. As text it reads `day Europe/Berlin`, which budgets store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Calendar {
    pub period: Period,
    zone: TimeZone,
}

impl Calendar {
    pub(super) fn new(period: Period, zone: &str) -> Result<Self> {
        // `localtime` is a file among the zones, and differs between the machines that share a budget.
        let found = TimeZone::get(zone)
            .ok()
            .filter(|it| !it.is_unknown() && !zone.eq_ignore_ascii_case("localtime"));
        let unknown = || {
            let fix = "name one such as \"UTC\" or \"Europe/Berlin\"";
            Error::Policy(format!("unknown time zone {zone:?}; {fix}"))
        };
        Ok(Self { period, zone: found.ok_or_else(unknown)? })
    }

    pub(super) fn zone(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }

    /// The budget's slot in which the period that holds `now` began.
    pub(super) fn first_slot(&self, now: SystemTime) -> i64 {
        // A clock that is outside the calendar counts everything, which refuses more and never less.
        self.start(now).map_or(0, |start| sandcell_store::slot_of(start.into()))
    }

    fn start(&self, now: SystemTime) -> Result<Timestamp, jiff::Error> {
        let today = self.zone.to_datetime(now.try_into()?).date();
        let first_day = match self.period {
            Period::Day => today,
            Period::Week => today.checked_sub(today.weekday().to_monday_zero_offset().days())?,
            Period::Month => today.first_of_month(),
        };
        Ok(first_day.to_zoned(self.zone.clone())?.timestamp())
    }
}

impl fmt::Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.period.name(), self.zone())
    }
}

impl FromStr for Calendar {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (period, zone) = text.split_once(' ').unwrap_or((text, "UTC"));
        Self::new(period.parse()?, zone)
    }
}
