//! The queries behind `sandcell ui`. Each reads what one view shows, and names its fields in SQL.

mod history;
mod review;
mod search;
mod timeline;
mod trail;

use std::sync::Arc;

use rusqlite::types::ValueRef;

use crate::abridge::abridged;
use crate::error::{Error, Fault};
use crate::sql::{Params, Row, Transaction};
use crate::{QUESTION, Store};

pub use history::Search;

/// Named fields.
pub type Record = Vec<(Arc<str>, Field)>;

/// A column's value, or the rows that belong to a record.
#[derive(Debug, Clone, PartialEq)]
#[expect(missing_docs, reason = "the variants are SQLite's types")]
pub enum Field {
    Null,
    Integer(i64),
    Text(String),
    Blob(Vec<u8>),
    Records(Vec<Record>),
}

impl Store {
    /// `change`, which differs after any write, how many proposals are `pending`, and how many are
    /// `approved` and have no outcome yet. A question is not among those, since it waits for its run.
    pub fn pulse(&self) -> Result<Record, Error> {
        self.mark_abandoned()?;
        self.database.read(|db| {
            let change = db.dialect(
                "data_version || '.' || total_changes() FROM pragma_data_version",
                "CAST(change AS TEXT) FROM sandcell_store",
            );
            let sql = format!(
                "SELECT (SELECT {change}) AS change,
                     (SELECT count(*) FROM proposals WHERE status = 'pending') AS pending,
                     (SELECT count(*) FROM proposals
                      WHERE status IN ('approved', 'running') AND schema != ?) AS approved"
            );
            one(db, &sql, [QUESTION])
        })
    }
}

fn all(db: &Transaction, sql: &str, values: impl Params) -> Result<Vec<Record>, Fault> {
    let mut names = Vec::new();
    db.rows(sql, values, |row| record_of(&mut names, row))
}

/// The records of one query share their `names`, which the first fills in.
fn record_of(names: &mut Vec<Arc<str>>, row: &Row<'_>) -> Result<Record, Fault> {
    if names.is_empty() {
        names.extend(row.names().map(Arc::from));
    }
    let named = names.iter().enumerate();
    named.map(|(at, name)| Ok((Arc::clone(name), field(row.value(at)?)))).collect()
}

/// Shortens a record's `arguments` if they are long, and adds whether they `are_whole`.
fn abridge_arguments(record: &mut Record) {
    let mut are_whole = true;
    for (name, field) in record.iter_mut() {
        if let ("arguments", Field::Blob(encoded)) = (&**name, field) {
            let size = encoded.len();
            *encoded = abridged(std::mem::take(encoded));
            are_whole = encoded.len() == size;
        }
    }
    record.push(("are_whole".into(), Field::Integer(are_whole.into())));
}

fn one(db: &Transaction, sql: &str, values: impl Params) -> Result<Record, Fault> {
    db.one(sql, values, |row| record_of(&mut Vec::new(), row))
}

/// The first `most` rows, and whether there are more.
fn capped(
    db: &Transaction,
    sql: &str,
    values: impl Params,
    most: usize,
) -> Result<(Vec<Record>, bool), Fault> {
    let mut records = all(db, &format!("{sql} LIMIT {}", most + 1), values)?;
    let more = records.len() > most;
    records.truncate(most);
    Ok((records, more))
}

fn nested(name: &str, records: Vec<Record>) -> (Arc<str>, Field) {
    (name.into(), Field::Records(records))
}

fn field(value: ValueRef<'_>) -> Field {
    match value {
        ValueRef::Null => Field::Null,
        ValueRef::Integer(number) => Field::Integer(number),
        ValueRef::Real(number) => Field::Integer(number as i64),
        ValueRef::Text(text) => Field::Text(String::from_utf8_lossy(text).into()),
        ValueRef::Blob(bytes) => Field::Blob(bytes.into()),
    }
}
