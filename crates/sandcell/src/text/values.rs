//! A value as text, for a host that has no Python to show it.

use sandcell_backend::show_size;
use sandcell_protocol::image_format;

use crate::{Kind, Value};

/// A value much as Python would show it.
pub(crate) fn repr(value: &Value) -> String {
    let list = |items: &[Value]| items.iter().map(repr).collect::<Vec<_>>().join(", ");
    match value {
        Value::None => "None".into(),
        Value::Bool(flag) => if *flag { "True" } else { "False" }.into(),
        Value::Int(number) => number.to_string(),
        // The conversion takes quadratic time, so Python too refuses it for very long numbers.
        Value::BigInt(bytes) if bytes.len() <= 2048 => big_int(bytes),
        Value::Float(number) => format!("{number:?}"),
        Value::Str(text) => format!("{text:?}"),
        Value::Bytes(bytes) => match image_format(bytes) {
            // They mean nothing as text, and the model gets the image itself.
            Some(format) => format!("<{format} image, {}>", show_size(bytes.len() as u64)),
            None => format!("b\"{}\"", bytes.escape_ascii()),
        },
        Value::List(items) => format!("[{}]", list(items)),
        Value::Tuple(items) => {
            format!("({}{})", list(items), if items.len() == 1 { "," } else { "" })
        }
        Value::Set(items) | Value::FrozenSet(items) if items.is_empty() => "set()".into(),
        Value::Set(items) | Value::FrozenSet(items) => format!("{{{}}}", list(items)),
        Value::Dict(entries) => {
            let entry = |(key, value): &(Value, Value)| format!("{}: {}", repr(key), repr(value));
            format!("{{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        Value::Tagged(Kind::Array | Kind::Series | Kind::Frame, _) => {
            "<an array or a table; print it to see it>".into()
        }
        Value::Tagged(kind, payload) => format!("{}({})", kind.name(), repr(payload)),
        _ => "<a very large value>".into(),
    }
}

pub(crate) fn big_int(bytes: &[u8]) -> String {
    bigdecimal::num_bigint::BigInt::from_signed_bytes_le(bytes).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_images_bytes_are_not_spelled_out() {
        let parts = [&b"\x89PNG\r\n\x1a\n...."[..], b"BMW\n"].map(|it| Value::Bytes(it.into()));
        assert_eq!(repr(&Value::List(parts.into())), r#"[<PNG image, 12 B>, b"BMW\n"]"#);
    }
}
