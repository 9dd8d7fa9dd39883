//! What it takes for a record to match a search.

use crate::ids::MIN_PREFIX;

/// Fewer digits than this are an amount or a status code, and not the start of an id.
const MIN_DIGITS: usize = 8;

/// The words of a search, in lower case.
pub(super) struct Words(Vec<String>);

impl Words {
    pub(super) fn new(search: &str) -> Self {
        Self(search.to_lowercase().split_whitespace().map(String::from).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether each word is in `text`, in any case, or begins one of `ids`.
    pub(super) fn are_in(&self, text: &str, ids: &[&str]) -> bool {
        let text = text.to_lowercase();
        self.0.iter().all(|word| text.contains(word) || begins_one(word, ids))
    }
}

fn begins_one(word: &str, ids: &[&str]) -> bool {
    let is_number = word.bytes().all(|byte| byte.is_ascii_digit());
    word.len() >= if is_number { MIN_DIGITS } else { MIN_PREFIX }
        && ids.iter().any(|id| id.starts_with(word))
}

/// What people call a failure whose own message has other words for it.
pub(super) fn other_names(error_class: &str) -> &'static str {
    match error_class {
        "Limits.seconds" | "TimeoutError" => "timeout time-out timed out",
        "Limits.memory" | "MemoryError" => "oom out of memory",
        "Limits.disk" => "disk full",
        "CellLost" => "crashed killed",
        _ => "",
    }
}
