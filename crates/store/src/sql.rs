//! Statements and rows, in the same form for SQLite and PostgreSQL.
//!
//! A query is written once, with SQLite's `?` and `?1` for its parameters. Where the two disagree
//! on more than `postgres/dialect.rs` translates, [`Transaction::dialect`] picks between two texts.

use std::ops::ControlFlow;
use std::time::SystemTime;

use rusqlite::types::{FromSql, Value, ValueRef};
pub(crate) use rusqlite::{ToSql, params};
use serde::Deserializer;
use serde::de::value::{Error as DeserializeError, MapDeserializer};
use serde::de::{DeserializeOwned, IntoDeserializer, Visitor};

use crate::error::Fault;
use crate::{postgres, schema};

/// Stands for a filter that is not set, so that the parameters keep their numbers.
pub(crate) const UNSET: &str = "CAST(? AS TEXT) IS NULL";

/// A transaction that is under way.
pub(crate) enum Transaction<'a> {
    /// `version` is that of the file's schema.
    Sqlite {
        db: &'a rusqlite::Connection,
        version: i64,
    },
    Postgres(postgres::Transaction<'a>),
}

/// One row of a query's result.
pub(crate) enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a [tokio_postgres::Column], &'a [Value]),
}

/// The values of a statement's parameters: an array of one type, or [`params!`].
pub(crate) trait Params {
    fn with<T>(&self, work: impl FnOnce(&[&dyn ToSql]) -> T) -> T;
}

impl Params for &[&dyn ToSql] {
    fn with<T>(&self, work: impl FnOnce(&[&dyn ToSql]) -> T) -> T {
        work(self)
    }
}

impl<V: ToSql, const N: usize> Params for [V; N] {
    fn with<T>(&self, work: impl FnOnce(&[&dyn ToSql]) -> T) -> T {
        work(&self.each_ref().map(|value| value as &dyn ToSql))
    }
}

impl Transaction<'_> {
    /// Whichever of the two suits this database.
    pub(crate) fn dialect<T>(&self, sqlite: T, postgres: T) -> T {
        match self {
            Self::Sqlite { .. } => sqlite,
            Self::Postgres(_) => postgres,
        }
    }

    /// Whether the store has the present schema. A file that cannot be written is read as it is.
    pub(crate) fn has_current_schema(&self) -> bool {
        match self {
            Self::Sqlite { version, .. } => *version == schema::VERSION,
            Self::Postgres(_) => true,
        }
    }

    /// The microseconds by which the store's clock is ahead of this machine's.
    pub(crate) fn skew(&self) -> i64 {
        match self {
            Self::Sqlite { .. } => 0,
            Self::Postgres(db) => db.skew(),
        }
    }

    /// The present time by the store's clock.
    pub(crate) fn now(&self) -> i64 {
        crate::timestamp(SystemTime::now()) + self.skew()
    }

    /// Has the commit wait for no disk, so a crash of the server may lose it, as a power cut may
    /// lose what SQLite has written for [`ProcessDeath`](crate::database::Survives::ProcessDeath).
    pub(crate) fn commit_lazily(&self) -> Result<(), Fault> {
        match self {
            Self::Sqlite { .. } => Ok(()),
            Self::Postgres(db) => db.send("SET LOCAL synchronous_commit = off", &[]),
        }
    }

    /// Runs a statement whose result is of no interest. A server's reply is not waited for, so a
    /// failure may show only at a later statement, or at the commit.
    pub(crate) fn run(&self, sql: &str, values: impl Params) -> Result<(), Fault> {
        match self {
            Self::Sqlite { .. } => self.count_changes(sql, values).map(drop),
            Self::Postgres(db) => values.with(|values| db.send(sql, values)),
        }
    }

    /// Runs a statement, and counts the rows that it changed.
    pub(crate) fn count_changes(&self, sql: &str, values: impl Params) -> Result<usize, Fault> {
        values.with(|values| match self {
            Self::Sqlite { db, .. } => Ok(db.prepare_cached(sql)?.execute(values)?),
            Self::Postgres(db) => db.count_changes(sql, values),
        })
    }

    /// Inserts one row, and gives its `seq`.
    pub(crate) fn insert(&self, sql: &str, values: impl Params) -> Result<i64, Fault> {
        match self {
            Self::Sqlite { db, .. } => self.run(sql, values).map(|()| db.last_insert_rowid()),
            Self::Postgres(_) => self.one(&format!("{sql} RETURNING seq"), values, |it| it.get(0)),
        }
    }

    /// What `read` makes of each row of a query.
    pub(crate) fn rows<T>(
        &self,
        sql: &str,
        values: impl Params,
        mut read: impl FnMut(&Row<'_>) -> Result<T, Fault>,
    ) -> Result<Vec<T>, Fault> {
        let mut all = Vec::new();
        let mut keep = |row: &Row<'_>| {
            all.push(read(row)?);
            Ok(ControlFlow::Continue(()))
        };
        values.with(|values| self.query(sql, values, &mut keep))?;
        Ok(all)
    }

    /// What `read` makes of the first row of a query that has few, if it has any.
    pub(crate) fn first<T>(
        &self,
        sql: &str,
        values: impl Params,
        mut read: impl FnMut(&Row<'_>) -> Result<T, Fault>,
    ) -> Result<Option<T>, Fault> {
        let mut first = None;
        let mut keep = |row: &Row<'_>| {
            first = Some(read(row)?);
            Ok(ControlFlow::Break(()))
        };
        values.with(|values| self.query(sql, values, &mut keep))?;
        Ok(first)
    }

    /// Like [`first`](Self::first), for a query that must have a row.
    pub(crate) fn one<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        Ok(self.first(sql, values, read)?.ok_or(rusqlite::Error::QueryReturnedNoRows)?)
    }

    pub(crate) fn exists(&self, sql: &str, values: impl Params) -> Result<bool, Fault> {
        Ok(self.first(sql, values, |_| Ok(()))?.is_some())
    }

    /// Goes through a query that may have very many rows, until `visit` breaks off.
    pub(crate) fn scan(
        &self,
        sql: &str,
        values: impl Params,
        mut visit: impl FnMut(&Row<'_>) -> Result<ControlFlow<()>, Fault>,
    ) -> Result<(), Fault> {
        values.with(|values| match self {
            Self::Sqlite { .. } => self.query(sql, values, &mut visit),
            Self::Postgres(db) => db.scan(sql, values, &mut visit),
        })
    }

    fn query(&self, sql: &str, values: &[&dyn ToSql], visit: Visit<'_>) -> Result<(), Fault> {
        match self {
            Self::Sqlite { db, .. } => {
                let mut statement = db.prepare_cached(sql)?;
                let mut rows = statement.query(values)?;
                while let Some(row) = rows.next()?
                    && visit(&Row::Sqlite(row))?.is_continue()
                {}
                Ok(())
            }
            Self::Postgres(db) => db.query(sql, values, visit),
        }
    }
}

