//! Tells the keys that name a field, such as `total`, from those that are data, such as `alice`.
//!
//! No rule can be sure, and a stored shape reaches other users' sessions. So a key is stored only
//! if there is evidence that it names a field, and none that it is data.
//!
//! - An id, an address, a date, a path, or a text that was also an argument or a value is never
//!   stored.
//! - Nor is a key under one such as `by_team`, or among like values under a plural such as
//!   `accounts`, but for a few plurals such as `details`.
//! - A property, such as `id` or `unit_price`, is stored unless it is in a tally.
//! - Another common word, such as `carrier`, is stored if the dict's values differ in type, or it
//!   is a text beside a property, or it recurs in rows and holds no number.
//! - A dict's only key, around a dict or a list, is stored if it is a property such as `data`, a
//!   plural around a list, or in the tool's name.
//! - An uncommon word before a common one, such as `dwell_time`, is stored if the dict's values
//!   differ in type or it recurs, and no other key differs from it only in the first word.
//! - A word that often names a group, such as `sales`, or an uncommon one, is stored only if it
//!   holds a plain value in every row, or in calls with different arguments, and no other such key
//!   holds the same type.
//! - No key is stored whose records are like those under a doubtful key beside it.

use std::collections::HashSet;

use super::shape::{Dict, Field, NONE, Shape};

/// Words that the names of fields are commonly made of, in the singular.
const COMMON_WORDS: &str = include_str!("field_words.txt");
/// Those among them that name a property of something, such as `price`. Unlike `sales` or `open`,
/// they hardly ever name a team, a status or another group that a map might count by.
const PROPERTY_WORDS: &str = include_str!("property_words.txt");
/// Those among the common words that often name a department, a channel, a tier or the like, and so
/// are what a map counts by.
const GROUP_WORDS: &str = include_str!("group_words.txt");
/// Those among the common words, which are there for names such as `price_usd`.
const CURRENCIES: [&str; 3] = ["eur", "gbp", "usd"];
/// Plurals that name one record, and not several things.
const PLURAL_RECORDS: &str = "args arguments attributes bounds conditions coordinates coords \
    details dimensions fields limits links metrics options parameters params properties results \
    settings statistics stats timestamps totals";
/// First words that make a field of any name.
const PREFIXES: [&str; 6] = ["can", "has", "is", "last", "n", "num"];
const MAX_WORDS: usize = 6;

/// Who is going to read a shape.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Audience {
    /// The model whose script got the result.
    ThisSession,
    /// Any later session on the store.
    Anyone,
}

/// What a key looks like by itself, from the most to the least like the name of a field.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
enum Look {
    /// All of its words are common in fields' names, and the last names a property: `unit_price`.
    Property,
    /// All of its words are common: `carrier`.
    Common,
    /// Likewise, but they may as well name a group: `sales`.
    Group,
    /// It is written as an identifier, and its last word is common: `dwell_time`.
    Compound,
    /// It is written as an identifier in lower case: `dwell`, but also `alice`.
    Identifier,
    /// It is made of other words: `Dwell`, but also `Alice Smith`.
    Words,
    /// It has the digits or signs of an id, a date, an address or a path, or was seen as a value.
    Data,
}

pub(super) struct Keys<'a> {
    common: HashSet<&'static str>,
    properties: HashSet<&'static str>,
    groups: HashSet<&'static str>,
    /// The words of the tool's name, which every session knows.
    name_words: Vec<String>,
    /// The texts that were seen as arguments or values, and the words in them.
    texts: &'a HashSet<String>,
    words_of_texts: HashSet<String>,
    /// How many of the results came from calls whose arguments had been seen before.
    repeats: usize,
}

impl<'a> Keys<'a> {
    pub(super) fn new(tool: &str, texts: &'a HashSet<String>, repeats: usize) -> Self {
        Self {
            common: COMMON_WORDS.split_whitespace().collect(),
            properties: PROPERTY_WORDS.split_whitespace().collect(),
            groups: GROUP_WORDS.split_whitespace().collect(),
            name_words: words(tool),
            texts,
            words_of_texts: texts.iter().flat_map(|it| words(it)).collect(),
            repeats,
        }
    }

