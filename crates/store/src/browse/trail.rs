//! The audit trail, newest first. A page that has searched its share ends early.

use std::ops::ControlFlow;

use super::review::ROWS;
use super::search::Words;
use super::{Field, Record, abridge_arguments, nested, record_of};
use crate::error::Error;
use crate::{Store, abridge, audit};

/// The most entries that one page searches.
const SHARE: usize = 10_000;

impl Store {
    /// The `rows` before `key` that have all of the words, and the key of the `next` page.
    pub fn trail(&self, words: &str, key: Option<i64>) -> Result<Record, Error> {
        self.mark_abandoned()?;
        let words = Words::new(words);
        self.database.read(|db| {
            let sql = format!("{} WHERE audit.seq < ? ORDER BY audit.seq DESC", audit::select(db));
            let (mut rows, mut read, mut last, mut next) = (Vec::new(), 0, 0, Field::Null);
            let mut names = Vec::new();
            db.scan(&sql, [key.unwrap_or(i64::MAX)], |entry| {
                if rows.len() >= ROWS || read >= SHARE {
                    next = Field::Integer(last);
                    return Ok(ControlFlow::Break(()));
                }
                (read, last) = (read + 1, entry.get(0)?);
                let mut record = record_of(&mut names, entry)?;
                abridge_arguments(&mut record);
                if words.is_empty() || matches(&record, &words) {
                    rows.push(record);
                }
                Ok(ControlFlow::Continue(()))
            })?;
            Ok(vec![nested("rows", rows), ("next".into(), next)])
        })
    }
}

fn matches(entry: &Record, words: &Words) -> bool {
    let (mut text, mut ids) = (String::new(), Vec::new());
    for (name, field) in entry {
        match (&**name, field) {
            ("run" | "proposal" | "arguments_sha256", Field::Text(id)) => ids.push(id.as_str()),
            (_, Field::Text(part)) => text.extend([part, "\n"]),
            (_, Field::Blob(arguments)) => abridge::words(arguments, &mut text),
            _ => {}
        }
    }
    words.are_in(&text, &ids)
}
