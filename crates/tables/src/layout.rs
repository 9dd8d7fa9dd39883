//! Finds the table in a grid as people lay it out: a title, a header, the body, and notes below.

use std::collections::HashSet;

use crate::kinds::{self, MISSING, Readings, TEXT};
use crate::{Bounds, Column, Count, Kind, Table, header};

/// The header is among this many rows.
const HEAD: usize = 50;
/// The most rows in a block of remarks, above a table or below it.
pub(crate) const REMARKS: usize = 5;
/// What spreadsheets call a row of totals.
const TOTALS: [&str; 14] = [
    "total",
    "totals",
    "grand total",
    "sum",
    "summe",
    "gesamt",
    "totale",
    "totaal",
    "total général",
    "итого",
    "合计",
    "总计",
    "合計",
    "합계",
];

#[derive(Clone)]
pub(crate) struct Cell {
    pub text: String,
    pub readings: Readings,
}

/// A row in which some cell is filled.
pub(crate) struct Row {
    /// Its place in the file, from 0. Empty rows count.
    pub index: u64,
    /// The number of filled rows just above it that were counted, and not kept.
    pub passed: u64,
    pub cells: Vec<Cell>,
}

impl Cell {
    pub(crate) const EMPTY: Self = Self { text: String::new(), readings: MISSING };

    pub(crate) fn is_filled(&self) -> bool {
        self.readings != MISSING || !self.text.trim().is_empty()
    }

    pub(crate) fn year(&self) -> Option<i64> {
        self.text.trim().parse().ok().filter(|it| (1800..=2100).contains(it))
    }

    /// Whether it is a number, a date or the like.
    pub(crate) fn is_value(&self) -> bool {
        self.readings != TEXT && self.readings != MISSING
    }
}

impl Row {
    pub(crate) fn filled(&self) -> usize {
        self.cells.iter().filter(|it| it.is_filled()).count()
    }

    fn start(&self) -> usize {
        self.cells.iter().position(Cell::is_filled).unwrap_or(0)
    }

    pub(crate) fn end(&self) -> usize {
        self.cells.iter().rposition(Cell::is_filled).map_or(0, |last| last + 1)
    }

    pub(crate) fn has_values(&self) -> bool {
        self.cells.iter().any(Cell::is_value)
    }

    /// Whether both have the same kind of value in some column.
    pub(crate) fn shares_values(&self, other: &Self) -> bool {
        let mut pairs = self.cells.iter().zip(&other.cells);
        pairs.any(|(a, b)| a.is_value() && b.is_value() && a.readings & b.readings != 0)
    }

    /// Whether it has no values but years in their order.
    pub(crate) fn may_be_header(&self) -> bool {
        let values = self.cells.iter().filter(|it| it.is_value());
        let years: Option<Vec<_>> = values.map(Cell::year).collect();
        years.is_some_and(|it| it.is_empty() || (it.len() > 1 && is_in_order(&it)))
    }

    fn as_remark(&self, bounds: &Bounds) -> String {
        let filled = self.cells.iter().filter(|it| it.is_filled());
        bounds.clip(&filled.map(|it| &*it.text).collect::<Vec<_>>().join(" "))
    }
}

