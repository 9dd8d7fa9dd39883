//! CSV and its relatives. A library splits the cells.

use std::collections::VecDeque;

use csv::ByteRecord;

use crate::dialect::{Dialect, SEPARATORS};
use crate::layout::{Cell, REMARKS, Row};
use crate::{Bounds, Count, Result, Spelling, Table, kinds, stacks};

/// Python's `csv` module has the same limit.
pub(crate) const LONGEST_CELL: usize = 128 << 10;
pub(crate) const CELL_TOO_LONG: &str =
    "a cell is longer than 128 KiB, so a quote may not be closed";
/// However wide a table is, this many of its first rows are looked at, and of its last, which are
/// enough for a footer.
const FIRST_ROWS: usize = 10;
const LAST_ROWS: usize = REMARKS + 2;
/// Looking at a cell takes as long as counting this many bytes.
const CELL_COST: usize = 128;

/// What was read of a file.
struct Grid {
    rows: Vec<Row>,
    /// The places of the rows that have nothing but separators.
    empty_rows: Vec<u64>,
    /// The number of all rows and empty lines.
    end: u64,
}

/// Reads the tables in `text`, of which there is at least one. If the file is longer, it has `scale`
/// times as many lines.
pub(crate) fn tables(text: &str, scale: Option<f64>, bounds: &Bounds) -> Result<Vec<Table>> {
    let declared = declared_separator(text);
    let text = declared.map_or(text, |it| it.1);
    let (comments, text) = split_comments(text);
    let (dialect, text) = Dialect::of(text, declared.map(|it| it.0));
    let first_index = u64::from(declared.is_some()) + comments.lines().count() as u64;
    let Grid { mut rows, empty_rows, end } = grid(&text, dialect, first_index, bounds)?;
    let has_row_names = name_the_row_names(&mut rows);
    let more = scale.map_or(Count::Exact(0), |scale| {
        let read: u64 = rows.iter().map(|it| 1 + it.passed).sum();
        Count::About((read as f64 * (scale - 1.0)) as u64)
    });
    let has_commas = rows.iter().any(|row| row.cells.iter().any(|it| it.text.contains(',')));
    let spelled = |(rows, table): (&[Row], Table)| {
        // pandas would take the first cell of longer rows for an index, and shift the others.
        let from_header = &rows[rows.partition_point(|row| row.index < table.rows_above)..];
        let width = from_header.first().map_or(0, |header| header.cells.len());
        let is_long = |row: &Row| row.cells.len() > width;
        let has_trailing_separator =
            from_header.get(1).is_some_and(is_long) && table.column_count == width;
        let spelling = Spelling {
            separator: dialect.separator.map(char::from).or(has_commas.then_some('\t')),
            is_spaced: dialect.is_spaced,
            has_trailing_separator,
            has_long_rows: !has_trailing_separator && from_header.iter().any(is_long),
            has_single_quotes: dialect.quote == b'\'',
            has_escapes: dialect.has_escapes,
            has_row_names,
            ..table.spelling
        };
        let after = rows.last().map_or(0, |row| row.index + 1);
        let is_last = table.rows_spanned.is_none();
        // pandas counts the empty lines below a footer too.
        let trailing = if is_last && !table.footer.is_empty() { end - after } else { 0 };
        let body_end =
            if is_last && table.footer.is_empty() { end } else { after - table.rows_below };
        let has_empty_rows = empty_rows.iter().any(|it| (table.rows_above..body_end).contains(it))
            || (!is_last && table.has_empty_rows);
        Table { spelling, has_empty_rows, rows_below: table.rows_below + trailing, ..table }
    };
    let mut tables: Vec<_> = stacks::tables(&rows, more, bounds).into_iter().map(spelled).collect();
    let remarks = comments.lines().filter(|it| it.contains(char::is_alphanumeric)).take(REMARKS);
    tables[0].title.splice(..0, remarks.map(|it| bounds.clip(it)));
    Ok(tables)
}

