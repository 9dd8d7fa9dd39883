//! Excel's and OpenDocument's workbooks. The format is told from the content, not from the name.

mod abridge;
pub(crate) mod sheets;

use std::fs::File;
use std::io::{BufReader, Cursor, Read, Seek};

use calamine::{Data, ExcelDateTime, Reader, Sheet, SheetType, SheetVisible, Xlsx};
use zip::ZipArchive;

use self::abridge::{CUT_MARK, abridge, is_xlsx};
use crate::kinds::{self, BOOL, DATE, DATETIME, FORMULA, FRACTION, MISSING, TEXT, TIME};
use crate::layout::{Cell, Row};
use crate::{Bounds, Count, Preview, Result, Table, stacks};

/// Parsing this many bytes of CSV takes as long as one of a sheet's XML.
const XML_COST: usize = 8;
/// After this many rows with nothing but formats, a sheet's data has probably ended.
const EMPTY_RUN: u32 = 20;
/// Excel's own limit.
const LAST_COLUMN: usize = 16_383;

pub(crate) fn read(file: File, size: u64, bounds: &Bounds) -> Result<Preview> {
    let mut file = BufReader::new(file);
    let is_packed = match ZipArchive::new(&mut file) {
        Ok(mut zip) if is_xlsx(&zip) => return read_xlsx(&mut zip, bounds),
        other => other.is_ok(),
    };
    // The library can only read the other formats whole.
    if size > (bounds.bytes / if is_packed { 4 * XML_COST } else { 2 }).max(64 << 10) as u64 {
        return Err("in this format, it is too large to preview".into());
    }
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    let mut book = calamine::open_workbook_auto_from_rs(Cursor::new(&bytes[..]))
        .map_err(|_| "it is no workbook, is damaged, or has a password")?;
    let sheets = book.sheets_metadata().to_vec();
    of_sheets(&sheets, bounds, |name| {
        let (range, mut rows) = (book.worksheet_range(name)?, Vec::new());
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, value) in range.used_cells() {
            put(&mut rows, (top + row as u32, left + column as u32), cell(value.clone()));
        }
        Ok(tables(&rows, Count::Exact(0), bounds))
    })
}

fn read_xlsx(zip: &mut ZipArchive<impl Read + Seek>, bounds: &Bounds) -> Result<Preview> {
    let sheet_bytes = bounds.bytes / XML_COST;
    // Strings are in the order of their first use, so only a later sheet needs many of them.
    let mut string_bytes = sheet_bytes.max(32 << 10);
    loop {
        let abridged = abridge(zip, sheet_bytes, string_bytes, bounds.tables)?;
        let mut book = Xlsx::new(Cursor::new(abridged.bytes))?;
        let sheets = book.sheets_metadata().to_vec();
        let read = |name: &str| xlsx_sheet(&mut book, name, abridged.lacks_strings, bounds);
        let preview = of_sheets(&sheets, bounds, read)?;
        let is_unread = |it: &Table| it.rows.is_empty() && !matches!(it.row_count, Count::Exact(_));
        let can_read_more = abridged.lacks_strings && string_bytes < bounds.bytes / 2;
        if !(can_read_more && preview.tables.iter().any(is_unread)) {
            return Ok(preview);
        }
        string_bytes = bounds.bytes / 2;
    }
}

/// The sheets that have cells, as far as the bounds allow, and the number of the others that do.
fn first_worksheets<'a>(sheets: &'a [Sheet], bounds: &Bounds) -> (Vec<&'a Sheet>, usize) {
    let mut worksheets = sheets.iter().filter(|it| it.typ == SheetType::WorkSheet);
    (worksheets.by_ref().take(bounds.tables).collect(), worksheets.count())
}

fn of_sheets(
    sheets: &[Sheet],
    bounds: &Bounds,
    mut read: impl FnMut(&str) -> Result<Vec<Table>>,
) -> Result<Preview> {
    let (sheets, more_tables) = first_worksheets(sheets, bounds);
    let mut tables = Vec::new();
    for sheet in sheets {
        let (name, is_hidden) = (bounds.clip(&sheet.name), sheet.visible != SheetVisible::Visible);
        let named = |table| Table { name: Some(name.clone()), is_hidden, ..table };
        tables.extend(read(&sheet.name)?.into_iter().map(named));
    }
    Ok(Preview { more_tables, tables, ..Preview::default() })
}

