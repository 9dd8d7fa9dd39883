//! Making ids, and finding the record that a shortened one names.

use std::path::Path;

use ring::rand::{SecureRandom, SystemRandom};

use crate::error::{Error, Fault};
use crate::payload::{hex, label};
use crate::sql::Transaction;

/// The number of characters in a whole id.
const ID_LENGTH: usize = 16;
/// The fewest characters that may stand for an id, so that a stray key cannot approve a proposal.
pub(crate) const MIN_PREFIX: usize = 4;

/// A random id of 16 hexadecimal digits.
pub fn new_id() -> String {
    let mut bytes = [0; ID_LENGTH / 2];
    SystemRandom::new().fill(&mut bytes).expect("the kernel gives random bytes");
    hex(&bytes)
}

/// The whole id of the one run, task or proposal whose id starts with `prefix`.
pub(crate) fn resolve(
    db: &Transaction,
    noun: &str,
    prefix: &str,
    path: &Path,
) -> Result<String, Fault> {
    let sql = format!("SELECT id FROM {noun}s WHERE id >= ?1 AND id < ?2 LIMIT 2");
    let found: Vec<String> =
        db.rows(&sql, [prefix, &format!("{prefix}{}", char::MAX)], |row| row.get(0))?;
    let problem = match &found[..] {
        _ if prefix.len() < MIN_PREFIX => {
            format!("give at least {MIN_PREFIX} characters of the {noun}'s id, not {prefix:?}")
        }
        [id] => return Ok(id.clone()),
        [] => format!("the store {} has no {noun} {:?}", path.display(), label(prefix)),
        _ => format!("more than one {noun}'s id starts with {prefix:?}; give more of it"),
    };
    Err(Error::Usage(problem).into())
}

/// The whole id of a task by which to filter. One that is whole already is not looked up, since a
/// task may be written a moment after its first run.
pub(crate) fn resolve_task(db: &Transaction, prefix: &str, path: &Path) -> Result<String, Fault> {
    if prefix.len() == ID_LENGTH { Ok(prefix.into()) } else { resolve(db, "task", prefix, path) }
}
