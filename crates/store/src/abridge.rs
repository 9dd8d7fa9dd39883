//! Shortens long arguments for the audit log and for lists. Numbers and dates always stay whole.

use sandcell_protocol::{Kind, Value};

use crate::payload::clip;

/// Arguments of up to this many bytes are kept as they are.
const ROOM: usize = 8 << 10;
/// However many neighbours a value has, it gets this much room.
const LEAST_ROOM: usize = 64;
/// The most arguments that are kept by name.
const MAX_NAMES: usize = 256;

/// Encoded arguments, with what is too long replaced by a count.
pub(crate) fn abridged(encoded: Vec<u8>) -> Vec<u8> {
    if encoded.len() <= ROOM {
        return encoded;
    }
    let short = match Value::decode(&encoded, u64::MAX) {
        Ok(Value::Dict(named)) => shorten_entries(named, ROOM, MAX_NAMES),
        Ok(other) => shorten(other, ROOM),
        Err(_) => left_out(encoded.len(), "bytes"),
    };
    short.encode(u64::MAX).unwrap_or_default()
}

fn shorten(value: Value, room: usize) -> Value {
    let size = size(&value);
    match value {
        _ if size <= room => value,
        Value::Str(text) => Value::Str(clip(&text, room).into_owned()),
        Value::BigInt(_) | Value::Tagged(Kind::Decimal, _) if size <= ROOM / 8 => value,
        Value::Dict(entries) if room > LEAST_ROOM => {
            shorten_entries(entries, room, room / LEAST_ROOM)
        }
        Value::List(items) if room > LEAST_ROOM => Value::List(shorten_items(items, room)),
        Value::Tuple(items) if room > LEAST_ROOM => Value::Tuple(shorten_items(items, room)),
        _ => left_out(size, "bytes"),
    }
}

fn shorten_items(mut items: Vec<Value>, room: usize) -> Vec<Value> {
    let more = items.split_off(items.len().min(room / LEAST_ROOM)).len();
    let share = share(items.iter(), room);
    let kept = items.into_iter().map(|item| shorten(item, share));
    kept.chain((more > 0).then(|| left_out(more, "more items"))).collect()
}

fn shorten_entries(mut entries: Vec<(Value, Value)>, room: usize, most: usize) -> Value {
    let more = entries.split_off(entries.len().min(most)).len();
    let share = share(entries.iter().map(|(_, value)| value), room);
    let short = |(key, value)| (shorten(key, LEAST_ROOM), shorten(value, share));
    let rest = (more > 0).then(|| ("...".into(), left_out(more, "more items")));
    Value::Dict(entries.into_iter().map(short).chain(rest).collect())
}

/// The room for each of the long ones among `values`.
fn share<'a>(values: impl Iterator<Item = &'a Value>, room: usize) -> usize {
    let long = values.filter(|value| size(value) > LEAST_ROOM).count();
    // Each level gets less than the one above, which bounds the depth.
    (room * 3 / 4 / long.max(1)).max(LEAST_ROOM)
}

fn size(value: &Value) -> usize {
    value.encode(u64::MAX).map_or(usize::MAX, |bytes| bytes.len())
}

fn left_out(count: usize, what: &str) -> Value {
    let parts = vec!["not recorded".into(), Value::Str(format!("<{count} {what} not recorded>"))];
    Value::Tagged(Kind::Opaque, Box::new(Value::Tuple(parts)))
}

/// The texts and numbers in encoded arguments, one to a line, for searching.
pub(crate) fn words(encoded: &[u8], text: &mut String) {
    fn add(value: &Value, text: &mut String) {
        match value {
            Value::Int(number) => *text += &format!("{number}\n"),
            Value::Float(number) => *text += &format!("{number:?}\n"),
            Value::Str(words) => text.extend([words, "\n"]),
            Value::Tagged(_, payload) => add(payload, text),
            Value::Dict(entries) => entries.iter().for_each(|(_, value)| add(value, text)),
            other => other.as_slice().unwrap_or_default().iter().for_each(|item| add(item, text)),
        }
    }
    add(&Value::decode(encoded, u64::MAX).unwrap_or_default(), text);
}
