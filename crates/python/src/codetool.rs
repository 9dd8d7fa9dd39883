//! The code tool's words: its catalogue, description, context and schema.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use sandcell::{ToolStyle, codetool};

use crate::documents::DocumentSet;
use crate::engine::Engine;
use crate::error::{detached, interruptibly, raise};
use crate::policy::Policy;
use crate::pool::Pool;
use crate::schema::Json;
use crate::shapes::ResultShapes;
use crate::skills::Skills;
use crate::tools::{Spec, specs};

#[pyfunction]
pub(crate) fn code_tool_schema(replies: bool) -> Json {
    Json(codetool::schema(replies))
}

#[pyfunction]
pub(crate) fn check_max_chars(max_chars: i64) -> PyResult<()> {
    codetool::check_max_chars(max_chars).map_err(raise)
}

#[pyfunction]
pub(crate) fn check_receiver(policy: &Policy, has_receiver: bool) -> PyResult<()> {
    let fix = "give the pool a store=, or pass on_result=";
    codetool::check_receiver(&policy.0, has_receiver, fix).map_err(raise)
}

#[pyfunction]
pub(crate) fn clean_code(code: &str) -> String {
    codetool::clean_code(code)
}

#[pyfunction]
pub(crate) fn clean_reply(reply: &str) -> Option<&str> {
    codetool::clean_reply(reply)
}

#[pyfunction]
pub(crate) fn installed_packages(py: Python<'_>, pool: &Pool) -> PyResult<Vec<String>> {
    interruptibly(py, |keep_waiting| {
        codetool::installed_packages(&pool.0, keep_waiting).map(Vec::from)
    })
}

/// The text of the previews, and whether it is up to date, which without `wait` it may not be.
#[pyfunction]
pub(crate) fn previews(
    py: Python<'_>,
    pool: &Pool,
    policy: &Policy,
    wait: bool,
) -> PyResult<(String, bool)> {
    interruptibly(py, |keep_waiting| {
        let found = codetool::previews(&pool.0, &policy.0, wait.then_some(keep_waiting));
        Ok((found.text, found.is_current))
    })
}

/// As `previews`, for the text about a session's conversation and its uploads.
#[pyfunction]
pub(crate) fn conversation_context(
    py: Python<'_>,
    pool: &Pool,
    policy: &Policy,
    engine: &Engine,
    has_previews: bool,
    wait: bool,
) -> PyResult<(String, bool)> {
    interruptibly(py, |keep_waiting| {
        let (pool, policy, keep_waiting) = (&pool.0, &policy.0, wait.then_some(keep_waiting));
        let found =
            codetool::conversation_context(pool, policy, &engine.0, has_previews, keep_waiting);
        Ok((found.text, found.is_current))
    })
}

#[pyclass(frozen, module = "sandcell._native")]
pub(crate) struct Catalogue(codetool::Catalogue);

#[pymethods]
impl Catalogue {
    #[new]
    fn new(
        py: Python<'_>,
        session: Vec<Spec>,
        run: Vec<Spec>,
        instructions: BTreeMap<String, String>,
    ) -> PyResult<Self> {
        let catalogue = detached(py, || codetool::Catalogue::new(specs(session), specs(run)))?;
        Ok(Self(catalogue.with_instructions(&instructions)))
    }

    fn listing(&self) -> &str {
        self.0.listing()
    }

    fn aliases(&self) -> Vec<&str> {
        self.0.aliases().collect()
    }

    fn helpers(&self) -> Vec<(&str, bool, &str)> {
        self.0.helpers().iter().map(|it| (&*it.name, it.awaitable, &*it.doc)).collect()
    }

    fn short_helpers(&self) -> Vec<(String, String)> {
        self.0.short_helpers().into()
    }

    fn short_description(
        &self,
        py: Python<'_>,
        context: &str,
        session: (PyRef<'_, Policy>, bool, PyRef<'_, DocumentSet>),
        skills: &Skills,
        missing: Vec<String>,
        packages: Vec<String>,
    ) -> PyResult<String> {
        let (policy, has_approver, documents) = session;
        let overview = codetool::Overview {
            context,
            policy: &policy.0,
            has_approver,
            skills: &skills.0,
            documents: &documents.0,
            missing: &missing,
            packages: &packages,
        };
        detached(py, || self.0.short_description(overview))
    }

    fn page_of_rest(
        &self,
        py: Python<'_>,
        description: &str,
        context: &str,
        page: usize,
    ) -> PyResult<String> {
        detached(py, || self.0.page_of_rest(description, context, page))
    }

    fn search(&self, py: Python<'_>, query: &str, limit: usize) -> Vec<(String, String)> {
        let found = py.detach(|| self.0.search(query, limit));
        found.into_iter().map(|it| (it.name, it.summary)).collect()
    }

    fn describe(&self, py: Python<'_>, names: Vec<String>) -> PyResult<String> {
        detached(py, || self.0.describe(&names))
    }

    fn description(
        &self,
        style: &str,
        packages: Vec<String>,
        replies: bool,
        documents: &DocumentSet,
    ) -> String {
        let style = match style {
            "async" => ToolStyle::Async,
            "blocking" => ToolStyle::Blocking,
            _ => ToolStyle::Mirror,
        };
        self.0.description(style, &packages, replies, &documents.0)
    }

    fn totals_left(
        &self,
        py: Python<'_>,
        policy: &Policy,
        budget: &crate::policy::Budget,
        may_wait: bool,
    ) -> Option<String> {
        py.detach(|| self.0.totals_left(&policy.0, &budget.0, may_wait))
    }

    #[expect(clippy::too_many_arguments, reason = "they are the fields of `ContextParts`")]
    fn context(
        &self,
        py: Python<'_>,
        session: (PyRef<'_, Policy>, bool, PyRef<'_, DocumentSet>),
        skills: &Skills,
        shapes: &ResultShapes,
        max_chars: usize,
        previews: Option<&str>,
        conversation: &str,
        totals: &str,
    ) -> String {
        let (policy, has_approver, documents) = session;
        let parts = codetool::ContextParts {
            policy: &policy.0,
            has_approver,
            documents: &documents.0,
            skills: &skills.0,
            shapes: &shapes.0,
            max_chars,
            previews,
            conversation,
            totals,
        };
        py.detach(|| self.0.context(parts))
    }
}
