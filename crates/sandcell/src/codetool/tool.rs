//! The code tool of a Rust host.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use sandcell_protocol::DEFAULT_MAX_CHARS;

use super::catalogue::DEFAULT_MATCHES;
use super::{Catalogue, ContextParts, NAME, ResultShapes, Skills, check_max_chars, check_receiver};
use super::{clean_code, clean_reply, conversation_context, installed_packages, previews, schema};
use crate::session::{Verification, specs};
use crate::{Arguments, Outcome, Pool, Result, Rollback, Script, Session};
use crate::{SessionOptions, SessionSpec, Snapshot, Tool, ToolError, ToolStyle, Value};

type Verify = dyn FnMut(&Outcome) -> Result<(), String> + Send;
type OnResult = dyn FnMut(&Outcome) + Send;

/// The options of a [`CodeTool`].
#[must_use]
pub struct CodeToolBuilder {
    session: SessionOptions,
    verify: Option<Box<Verify>>,
    verifier: &'static str,
    on_result: Option<Box<OnResult>>,
    max_chars: usize,
    replies: bool,
    previews: bool,
    skills: Vec<PathBuf>,
}

impl CodeToolBuilder {
    /// Changes the session's options, such as its tools and policy. They start with tools that
    /// are awaited, the type check, and rollback after a crash.
    pub fn session(self, change: impl FnOnce(SessionOptions) -> SessionOptions) -> Self {
        Self { session: change(self.session), ..self }
    }

    /// Sees each successful run that has files, proposals or a reply, and may reject it with a
    /// reason for the model.
    pub fn verify(
        self,
        verify: impl FnMut(&Outcome) -> Result<(), String> + Send + 'static,
    ) -> Self {
        Self {
            verifier: std::any::type_name_of_val(&verify),
            verify: Some(Box::new(verify)),
            ..self
        }
    }

    /// Receives the outcome of every call, with its files and proposals.
    pub fn on_result(self, on_result: impl FnMut(&Outcome) + Send + 'static) -> Self {
        Self { on_result: Some(Box::new(on_result)), ..self }
    }

    /// Bounds the text that a call gives for the model: 8,000 characters by default, at least 200.
    pub fn max_chars(self, max_chars: usize) -> Self {
        Self { max_chars, ..self }
    }

    /// Tells the model that a call may carry its drafted answer. Pass that to [`Script::reply`].
    pub fn replies(self, replies: bool) -> Self {
        Self { replies, ..self }
    }

    /// With `false`, the context has nothing of what mounted files and documents hold.
    pub fn previews(self, previews: bool) -> Self {
        Self { previews, ..self }
    }

    /// Adds folders that scripts may read and import. Each is an Agent Skill, holds several, or
    /// holds plain Python modules.
    pub fn skills(mut self, folders: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.skills.extend(folders.into_iter().map(Into::into));
        self
    }

    /// Opens the tool's session.
    pub fn open(mut self, pool: &Pool) -> Result<CodeTool> {
        check_max_chars(self.max_chars.try_into().unwrap_or(i64::MAX))?;
        self.session.setup.spec.max_chars = Some(self.max_chars);
        let setup = &self.session.setup;
        let has_receiver = setup.store.is_some() || self.on_result.is_some();
        check_receiver(&setup.policy, has_receiver, "give the session a store, or set on_result")?;
        // Sorted, so that neither an alias nor the description depends on the tools' order.
        self.session.tools.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
        let style = setup.spec.tool_style;
        let catalogue = Arc::new(Catalogue::new(specs(&self.session.tools, style), Vec::new())?);
        let packages = installed_packages(pool, &mut || true)?;
        let description =
            catalogue.description(style, packages, self.replies, &setup.spec.documents);
        let skills = Skills::load(&self.skills)?;
        let shapes = ResultShapes::new(setup.store.clone().map(Into::into), self.max_chars);
        let session = self.session.clone().policy(&skills.mounted_in(&setup.policy)?).open(pool)?;
        session.engine.tell_shapes(&shapes);
        Ok(CodeTool {
            session,
            pool: pool.clone(),
            options: self,
            catalogue,
            description,
            skills,
            shapes,
        })
    }
}

impl fmt::Debug for CodeToolBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("CodeToolBuilder")
            .field("session", &self.session)
            .finish_non_exhaustive()
    }
}

/// The one tool that an agent gets: a session, and the words that teach a model to use it.
///
/// Offer a model its [`name`](Self::name), [`description`](Self::description) and
/// [`schema`](Self::schema), put its [`context`](Self::context) in the conversation, and pass each
/// script that the model writes to [`call`](Self::call).
#[derive(Debug)]
pub struct CodeTool {
    session: Session,
    pool: Pool,
    options: CodeToolBuilder,
    catalogue: Arc<Catalogue>,
    description: String,
    skills: Skills,
    shapes: ResultShapes,
}

