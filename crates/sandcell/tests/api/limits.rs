//! Each limit, as a Rust host sets and sees it.

use sandcell::{FailureKind, Limit, Policy, Pool, Session, Tool, Value};

use crate::{in_each_mode, kind, message, run, value_of};

fn limited(pool: &Pool, limit: Limit, most: &str) -> Session {
    let policy = Policy::builder().limit(limit, most).build().expect("the limit is valid");
    pool.session(&policy, [Tool::new("ping", |_| Ok(Value::None))]).expect("the session opens")
}

#[test]
fn a_script_past_a_limit_fails_by_its_name_and_the_session_goes_on() {
    let threads = "import threading, time\n\
                   for _ in range(5): threading.Thread(target=time.sleep, args=[2]).start()";
    in_each_mode(|pool| {
        for (limit, most, code) in [
            (Limit::Seconds, "1", "import time; time.sleep(20)"),
            (Limit::Memory, "32MiB", "blocks = [b'x' * 2**20 for _ in range(128)]"),
            (Limit::Disk, "1MiB", "open('big', 'wb').write(b'x' * 2**23)"),
            (Limit::Value, "1MiB", "'x' * 2**21"),
            (Limit::Calls, "3", "for _ in range(4): ping()"),
            (Limit::Threads, "2", threads),
            (Limit::Processes, "0", "import os; os.fork() or os._exit(0)"),
        ] {
            let mut session = limited(pool, limit, most);
            let outcome = run(&mut session, code);
            assert_eq!(kind(&outcome), &FailureKind::Limit(limit), "{}", message(&outcome));
            assert!(message(&outcome).contains(&format!("Limits.{}", limit.name())));
            assert_eq!(value_of(&mut session, "1 + 1"), 2.into(), "after {limit:?}");
        }
    });
}

#[test]
fn output_past_its_limit_keeps_both_ends() {
    in_each_mode(|pool| {
        let outcome =
            run(&mut limited(pool, Limit::Output, "8"), "print('head' + 'x' * 92 + 'end')");
        assert_eq!(outcome.stdout, "head\n[92 bytes left out]\nend\n");
        assert!(outcome.failure.is_none());
    });
}
