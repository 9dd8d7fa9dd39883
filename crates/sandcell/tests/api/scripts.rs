//! Values, inputs, output and failures.

use std::panic::{self, AssertUnwindSafe};

use sandcell::{Error, FailureKind, Kind, Script, State, Stream, Value};

use crate::{in_each_mode, kind, message, open, run, value_of};

fn samples() -> Vec<(&'static str, Value)> {
    let tagged = |kind, text: &str| Value::Tagged(kind, Box::new(text.into()));
    vec![
        ("None", Value::None),
        ("True", true.into()),
        ("-2 ** 63", i64::MIN.into()),
        ("2 ** 64", Value::BigInt(vec![0, 0, 0, 0, 0, 0, 0, 0, 1])),
        ("float('-inf')", f64::NEG_INFINITY.into()),
        ("'北京\\0'", "北京\0".into()),
        ("b'\\x00\\xff'", Value::Bytes(vec![0, 255])),
        ("[1, 2]", vec![1, 2].into()),
        ("(1,)", Value::Tuple(vec![1.into()])),
        ("{1}", Value::Set(vec![1.into()])),
        ("frozenset()", Value::FrozenSet(Vec::new())),
        ("{2: 'b', 1: 'a'}", Value::from_iter([(2, "b"), (1, "a")])),
        ("date(2024, 2, 29)", tagged(Kind::Date, "2024-02-29")),
        ("Decimal('1.50')", tagged(Kind::Decimal, "1.50")),
    ]
}

#[test]
fn values_cross_in_both_directions() {
    in_each_mode(|pool| {
        let mut session = open(pool, []);
        value_of(&mut session, "from datetime import date\nfrom decimal import Decimal");
        for (code, value) in samples() {
            assert_eq!(value_of(&mut session, code), value, "{code}");
            let same = format!("repr(given) == repr({code})");
            let outcome = session.run(Script::new(&same).input("given", value)).unwrap();
            assert_eq!(outcome.value(), true.into(), "{code}");
        }
    });
}

#[test]
fn a_value_that_cannot_cross_comes_back_as_its_repr() {
    in_each_mode(|pool| {
        let described = Value::Tuple(vec!["slice".into(), "slice(1, 2, 3)".into()]);
        let expected = Value::Tagged(Kind::Opaque, Box::new(described));
        assert_eq!(value_of(&mut open(pool, []), "slice(1, 2, 3)"), expected);
    });
}

#[test]
fn an_input_nested_too_deeply_is_the_hosts_mistake() {
    in_each_mode(|pool| {
        let mut session = open(pool, []);
        let deep = (0..300).fold(Value::None, |inner, _| Value::List(vec![inner]));
        let error = session.run(Script::new("1").input("deep", deep)).unwrap_err();
        assert!(matches!(&error, Error::Usage(why) if why.contains("nested")), "{error}");
        assert_eq!(value_of(&mut session, "1"), 1.into());
    });
}

#[test]
fn an_input_that_python_cannot_build_fails_only_its_run() {
    in_each_mode(|pool| {
        let mut session = open(pool, []);
        let unhashable = Value::Set(vec![Value::List(Vec::new())]);
        let outcome = session.run(Script::new("1").input("bad", unhashable)).unwrap();
        assert!(message(&outcome).contains("unhashable"), "{}", message(&outcome));
        assert_eq!(outcome.state, State::Kept);
    });
}

#[test]
fn variables_outlast_an_exception_and_stay_in_their_session() {
    in_each_mode(|pool| {
        let mut session = open(pool, []);
        value_of(&mut session, "x = 1");
        let outcome = run(&mut session, "y = 2; 1 / 0");
        let FailureKind::Script { type_name, detail, .. } = kind(&outcome) else {
            panic!("{outcome:?}")
        };
        assert_eq!((&**type_name, &**detail), ("ZeroDivisionError", "division by zero"));
        assert!(outcome.failure.as_ref().unwrap().traceback.contains("y = 2; 1 / 0"));
        assert_eq!((outcome.value(), outcome.state), (Value::None, State::Kept));
        assert_eq!(value_of(&mut session, "x + y"), 3.into());
        assert_eq!(value_of(&mut open(pool, []), "'x' in globals()"), false.into());
    });
}

#[test]
fn a_session_goes_on_after_its_cell_dies() {
    in_each_mode(|pool| {
        let mut session = open(pool, []);
        let outcome = run(&mut session, "import os; x = 1; print('bye'); os._exit(3)");
        assert_eq!((kind(&outcome), outcome.state), (&FailureKind::CellLost, State::Lost));
        assert_eq!(outcome.stdout, "bye\n");
        assert_eq!(value_of(&mut session, "'x' in globals()"), false.into());
    });
}

#[test]
fn output_is_both_streamed_and_kept() {
    in_each_mode(|pool| {
        let (mut out, mut err) = (String::new(), String::new());
        let script = Script::new("import os; print('é', end=''); os.write(2, b'oh'); print(1)")
            .on_output(|stream, text| match stream {
                Stream::Stdout => out += text,
                Stream::Stderr => err += text,
            });
        let outcome = open(pool, []).run(script).unwrap();
        assert_eq!((&*out, &*err), ("é1\n", "oh"));
        assert_eq!((outcome.stdout, outcome.stderr), (out, err));
    });
}

#[test]
fn a_session_goes_on_after_on_output_panics() {
    in_each_mode(|pool| {
        let mut session = open(pool, []);
        let script = Script::new("import time; print('a'); time.sleep(30)")
            .on_output(|_, _| panic!("the host's own bug"));
        assert!(panic::catch_unwind(AssertUnwindSafe(|| session.run(script))).is_err());
        let outcome = run(&mut session, "print('b')");
        assert_eq!(outcome.stdout, "b\n");
    });
}
