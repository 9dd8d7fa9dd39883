//! Lists files with their hashes, within bounds. A link is followed only to a place in its own mount.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use sandcell_backend::files::{Item, Ledger, UPLOADS, Uploads};
use sandcell_backend::{Mounts, place_of_mount, show_size};
use sandcell_store::{Source, SourceList, Store};

use super::hashes::{Content, HashCache, Stamp};
use crate::DocumentSet;
use crate::tools::python::thousands;

/// The most bytes that the hashes of one listing cover.
const MAX_HASHED: u64 = 1 << 30;
/// The most files that a note names.
const MAX_NAMED: usize = 5;

/// Where to look.
#[derive(Debug, Clone)]
pub(crate) struct Roots {
    mounts: Mounts,
    documents: DocumentSet,
    out: Ledger,
    uploads: Uploads,
    store: Store,
}

impl Roots {
    /// The mounts, which many sessions may have in common, and what is one session's own.
    pub(crate) fn of(
        mounts: &Mounts,
        documents: &DocumentSet,
        (out, uploads): (&Ledger, &Uploads),
        store: &Store,
    ) -> [Self; 2] {
        let none = || {
            let (mounts, documents, out, uploads) = Default::default();
            Self { mounts, documents, out, uploads, store: store.clone() }
        };
        let (documents, out, uploads) = (documents.clone(), out.clone(), uploads.clone());
        [Self { mounts: mounts.clone(), ..none() }, Self { documents, out, uploads, ..none() }]
    }

    pub(super) fn is_empty(&self) -> bool {
        self.mounts.is_empty()
            && self.documents.is_empty()
            && self.out.is_empty()
            && self.uploads.is_empty()
    }

    /// Whether one listing is sure to serve both.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        !self.mounts.is_empty() && self.mounts == other.mounts && self.store.is_same(&other.store)
    }

    /// The store's own files are passed over. Closing one would drop this process's locks on it.
    fn is_of_store(&self, path: &Path) -> bool {
        let (path, store) = (path.as_os_str(), self.store.path().as_os_str());
        let suffix = path.as_encoded_bytes().strip_prefix(store.as_encoded_bytes());
        matches!(suffix, Some(b"" | b"-wal" | b"-shm" | b"-locks"))
    }
}

/// How much work a listing may take.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Effort {
    /// So little that a run may wait for it. The listing is given up if it needs more.
    Quick,
    /// Up to the bounds that the manual states. The listing says what lies past them.
    Full,
}

impl Effort {
    /// The most files and folders to look at, and the most bytes to hash that are not cached.
    fn bounds(self) -> (usize, u64) {
        match self {
            Self::Quick => (256, 8 << 20),
            Self::Full => (10_000, MAX_HASHED),
        }
    }
}

/// What was found beneath some roots.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    /// By name.
    pub files: Vec<Source>,
    /// When each of the host's files and folders last changed. A folder's name ends in a slash.
    pub changes: Vec<(String, SystemTime)>,
    /// The time of modification of each of the host's files that has no hash.
    pub modified: HashMap<String, SystemTime>,
    /// Whether there is more than it lists.
    pub is_cut: bool,
    notes: Vec<String>,
}

/// A listing in the making.
#[derive(Default)]
struct Walk {
    found: Vec<(String, Content)>,
    changes: Vec<(String, SystemTime)>,
    unreadable: Vec<String>,
    unfollowed: Vec<String>,
}

/// A file, folder or link that a walk has yet to look at.
struct Place {
    /// As the script sees it.
    name: String,
    path: PathBuf,
    /// The real path of its mount.
    root: Rc<Path>,
    is_behind_link: bool,
}

impl Place {
    fn root(name: String, path: PathBuf) -> Self {
        let path = path.canonicalize().unwrap_or(path);
        Self { name, root: path.as_path().into(), path, is_behind_link: false }
    }

    fn child(&self, entry: &fs::DirEntry) -> Self {
        let name = format!("{}/{}", self.name, entry.file_name().display());
        Self { name, path: entry.path(), root: self.root.clone(), ..*self }
    }

