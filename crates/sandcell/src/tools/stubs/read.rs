//! Reads contracts into a graph of types. The limits here apply to each tool separately.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::Value;

use super::graph::{
    Body, Field, Flag, Function, Graph, MAX_DEPTH, NONE, Node, Note, Passing, Type,
};
use super::{notes, quote};
use crate::tools::ToolSpec;
use crate::tools::names::{aliases, unused_name};
use crate::tools::python::BULK_TYPES;
use crate::tools::schema::{REF_PREFIX, list};

const MAX_NODES: usize = 300;
const MAX_STEPS: usize = 20_000;
/// How deep lists, dicts and unions may nest within one annotation.
const MAX_NESTING: usize = 8;
/// The most keys of a record, parameters of a function, or choices of a union or a `Literal`.
const MAX_MEMBERS: usize = 200;
const MAX_WORD_BYTES: usize = 200;
const MAX_NAME_BYTES: usize = 40;
const PYTHON_TYPES: [&str; 7] =
    ["datetime", "date", "time", "timedelta", "Decimal", "UUID", "bytes"];

pub(super) fn add_function(graph: &mut Graph, alias: &str, tool: &ToolSpec, contract: &Value) {
    let reader = Reader {
        definitions: &contract["$defs"],
        nodes: &mut graph.nodes,
        known: HashMap::new(),
        waiting: VecDeque::new(),
        depth: 0,
        steps: 0,
    };
    graph.functions.push(reader.function(alias, tool, contract));
}

/// What a type is called if it needs a name, and whether its schema says so.
#[derive(Clone)]
struct Hint(String, bool);

impl Hint {
    fn within(&self, word: &str) -> Self {
        let (joined, word) = (format!("{}{}", self.0, pascal(word)), pascal(word));
        Self(if joined.len() <= MAX_NAME_BYTES { joined } else { word }, false)
    }
}

struct Reader<'a> {
    definitions: &'a Value,
    nodes: &'a mut Vec<Node>,
    /// The node of each schema, by the schema's address.
    known: HashMap<*const Value, usize>,
    /// Nodes with no body yet, and their depths. The shallowest are read first.
    waiting: VecDeque<(usize, &'a Value, usize)>,
    depth: usize,
    steps: usize,
}

impl<'a> Reader<'a> {
    fn function(mut self, alias: &str, tool: &ToolSpec, contract: &'a Value) -> Function {
        let hint = Hint(pascal(alias), false);
        let mut given = list(&contract["parameters"]);
        let mut flag = None;
        if let [others @ .., last] = given
            && last["schema"]["x-wraps-result"] == true
            && text(&last["name"]).len() <= MAX_WORD_BYTES
        {
            let (name, description) = (text(&last["name"]), text(&last["schema"]["description"]));
            (given, flag) =
                (others, Some(Flag { name: name.into(), description: description.into() }));
        }
        let parameters = self.parameters(given, &hint);
        let returns = self.kind(&contract["returns"], &hint.within("Result"), 0);
        while let Some((node, schema, depth)) = self.waiting.pop_front() {
            self.depth = depth;
            let hint = Hint(self.nodes[node].name.clone(), false);
            self.nodes[node].body = match self.nodes[node].body {
                Body::Record(..) => self.record(schema, &hint),
                Body::Alias(_) => Body::Alias(self.unnamed(schema, &hint.within("Option"), 0)),
            };
        }
        let (awaitable, doc) = (tool.awaitable, tool.doc.clone());
        Function { name: alias.to_owned(), awaitable, doc, parameters, returns, flag }
    }

    fn parameters(&mut self, given: &'a [Value], hint: &Hint) -> Vec<(Passing, Field)> {
        let fits = |it: &&Value| text(&it["name"]).len() <= MAX_WORD_BYTES;
        let shown: Vec<_> = given.iter().take_while(fits).take(MAX_MEMBERS).collect();
        let names: Vec<_> = shown.iter().map(|it| text(&it["name"])).collect();
        let mut parameters = Vec::new();
        // Python can write a required key after an optional one only as a keyword.
        let (mut has_optional, mut by_keyword) = (false, false);
        for (it, name) in shown.iter().zip(aliases(&names, &HashMap::new())) {
            by_keyword |= has_optional && it["required"] == true && it["key"].is_string();
            has_optional |= it["required"] != true;
            let passing = match text(&it["kind"]) {
                "positional" => Passing::Positional,
                "args" => Passing::Args,
                "keyword" => Passing::Keyword,
                "kwargs" => Passing::Kwargs,
                _ if by_keyword => Passing::Keyword,
                _ => Passing::Either,
            };
            let field = self.field(&name, it["required"] == true, &it["schema"], hint);
            parameters.push((passing, field));
        }
        if shown.len() < given.len() {
            let name = unused_name("more", |name| names.contains(&name));
            let description =
                format!("{} parameters that are not shown.", given.len() - shown.len());
            let note = Note { description, ..Note::default() };
            parameters
                .push((Passing::Kwargs, Field { name, required: false, kind: Type::Any, note }));
        }
        parameters
    }

