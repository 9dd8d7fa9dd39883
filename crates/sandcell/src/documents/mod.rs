//! Word documents that scripts read and prepare edits to, and that only a reviewer can change.
//!
//! A cell never gets a file or its path. It reads a snapshot of the text through the tool
//! `documents.read`, and sends its edits to `documents.edit`. The host checks those against the
//! file, and stages them as one [`Proposal`](crate::Proposal). Approval checks them again, and
//! saves every document or none.

mod account;
mod document;
mod files;
mod history;
mod locking;
mod outline;
mod pieces;
mod plan;
mod review;
mod saving;
mod signing;
mod update;

use std::collections::{BTreeMap, BTreeSet};

use sandcell_store::{Content, Staged, Store};
use serde::{Deserialize, Serialize};

pub(crate) use account::Account;
pub use document::Document;
use document::Reading;
pub(crate) use plan::Plan;
pub use review::{Change, Edit, Redline};
pub use saving::PendingSave;
pub(crate) use update::Update;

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
            if let Some(other) = destinations.insert(document.key(), name) {
                let why = match document.is_bytes() {
                    true => "are one Document; make one for each",
                    false => "would be saved as one file; give one a save_as",
                };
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

    /// The documents as the scripts of a session with this store and conversation read them. Bytes
    /// have no file, so it is the store that knows what approvals have made of them.
    pub fn attached(
        mut self,
        store: Option<&crate::Store>,
        conversation: Option<&str>,
    ) -> Result<Self> {
        self.attach(store.map(|it| &it.0), conversation).map(|()| self)
    }

    pub(crate) fn attach(
        &mut self,
        store: Option<&Store>,
        conversation: Option<&str>,
    ) -> Result<()> {
        for (name, document) in &mut self.0 {
            if document.is_bytes() && store.is_some_and(|it| !it.keeps_payloads()) {
                return Err(Error::Usage(format!(
                    "the document {name} is given as bytes, which its proposals would put in a \
                     store that has payloads=False; give it as a path, or use another store"
                )));
            }
            document.attach(store, conversation.map(|it| sandcell_store::document_in(it, name)));
        }
        Ok(())
    }

    /// The store that it is attached to.
    pub(crate) fn store(&self) -> Option<&Store> {
        self.0.values().find_map(Document::store)
    }

    /// The name of each file, with the one that scripts read by it now. It may block.
    pub(crate) fn paths(&self) -> impl Iterator<Item = (String, std::path::PathBuf)> {
        let files = self.0.iter().filter(|(_, document)| !document.is_bytes());
        files.map(|(name, document)| (name.clone(), document.current_path().clone()))
    }

    /// The name of each document given as bytes, with what scripts read by it now unless that
    /// cannot be had. It may block.
    pub(crate) fn contents(&self) -> impl Iterator<Item = (String, Option<Content>)> {
        let given = self.0.iter().filter(|(_, document)| document.is_bytes());
        given.map(|(name, document)| (name.clone(), document.current_bytes().ok().flatten()))
    }

    /// The bytes that these proposals edit, each after its proposal's id, for a store to keep.
    pub(crate) fn edited_bytes<'a>(&self, staged: &'a [Staged]) -> Result<Vec<(&'a str, Content)>> {
        let mut found = Vec::new();
        let has_bytes = self.0.values().any(Document::is_bytes);
        for staged in staged.iter().filter(|it| has_bytes && it.schema == Self::FINGERPRINT) {
            let arguments = Value::decode(&staged.arguments, u64::MAX).unwrap_or_default();
            for Plan { name, sha256, .. } in Plan::all_in(&arguments).unwrap_or_default() {
                if let Some(document) = self.0.get(&name).filter(|it| it.is_bytes()) {
                    let content = document.history().content(&sha256)?;
                    found.extend(content.map(|content| (staged.id.as_str(), (sha256, content))));
                }
            }
        }
        Ok(found)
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