    /// What this link leads to, under the link's name, unless that is outside the mount or could
    /// lead round in a circle.
    fn target(&self) -> Option<Self> {
        let path = self.path.canonicalize().ok().filter(|it| it.starts_with(&self.root))?;
        let may_circle = path.is_dir() && (self.is_behind_link || self.path.starts_with(&path));
        let (name, root) = (self.name.clone(), self.root.clone());
        (!may_circle).then_some(Self { name, path, root, is_behind_link: true })
    }
}

impl Walk {
    /// Goes level by level, so that one large folder does not hide the files above it. Returns the
    /// folder or file at which it had looked at `most` entries, if it came to that.
    fn visit(&mut self, roots: &Roots, most: usize) -> Option<String> {
        let mounts = roots.mounts.iter().map(|(name, path)| (place_of_mount(name), path.clone()));
        let mut queue: VecDeque<_> = (mounts.chain(roots.documents.paths()))
            .map(|(name, path)| Place::root(name, path))
            .collect();
        let (mut room, mut cut_at) = (most.saturating_sub(queue.len()), None);
        while let Some(place) = queue.pop_front() {
            let (name, path) = (place.name.clone(), &place.path);
            let metadata = match path.symlink_metadata() {
                _ if roots.is_of_store(path) => continue,
                Ok(metadata) => metadata,
                Err(_) => {
                    self.unreadable.push(name);
                    continue;
                }
            };
            let stamp = Stamp::of(&metadata);
            if metadata.is_file() {
                self.note_change(name.clone(), stamp);
                self.found.push((name, Content::Host((place.path, stamp))));
            } else if metadata.is_symlink() {
                self.note_change(name.clone(), stamp);
                match place.target() {
                    Some(target) => queue.push_front(target),
                    None => self.unfollowed.push(name),
                }
            } else if metadata.is_dir() {
                let folder = name + "/";
                for entry in path.read_dir().into_iter().flatten() {
                    match entry {
                        _ if room == 0 => _ = cut_at.get_or_insert_with(|| folder.clone()),
                        Err(_) => self.unreadable.push(folder.clone()),
                        Ok(entry) => {
                            queue.push_back(place.child(&entry));
                            room -= 1;
                            continue;
                        }
                    }
                    break;
                }
                // The time is read again, to cover a file that was removed during the reading.
                match path.read_dir().and_then(|_| path.symlink_metadata()) {
                    Ok(metadata) => self.note_change(folder, Stamp::of(&metadata)),
                    Err(_) => self.unreadable.push(folder),
                }
            }
        }
        for (name, content) in roots.documents.contents() {
            match content {
                Some((hash, it)) => self.found.push((name, Content::Given(it.len() as u64, hash))),
                None => self.unreadable.push(name),
            }
        }
        let uploads = roots.uploads.iter().map(|(name, file)| (UPLOADS, name.clone(), file));
        let out = roots.out.0.iter().filter_map(|(path, item)| match item {
            Item::File(file, _) => Some(("out", path.display().to_string(), file)),
            _ => None,
        });
        for (count, (folder, name, file)) in uploads.chain(out).enumerate() {
            if count == room {
                return cut_at.or_else(|| Some(format!("{folder}/")));
            }
            self.found.push((format!("{folder}/{name}"), Content::Kept(file.clone())));
        }
        cut_at
    }

    fn note_change(&mut self, name: String, stamp: Stamp) {
        // A time that is yet to come is another clock's, and says nothing of this run.
        let changed = stamp.changed.filter(|changed| *changed <= SystemTime::now());
        self.changes.extend(changed.map(|changed| (name, changed)));
    }
}

