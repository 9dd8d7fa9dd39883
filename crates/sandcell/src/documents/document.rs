//! A document's file or bytes on the host, and the version of it that scripts read.
//!
//! An error that is a `String` here says why a file cannot be read. It names no path, so that a
//! cell may see it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use sandcell_documents::WordFile;
use sandcell_store::{Content, Store};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::files::{Version, check_size, read, resolve, version};
use super::history::History;
use crate::quoting::{is_printable, quoted, shortened};
use crate::sources::sha256;
use crate::tools::python::thousands;
use crate::{Error, Result};

const MAX_AUTHOR_CHARS: usize = 255;
const MAX_NAME_CHARS: usize = 1_024;

/// A .docx file or its bytes, to which approved edits are written as tracked changes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Document {
    path: PathBuf,
    save_as: PathBuf,
    pub(super) author: String,
    /// The file that was at `save_as` to begin with. Scripts read `save_as` only once it differs.
    initial: Option<Version>,
    /// Its bytes, if it is no file. Both paths are then its name.
    #[serde(default)]
    given: Option<Given>,
    #[serde(skip)]
    history: Option<History>,
    /// The last reading. Its lock also makes a cell's concurrent calls read one at a time.
    #[serde(skip)]
    last: Arc<Mutex<Option<Reading>>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Given {
    /// What its history is filed under. Its hash would not do, since one template may be the start
    /// of many customers' contracts.
    key: String,
    sha256: String,
    #[serde(serialize_with = "write_bytes", deserialize_with = "read_bytes")]
    content: Arc<[u8]>,
}

fn write_bytes<To: Serializer>(content: &[u8], to: To) -> Result<To::Ok, To::Error> {
    to.serialize_bytes(content)
}

fn read_bytes<'a, From: Deserializer<'a>>(from: From) -> Result<Arc<[u8]>, From::Error> {
    serde_bytes::ByteBuf::deserialize(from).map(|content| content.into_vec().into())
}

impl fmt::Debug for Given {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Given").field(&self.key).field(&self.sha256).finish()
    }
}

