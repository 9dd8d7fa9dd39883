//! How delimited text is written. A library finds the separator and the quote.

use std::borrow::Cow;

use csv::{ByteRecord, ReaderBuilder, StringRecord};
use csv_nose::{Quote, Sniffer};

use crate::kinds;
use crate::layout::Cell;

/// The library also tries spaces, slashes and more, which split a single column of names or dates.
pub(crate) const SEPARATORS: &[u8] = b",;\t|^~";
/// The sniffer parses its sample in 33 ways, so that is kept small.
const SNIFFED_LINES: usize = 24;
const SNIFFED_BYTES: usize = 1_024;
/// Long lines may make it longer.
const MOST_SNIFFED_BYTES: usize = 16 << 10;
/// What a backslash may protect. While the text is split, each is replaced by one of the code points
/// that Unicode keeps for a program's own use.
const ESCAPED: &str = "\\\",;\t|^~\n";
const FIRST_STAND_IN: u32 = 0xfde0;

#[derive(Clone, Copy)]
pub(crate) struct Dialect {
    /// A single column has none.
    pub separator: Option<u8>,
    pub quote: u8,
    pub is_spaced: bool,
    pub has_escapes: bool,
}

impl Dialect {
    /// The dialect of `text`, and the text as its [`reader`](Self::reader) needs it.
    pub(crate) fn of(text: &str, declared: Option<u8>) -> (Self, Cow<'_, str>) {
        let (mut dialect, mut text) = (Self::sniffed(text, declared), Cow::from(text));
        // The sniffer knows nothing of escapes. They are meant if the text is malformed without them.
        if let Some(masked) = with_escapes_masked(&text) {
            let other = Self { has_escapes: true, ..Self::sniffed(&masked, declared) };
            if other.faults(&masked) < dialect.faults(&text) {
                (dialect, text) = (other, masked.into());
            }
        }
        let heading = text.trim_start().split(['\r', '\n']).next().unwrap_or_default();
        // Cells that are parted by spaces may have commas, which the header then lacks.
        let is_open = dialect.separator.is_none_or(|it| it == b',' && !heading.contains(','));
        if declared.is_none() && is_open && is_parted_by_spaces(&text, dialect.separator.is_some())
        {
            dialect = Self { separator: Some(b' '), is_spaced: false, ..dialect };
            text = with_single_spaces(&text).into();
        } else if let Some(it) = dialect.separator.filter(|_| dialect.is_spaced).map(char::from) {
            // A quote is only seen at the very start of a cell.
            text = text.replace(&format!("{it} \""), &format!("{it}\"")).into();
        }
        (dialect, text)
    }

    fn sniffed(text: &str, declared: Option<u8>) -> Self {
        let (separator, quote) = separator_and_quote(text, declared);
        let is_spaced = separator.is_some_and(|it| is_spaced(text, it));
        Self { separator, quote, is_spaced, has_escapes: false }
    }

    pub(crate) fn reader(self, text: &str) -> csv::Reader<&[u8]> {
        // No text has the byte 0xff, so with that each row is one cell.
        ReaderBuilder::new()
            .delimiter(self.separator.unwrap_or(0xff))
            .quote(self.quote)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes())
    }

    /// The cell for some bytes that its reader gave.
    pub(crate) fn cell(self, cell: &[u8]) -> Cell {
        let text = String::from_utf8_lossy(cell);
        let text = if self.is_spaced { text.trim_start_matches(' ') } else { &text };
        let unmasked = |c: char| {
            let at = u32::from(c).checked_sub(FIRST_STAND_IN);
            at.and_then(|at| ESCAPED.chars().nth(at as usize)).unwrap_or(c)
        };
        let text =
            if self.has_escapes { text.chars().map(unmasked).collect() } else { text.to_owned() };
        Cell { readings: kinds::readings(&text), text }
    }

    /// How many quotes stand within a cell, and how often the number of cells in a row changes.
    fn faults(self, text: &str) -> usize {
        let is_edge = |c: char| "\r\n".contains(c) || Some(c) == self.separator.map(char::from);
        let unquoted = || text.split('"').step_by(2).map(|it| it.trim_matches(' '));
        let after = unquoted().skip(1).filter_map(|it| it.chars().next());
        let before =
            unquoted().take(text.matches('"').count() / 2).filter_map(|it| it.chars().next_back());
        let strays = after.chain(before).filter(|c| !is_edge(*c)).count();
        let (mut reader, mut row) = (self.reader(text), ByteRecord::new());
        let widths =
            std::iter::from_fn(|| reader.read_byte_record(&mut row).ok()?.then(|| row.len()));
        let changes = widths.collect::<Vec<_>>().windows(2).filter(|it| it[0] != it[1]).count();
        strays + changes + text.matches('"').count() % 2
    }
}

