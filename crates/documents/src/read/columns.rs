//! Puts each cell of a table in the column where a reader sees it.
//!
//! Word's grid has a line wherever any row has a border, so rows whose widths differ a little span
//! columns that nobody sees. The columns are therefore those of the row with the most cells.

use std::ops::Range;

use crate::Table;
use crate::details::Row;
use crate::xml::Node;

/// The most columns that Word gives a table.
const MAX_COLUMNS: usize = 63;

/// Sets the columns of `shapes`, and puts an empty cell in each column that a row passes over.
pub(super) fn arranged(table: Node<'_>, rows: Table, shapes: &mut [Row]) -> Table {
    let mut lines = vec![0];
    for column in table.properties("tblGrid").into_iter().flat_map(|it| it.named("gridCol")) {
        let width = column.raw_attribute("w").and_then(|it| it.parse::<u32>().ok());
        lines.push(lines[lines.len() - 1] + u64::from(width.unwrap_or(0).max(1)));
    }
    let is_whole = shapes.iter().all(|it| it.starts.last().is_none_or(|it| *it < lines.len()));
    let position = |line: &usize| if is_whole { lines[*line] } else { *line as u64 };
    let fullest = shapes.iter().rev().max_by_key(|it| it.starts.len());
    let edges: Vec<_> = fullest.into_iter().flat_map(|it| &it.starts).map(position).collect();

    let arrange = |(cells, shape): (Vec<Range<usize>>, &mut Row)| {
        let (mut row, count) = (Vec::new(), cells.len());
        for (index, (cell, start)) in cells.into_iter().zip(&shape.starts).enumerate() {
            let free = row.len()..=edges.len() - (count - index);
            let free = free.take(if edges.len() > MAX_COLUMNS { 1 } else { MAX_COLUMNS });
            let nearest = free.min_by_key(|it| edges[*it].abs_diff(position(start)));
            row.resize(nearest.unwrap_or(row.len()), cell.start..cell.start);
            shape.columns.push(row.len());
            row.push(cell);
        }
        row
    };
    rows.into_iter().zip(shapes).map(arrange).collect()
}