impl CodeTool {
    /// Starts with the default options.
    pub fn builder() -> CodeToolBuilder {
        let spec = SessionSpec::default().tool_style(ToolStyle::Async).type_check(true);
        CodeToolBuilder {
            session: SessionOptions::new().spec(spec.rollback(Rollback::Crash)),
            verify: None,
            verifier: "",
            on_result: None,
            max_chars: DEFAULT_MAX_CHARS,
            replies: false,
            previews: true,
            skills: Vec::new(),
        }
    }

    /// The name to offer it under.
    pub fn name(&self) -> &'static str {
        NAME
    }

    /// The JSON Schema of its arguments, which also fits OpenAI's strict mode.
    pub fn schema(&self) -> serde_json::Value {
        schema(self.options.replies)
    }

    /// Instructions, the installed packages, and the tools' stubs. It does not depend on the
    /// policy or on the tools' order, so a prompt cache keeps working.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// What is particular to this session: its skills, mounts, network, rules, limits and
    /// documents, and the shapes of results that earlier sessions have stored. It waits for a cell
    /// to preview the mounted files that are new to the pool.
    pub fn context(&self) -> String {
        let SessionOptions { setup, approver, .. } = &self.options.session;
        let (policy, engine) = (&setup.policy, &self.session.engine);
        let (pool, has_previews) = (&self.pool, self.options.previews);
        let previews = has_previews.then(|| previews(pool, policy, Some(&mut || true)).text);
        let conversation =
            conversation_context(pool, policy, engine, has_previews, Some(&mut || true));
        let totals = self.catalogue.totals_left(policy, engine.budget(), true);
        self.catalogue.context(ContextParts {
            policy,
            has_approver: approver.is_some(),
            documents: engine.documents(),
            skills: &self.skills,
            shapes: &self.shapes,
            max_chars: self.options.max_chars,
            previews: previews.as_deref(),
            conversation: &conversation.text,
            totals: &totals.unwrap_or_default(),
        })
    }

    /// Runs a model's script. Gives its outcome, and the text for the model, which tells of a
    /// failure too.
    pub fn call<'a>(&mut self, script: impl Into<Script<'a>>) -> Result<(Outcome, String)> {
        let script = script.into();
        let code = clean_code(script.code);
        let mut script = Script { code: &code, ..script }.tools(self.helpers());
        script.reply = script.reply.filter(|reply| clean_reply(reply).is_some());
        if let Some(verify) = &mut self.options.verify {
            // A script's own check comes first, and is asked whatever the run would release.
            let own = script.verify.take();
            let when = if own.is_some() { Verification::Always } else { Verification::IfReleasing };
            script =
                script.verify(|it| own.map_or(Ok(()), |own| own(it)).and_then(|()| verify(it)));
            (script.verification, script.verifier) = (when, self.options.verifier);
        }
        let outcome = self.session.run(script)?;
        let text = outcome.text(self.options.max_chars);
        if let Some(on_result) = &mut self.options.on_result {
            on_result(&outcome);
        }
        Ok((outcome, text))
    }

    /// As [`Session::add_file`]. The context then tells of the file.
    pub fn add_file(&mut self, name: &str, content: &[u8]) -> Result<()> {
        self.session.add_file(name, content)
    }

    /// As [`Session::snapshot`].
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        self.session.snapshot()
    }

    /// The tools by which a script searches a catalogue that is too large to list.
    fn helpers(&self) -> Vec<Tool> {
        let helper = |(spec, function): (&_, fn(&Catalogue, &Arguments) -> _)| {
            let catalogue = self.catalogue.clone();
            Tool::from_spec(Clone::clone(spec), move |arguments| function(&catalogue, arguments))
        };
        self.catalogue.helpers().iter().zip([search, describe]).map(helper).collect()
    }
}

fn search(catalogue: &Catalogue, arguments: &Arguments) -> Result<Value, ToolError> {
    let query = arguments.get(0, "query").and_then(Value::as_str);
    let limit = arguments.get(1, "limit").map_or(Some(DEFAULT_MATCHES as i64), Value::as_i64);
    let (Some(query), Some(limit)) = (query, limit) else {
        return Err(ToolError::new("TypeError", "it takes (query: str, limit: int = ...)"));
    };
    let found = catalogue.search(query, limit.try_into().unwrap_or(0)).into_iter();
    let entries =
        found.map(|it| [("name", Value::Str(it.name)), ("summary", Value::Str(it.summary))]);
    Ok(Value::List(entries.map(Value::from_iter).collect()))
}

fn describe(catalogue: &Catalogue, arguments: &Arguments) -> Result<Value, ToolError> {
    let names = match arguments.get(0, "names") {
        Some(Value::Str(name)) => Some(vec![name.clone()]),
        Some(Value::List(names) | Value::Tuple(names) | Value::Set(names)) => {
            names.iter().map(|it| it.as_str().map(str::to_owned)).collect()
        }
        _ => None,
    };
    let names = names.ok_or(ToolError::new("TypeError", "it takes (names: list[str] | str)"))?;
    let stubs = catalogue.describe(&names);
    stubs.map(Value::Str).map_err(|why| ToolError::new("ValueError", why.to_string()))
}
