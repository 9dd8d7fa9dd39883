//! Word documents that scripts read and prepare edits to, and that only a reviewer can change.
//!
//! A cell never gets a file or its path. It reads a snapshot of the text through the tool
//! `documents.read`, and sends its edits to `documents.edit`. The host checks those against the
//! file, and stages them as one [`Proposal`](crate::Proposal). Approval checks them again, and
//! saves every document or none.

mod document;
mod locking;
mod outline;
mod plan;
mod review;
mod saving;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use document::Document;
use document::Reading;
pub(crate) use plan::Plan;
pub use review::{Change, Redline};
pub use saving::PendingSave;

use crate::quoting::quoted;
use crate::tools::names::identifier;
use crate::{Arguments, Error, Result, ToolError, Value};

/// A session's documents, by the names of the variables through which scripts reach them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, Document>")]
pub struct DocumentSet(BTreeMap<String, Document>);

impl DocumentSet {
    /// The fingerprint of a proposal that edits documents. A host's tool may take the name
    /// `documents.edit`, but its fingerprint is a hash, and so never this.
    pub const FINGERPRINT: &str = "documents 1";

    /// The name and parameters of each tool through which a cell reaches its documents.
    pub const TOOLS: [(&str, &[&str]); 2] =
        [("documents.read", &["name", "known"]), ("documents.edit", &["documents"])];

    /// Checks that each name can be a variable, and that no two documents are saved as one file.
    pub fn new(documents: BTreeMap<String, Document>) -> Result<Self> {
        let mut destinations = BTreeMap::new();
        for (name, document) in &documents {
            if identifier(name) != *name {
                let why = "a document's name is a variable in scripts";
                return Err(Error::Usage(format!("{why}, so not {}", quoted(name))));
            }
            if let Some(other) = destinations.insert(document.destination(), name) {
                let why = "would be saved as one file; give one a save_as";
                return Err(Error::Usage(format!("{other} and {name} {why}")));
            }
        }
        Ok(Self(documents))
    }

    /// Whether it has no document.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The names, in alphabetical order.
    pub fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    /// Each name, with the file that scripts read by it now. It may block.
    pub(crate) fn paths(&self) -> impl Iterator<Item = (String, std::path::PathBuf)> {
        self.0.iter().map(|(name, document)| (name.clone(), document.current_path().clone()))
    }

    /// Tells a model how scripts read and edit documents.
    pub(crate) fn description(&self) -> &'static str {
        include_str!("description.txt").trim_end()
    }

    /// Gives a model each document or its outline, or without `shows_text`, only its size. It reads
    /// the files, and so may block.
    pub(crate) fn context(&self, shows_text: bool) -> String {
        let outline = |name: &String| match self.current(Some(name)) {
            Ok((_, reading)) if shows_text => {
                outline::outline(name, reading.file.snapshot(), self.0.len())
            }
            Ok((_, reading)) => outline::summary(name, reading.file.snapshot()),
            Err(error) => format!("{}.", error.message),
        };
        self.0.keys().map(outline).collect::<Vec<_>>().join("\n\n")
    }

    /// Serves `documents.read(name, known)`: the file's hash and its snapshot, or `None` if the
    /// cell has the version with the hash `known` already. It reads the file, and so may block.
    pub(crate) fn read(&self, arguments: &Arguments) -> Result<Value, ToolError> {
        let (_, reading) = self.current(arguments.get(0, "name").and_then(Value::as_str))?;
        if arguments.get(1, "known").and_then(Value::as_str) == Some(&reading.sha256) {
            return Ok(Value::None);
        }
        let snapshot = Value::Bytes(reading.file.snapshot().to_bytes());
        Ok(Value::Tuple(vec![reading.sha256.into(), snapshot]))
    }

    /// Checks what a cell sent to `documents.edit(documents)`, and gives the dict of arguments to
    /// stage, with the paths and the redline added. It reads the files, and so may block.
    pub(crate) fn stage(&self, arguments: &Arguments) -> Result<Value, ToolError> {
        let sent = match arguments.get(0, "documents") {
            Some(Value::List(sent)) if !sent.is_empty() => sent,
            _ => return Err(refused("the plan is malformed")),
        };
        let mut names = BTreeSet::new();
        let plans = sent.iter().map(|sent| {
            let [name, sha256, edits] = plan::fields(sent, ["name", "sha256", "edits"])
                .ok_or_else(|| refused("the plan is malformed"))?;
            let (document, reading) = self.current(name.as_str())?;
            let name = name.as_str().unwrap_or_default();
            if !names.insert(name) {
                return Err(refused("the plan names a document twice"));
            }
            if sha256.as_str() != Some(&reading.sha256) {
                return Err(refused(format!("{name} changed while the script ran; run it again")));
            }
            Plan::new(name, document, reading, edits).map(Value::from).map_err(refused)
        });
        Ok(Value::from_iter([("documents", plans.collect::<Result<Vec<_>, _>>()?)]))
    }

    /// The named document as it is now. The error names no path, since a cell sees it.
    fn current(&self, name: Option<&str>) -> Result<(&Document, Reading), ToolError> {
        let Some((name, document)) = name.and_then(|name| self.0.get_key_value(name)) else {
            let names = self.names().join("`, `");
            return Err(refused(format!("the documents are `{names}`, and no other")));
        };
        let reading = document.current().map_err(|why| {
            ToolError::new("OSError", format!("The document {name} cannot be read now: {why}"))
        })?;
        Ok((document, reading))
    }
}

impl TryFrom<BTreeMap<String, Document>> for DocumentSet {
    type Error = Error;

    fn try_from(documents: BTreeMap<String, Document>) -> Result<Self> {
        Self::new(documents)
    }
}

fn refused(why: impl Into<String>) -> ToolError {
    ToolError::new("EditRefused", why)
}
