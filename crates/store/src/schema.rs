//! The file's identity, its version and its migrations.

use std::path::Path;

use rusqlite::{Connection, Row};
use rusqlite_migration::{M, Migrations};
use serde::de::DeserializeOwned;

use crate::error::{Error, Fault, foreign};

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
    let found: (i32, i64, bool) = connection
        .prepare_cached(
            "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
             FROM pragma_application_id, pragma_user_version",
        )?
        .query_row([], |row| row.try_into())?;
    match found {
        (0, 0, false) => Ok(0),
        (APPLICATION_ID, version @ 1..=VERSION, _) => Ok(version),
        (APPLICATION_ID, found, _) if found > VERSION => {
            let why = format!(
                "the store {} has schema version {found}, and this sandcell knows only up to \
                 {VERSION}; upgrade sandcell, or choose another file",
                path.display()
            );
            Err(Error::Store(why).into())
        }
        _ => Err(foreign(path).into()),
    }
}

/// Whether the file has the present schema. One that cannot be written is read as it is.
pub(crate) fn is_current(connection: &Connection) -> rusqlite::Result<bool> {
    let mut query = connection.prepare_cached("SELECT user_version FROM pragma_user_version")?;
    Ok(query.query_row([], |row| row.get::<_, i64>(0))? == VERSION)
}

pub(crate) fn migrate(connection: &mut Connection) -> Result<(), Fault> {
    Ok(Migrations::new(MIGRATIONS.map(M::up).into()).to_latest(connection)?)
}

/// Reads a row into a struct whose fields have the names of its columns.
pub(crate) fn from_row<T: DeserializeOwned>(row: &Row<'_>) -> rusqlite::Result<T> {
    // This is the one error of rusqlite's that shows another's message and adds nothing to it.
    serde_rusqlite::from_row(row).map_err(|why| rusqlite::Error::ToSqlConversionFailure(why.into()))
}
