//! Verification, release, rollback, and the states between them.

use sandcell_store::Store;

use super::Act::{Call, Crash, Fail, Succeed, Write};
use super::*;
use crate::engine::{Polled, Verdict, Verification};
use crate::{FailureKind, Mode, Rollback, SessionSpec, State, ToolStyle};

fn verified(verification: Verification) -> Job {
    Job { verification, ..Job::default() }
}

/// A rig whose run has staged a payment, written a file, drafted a reply and succeeded.
fn awaiting_a_verdict(store: &Store) -> (Rig, RunId) {
    let rig = Rig::new(Setup {
        store: Some(store.clone()),
        ..setup(Rule::new(Mode::Stage).with_max_calls(1))
    });
    let job = Job { reply: Some("Paid.".into()), ..verified(Verification::Always) };
    rig.start(job, [Call(1, "pay", 5), Write("receipt.txt"), Succeed]);
    rig.bind();
    let (run, candidate) = rig.verify();
    assert_eq!((candidate.files.len(), candidate.proposals.len()), (1, 1));
    assert!(store.proposals(None, None, None).unwrap().is_empty());
    (rig, run)
}

fn released(outcome: &Outcome, store: &Store) -> (usize, usize, Option<String>) {
    (outcome.files.len(), store.proposals(None, None, None).unwrap().len(), outcome.reply.clone())
}

#[test]
fn an_accepted_run_releases_everything_together() {
    let store = Store::in_memory().unwrap();
    let (rig, run) = awaiting_a_verdict(&store);
    rig.fake.pass(7);
    rig.engine.answer_verify(run, Verdict::Accept);
    let outcome = rig.done();
    assert_eq!(released(&outcome, &store), (1, 1, Some("Paid.".into())));
    assert_eq!(outcome.verification.unwrap().duration, Duration::from_secs(7));
}

#[test]
fn a_rejected_run_releases_nothing_and_gets_its_budget_back() {
    let store = Store::in_memory().unwrap();
    let (rig, run) = awaiting_a_verdict(&store);
    rig.engine.answer_verify(run, Verdict::Reject("too much".into()));
    rig.engine.answer_verify(run, Verdict::Accept);
    let outcome = rig.done();
    assert!(outcome.failed_as(&FailureKind::Rejected));
    assert_eq!(released(&outcome, &store), (0, 0, None));
    assert_eq!(rig.log(), ["open", "undo"]);

    rig.start(Job::default(), [Call(1, "pay", 5)]);
    rig.bind();
    assert_eq!(call_outcomes(&rig.finish()), ["staged"]);
}

#[test]
fn nothing_is_released_without_a_verdict() {
    let store = Store::in_memory().unwrap();
    let (rig, run) = awaiting_a_verdict(&store);
    rig.engine.answer_verify(RunId(run.0 ^ 1), Verdict::Accept);
    let error = rig.engine.next(Duration::ZERO, &mut || true).unwrap_err();
    assert_eq!(error.to_string(), "the run awaits a verdict");
    assert_eq!(
        rig.engine.start(Job::default()).unwrap_err().to_string(),
        "the session is in a run"
    );
    assert_eq!(released(&rig.engine.abandon().unwrap(), &store), (0, 0, None));
}

#[test]
fn a_cancellation_outranks_an_acceptance() {
    let store = Store::in_memory().unwrap();
    let (rig, run) = awaiting_a_verdict(&store);
    rig.engine.answer_verify(run, Verdict::Accept);
    rig.engine.cancel();
    let outcome = rig.done();
    assert!(outcome.failed_as(&FailureKind::Cancelled));
    assert_eq!(released(&outcome, &store), (0, 0, None));
}

#[test]
fn a_run_whose_session_is_closed_is_recorded_as_cancelled() {
    let store = Store::in_memory().unwrap();
    let (rig, run) = awaiting_a_verdict(&store);
    rig.engine.close();
    rig.engine.answer_verify(run, Verdict::Accept);
    let error = rig.engine.next(Duration::ZERO, &mut || true).unwrap_err();
    assert_eq!(error.to_string(), "the session was closed during the run");
    assert_eq!(store.runs(&Default::default()).unwrap()[0].verdict, "cancelled");
    assert!(store.proposals(None, None, None).unwrap().is_empty());
}

#[test]
fn only_a_run_with_something_to_release_is_verified_if_the_driver_says_so() {
    let rig = Rig::new(Setup { store: Store::in_memory().ok(), ..setup(Rule::new(Mode::Allow)) });
    rig.start(verified(Verification::IfReleasing), [Succeed]);
    assert_eq!(rig.done().verification, None);
    rig.start(verified(Verification::Always), [Fail]);
    assert_eq!(rig.done().verification, None);
    rig.start(
        Job { reply: Some("Hello.".into()), ..verified(Verification::IfReleasing) },
        [Succeed],
    );
    assert_eq!(rig.verify().1.reply.as_deref(), Some("Hello."));
}

#[test]
fn an_event_loop_is_never_made_to_copy_files() {
    let rig = Rig::new(setup(Rule::new(Mode::Allow)));
    rig.start(Job::default(), [Write("a.txt"), Succeed]);
    assert!(matches!(rig.engine.poll(), Polled::Waiting));
    assert!(matches!(rig.engine.poll(), Polled::WouldBlock));
    assert_eq!(rig.done().files.len(), 1);
}

#[test]
fn variables_are_rolled_back_only_when_the_spec_says() {
    for (rollback, act, state, log) in [
        (None, Fail, State::Kept, &["undo"][..]),
        (None, Crash, State::Lost, &[]),
        (Some(Rollback::Crash), Fail, State::Kept, &["undo", "checkpoint"]),
        (Some(Rollback::Crash), Crash, State::RolledBack, &["roll back", "undo", "checkpoint"]),
        (Some(Rollback::Error), Fail, State::RolledBack, &["roll back", "undo", "checkpoint"]),
    ] {
        let spec = SessionSpec::default().rollback(rollback);
        let rig = Rig::new(Setup { spec, ..setup(Rule::new(Mode::Allow)) });
        rig.start(Job::default(), [Succeed]);
        rig.done();
        rig.log();
        rig.start(Job::default(), [act]);
        assert_eq!((rig.done().state, &rig.log()[..]), (state, log), "{rollback:?}");
    }
}

#[test]
fn a_loss_is_reported_until_somebody_has_read_of_it() {
    let rig = Rig::new(setup(Rule::new(Mode::Allow)));
    rig.start(Job::default(), [Succeed]);
    assert_eq!(rig.done().state, State::Kept);
    rig.fake.0.lock().dead = true;

    rig.start(Job::default(), []);
    assert_eq!(rig.engine.abandon().unwrap().state, State::Lost);
    rig.start(Job::default(), [Succeed]);
    assert_eq!(rig.done().state, State::Lost);
    rig.start(Job::default(), [Succeed]);
    assert_eq!(rig.done().state, State::Kept);
}

#[test]
fn a_spec_can_be_stored_and_an_unknown_option_is_refused() {
    let spec = SessionSpec::default().tool_style(ToolStyle::Async).rollback(Rollback::Crash);
    let read: SessionSpec = serde_json::from_str(&serde_json::to_string(&spec).unwrap()).unwrap();
    assert_eq!((read.tool_style, read.rollback), (ToolStyle::Async, Some(Rollback::Crash)));
    assert!(serde_json::from_str::<SessionSpec>(r#"{"rolback": "crash"}"#).is_err());
}
