//! Reading a policy from TOML.
//!
//! The document is walked rather than deserialized, so that every error has a line, and so that
//! none quotes a value that may be a pasted secret.

use std::fs;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::rules::{self, Rules, Table};
use super::{Checked, Limits, Mode, Parts, Rule, Secret, credentials, mounts, spelling};

type Key<'a> = Spanned<DeString<'a>>;
type Value<'a> = Spanned<DeValue<'a>>;

struct Mistake {
    offset: usize,
    message: String,
}

type Read<T> = Result<T, Mistake>;

const SECTIONS: [&str; 5] = ["mounts", "network", "credentials", "rules", "limits"];
const SECRET: &str = "a table such as { env = \"API_TOKEN\", prefix = \"Bearer \" }";

/// The file's limits take the place of those in `limits`.
pub(super) fn load(path: &Path, limits: Limits) -> Checked<Parts> {
    let file = path.display();
    let text = fs::read_to_string(path)
        .map_err(|error| format!("could not read the policy {file}: {error}"))?;
    let folder = path.parent().unwrap_or(Path::new(""));
    read(&text, folder, limits).map_err(|Mistake { offset, message }| {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        format!("{file}, line {line}: {message}")
    })
}

fn read(text: &str, folder: &Path, limits: Limits) -> Read<Parts> {
    let document = DeTable::parse(text).map_err(|error| Mistake {
        offset: error.span().map_or(0, |span| span.start),
        message: format!("not valid TOML: {}", error.message()),
    })?;
    let document = document.get_ref();
    check_keys(document, &SECTIONS)?;

    let mut parts = Parts { limits, ..Parts::default() };
    for (name, path) in section(document, "mounts")? {
        let path = Path::new(string(path, "a path in quotes")?);
        let path = mounts::locate(name.get_ref(), path, folder).map_err(at(name))?;
        parts.mounts.insert(name.get_ref().to_string(), path);
    }
    if let Some(network) = document.get("network") {
        let list = "a list such as network = [\"api.example.com\"]";
        for entry in network.get_ref().as_array().ok_or_else(|| expected(network, list))?.iter() {
            parts.network.add(string(entry, "a host in quotes")?).map_err(at(entry))?;
        }
    }
    for (host, headers) in section(document, "credentials")? {
        for (header, secret) in table(headers, "a table of headers")? {
            let (list, secret) = (&mut parts.credentials, read_secret(secret)?);
            credentials::add(list, &parts.network, host.get_ref(), header.get_ref(), secret)
                .map_err(at(header))?;
        }
    }
    let mut rules = Table::new();
    for (key, rule) in section(document, "rules")? {
        rules::check_key(key.get_ref()).map_err(at(key))?;
        rules.insert(key.get_ref().to_string(), read_rule(rule)?);
    }
    parts.rules = Rules::new(rules);
    for (name, value) in section(document, "limits")? {
        let limit = name.get_ref().parse().map_err(at(name))?;
        super::set_limit(&mut parts.limits, limit, &number(value)?).map_err(at(value))?;
    }
    Ok(parts)
}

fn read_secret(value: &Value<'_>) -> Read<Secret> {
    let fields = table(value, SECRET)?;
    if fields.values().any(|field| field.get_ref().is_table()) {
        return Err(at(value)("put a host with dots in quotes: [credentials.\"api.example.com\"]"));
    }
    check_keys(fields, &["env", "prefix"])?;
    let name = fields.get("env").ok_or_else(|| at(value)(format!("expected {SECRET}")))?;
    let prefix = fields.get("prefix").map(|prefix| string(prefix, "a prefix in quotes"));
    Ok(Secret::env(string(name, "a variable's name in quotes")?, prefix.unwrap_or(Ok(""))?))
}

