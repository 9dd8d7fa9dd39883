//! The public API, on real cells. The `python3` on the `PATH` must have the `sandcell` package.

mod code_tool;
mod controls;
mod conversations;
mod documents;
mod files;
mod limits;
mod pools;
mod records;
mod scripts;
mod tools;
mod transactions;

#[expect(dead_code, reason = "its `main` only prints what the test below checks")]
#[path = "../../examples/tool.rs"]
mod example;

use sandcell::{Error, FailureKind, Isolation, Outcome, Policy, Pool, Session, Tool, Value};

/// Runs `test` on a pool of each mode that this machine offers, which must be at least one.
/// In CI it must offer both, so that a broken mode cannot pass as a missing one.
fn in_each_mode(test: impl Fn(&Pool)) {
    let in_ci = std::env::var_os("CI").is_some_and(|value| !value.is_empty());
    let mut tried = 0;
    for isolation in [Isolation::Namespaces, Isolation::Landlock] {
        match Pool::builder().isolation(isolation).start() {
            Err(Error::Isolation(why)) if !in_ci => eprintln!("skipped: {why}"),
            pool => {
                eprintln!("in the {} mode", isolation.name());
                test(&pool.expect("the pool starts"));
                tried += 1;
            }
        }
    }
    assert!(tried > 0, "no isolation mode works here");
}

fn open(pool: &Pool, tools: impl IntoIterator<Item = Tool>) -> Session {
    pool.session(&Policy::default(), tools).expect("the session opens")
}

#[track_caller]
fn run(session: &mut Session, code: &str) -> Outcome {
    session.run(code).expect("the host has no trouble")
}

#[track_caller]
fn value_of(session: &mut Session, code: &str) -> Value {
    let outcome = run(session, code);
    assert!(outcome.failure.is_none(), "{}", outcome.text(2000));
    outcome.value()
}

#[track_caller]
fn message(outcome: &Outcome) -> &str {
    &outcome.failure.as_ref().expect("the run fails").message
}

#[track_caller]
fn kind(outcome: &Outcome) -> &FailureKind {
    &outcome.failure.as_ref().expect("the run fails").kind
}

#[test]
fn the_example_finds_what_is_short() {
    in_each_mode(|pool| {
        let text = example::check_order(pool).unwrap();
        assert_eq!(text, "Output:\nno such part: rivet\n\nValue:\n{\"nut\": 12}");
    });
}
