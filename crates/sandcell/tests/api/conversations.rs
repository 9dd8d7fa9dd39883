//! Snapshots, conversations and pauses.

use sandcell::{
    FailureKind, Mode, Policy, Pool, Rule, Script, SessionOptions, SessionSpec, Snapshot, Store,
    Tool, Value,
};

use crate::{kind, open, run, value_of};

#[test]
fn a_snapshots_bytes_restore_the_variables_and_the_uploads() -> sandcell::Result<()> {
    let pool = Pool::builder().start()?;
    let mut session = open(&pool, []);
    session.add_file("n.txt", b"40")?;
    run(&mut session, "n = 2\nrows = (it for it in ())");
    let snapshot = Snapshot::from_bytes(session.snapshot()?.to_bytes()?)?;
    assert_eq!(snapshot.skipped()[0].name, "rows");

    let mut restored = SessionOptions::new().restore(&snapshot).open(&pool)?;
    assert_eq!(value_of(&mut restored, "n + int(open('uploads/n.txt').read())"), Value::Int(42));
    Ok(())
}

#[test]
fn a_paused_run_of_a_conversation_goes_on_in_another_pool() -> sandcell::Result<()> {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let store = Store::open(folder.path().join("runs.db"))?;
    let options = SessionOptions::new()
        .spec(SessionSpec::default().conversation("chat"))
        .store(&store)
        .policy(&Policy::builder().rule("refund", Rule::new(Mode::Ask)).build()?)
        .tools([Tool::new("refund", |_| Ok(2.into())).parameters(["cents"])]);

    let mut first = options.clone().approver_or_later(|_| None).open(&Pool::builder().start()?)?;
    run(&mut first, "n = 40");
    assert_eq!(kind(&run(&mut first, "n + refund(900)")), &FailureKind::Paused);
    first.close()?;

    let mut second = options.open(&Pool::builder().start()?)?;
    let question = second.questions().remove(0);
    assert_eq!(question.arguments, Value::from_iter([("cents", 900)]));
    let answers = [(question.id.expect("a question has an id"), true)];
    assert_eq!(second.resume(&answers, "finance", Script::new(""))?.value(), Value::Int(42));
    assert_eq!(store.conversations()?[0].name, "chat");
    Ok(())
}
