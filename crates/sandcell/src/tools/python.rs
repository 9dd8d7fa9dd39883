//! Text as Python would write it, for messages and for names that must not change.

use serde_json::Value;

use super::schema::big_integer_digits;

/// The classes of arrays and tables that cross between a host and a cell.
pub(crate) const BULK_TYPES: [&str; 5] =
    ["pandas.DataFrame", "pandas.Series", "polars.DataFrame", "polars.Series", "numpy.ndarray"];

/// Whether `\w` matches the character in Python's regular expressions.
pub(crate) fn is_word(c: char) -> bool {
    c == '_' || c.is_numeric() || (c.is_alphabetic() && unicode_ident::is_xid_start(c))
}

/// Python's `json.dumps`, which writes only ASCII.
pub(crate) fn dumps(value: &Value) -> String {
    if let Some(digits) = big_integer_digits(value) {
        return digits.to_owned();
    }
    match value {
        Value::Array(items) => {
            format!("[{}]", items.iter().map(dumps).collect::<Vec<_>>().join(", "))
        }
        Value::Object(members) => {
            let member =
                |(key, item): (&String, _)| format!("{}: {}", dumps(&key[..].into()), dumps(item));
            format!("{{{}}}", members.iter().map(member).collect::<Vec<_>>().join(", "))
        }
        Value::Number(number) if number.is_f64() => {
            pad_exponent(format!("{:?}", number.as_f64().unwrap_or_default()))
        }
        other => {
            let escape = |unit: u16| match u8::try_from(unit) {
                Ok(byte @ ..0x7f) => char::from(byte).to_string(),
                _ => format!("\\u{unit:04x}"),
            };
            other.to_string().encode_utf16().map(escape).collect()
        }
    }
}

/// Python's `format(number, "g")`: at most six significant digits.
pub(crate) fn short_number(number: f64) -> String {
    let rounded = format!("{number:.5e}").parse().unwrap_or(number);
    if (1e-4..1e6).contains(&rounded) {
        rounded.to_string()
    } else {
        pad_exponent(format!("{rounded:e}"))
    }
}

/// Python's `format(count, ",")`.
pub(crate) fn thousands(count: usize) -> String {
    if count < 1_000 {
        count.to_string()
    } else {
        format!("{},{:03}", thousands(count / 1_000), count % 1_000)
    }
}

/// A count with its noun, such as `1 row` or `1,200 rows`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", thousands(count), if count == 1 { "" } else { "s" })
}

/// Rust writes `1e-5` where Python writes `1e-05`.
fn pad_exponent(number: String) -> String {
    match number.split_once('e').map(|(digits, power)| (digits, power.parse::<i32>())) {
        Some((digits, Ok(power))) => format!("{digits}e{power:+03}"),
        _ => number,
    }
}
