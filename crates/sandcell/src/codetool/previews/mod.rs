//! What the context shows of mounted files.
//!
//! ```text
//! files: their names and times ─▶ reading, in a cell ─▶ the pool's cache ─▶ fitting ─▶ wording
//! ```
//!
//! The host never opens a file. A cell sees no more than a script could, and its answer is as
//! untrusted as the files are, so all of it is bounded and quoted here.

mod files;
mod fitting;
mod reading;
mod secrets;
mod uploads;
mod wording;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sandcell_backend::CancelCheck;
use sandcell_tables::Preview;

use self::files::MountedFile;
use self::uploads::UploadPreviews;
pub(crate) use self::uploads::of_uploads;
use crate::{Policy, Pool};

/// How many sets of mounts a pool remembers.
const REMEMBERED: usize = 32;

/// The part of a context that shows what the mounted files hold.
#[derive(Debug)]
#[non_exhaustive]
pub struct Previews {
    /// It is empty if there is nothing to show.
    pub text: String,
    /// Whether waiting would add nothing to it.
    pub is_current: bool,
}

/// Previews the files that `policy` mounts. The pool keeps each preview until its file changes.
///
/// The other files are read by a cell, or without `keep_waiting`, left out. If no cell can be had, or
/// it has no reader, there are no previews.
pub fn previews(pool: &Pool, policy: &Policy, keep_waiting: Option<CancelCheck<'_>>) -> Previews {
    let (files, count) = files::find(policy.mounts());
    let policy = reading::policy(policy).filter(|_| !files.is_empty());
    let (Some(policy), Ok(())) = (policy, pool.check_owner()) else {
        return Previews { text: String::new(), is_current: true };
    };
    let (known, has_waited) = (pool.previews().of(&policy), keep_waiting.is_some());
    if let Some(keep_waiting) = keep_waiting {
        known.update(pool, &policy, &files, keep_waiting);
    }
    let found = known.found.lock().clone();
    let shown = files.iter().filter_map(|file| {
        let found = found.get(&file.path).filter(|it| it.file == *file)?;
        Some((file, &found.preview))
    });
    Previews {
        text: fitting::fit(&shown.collect::<Vec<_>>(), count - files.len()),
        is_current: has_waited || known.outdated(&files).is_empty(),
    }
}

/// The previews that a pool's cells have made, the latest first. A file is known only to sessions
/// with the same mounts and limits, since under others a link may lead nowhere.
#[derive(Debug, Default)]
pub(crate) struct PreviewCache(Mutex<VecDeque<(Policy, Arc<Known>)>>, UploadPreviews);

impl PreviewCache {
    fn of_uploads(&self) -> &UploadPreviews {
        &self.1
    }

    fn of(&self, policy: &Policy) -> Arc<Known> {
        let mut all = self.0.lock();
        let earlier = all.iter().position(|it| it.0 == *policy).and_then(|at| all.remove(at));
        let known = earlier.map(|it| it.1).unwrap_or_default();
        all.push_front((policy.clone(), known.clone()));
        all.truncate(REMEMBERED);
        known
    }
}

/// The previews of one set of mounts.
#[derive(Debug, Default)]
struct Known {
    /// Held while a cell reads, so that sessions which begin together need only one.
    reading: Mutex<()>,
    found: Mutex<HashMap<String, Arc<Found>>>,
}

#[derive(Debug)]
struct Found {
    file: MountedFile,
    /// The number of files that the work was shared among, on which the preview depends.
    among: usize,
    preview: Preview,
}

impl Known {
    fn outdated<'a>(&self, files: &'a [MountedFile]) -> Vec<&'a MountedFile> {
        let found = self.found.lock();
        let is_current = |file: &MountedFile| {
            found.get(&file.path).is_some_and(|it| it.file == *file && it.among == files.len())
        };
        files.iter().filter(|file| !is_current(file)).collect()
    }

    fn update(
        &self,
        pool: &Pool,
        policy: &Policy,
        files: &[MountedFile],
        keep_waiting: CancelCheck<'_>,
    ) {
        let (_reading, has_queued) = match self.reading.try_lock() {
            Some(guard) => (guard, false),
            None => loop {
                match self.reading.try_lock_for(Duration::from_millis(100)) {
                    Some(guard) => break (guard, true),
                    None if keep_waiting() => {}
                    None => return,
                }
            },
        };
        let (outdated, among) = (self.outdated(files), files.len());
        // If the one ahead could get no cell, the others do not each wait for one in turn.
        if has_queued && self.found.lock().is_empty() {
            return;
        }
        let read = reading::read(pool, policy, &outdated, among, keep_waiting);
        let mut found = self.found.lock();
        found.retain(|path, _| files.iter().any(|file| file.path == *path));
        for (file, preview) in outdated.into_iter().zip(read) {
            found.insert(file.path.clone(), Arc::new(Found { file: file.clone(), among, preview }));
        }
    }
}