/// The text without its backslashes, if one of them stands before a quote or a separator.
fn with_escapes_masked(text: &str) -> Option<String> {
    let mut after = text.split('\\').skip(1);
    after.find(|it| it.starts_with(|c| ESCAPED.contains(c)))?;
    let (mut masked, mut rest) = (String::with_capacity(text.len()), text);
    while let Some((before, after)) = rest.split_once('\\') {
        let at = after.chars().next().and_then(|c| ESCAPED.find(c));
        masked += before;
        masked.extend(at.and_then(|at| char::from_u32(FIRST_STAND_IN + at as u32)));
        rest = &after[usize::from(at.is_some())..];
    }
    Some(masked + rest)
}

/// Whether the text is a table of spaces. Names and sentences have spaces too, so the rows must
/// agree, and have a column of values or at least three of words. If it `has_rival`, which is
/// another separator, nothing but a header above rows of values will do.
fn is_parted_by_spaces(text: &str, has_rival: bool) -> bool {
    let lines = text.split(['\r', '\n']).filter(|it| !it.trim().is_empty()).take(SNIFFED_LINES);
    let lines: Vec<_> = lines.take_while(|it| it.len() < MOST_SNIFFED_BYTES).collect();
    let is_word = |cell: &str| kinds::readings(cell) == kinds::TEXT;
    // A date with its time is one value.
    if !lines.last().is_some_and(|it| is_word(it)) {
        return false;
    }
    let sample = with_single_spaces(&lines.join("\n"));
    let spaces =
        Dialect { separator: Some(b' '), quote: b'"', is_spaced: false, has_escapes: false };
    let rows: Vec<_> = spaces.reader(&sample).into_records().flatten().collect();
    // A title, a header and a note may differ from the rows.
    let width = rows.get(rows.len() / 2 + 1).or(rows.last()).map_or(0, |it| it.len());
    let body: Vec<_> = rows.iter().skip(1).filter(|it| it.len() == width).collect();
    let is_even = rows.iter().all(|it| it.len() == width);
    let has_values = (0..width).any(|at| {
        let cells = body.iter().skip(usize::from(body.len() > 2 && !has_rival));
        let shared = cells.fold(kinds::MISSING, |all, row| all & kinds::readings(&row[at]));
        ![kinds::TEXT, kinds::MISSING].contains(&shared)
    });
    // R leaves the first column unnamed, but one name above `12 Elm Street` heads one column.
    let is_header = |row: &StringRecord| row.len() >= 2.max(width - 1) && row.iter().all(is_word);
    let is_mostly_even = || body.len() > 1 && 4 * (body.len() + 1) >= 3 * rows.len();
    match has_values {
        _ if width < 2 || body.is_empty() => false,
        true => is_even || (!has_rival && is_mostly_even() && rows.iter().any(is_header)),
        false => is_even && !has_rival && width > 2 && body.len() > 2,
    }
}

/// The text with one space between its cells, however they were aligned.
fn with_single_spaces(text: &str) -> String {
    let (mut single, mut is_quoted, mut has_gap) = (Vec::with_capacity(text.len()), false, false);
    for &byte in text.as_bytes() {
        if !is_quoted && matches!(byte, b' ' | b'\t') {
            has_gap = !matches!(single.last(), None | Some(b'\r' | b'\n'));
            continue;
        }
        if has_gap && !matches!(byte, b'\r' | b'\n') {
            single.push(b' ');
        }
        (is_quoted, has_gap) = (is_quoted ^ (byte == b'"'), false);
        single.push(byte);
    }
    String::from_utf8_lossy(&single).into_owned()
}

