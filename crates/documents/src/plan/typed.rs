//! Finds the references to a document's own clauses that are typed as plain English.

use std::collections::HashSet;
use std::ops::Range;

use crate::Snapshot;

/// The words after which a number is taken for a reference, in the singular or the plural.
const CITING: &str =
    "clause subclause section subsection article paragraph subparagraph para item cl art §";
/// Likewise, those that name a part which counts its paragraphs from 1 again.
const PARTS: &str = "schedule annex appendix exhibit";
/// The words by which the name of a law is known, and those by which another document's is.
const LAWS: &str = "act code regulation directive ordinance statute convention treaty constitution";
const DOCUMENTS: &str = "agreement contract deed lease licence license addendum amendment indenture \
                         charter bylaw article rule law order policy plan term condition title";

#[derive(Debug)]
pub(super) struct Typed {
    /// Such as `clause`.
    pub word: &'static str,
    /// Where its number is.
    pub range: Range<usize>,
    /// The part that it says the clause is in, such as `schedule 2`.
    pub part: Option<String>,
}

/// What a document calls itself, in lower case.
pub(super) struct OwnNames(HashSet<String>);

#[derive(Clone, PartialEq)]
enum Scope {
    Own,
    Part(String),
    /// A law, or another document.
    Foreign,
}

fn listed(list: &'static str, word: &str) -> Option<&'static str> {
    let singular = word.strip_suffix(['s', 'S']).unwrap_or(word);
    list.split(' ').find(|it| it.eq_ignore_ascii_case(singular))
}

pub(super) fn is_part(word: &str) -> bool {
    listed(PARTS, word).is_some()
}

fn bare(word: &str) -> &str {
    word.trim_matches(|it: char| !it.is_alphanumeric())
}

/// Such as `schedule 2`, if the text begins so.
pub(super) fn part_named(text: &str) -> Option<String> {
    let mut words = text.split_whitespace().map(bare);
    Some(format!("{} {}", listed(PARTS, words.next()?)?, words.next()?.to_lowercase()))
}

fn is_acronym(word: &str) -> bool {
    let letters = || word.chars().filter(|it| *it != '.');
    letters().count() >= 3 && letters().all(char::is_uppercase)
}

/// The capitalised words with which `words` begin, up to the first that `ends` a name.
fn name<'a>(words: impl Iterator<Item = &'a str>, ends: impl Fn(&str) -> bool) -> Option<String> {
    let mut name = Vec::new();
    for word in words.take(12) {
        let is_link = !name.is_empty() && ["of", "and", "for", "on"].contains(&word);
        if !is_link && bare(word).starts_with(char::is_lowercase) {
            break;
        }
        name.push(bare(word));
        if ends(bare(word)) {
            return Some(name.join(" ").to_lowercase());
        }
        if word.ends_with(['.', ',', ';', ':']) {
            break;
        }
    }
    None
}

fn ends_title(word: &str) -> bool {
    listed(LAWS, word).or_else(|| listed(DOCUMENTS, word)).is_some()
}

