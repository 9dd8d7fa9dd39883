//! Tools that Rust serves, and the rules on them.

use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use sandcell::{CallOutcome, Mode, Policy, Rule, Tool, ToolError, Value};

use crate::{in_each_mode, message, open, run, value_of};

/// A tool that notes the amounts that reach it.
fn refund() -> (Tool, Arc<Mutex<Vec<i64>>>) {
    let paid = Arc::<Mutex<Vec<i64>>>::default();
    let ledger = paid.clone();
    let tool = Tool::new("refund", move |arguments| {
        let amount = arguments.get(0, "amount").and_then(Value::as_i64).ok_or("no amount")?;
        ledger.lock()?.push(amount);
        Ok(Value::None)
    });
    (tool.parameters(["amount"]), paid)
}

#[test]
fn a_tool_gets_its_arguments_by_position_or_name_and_each_call_is_recorded() {
    in_each_mode(|pool| {
        let (tool, paid) = refund();
        let outcome = run(&mut open(pool, [tool]), "refund(1); refund(amount=2)");
        assert_eq!(*paid.lock().unwrap(), [1, 2]);
        let [first, second] = &outcome.calls[..] else { panic!("{:?}", outcome.calls) };
        assert_eq!((&*first.tool, first.outcome), ("refund", CallOutcome::Ok));
        assert_eq!(first.arguments().unwrap().positional, [1.into()]);
        assert_eq!(second.arguments().unwrap().named, [("amount".into(), 2.into())]);
    });
}

#[test]
fn a_blocking_tool_runs_on_the_calling_thread() {
    in_each_mode(|pool| {
        let caller = thread::current().id();
        let here = Tool::new("here", move |_| Ok((thread::current().id() == caller).into()));
        assert_eq!(value_of(&mut open(pool, [here]), "here()"), true.into());
    });
}

#[test]
fn gathered_calls_to_an_awaitable_tool_overlap() {
    in_each_mode(|pool| {
        let (arrived, change) = (Mutex::new(0), Condvar::new());
        let meet = Tool::new("meet", move |_| {
            let mut count = arrived.lock()?;
            *count += 1;
            change.notify_all();
            Ok((*change.wait_timeout_while(count, Duration::from_secs(10), |n| *n < 3)?.0).into())
        });
        let code = "import asyncio; await asyncio.gather(meet(), meet(), meet())";
        assert_eq!(value_of(&mut open(pool, [meet.awaitable()]), code), vec![3, 3, 3].into());
    });
}

#[test]
fn a_tools_error_or_panic_is_an_exception_that_the_script_can_catch() {
    in_each_mode(|pool| {
        let fail = Tool::new("fail", |arguments| match arguments.positional[0].as_str() {
            Some("built-in") => Err(ToolError::new("ValueError", "no")),
            Some("own") => Err(ToolError::new("OutOfStock", "none left")),
            Some("passed on") => Ok("x".parse::<i64>()?.into()),
            _ => panic!("a secret of the host's"),
        });
        for (tool, call) in [(fail.clone(), "fail(how)"), (fail.awaitable(), "await fail(how)")] {
            let mut session = open(pool, [tool]);
            for (how, caught_as, expected) in [
                ("built-in", "ValueError", "ValueError: no"),
                ("own", "Exception", "OutOfStock: none left"),
                ("passed on", "RuntimeError", "RuntimeError: invalid digit found in string"),
                ("panic", "RuntimeError", "RuntimeError: the tool panicked"),
            ] {
                let report = "print(f'{type(e).__name__}: {e}', end='')";
                let code = format!("how = {how:?}\ntry: {call}\nexcept {caught_as} as e: {report}");
                let outcome = run(&mut session, &code);
                assert_eq!(outcome.stdout, expected);
                assert_eq!(outcome.calls[0].outcome, CallOutcome::Error);
                assert_eq!(outcome.calls[0].error.as_deref(), Some(expected));
            }
        }
    });
}

#[test]
fn ceilings_stop_a_call_before_the_tool_runs() {
    in_each_mode(|pool| {
        let rule = Rule::new(Mode::Allow).with_max("amount", 100).unwrap();
        let rule = rule.with_max_total("amount", 150).unwrap();
        let policy = Policy::builder().rule("refund", rule).build().unwrap();
        let (tool, paid) = refund();
        let mut session = pool.session(&policy, [tool]).unwrap();
        for (call, refusal) in [
            ("refund(101)", Some("PermissionError")),
            ("refund(amount=101)", Some("PermissionError")),
            ("refund(-1)", Some("PermissionError")),
            ("refund('5')", Some("PermissionError")),
            ("refund(1, amount=500)", Some("TypeError")),
            ("refund(100)", None),
            ("refund(51)", Some("PermissionError")),
            ("refund(50)", None),
        ] {
            let outcome = run(&mut session, call);
            let raised = outcome.failure.as_ref().and_then(|it| it.message.split(':').next());
            assert_eq!(raised, refusal, "{call}");
            assert_eq!(outcome.calls[0].outcome == CallOutcome::Refused, refusal.is_some());
        }
        assert_eq!(*paid.lock().unwrap(), [100, 50]);
    });
}

#[test]
fn a_denied_tool_never_runs() {
    in_each_mode(|pool| {
        let policy = Policy::builder().rule("ref*", Mode::Deny).build().unwrap();
        let (tool, paid) = refund();
        let outcome = run(&mut pool.session(&policy, [tool]).unwrap(), "refund(1)");
        assert!(message(&outcome).starts_with("PermissionError"), "{}", message(&outcome));
        assert!(paid.lock().unwrap().is_empty());
    });
}

#[test]
fn a_ceiling_on_a_tool_whose_parameters_are_not_named_is_refused() {
    in_each_mode(|pool| {
        let rule = Rule::new(Mode::Allow).with_max("amount", 100).unwrap();
        let policy = Policy::builder().rule("pay", rule).build().unwrap();
        let error = pool.session(&policy, [Tool::new("pay", |_| Ok(Value::None))]).unwrap_err();
        assert!(
            matches!(&error, sandcell::Error::Policy(why) if why.contains("amount")),
            "{error}"
        );
    });
}
