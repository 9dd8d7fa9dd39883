//! Chooses the mounted files to preview, by their names alone.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use sandcell_backend::Mounts;

use super::secrets;
use crate::sources::Stamp;

/// More would not fit in the context.
pub(super) const MAX_FILES: usize = 32;
/// A mount may hold millions of files.
const MAX_SCANNED: usize = 1_000;
const MAX_DEPTH: usize = 3;

/// The endings of the files that are previewed. Those of settings, such as `env`, `ini`, `toml` and
/// `yaml`, are left out, since such a file often holds a password.
const SUFFIXES: &str = "csv tsv tab psv dat json jsonl ndjson geojson csv.gz tsv.gz json.gz jsonl.gz \
    ndjson.gz zip parquet pq xlsx xlsm xlsb xls ods sqlite sqlite3 db txt md markdown rst sql docx";

#[derive(Debug, Clone, PartialEq)]
pub(super) struct MountedFile {
    /// As a script names it.
    pub path: String,
    /// One of [`SUFFIXES`].
    pub suffix: &'static str,
    version: Stamp,
}

/// The files to preview in the order of their paths, and the number of all that could have been.
pub(super) fn find(mounts: &Mounts) -> (Vec<MountedFile>, usize) {
    // Each has its place in its folder. Those go first that have an early one, so that a folder
    // of many files does not crowd out the others.
    let mut found = Vec::new();
    for (name, path) in mounts {
        let mut folders = VecDeque::from([(name.clone(), path.clone(), 0)]);
        if !path.is_dir() {
            let own_name = path.file_name().unwrap_or_default().to_string_lossy();
            let suffix = suffix_of(name).or_else(|| suffix_of(&own_name));
            found.extend(suffix.map(|suffix| (0, name.clone(), path.clone(), suffix)));
        }
        let mut left = MAX_SCANNED;
        while let Some((name, path, depth)) = folders.pop_front().filter(|_| left > 0) {
            let mut entries: Vec<_> =
                path.read_dir().into_iter().flatten().take(left).flatten().collect();
            left -= entries.len();
            entries.sort_by_cached_key(|entry| entry.file_name());
            let before = found.len();
            for entry in entries {
                let Ok(own_name) = entry.file_name().into_string() else { continue };
                let path = format!("{name}/{own_name}");
                // Hidden files, Office's locks, and folders that tools keep for themselves.
                if own_name.starts_with(['.', '~'])
                    || ["__MACOSX", "node_modules"].contains(&&*own_name)
                {
                    continue;
                } else if entry.file_type().is_ok_and(|it| it.is_dir()) {
                    folders.extend((depth < MAX_DEPTH).then(|| (path, entry.path(), depth + 1)));
                } else if let Some(suffix) = suffix_of(&own_name) {
                    found.push((found.len() - before, path, entry.path(), suffix));
                }
            }
        }
    }
    found.sort_by_key(|(place, path, ..)| (*place, path.matches('/').count()));
    let others = found.len().saturating_sub(MAX_FILES);
    let file = |(_, path, real, suffix): (_, _, PathBuf, _)| {
        Some(MountedFile { path, suffix, version: version(&real)? })
    };
    let mut files: Vec<_> = found.into_iter().take(MAX_FILES).filter_map(file).collect();
    files.sort_by(|a, b| a.path.cmp(&b.path));
    let count = files.len() + others;
    (files, count)
}

pub(super) fn suffix_of(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    let ends = |suffix: &&str| name.strip_suffix(suffix).is_some_and(|it| it.ends_with('.'));
    let suffix = SUFFIXES.split(' ').find(ends).or((name == "readme").then_some("txt"))?;
    let is_secret = ["json", "txt", "dat", "md"].contains(&suffix) && secrets::is_file_name(&name);
    (!is_secret).then_some(suffix)
}

/// An empty file has nothing to show, and opening a named pipe would wait for ever.
fn version(path: &Path) -> Option<Stamp> {
    let about = path.metadata().ok().filter(|it| it.is_file() && it.len() > 0)?;
    Some(Stamp::of(&about))
}
