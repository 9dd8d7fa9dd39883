//! Writes an approved proposal's documents: all of them, or none.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use sandcell_documents::Signature;
use tempfile::TempPath;

use super::document::{parse, read, reason, sha256};
use super::locking::FolderLock;
use super::plan::{Plan, check, path_value};
use crate::Value;
use crate::proposals::Unapplied::{self, Stale};

const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

/// Edited documents that are written to temporary files, and only need renaming into place. Their
/// folders stay locked meanwhile, so that no other approval comes between the check and the write.
#[derive(Debug)]
#[must_use]
pub struct PendingSave {
    plans: Vec<Plan>,
    drafts: Vec<TempPath>,
    _locks: Vec<FolderLock>,
}

impl PendingSave {
    /// Does all that is likely to fail. It runs before the proposal is claimed, so that a full disk
    /// or a file in use leaves the proposal pending.
    pub(crate) fn prepare(
        plans: Vec<Plan>,
        keep_waiting: &mut dyn FnMut() -> bool,
    ) -> Result<Self, Unapplied> {
        let lock = |folder| FolderLock::take(folder, LOCK_TIMEOUT, keep_waiting);
        let _locks = folders(&plans).into_iter().map(lock).collect::<Result<_, _>>()?;
        let contents = plans.iter().map(edited).collect::<Result<Vec<_>, _>>()?;
        let write = |(plan, content): (&Plan, Vec<u8>)| {
            // Renaming would replace even a file that is read-only, so check that it is not.
            let writable = |_| File::options().read(true).write(true).open(&plan.save_as).map(drop);
            let checked = plan.replaces.as_ref().map_or(Ok(()), writable);
            checked.and_then(|()| draft(&plan.save_as, &content, &plan.path)).map_err(|error| {
                let denied = error.kind() == io::ErrorKind::PermissionDenied;
                let hint = if denied { " (is it read-only, or open in Word?)" } else { "" };
                let (path, why) = (plan.save_as.display(), reason(&error));
                Unapplied::pending(format!("cannot write {path}: {why}{hint}"))
            })
        };
        let drafts = plans.iter().zip(contents).map(write).collect::<Result<_, _>>()?;
        Ok(Self { plans, drafts, _locks })
    }

    /// Why [`prepare`](Self::prepare) would find a file changed or unreadable, if it would.
    pub(crate) fn obstacle(plans: &[Plan]) -> Option<String> {
        plans.iter().find_map(|plan| unchanged_content(plan).err()).map(Unapplied::into_reason)
    }

    /// Puts the files in place, and gives a dict of their paths by name. If one cannot be saved,
    /// the earlier ones are put back as they were.
    pub fn save(self) -> io::Result<Value> {
        let mut replaced = Vec::new();
        for (plan, draft) in self.plans.iter().zip(self.drafts) {
            match replace(plan, draft) {
                Ok(before) => replaced.push((&plan.save_as, before)),
                Err(error) => {
                    let undone = replaced.into_iter().map(|(path, before)| restore(path, before));
                    // Try every one, and report a failure to restore ahead of the first error.
                    return Err(undone.filter_map(Result::err).fold(error, |_, later| later));
                }
            }
        }
        for folder in folders(&self.plans) {
            // Not every system can flush a folder, and the files are in place regardless.
            _ = File::open(folder).and_then(|folder| folder.sync_all());
        }
        Ok(self.plans.iter().map(|plan| (plan.name.as_str(), path_value(&plan.save_as))).collect())
    }
}

/// The folders to be written, sorted so that two approvals lock them in the same order.
fn folders(plans: &[Plan]) -> BTreeSet<&Path> {
    plans.iter().filter_map(|plan| plan.save_as.parent()).collect()
}

/// The new content of the file, if the edits still do exactly what the person was shown.
fn edited(plan: &Plan) -> Result<Vec<u8>, Unapplied> {
    let (name, author) = (&plan.name, &plan.author);
    let content = unchanged_content(plan)?;
    let file = parse(&content, &plan.sha256).map_err(Stale)?;
    let (checked, redline) = check(name, &file, &plan.edits).map_err(Stale)?;
    if redline != plan.redline {
        return Err(Stale(format!(
            "the edits to {name} no longer give the redline that was shown"
        )));
    }
    let date = &humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    file.apply(&checked, &Signature { author, date, utc: date })
        .map_err(|why| Stale(format!("{name}: {why}")))
}

/// The file that the edits were made to, if it and the one to be written are as they were then.
fn unchanged_content(plan: &Plan) -> Result<Vec<u8>, Unapplied> {
    let content = read_unchanged(&plan.path, Some(&plan.sha256))?;
    if plan.save_as != plan.path {
        read_unchanged(&plan.save_as, plan.replaces.as_deref())?;
    }
    Ok(content)
}

/// Reads a file that must have this hash, or with no hash, must not exist.
fn read_unchanged(path: &Path, hash: Option<&str>) -> Result<Vec<u8>, Unapplied> {
    let shown = path.display();
    match read(path).map_err(|why| Unapplied::pending(format!("cannot read {shown}: {why}")))? {
        content if content.as_deref().map(sha256).as_deref() == hash => {
            Ok(content.unwrap_or_default())
        }
        Some(_) => Err(Stale(format!("{shown} has changed since the edits were staged"))),
        None => Err(Stale(format!("{shown} is gone"))),
    }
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
