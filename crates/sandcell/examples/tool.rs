//! Serves a tool from Rust to a script in a cell.
//!
//! ```text
//! PATH="$PWD/.venv/bin:$PATH" cargo run -p sandcell --example tool
//! ```

use std::error::Error;

use sandcell::{Arguments, Limit, Policy, Pool, Script, Tool, ToolError, Value};

const STOCK: [(&str, i64); 3] = [("bolt", 120), ("nut", 8), ("washer", 40)];

const SCRIPT: &str = r#"
short = {}
for part, wanted in order.items():
    try:
        if (left := in_stock(part)) < wanted:
            short[part] = wanted - left
    except LookupError as error:
        print(error)
short
"#;

fn in_stock(arguments: &Arguments) -> Result<Value, ToolError> {
    let part = arguments.get(0, "part").and_then(Value::as_str);
    let part = part.ok_or_else(|| ToolError::new("TypeError", "part must be a str"))?;
    match STOCK.iter().find(|(name, _)| *name == part) {
        Some((_, count)) => Ok(Value::from(*count)),
        None => Err(ToolError::new("LookupError", format!("no such part: {part}"))),
    }
}

/// What a model would read of the run.
pub(crate) fn check_order(pool: &Pool) -> Result<String, Box<dyn Error>> {
    let policy = Policy::builder().limit(Limit::Seconds, 30).limit(Limit::Calls, 100).build()?;
    let mut session = pool.session(&policy, [Tool::new("in_stock", in_stock)])?;
    let order = Value::from_iter([("bolt", 100), ("nut", 20), ("rivet", 5)]);
    let outcome = session.run(Script::new(SCRIPT).input("order", order))?;
    match outcome.failure {
        Some(failure) => Err(failure.into()),
        None => Ok(outcome.text(2000)),
    }
}

pub(crate) fn main() -> Result<(), Box<dyn Error>> {
    println!("{}", check_order(&Pool::builder().start()?)?);
    Ok(())
}