/// Makes a table of the first `rows` of a grid, which `more` follow.
pub(crate) fn table(rows: &[Row], more: Count, bounds: &Bounds) -> Table {
    let header = header_position(&rows[..rows.len().min(HEAD)]);
    let has_groups = header > 0 && names_groups(&rows[header - 1], &rows[header]);
    let (title, rows) = rows.split_at(header - usize::from(has_groups));
    let Some(first) = rows.first() else { return Table { row_count: more, ..Table::default() } };
    let is_whole = more == Count::Exact(0);
    let (rows, footer) = rows.split_at(if is_whole { footer_position(rows) } else { rows.len() });

    let column_count = rows.iter().map(Row::end).max().unwrap_or(0).max(first.cells.len());
    let width = column_count.min(bounds.columns);
    let (is_headerless, is_header_in_doubt) =
        if has_groups { (false, false) } else { header::is_data(first, &rows[1..], width) };
    let body = &rows[usize::from(!is_headerless)..];
    let (second_header, body) = match body.split_first() {
        Some((row, below))
            if has_groups || !is_headerless && is_second_header(row, below, width) =>
        {
            (Some(row), below)
        }
        _ => (None, body),
    };
    let (readings, gaps) = shared_readings(body, width);
    let (kinds, spelling) = kinds::settle(&readings);
    let texts = |row: &Row| -> Vec<_> {
        let text =
            |at| row.cells.get(at).map_or_else(String::new, |it: &Cell| bounds.clip(&it.text));
        (0..width).map(text).collect()
    };
    let names = if is_headerless { vec![String::new(); width] } else { texts(first) };
    // Told of a mark between thousands, pandas would also read `02.01.2024` as a number.
    let is_code = |cell: &Cell| {
        let is_part = |c: char| c.is_ascii_digit() || Some(c) == spelling.thousands;
        cell.readings == MISSING || cell.text.chars().all(is_part)
    };
    let has_codes = |&at: &usize| {
        ![Kind::Empty, Kind::Int, Kind::Float].contains(&kinds[at])
            && body.iter().filter_map(|row| row.cells.get(at)).all(is_code)
    };
    let code_columns = (0..width).filter(has_codes).collect();
    let column = |((name, kind), has_gaps)| Column { name, kind, has_gaps };
    let count = body.len() as u64 + rows.iter().chain(footer).map(|it| it.passed).sum::<u64>();
    let shown = body.iter().take(bounds.rows).take_while(|it| it.passed == 0).count();
    Table {
        title: title.iter().take(REMARKS).map(|it| it.as_remark(bounds)).collect(),
        rows_above: first.index,
        footer: footer.iter().map(texts).collect(),
        rows_below: footer
            .last()
            .zip(rows.last())
            .map_or(0, |(a, b)| a.index.saturating_sub(b.index)),
        is_headerless,
        is_header_in_doubt,
        has_empty_rows: rows.windows(2).any(|it| it[0].index + 1 + it[1].passed < it[1].index),
        second_header: second_header.map(texts),
        columns: names.into_iter().zip(kinds).zip(gaps).map(column).collect(),
        column_count,
        code_columns,
        rows: body.iter().take(shown).map(texts).collect(),
        last_row: body.last().filter(|_| is_whole && body.len() > shown).map(texts),
        row_count: match more {
            Count::Exact(more) => Count::Exact(more + count),
            Count::About(more) => Count::About(more.saturating_add(count)),
            Count::Unknown => Count::Unknown,
        },
        spelling,
        ..Table::default()
    }
}

/// For each column, the readings that fit all of its cells, and whether any cell is missing.
pub(crate) fn shared_readings(rows: &[Row], width: usize) -> (Vec<Readings>, Vec<bool>) {
    let (mut shared, mut gaps) = (vec![MISSING; width], vec![false; width]);
    for row in rows {
        for at in 0..width {
            let readings = row.cells.get(at).map_or(MISSING, |it| it.readings);
            shared[at] &= readings;
            gaps[at] |= readings == MISSING;
        }
    }
    (shared, gaps)
}

/// The header is the first row that is as wide as the table, and mostly filled.
fn header_position(head: &[Row]) -> usize {
    let wide: Vec<_> = head.iter().filter(|row| row.filled() > 1).collect();
    let ends: Vec<_> = wide.iter().map(|row| row.end()).collect();
    let frequency = |end: usize| ends.iter().filter(|it| **it == end).count();
    let Some(end) = ends.iter().copied().max_by_key(|&end| (frequency(end), end)) else {
        return after_remarks(head, 0, 1);
    };
    if frequency(end) == 1 && wide.len() > 1 || wide.len() * 4 < head.len() {
        // The rows agree on no width, so only a single cell is taken for a title.
        let first_wide = head.iter().position(|row| row.filled() > 1).unwrap_or(0);
        return if first_wide <= REMARKS && !head[first_wide].has_values() {
            first_wide
        } else {
            0
        };
    }
    let span = end - wide.iter().map(|row| row.start()).min().unwrap_or(0);
    let spans_table = |row: &Row| row.end() >= end && row.filled() * 2 >= span;
    let mut at = head.iter().position(spans_table).unwrap_or(0);
    // The words of a title may be split into more cells than the table has.
    if let [title, header, first, ..] = &head[at..]
        && title.end() > end + 1
        && header.filled() == end
        && !header.has_values()
        && first.has_values()
    {
        at += 1;
    }
    // With no header, the first rows may lack their last values.
    let goes_on = |above: &Row, row: &Row| {
        above.index + 1 == row.index && above.filled() > 1 && above.shares_values(row)
    };
    while at > 0 && !head[at].may_be_header() && goes_on(&head[at - 1], &head[at]) {
        at -= 1;
    }
    // A header may leave some columns unnamed, such as that of R's row names.
    if let Some(above) = at.checked_sub(1).map(|it| &head[it])
        && (!head[at].may_be_header() && !above.has_values() && above.filled() > 1
            || above.filled() > 2 && above.filled() + 1 >= span)
        && above.index + 1 == head[at].index
        && above.end() <= end + 1
    {
        at -= 1;
    }
    after_remarks(head, at, span)
}