/// The separator, unless there is one column, and the quote.
fn separator_and_quote(text: &str, declared: Option<u8>) -> (Option<u8>, u8) {
    let (mut sample, mut count, mut is_quoted) = (String::new(), 0, false);
    for line in without_title(text).split(['\r', '\n']).filter(|line| !line.trim().is_empty()) {
        let is_enough = count >= SNIFFED_LINES || (sample.len() >= SNIFFED_BYTES && count >= 3);
        if is_enough && !is_quoted || sample.len() >= MOST_SNIFFED_BYTES {
            break;
        }
        sample.extend([&line[..line.floor_char_boundary(MOST_SNIFFED_BYTES)], "\n"]);
        is_quoted ^= line.matches('"').count() % 2 == 1;
        count += 1;
    }
    // Under a single name, 1234,5 is a number and not two cells.
    let mut lines = text.lines().filter(|line| !line.trim().is_empty()).take(SNIFFED_LINES);
    let is_number = |line| kinds::readings(line) & kinds::WHOLE_NUMBER != 0;
    let has_one_name = lines.next().is_some_and(|name| !name.contains(','));
    if declared.is_none() && has_one_name && lines.clone().count() > 0 && lines.all(is_number) {
        return (None, b'"');
    }
    let mut sniffer = Sniffer::new();
    if let Some(declared) = declared {
        sniffer.delimiter(declared);
    }
    match sniffer.sniff_bytes(sample.as_bytes()) {
        Ok(found) if found.num_fields > 1 && SEPARATORS.contains(&found.dialect.delimiter) => {
            // One value in single quotes is enough for the sniffer, so the header must agree.
            let is_single = found.dialect.quote == Quote::Some(b'\'') && sample.starts_with('\'');
            let quote = if is_single { b'\'' } else { b'"' };
            (Some(found.dialect.delimiter), quote)
        }
        _ => (declared, b'"'),
    }
}

/// The sniffer looks for lines that are alike. A title would hide that only the header lacks the
/// decimal commas of the rows, so it is not given what precedes an early gap, or the first separator.
fn without_title(text: &str) -> &str {
    let has_separator = |line: &&str| line.bytes().any(|it| SEPARATORS.contains(&it));
    let is_empty =
        |line: &&str| line.bytes().all(|it| b" \r\n".contains(&it) || SEPARATORS.contains(&it));
    let lines: Vec<_> = text.split_inclusive('\n').take(SNIFFED_LINES).collect();
    // Past an open quote, an empty line may be inside a cell.
    let closed = lines.iter().take_while(|line| line.matches('"').count() % 2 == 0).count();
    let is_gap = |at: &usize| {
        let after = lines.get(at + 1..at + 3);
        is_empty(&lines[*at])
            && after.is_some_and(|it| it.iter().all(|line| has_separator(line) && !is_empty(line)))
    };
    let first = lines.iter().position(has_separator).unwrap_or(0);
    // Under a single name, the first separator is in a value, and the sniffer should see them all.
    let first = if lines.get(first..first + 3).is_some_and(|it| it.iter().all(has_separator)) {
        first
    } else {
        0
    };
    let start = (0..closed).find(is_gap).map_or(first, |gap| gap + 1);
    &text[lines[..start].iter().map(|line| line.len()).sum()..]
}

/// Whether the table was typed with a space after each separator.
fn is_spaced(text: &str, separator: u8) -> bool {
    let unquoted = text[..text.floor_char_boundary(SNIFFED_BYTES)].split('"').step_by(2);
    let pairs = unquoted.flat_map(|it| it.as_bytes().windows(2));
    let next = || pairs.clone().filter(|it| it[0] == separator).map(|it| it[1]);
    next().any(|it| it == b' ') && next().all(|it| b" \r\n".contains(&it))
}