    /// `shape` without the keys that are not for `audience`.
    pub(super) fn redact(&self, shape: Shape, audience: Audience) -> Shape {
        let Shape { types, items, places, dict } = shape;
        Shape {
            types,
            items: items.into_iter().map(|(kind, it)| (kind, self.redact(it, audience))).collect(),
            places: places.into_iter().map(|it| self.redact(it, audience)).collect(),
            dict: dict.map(|it| self.redact_dict(*it, audience).into()),
        }
    }

    fn redact_dict(&self, dict: Dict, audience: Audience) -> Dict {
        let kept = self.fields_to_keep(&dict, audience);
        let mut redacted = Dict { fields: Vec::new(), ..dict };
        for (mut field, is_kept) in dict.fields.into_iter().zip(kept) {
            if audience == Audience::Anyone && self.holds_a_map(&field) {
                field.shape.forget_keys();
            }
            if is_kept {
                redacted.fields.push(Field { shape: self.redact(field.shape, audience), ..field });
            } else {
                redacted.add_other(Shape::of_type("str"), field.shape);
            }
        }
        // The values of a map are judged together, since a key that they share is likely a field.
        redacted.others = redacted.others.map(|(keys, it)| (keys, self.redact(it, audience)));
        redacted
    }

    fn fields_to_keep(&self, dict: &Dict, audience: Audience) -> Vec<bool> {
        let evidence = Evidence {
            looks: dict.fields.iter().map(|it| self.look(&it.key)).collect(),
            kinds: dict.fields.iter().map(|it| kind(&it.shape)).collect(),
            holds_unlike_records: self.holds_unlike_records(dict),
            keys: self,
            dict,
        };
        let places = 0..dict.fields.len();
        match audience {
            Audience::ThisSession => {
                let may_be_record = evidence.may_be_record();
                places.map(|at| may_be_record && evidence.looks[at] < Look::Data).collect()
            }
            Audience::Anyone if evidence.is_record() => {
                let is_echo = |at: usize| self.is_echo(&dict.fields[at].key, evidence.looks[at]);
                places.map(|at| evidence.is_field(at) && !is_echo(at)).collect()
            }
            Audience::Anyone => vec![false; places.len()],
        }
    }

    /// Whether the key was also seen as data, or was made from some, as `ada_total` is from `Ada`.
    fn is_echo(&self, key: &str, look: Look) -> bool {
        let is_borrowed =
            |word: &String| !self.is_common(word) && self.words_of_texts.contains(word);
        look != Look::Property && (self.texts.contains(key) || words(key).iter().any(is_borrowed))
    }

    /// Whether two of the values are records, or lists of them, that share few of their fields.
    fn holds_unlike_records(&self, dict: &Dict) -> bool {
        let names = |field: &'_ Field| -> Option<HashSet<String>> {
            let keys = field.shape.keys().into_iter().filter(|it| self.look(it) <= Look::Group);
            Some(keys.map(String::from).collect::<HashSet<_>>()).filter(|it| !it.is_empty())
        };
        let mut records = dict.fields.iter().filter_map(names);
        let Some(first) = records.next() else { return false };
        records.any(|it| 2 * it.intersection(&first).count() <= it.len().min(first.len()))
    }

    fn look(&self, key: &str) -> Look {
        let (words, bare) = (words(key), key.trim_start_matches(['_', '@', '$']));
        let is_plain = |c: char| c.is_alphanumeric() || " _-.".contains(c);
        if words.is_empty() || words.len() > MAX_WORDS || !bare.chars().all(is_plain) {
            return Look::Data;
        }
        // A dot is as likely to be in the name of a host or a file, and `@name` is someone's handle.
        let is_odd = bare.contains('.') || key.starts_with('@');
        let is_common = |word: &String| self.is_common(word);
        let is_identifier = !is_odd && bare.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        // A capital or a currency by itself is more likely data than a field.
        let is_code = (key.len() == 1 && key != words[0])
            || CURRENCIES.iter().any(|it| key.eq_ignore_ascii_case(it));
        // A script must not be able to leave a phrase for other sessions by having a tool echo it.
        let is_echo = words.len() > 2 && self.texts.contains(key);
        if words.iter().all(is_common) && !bare.contains('.') && !is_code && !is_echo {
            let is_property = words.last().is_some_and(|it| is_among(&self.properties, it));
            // `total_sales` and `is_admin` name no group, as `customer_support` does.
            let is_qualified = words.len() > 1
                && (is_among(&self.properties, &words[0]) || PREFIXES.contains(&&*words[0]));
            if is_property {
                Look::Property
            } else if self.may_name_group(key) && !is_qualified {
                Look::Group
            } else {
                Look::Common
            }
        } else if is_odd || self.texts.contains(key) || words.iter().any(|it| self.is_number(it)) {
            Look::Data
        } else if is_identifier && words.len() > 1 && words.last().is_some_and(is_common) {
            Look::Compound
        } else if is_identifier && bare.starts_with(|c: char| c.is_lowercase()) {
            Look::Identifier
        } else {
            Look::Words
        }
    }

    fn holds_a_map(&self, field: &Field) -> bool {
        // `sales` is one department, and no plural.
        names_a_map(&field.key) || (lists_its_own(field) && !self.may_name_group(&field.key))
    }

    fn may_name_group(&self, key: &str) -> bool {
        words(key).last().is_some_and(|it| is_among(&self.groups, it))
    }

    fn is_in_name(&self, key: &str) -> bool {
        let name = self.name_words.iter().map(String::as_str).collect();
        words(key).iter().all(|word| is_among(&name, word))
    }

    fn is_number(&self, word: &str) -> bool {
        word.contains(char::is_numeric) && !self.is_common(word)
    }

    fn is_common(&self, word: &str) -> bool {
        is_among(&self.common, word)
    }
}