impl Document {
    /// Reads the file, to find out at once if it is not a Word document. By default, edits are
    /// saved into the file itself, with `sandcell` as their author.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = resolve(path.as_ref());
        let (save_as, initial, last) = (path.clone(), version(&path), Arc::default());
        let (author, given, history) = ("sandcell".into(), None, None);
        Self { path, save_as, author, initial, given, history, last }.checked()
    }

    /// A document that is no file, such as one from object storage. Reviewers see `name`. Approval
    /// gives the new bytes as the proposal's value, and scripts then read those, so edits add up.
    pub fn from_bytes(content: impl Into<Arc<[u8]>>, name: &str) -> Result<Self> {
        let is_name = !name.trim().is_empty() && name.chars().all(is_printable);
        if !is_name || name.chars().count() > MAX_NAME_CHARS {
            let form = format!("one line of at most {} characters", thousands(MAX_NAME_CHARS));
            return Err(Error::Usage(format!("name must be {form}, not {}", quoted(name))));
        }
        let (content, key) = (content.into(), sandcell_store::new_id());
        check_size(content.len() as u64)
            .map_err(|why| Error::Usage(format!("cannot open {name}: {why}")))?;
        let given = Some(Given { key, sha256: sha256(&content), content });
        let (path, save_as, author) = (name.into(), name.into(), "sandcell".into());
        Self { path, save_as, author, initial: None, given, history: None, last: Arc::default() }
            .checked()
    }

    fn checked(mut self) -> Result<Self> {
        self.history = Some(self.history());
        match self.current() {
            Ok(_) => Ok(self),
            Err(why) => Err(Error::Usage(format!("cannot open {}: {why}", shown(&self.path)))),
        }
    }

    /// Saves edits into another file. Once that has been written, scripts read it in place of the
    /// original, so that edits add up.
    pub fn save_as(self, path: impl AsRef<Path>) -> Result<Self> {
        if self.is_bytes() {
            let why = "a document given as bytes has no save_as";
            return Err(Error::Usage(format!(
                "{why}; the applied proposal's value has the result"
            )));
        }
        let save_as = resolve(path.as_ref());
        if save_as.is_dir() || !save_as.parent().is_some_and(Path::is_dir) {
            let fix = "name a file in a folder that exists";
            return Err(Error::Usage(format!("cannot save as {}; {fix}", shown(&save_as))));
        }
        let history = Some(History::of(key_of(&save_as), None));
        Ok(Self { initial: version(&save_as), save_as, history, ..self })
    }

    /// Sets the name that Word shows beside the tracked changes.
    pub fn author(self, name: &str) -> Result<Self> {
        let length = name.chars().count();
        let why = if name.trim().is_empty() || !name.chars().all(is_printable) {
            format!("author must be a name on one line, not {}", quoted(name))
        } else if length > MAX_AUTHOR_CHARS {
            format!("author may have {MAX_AUTHOR_CHARS} characters, not {}", thousands(length))
        } else {
            return Ok(Self { author: name.into(), ..self });
        };
        Err(Error::Usage(why))
    }

    /// The absolute path of the original file, or the name of a document given as bytes.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The absolute path of the file that edits are saved into.
    pub fn destination(&self) -> &Path {
        &self.save_as
    }

    /// Whether it was given as bytes.
    pub fn is_bytes(&self) -> bool {
        self.given.is_some()
    }

    pub(super) fn history(&self) -> History {
        self.history.clone().unwrap_or_else(|| History::of(self.key(), None))
    }

    pub(super) fn store(&self) -> Option<&Store> {
        self.history.as_ref()?.store.as_ref()
    }

    /// What its history is filed under.
    pub(super) fn key(&self) -> String {
        self.given.as_ref().map_or_else(|| key_of(&self.save_as), |given| given.key.clone())
    }

    /// Has it follow the approvals in this store. `key` is what a conversation knows its bytes by,
    /// since each process that opens the conversation makes a `Document` of its own.
    pub(super) fn attach(&mut self, store: Option<&Store>, key: Option<String>) {
        if let Some((given, key)) = self.given.as_mut().zip(key) {
            given.key = key;
        }
        self.history = Some(History::of(self.key(), store));
    }

    /// The hash and the content of the latest version of a document given as bytes.
    pub(super) fn current_bytes(&self) -> Result<Option<Content>, String> {
        let Some(given) = &self.given else { return Ok(None) };
        let (history, unread) = (self.history(), |_| "the store cannot be read".to_owned());
        let (latest, _) = history.latest(&given.sha256).map_err(unread)?;
        let content = match latest == given.sha256 {
            true => Some(given.content.clone()),
            false => history.content(&latest).map_err(unread)?,
        };
        let gone = "its last approved version has been pruned; the host must give those bytes";
        let content = (latest, content.ok_or(gone)?);
        history.remember(content.clone());
        Ok(Some(content))
    }

    /// What the document holds now.
    pub(super) fn current(&self) -> Result<Reading, String> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let path = self.current_path();
        let (sha256, content) = match self.current_bytes()? {
            Some(given) => given,
            None => {
                let content = read(path)?.ok_or("there is no such file")?;
                (sha256(&content), content.into())
            }
        };
        let file = match &*last {
            Some(last) if last.sha256 == sha256 => last.file.clone(),
            _ => parse(&content, &sha256)?,
        };
        Ok(last.insert(Reading { path: path.clone(), sha256, file }).clone())
    }

    /// The file that scripts read now.
    pub(super) fn current_path(&self) -> &PathBuf {
        let was_saved = version(&self.save_as).is_some_and(|now| Some(now) != self.initial);
        if was_saved { &self.save_as } else { &self.path }
    }
}

/// One version of a file, parsed.
#[derive(Clone)]
pub(super) struct Reading {
    pub path: PathBuf,
    pub sha256: String,
    pub file: Arc<WordFile>,
}

impl fmt::Debug for Reading {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Reading").field(&self.path).field(&self.sha256).finish()
    }
}

/// Parses a file, unless a [`Document`] of this process holds the same content already.
pub(super) fn parse(content: &[u8], sha256: &str) -> Result<Arc<WordFile>, String> {
    // Nobody waits for this lock, since a fork may have copied it while it was held.
    static PARSED: Mutex<Vec<(String, Weak<WordFile>)>> = Mutex::new(Vec::new());
    if let Ok(mut parsed) = PARSED.try_lock() {
        parsed.retain(|(_, file)| file.strong_count() > 0);
        if let Some(file) = parsed.iter().find(|it| it.0 == sha256).and_then(|it| it.1.upgrade()) {
            return Ok(file);
        }
    }
    let file = Arc::new(WordFile::open(content).map_err(|why| why.to_string())?);
    if let Ok(mut parsed) = PARSED.try_lock() {
        parsed.push((sha256.into(), Arc::downgrade(&file)));
    }
    Ok(file)
}

/// What the history of the file at this path is filed under.
pub(super) fn key_of(path: &Path) -> String {
    sha256(path.as_os_str().as_encoded_bytes())
}

/// A path for a message. It is cut short, since a caller may have passed a file's content by mistake.
fn shown(path: &Path) -> String {
    shortened(&path.to_string_lossy(), 500)
}
