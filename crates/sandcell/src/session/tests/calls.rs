//! The order of a call's steps.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sandcell_store::Store;

use super::Act::{Call, Withdraw};
use super::*;
use crate::engine::Polled;
use crate::{FailureKind, Mode};

#[test]
fn a_call_that_is_simply_allowed_takes_one_step() {
    let rig = Rig::new(setup(Rule::new(Mode::Allow)));
    rig.start(Job::default(), [Call(1, "pay", 5)]);
    let Step::Invoke(call) = rig.step() else { panic!("the step is not Invoke") };
    assert!(!rig.engine.answer(call.id, returned()));
    assert_eq!(call_outcomes(&rig.finish()), ["ok"]);
    assert_eq!(rig.fake.0.lock().replies, [(1, None)]);
}

#[test]
fn a_person_is_asked_after_the_ceiling_and_before_the_tool() {
    let rig = Rig::new(setup(Rule::new(Mode::Ask).with_max("cents", 10).unwrap()));
    rig.start(Job::default(), [Call(1, "pay", 11), Call(2, "pay", 10), Call(3, "pay", 9)]);
    assert!(rig.engine.next_for(rig.bind()).is_none());
    for (cents, approved) in [(10, true), (9, false)] {
        let call = rig.bind();
        assert_eq!(rig.ask(call), Value::from_iter([("cents", cents)]));
        assert_eq!(rig.decide(call, approved), approved);
    }
    assert_eq!(call_outcomes(&rig.finish()), ["refused", "ok", "refused"]);
}

#[test]
fn a_driver_cannot_skip_a_step() {
    let rig = Rig::new(setup(Rule::new(Mode::Ask)));
    rig.start(Job::default(), (0..4).map(|number| Call(number, "pay", 1)));
    for too_early in [returned(), Answer::Decided(true)] {
        let Step::Bind(call, _) = rig.step() else { panic!("the step is not Bind") };
        assert!(rig.engine.next_for(call.id).is_none());
        rig.engine.answer(call.id, too_early);
    }
    let never_asked = rig.bind();
    assert!(!rig.decide(never_asked, true));
    let unanswered = rig.bind();
    rig.ask(unanswered);
    assert!(rig.engine.next_for(unanswered).is_none());
    rig.engine.answer(unanswered, returned());
    assert_eq!(call_outcomes(&rig.finish()), ["refused"; 4]);
}

#[test]
fn the_clock_stands_still_while_a_person_is_asked() {
    let rig = Rig::new(setup(Rule::new(Mode::Ask)));
    rig.start(Job::default(), [Call(1, "pay", 5)]);
    rig.fake.pass(LIMIT - 2);
    let call = rig.bind();
    rig.ask(call);
    rig.fake.pass(3600);
    assert!(rig.decide(call, true));
    rig.fake.pass(1);
    assert!(matches!(rig.engine.poll(), Polled::Waiting));
    rig.fake.pass(1);
    let outcome = rig.done();
    assert!(outcome.failed_as(&FailureKind::Limit(Limit::Seconds)));
    assert_eq!(call_outcomes(&outcome), ["ok"]);
    assert_eq!(outcome.calls[0].approval.unwrap().duration, Duration::from_secs(3600));
}

#[test]
fn a_call_whose_time_runs_out_while_it_is_validated_is_skipped() {
    for rule in [Mode::Stage, Mode::Ask, Mode::Allow].map(|it| Rule::new(it).with_max_calls(1)) {
        for is_answered in [true, false] {
            let rig = Rig::new(setup(rule.clone()));
            rig.start(Job::default(), [Call(1, "pay", 5)]);
            let Step::Bind(call, _) = rig.step() else { panic!("the step is not Bind") };
            rig.fake.pass(LIMIT);
            if is_answered {
                rig.engine.answer(call.id, bound(&call));
            }
            let outcome = rig.done();
            assert_eq!(call_outcomes(&outcome), ["skipped"]);
            assert!(!outcome.text(1000).contains("may have run"));
        }
    }
}

#[test]
fn a_yes_for_a_withdrawn_call_runs_nothing_and_spends_nothing() {
    let rig = Rig::new(setup(Rule::new(Mode::Ask).with_max_calls(1)));
    rig.start(Job::default(), [Call(1, "pay", 5), Withdraw(1), Call(2, "pay", 6)]);
    let withdrawn = rig.bind();
    rig.ask(withdrawn);
    let second = rig.bind();
    assert!(!rig.decide(withdrawn, true));
    rig.ask(second);
    assert!(rig.decide(second, true));
    assert_eq!(call_outcomes(&rig.finish()), ["skipped", "ok"]);
}