/// Whether a key such as `by_team` or `salesPerRegion` says that the keys under it are data.
fn names_a_map(key: &str) -> bool {
    words(key).iter().rev().skip(1).any(|it| it == "by" || it == "per")
}

/// Whether a plural such as `accounts` holds a dict of like values, which are then the accounts.
fn lists_its_own(field: &Field) -> bool {
    let is_plural = |word: &String| {
        word.ends_with('s')
            && !["ss", "us", "is"].iter().any(|it| word.ends_with(it))
            && !PLURAL_RECORDS.split(' ').any(|it| it == word)
    };
    let values = field.shape.dict.iter().flat_map(|it| &it.fields);
    words(&field.key).last().is_some_and(is_plural)
        && values.filter_map(|it| kind(&it.shape)).collect::<HashSet<_>>().len() <= 1
}

/// Whether the word, or its singular, is one of `words`.
fn is_among(words: &HashSet<&str>, word: &str) -> bool {
    let has = |word: &str| words.contains(word);
    has(word)
        || word.strip_suffix('s').is_some_and(|it| it.len() > 1 && has(it))
        || word.strip_suffix("ies").is_some_and(|it| has(&format!("{it}y")))
        || word.strip_suffix("es").is_some_and(|it| it.ends_with(['s', 'x', 'h']) && has(it))
}

/// What is known of the keys of the dicts at one place, in the order of their fields.
struct Evidence<'a> {
    dict: &'a Dict,
    looks: Vec<Look>,
    kinds: Vec<Option<&'a str>>,
    holds_unlike_records: bool,
    keys: &'a Keys<'a>,
}