impl Listing {
    /// `None` if it would take more than a quick effort.
    pub(super) fn take(roots: &Roots, cache: &HashCache, effort: Effort) -> Option<Self> {
        let ((most_entries, most_bytes), mut walk) = (effort.bounds(), Walk::default());
        let cut_at = walk.visit(roots, most_entries);
        let Walk { mut found, changes, mut unreadable, unfollowed } = walk;

        // The smallest go first, so that as many as possible have a hash.
        found.sort_by(|one, other| (one.1.size(), &one.0).cmp(&(other.1.size(), &other.0)));
        let mut room = Some(MAX_HASHED);
        let fitting = found.iter().take_while(|(_, content)| {
            room = room.and_then(|room| room.checked_sub(content.size()));
            room.is_some()
        });
        let too_large = found.split_off(fitting.count());
        let found: Vec<_> = found.into_iter().map(|it| (it.1.cached(cache), it)).collect();
        let to_read: u64 =
            found.iter().filter(|it| it.0.is_none()).map(|(_, it)| it.1.size()).sum();
        if effort == Effort::Quick && (cut_at.is_some() || to_read > most_bytes) {
            return None;
        }

        let mut modified = HashMap::new();
        let mut source = |name: String, content: &Content, hash: Option<String>| {
            if let (Content::Host((_, stamp)), None) = (content, &hash) {
                modified.extend(stamp.modified.map(|time| (name.clone(), time)));
            }
            Source::new(name, content.size(), hash)
        };
        let mut files: Vec<_> =
            too_large.iter().map(|(name, content)| source(name.clone(), content, None)).collect();
        for (cached, (name, content)) in found {
            let hash = cached.or_else(|| content.hash(cache, &roots.store));
            unreadable.extend(hash.is_none().then(|| name.clone()));
            files.push(source(name, &content, hash));
        }
        files.sort_by(|one, other| one.name.cmp(&other.name));

        let is_cut = cut_at.is_some();
        let cut = cut_at.map(|folder| {
            let most = thousands(most_entries);
            format!("The list stops at {most} files and folders, and leaves out the rest from {folder} on.")
        });
        let bound = format!("Not hashed, since the hashes cover at most {}", show_size(MAX_HASHED));
        let too_large = too_large.into_iter().map(|(name, _)| name);
        let unread = note("Could not be read, or changed while it was read", unreadable);
        let links = note("Links that lead out of their mount, nowhere or in a circle", unfollowed);
        let notes = [cut, note(&bound, too_large), unread, links].into_iter().flatten().collect();
        Some(Self { files, changes, modified, is_cut, notes })
    }

    pub(super) fn has_changed_since(&self, began: SystemTime) -> bool {
        self.changes.iter().any(|(_, changed)| *changed >= began)
    }

    /// The files as they were when a run began. This listing was taken a moment later, so it has no
    /// hash for one that changed in between.
    pub(super) fn as_of(&self, began: SystemTime) -> SourceList {
        let late = self.changes.iter().filter(|(_, changed)| *changed >= began);
        let late: HashSet<_> = late.map(|(name, _)| name.clone()).collect();
        let mut list = SourceList { files: self.files.clone(), notes: self.notes.clone() };
        list.files.iter_mut().filter(|it| late.contains(&it.name)).for_each(|it| it.sha256 = None);
        list.notes.extend(note("Changed after the run began, before the host had looked", late));
        list
    }

    /// As [`as_of`](Self::as_of), with the further versions that a listing `at_end` of the run has.
    pub(super) fn until(&self, began: SystemTime, at_end: Option<&Self>) -> SourceList {
        let mut list = self.as_of(began);
        let Some(at_end) = at_end else {
            list.notes.push(
                "Files changed during the run, and were too many or too large to list again."
                    .into(),
            );
            return list;
        };
        let known: HashSet<_> = list.files.iter().cloned().collect();
        let new: Vec<_> = at_end.files.iter().filter(|it| !known.contains(it)).cloned().collect();
        let names = new.iter().map(|it| it.name.clone());
        list.notes.extend(note("Changed during the run, and also listed as at its end", names));
        list.files.extend(new);
        list.files.sort_by(|one, other| one.name.cmp(&other.name));
        list
    }
}

/// A sentence that names the first few, unless there are none.
fn note(what: &str, names: impl IntoIterator<Item = String>) -> Option<String> {
    let mut names: Vec<_> = names.into_iter().collect();
    names.sort();
    let (named, others) = names.split_at(names.len().min(MAX_NAMED));
    let rest = match others.len() {
        0 => String::new(),
        count => format!(" and {} more", thousands(count)),
    };
    (!named.is_empty()).then(|| format!("{what}: {}{rest}.", named.join(", ")))
}
