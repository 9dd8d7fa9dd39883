//! The file of API keys. It holds only their hashes. Keys are long and random, so a fast hash is
//! enough.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use ring::rand::{SystemRandom, generate};
use sandcell::{Error, Limit, Limits, Result};
use sandcell_backend::{Context, hex};
use sandcell_remote::manifest::Hasher;
use serde::{Deserialize, Serialize};

/// The limits that cost the server resources, with a new key's ceiling on each. The other limits
/// affect only the client.
const CEILINGS: [(Limit, &str); 6] = [
    (Limit::Seconds, "600"),
    (Limit::Memory, "4 GiB"),
    (Limit::Disk, "4 GiB"),
    (Limit::Value, "256 MiB"),
    (Limit::Threads, "256"),
    (Limit::Processes, "16"),
];

/// What is known of one API key.
#[derive(Debug, Clone, PartialEq)]
pub struct Key {
    /// The key's name, for people and for the log.
    pub name: String,
    /// The most sessions that it may have at once.
    pub sessions: u32,
    /// The hash of the key, in hexadecimal.
    pub(crate) id: String,
    pub(crate) ceilings: Option<Limits>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    sha256: String,
    sessions: u32,
    limits: BTreeMap<String, serde_json::Value>,
}

type Records = BTreeMap<String, Record>;

/// A JSON file of keys by name.
#[derive(Debug)]
pub struct KeyFile(PathBuf);

impl Key {
    /// A key that is in no file, and has no ceilings.
    pub(crate) fn unlimited(name: &str, secret: &str) -> Self {
        Self { name: name.into(), sessions: u32::MAX, id: id_of(secret), ceilings: None }
    }

    /// Each ceiling's name, and its value as a person reads it.
    pub fn ceilings(&self) -> Vec<(&'static str, String)> {
        let show = |most: Limits| CEILINGS.map(|(limit, _)| (limit.name(), most.show(limit)));
        self.ceilings.into_iter().flat_map(show).collect()
    }

    pub(crate) fn check(&self, limits: &Limits) -> Result<()> {
        let Some(most) = &self.ceilings else { return Ok(()) };
        match CEILINGS.into_iter().find(|(limit, _)| limits.get(*limit) > most.get(*limit)) {
            None => Ok(()),
            Some((limit, _)) => Err(Error::Policy(format!(
                "Limits.{} is {}, and this API key may have at most {}; lower it, or ask for a \
                 key with a higher ceiling",
                limit.name(),
                limits.show(limit),
                most.show(limit)
            ))),
        }
    }
}

pub(crate) fn id_of(secret: &str) -> String {
    hex(&Hasher::of(secret.as_bytes()))
}

/// 24 random bytes, in hexadecimal.
pub(crate) fn random() -> std::io::Result<String> {
    let bytes = generate::<[u8; 24]>(&SystemRandom::new());
    Ok(hex(&bytes.map_err(|_| std::io::Error::other("there is no randomness"))?.expose()))
}

impl Record {
    fn key(&self, name: &str) -> Result<Key, String> {
        let id = self.sha256.to_ascii_lowercase();
        if id.len() != 64 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err("sha256 must be 64 hexadecimal digits".into());
        }
        if self.sessions == 0 {
            return Err("sessions must be at least 1".into());
        }
        let mut ceilings =
            BTreeMap::from(CEILINGS.map(|(limit, most)| (limit.name(), most.into())));
        for (name, value) in &self.limits {
            let names = CEILINGS.map(|(limit, _)| limit.name()).join(", ");
            let unknown = format!("a key has no ceiling named {name:?}, only {names}");
            *ceilings.get_mut(name.as_str()).ok_or(unknown)? =
                value.as_str().map_or(value.to_string(), String::from);
        }
        let ceilings = crate::session::limits(ceilings).map_err(|error| error.to_string())?;
        Ok(Key { name: name.into(), sessions: self.sessions, id, ceilings: Some(ceilings) })
    }
}

impl KeyFile {
    /// The file need not exist until it is read.
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// Its keys, by name.
    pub fn read(&self) -> Result<Vec<Key>> {
        let missing = "it does not exist; `sandcell serve keys create NAME` makes it";
        let records = self.records()?.ok_or_else(|| self.wrong(missing))?;
        let key = |(name, record): (&String, &Record)| {
            record.key(name).map_err(|why| self.wrong(format!("key {name:?}: {why}")))
        };
        records.iter().map(key).collect()
    }

    /// Adds a key with these ceilings by name, and returns the key itself.
    pub fn create(
        &self,
        name: &str,
        sessions: u32,
        limits: Vec<(String, String)>,
    ) -> Result<String> {
        let plain = name.chars().all(|c| c.is_alphanumeric() || "_-.@".contains(c));
        if !plain || !(1..=64).contains(&name.len()) {
            let right = "1 to 64 letters, digits, _, -, . and @";
            return Err(Error::Usage(format!("a key's name must be {right}, not {name:?}")));
        }
        let secret = format!("sandcell_{}", random().context("make a key")?);
        let defaults = CEILINGS.map(|(limit, most)| (limit.name().into(), most.into()));
        let limits = defaults.into_iter().chain(limits).map(|(name, most)| (name, most.into()));
        let record = Record { sha256: id_of(&secret), sessions, limits: limits.collect() };
        record.key(name).map_err(Error::Usage)?;
        self.edit(|records| match records.insert(name.into(), record) {
            None => Ok(secret),
            Some(_) => Err(format!("it has a key named {name:?}; revoke it, or take another name")),
        })
    }

    /// Removes a key. A server that uses the file ends its sessions within a second or two.
    pub fn revoke(&self, name: &str) -> Result<()> {
        let unknown = || format!("it has no key named {name:?}");
        self.edit(|records| records.remove(name).map(drop).ok_or_else(unknown))
    }

    fn records(&self) -> Result<Option<Records>> {
        let text = match fs::read_to_string(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text.map_err(|error| self.wrong(error))?,
        };
        match text.trim_start_matches('\u{feff}').trim_end() {
            "" => Ok(Some(Records::new())),
            text => serde_json::from_str(text).map(Some).map_err(|error| self.wrong(error)),
        }
    }

    /// Changes the file atomically, under a lock that keeps two editors from losing each other's
    /// changes.
    fn edit<T>(&self, change: impl FnOnce(&mut Records) -> Result<T, String>) -> Result<T> {
        let failed = |error: std::io::Error| self.wrong(error);
        let path =
            self.0.canonicalize().or_else(|_| std::path::absolute(&self.0)).map_err(failed)?;
        let folder = path.parent().unwrap_or(&path);
        let turn = fs::create_dir_all(folder).and_then(|()| File::open(folder)).map_err(failed)?;
        turn.lock().map_err(failed)?;
        let mut records = self.records()?.unwrap_or_default();
        let result = change(&mut records).map_err(|why| self.wrong(why))?;
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            writeln!(draft, "{}", serde_json::to_string_pretty(&records)?)?;
            // Root may edit the file of a server that runs as another user.
            if let Ok(old) = path.metadata() {
                let _ = fchown(&draft, Some(old.uid()), Some(old.gid()));
                draft.as_file().set_permissions(old.permissions())?;
            }
            draft.as_file().sync_all()?;
            draft.persist(&path)?;
            turn.sync_all()
        };
        write().map(|()| result).map_err(failed)
    }

    fn wrong(&self, why: impl Display) -> Error {
        Error::Usage(format!("the key file {}: {why}", self.0.display()))
    }
}