impl Evidence<'_> {
    /// How many keys look at least so much like a field's name.
    fn count(&self, worst: Look) -> usize {
        self.looks.iter().filter(|it| **it <= worst).count()
    }

    fn are_mostly(&self, worst: Look) -> bool {
        2 * self.count(worst) > self.looks.len()
    }

    /// Fields tend to differ in type, and the values of a map do not.
    fn has_mixed_types(&self) -> bool {
        self.kinds.iter().flatten().collect::<HashSet<_>>().len() > 1
    }

    /// Whether the key recurs in each of several records. Asking again gives no further record.
    fn is_in_every_row(&self, at: usize) -> bool {
        self.dict.count > 1 + self.keys.repeats && self.dict.fields[at].count == self.dict.count
    }

    /// Whether the dicts have fields, as opposed to being maps.
    fn is_record(&self) -> bool {
        self.are_mostly(Look::Group) || (self.has_mixed_types() && self.are_mostly(Look::Words))
    }

    fn may_be_record(&self) -> bool {
        let is_wrapper =
            self.looks == [Look::Identifier] && self.dict.fields[0].shape.has_containers();
        let are_rows = (0..self.looks.len()).all(|at| self.is_in_every_row(at));
        let likely = self.count(Look::Compound);
        self.is_record() || is_wrapper || 2 * likely >= self.looks.len() || (are_rows && likely > 0)
    }

    /// The other keys whose values are of the same kind, as the entries of one map would be.
    fn alike(&self, at: usize) -> impl Iterator<Item = usize> {
        let is_alike =
            move |other: usize| self.kinds[other].is_none_or(|it| Some(it) == self.kinds[at]);
        (0..self.looks.len()).filter(move |&other| other != at && is_alike(other))
    }

    /// Whether the company that a key keeps makes it an entry of a map, whatever its own words are.
    fn is_among_entries(&self, at: usize) -> bool {
        let Field { key, shape, .. } = &self.dict.fields[at];
        let is_label =
            |it: &usize| self.looks[*it] == Look::Group || self.looks[*it] > Look::Compound;
        let labels: Vec<_> = self.alike(at).filter(is_label).collect();
        let is_property = self.looks[at] == Look::Property;
        // `Delivery` beside `id` was not named by whoever named the fields.
        let is_capitalized = |key: &str| key.starts_with(char::is_uppercase);
        let stands_out =
            is_capitalized(key) && !self.dict.fields.iter().all(|it| is_capitalized(&it.key));
        if shape.has_containers() {
            let is_twin = |other: &usize| shape.resembles(&self.dict.fields[*other].shape);
            stands_out || labels.iter().any(is_twin)
        } else if is_property {
            // `{"email": 3, "phone": 5}` is a tally.
            let is_tally = self.kinds[at] == Some("number") && !self.has_mixed_types();
            is_tally && words(key).len() == 1 && self.keys.may_name_group(key)
        } else {
            stands_out || (self.kinds[at] == Some("number") && labels.len() > 1)
        }
    }

    /// Whether a key of a record names a field beyond reasonable doubt.
    fn is_field(&self, at: usize) -> bool {
        let (Self { dict, looks, kinds, .. }, is_repeated) = (self, self.is_in_every_row(at));
        let Field { key, shape, .. } = &dict.fields[at];
        let has_support = is_repeated || (self.has_mixed_types() && self.count(Look::Compound) > 1);
        // Uncommon keys with values of one kind may be a map among the fields, as in a table with
        // a column for each person.
        let mut alike = self.alike(at).filter(|&other| looks[other] > Look::Common);
        match looks[at] {
            _ if self.is_among_entries(at) => false,
            Look::Property => true,
            // A lone key may wrap a result, or be all that a map has.
            Look::Common if looks.len() == 1 && shape.has_containers() => {
                let is_plural = kinds[at] == Some("list") && key.ends_with('s');
                is_plural || names_a_map(key) || self.keys.is_in_name(key)
            }
            // With nothing to set it apart, `open: 3` may be an entry of a map, even in every row.
            Look::Common => {
                let are_named_texts = kinds[at] == Some("str")
                    && self.count(Look::Property) > 0
                    && self.count(Look::Common) == looks.len();
                self.has_mixed_types()
                    || are_named_texts
                    || self.holds_unlike_records
                    || (is_repeated && kinds[at] != Some("number"))
            }
            // `alice_total` and `bob_total` differ only in what is data.
            Look::Compound => {
                let last_word = |at: usize| words(&dict.fields[at].key).pop();
                has_support && !alike.any(|other| last_word(other) == last_word(at))
            }
            // In a single dict, nothing tells `aisle: "B"` from `alice: "admin"`, and in any number
            // of them, nothing tells a map of one entry from a record within a record.
            Look::Group | Look::Identifier => {
                is_repeated
                    && looks.len() > 1
                    && !shape.has_containers()
                    && !alike.any(|other| looks[other] != Look::Compound)
            }
            Look::Words | Look::Data => false,
        }
    }
}

/// The words of a key in lower case, whether it is written as `a_b`, `aB`, `a-b` or `A B`.
fn words(key: &str) -> Vec<String> {
    let (mut spaced, mut last) = (String::new(), ' ');
    for c in key.chars() {
        if c.is_uppercase() && last.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphanumeric() { c } else { ' ' });
        last = c;
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

/// Roughly what type the values have. `None` if they were all `None`.
fn kind(shape: &Shape) -> Option<&str> {
    if shape.has_containers() {
        return Some(if shape.dict.is_some() { "dict" } else { "list" });
    }
    let name = shape.types.iter().map(String::as_str).find(|it| *it != NONE)?;
    Some(if ["int", "float", "Decimal"].contains(&name) { "number" } else { name })
}
