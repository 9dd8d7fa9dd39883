//! The code tool: what a model is told, and what becomes of its scripts.

use std::sync::mpsc;

use sandcell::{CodeTool, CodeToolBuilder, Error, Mode, Policy, Pool, Rule, Script, State};
use sandcell::{Tool, Value};
use serde_json::json;

fn pool() -> Pool {
    Pool::builder().start().expect("the pool starts")
}

fn stock(name: &str) -> Tool {
    let text = json!({"type": "string"});
    Tool::new(name, |_| Ok(Value::from_iter([("count", Value::Int(7))])))
        .description("Counts a part.")
        .input_schema(json!({"properties": {"site": text, "part": text}, "required": ["part"]}))
        .output_schema(json!({
            "type": "object",
            "properties": {"count": {"type": "integer"}},
            "required": ["count"],
            "additionalProperties": false,
        }))
}

fn with_tools(tools: impl IntoIterator<Item = Tool>) -> CodeToolBuilder {
    CodeTool::builder().session(|it| it.tools(tools))
}

#[test]
fn a_model_is_told_of_the_tools_and_the_rules() {
    let policy = Policy::builder().rule("ping", Rule::new(Mode::Deny)).build().unwrap();
    let ping = Tool::new("ping", |_| Ok(Value::None)).parameters(["host"]);
    let builder = with_tools([stock("stock"), ping]).session(|it| it.policy(&policy));
    let tool = builder.replies(true).open(&pool()).unwrap();
    assert_eq!((tool.name(), &tool.schema()["required"]), ("run_code", &json!(["code", "reply"])));
    let stubs = r#"
async def ping(host=..., *args, **kwargs) -> Any: ...

class StockResult(TypedDict):
    count: int

async def stock(part: str, site: str = ...) -> StockResult:
    """Counts a part."""
```"#;
    assert!(tool.description().ends_with(stubs), "{}", tool.description());
    assert!(tool.description().contains(" pandas, "));
    assert!(tool.context().starts_with("Scripts have no network.\nNot allowed: ping.\n"));
}

#[test]
fn a_script_is_cleaned_checked_and_rolled_back_after_a_crash() {
    let mut tool = with_tools([stock("stock")]).open(&pool()).unwrap();
    let (_, text) = tool.call("```python\n  n = (await stock('nut'))['count']\n  n\n```").unwrap();
    assert_eq!(text, "Value:\n7");
    let (outcome, text) = tool.call("(await stock('nut'))['cuont']").unwrap();
    assert!(outcome.calls.is_empty() && text.contains("Did you mean 'count'?"), "{text}");
    let (outcome, _) = tool.call("import os\nn = 0\nos.abort()").unwrap();
    assert_eq!(outcome.state, State::RolledBack);
    assert_eq!(tool.call("n").unwrap().0.value(), Value::Int(7));
}

#[test]
fn only_a_run_with_something_to_release_is_verified() {
    let builder = CodeTool::builder().verify(|_| Err("not yet".into()));
    let mut tool = builder.open(&pool()).unwrap();
    assert!(tool.call(Script::new("1").reply(" ")).unwrap().0.failure.is_none());
    let writes = Script::new("open('out/a.txt', 'w').close()");
    for script in [Script::new("1").reply("Done."), writes] {
        let (outcome, text) = tool.call(script).unwrap();
        assert!(text.contains("not yet"), "{text}");
        assert!(outcome.reply.is_none() && outcome.files.is_empty());
    }
    let (_, text) = tool.call(Script::new("1").verify(|_| Err("nor this".into()))).unwrap();
    assert!(text.contains("nor this"), "{text}");
}

#[test]
fn staged_calls_need_a_receiver() {
    let policy = Policy::builder().rule("stock", Rule::new(Mode::Stage)).build().unwrap();
    let (pool, (sender, received)) = (pool(), mpsc::channel());
    let staging = || with_tools([stock("stock")]).session(|it| it.policy(&policy));
    let refusal = staging().open(&pool).unwrap_err();
    assert!(matches!(refusal, Error::Usage(why) if why.contains("nobody would receive")));
    let builder = staging().on_result(move |it| sender.send(it.proposals().len()).unwrap());
    let (outcome, _) = builder.open(&pool).unwrap().call("(await stock('a'))['status']").unwrap();
    assert_eq!((outcome.value(), received.try_recv()), ("staged".into(), Ok(1)));
}

#[test]
fn a_script_searches_a_catalogue_that_is_too_large_to_list() {
    let tools = (0..101).map(|n| stock(&format!("parts.n{n}"))).chain([stock("bolts.count")]);
    let mut tool = with_tools(tools).open(&pool()).unwrap();
    assert!(tool.description().contains("Groups: bolts (1), parts (101)."));
    let script = "[found] = await search_tools('bolts', limit=1)\n\
                  print(found['summary'], await describe_tools([found['name']]))\n\
                  (await bolts_count('m3'))['count']";
    let (outcome, text) = tool.call(script).unwrap();
    assert_eq!(outcome.value(), Value::Int(7), "{text}");
    assert!(text.contains("Counts a part. #") && text.contains("async def bolts_count(part: str"));
}

#[test]
fn a_script_imports_a_skill() {
    let folder = tempfile::tempdir().unwrap();
    let skill = folder.path().join("sales-tax");
    std::fs::create_dir_all(skill.join("scripts")).unwrap();
    let instructions = "---\nname: sales-tax\ndescription: Works out tax.\n---\n";
    std::fs::write(skill.join("SKILL.md"), instructions).unwrap();
    std::fs::write(skill.join("scripts/tax.py"), "RATE = 25").unwrap();
    let mut tool = CodeTool::builder().skills([folder.path()]).open(&pool()).unwrap();
    assert!(tool.context().contains("- skills/sales-tax/SKILL.md: \"Works out tax.\"\n"));
    let (_, text) = tool.call("from skills.sales_tax.scripts import tax\ntax.RATE").unwrap();
    assert_eq!(text, "Value:\n25");
}

#[test]
fn the_shape_of_an_undeclared_result_is_told_once_and_stored() {
    let (pool, folder) = (pool(), tempfile::tempdir().unwrap());
    let store = sandcell::Store::open(folder.path().join("runs.db")).unwrap();
    let get = Tool::new("get", |_| Ok(Value::from_iter([("count", Value::Int(7))])));
    let open = || with_tools([get.clone()]).session(|it| it.store(&store)).open(&pool).unwrap();
    let (mut tool, shape) = (open(), "get() -> {\"count\": int}");
    let first_context = tool.context();
    assert!(tool.call("x = await get()").unwrap().1.ends_with(shape));
    assert!(!tool.call("x = await get()").unwrap().1.contains(shape));
    assert_eq!(tool.context(), first_context);
    assert!(open().context().ends_with(shape));
}

#[test]
fn a_restored_code_tool_has_the_variables_and_tells_of_the_uploads() {
    let pool = pool();
    let mut tool = CodeTool::builder().open(&pool).unwrap();
    tool.add_file("q3.csv", b"region,sales\nnorth,41\n").unwrap();
    tool.call("sales = int(open('uploads/q3.csv').read()[-3:])").unwrap();
    let snapshot = tool.snapshot().unwrap();
    let mut branch = CodeTool::builder().session(|it| it.restore(&snapshot)).open(&pool).unwrap();
    assert!(branch.context().contains("uploads/q3.csv"), "{}", branch.context());
    assert_eq!(branch.call("sales + 1").unwrap().1, "Value:\n42");
}
