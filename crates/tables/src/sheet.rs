//! A file as a spreadsheet program shows it, for a person: every row in its place, with its number.

use csv::ByteRecord;
use serde::Serialize;

use crate::delimited::{
    CELL_TOO_LONG, LONGEST_CELL, declared_separator, empty_lines_at, split_comments,
};
use crate::dialect::Dialect;
use crate::layout::{self, Cell, Row};
use crate::{Bounds, Count, Result, kinds, text};

/// Besides the rows that are asked for, there is room for a title and a header.
const HEAD_ROWS: usize = 6;

/// The top left corner of a sheet, or of a file of delimited text.
#[derive(Debug, Default, Serialize)]
pub struct Sheet {
    /// Its name in its workbook.
    pub name: Option<String>,
    /// Whether it is hidden there.
    pub is_hidden: bool,
    /// The first rows that are not empty, each with its number, from 1.
    pub rows: Vec<(u64, Vec<String>)>,
    /// The number of the row that seems to be its header.
    pub header: Option<u64>,
    /// The number of its last row that is not empty.
    pub last_row: u64,
    /// How many of its rows are not empty.
    pub filled_rows: u64,
    /// How many columns it has.
    pub column_count: usize,
    /// Whether it goes on past what was counted.
    pub is_cut: bool,
    /// Whether formulas are shown, because the file does not have their results.
    pub has_formulas: bool,
}

/// Gathers a [`Sheet`] from its cells, which come in the order of reading.
pub(crate) struct Corner<'a> {
    pub sheet: Sheet,
    rows: Vec<Row>,
    bounds: &'a Bounds,
}

impl<'a> Corner<'a> {
    pub(crate) fn new(bounds: &'a Bounds) -> Self {
        Self { sheet: Sheet::default(), rows: Vec::new(), bounds }
    }

    /// Counts a cell that is not empty. It is only made if it is to be shown.
    pub(crate) fn put(&mut self, index: u64, column: usize, cell: impl FnOnce() -> Cell) {
        if index >= self.sheet.last_row {
            (self.sheet.last_row, self.sheet.filled_rows) = (index + 1, self.sheet.filled_rows + 1);
            if self.rows.len() < self.bounds.rows + HEAD_ROWS {
                self.rows.push(Row { index, passed: 0, cells: Vec::new() });
            }
        }
        self.sheet.column_count = self.sheet.column_count.max(column + 1);
        let is_shown = |row: &&mut Row| row.index == index && column < self.bounds.columns;
        if let Some(Row { cells, .. }) = self.rows.last_mut().filter(is_shown) {
            cells.resize(cells.len().max(column + 1), Cell::EMPTY);
            cells[column] = cell();
        }
    }

    pub(crate) fn finish(self) -> Sheet {
        let Self { sheet, mut rows, bounds } = self;
        let width = sheet.column_count.min(bounds.columns);
        let texts = |row: &Row| {
            let text = |at| row.cells.get(at).map_or("", |cell: &Cell| &cell.text);
            (row.index + 1, (0..width).map(|at| bounds.clip(text(at))).collect())
        };
        let shown = rows.iter().map(texts).collect();
        rows.retain(|row| row.filled() > 0);
        let table = layout::table(&rows, Count::Unknown, &Bounds { rows: 0, ..*bounds });
        let has_header = !table.is_headerless && !rows.is_empty();
        Sheet { rows: shown, header: has_header.then_some(table.rows_above + 1), ..sheet }
    }
}

/// A whole file of delimited text, or why it is none.
pub fn csv_sheet(text: &str, bounds: &Bounds) -> std::result::Result<Sheet, String> {
    text::check_is_text(text).and_then(|()| read(text, bounds)).map_err(|why| why.to_string())
}

fn read(text: &str, bounds: &Bounds) -> Result<Sheet> {
    let declared = declared_separator(text);
    let (comments, text) = split_comments(declared.map_or(text, |it| it.1));
    let (dialect, text) = Dialect::of(text, declared.map(|it| it.0));
    let (mut corner, mut index) = (Corner::new(bounds), 0);
    for line in comments.lines() {
        corner.put(index, 0, || Cell { text: line.into(), readings: kinds::TEXT });
        index += 1;
    }
    let (mut reader, mut record, mut start) = (dialect.reader(&text), ByteRecord::new(), 0);
    while reader.read_byte_record(&mut record)? {
        index += empty_lines_at(text.as_bytes(), start);
        for (column, bytes) in record.iter().enumerate().filter(|it| !it.1.trim_ascii().is_empty())
        {
            if bytes.len() > LONGEST_CELL {
                return Err(CELL_TOO_LONG.into());
            }
            corner.put(index, column, || dialect.cell(bytes));
        }
        (index, start) = (index + 1, reader.position().byte() as usize);
    }
    Ok(corner.finish())
}
