//! One document's part of a proposal: its check, and the form in which it is stored.

use std::path::{Path, PathBuf};

use sandcell_documents::{Action, Edit, WordFile};

use super::document::{Document, Reading, read, sha256};
use super::review::Change;
use crate::Value;

/// The keys of the stored dict. Other releases read it, so these must not change.
const KEYS: [&str; 8] =
    ["name", "path", "sha256", "save_as", "replaces", "author", "edits", "redline"];
const CHANGE_KEYS: [&str; 3] = ["place", "spans", "comments"];

/// The edits to one document, with all that another process needs to apply them.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(super) name: String,
    /// The file that the script read, and its hash.
    pub(super) path: PathBuf,
    pub(super) sha256: String,
    /// The file to write, and the hash of what is there now, if anything.
    pub(super) save_as: PathBuf,
    pub(super) replaces: Option<String>,
    pub(super) author: String,
    /// The list of edits, as the cell sent it.
    pub(super) edits: Value,
    pub(super) redline: Vec<Change>,
}

impl Plan {
    /// Checks a cell's edits, and adds what only the host knows. The error names no path.
    pub(super) fn new(
        name: &str,
        document: &Document,
        Reading { path, sha256: hash, file }: Reading,
        edits: &Value,
    ) -> Result<Self, String> {
        let (_, redline) = check(name, &file, edits)?;
        let save_as = document.destination().to_owned();
        let replaces = if save_as == path {
            Some(hash.clone())
        } else {
            let unusable = |why| format!("the place where {name} is saved cannot be used: {why}");
            read(&save_as).map_err(unusable)?.as_deref().map(sha256)
        };
        let (name, author, edits) = (name.into(), document.author.clone(), edits.clone());
        Ok(Self { name, path, sha256: hash, save_as, replaces, author, edits, redline })
    }

    /// The plans in a proposal's arguments, or `None` if those have another form.
    pub(crate) fn all_in(arguments: &Value) -> Option<Vec<Self>> {
        arguments.get("documents")?.as_slice()?.iter().map(Self::from_value).collect()
    }

    fn from_value(value: &Value) -> Option<Self> {
        let [name, path, sha256, save_as, replaces, author, edits, redline] = fields(value, KEYS)?;
        let change = |value| {
            let [place, spans, comments] = fields(value, CHANGE_KEYS)?;
            Some(Change { place: text(place)?, spans: pairs(spans)?, comments: pairs(comments)? })
        };
        Some(Self {
            name: text(name)?,
            path: path_from(path)?,
            sha256: text(sha256)?,
            save_as: path_from(save_as)?,
            replaces: optional(replaces, text)?,
            author: text(author)?,
            edits: edits.clone(),
            redline: redline.as_slice()?.iter().map(change).collect::<Option<_>>()?,
        })
    }
}

impl From<Plan> for Value {
    fn from(plan: Plan) -> Self {
        let pairs = |pairs: Vec<(String, String)>| {
            Self::List(
                pairs.into_iter().map(|(a, b)| Self::Tuple(vec![a.into(), b.into()])).collect(),
            )
        };
        let change = |it: Change| {
            let values = [it.place.into(), pairs(it.spans), pairs(it.comments)];
            CHANGE_KEYS.into_iter().zip(values).collect()
        };
        let values = [
            plan.name.into(),
            path_value(&plan.path),
            plan.sha256.into(),
            path_value(&plan.save_as),
            plan.replaces.into(),
            plan.author.into(),
            plan.edits,
            Self::List(plan.redline.into_iter().map(change).collect()),
        ];
        KEYS.into_iter().zip(values).collect()
    }
}

/// Checks that all of `edits`, which may be any value, can be made, and gives their redline.
pub(super) fn check(
    name: &str,
    file: &WordFile,
    edits: &Value,
) -> Result<(sandcell_documents::Plan, Vec<Change>), String> {
    let malformed = || format!("the plan for {name} is malformed");
    let edit = |value: &Value| {
        let Value::Dict(entries) = value else { return None };
        let is_optional = |key: &Value| matches!(key.as_str(), Some("pieces" | "with_previous"));
        let required =
            &Value::Dict(entries.iter().filter(|it| !is_optional(&it.0)).cloned().collect());
        let pieces = value.get("pieces").map_or(Some(Vec::new()), pairs)?;
        let with_previous = value.get("with_previous") == Some(&Value::Bool(true));
        let keys = ["action", "paragraph", "start", "expected", "text", "like"];
        let [action, paragraph, start, expected, new, like] = fields(required, keys)?;
        let start = optional(start, |it| it.as_i64()?.try_into().ok())?;
        let (paragraph, expected, like) =
            (text(paragraph)?, text(expected)?, optional(like, text)?);
        let (action, text) = (Action::named(action.as_str()?), text(new)?);
        Some(action.map(|action| Edit {
            action,
            paragraph,
            start,
            expected,
            text,
            like,
            pieces,
            with_previous,
        }))
    };
    let edits: Vec<_> = match edits {
        Value::List(edits) if !edits.is_empty() => edits.iter().map(edit).collect(),
        _ => None::<Vec<_>>,
    }
    .ok_or_else(malformed)?;
    let mut plan = sandcell_documents::Plan::new(file.snapshot().clone());
    let edits = edits.into_iter().collect::<Result<Vec<_>, _>>();
    edits.and_then(|edits| plan.add(&edits)).map_err(|why| format!("{name}: {why}"))?;

    let change = |it: sandcell_documents::Redline| Change {
        place: it.place,
        spans: it.spans.into_iter().map(|(marking, text)| (marking.to_string(), text)).collect(),
        comments: it.comments,
    };
    let redline = plan.redline().into_iter().map(change).collect();
    Ok((plan, redline))
}

/// The values of a dict that has these keys and no others.
pub(super) fn fields<'a, const N: usize>(
    dict: &'a Value,
    keys: [&str; N],
) -> Option<[&'a Value; N]> {
    let is_whole = matches!(dict, Value::Dict(entries) if entries.len() == N);
    let values = keys.iter().map_while(|key| dict.get(key).filter(|_| is_whole));
    values.collect::<Vec<_>>().try_into().ok()
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(Into::into)
}

/// Reads a value that may be Python's `None`. The outer `None` means that it has another type.
fn optional<T>(value: &Value, read: impl Fn(&Value) -> Option<T>) -> Option<Option<T>> {
    if *value == Value::None { Some(None) } else { read(value).map(Some) }
}

fn pairs(list: &Value) -> Option<Vec<(String, String)>> {
    let pair = |pair: &Value| match pair.as_slice()? {
        [first, second] => text(first).zip(text(second)),
        _ => None,
    };
    list.as_slice()?.iter().map(pair).collect()
}

/// A path as text, or as bytes if it is not valid Unicode.
pub(super) fn path_value(path: &Path) -> Value {
    path.to_str()
        .map_or_else(|| Value::Bytes(path.as_os_str().as_encoded_bytes().into()), Into::into)
}

fn path_from(value: &Value) -> Option<PathBuf> {
    match value {
        #[cfg(unix)]
        Value::Bytes(bytes) => {
            Some(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into())
        }
        _ => value.as_str().map(Into::into),
    }
}