    fn field(&mut self, name: &str, required: bool, schema: &'a Value, owner: &Hint) -> Field {
        let kind = self.kind(schema, &owner.within(name), 0);
        // A named type shows its own description, so the field need not repeat it.
        let follow = kind.nodes().is_empty();
        let mut sources = if follow { self.parts(schema) } else { vec![schema] };
        if let [only] = choices(schema).filter(|it| it["type"] != "null").collect::<Vec<_>>()[..] {
            sources.extend(if follow { self.parts(only) } else { vec![only] });
        }
        Field { name: name.to_owned(), required, kind, note: notes::note(&sources) }
    }

    fn target(&self, schema: &'a Value) -> Option<(&'a str, &'a Value)> {
        let name = schema["$ref"].as_str()?.strip_prefix(REF_PREFIX)?;
        Some((name, self.definitions.get(name)?))
    }

    /// `schema`, and the schemas that it includes through `$ref` and `allOf`.
    fn parts(&self, schema: &'a Value) -> Vec<&'a Value> {
        let (mut parts, mut next) = (vec![schema], 0);
        while let Some(&part) = parts.get(next).filter(|_| parts.len() < MAX_MEMBERS) {
            let target = self.target(part).map(|(_, target)| target);
            for more in target.into_iter().chain(list(&part["allOf"]).iter().take(MAX_MEMBERS)) {
                if !parts.iter().any(|known| std::ptr::eq(*known, more)) {
                    parts.push(more);
                }
            }
            next += 1;
        }
        parts
    }

    fn kind(&mut self, schema: &'a Value, hint: &Hint, nesting: usize) -> Type {
        let is_choice = list(&schema["enum"]).len() > 1
            || choices(schema).filter(|it| it["type"] != "null").nth(1).is_some();
        if hint.1 && is_choice && !has_keys(schema) {
            return self.node(schema, hint, Body::Alias(Type::Any));
        }
        self.unnamed(schema, hint, nesting)
    }

    fn unnamed(&mut self, schema: &'a Value, hint: &Hint, nesting: usize) -> Type {
        self.steps += 1;
        if nesting > MAX_NESTING || self.steps > MAX_STEPS {
            return Type::Any;
        }
        if let Some(literal) = literal(schema) {
            return literal;
        }
        let (target, all) = (self.target(schema), list(&schema["allOf"]));
        let pieces = target.iter().map(|(_, target)| *target).chain(all);
        let keyed = pieces.filter(|it| self.parts(it).into_iter().any(has_keys)).take(2).count();
        if has_keys(schema) || keyed > 1 {
            let record = self.node(schema, hint, Body::Record(Vec::new(), false));
            let nullable = list(&schema["type"]).iter().any(|it| it == "null");
            return Type::union([record].into_iter().chain(nullable.then_some(NONE)));
        }
        if let Some((name, target)) = target {
            return self.kind(target, &Hint(type_name(name, target), true), nesting + 1);
        }
        let inner = |it: &Value| !it["$ref"].is_null() || has_keys(it);
        for part in all.iter().filter(|it| inner(it)).chain(all).take(MAX_MEMBERS) {
            match self.kind(part, hint, nesting + 1) {
                Type::Any => {}
                kind => return kind,
            }
        }
        let options: Vec<_> = choices(schema).map(|it| self.kind(it, hint, nesting + 1)).collect();
        match Type::union(options) {
            Type::Any => {}
            kind => return kind,
        }
        let python = text(&schema["x-python"]);
        let bulk = BULK_TYPES.iter().filter(|it| !python.is_empty() && it.ends_with(python));
        let bulk = bulk.min_by_key(|it| schema["title"] != **it);
        if let Some(name) = PYTHON_TYPES.iter().find(|it| **it == python).or(bulk) {
            return Type::Plain(name);
        }
        let names: Vec<_> = match &schema["type"] {
            Value::String(name) => vec![name.as_str()],
            Value::Array(names) => names.iter().map(text).take(MAX_NESTING).collect(),
            _ if schema.get("items").is_some() => vec!["array"],
            _ => Vec::new(),
        };
        let basic = names.into_iter().map(|name| self.basic(name, schema, hint, nesting + 1));
        Type::union(basic.collect::<Vec<_>>())
    }

    fn basic(&mut self, name: &str, schema: &'a Value, hint: &Hint, nesting: usize) -> Type {
        let mut of = |schema, word| self.kind(schema, &hint.within(word), nesting);
        match (name, text(&schema["x-python"])) {
            ("null", _) => NONE,
            ("boolean", _) => Type::Plain("bool"),
            ("integer", _) => Type::Plain("int"),
            ("number", _) => Type::Plain("float"),
            ("string", _) if schema["format"] == "binary" => {
                Type::union([Type::Plain("bytes"), Type::Plain("str")])
            }
            ("string", _) => Type::Plain("str"),
            ("array", python) => {
                let heads = list(&schema["prefixItems"]).iter().take(MAX_MEMBERS);
                let mut items: Vec<_> = heads.map(|it| of(it, "Item")).collect();
                let is_fixed = !items.is_empty() && !schema["items"].is_object();
                if python == "tuple" && is_fixed {
                    return Type::Generic("tuple", items);
                }
                items.extend((!is_fixed).then(|| of(&schema["items"], "Item")));
                let item = Type::union(items);
                match python {
                    "tuple" => Type::Generic("tuple", vec![item, Type::Plain("...")]),
                    "set" => Type::Generic("set", vec![item]),
                    "frozenset" => Type::Generic("frozenset", vec![item]),
                    _ => Type::Generic("list", vec![item]),
                }
            }
            ("object", _) => {
                let key = schema.get("x-keys").map_or(Type::Plain("str"), |it| of(it, "Key"));
                let patterns = schema["patternProperties"].as_object().into_iter().flatten();
                let rest = schema.get("additionalProperties").filter(|it| it.is_object());
                let values = patterns.map(|(_, it)| it).chain(rest).take(MAX_MEMBERS);
                let value = Type::union(values.map(|it| of(it, "Value")).collect::<Vec<_>>());
                Type::Generic("dict", vec![key, value])
            }
            _ => Type::Any,
        }
    }

    /// A named type, whose `body` is read later.
    fn node(&mut self, schema: &'a Value, hint: &Hint, body: Body) -> Type {
        if let Some(node) = self.known.get(&std::ptr::from_ref(schema)) {
            return Type::Named(*node);
        }
        if self.known.len() >= MAX_NODES || self.depth >= MAX_DEPTH {
            return body.stand_in();
        }
        let node = self.nodes.len();
        // An anonymous type's description is shown at the key that holds it.
        let doc = if hint.1 { text(&schema["description"]) } else { "" }.to_owned();
        self.nodes.push(Node { name: hint.0.clone(), is_named: hint.1, doc, body });
        self.known.insert(schema, node);
        self.waiting.push_back((node, schema, self.depth + 1));
        Type::Named(node)
    }

    fn record(&mut self, schema: &'a Value, hint: &Hint) -> Body {
        let mut parts = self.parts(schema);
        let required = parts.iter().flat_map(|it| list(&it["required"]));
        let required: HashSet<_> = required.map(text).collect();
        let mut more = parts.iter().any(|it| it["additionalProperties"].is_object());
        // Keys that only some of its variants have.
        let variants = parts.iter().flat_map(|it| choices(it)).take(MAX_MEMBERS);
        let variants: Vec<_> = variants.flat_map(|it| self.parts(it)).collect();
        parts.extend(variants);

        let (mut fields, mut seen) = (Vec::new(), HashSet::new());
        for (key, value) in parts.iter().filter_map(|it| it["properties"].as_object()).flatten() {
            if fields.len() >= MAX_MEMBERS || key.len() > MAX_WORD_BYTES {
                more = true;
            } else if seen.insert(key) {
                fields.push(self.field(key, required.contains(key.as_str()), value, hint));
            }
        }
        Body::Record(fields, more)
    }
}

fn literal(schema: &Value) -> Option<Type> {
    let members = schema.get("const").map_or(list(&schema["enum"]), std::slice::from_ref);
    let is_short = |it: &Value| it.as_str().is_none_or(|text| text.len() <= MAX_WORD_BYTES);
    let is_scalar = |it: &Value| !it.is_array() && !it.is_object() && is_short(it);
    if members.is_empty() || members.len() > MAX_MEMBERS || !members.iter().all(is_scalar) {
        return None;
    }
    let member =
        |it: &Value| if it.is_null() { NONE } else { Type::Literal(vec![quote::value(it)]) };
    Some(Type::union(members.iter().map(member)))
}

/// What follows a hyphen only tells definitions apart, as do the modules in Pydantic's long names.
fn type_name(definition: &str, schema: &Value) -> String {
    let stem = definition.split('-').next().unwrap_or_default();
    let title = schema["title"].as_str().filter(|_| stem.contains("__"));
    pascal(title.unwrap_or(stem))
}

fn pascal(words: &str) -> String {
    let capital = |word: &str| word[..1].to_ascii_uppercase() + &word[1..];
    let words = words.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let mut name: String = words.map(capital).collect();
    name.truncate(MAX_NAME_BYTES);
    name
}

fn has_keys(schema: &Value) -> bool {
    schema["properties"].as_object().is_some_and(|keys| !keys.is_empty())
}

fn choices(schema: &Value) -> impl Iterator<Item = &Value> {
    list(&schema["anyOf"]).iter().chain(list(&schema["oneOf"])).take(MAX_MEMBERS)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
