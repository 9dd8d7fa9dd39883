//! Records in JSON: one on each line, in a list, or in lists under an object's keys.

use std::collections::HashSet;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Deserializer, Map, Value};

use crate::{Bounds, Column, Count, Kind, Spelling, Table};

type Record = Map<String, Value>;

/// How many objects within objects are searched for lists, as in `{"data": {"items": [...]}}`.
const MAX_DEPTH: usize = 2;

/// The tables in `text`. If the file is longer, it is `scale` times as long.
pub(crate) fn tables(text: &str, scale: Option<f64>, bounds: &Bounds) -> Vec<Table> {
    // Python writes a missing number as NaN, which is no JSON.
    let has_nan = memchr::memmem::find(text.as_bytes(), b"NaN").is_some();
    let mended = has_nan.then(|| text.replace("\": NaN", "\":null").replace("\":NaN", "\":null"));
    let mut rest = mended.as_deref().unwrap_or(text).trim_start();
    let is_lines = rest.starts_with('{') && {
        let mut after = rest;
        take::<Record>(&mut after).is_some() && after.trim_start().starts_with('{')
    };
    if is_lines || !rest.starts_with('{') {
        let spelling = Spelling { is_json_lines: is_lines, ..Spelling::default() };
        let table = table(rest, is_lines, scale, bounds);
        return Vec::from_iter(table.map(|it| Table { spelling, ..it.0 }));
    }
    let (mut tables, mut outer) = (Vec::new(), Vec::new());
    while tables.len() < bounds.tables
        && let Some(key) = key_of_records(&mut rest, &mut outer)
        && let Some((table, after)) = table(rest, false, scale, bounds)
    {
        tables.push(Table { name: Some(bounds.clip(&key)), ..table });
        rest = after.trim_start().strip_prefix(']').unwrap_or_default();
    }
    tables
}

/// The records at the start of `rest`, and the text after those that were counted.
fn table<'a>(
    mut rest: &'a str,
    is_lines: bool,
    scale: Option<f64>,
    bounds: &Bounds,
) -> Option<(Table, &'a str)> {
    if !is_lines {
        rest = rest.strip_prefix('[')?;
    }
    // Building a record takes far longer than passing over one.
    let (length, mut records) = (rest.len(), Vec::new());
    while records.len() < bounds.rows || length - rest.len() < bounds.bytes / 64 {
        let Some(record) = take::<Record>(&mut rest) else { break };
        records.push(record);
        rest = rest.trim_start().strip_prefix(',').unwrap_or(rest);
    }
    if records.is_empty() {
        return None;
    }
    let mut count = records.len() as u64;
    let is_all_read = rest.trim_start().starts_with(']') || rest.trim().is_empty();
    if is_lines {
        count += rest.lines().filter(|line| !line.trim().is_empty()).count() as u64;
        rest = "";
    }
    while length - rest.len() < bounds.bytes / 2 && take::<IgnoredAny>(&mut rest).is_some() {
        count += 1;
        rest = rest.trim_start().strip_prefix(',').unwrap_or(rest);
    }
    let has_ended = if is_lines { scale.is_none() } else { rest.trim_start().starts_with(']') };
    let row_count = if has_ended {
        Count::Exact(count)
    } else {
        let share = (length - rest.len()) as f64 / length as f64;
        Count::About((count as f64 / share * scale.unwrap_or(1.0)) as u64)
    };
    let last = records.last().filter(|_| is_all_read && has_ended && records.len() > bounds.rows);
    Some((Table { row_count, ..of_records(&records, last, bounds) }, rest))
}

/// Parses one value, and moves `rest` past it.
fn take<T: DeserializeOwned>(rest: &mut &str) -> Option<T> {
    let mut values = Deserializer::from_str(rest).into_iter();
    let value = values.next()?.ok()?;
    *rest = &rest[values.byte_offset()..];
    Some(value)
}

/// Moves `rest` through an object to its next list of objects, and gives the keys that lead there,
/// joined by dots. `outer` has the keys of the objects that `rest` is in. The object may be cut
/// short, so it cannot be parsed whole.
fn key_of_records(rest: &mut &str, outer: &mut Vec<String>) -> Option<String> {
    loop {
        while let Some(after) = rest.trim_start().strip_prefix('}') {
            outer.pop()?;
            *rest = after;
        }
        *rest = rest.trim_start().strip_prefix(['{', ','])?;
        let key = take::<String>(rest)?;
        *rest = rest.trim_start().strip_prefix(':')?.trim_start();
        if rest.strip_prefix('[').is_some_and(|list| list.trim_start().starts_with('{')) {
            return Some([&outer[..], &[key]].concat().join("."));
        }
        let has_keys = rest.strip_prefix('{').is_some_and(|it| it.trim_start().starts_with('"'));
        if has_keys && outer.len() < MAX_DEPTH {
            outer.push(key);
        } else {
            take::<IgnoredAny>(rest)?;
        }
    }
}

fn of_records(records: &[Record], last: Option<&Record>, bounds: &Bounds) -> Table {
    let mut seen = HashSet::new();
    let keys: Vec<_> = records.iter().flat_map(Map::keys).filter(|it| seen.insert(*it)).collect();
    let shown = &keys[..keys.len().min(bounds.columns)];
    let column = |key: &&String| {
        let kinds = || records.iter().map(|it| it.get(*key).map_or(Kind::Empty, kind));
        let kind = kinds().filter(|it| *it != Kind::Empty).reduce(either).unwrap_or_default();
        Column { name: bounds.clip(key), kind, has_gaps: kinds().any(|it| it == Kind::Empty) }
    };
    let row = |record: &Record| -> Vec<_> {
        let cell = |key: &&String| match record.get(*key) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => bounds.clip(text),
            Some(other) => bounds.clip(&other.to_string()),
        };
        shown.iter().map(cell).collect()
    };
    Table {
        columns: shown.iter().map(column).collect(),
        column_count: keys.len(),
        rows: records.iter().take(bounds.rows).map(row).collect(),
        last_row: last.map(row),
        ..Table::default()
    }
}

fn kind(value: &Value) -> Kind {
    match value {
        Value::Null => Kind::Empty,
        Value::Bool(_) => Kind::Bool,
        Value::Number(number) if number.is_f64() => Kind::Float,
        Value::Number(_) => Kind::Int,
        Value::String(_) => Kind::Str,
        Value::Array(_) => Kind::List,
        Value::Object(_) => Kind::Dict,
    }
}

fn either(one: Kind, other: Kind) -> Kind {
    match (one, other) {
        (Kind::Int, Kind::Float) | (Kind::Float, Kind::Int) => Kind::Float,
        _ if one == other => one,
        _ => Kind::Mixed,
    }
}
