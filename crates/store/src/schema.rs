//! A SQLite file's identity, its version and its migrations.

use std::path::Path;

use rusqlite::Connection;
use rusqlite_migration::{M, Migrations};

use crate::error::{Error, Fault, foreign};
use crate::sql::{Transaction, params};

/// A released migration is never edited: a change is a new file.
const MIGRATIONS: [&str; 3] = [
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
];
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"scel");
pub(crate) const VERSION: i64 = MIGRATIONS.len() as i64;
/// A file of this version or later can be read as it is, which matters if it cannot be written.
pub(crate) const OLDEST_READABLE: i64 = 2;

/// The file's version, which is 0 if it is empty. Refuses one that this release cannot use.
pub(crate) fn version(connection: &Connection, path: &Path) -> Result<i64, Fault> {
    // Every transaction asks. The query below would have SQLite compile both pragmas each time.
    let pragma = |sql| connection.prepare_cached(sql)?.query_row([], |row| row.get::<_, i64>(0));
    if pragma("PRAGMA user_version")? == VERSION
        && pragma("PRAGMA application_id")? == i64::from(APPLICATION_ID)
    {
        return Ok(VERSION);
    }
    let found: (i32, i64, bool) = connection
        .prepare_cached(
            "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
             FROM pragma_application_id, pragma_user_version",
        )?
        .query_row([], |row| row.try_into())?;
    match found {
        (0, 0, false) => Ok(0),
        (APPLICATION_ID, version @ 1..=VERSION, _) => Ok(version),
        (APPLICATION_ID, found, _) if found > VERSION => Err(too_new(path, found, "file").into()),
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

/// Whether the store has the present schema. A file that cannot be written is read as it is.
pub(crate) fn is_current(db: &Transaction) -> Result<bool, Fault> {
    let sql = "SELECT user_version FROM pragma_user_version";
    Ok(db.dialect(false, true) || db.one(sql, params![], |row| row.get::<i64>(0))? == VERSION)
}

pub(crate) fn migrate(connection: &mut Connection) -> Result<(), Fault> {
    Ok(Migrations::new(MIGRATIONS.map(M::up).into()).to_latest(connection)?)
}
