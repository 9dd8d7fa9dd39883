//! Stored budgets, and where a file came from.

use std::fs;

use sandcell::{
    Mode, Outcome, Period, Policy, Pool, Rule, Script, SessionOptions, Store, Tool, Value,
};

use crate::{message, run};

#[test]
fn a_stored_budget_outlasts_its_handles_and_gets_a_rejected_share_back() {
    let (pool, folder) = (Pool::builder().start().unwrap(), tempfile::tempdir().unwrap());
    let open = || Store::open(folder.path().join("runs.db")).unwrap();
    let rule = Rule::new(Mode::Stage).with_max_total("cents", 10).unwrap().with_signed(true);
    let rule = rule.with_unique(["order"]).with_per(Period::Month, "Europe/Berlin").unwrap();
    let policy = Policy::builder().rule("pay", rule).build().unwrap();
    let job = |code| {
        let (store, pay) = (open(), Tool::new("pay", |_| Ok(Value::None)));
        let options =
            SessionOptions::new().policy(&policy).tools([pay.parameters(["order", "cents"])]);
        let options = options.store(&store).budget(&store.budget("daily").unwrap());
        run(&mut options.open(&pool).unwrap(), code)
    };

    let first = job("pay(1, -7)");
    assert!(message(&job("pay(cents=1, order=1)")).contains("the same order"));
    assert!(message(&job("pay(2, 4)")).contains("7 of the total of 10 per month (Europe/Berlin)"));
    first.proposals()[0].reject("finance", None).unwrap();
    assert_eq!(job("pay(1, 9.5)").proposals().len(), 1);
    assert_eq!(open().budget("daily").unwrap().spent("pay", Some("cents")).unwrap(), "9.5");
    assert!(open().budget("conversation:daily").is_err());
}

fn has_its_draft(outcome: &Outcome) -> Result<(), String> {
    let names: Vec<_> = outcome.earlier_files.keys().collect();
    if names == [std::path::Path::new("draft")] { Ok(()) } else { Err(format!("{names:?}")) }
}

#[test]
fn a_file_is_traced_to_its_run_its_sources_and_its_check() {
    let (pool, folder) = (Pool::builder().start().unwrap(), tempfile::tempdir().unwrap());
    let [input, report, path] = ["input", "report", "runs.db"].map(|it| folder.path().join(it));
    fs::write(&input, "abc").unwrap();
    let store = Store::open(path).unwrap().with_max_file_size(2).unwrap();
    let policy = Policy::builder().mount("input", input).build().unwrap();
    let mut session = SessionOptions::new().policy(&policy).store(&store).open(&pool).unwrap();
    run(&mut session, "open('out/draft', 'w').close()");
    let script = Script::new("open('out/report', 'w').write(open('input').read().upper())");
    let outcome = session.run(script.verify(has_its_draft)).unwrap();

    fs::write(&report, "ABC").unwrap();
    let [origin] = &store.trace(&report).unwrap()[..] else { panic!("one run made it") };
    assert_eq!((Some(&origin.run), origin.name.as_deref()), (outcome.id.as_ref(), Some("report")));
    let record = store.run(&origin.run).unwrap();
    let sources = record.sources.iter().map(|it| (&*it.name, &it.sha256.as_ref().unwrap()[..8]));
    assert_eq!(sources.collect::<Vec<_>>(), [("input", "ba7816bf"), ("out/draft", "e3b0c442")]);
    assert!(record.verifier.unwrap().name.ends_with("::has_its_draft"));
    assert!(record.python.unwrap().starts_with("3.") && !record.files[0].kept);
}
