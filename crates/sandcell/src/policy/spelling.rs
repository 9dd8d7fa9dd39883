//! Finding the word that someone meant.

/// The error for a `word` that is not among `known`, with the nearest spelling if one is near.
pub(super) fn unknown(kind: &str, word: &str, known: &[&str]) -> String {
    format!("unknown {kind} {word:?}; {}", suggest(word, known))
}

pub(super) fn suggest(word: &str, known: &[&str]) -> String {
    let nearest = known
        .iter()
        .map(|candidate| (strsim::jaro_winkler(&fold(word), &fold(candidate)), candidate))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((likeness, candidate)) if likeness > 0.8 => format!("did you mean {candidate:?}?"),
        Some(_) => format!("use one of {}", known.join(", ")),
        None => "there is none to choose from".to_owned(),
    }
}

/// Whether `word` looks like a slip of the hand for `name`. Short names get less leeway, because
/// they differ by little even when they are unrelated.
pub(super) fn is_near_miss(word: &str, name: &str) -> bool {
    let (word, name) = (fold(word), fold(name));
    let leeway = match word.len().max(name.len()) {
        0..=4 => 0,
        5..=11 => 1,
        _ => 2,
    };
    strsim::osa_distance(&word, &name) <= leeway
}

fn fold(word: &str) -> String {
    word.to_lowercase().replace(['_', '-'], "")
}
