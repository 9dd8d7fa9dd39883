//! Totals over time, in memory and in a store.

use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use sandcell_store::Store;

use super::*;
use crate::{Kind, Value};

fn at(time: &str) -> SystemTime {
    time.parse::<jiff::Timestamp>().unwrap().into()
}

fn call(
    budget: &Budget,
    rule: &Rule,
    arguments: impl IntoIterator<Item = (&'static str, Value)>,
    now: SystemTime,
) -> Result<Charge, String> {
    let arguments = Value::from_iter(arguments).encode(u64::MAX).unwrap();
    budget.charge("pay", rule, &arguments, now).unwrap()
}

fn both_kinds() -> [Budget; 2] {
    [Budget::new(), Budget::stored(&Store::in_memory().unwrap(), "pay")]
}

#[test]
fn a_period_begins_at_midnight_in_its_zone() {
    // Each has its first and last second. The clocks change in Berlin, and at midnight in Santiago.
    let periods = [
        (Period::Day, "UTC", "2026-03-01T00:00:00Z", "2026-03-01T23:59:59Z"),
        (Period::Day, "Europe/Berlin", "2026-03-28T23:00:00Z", "2026-03-29T21:59:59Z"),
        (Period::Day, "Europe/Berlin", "2025-10-25T22:00:00Z", "2025-10-26T22:59:59Z"),
        (Period::Day, "America/Santiago", "2024-09-08T04:00:00Z", "2024-09-09T02:59:59Z"),
        (Period::Day, "Asia/Kathmandu", "2026-03-01T18:15:00Z", "2026-03-02T18:14:59Z"),
        (Period::Week, "UTC", "2025-12-29T00:00:00Z", "2026-01-04T23:59:59Z"),
        (Period::Month, "America/New_York", "2024-02-01T05:00:00Z", "2024-03-01T04:59:59Z"),
    ];
    for (period, zone, first, last) in periods {
        let rule = Rule::new(Mode::Allow).with_max_calls(1).with_per(period, zone).unwrap();
        let (first, last, second) = (at(first), at(last), Duration::from_secs(1));
        for budget in both_kinds() {
            let times = [first - second, first, last, last + second];
            let allowed = times.map(|now| call(&budget, &rule, [], now).is_ok());
            assert_eq!(allowed, [true, true, false, true], "{rule}");
        }
    }
}

#[test]
fn a_clock_that_is_set_back_renews_nothing() {
    let rule = Rule::new(Mode::Allow).with_max_calls(1).with_per(Period::Day, "UTC").unwrap();
    for budget in both_kinds() {
        call(&budget, &rule, [], at("2026-03-02T00:01:00Z")).unwrap();
        assert_eq!(
            call(&budget, &rule, [], at("2026-03-01T23:59:00Z")).unwrap_err(),
            "The policy refused this call to pay: no calls are left of the 1 allowed per day (UTC)."
        );
    }
}

#[test]
fn values_that_mean_the_same_are_one_call() {
    let decimal = |text: &str| Value::Tagged(Kind::Decimal, Box::new(text.into()));
    let list = |items: [&str; 2]| items.map(Value::from).to_vec();
    let groups = [
        vec![500.into(), 500.0.into(), decimal("500.00"), decimal("5E+2")],
        vec![0.into(), (-0.0).into(), decimal("0.000"), false.into()],
        vec![0.1.into(), decimal("0.10")],
        vec![(-500).into()],
        vec!["500".into()],
        vec![Value::None],
        vec![Value::List(list(["a", "b"])), Value::Tuple(list(["a", "b"]))],
        vec![Value::List(list(["b", "a"]))],
        vec![Value::List(list(["ab", ""]))],
        vec![Value::Set(list(["a", "b"])), Value::FrozenSet(list(["b", "a"]))],
        vec![Value::from_iter([("a", 1), ("b", 2)]), Value::from_iter([("b", 2), ("a", 1)])],
        vec![Value::from_iter([("a", 2), ("b", 1)])],
    ];
    let rule = Rule::new(Mode::Allow).with_unique(["id"]);
    for budget in both_kinds() {
        for (place, value) in groups.iter().flat_map(|group| group.iter().enumerate()) {
            let charged = call(&budget, &rule, [("id", value.clone())], SystemTime::now());
            assert_eq!(charged.is_ok(), place == 0, "{value:?}");
        }
        assert!(call(&budget, &rule, [], SystemTime::now()).unwrap_err().contains("must be given"));
    }
}

/// A failure here means that snapshots which users hold would lose their totals.
#[test]
fn totals_keep_their_stored_form() {
    let stored = concat!(
        r#"{"pay":{"all":{"calls":1,"amounts":{"usd":"0.1"}},"#,
        r#""recent":{"1969248":{"calls":1,"amounts":{"usd":"0.1"}}},"#,
        r#""keys":["2ca1c90d64a255ae2f3b1be9494c1ddf2ec727663fb7f0ddcf9520f7671387d6"],"#,
        r#""period":"day Europe/Berlin"}}"#
    );
    let rule = Rule::new(Mode::Allow).with_max_total("usd", 0.15).unwrap().with_unique(["id"]);
    let (rule, now) =
        (rule.with_per(Period::Day, "Europe/Berlin").unwrap(), at("2026-03-01T00:00Z"));
    let pay = |budget, id: &str| call(budget, &rule, [("id", id.into()), ("usd", 0.1.into())], now);
    let budgets = both_kinds();
    for budget in &budgets {
        pay(budget, "A-1").unwrap();
        assert_eq!(serde_json::to_string(&budget.read_totals().unwrap()).unwrap(), stored);
    }
    let restored = Budget::from_totals(serde_json::from_str(stored).unwrap());
    assert!(pay(&restored, "A-1").unwrap_err().contains("the same id"));
    assert!(pay(&restored, "A-2").unwrap_err().contains("0.1 of the total of 0.15"));
    for damaged in ["-1", "1e999999999", "", "1.2.3"] {
        assert!(serde_json::from_str::<Totals>(&stored.replace("0.1", damaged)).is_err());
    }
}

#[test]
fn a_share_outlasts_its_holder_only_once_it_is_kept() {
    let (store, rule) = (Store::in_memory().unwrap(), Rule::new(Mode::Ask).with_max_calls(2));
    let [holder, other] = [(); 2].map(|()| Budget::stored(&store, "pay"));
    let pay = |budget: &Budget| call(budget, &rule, [], SystemTime::now());
    pay(&holder).unwrap().keep().unwrap();
    pay(&holder).unwrap();
    assert!(pay(&other).is_err());
    drop(holder);
    assert_eq!(other.spent("pay", None).unwrap(), "1");
    assert_eq!([pay(&other).is_ok(), pay(&other).is_ok()], [true, false]);
}

fn any_rule() -> impl Strategy<Value = Rule> {
    let ceiling = |most| prop::option::of(0..most);
    let periods = prop::option::of(select(&[Period::Day, Period::Week, Period::Month][..]));
    let (zones, unique) = (select(&["UTC", "Asia/Tokyo"][..]), subsequence(&["a", "b"], 0..=2));
    let fields = (ceiling(9_u64), ceiling(30), ceiling(8), periods, zones, unique, any::<bool>());
    fields.prop_map(|(max, total, calls, period, zone, unique, signed)| {
        let mut rule = Rule::new(Mode::Allow).with_unique(unique).with_signed(signed);
        rule = max.into_iter().fold(rule, |it, most| it.with_max("usd", most).unwrap());
        rule = total.into_iter().fold(rule, |it, most| it.with_max_total("usd", most).unwrap());
        rule = calls.into_iter().fold(rule, Rule::with_max_calls);
        let period = period.filter(|_| rule.has_sums());
        period.into_iter().fold(rule, |it, period| it.with_per(period, zone).unwrap())
    })
}

#[derive(Debug, Clone, Copy)]
struct Payment {
    usd: i64,
    a: i64,
    b: i64,
    /// Since Monday, 1 June 2026 began in UTC.
    hours: i64,
}

/// The rule's meaning, worked out from all of the earlier payments.
fn allows(rule: &Rule, earlier: &[Payment], new: Payment) -> bool {
    let period_of = |it: &Payment| {
        let day = (it.hours + if rule.zone() == "UTC" { 0 } else { 9 }) / 24;
        match rule.per() {
            None => 0,
            Some(Period::Day) => day,
            Some(Period::Week) => day / 7,
            Some(Period::Month) => [30, 61, 92, 122].iter().filter(|it| day >= **it).count() as i64,
        }
    };
    let counted = || earlier.iter().filter(|it| period_of(it) == period_of(&new));
    let total = counted().map(|it| it.usd.abs()).sum::<i64>() + new.usd.abs();
    let is_same = |it: &Payment| {
        rule.unique().iter().all(|name| if name == "a" { it.a == new.a } else { it.b == new.b })
    };
    (new.usd >= 0 || rule.is_signed() || rule.bounded_arguments().next().is_none())
        && rule.max().all(|(_, most)| new.usd.abs() <= most.parse().unwrap())
        && rule.max_total().all(|(_, most)| total <= most.parse().unwrap())
        && rule.max_calls().is_none_or(|most| (counted().count() as u64) < most)
        && (rule.unique().is_empty() || !earlier.iter().any(is_same))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 160,
        ..ProptestConfig::default()
    })]

    /// The rules are combined as overlapping globs, or by narrowing where that is accepted.
    #[test]
    fn a_call_is_allowed_exactly_when_every_rule_in_force_allows_it(
        mut rules in prop::collection::vec(any_rule(), 1..4),
        narrows in any::<bool>(),
        moves in prop::collection::vec((-3..8_i64, 0..6_i64, 0..6_i64, 0..90_i64, 0..8_usize), 0..30),
    ) {
        let mut policy = Policy::default();
        if narrows {
            rules.retain(|rule| {
                let child = policy.narrow().rule("pay", rule.clone()).build();
                child.map(|child| policy = child).is_ok()
            });
        } else {
            let globs = ["*", "p*", "pa?"].into_iter().zip(rules.clone());
            policy = globs.fold(Policy::builder(), |it, (key, rule)| it.rule(key, rule)).build().unwrap();
        }
        let combined = policy.rule_for("pay", Mode::Allow);
        for budget in both_kinds() {
            let (mut paid, mut charges, mut hours) = (Vec::new(), Vec::<Charge>::new(), 0);
            for &(usd, a, b, later, refunded) in &moves {
                if refunded < paid.len().min(2) {
                    paid.remove(refunded);
                    charges.remove(refunded).refund();
                }
                hours += later;
                let now = at("2026-06-01T00:00Z") + Duration::from_secs(3600 * hours as u64);
                let arguments = [("usd", usd), ("a", a), ("b", b)].map(|(name, it)| (name, it.into()));
                let (charged, new) = (call(&budget, &combined, arguments, now), Payment { usd, a, b, hours });
                prop_assert_eq!(charged.is_ok(), rules.iter().all(|rule| allows(rule, &paid, new)));
                if let Ok(charge) = charged {
                    paid.push(new);
                    charges.push(charge);
                }
            }
        }
    }
}
