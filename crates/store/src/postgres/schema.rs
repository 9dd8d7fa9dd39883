//! Finding the store's tables in a database, and creating them.

use super::Address;
use super::connection::Connection;
use crate::error::{Error, Fault};
use crate::schema::{VERSION, too_new};

/// The advisory lock that is held while the tables are created.
const CREATING: i64 = i64::from_be_bytes(*b"sandcell");

/// The tables go in a schema of their own, unless the URL's `options` set a `search_path`.
pub(super) const CHOOSE: &str = "SELECT set_config(name, 'sandcell', false) FROM pg_settings
                                 WHERE name = 'search_path' AND source != 'client'";

const TABLES: &str = include_str!("schema.sql");

/// The names of the tables, each after those that it refers to.
pub(crate) fn table_names() -> impl Iterator<Item = &'static str> {
    TABLES.lines().filter_map(|line| line.strip_prefix("CREATE TABLE ")?.split(' ').next())
}

/// Gives the store's id, and first creates it if need be.
pub(super) fn open(connection: &mut Connection, address: &Address) -> Result<String, Fault> {
    let find = "SELECT 1 FROM pg_tables
                WHERE schemaname = current_schema() AND tablename = 'sandcell_store'";
    if connection.query_once(find)?.is_empty() {
        connection.send_text(format!("SELECT pg_advisory_lock({CREATING})"));
        if connection.query_once(find)?.is_empty() {
            create(connection)?;
        }
        connection.send_text(format!("SELECT pg_advisory_unlock({CREATING})"));
    }
    let found = connection.query_once("SELECT version, id FROM sandcell_store")?;
    check_version(&found, address)?;
    Ok(found[0].try_get(1)?)
}

fn create(connection: &mut Connection) -> Result<(), Fault> {
    let sql = "SELECT current_setting('server_encoding'), current_schema() IS NULL,
                   current_setting('search_path')";
    let found = &connection.query_once(sql)?[0];
    let (encoding, lacks_schema, path): (&str, bool, &str) =
        (found.try_get(0)?, found.try_get(1)?, found.try_get(2)?);
    if encoding != "UTF8" {
        let why = format!("its encoding is {encoding}; create a database with ENCODING 'UTF8'");
        return Err(std::io::Error::other(why).into());
    }
    // Statements that are sent together are one transaction.
    let schema = if lacks_schema && path == "sandcell" { "CREATE SCHEMA sandcell;" } else { "" };
    let id = crate::new_id();
    connection.send_text(format!(
        "{schema} {TABLES} INSERT INTO sandcell_store VALUES ({VERSION}, '{id}', 0)"
    ));
    connection.finish()
}

/// Refuses a store that this release cannot use. The first column of `found` is its version.
pub(super) fn check_version(found: &[tokio_postgres::Row], address: &Address) -> Result<(), Fault> {
    match found.first().map(|row| row.try_get(0)).transpose()? {
        Some(VERSION) => Ok(()),
        Some(found) if found > VERSION => Err(too_new(address.shown(), found, "database").into()),
        _ => {
            let shown = address.shown().display();
            let why = format!("{shown} is not a sandcell store; choose another database");
            Err(Error::Store(why).into())
        }
    }
}
