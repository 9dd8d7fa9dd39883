//! A SQLite file's identity, its version and its migrations.

use std::path::Path;

use rusqlite::{Connection, Transaction};
use rusqlite_migration::{M, Migrations};

use crate::error::{Error, Fault, foreign};

/// A released migration is never edited: a change is a new file.
const MIGRATIONS: [&str; 3] = [
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
];
const APPLICATION_ID: i64 = i32::from_be_bytes(*b"scel") as i64;
pub(crate) const VERSION: i64 = MIGRATIONS.len() as i64;
/// A file of this version or later can be read as it is, which matters if it cannot be written.
pub(crate) const OLDEST_READABLE: i64 = 2;

/// The file's version, which is 0 if it is empty. Refuses one that this release cannot use.
///
/// It takes a transaction, since another process may create the store between two readings.
pub(crate) fn version(transaction: &Transaction<'_>, path: &Path) -> Result<i64, Fault> {
    // Every transaction asks, and one query of both pragmas would compile them again each time.
    let read = |sql| transaction.prepare_cached(sql)?.query_row([], |row| row.get::<_, i64>(0));
    match (read("PRAGMA application_id")?, read("PRAGMA user_version")?) {
        (APPLICATION_ID, version @ 1..=VERSION) => Ok(version),
        (APPLICATION_ID, found) if found > VERSION => Err(too_new(path, found, "file").into()),
        (0, 0) if read("SELECT count(*) FROM sqlite_schema")? == 0 => Ok(0),
        _ => Err(foreign(path).into()),
    }
}

/// The error for a store that a later release has migrated. `noun` is what it is kept in.
pub(crate) fn too_new(path: &Path, found: i64, noun: &str) -> Error {
    Error::Store(format!(
        "the store {} has schema version {found}, and this sandcell knows only up to {VERSION}; \
         upgrade sandcell, or choose another {noun}",
        path.display()
    ))
}

pub(crate) fn migrate(connection: &mut Connection) -> Result<(), Fault> {
    Ok(Migrations::new(MIGRATIONS.map(M::up).into()).to_latest(connection)?)
}
