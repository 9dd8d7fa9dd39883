//! Reads JSON Schema of any dialect: drafts 4 to 2020-12 and OpenAPI 3 all become 2020-12.
//!
//! Nothing here fails or fetches. A schema that is malformed, remote or too large becomes `{}`,
//! which allows any value.
//!
//! A waiting proposal stores a hash of its tool's converted schema. So any change to what the
//! conversion gives, the names of definitions included, makes such proposals stale, unless
//! [`outline`] takes it back.

mod convert;
mod definitions;
mod openapi;
mod parameters;
mod source;

use serde_json::{Map, Value};

pub use definitions::{Definitions, DefinitionsCache, follow_pointer};
pub use parameters::{SchemaParameter, SchemaParameters};
pub use source::{Node, Source, big_integer, big_integer_digits};

use super::python;

/// How every `$ref` in a converted schema starts.
pub(super) const REF_PREFIX: &str = "#/$defs/";

/// The keywords that hold one schema. The first four may be `false` instead.
const HOLD_ONE: [&str; 11] = [
    "items",
    "additionalProperties",
    "unevaluatedItems",
    "unevaluatedProperties",
    "not",
    "if",
    "then",
    "else",
    "contains",
    "propertyNames",
    "x-keys",
];
const HOLD_LIST: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];
const HOLD_MAP: [&str; 3] = ["properties", "patternProperties", "dependentSchemas"];

/// Calls `change` on a converted schema and on every schema inside it, without following `$ref`s.
pub(super) fn visit(schema: &mut Value, change: &mut impl FnMut(&mut Map<String, Value>)) {
    let Value::Object(keywords) = schema else { return };
    change(keywords);
    for (key, value) in keywords {
        match value {
            Value::Object(named) if HOLD_MAP.contains(&key.as_str()) => {
                named.values_mut().for_each(|it| visit(it, change));
            }
            Value::Array(listed) if HOLD_LIST.contains(&key.as_str()) => {
                listed.iter_mut().for_each(|it| visit(it, change));
            }
            _ if HOLD_ONE.contains(&key.as_str()) => visit(value, change),
            _ => {}
        }
    }
}

/// Removes a converted schema's descriptions and titles, and sorts its lists of required keys and
/// of choices. Two schemas that differ only in their wording or order then compare equal.
pub(super) fn drop_words(schema: &mut Value) {
    visit(schema, &mut |keywords| {
        keywords.retain(|key, _| key != "description" && key != "title");
        for key in ["required", "enum"] {
            if let Some(Value::Array(items)) = keywords.get_mut(key) {
                items.sort_by_cached_key(python::dumps);
            }
        }
    });
}

/// Reduces a converted schema to what a waiting proposal keeps a hash of. Besides its words, that
/// leaves out whatever only lets more calls through.
pub fn outline(schema: &mut Value) {
    visit(schema, &mut |keywords| {
        keywords.remove(openapi::DISCRIMINATOR);
        keywords.remove("x-may-be-file");
        if let Some(Value::Array(excused)) = keywords.remove(openapi::EXCUSED)
            && let Some(Value::Array(required)) = keywords.get_mut("required")
        {
            required.extend(excused);
        }
    });
    drop_words(schema);
}

/// The items of a JSON array, or none if the value is something else.
pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
