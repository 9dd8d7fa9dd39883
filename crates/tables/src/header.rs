//! Whether a table has a header. Nothing in a file says so, and names may be numbers.

use crate::kinds::{MISSING, TEXT, WHOLE_NUMBER};
use crate::layout::{Cell, Row, is_in_order, shared_readings};

/// Whether the `first` row is like those `below` it, and whether that is in doubt.
pub(crate) fn is_data(first: &Row, below: &[Row], width: usize) -> (bool, bool) {
    let readings = shared_readings(below, width).0;
    let places = 0..width.min(first.cells.len());
    let typed: Vec<_> = places.filter(|&at| ![TEXT, MISSING].contains(&readings[at])).collect();
    if typed.is_empty() {
        return is_data_among_texts(first, below);
    }
    let cells = || typed.iter().map(|&at| &first.cells[at]);
    let fits = |&at: &usize| first.cells[at].readings & readings[at] != 0;
    if !(cells().any(Cell::is_value) && typed.iter().all(fits) && first.cells[0].is_filled()) {
        return (false, false);
    }
    // Numbers are names if they follow a pattern that the next row does not.
    let is_patterned =
        |pattern: &dyn Fn(&Row) -> bool| pattern(first) && !below.iter().take(3).all(pattern);
    let numbers = |row: &Row| -> Option<Vec<f64>> {
        typed.iter().map(|&at| row.cells.get(at)?.text.trim().parse().ok()).collect()
    };
    let has_years = |row: &Row| {
        let years: Option<Vec<_>> = typed.iter().map(|&at| row.cells.get(at)?.year()).collect();
        years.is_some_and(|it| is_in_order(&it))
    };
    let counts_up = |row: &Row| {
        numbers(row).is_some_and(|it| it.len() > 1 && it.windows(2).all(|it| it[0] + 1.0 == it[1]))
    };
    let rises =
        |row: &Row| numbers(row).is_some_and(|it| it.len() > 2 && it.is_sorted_by(|a, b| a < b));
    let are_whole = cells().all(|it| it.readings == WHOLE_NUMBER);
    // pandas numbers the columns from 0.
    let is_from_zero = first.cells[typed[0]].text.trim() == "0";
    if is_patterned(&has_years) {
        (false, typed.len() == 1)
    } else if are_whole && is_from_zero && counts_up(first) {
        (false, !is_patterned(&counts_up))
    } else if are_whole && typed.len() > 2 && is_patterned(&counts_up) {
        (false, true)
    } else if are_whole && is_patterned(&rises) {
        (typed.iter().any(|&at| readings[at] == WHOLE_NUMBER), true)
    } else {
        (true, is_patterned(&rises))
    }
}

/// In a table of nothing but text, the first row is a header unless it has the marks of data.
fn is_data_among_texts(first: &Row, below: &[Row]) -> (bool, bool) {
    let column =
        |at: usize| below.iter().filter_map(move |row| row.cells.get(at)).map(|it| &it.text);
    let without_digits = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
    let is_like_its_column = |(at, cell): (usize, &Cell)| {
        let all_have = |mark| cell.text.contains(mark) && column(at).all(|it| it.contains(mark));
        // Such as `A-17` above `A-18`.
        let stem = without_digits(&cell.text);
        let is_code = stem != cell.text && column(at).all(|it| without_digits(it) == stem);
        column(at).next().is_some() && (all_have("@") || all_have("://") || is_code)
    };
    let recurs =
        |(at, cell): (usize, &Cell)| cell.is_filled() && column(at).any(|it| *it == cell.text);
    let is_data = first.cells.iter().enumerate().any(is_like_its_column);
    (is_data, !is_data && first.cells.iter().enumerate().any(recurs))
}
