//! Starting, sharing and closing a pool.

use std::thread;

use sandcell::{Error, Outcome, Policy, Pool, Script, Session, Tool, Value};

use crate::{in_each_mode, open, value_of};

const _: () = {
    const fn can_be_shared<T: Send + Sync>() {}
    can_be_shared::<(Pool, Session, Policy, Tool, Outcome, Error)>();
};

#[test]
fn threads_share_a_pool_and_each_sees_only_its_own_session() {
    in_each_mode(|pool| {
        let work = |n: i64| {
            let mut session = open(pool, [Tool::new("mine", move |_| Ok(n.into()))]);
            session.run(Script::new("total = start").input("start", n)).unwrap();
            value_of(&mut session, "total + sum(mine() for _ in range(99))")
        };
        let totals: Vec<_> = thread::scope(|scope| {
            let threads: Vec<_> = (0..8).map(|n| scope.spawn(move || work(n))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        assert_eq!(totals, (0..8).map(|n| Value::Int(n * 100)).collect::<Vec<_>>());
    });
}

#[test]
fn a_session_outlives_its_pools_handle_and_the_thread_that_made_both() {
    let made = thread::spawn(|| open(&Pool::builder().start().unwrap(), []));
    assert_eq!(value_of(&mut made.join().unwrap(), "1 + 1"), 2.into());
}

#[test]
fn a_closed_pool_runs_nothing() {
    in_each_mode(|pool| {
        let mut session = open(pool, []);
        pool.clone().close();
        let errors =
            [pool.session(&Policy::default(), []).unwrap_err(), session.run("1").unwrap_err()];
        assert_eq!(errors.map(|error| error.to_string()), ["the pool is closed"; 2]);
    });
}

#[test]
fn a_preloaded_module_is_there_before_the_first_script() {
    let loaded = |pool: Pool| value_of(&mut open(&pool, []), "import sys; 'wave' in sys.modules");
    assert_eq!(loaded(Pool::builder().start().unwrap()), false.into());
    assert_eq!(loaded(Pool::builder().preload(["wave"]).start().unwrap()), true.into());
}

#[test]
fn a_template_that_cannot_start_names_the_cause() {
    for (builder, cause) in [
        (Pool::builder().preload(["no_such_module"]), "no_such_module"),
        (Pool::builder().python("/no/such/python"), "/no/such/python"),
    ] {
        let error = builder.start().unwrap_err();
        assert!(matches!(&error, Error::Template(why) if why.contains(cause)), "{error:?}");
    }
}