fn read_rule(value: &Value<'_>) -> Read<Rule> {
    let read_mode = |mode: &Value<'_>| -> Read<Mode> {
        string(mode, "\"allow\", \"ask\", \"stage\" or \"deny\"")?.parse().map_err(at(mode))
    };
    let Some(fields) = value.get_ref().as_table() else {
        return read_mode(value).map(Rule::new);
    };
    check_keys(
        fields,
        &["mode", "max", "max_total", "max_calls", "per", "zone", "unique", "signed"],
    )?;
    let no_mode = || at(value)("this rule needs a mode: \"allow\", \"ask\", \"stage\" or \"deny\"");
    let mut rule = Rule::new(read_mode(fields.get("mode").ok_or_else(no_mode)?)?);
    let ceilings = |kind| pairs(fields, kind, "ceilings by argument, such as { amount = 100 }");
    for (argument, max) in ceilings("max")? {
        rule = rule.with_max(argument.get_ref(), number(max)?).map_err(at(max))?;
    }
    for (argument, max) in ceilings("max_total")? {
        rule = rule.with_max_total(argument.get_ref(), number(max)?).map_err(at(max))?;
    }
    if let Some(calls) = fields.get("max_calls") {
        let wrong = |_| at(calls)("max_calls must be a whole number, 0 or more");
        rule = rule.with_max_calls(number(calls)?.parse().map_err(wrong)?);
    }
    let zone = fields.get("zone");
    if let Some(per) = fields.get("per") {
        let period = string(per, "\"day\", \"week\" or \"month\"")?.parse().map_err(at(per))?;
        let name = zone.map_or(Ok("UTC"), |zone| string(zone, "a time zone in quotes"))?;
        rule = rule.with_per(period, name).map_err(at(zone.unwrap_or(per)))?;
    } else if let Some(zone) = zone.filter(|zone| zone.get_ref().as_str() != Some("UTC")) {
        return Err(at(zone)("zone says when a period begins, so it needs a per, such as \"day\""));
    }
    if let Some(unique) = fields.get("unique") {
        let list = || expected(unique, "a list such as unique = [\"invoice\"]");
        let names = unique.get_ref().as_array().ok_or_else(list)?.iter();
        let names = names.map(|name| string(name, "an argument's name in quotes"));
        rule = rule.with_unique(names.collect::<Read<Vec<_>>>()?);
    }
    if let Some(signed) = fields.get("signed") {
        let flag = signed.get_ref().as_bool().ok_or_else(|| expected(signed, "true or false"))?;
        rule = rule.with_signed(flag);
    }
    rule.check().map_err(at(value))?;
    Ok(rule)
}

fn section<'a>(document: &'a DeTable<'a>, name: &str) -> Read<Vec<(&'a Key<'a>, &'a Value<'a>)>> {
    let pairs = pairs(document, name, &format!("a [{name}] table"))?;
    let is_stray = |(key, value): &&(&Key<'_>, &Value<'_>)| {
        key.get_ref() == "network" && value.get_ref().is_array()
    };
    match pairs.iter().find(is_stray) {
        Some((key, _)) => {
            Err(at(key)(format!("network is inside [{name}] here; move it above the first table")))
        }
        None => Ok(pairs),
    }
}

fn pairs<'a>(
    parent: &'a DeTable<'a>,
    name: &str,
    what: &str,
) -> Read<Vec<(&'a Key<'a>, &'a Value<'a>)>> {
    parent.get(name).map_or(Ok(Vec::new()), |value| Ok(table(value, what)?.iter().collect()))
}

fn check_keys(table: &DeTable<'_>, known: &[&str]) -> Read<()> {
    match table.keys().find(|key| !known.contains(&key.get_ref().as_ref())) {
        Some(key) => Err(at(key)(spelling::unknown("key", key.get_ref(), known))),
        None => Ok(()),
    }
}

fn table<'a>(value: &'a Value<'a>, what: &str) -> Read<&'a DeTable<'a>> {
    value.get_ref().as_table().ok_or_else(|| expected(value, what))
}

fn string<'a>(value: &'a Value<'_>, what: &str) -> Read<&'a str> {
    value.get_ref().as_str().ok_or_else(|| {
        let mut mistake = expected(value, what);
        if value.get_ref().is_table() {
            mistake.message += "; a name with a dot in it needs quotes";
        }
        mistake
    })
}

/// A number as text, so that a decimal never passes through a float.
fn number(value: &Value<'_>) -> Read<String> {
    match value.get_ref() {
        DeValue::Integer(integer) => i128::from_str_radix(integer.as_str(), integer.radix())
            .map(|integer| integer.to_string())
            .map_err(at(value)),
        DeValue::Float(float) => Ok(float.as_str().to_owned()),
        DeValue::String(text) => Ok(text.to_string()),
        _ => Err(expected(value, "a number")),
    }
}

fn expected(value: &Value<'_>, what: &str) -> Mistake {
    at(value)(format!("expected {what}, not this {}", value.get_ref().type_str()))
}

fn at<T, M: ToString>(place: &Spanned<T>) -> impl Fn(M) -> Mistake + use<T, M> {
    let offset = place.span().start;
    move |message| Mistake { offset, message: message.to_string() }
}
