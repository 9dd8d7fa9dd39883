//! Writes an approved proposal's documents: all of them, or none.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::take;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sandcell_store::{Claimed, NewStep};
use tempfile::TempPath;

use super::files::{read, reason};
use super::history::History;
use super::locking::FolderLock;
use super::plan::{Plan, path_value};
use super::update::Update;
use crate::Value;
use crate::proposals::Unapplied;
use crate::sources::sha256;

const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

/// Edited documents that are written to temporary files, and only need renaming into place. Their
/// folders stay locked meanwhile, so that no other approval comes between the check and the write.
#[derive(Debug)]
#[must_use]
pub struct PendingSave {
    drafts: Vec<Draft>,
    histories: Vec<History>,
    steps: Vec<NewStep>,
    _locks: Vec<FolderLock>,
}

#[derive(Debug)]
enum Draft {
    /// The plan's `replaces` is what the file held when this was made.
    File(Box<Plan>, TempPath),
    /// The name and the new content of a document given as bytes.
    Bytes(String, Arc<[u8]>),
}

impl PendingSave {
    /// Does all that is likely to fail. It runs before the proposal is claimed, so that a full disk
    /// or a file in use leaves the proposal pending.
    pub(crate) fn prepare(
        updates: Vec<Update>,
        keep_waiting: &mut dyn FnMut() -> bool,
    ) -> Result<Self, Unapplied> {
        // Sorted, so that two approvals lock them in the same order.
        let files = updates.iter().map(|it| &it.plan).filter(|plan| plan.key.is_none());
        let folders: BTreeSet<_> = files.filter_map(|plan| plan.save_as.parent()).collect();
        let lock = |folder| FolderLock::take(folder, LOCK_TIMEOUT, keep_waiting);
        let _locks = folders.into_iter().map(lock).collect::<Result<_, _>>()?;
        let made = updates.iter().map(Update::make).collect::<Result<Vec<_>, _>>()?;

        let (mut drafts, mut histories, mut steps) = (Vec::new(), Vec::new(), Vec::new());
        for (Update { mut plan, history, .. }, made) in updates.into_iter().zip(made) {
            plan.replaces = made.replaces;
            drafts.push(if plan.key.is_some() {
                Draft::Bytes(plan.name, made.content)
            } else {
                let draft = draft_for(&plan, &made.content)?;
                Draft::File(Box::new(plan), draft)
            });
            histories.push(history);
            steps.push(made.step);
        }
        Ok(Self { drafts, histories, steps, _locks })
    }

    /// Adds this approval to each document's history, if `claim` is won.
    pub(crate) fn record(
        &mut self,
        claim: impl FnOnce(&[NewStep]) -> crate::Result<Claimed>,
    ) -> crate::Result<Claimed> {
        History::advance(&self.histories, &mut take(&mut self.steps), claim)
    }

    /// Puts the files in place, and gives a dict by name of their paths, and of the new bytes of
    /// documents given as bytes. If a file cannot be saved, the earlier ones are put back.
    pub fn save(self) -> io::Result<Value> {
        let (mut saved, mut replaced) = (Vec::new(), Vec::<(PathBuf, _)>::new());
        for draft in self.drafts {
            match draft {
                Draft::Bytes(name, content) => saved.push((name, Value::Bytes(content.to_vec()))),
                Draft::File(plan, draft) => match replace(&plan, draft) {
                    Ok(before) => {
                        saved.push((plan.name, path_value(&plan.save_as)));
                        replaced.push((plan.save_as, before));
                    }
                    Err(error) => {
                        let undone = replaced.into_iter().map(|(path, old)| restore(&path, old));
                        // Try every one, and report a failure to restore ahead of the first error.
                        return Err(undone.filter_map(Result::err).fold(error, |_, later| later));
                    }
                },
            }
        }
        for folder in replaced.iter().filter_map(|it| it.0.parent()).collect::<BTreeSet<_>>() {
            // Not every system can flush a folder, and the files are in place regardless.
            _ = File::open(folder).and_then(|folder| folder.sync_all());
        }
        Ok(Value::Dict(saved.into_iter().map(|(name, value)| (name.into(), value)).collect()))
    }
}

fn draft_for(plan: &Plan, content: &[u8]) -> Result<TempPath, Unapplied> {
    // Renaming would replace even a file that is read-only, so check that it is not.
    let writable = |_| File::options().read(true).write(true).open(&plan.save_as).map(drop);
    let checked = plan.replaces.as_ref().map_or(Ok(()), writable);
    checked.and_then(|()| draft(&plan.save_as, content, &plan.path)).map_err(|error| {
        let denied = error.kind() == io::ErrorKind::PermissionDenied;
        let hint = if denied { " (is it read-only, or open in Word?)" } else { "" };
        let (path, why) = (plan.save_as.display(), reason(&error));
        Unapplied::pending(format!("cannot write {path}: {why}{hint}"))
    })
}

/// Renames the draft into place, and gives what was there before.
fn replace(plan: &Plan, draft: TempPath) -> io::Result<Option<Vec<u8>>> {
    let shown = plan.save_as.display();
    let failed = |why| io::Error::other(format!("cannot save {shown}: {why}"));
    // Word ignores our lock, so look at the file again at the last moment.
    let before = read(&plan.save_as).map_err(failed)?;
    if before.as_deref().map(sha256) != plan.replaces {
        let why = format!("{shown} changed just as it was to be saved; nothing was written");
        return Err(io::Error::other(why));
    }
    draft.persist(&plan.save_as).map_err(|it| failed(reason(&it.error)))?;
    Ok(before)
}

fn restore(path: &Path, content: Option<Vec<u8>>) -> io::Result<()> {
    let restored = match content {
        Some(content) => draft(path, &content, path).and_then(|draft| Ok(draft.persist(path)?)),
        None => fs::remove_file(path),
    };
    restored.map_err(|error| {
        let (path, why) = (path.display(), reason(&error));
        io::Error::other(format!("{path} was saved, and could not be put back: {why}"))
    })
}

/// Writes a temporary file beside `path`, with the permissions of that or else of `original`.
fn draft(path: &Path, content: &[u8], original: &Path) -> io::Result<TempPath> {
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::Builder::new().prefix(".sandcell-").tempfile_in(folder)?;
    file.write_all(content)?;
    copy_permissions(file.as_file(), path, original)?;
    file.as_file().sync_all()?;
    Ok(file.into_temp_path())
}

/// Changes are best effort, since not every user or file system may make them.
#[cfg(unix)]
fn copy_permissions(file: &File, path: &Path, original: &Path) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
    let mode = if let Ok(existing) = fs::metadata(path) {
        _ = fchown(file, None, Some(existing.gid()));
        _ = fchown(file, Some(existing.uid()), None);
        existing.mode()
    } else {
        // A copy of a read-only original must be writable, or it could not be edited again.
        fs::metadata(original)?.mode() | 0o200
    };
    _ = file.set_permissions(fs::Permissions::from_mode(mode & 0o7777));
    Ok(())
}

/// On Windows, a file takes its permissions from its folder.
#[cfg(not(unix))]
fn copy_permissions(_: &File, _: &Path, _: &Path) -> io::Result<()> {
    Ok(())
}
