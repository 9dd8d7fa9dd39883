//! The author and the time that approved changes carry.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sandcell_documents::{Plan, Refusal, Signature, WordFile};

/// The file with the plan carried out now.
pub(super) fn apply(file: &WordFile, plan: &Plan, author: &str) -> Result<Vec<u8>, Refusal> {
    // Word shows the date as it is written, whatever its `Z` says, so it has to be local time.
    let now = Timestamp::now();
    let [date, utc] = [local_zone(), TimeZone::UTC]
        .map(|zone| now.to_zoned(zone).strftime("%Y-%m-%dT%H:%M:%SZ").to_string());
    file.apply(plan, &Signature { author, date: &date, utc: &utc })
}

fn local_zone() -> TimeZone {
    // The system's zone is cached for minutes, and a host may have set the variable since.
    let named = std::env::var("TZ").ok();
    let named = named.and_then(|it| TimeZone::get(&it).or_else(|_| TimeZone::posix(&it)).ok());
    named.or_else(|| TimeZone::try_system().ok()).unwrap_or(TimeZone::UTC)
}
