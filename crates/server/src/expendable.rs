//! The sessions whose clients have saved them, and keep them only to spare the next turn a restore.
//! They give up their places to sessions that have work to do.

use std::collections::VecDeque;

use parking_lot::Mutex;
use sandcell_remote::Hangup;

const GIVEN_UP: &str = "the session was saved and idle, and its place was needed";

/// Each one's connection, its key's id and its link, those that have been idle longest first.
#[derive(Debug, Default)]
pub(crate) struct Expendable(Mutex<VecDeque<(u64, String, Hangup)>>);

impl Expendable {
    pub(crate) fn add(&self, connection: u64, key: &str, link: Hangup) {
        self.remove(connection);
        self.0.lock().push_back((connection, key.to_owned(), link));
    }

    pub(crate) fn remove(&self, connection: u64) {
        self.0.lock().retain(|(it, ..)| *it != connection);
    }

    /// Ends the one that has been idle longest, of one `key` or of any. Returns whether there was one.
    pub(crate) fn end_one(&self, key: Option<&str>) -> bool {
        let mut sessions = self.0.lock();
        let found = sessions.iter().position(|(_, it, _)| key.is_none_or(|key| key == it));
        let ended = found.and_then(|index| sessions.remove(index));
        ended.inspect(|(.., link)| link.cut(GIVEN_UP)).is_some()
    }
}