/// The first rows, the last, and those around the first gaps, where another table may begin. The
/// others are only counted.
fn grid(text: &str, dialect: Dialect, mut index: u64, bounds: &Bounds) -> Result<Grid> {
    let row = |record: &ByteRecord, index, passed| {
        let cell = |bytes| dialect.cell(bytes);
        let cells = record.iter().take(bounds.columns.max(16_384)).map(cell).collect();
        Row { index, passed, cells }
    };
    let (mut reader, mut record, mut rows) = (dialect.reader(text), ByteRecord::new(), Vec::new());
    let (mut latest, mut passed) = (VecDeque::<(ByteRecord, u64)>::new(), 0);
    let mut cells_left = (bounds.bytes / CELL_COST).min(1 << 17);
    let (mut rows_left, mut gaps_left, mut start, mut next_index) = (FIRST_ROWS, 4, 0, index);
    let mut empty_rows = Vec::new();
    while reader.read_byte_record(&mut record)? {
        if record.as_slice().len() > LONGEST_CELL && record.iter().any(|it| it.len() > LONGEST_CELL)
        {
            return Err(CELL_TOO_LONG.into());
        }
        let here = index + empty_lines_at(text.as_bytes(), start);
        (index, start) = (here + 1, reader.position().byte() as usize);
        if record.as_slice().trim_ascii().is_empty() {
            empty_rows.extend((record.len() > 1).then_some(here));
            continue;
        }
        if here > next_index && gaps_left > 0 && !latest.is_empty() {
            rows.extend(latest.drain(..).map(|it| row(&it.0, it.1, std::mem::take(&mut passed))));
            (rows_left, gaps_left) = (FIRST_ROWS, gaps_left - 1);
        }
        next_index = index;
        if rows_left > 0 || cells_left > 0 {
            let kept = row(&record, here, 0);
            // The rows of a title, which have few cells, do not count among the first.
            let filled = kept.filled();
            rows_left = rows_left.saturating_sub(usize::from(filled > 2 || rows.len() > 50));
            cells_left = cells_left.saturating_sub(filled.clamp(1, bounds.columns.max(1)));
            rows.extend((filled > 0).then_some(kept));
        } else {
            let oldest = if latest.len() == LAST_ROWS { latest.pop_front() } else { None };
            passed += u64::from(oldest.is_some());
            latest.push_back((
                std::mem::replace(&mut record, oldest.map_or_else(ByteRecord::new, |it| it.0)),
                here,
            ));
        }
    }
    rows.extend(latest.drain(..).map(|it| row(&it.0, it.1, std::mem::take(&mut passed))));
    Ok(Grid { rows, empty_rows, end: index + empty_lines_at(text.as_bytes(), start) })
}

/// Gives the header an empty first cell if every row has one more, and says whether it did.
fn name_the_row_names(rows: &mut [Row]) -> bool {
    let [header, body @ ..] = rows else { return false };
    let width = header.cells.len() + 1;
    let is_named = |row: &Row| row.cells.len() == width && row.cells[0].is_filled();
    let has_names = width > 2
        && !header.has_values()
        && body.first().is_some_and(|it| it.index == header.index + 1 && !it.may_be_header())
        && body.iter().all(is_named)
        && body.iter().any(|row| row.end() == width);
    if has_names {
        header.cells.insert(0, Cell::EMPTY);
    }
    has_names
}

/// The separator that a first line such as Excel's `sep=;` names, and the text after that line.
pub(crate) fn declared_separator(text: &str) -> Option<(u8, &str)> {
    let (line, rest) = text.split_once(['\r', '\n'])?;
    let rest = if text[line.len()..].starts_with("\r\n") { &rest[1..] } else { rest };
    let named = line.trim_matches('"').strip_prefix("sep=")?.as_bytes();
    named.iter().all(|it| SEPARATORS.contains(it)).then_some((*named.first()?, rest))
}

/// The comments with which instruments and data portals begin a file, and the rest of it.
pub(crate) fn split_comments(text: &str) -> (&str, &str) {
    let is_comment =
        |line: &&str| ["# ", "##", "#\n", "#\r\n"].iter().any(|it| line.starts_with(it));
    let comments = text.split_inclusive('\n').take_while(is_comment);
    let (last, end) = comments.fold((0, 0), |(_, end), line| (end, end + line.len()));
    // Directly above values, the last one is the header.
    let mut below = text[end..].lines().next().unwrap_or_default().split([',', ';', '\t', '|']);
    let is_value = |cell| ![kinds::TEXT, kinds::MISSING].contains(&kinds::readings(cell));
    text.split_at(if end == text.len() || below.any(is_value) { last } else { end })
}

/// The reader passes over empty lines in silence, but they count among the rows to skip.
pub(crate) fn empty_lines_at(text: &[u8], start: usize) -> u64 {
    if !matches!(text.get(start), Some(b'\r' | b'\n')) {
        return 0;
    }
    let breaks = (start..text.len()).take_while(|&at| b"\r\n".contains(&text[at]));
    breaks.filter(|&at| !(at > 0 && text[at - 1..=at] == *b"\r\n")).count() as u64
}
