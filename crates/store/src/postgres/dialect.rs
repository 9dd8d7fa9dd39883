//! Translates statements and values between SQLite's forms, which the store uses, and PostgreSQL's.

use std::borrow::Cow;
use std::error::Error;

use bytes::BytesMut;
use rusqlite::types::{ToSqlOutput, Value};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::error::Fault;

/// PostgreSQL's text cannot hold NUL, so that is stored as this character and a `0`, and this
/// character as itself and a `1`. Unicode sets it aside for a program's own use.
const ESCAPE: char = '\u{fdd0}';

/// Numbers the parameters as SQLite does, and drops the hints for SQLite's planner: `NOT INDEXED`,
/// the `CROSS` of a join, and a `+` directly before a column.
pub(super) fn translate(sql: &str) -> String {
    let sql = sql.replace(" NOT INDEXED", "").replace(" CROSS JOIN ", " JOIN ");
    let (mut translated, mut highest, mut is_quoted) = (String::new(), 0, false);
    let mut rest = sql.chars().peekable();
    while let Some(next) = rest.next() {
        is_quoted ^= next == '\'';
        match next {
            '+' if !is_quoted && rest.peek().is_some_and(char::is_ascii_lowercase) => {}
            '?' if !is_quoted => {
                let digits: String =
                    std::iter::from_fn(|| rest.next_if(char::is_ascii_digit)).collect();
                let number = digits.parse().unwrap_or(highest + 1);
                highest = number.max(highest);
                translated += &format!("${number}");
            }
            other => translated.push(other),
        }
    }
    translated
}

fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains('\0') && !text.contains(ESCAPE) {
        return text.into();
    }
    text.replace(ESCAPE, &format!("{ESCAPE}1")).replace('\0', &format!("{ESCAPE}0")).into()
}

fn unescape(stored: &str) -> String {
    let mut pieces = stored.split(ESCAPE);
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        // `substr` may have cut the text between an escape and its digit.
        match piece.split_at_checked(1) {
            Some(("0", rest)) => text.extend(["\0", rest]),
            Some(("1", rest)) => text.extend([ESCAPE.encode_utf8(&mut [0; 4]), rest]),
            _ => text += piece,
        }
    }
    text
}

/// A value on its way to the server or from it.
pub(super) struct Datum(pub Value);

impl Datum {
    pub(super) fn of(value: &dyn rusqlite::ToSql) -> Result<Self, Fault> {
        match value.to_sql()? {
            ToSqlOutput::Borrowed(value) => value.try_into().map(Self).map_err(Fault::damaged),
            ToSqlOutput::Owned(value) => Ok(Self(value)),
            _ => Err(Fault::damaged("a value has a form that only SQLite takes")),
        }
    }

    pub(super) fn size(&self) -> usize {
        match &self.0 {
            Value::Text(text) => text.len(),
            Value::Blob(bytes) => bytes.len(),
            _ => size_of::<i64>(),
        }
    }
}

/// The client logs its parameters if a Rust host asks it to, and they may be anyone's data.
impl std::fmt::Debug for Datum {
    fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(to, "<{} bytes>", self.size())
    }
}

impl ToSql for Datum {
    fn to_sql(
        &self,
        kind: &Type,
        to: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        match (&self.0, kind) {
            (Value::Null, _) => Ok(IsNull::Yes),
            (Value::Integer(number), &Type::BOOL) => (*number != 0).to_sql(kind, to),
            (Value::Integer(number), &Type::INT4) => i32::try_from(*number)?.to_sql(kind, to),
            (Value::Integer(number), _) => number.to_sql_checked(kind, to),
            (Value::Real(number), _) => number.to_sql_checked(kind, to),
            (Value::Text(text), _) => escape(text).to_sql_checked(kind, to),
            (Value::Blob(bytes), _) => bytes.to_sql_checked(kind, to),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Datum {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(Self(match *kind {
            Type::BOOL => Value::Integer(bool::from_sql(kind, raw)?.into()),
            Type::INT4 => Value::Integer(i32::from_sql(kind, raw)?.into()),
            Type::INT8 => Value::Integer(i64::from_sql(kind, raw)?),
            Type::FLOAT8 => Value::Real(f64::from_sql(kind, raw)?),
            Type::TEXT | Type::NAME => Value::Text(unescape(<&str>::from_sql(kind, raw)?)),
            Type::BYTEA => Value::Blob(raw.into()),
            Type::VOID => Value::Null,
            _ => return Err(format!("the store reads no column of the type {kind}").into()),
        }))
    }

    fn from_sql_null(_: &Type) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(Self(Value::Null))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_get_the_numbers_that_sqlite_gives_them() {
        assert_eq!(
            translate("VALUES (?1, ?1, ?, '?', ?12, ?)"),
            "VALUES ($1, $1, $2, '?', $12, $13)"
        );
    }

    #[test]
    fn hints_go_and_sums_stay() {
        assert_eq!(
            translate("SELECT a + b, '+c' FROM t NOT INDEXED CROSS JOIN u ON +status = 1"),
            "SELECT a + b, '+c' FROM t JOIN u ON status = 1"
        );
    }

    #[test]
    fn every_short_text_of_awkward_characters_comes_back() {
        let alphabet = ['\0', ESCAPE, '0', '1', 'é'];
        for number in 0..alphabet.len().pow(5) {
            let letter = |place| alphabet[number / alphabet.len().pow(place) % alphabet.len()];
            let text: String = (0..5).map(letter).collect();
            assert!(!escape(&text).contains('\0'));
            assert_eq!(unescape(&escape(&text)), text);
        }
    }
}
