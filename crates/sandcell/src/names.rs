//! The identifiers by which scripts know things whose own names Python would refuse.

use std::collections::{HashMap, HashSet};

const KEYWORDS: &str = "False None True and as assert async await break class continue def del \
    elif else except finally for from global if import in is lambda nonlocal not or pass raise \
    return try while with yield";

/// A different identifier for each of `names`. `given` has the aliases that names have already.
pub fn aliases(names: &[&str], given: &HashMap<&str, &str>) -> Vec<String> {
    let mut taken: HashSet<String> =
        names.iter().chain(given.values()).map(|name| name.to_string()).collect();
    let alias = |name: &&str| {
        if let Some(alias) = given.get(name) {
            return alias.to_string();
        }
        let mut alias = identifier(name);
        // A name that is an identifier keeps it.
        if alias != *name {
            while !taken.insert(alias.clone()) {
                alias.push('_');
            }
        }
        alias
    };
    names.iter().map(alias).collect()
}

/// `name`, changed as little as Python needs.
pub(crate) fn identifier(name: &str) -> String {
    let allowed = |c: char| if c.is_alphabetic() || c.is_ascii_digit() { c } else { '_' };
    let mut alias: String = name.chars().map(allowed).collect();
    if alias.chars().next().is_none_or(|first| first.is_ascii_digit()) {
        alias.insert(0, '_');
    }
    if KEYWORDS.split(' ').any(|keyword| keyword == alias) {
        alias.push('_');
    }
    alias
}