impl OwnNames {
    /// Its title, and whatever it calls `this`.
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let mut names = HashSet::from(["agreement", "contract"].map(String::from));
        let texts = || snapshot.paragraphs.iter().map(|it| &it.text).filter(|it| !it.is_empty());
        names.extend(texts().take(1).filter_map(|it| name(it.split_whitespace(), ends_title)));
        for mut words in texts().map(|it| it.split_whitespace()) {
            while words.any(|it| ["this", "This", "these", "These"].contains(&it)) {
                names.extend(name(words.clone(), |it| ends_title(it) || is_acronym(it)));
            }
        }
        Self(names)
    }

    /// Each number that follows a word such as `clause`, unless it is another document's.
    pub(super) fn references(&self, text: &str) -> Vec<Typed> {
        let mut found = Vec::new();
        let mut next: Option<(List, Scope)> = None;
        for list in lists(text).into_iter().rev() {
            // As in "section 2 and section 3 of the Act", or "paragraph 2 of Schedule 1 to the Act".
            let is_shared = next.as_ref().is_some_and(|(next, scope)| {
                let gap = text[list.end..next.start].trim();
                gap == "of" && *scope == Scope::Foreign
                    || next.word == list.word && ["and", "or", ",", ", and"].contains(&gap)
            });
            let scope = match next {
                Some((_, scope)) if is_shared => scope,
                _ => self.scope(text, &list),
            };
            let part = if let Scope::Part(part) = &scope { Some(part) } else { None };
            let numbers = list.numbers.iter().rev().filter(|_| scope != Scope::Foreign);
            found.extend(numbers.map(|it| Typed {
                word: list.word,
                range: it.clone(),
                part: part.cloned(),
            }));
            next = Some((list, scope));
        }
        found.reverse();
        found
    }

    fn scope(&self, text: &str, list: &List) -> Scope {
        let is_shouted = is_acronym(text[list.start..].split_whitespace().next().unwrap_or(""));
        let is_law = |it: &str| listed(LAWS, it).is_some() || !is_shouted && is_acronym(it);
        let after = without_asides(&text[list.end..text.floor_char_boundary(list.end + 300)]);
        let (link, rest) = after.split_once(char::is_whitespace).unwrap_or((after, ""));
        let other = if link.eq_ignore_ascii_case("of") || link == "to" && is_part(list.word) {
            if let Some(part) = part_named(rest) {
                return Scope::Part(part);
            }
            let is_article = |it: &&str| listed("the that said", it).is_some();
            let mut words = rest.split_whitespace().skip_while(is_article).peekable();
            let is_own = |it: &&str| {
                ["this", "these"].contains(&&*it.to_lowercase()) || listed(CITING, it).is_some()
            };
            if words.peek().is_some_and(|it| is_own(it) && *it != "Articles") {
                return Scope::Own;
            }
            name(words, |it| ends_title(it) || is_law(it))
        } else if is_shouted || ["clause", "subclause", "cl"].contains(&list.word) {
            None
        } else {
            // As in "Article 28 GDPR", "15 U.S.C. § 78" or "Companies Act 2006, section 2".
            let is_year = |it: &&str| it.len() < 6 && bare(it).len() == 4 && !it.ends_with('.');
            let mut before = text[..list.start].split_whitespace().rev().peekable();
            before.next_if(|it| is_year(it) && bare(it).parse::<u16>().is_ok());
            let before =
                before.next().filter(|it| is_law(it) && !it.starts_with(char::is_lowercase));
            let before = before.filter(|it| it.matches('.').count() != 1).map(str::to_lowercase);
            let follows = after.starts_with(char::is_uppercase);
            before.or_else(|| name(after.split_whitespace(), is_law).filter(|_| follows))
        };
        if other.is_some_and(|it| !self.0.contains(&it)) { Scope::Foreign } else { Scope::Own }
    }
}

/// Passes over what may follow a number, as in `2 (Fees)` and `2(a) and (b)`.
fn without_asides(text: &str) -> &str {
    let mut rest = text.trim_start();
    loop {
        let unlinked = ["and", "or", "to", ","].iter().find_map(|it| rest.strip_prefix(it));
        let aside = unlinked.unwrap_or(rest).trim_start().strip_prefix('(');
        match aside.and_then(|it| it.split_once(')')) {
            Some((_, after)) => rest = after.trim_start(),
            None => return rest,
        }
    }
}

/// A word such as `clauses`, with the numbers that follow it.
struct List {
    word: &'static str,
    start: usize,
    end: usize,
    numbers: Vec<Range<usize>>,
}

fn lists(text: &str) -> Vec<List> {
    let (mut found, mut is_citing, mut is_due, mut end) = (Vec::new(), false, false, 0);
    for token in
        text.split_inclusive(|it: char| it.is_whitespace() || matches!(it, '§' | '-' | '–'))
    {
        let start = end;
        end += token.len();
        let mut word =
            token.trim_end_matches(|it: char| !it.is_alphanumeric() && !")§".contains(it));
        while word.ends_with(')')
            && word.matches(')').count() > word.matches('(').count()
            && word.len() < 40
        {
            word = word[..word.len() - 1].trim_end_matches('.');
        }
        let name = word.trim_start_matches(['(', '[']);
        let is_roman = !word.is_empty() && word.bytes().all(|it| b"IVXL".contains(&it));
        let is_number = word.starts_with(|it: char| it.is_ascii_digit()) || is_roman;
        if let Some(word) = listed(CITING, name).or_else(|| listed(PARTS, name)) {
            found.push(List { word, start, end, numbers: Vec::new() });
            (is_citing, is_due) = (true, true);
        } else if let Some(list) = found.last_mut().filter(|_| is_citing && is_number && is_due) {
            list.end = start + word.len();
            list.numbers.push(start..list.end);
            is_due = token[word.len()..].contains([',', '-', '–']);
        } else if ["and", "or", "to", "through", "and/or"].contains(&word) {
            is_due = true;
        } else if !word.is_empty() {
            is_citing = false;
        }
    }
    found.retain(|it| !it.numbers.is_empty());
    found
}
