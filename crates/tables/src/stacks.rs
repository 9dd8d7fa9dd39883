//! Tells apart the tables that stand one below another in a sheet or a file.

use crate::kinds::TEXT;
use crate::layout::{self, REMARKS, Row};
use crate::{Bounds, Count, Kind, Table};

/// The most tables of one sheet.
const MOST_TABLES: usize = 8;
/// What people type in place of a value, which makes no header of its row.
const PLACEHOLDERS: [&str; 10] =
    ["-", "–", "?", "n.a.", "n/a", "none", "unknown", "missing", "pending", "tbd"];

/// The tables among the first `rows` of a grid, which `more` follow, each with its own rows. There
/// is at least one.
pub(crate) fn tables<'a>(
    mut rows: &'a [Row],
    more: Count,
    bounds: &Bounds,
) -> Vec<(&'a [Row], Table)> {
    let mut tables = Vec::new();
    while bounds.splits_stacks
        && tables.len() + 1 < MOST_TABLES
        && let Some(next) = next_table(rows)
    {
        let (own, rest) = rows.split_at(next);
        let table = layout::table(own, Count::Exact(0), bounds);
        let header_rows =
            u64::from(!table.is_headerless) + u64::from(table.second_header.is_some());
        let end = own[next - 1].index + 1 - table.rows_below;
        let rows_spanned = Some(end.saturating_sub(table.rows_above + header_rows));
        tables.push((own, Table { rows_spanned, ..table }));
        rows = rest;
    }
    let last = layout::table(rows, more, bounds);
    let is_stack = bounds.splits_stacks && next_table(rows).is_some();
    tables.push((rows, Table { has_others_within: is_stack, ..last }));
    // A single word in a column of values is all that sets such a header apart from a row.
    for at in 1..tables.len() {
        let (above, table) = (&tables[at - 1].1, &tables[at].1);
        let is_weak = table.columns.iter().filter(|it| it.kind != Kind::Str).count() == 1
            && table.column_count == above.column_count
            && table
                .columns
                .iter()
                .zip(&above.columns)
                .all(|(a, b)| a.kind == b.kind && a.name != b.name);
        tables[at].1.is_header_in_doubt |= is_weak;
    }
    tables
}

/// The place of the first row that belongs to a second table, which may be its title.
fn next_table(rows: &[Row]) -> Option<usize> {
    let follows_gap = |at: usize| rows[at - 1].index + 1 + rows[at].passed < rows[at].index;
    let begins_table = |&at: &usize| {
        let titles = rows[at..].iter().take(REMARKS).take_while(|it| it.filled() == 1).count();
        let [header, first, ..] = &rows[at + titles..] else { return false };
        // The last rows above the gap, which may end in a total or a note.
        let above = &rows[at.saturating_sub(REMARKS + 3)..at];
        // With nothing between them, a row of words such as "pending" could pass for a header.
        let is_apart = |last: &Row| follows_gap(at) || titles > 0 || header.end() > last.end() + 1;
        header.filled() > 1
            && header.may_be_header()
            && header.index + 1 == first.index
            && ends_table(above)
                .is_some_and(|last| is_apart(last) && is_unlike(header, first, last))
    };
    // A lone cell directly under a table is its note if a gap follows.
    let ends_in_gap = |at: usize| {
        let lone = rows[at..].iter().take(REMARKS).take_while(|it| it.filled() == 1).count();
        !follows_gap(at) && (at + 1..rows.len().min(at + lone + 1)).any(follows_gap)
    };
    (2..rows.len()).filter(begins_table).find(|&at| !ends_in_gap(at))
}

/// The last row of the table that `rows` end in, unless they are only remarks such as `Period,May`.
fn ends_table(rows: &[Row]) -> Option<&Row> {
    let mut wide = rows.iter().rev().skip_while(|it| it.filled() == 1);
    let (last, before) = (wide.next()?, wide.next()?);
    let has_third = wide.next().is_some_and(|it| it.filled() > 1);
    let is_table = match has_third {
        true => last.shares_values(before) || last.filled() > 2,
        false => {
            last.filled() > 2 && before.filled() > 2 && last.has_values() && before.may_be_header()
        }
    };
    is_table.then_some(last)
}

/// Whether `header` and the `first` row under it cannot go on with the table that ends in `last`.
fn is_unlike(header: &Row, first: &Row, last: &Row) -> bool {
    let has_word_over = |row: &Row| {
        let mut pairs = header.cells.iter().zip(&row.cells);
        pairs.any(|(name, cell)| {
            name.readings == TEXT
                && cell.is_value()
                && !PLACEHOLDERS.contains(&&*name.text.trim().to_lowercase())
        })
    };
    let is_other_width = header.end() == first.end() && header.end() != last.end();
    let has_own_years = header.has_values() && !last.may_be_header() && !first.may_be_header();
    has_own_years
        || (has_word_over(first) && (is_other_width || has_word_over(last)))
        || (is_other_width
            && (has_word_over(last) || (first.has_values() && header.end() > last.end())))
}