#[test]
fn an_answer_for_an_earlier_run_is_ignored() {
    let rig = Rig::new(setup(Rule::new(Mode::Ask)));
    rig.start(Job::default(), [Call(1, "pay", 5)]);
    let old = rig.bind();
    rig.ask(old);
    assert_eq!(call_outcomes(&rig.finish()), ["skipped"]);
    rig.start(Job::default(), [Call(1, "pay", 5000)]);
    rig.ask(rig.bind());
    assert!(!rig.decide(old, true));
    assert_eq!(call_outcomes(&rig.finish()), ["skipped"]);
}

#[test]
fn a_script_past_its_deadline_gets_no_reply() {
    let rig = Rig::new(setup(Rule::new(Mode::Allow)));
    rig.start(Job::default(), [Call(1, "pay", 5)]);
    let Step::Invoke(call) = rig.step() else { panic!("the step is not Invoke") };
    rig.fake.pass(LIMIT);
    rig.engine.answer(call.id, returned());
    assert_eq!(call_outcomes(&rig.done()), ["ok"]);
    assert_eq!(rig.fake.0.lock().replies, []);
}

#[test]
fn a_call_with_consequences_is_in_the_store_before_it_runs() {
    let store = Store::in_memory().unwrap();
    let rig = Rig::new(Setup { store: Some(store.clone()), ..setup(Rule::new(Mode::Ask)) });
    rig.start(Job::default(), [Call(1, "pay", 5)]);
    let call = rig.bind();
    rig.ask(call);
    assert!(rig.decide(call, true));
    let run = store.run(&store.runs(&Default::default()).unwrap()[0].id).unwrap();
    assert_eq!(run.calls[0].outcome, "unknown");
    assert_eq!(store.audit(None, 0).unwrap().len(), 1);
}

#[test]
fn rejected_proposals_are_sought_off_the_drivers_thread_and_calls_keep_their_order() {
    let store = Store::in_memory().unwrap();
    let rule = Rule::new(Mode::Stage).with_max_total("cents", 10).unwrap();
    let rig = Rig::new(Setup { store: Some(store.clone()), ..setup(rule) });
    rig.start(Job::default(), [Call(1, "pay", 8)]);
    rig.bind();
    store.reject(&[&rig.finish().proposals[0].id], "finance", None).unwrap();

    rig.start(Job::default(), [Call(1, "pay", 9), Call(2, "pay", 2)]);
    let calls = [rig.bind(), rig.bind()];
    // Binding did not read the store, and the second call waits for the first.
    assert!(calls.iter().all(|call| rig.engine.closed_call(*call).is_none()));
    assert!(rig.engine.next_for(calls[1]).is_none());
    assert_eq!(call_outcomes(&rig.finish()), ["staged", "refused"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Each move takes a step if there is one, and then gives any answer to any call.
    #[test]
    fn no_sequence_of_answers_runs_a_tool_without_a_yes_or_past_its_total(
        moves in prop::collection::vec((0..4_usize, 0..10_u8), 0..80),
    ) {
        let rig = Rig::new(setup(Rule::new(Mode::Ask).with_max_total("cents", 10).unwrap()));
        rig.start(Job::default(), (0..6).map(|number| Call(number, "pay", 4)));
        let mut seen: Vec<ToolCall> = Vec::new();
        let [mut asked, mut approved, mut invoked] = [const { Vec::<CallId>::new() }; 3];
        for (which, answer) in moves {
            if let Polled::Step(Step::Bind(call, _)) = rig.engine.poll() {
                seen.push(call);
            }
            let Some(call) = seen.iter().rev().nth(which) else { continue };
            match rig.engine.next_for(call.id) {
                Some(CallStep::Ask(_)) => asked.push(call.id),
                Some(CallStep::Invoke) => {
                    prop_assert!(approved.contains(&call.id) && !invoked.contains(&call.id));
                    invoked.push(call.id);
                }
                None => {}
            }
            let is_asked = asked.contains(&call.id);
            // Most answers fit, or hardly any call would get as far as its tool.
            let answer = match answer {
                0 => returned(),
                1 => Answer::Decided(false),
                2 => Answer::Decided(true),
                3 => bound(call),
                _ if is_asked => Answer::Decided(true),
                _ => bound(call),
            };
            if is_asked && matches!(answer, Answer::Decided(true)) {
                approved.push(call.id);
            }
            rig.engine.answer(call.id, answer);
        }
        prop_assert!(invoked.len() <= 2);
    }
}
