//! Where a run's results came from: the files that it could read, its Python and its check.
//!
//! Most runs see what the run before them saw, so lists are kept once, under their hash.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use sandcell_backend::Owner;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::database::Survives;
use crate::error::{Error, Fault};
use crate::payload::{hash_of, label, sha256};
use crate::sql::{Row, Transaction, params};
use crate::{Store, fork};

/// How long a reader waits for this process to finish hashing a run's sources.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const UNFINISHED: &str = "The list is not complete: the host is still hashing, or ended first.";

/// The runs whose sources are still being hashed, each with the process that is doing so.
static PENDING: Mutex<Vec<(String, Owner)>> = Mutex::new(Vec::new());

/// A file that a run could read.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Source {
    /// Its path in a script, such as `data/ledger.csv`, or for a document the name of its variable.
    pub name: String,
    /// Its length in bytes.
    pub size: u64,
    /// The hash of all of it, unless that could not be taken.
    pub sha256: Option<String>,
}

impl Source {
    /// A source with these fields.
    pub fn new(name: String, size: u64, sha256: Option<String>) -> Self {
        Self { name, size, sha256 }
    }
}

/// Some of the files that a run could read.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SourceList {
    /// The files.
    pub files: Vec<Source>,
    /// A sentence on each way in which the list falls short.
    pub notes: Vec<String>,
}

/// The Python in which a run's script ran.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Environment {
    /// Its version, such as `3.12.4`.
    pub python: String,
    /// The version of each installed package, by name.
    pub packages: BTreeMap<String, String>,
}

/// The host's check that judged a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Verifier {
    /// Its name in the host's program.
    pub name: String,
    /// The hash of the file that defines it, if there is one.
    pub sha256: Option<String>,
}

/// A [`SourceList`] or an [`Environment`], ready to be stored. Clones share it.
#[derive(Debug, Clone)]
pub struct Manifest(Arc<(String, String)>);

impl Manifest {
    /// Serializes and hashes it.
    pub fn of(content: &impl Serialize) -> Self {
        let json = serde_json::to_string(content).expect("its keys are text");
        Self(Arc::new((sha256(json.as_bytes()).unwrap_or_default(), json)))
    }

    fn put(&self, db: &Transaction) -> Result<&str, Fault> {
        let (hash, json) = &*self.0;
        if !db.exists("SELECT 1 FROM manifests WHERE sha256 = ?", [hash])? {
            db.run("INSERT INTO manifests VALUES (?, ?)", [hash, json])?;
        }
        Ok(hash)
    }
}

/// What is known of a run's provenance when it is recorded.
#[derive(Debug, Clone, Default)]
pub struct Provenance {
    /// The lists of its mounts' files, and of its session's own. One that is `None` is to follow.
    pub lists: [Option<Manifest>; 2],
    /// Its Python, if that is known.
    pub environment: Option<Manifest>,
    /// Its check, if it had one.
    pub verifier: Option<Verifier>,
}

/// The duty to add the lists that a recorded run lacks. While it exists, readers in this process
/// wait for them.
#[derive(Debug)]
pub struct LateSources {
    store: Store,
    run: String,
}

/// A run that made a file.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Origin {
    /// The run's id.
    pub run: String,
    /// The file's path in `out/`, or `None` if it was a figure.
    pub name: Option<String>,
}

impl Store {
    /// Promises the lists that the run with this whole id was recorded without.
    pub fn late_sources(&self, run: &str) -> LateSources {
        with_pending(|pending| pending.push((run.into(), Owner::current())));
        LateSources { store: self.clone(), run: run.into() }
    }

    /// The hash of the file that `version` describes. It is taken by `hash` unless the store has
    /// it. A store that fails only costs that time.
    pub fn known_hash(
        &self,
        version: &str,
        hash: impl FnOnce() -> Option<String>,
    ) -> Option<String> {
        // Files on two machines may have the same path, inode, size and times.
        let Some(machine) = self.database.machine() else { return hash() };
        let version = sha256(format!("{machine}{version}").as_bytes());
        let sql = "SELECT sha256 FROM known_hashes WHERE version = ?";
        let known = self.database.read(|db| Ok(db.rows(sql, [&version], |row| row.get(0))?.pop()));
        known.ok().flatten().or_else(|| {
            let hash = hash()?;
            let sql = "INSERT INTO known_hashes VALUES (?, ?) ON CONFLICT DO NOTHING";
            _ = self.database.write_if_room(|db| db.run(sql, params![version, hash]));
            Some(hash)
        })
    }