/// What is done with each row of a query.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(&Row<'_>) -> Result<ControlFlow<()>, Fault>;

/// A column's number or its name.
pub(crate) trait Column {
    fn index(self, row: &Row<'_>) -> Result<usize, Fault>;
}

impl Column for usize {
    fn index(self, _: &Row<'_>) -> Result<usize, Fault> {
        Ok(self)
    }
}

impl Column for &str {
    fn index(self, row: &Row<'_>) -> Result<usize, Fault> {
        let index = row.names().position(|name| name == self);
        Ok(index.ok_or_else(|| rusqlite::Error::InvalidColumnName(self.into()))?)
    }
}

impl Row<'_> {
    pub(crate) fn get<T: FromSql>(&self, column: impl Column) -> Result<T, Fault> {
        T::column_result(self.value(column.index(self)?)?).map_err(Fault::damaged)
    }

    pub(crate) fn value(&self, index: usize) -> Result<ValueRef<'_>, Fault> {
        match self {
            Self::Sqlite(row) => Ok(row.get_ref(index)?),
            Self::Postgres(_, values) => {
                Ok(values.get(index).ok_or(rusqlite::Error::InvalidColumnIndex(index))?.into())
            }
        }
    }

    pub(crate) fn width(&self) -> usize {
        match self {
            Self::Sqlite(row) => row.as_ref().column_count(),
            Self::Postgres(columns, _) => columns.len(),
        }
    }

    /// The names of its columns.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|index| match self {
            Self::Sqlite(row) => row.as_ref().column_name(index).unwrap_or_default(),
            Self::Postgres(columns, _) => columns[index].name(),
        })
    }
}

/// Reads the first columns of a row as a tuple.
macro_rules! tuple_from_row {
    ($($kind:ident $index:literal),+) => {
        impl<$($kind: FromSql),+> TryFrom<&Row<'_>> for ($($kind,)+) {
            type Error = Fault;

            fn try_from(row: &Row<'_>) -> Result<Self, Fault> {
                Ok(($(row.get::<$kind>($index)?,)+))
            }
        }
    };
}

tuple_from_row!(A 0, B 1);
tuple_from_row!(A 0, B 1, C 2);
tuple_from_row!(A 0, B 1, C 2, D 3);
tuple_from_row!(A 0, B 1, C 2, D 3, E 4);
tuple_from_row!(A 0, B 1, C 2, D 3, E 4, F 5);

/// Reads a row into a struct whose fields have the names of its columns.
pub(crate) fn from_row<T: DeserializeOwned>(row: &Row<'_>) -> Result<T, Fault> {
    let fields = (0..row.width()).map(|index| Cell(row.value(index).unwrap_or(ValueRef::Null)));
    T::deserialize(MapDeserializer::new(row.names().zip(fields))).map_err(Fault::damaged)
}

/// One value of a row, as serde reads it.
struct Cell<'a>(ValueRef<'a>);

impl<'de> Deserializer<'de> for Cell<'_> {
    type Error = DeserializeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        match self.0 {
            ValueRef::Null => visitor.visit_none(),
            ValueRef::Integer(number) => visitor.visit_i64(number),
            ValueRef::Real(number) => visitor.visit_f64(number),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => visitor.visit_bytes(bytes),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_bool(self.0 != ValueRef::Integer(0))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        if self.0 == ValueRef::Null { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl IntoDeserializer<'_> for Cell<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