fn xlsx_sheet(
    book: &mut Xlsx<Cursor<Vec<u8>>>,
    name: &str,
    lacks_strings: bool,
    bounds: &Bounds,
) -> Result<Vec<Table>> {
    let mut reader = book.worksheet_cells_reader(name)?;
    let (stated_end, mut rows, mut reached) = (reader.dimensions().end.0, Vec::<Row>::new(), 0);
    let scale = loop {
        let found = match reader.next_cell_with_formula() {
            Ok(Some(found)) => found,
            Ok(None) => return Ok(tables(&rows, Count::Exact(0), bounds)),
            Err(_) if lacks_strings => {
                // The row that it stopped in may be incomplete.
                rows.pop();
                break None;
            }
            Err(error) => return Err(error.into()),
        };
        let cell = match (Data::from(found.value), found.formula) {
            (Data::String(text), None) if text.starts_with(CUT_MARK) => {
                break text[CUT_MARK.len()..].parse::<f64>().ok();
            }
            // Only a spreadsheet program stores what its formulas come to.
            (Data::Empty, Some(formula)) => Cell { text: format!("={formula}"), readings: FORMULA },
            (value, _) => cell(value),
        };
        reached = found.pos.0;
        put(&mut rows, found.pos, cell);
    };
    let last_filled = rows.last().map_or(0, |row| row.index as u32);
    // A sheet's stated size includes rows that are only formatted, and some writers state none.
    let stated = (stated_end > reached).then(|| u64::from(stated_end.saturating_sub(last_filled)));
    let by_size = scale.map(|it| (rows.len() as f64 * (it - 1.0)) as u64);
    let more = if !rows.is_empty() && reached.saturating_sub(last_filled) >= EMPTY_RUN {
        Count::About(0)
    } else {
        let stated = stated.filter(|stated| by_size.is_none_or(|it| it == 0 || stated / 2 <= it));
        stated.or(by_size).map_or(Count::Unknown, Count::About)
    };
    Ok(tables(&rows, more, bounds))
}

fn tables(rows: &[Row], more: Count, bounds: &Bounds) -> Vec<Table> {
    stacks::tables(rows, more, bounds).into_iter().map(|it| it.1).collect()
}

/// Adds a cell to the rows, in which it is the last so far.
fn put(rows: &mut Vec<Row>, (row, column): (u32, u32), cell: Cell) {
    if cell.text.trim().is_empty() {
        return;
    }
    if rows.last().is_none_or(|last| last.index != u64::from(row)) {
        rows.push(Row { index: row.into(), passed: 0, cells: Vec::new() });
    }
    if let Some(Row { cells, .. }) = rows.last_mut() {
        cells.resize(cells.len().max(LAST_COLUMN.min(column as usize)), Cell::EMPTY);
        cells.push(cell);
    }
}

fn cell(value: Data) -> Cell {
    let (readings, text) = match value {
        Data::Empty => (MISSING, String::new()),
        Data::Error(error) => (MISSING, error.to_string()),
        Data::String(text) | Data::DurationIso(text) => (TEXT, text),
        Data::Bool(value) => (BOOL, value.to_string()),
        Data::Int(number) => (kinds::WHOLE_NUMBER, number.to_string()),
        Data::Float(number) if number.fract() == 0.0 && number.abs() < 1e15 => {
            (kinds::WHOLE_NUMBER, number.to_string())
        }
        // Excel shows 15 digits, so that 0.1 + 0.2 is 0.3.
        Data::Float(number) => {
            (FRACTION, format!("{:?}", format!("{number:.14e}").parse().unwrap_or(number)))
        }
        Data::DateTimeIso(text) => (kinds::moment(&text), text),
        Data::DateTime(moment) => return moment_cell(&moment),
    };
    Cell { text, readings }
}

fn moment_cell(moment: &ExcelDateTime) -> Cell {
    let (readings, text) = if moment.is_duration() || moment.as_f64() < 1.0 {
        let seconds = (moment.as_f64() * 86_400.0).round() as i64;
        let (minutes, seconds) = (seconds / 60, (seconds % 60).abs());
        (TIME, format!("{:02}:{:02}:{seconds:02}", minutes / 60, (minutes % 60).abs()))
    } else {
        match moment.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, _) => (DATE, format!("{year}-{month:02}-{day:02}")),
            (year, month, day, hour, minute, second, _) => {
                (DATETIME, format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}"))
            }
        }
    };
    Cell { text, readings }
}
