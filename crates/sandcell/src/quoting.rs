//! Untrusted text, made safe to show to a person. The spelling of escapes is Python's.

use icu_properties::CodePointMapData;
use icu_properties::props::{GeneralCategory, GeneralCategoryGroup};

use crate::tools::python::dumps;

/// Whether Python's `str.isprintable` accepts the character.
pub(crate) fn is_printable(c: char) -> bool {
    let unseen = GeneralCategoryGroup::Other.union(GeneralCategoryGroup::Separator);
    c == ' ' || !unseen.contains(CodePointMapData::<GeneralCategory>::new().get(c))
}

/// The text on one line, with line breaks, terminal escapes and bidi controls spelled out.
pub(crate) fn visible(text: &str) -> String {
    escaped(text, false)
}

/// Python's `repr` of a string, or with `ascii_only`, its `ascii`.
pub(crate) fn repr(text: &str, ascii_only: bool) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let inside = text.replace('\\', r"\\").replace(quote, &format!("\\{quote}"));
    format!("{quote}{}{quote}", escaped(&inside, ascii_only))
}

/// The text as a JSON string for a prompt, in which only tags and what would not be seen are escaped.
pub(crate) fn json_text(text: &str) -> String {
    let mut shown = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\t' | '\n' | '\r' => shown.extend(c.escape_default()),
            _ if is_printable(c) => shown.push(c),
            _ => shown.extend(c.encode_utf16(&mut [0; 2]).iter().map(|it| format!("\\u{it:04x}"))),
        }
    }
    without_tags(&(shown + "\""))
}

/// As [`json_text`], for a name or a heading. It is all ASCII if any of the text would not be seen.
pub(crate) fn json_string(text: &str) -> String {
    if text.chars().all(is_printable) {
        json_text(text)
    } else {
        without_tags(&dumps(&text.into()))
    }
}

/// Escapes the start of each tag in a JSON string, since prompts mark their parts with those.
fn without_tags(json: &str) -> String {
    let opens_tag = |c: char| c.is_ascii_alphabetic() || "/|｜".contains(c);
    let mut pieces = json.split('<');
    let mut shown = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        shown.extend([if piece.starts_with(opens_tag) { "\\u003c" } else { "<" }, piece]);
    }
    shown
}

/// A caller's text in quotes, cut short enough for an error's message.
pub(crate) fn quoted(text: &str) -> String {
    repr(&shortened(text, 200), false)
}

/// The first `most` characters, followed by an ellipsis if there were more.
pub(crate) fn shortened(text: &str, most: usize) -> String {
    let start = start_of(text, most);
    if start == text { text.into() } else { format!("{start}…") }
}

/// The first `most` characters.
pub(crate) fn start_of(text: &str, most: usize) -> &str {
    text.char_indices().nth(most).map_or(text, |(end, _)| &text[..end])
}

fn escaped(text: &str, ascii_only: bool) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        match u32::from(c) {
            _ if is_printable(c) && (c.is_ascii() || !ascii_only) => shown.push(c),
            _ if matches!(c, '\t' | '\n' | '\r') => shown.extend(c.escape_default()),
            code @ ..=0xff => shown += &format!("\\x{code:02x}"),
            code @ ..=0xffff => shown += &format!("\\u{code:04x}"),
            code => shown += &format!("\\U{code:08x}"),
        }
    }
    shown
}
