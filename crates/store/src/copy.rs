//! Copying a store from a file into a server.

use std::ops::ControlFlow;

use rusqlite::types::ToSqlOutput;

use crate::database::Survives;
use crate::error::{Error, Fault};
use crate::sql::{ToSql, Transaction, params};
use crate::{Store, postgres};

/// Each table of a file, and whether it lacks a `rowid`.
const TABLES: &str = "SELECT name, wr FROM pragma_table_list WHERE schema = 'main'";

/// The locks of all that is under way.
const OWNERS: &str = "SELECT owner FROM runs WHERE verdict = 'running'
    UNION SELECT owner FROM proposals WHERE status IN ('approved', 'running')
    UNION SELECT owner FROM tasks WHERE owner IS NOT NULL";
const LATER_OWNERS: &str = "SELECT owner FROM conversations WHERE owner IS NOT NULL
    UNION SELECT owner FROM budget_shares WHERE owner IS NOT NULL";

impl Store {
    /// Copies all of this file into an empty store in PostgreSQL, or nothing. Returns how many runs
    /// that is.
    pub fn copy_to(&self, target: &Self) -> Result<usize, Error> {
        if self.is_remote() || !target.is_remote() {
            let fix = "give the SQLite file first, and then a postgresql:// URL";
            return Err(Error::Usage(format!("a store is copied from a file to a server; {fix}")));
        }
        target.database.write(Survives::PowerLoss, |to| {
            // A fault of the target's must keep its kind, and its own store's name.
            self.database.read(|from| {
                self.check_idle(from)?;
                let tables = from.rows(TABLES, params![], |row| row.try_into())?;
                Ok(copy_all(from, to, &tables, target))
            })?
        })
    }

    /// What a live process has under way would look abandoned in the copy, and could be done twice.
    fn check_idle(&self, db: &Transaction) -> Result<(), Fault> {
        let later = db.has_current_schema().then_some(LATER_OWNERS);
        for sql in [OWNERS].into_iter().chain(later) {
            for owner in db.rows(sql, params![], |row| row.get::<Option<String>>(0))? {
                if self.is_held(db, owner)? {
                    return Err(Error::Usage(format!(
                        "the store {} is in use, so nothing was copied; stop the processes that \
                         write to it, and copy it again",
                        self.path().display()
                    ))
                    .into());
                }
            }
        }
        Ok(())
    }
}

/// Each table comes with whether it lacks a `rowid`.
fn copy_all(
    from: &Transaction,
    to: &Transaction,
    tables: &[(String, bool)],
    target: &Store,
) -> Result<usize, Fault> {
    // In this order, proposals also come before the shares that their triggers would change.
    let in_file = |name| tables.iter().find(|table| table.0 == name);
    let tables: Vec<_> = postgres::table_names().filter_map(in_file).collect();
    for (table, _) in &tables {
        if to.exists(&format!("SELECT 1 FROM {table} LIMIT 1"), params![])? {
            return Err(Error::Usage(format!(
                "the store {} is not empty, so nothing was copied; stores cannot be merged, so \
                 copy into a new database",
                target.path().display()
            ))
            .into());
        }
    }
    for (table, lacks_rowid) in tables {
        copy_table(from, to, table, if *lacks_rowid { "" } else { "ORDER BY rowid" })?;
    }
    Ok(to.one("SELECT count(*) FROM runs", params![], |row| row.get::<i64>(0))? as usize)
}

fn copy_table(from: &Transaction, to: &Transaction, table: &str, order: &str) -> Result<(), Fault> {
    let (mut insert, mut has_seq) = (None, false);
    from.scan(&format!("SELECT * FROM {table} {order}"), params![], |row| {
        let insert = insert.get_or_insert_with(|| {
            has_seq = row.names().any(|name| name == "seq");
            let names: Vec<_> = row.names().map(|it| it.replace('"', "\"\"")).collect();
            let (marks, names) = (vec!["?"; names.len()].join(", "), names.join("\", \""));
            format!("INSERT INTO {table} (\"{names}\") VALUES ({marks})")
        });
        let values = (0..row.width()).map(|index| row.value(index).map(ToSqlOutput::Borrowed));
        let values = values.collect::<Result<Vec<_>, _>>()?;
        let values: Vec<_> = values.iter().map(|value| value as &dyn ToSql).collect();
        to.run(insert, &*values).map(ControlFlow::Continue)
    })?;
    if has_seq {
        let sequence = format!("pg_get_serial_sequence('{table}', 'seq')");
        to.run(&format!("SELECT setval({sequence}, max(seq)) FROM {table}"), params![])?;
    }
    Ok(())
}
