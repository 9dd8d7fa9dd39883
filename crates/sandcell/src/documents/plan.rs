//! One document's part of a proposal: its check, and the form in which it is stored.

use std::path::{Path, PathBuf};

use sandcell_documents::{Action, Edit, WordFile};

use super::document::{Document, Reading};
use super::files::read;
use super::pieces::Piece;
use super::review::Change;
use crate::Value;
use crate::sources::sha256;

/// The keys of the stored dict. Other releases read it, so these must not change.
const KEYS: [&str; 8] =
    ["name", "path", "sha256", "save_as", "replaces", "author", "edits", "redline"];
/// The first release stored neither of these.
const PIECES: &str = "review";
const KEY: &str = "history";
pub(super) const CHANGE_KEYS: [&str; 3] = ["place", "spans", "comments"];

/// The edits to one document, with all that another process needs to apply them.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) name: String,
    /// The file that the script read, and its hash.
    /// For a document given as bytes, both paths are its name.
    pub(super) path: PathBuf,
    pub(super) sha256: String,
    /// The file to write, and the hash of what is there now, if anything.
    pub(super) save_as: PathBuf,
    pub(super) replaces: Option<String>,
    pub(super) author: String,
    /// The list of edits, as the cell sent it.
    pub(super) edits: Value,
    /// The changes by paragraph, if those tell all that the pieces do. Otherwise it is empty.
    pub(super) redline: Vec<Change>,
    /// A plan of the first release has none. It is one edit, to the file as that release read it.
    pub(crate) pieces: Option<Vec<Piece>>,
    /// For a document given as bytes, what its history is filed under.
    pub(crate) key: Option<String>,
}

impl Plan {
    /// Checks a cell's edits, and adds what only the host knows. The error names no path.
    pub(super) fn new(
        name: &str,
        document: &Document,
        Reading { path, sha256: hash, file }: Reading,
        edits: &Value,
    ) -> Result<Self, String> {
        let checked = check(name, &file, edits)?;
        let pieces = Piece::all_of(&checked);
        let is_plain = pieces.iter().all(|piece| piece.is_plain(&checked));
        let redline = if is_plain { by_paragraph(&checked) } else { Vec::new() };
        let (pieces, key) = (Some(pieces), document.is_bytes().then(|| document.key()));
        let save_as = document.destination().to_owned();
        let replaces = if save_as == path {
            Some(hash.clone())
        } else {
            let unusable = |why| format!("the place where {name} is saved cannot be used: {why}");
            read(&save_as).map_err(unusable)?.as_deref().map(sha256)
        };
        let (name, author, edits) = (name.into(), document.author.clone(), edits.clone());
        Ok(Self {
            name,
            path,
            sha256: hash,
            save_as,
            replaces,
            author,
            edits,
            redline,
            pieces,
            key,
        })
    }

    /// The pieces with these indexes as a plan for `file`, which is the one that the script read,
    /// if the edits still do what the person was shown.
    pub(super) fn checked_again(
        &self,
        file: &WordFile,
        chosen: &[usize],
    ) -> Result<sandcell_documents::Plan, String> {
        let (name, checked) = (&self.name, check(&self.name, file, &self.edits)?);
        let differs = || format!("the edits to {name} no longer give the redline that was shown");
        let Some(shown) = &self.pieces else {
            return if by_paragraph(&checked) == self.redline {
                Ok(checked)
            } else {
                Err(differs())
            };
        };
        let pieces = Piece::all_of(&checked);
        if pieces.len() != shown.len()
            || !pieces.iter().zip(shown).all(|(a, b)| a.does_the_same_as(b))
        {
            return Err(differs());
        }
        if chosen.len() == pieces.len() {
            return Ok(checked);
        }
        let edits: Vec<_> =
            chosen.iter().flat_map(|index| &pieces[*index].edits).copied().collect();
        checked.only(&edits).map_err(|why| format!("{name}: {why}"))
    }

    /// The plans in a proposal's arguments, or `None` if those have another form.
    pub(crate) fn all_in(arguments: &Value) -> Option<Vec<Self>> {
        arguments.get("documents")?.as_slice()?.iter().map(Self::from_value).collect()
    }

    fn from_value(value: &Value) -> Option<Self> {
        let [name, path, sha256, save_as, replaces, author, edits, redline] = values(value, KEYS)?;
        let pieces = |list: &Value| list.as_slice()?.iter().map(Piece::from_value).collect();
        let added = |key| value.get(key).unwrap_or(&Value::None);
        Some(Self {
            name: text(name)?,
            path: path_from(path)?,
            sha256: text(sha256)?,
            save_as: path_from(save_as)?,
            replaces: optional(replaces, text)?,
            author: text(author)?,
            edits: edits.clone(),
            redline: redline.as_slice()?.iter().map(change_from).collect::<Option<_>>()?,
            pieces: optional(added(PIECES), pieces)?,
            key: optional(added(KEY), text)?,
        })
    }
}

impl From<Plan> for Value {
    fn from(plan: Plan) -> Self {
        let change = |it| CHANGE_KEYS.into_iter().zip(change_values(it)).collect();
        let pieces = plan.pieces.map(|all| Self::List(all.into_iter().map(Into::into).collect()));
        let added = [(PIECES, pieces.unwrap_or_default()), (KEY, plan.key.into())];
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
        KEYS.into_iter().zip(values).chain(added).collect()
    }
}

/// Checks that all of `edits`, which may be any value, can be made.
pub(super) fn check(
    name: &str,
    file: &WordFile,
    edits: &Value,
) -> Result<sandcell_documents::Plan, String> {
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
    Ok(plan)
}

fn by_paragraph(plan: &sandcell_documents::Plan) -> Vec<Change> {
    plan.redline().into_iter().map(Change::from).collect()
}

pub(super) fn change_from(value: &Value) -> Option<Change> {
    let [place, spans, comments] = values(value, CHANGE_KEYS)?;
    let (place, spans, comments) = (text(place)?, pairs(spans)?, pairs(comments)?);
    Some(Change { summary: String::new(), place, spans, comments })
}

pub(super) fn change_values(Change { place, spans, comments, .. }: Change) -> [Value; 3] {
    let pair = |(first, second): (String, String)| Value::Tuple(vec![first.into(), second.into()]);
    let pairs = |pairs: Vec<_>| Value::List(pairs.into_iter().map(pair).collect());
    [place.into(), pairs(spans), pairs(comments)]
}

/// The values of a dict that has these keys and no others.
pub(super) fn fields<'a, const N: usize>(
    dict: &'a Value,
    keys: [&str; N],
) -> Option<[&'a Value; N]> {
    let is_whole = matches!(dict, Value::Dict(entries) if entries.len() == N);
    values(dict, keys).filter(|_| is_whole)
}

fn values<'a, const N: usize>(dict: &'a Value, keys: [&str; N]) -> Option<[&'a Value; N]> {
    keys.iter().map_while(|key| dict.get(key)).collect::<Vec<_>>().try_into().ok()
}

pub(super) fn text(value: &Value) -> Option<String> {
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
