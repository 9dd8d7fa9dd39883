//! A session's options that are plain data. A new one is declared here, and nowhere else in Rust.

use serde::{Deserialize, Serialize};

use crate::DocumentSet;

/// What kind of session to open. It holds no function, secret or connection, so it can be stored.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct SessionSpec {
    /// Which tools scripts await.
    pub tool_style: ToolStyle,
    /// Whether a script with a certain mistake is refused before any of it runs.
    pub type_check: bool,
    /// When the variables go back to how they were at the start of a run, if ever.
    pub rollback: Option<Rollback>,
    /// Word documents, which scripts read and propose edits to.
    pub documents: DocumentSet,
    /// The name of the conversation that it begins or goes on with.
    pub conversation: Option<String>,
    /// A code tool's limit on the text of a run, to which scripts fit the tables that they print.
    pub(crate) max_chars: Option<usize>,
}

impl SessionSpec {
    /// Sets which tools scripts await.
    pub fn tool_style(self, tool_style: ToolStyle) -> Self {
        Self { tool_style, ..self }
    }

    /// Sets whether scripts are type-checked.
    pub fn type_check(self, type_check: bool) -> Self {
        Self { type_check, ..self }
    }

    /// Sets when the variables are rolled back.
    pub fn rollback(self, rollback: impl Into<Option<Rollback>>) -> Self {
        Self { rollback: rollback.into(), ..self }
    }

    /// Begins the conversation of this name in the session's store, or goes on from its last save.
    pub fn conversation(self, name: impl Into<String>) -> Self {
        Self { conversation: Some(name.into()), ..self }
    }

    /// Sets the documents.
    pub fn documents(self, documents: DocumentSet) -> Self {
        Self { documents, ..self }
    }
}

/// Which tools scripts await.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ToolStyle {
    /// Those that the host made awaitable.
    #[default]
    Mirror,
    /// All of them.
    Async,
    /// None of them.
    Blocking,
}

/// When a session's variables go back to how they were at the start of a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Rollback {
    /// When the cell died, or had to be killed.
    Crash,
    /// After any run that failed or was rejected.
    Error,
}