    /// The accepted runs that wrote the bytes of the file at `path`, newest first.
    pub fn trace(&self, path: &Path) -> Result<Vec<Origin>, Error> {
        let hash = File::open(path).and_then(hash_of);
        let hash =
            hash.map_err(|why| Error::Usage(format!("cannot read {}: {why}", path.display())))?;
        let sql = "SELECT id, path FROM runs JOIN (
                       SELECT run, path FROM files WHERE sha256 = ?1 UNION
                       SELECT run, NULL FROM images WHERE sha256 = ?1) AS made ON run = seq
                   WHERE verdict = 'accepted' ORDER BY started DESC, seq DESC, path";
        let read = |row: &Row<'_>| {
            let path = row.get::<Option<Vec<u8>>>(1)?.map(crate::system::path_of);
            let name = path.map(|path: PathBuf| path.to_string_lossy().into_owned());
            Ok(Origin { run: row.get(0)?, name })
        };
        self.database.read(|db| db.rows(sql, [&hash], read))
    }
}

impl LateSources {
    /// Adds the lists that are given.
    pub fn record(self, lists: &[Option<Manifest>; 2]) -> Result<(), Error> {
        let sql = "UPDATE provenance SET mounts = coalesce(?, mounts), own = coalesce(?, own)
                   WHERE run = (SELECT seq FROM runs WHERE id = ?)";
        self.store.database.write(Survives::ProcessDeath, |db| {
            let [mounts, own] = lists.each_ref().map(|list| put(db, list));
            db.run(sql, params![mounts?, own?, self.run])?;
            Ok(())
        })
    }
}

impl Drop for LateSources {
    fn drop(&mut self) {
        with_pending(|pending| pending.retain(|(run, _)| *run != self.run));
    }
}

fn with_pending<T>(act: impl FnOnce(&mut Vec<(String, Owner)>) -> T) -> T {
    let _postponed = fork::postpone();
    act(&mut fork::lock(&PENDING))
}

/// Waits for what this process still owes the runs whose ids start with `prefix`. It polls, since
/// no lock may be held for long that a fork would wait for.
pub(crate) fn wait_for(prefix: &str) {
    let began = Instant::now();
    let is_owed = |(run, by): &(String, Owner)| by.is_current() && run.starts_with(prefix);
    while with_pending(|pending| pending.iter().any(is_owed)) && began.elapsed() < LONGEST_WAIT {
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn put<'a>(db: &Transaction, manifest: &'a Option<Manifest>) -> Result<Option<&'a str>, Fault> {
    manifest.as_ref().map(|manifest| manifest.put(db)).transpose()
}

pub(crate) fn record(db: &Transaction, run: i64, it: &Provenance) -> Result<(), Fault> {
    let Provenance { lists: [mounts, own], environment, verifier } = it;
    db.run(
        "INSERT INTO provenance VALUES (?, ?, ?, ?, ?, ?)",
        params![
            run,
            put(db, mounts)?,
            put(db, own)?,
            put(db, environment)?,
            verifier.as_ref().map(|it| label(&it.name)),
            verifier.as_ref().and_then(|it| it.sha256.as_deref()),
        ],
    )?;
    Ok(())
}

/// A run's sources, environment and check. A run that has not ended has none, nor has one that an
/// earlier release recorded.
pub(crate) fn read(
    db: &Transaction,
    run: i64,
) -> Result<(SourceList, Option<Environment>, Option<Verifier>), Fault> {
    let sql = "SELECT mounts, own, environment, verifier, verifier_sha256
               FROM provenance WHERE run = ?";
    let found: Option<[Option<String>; 5]> = match db.has_current_schema() {
        true => db.first(sql, [run], |row| <(_, _, _, _, _)>::try_from(row))?.map(Into::into),
        false => None,
    };
    let Some([mounts, own, environment, name, sha256]) = found else {
        let notes = vec!["The sources of this run were not recorded.".into()];
        return Ok((SourceList { notes, ..SourceList::default() }, None, None));
    };
    let mut all = SourceList::default();
    for hash in [mounts, own] {
        let unfinished = || SourceList { notes: vec![UNFINISHED.into()], ..SourceList::default() };
        let list = manifest(db, hash)?.unwrap_or_else(unfinished);
        all.files.extend(list.files);
        all.notes.extend(list.notes);
    }
    all.notes.dedup();
    Ok((all, manifest(db, environment)?, name.map(|name| Verifier { name, sha256 })))
}

fn manifest<T: DeserializeOwned>(
    db: &Transaction,
    hash: Option<String>,
) -> Result<Option<T>, Fault> {
    let sql = "SELECT content FROM manifests WHERE sha256 = ?";
    let json: Option<String> = db.rows(sql, [hash], |row| row.get(0))?.pop();
    let parsed = json.map(|json| serde_json::from_str(&json)).transpose();
    parsed.map_err(Fault::damaged)
}

/// Deletes the manifests that no run names, and forgets the known hashes.
pub(crate) fn prune(db: &Transaction) -> Result<(), Fault> {
    db.run("DELETE FROM known_hashes", params![])?;
    let sql = "DELETE FROM manifests WHERE sha256 IN (
                   SELECT sha256 FROM manifests EXCEPT SELECT mounts FROM provenance
                   EXCEPT SELECT own FROM provenance EXCEPT SELECT environment FROM provenance)";
    db.run(sql, params![])
}
