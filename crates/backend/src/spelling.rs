//! Suggests the word that someone meant when they misspelled one.

use crate::{Error, Result};

/// The one of `all` that has the name `word`. The error is a mistake in a policy.
pub fn choose<T: Copy>(
    kind: &str,
    word: &str,
    all: &[T],
    name: fn(T) -> &'static str,
) -> Result<T> {
    let names = || all.iter().copied().map(name).collect::<Vec<_>>();
    let found = all.iter().copied().find(|it| name(*it) == word);
    found.ok_or_else(|| Error::Policy(unknown(kind, word, &names())))
}

/// The error for a `word` that is not among `known`, with the nearest spelling if one is near.
pub fn unknown(kind: &str, word: &str, known: &[&str]) -> String {
    format!("unknown {kind} {word:?}; {}", suggest(word, known))
}

/// The advice for a misspelled `word`: the nearest of `known`, or else all of them.
pub fn suggest(word: &str, known: &[&str]) -> String {
    let nearest = known
        .iter()
        .map(|candidate| (strsim::jaro_winkler(&fold(word), &fold(candidate)), candidate))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((likeness, candidate)) if likeness > 0.8 => format!("did you mean {candidate:?}?"),
        Some(_) => {
            let quoted: Vec<_> = known.iter().map(|it| format!("{it:?}")).collect();
            format!("use one of {}", quoted.join(", "))
        }
        None => "there is none to choose from".to_owned(),
    }
}

/// A name, ready to be compared with many others.
pub struct Word {
    folded: String,
    /// One bit for each character in the name. A typo changes at most two bits, which rules out
    /// most pairs of names cheaply.
    characters: u128,
}

impl Word {
    /// Prepares `name`, ignoring its case, underscores and hyphens.
    pub fn new(name: &str) -> Self {
        let folded = fold(name);
        let characters = folded.chars().fold(0, |all, it| all | 1 << (u32::from(it) % 128));
        Self { folded, characters }
    }

    /// Whether this looks like a typo for `other`. Short names get less leeway, because they differ
    /// by little even when they are unrelated.
    pub fn is_near(&self, other: &Self) -> bool {
        let leeway = match self.folded.len().max(other.folded.len()) {
            0..=4 => 0,
            5..=11 => 1,
            _ => 2,
        };
        (self.characters ^ other.characters).count_ones() as usize <= 2 * leeway
            && strsim::osa_distance(&self.folded, &other.folded) <= leeway
    }
}

fn fold(word: &str) -> String {
    word.to_lowercase().replace(['_', '-'], "")
}
