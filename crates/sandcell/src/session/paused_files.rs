//! Makes sure that a replay finds in its files what the first attempt found.
//!
//! The host cannot see which files a script reads, so it compares all that the script could read,
//! by content. A fresh copy of a file is then no change, and no way of reading one is overlooked.
//!
//! That would lose every run whose mount gains a file. So a script is spared if its cell's tape
//! covers all of its reading: the tape hides new files from the replay, and compares small ones.

use std::collections::{BTreeMap, HashSet};
use std::time::SystemTime;

use sandcell_store::Source;
use serde::{Deserialize, Serialize};

use super::Engine;
use crate::quoting::quoted;
use crate::sources::{Listing, Roots};

/// The tape compares the whole of a file up to this size.
const TAPED_BYTES: u64 = 1 << 20;

/// The mounted files, documents and uploads at a pause. It is part of the store's format.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct PausedFiles {
    versions: BTreeMap<String, Version>,
    tape_covers_files: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct Version {
    size: u64,
    sha256: Option<String>,
    /// It stands in for the hash of a file that is too large to have one.
    modified: Option<SystemTime>,
}

impl Engine {
    /// The files of a run that is pausing, whose latest attempt began at `since`. The error is a
    /// clause that says why the run could not be replayed.
    pub(super) fn stable_files(
        &self,
        since: SystemTime,
        tape_covers_files: bool,
    ) -> Result<PausedFiles, String> {
        let listings = self.list_files();
        if listings[0].is_cut && !tape_covers_files {
            return Err(format!(
                "its mounts have too many files to tell later whether one has changed; {SPLIT}"
            ));
        }
        match untaped_change(&listings, since, tape_covers_files) {
            Some(name) => Err(format!(
                "{} changed while it ran, so a replay might not read what it read; {SPLIT}",
                quoted(name)
            )),
            None => Ok(PausedFiles { versions: versions(&listings), tape_covers_files }),
        }
    }

    /// A clause that names a file which changed during a replay that began at `since`, if one did.
    pub(super) fn change_during_replay(
        &self,
        since: SystemTime,
        tape_covers_files: bool,
    ) -> Option<String> {
        let listings = self.list_files();
        let name = untaped_change(&listings, since, tape_covers_files)?;
        Some(format!("{} changed while the script was being replayed", quoted(name)))
    }

    /// A clause that names a file which is not as it was at the pause, if there is one.
    pub(super) fn changed_file(&self, before: &PausedFiles) -> Option<String> {
        let listings = self.list_files();
        let (now, is_cut) = (versions(&listings), listings.iter().any(|it| it.is_cut));
        for (name, old) in &before.versions {
            match now.get(name) {
                Some(new) if old.is_same(new) => {}
                Some(_) => return Some(format!("the file {} has changed", quoted(name))),
                // New files may have pushed it off the list.
                None if is_cut && before.tape_covers_files => {}
                None => return Some(format!("the file {} is gone", quoted(name))),
            }
        }
        let mut mounted = listings[0].files.iter().filter(|_| !before.tape_covers_files);
        let new = mounted.find(|it| !before.versions.contains_key(&it.name))?;
        Some(format!(
            "the file {} is new, and the script uses a library that could find it",
            quoted(&new.name)
        ))
    }

    /// The mounts, and then the documents and uploads.
    fn list_files(&self) -> [Listing; 2] {
        let Some(store) = &self.0.store else { return Default::default() };
        let (mounts, documents) = (self.0.policy.mounts(), &self.0.spec.documents);
        let roots = Roots::of(mounts, documents, (&Default::default(), &self.uploads()), store);
        self.0.pool.sources().list(&roots)
    }
}

const SPLIT: &str = "read the files in one script, and make this call in the next, which should \
                     import nothing";

impl Version {
    fn is_same(&self, other: &Self) -> bool {
        self.size == other.size
            && match (&self.sha256, &other.sha256) {
                (Some(old), Some(new)) => old == new,
                _ => self.modified == other.modified,
            }
    }
}

/// A file or folder that has changed `since` in a way that the tape would not notice.
fn untaped_change(
    [mounts, documents]: &[Listing; 2],
    since: SystemTime,
    tape_covers_files: bool,
) -> Option<&String> {
    let large = mounts.files.iter().filter(|it| it.size > TAPED_BYTES);
    let large: HashSet<_> = large.map(|it| &it.name).collect();
    let untaped =
        mounts.changes.iter().filter(|(name, _)| !tape_covers_files || large.contains(name));
    let changed = untaped.chain(&documents.changes).filter(|(_, at)| *at >= since);
    // A folder changes along with its files, whose names say more.
    changed.map(|(name, _)| name).min_by_key(|name| (name.ends_with('/'), *name))
}

fn versions(listings: &[Listing]) -> BTreeMap<String, Version> {
    let files = listings.iter().flat_map(|listing| {
        listing.files.iter().map(|Source { name, size, sha256, .. }| {
            let modified = listing.modified.get(name).copied();
            (name.clone(), Version { size: *size, sha256: sha256.clone(), modified })
        })
    });
    files.collect()
}
