//! What a rule reads of a call's validated arguments, which are an encoded dict.

use bigdecimal::BigDecimal;
use jiff::Timestamp;
use ring::digest::{Context, Digest, SHA256};
use sandcell_protocol::{Reader, Token};

use super::amount;
use crate::{Kind, text};

/// The number under `name`, if it is one and is finite.
pub(super) fn number(arguments: &[u8], name: &str) -> Option<BigDecimal> {
    read_number(&mut find(arguments, name)?)
}

/// A hash of a tool's name and the values under `names`, or the name that has no value.
///
/// Values that mean the same have the same hash: `5`, `5.0` and `Decimal("5.00")`, a list and a
/// tuple, dicts or sets in any order, and one instant in any time zone. Stores keep these hashes,
/// so the recipe must not change.
pub(super) fn key<'a>(
    arguments: &[u8],
    tool: &str,
    names: &'a [String],
) -> Result<String, &'a str> {
    let mut parts = Vec::new();
    for name in names {
        let value = find(arguments, name).and_then(|mut reader| hash(&mut reader));
        parts.push(digest("argument", [name.as_bytes(), value.ok_or(name.as_str())?.as_ref()]));
    }
    let key = digest("call", [tool.as_bytes(), unordered("arguments", parts).as_ref()]);
    Ok(sandcell_backend::hex(key.as_ref()))
}

/// A reader at the value under `name`. The session's lock is held, so the other arguments are
/// skipped rather than decoded.
fn find<'a>(arguments: &'a [u8], name: &str) -> Option<Reader<'a>> {
    let mut reader = Reader::new(arguments);
    let Token::Dict(_) = reader.take().ok()? else { return None };
    while reader.take().ok()? != Token::Str(name.as_bytes()) {
        let mut left = 1;
        while left > 0 {
            left = left - 1 + reader.take().ok()?.children();
        }
    }
    Some(reader)
}

/// A number passes through decimal text, which loses nothing.
fn read_number(reader: &mut Reader<'_>) -> Option<BigDecimal> {
    match reader.take().ok()? {
        Token::Int(number) => Some(number.into()),
        Token::BigInt(bytes) if bytes.len() <= 64 => amount::decimal(&text::big_int(bytes)),
        Token::Float(number) => amount::decimal(&number.to_string()),
        Token::Tagged(Kind::Decimal) => match reader.take().ok()? {
            Token::Str(text) => amount::decimal(str::from_utf8(text).ok()?),
            _ => None,
        },
        _ => None,
    }
}

/// A date and time that has an offset. Its text may end in a zone's name, in brackets.
fn read_instant(reader: &mut Reader<'_>) -> Option<Timestamp> {
    let Token::Tagged(Kind::DateTime) = reader.take().ok()? else { return None };
    let Token::Str(text) = reader.take().ok()? else { return None };
    str::from_utf8(text).ok()?.split('[').next()?.parse().ok()
}

/// The host's own codec made the arguments, which bounds the depth of the recursion.
fn hash(reader: &mut Reader<'_>) -> Option<Digest> {
    let mut ahead = reader.clone();
    if let Some(number) = read_number(&mut ahead) {
        *reader = ahead;
        return Some(digest("number", [number.normalized().to_plain_string()]));
    }
    let mut ahead = reader.clone();
    if let Some(instant) = read_instant(&mut ahead) {
        *reader = ahead;
        return Some(digest("instant", [instant.as_nanosecond().to_string()]));
    }
    let token = reader.take().ok()?;
    let items: Vec<_> = (0..token.children()).map(|_| hash(reader)).collect::<Option<_>>()?;
    Some(match token {
        Token::None => digest("none", items),
        Token::Bool(flag) => digest("number", [u8::from(flag).to_string()]),
        Token::Int(number) => digest("number", [number.to_string()]),
        Token::Float(number) => digest("number", [number.to_string()]),
        Token::BigInt(bytes) => digest("int", [bytes]),
        Token::Str(bytes) => digest("str", [bytes]),
        Token::Bytes(bytes) => digest("bytes", [bytes]),
        Token::List(_) | Token::Tuple(_) => digest("list", items),
        Token::Set(_) | Token::FrozenSet(_) => unordered("set", items),
        Token::Dict(_) => {
            unordered("dict", items.chunks(2).map(|it| digest("entry", it)).collect())
        }
        // A date or an id means what its text does, to a tool that takes either.
        Token::Tagged(_) => *items.first()?,
    })
}

fn unordered(kind: &str, mut parts: Vec<Digest>) -> Digest {
    parts.sort_unstable_by(|one, other| one.as_ref().cmp(other.as_ref()));
    digest(kind, parts)
}

fn digest(kind: &str, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Digest {
    let mut hash = Context::new(&SHA256);
    let mut put = |bytes: &[u8]| {
        hash.update(&(bytes.len() as u64).to_le_bytes());
        hash.update(bytes);
    };
    put(kind.as_bytes());
    parts.into_iter().for_each(|part| put(part.as_ref()));
    hash.finish()
}