/// Whether `above` names groups of columns, as merged cells do, in each of which `header` repeats
/// its names.
fn names_groups(above: &Row, header: &Row) -> bool {
    let names: HashSet<_> =
        header.cells.iter().filter(|it| it.is_filled()).map(|it| &it.text).collect();
    above.index + 1 == header.index
        && above.filled() > 1
        && above.end() > 2
        && !header.has_values()
        && names.len() < header.filled()
}

/// Remarks such as `Period,May` may be as wide as the table. An empty row parts them from a header.
fn after_remarks(head: &[Row], at: usize, span: usize) -> usize {
    // A title such as "Sales, May" is split at its comma, and keeps the space.
    let has_spaces = |row: &Row| row.cells.iter().any(|it| it.text.starts_with(' '));
    let is_prose = head.get(at).is_some_and(has_spaces);
    let is_no_header = is_prose || head.get(at).is_some_and(|it| !it.may_be_header());
    let is_header = |next: usize| {
        let (above, row) = (&head[next - 1], &head[next]);
        let is_under_prose = is_prose
            && next == at + 1
            && !has_spaces(row)
            && head.get(next + 1).is_some_and(Row::has_values);
        (above.index + 1 < row.index || is_under_prose)
            && row.filled() >= span
            && row.may_be_header()
            && !(row.has_values() && above.has_values() && above.may_be_header())
            && head.get(next + 1).is_some_and(|below| below.has_values() || is_no_header)
    };
    // A header above values begins a table of its own, which comes first.
    let is_table = |next: usize| next - at > 2 && !head[at].has_values() && span > 2;
    (at + 1..head.len().min(at + 1 + REMARKS))
        .find(|&next| is_header(next) && !is_table(next))
        .unwrap_or(at)
}

/// The footer is a row of totals, notes, or both.
fn footer_position(rows: &[Row]) -> usize {
    let end = notes_position(rows);
    let is_total = |row: &Row| {
        let label =
            row.cells.get(row.start()).map_or("", |it| it.text.trim().trim_end_matches(':'));
        label.len() < 20 && TOTALS.contains(&&*label.to_lowercase()) && row.has_values()
    };
    // Where each group has a total, leaving out the last alone would mislead.
    match rows[..end].iter().position(is_total) {
        Some(at) if at + 1 == end && at > 2 => at,
        _ => end,
    }
}

/// Whether `row` has words over each column in which the rows `below` it have values.
fn is_second_header(row: &Row, below: &[Row], width: usize) -> bool {
    let readings = shared_readings(below, width).0;
    let is_typed = |at: &usize| readings[*at] != TEXT && readings[*at] != MISSING;
    let is_word = |at: usize| row.cells.get(at).is_some_and(|it| it.readings == TEXT);
    let words = (0..width).filter(is_typed).filter(|at| is_word(*at)).count();
    // One word alone may be a value such as "pending", unless the row has nothing else.
    below.len() > 1 && !row.has_values() && (words > 1 || (words == 1 && row.filled() == 1))
}

/// Notes are lone cells of text at the end, after an empty row or under a column of values.
fn notes_position(rows: &[Row]) -> usize {
    let is_note = |row: &&Row| row.filled() == 1 && !row.has_values();
    let start = rows.len() - rows.iter().rev().take_while(is_note).count();
    if start < 2 || start == rows.len() || rows.len() - start > REMARKS || rows[0].filled() < 2 {
        return rows.len();
    }
    let (last, note) = (&rows[start - 1], &rows[start]);
    let is_apart =
        last.index + 1 < note.index && rows[start - 2].index + 1 + last.passed == last.index;
    let is_misfit = last.cells.get(note.start()).is_some_and(Cell::is_value);
    if is_apart || is_misfit { start } else { rows.len() }
}

/// Whether each number is greater than the last, or each is less.
pub(crate) fn is_in_order<T: PartialOrd>(numbers: &[T]) -> bool {
    numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b)
}
