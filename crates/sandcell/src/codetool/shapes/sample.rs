//! Takes the shape of a tool's results from their encoded form, with a bounded amount of work.

use std::collections::HashSet;
use std::hash::BuildHasher;

use sandcell_protocol::{Kind, Reader, Token};

use super::shape::{Dict, Field, MAX_DEPTH, MAX_KEYS, NONE, Shape};
use crate::tools::python::BULK_TYPES;

/// How many of one tool's results in a run are looked at.
const MAX_RESULTS: usize = 20;
/// How many of a collection's items are.
const MAX_ITEMS: usize = 30;
/// How many of their tokens are. Half-way through, only each collection's first item still is.
const MAX_EXAMINED: usize = 10_000;
/// How many more may be passed over, to reach what comes after a long list.
const MAX_SKIPPED: usize = 1_000_000;
/// A longer tuple is taken for a sequence.
const MAX_PLACES: usize = 12;
/// A longer key is data.
const MAX_KEY_BYTES: usize = 64;
const HASHED_BYTES: usize = 4_096;

/// What one tool returned in one run. Its keys may still be data, so it never leaves the engine.
#[derive(Debug, Default)]
pub(super) struct Sample {
    pub shape: Shape,
    /// The short texts among the arguments and the values. A key that is one of them is data.
    pub texts: HashSet<String>,
    /// How many of the results in `shape` answered arguments that an earlier one had.
    pub repeats: usize,
    results: usize,
    seen_results: Seen,
    seen_arguments: Seen,
    examined: usize,
    skipped: usize,
}

/// The length and a hash of the start of each different value.
#[derive(Debug, Default)]
struct Seen(HashSet<(usize, u64)>);

impl Seen {
    /// Notes a value, and returns whether it is new.
    fn insert(&mut self, value: &[u8]) -> bool {
        let hash = self.0.hasher().hash_one(&value[..value.len().min(HASHED_BYTES)]);
        self.0.insert((value.len(), hash))
    }
}

impl Sample {
    /// Looks at one more call.
    pub(super) fn add(&mut self, arguments: &[u8], result: &[u8]) {
        if self.results == MAX_RESULTS || self.examined >= MAX_EXAMINED / 2 {
            return;
        }
        self.results += 1;
        let mut reader = Reader::new(arguments);
        for token in std::iter::from_fn(|| reader.take().ok()).take(500) {
            self.texts.extend(short_text(token));
        }
        // Keys that recur pass for fields, but the same result twice is no such evidence.
        if self.seen_results.insert(result) {
            self.repeats += usize::from(!self.seen_arguments.insert(arguments));
            let mut shape = Shape::default();
            self.read(&mut Reader::new(result), &mut shape, 0);
            self.shape.merge(shape);
        }
    }

    /// Adds the next value to `shape`. Gives `None` if it had to stop before the value's end.
    fn read(&mut self, reader: &mut Reader<'_>, shape: &mut Shape, depth: usize) -> Option<()> {
        let token = self.examine(reader)?;
        let name = type_name(token);
        match token {
            Token::Tagged(Kind::Array | Kind::Series | Kind::Frame) => {
                // The payload is a tuple that begins with the name of the class.
                let (payload, class) = (reader.take().ok()?, short_text(reader.take().ok()?));
                let class = BULK_TYPES.into_iter().find(|it| Some(*it) == class.as_deref());
                shape.types.insert(class.unwrap_or(name).into());
                self.skip(reader, payload.children().saturating_sub(1))
            }
            Token::Dict(length) if depth < MAX_DEPTH => {
                let mut dict = Dict { count: 1, ..Dict::default() };
                let ended = self.read_entries(reader, length, &mut dict, depth + 1);
                shape.merge(Shape { dict: Some(dict.into()), ..Shape::default() });
                ended
            }
            Token::Tuple(length @ 1..=MAX_PLACES) if depth < MAX_DEPTH => {
                let mut places = vec![Shape::default(); length];
                let ended = places.iter_mut().try_for_each(|it| self.read(reader, it, depth + 1));
                shape.merge(Shape { places, ..Shape::default() });
                ended
            }
            Token::List(length)
            | Token::Tuple(length)
            | Token::Set(length)
            | Token::FrozenSet(length)
                if depth < MAX_DEPTH =>
            {
                let items = shape.items.entry(name.into()).or_default();
                let mut read = 0;
                while read < length.min(MAX_ITEMS) && (read == 0 || self.has_room()) {
                    self.read(reader, items, depth + 1)?;
                    read += 1;
                }
                self.skip(reader, length - read)
            }
            _ => {
                self.texts.extend(short_text(token));
                shape.types.insert(name.into());
                self.skip(reader, token.children())
            }
        }
    }

    fn read_entries(
        &mut self,
        reader: &mut Reader<'_>,
        length: usize,
        dict: &mut Dict,
        depth: usize,
    ) -> Option<()> {
        for index in 0..length {
            // The rest of a large map would use up the work that the keys after it need.
            let is_map = || index > 3 && dict.fields.iter().all(|it| it.shape.has_containers());
            if index > MAX_KEYS || (!self.has_room() && is_map()) {
                leave_open(dict);
                return self.skip(reader, 2 * (length - index));
            }
            let Some(key) = self.examine(reader) else {
                leave_open(dict);
                return None;
            };
            let mut shape = Shape::default();
            let ended = self
                .skip(reader, key.children())
                .and_then(|()| self.read(reader, &mut shape, depth));
            match short_text(key) {
                Some(key) => dict.add(Field { key, count: 1, shape }),
                None => dict.add_other(Shape::of_type(type_name(key)), shape),
            }
            if ended.is_none() {
                if index + 1 < length {
                    leave_open(dict);
                }
                return None;
            }
        }
        Some(())
    }

    fn has_room(&self) -> bool {
        self.examined < MAX_EXAMINED / 2
    }

    fn examine<'a>(&mut self, reader: &mut Reader<'a>) -> Option<Token<'a>> {
        self.examined += 1;
        reader.take().ok().filter(|_| self.examined <= MAX_EXAMINED)
    }

    fn skip(&mut self, reader: &mut Reader<'_>, mut values: usize) -> Option<()> {
        while values > 0 {
            // Each value has a token at least, so a list that is too long is given up at once.
            if self.skipped + values > MAX_SKIPPED {
                return None;
            }
            values = values - 1 + reader.take().ok()?.children();
            self.skipped += 1;
        }
        Some(())
    }
}

/// Notes that the dict has keys that were not reached.
fn leave_open(dict: &mut Dict) {
    dict.others.get_or_insert_default();
}

fn short_text(token: Token<'_>) -> Option<String> {
    match token {
        Token::Str(bytes) if bytes.len() <= MAX_KEY_BYTES => String::from_utf8(bytes.into()).ok(),
        _ => None,
    }
}

fn type_name(token: Token<'_>) -> &'static str {
    match token {
        Token::None => NONE,
        Token::Bool(_) => "bool",
        Token::Int(_) | Token::BigInt(_) => "int",
        Token::Float(_) => "float",
        Token::Str(_) => "str",
        Token::Bytes(_) => "bytes",
        Token::List(_) => "list",
        Token::Tuple(_) => "tuple",
        Token::Set(_) => "set",
        Token::FrozenSet(_) => "frozenset",
        Token::Dict(_) => "dict",
        Token::Tagged(Kind::Decimal) => "Decimal",
        Token::Tagged(Kind::Uuid) => "UUID",
        Token::Tagged(Kind::Opaque) => "object",
        Token::Tagged(kind) => kind.name(),
    }
}
