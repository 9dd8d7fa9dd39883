//! A workbook's sheets as a spreadsheet program shows them, with numbers in their formats.

use std::collections::HashMap;
use std::io::{Cursor, Read, Seek};
use std::panic::catch_unwind;
use std::path::Path;

use calamine::{Data, DataRef, Reader, SheetVisible, Xlsx};
use serde::Serialize;
use ssfmt::{DateSystem, FormatOptions, NumberFormat};
use zip::ZipArchive;

use super::abridge::{CUT_MARK, abridge, is_xlsx};
use super::{cell, first_worksheets};
use crate::kinds::FORMULA;
use crate::layout::Cell;
use crate::sheet::Corner;
use crate::{Bounds, Result, Sheet};

/// The built-in formats that show a number plainly, or a date in the way of the reader's country.
const PLAIN_FORMATS: [u32; 4] = [0, 14, 22, 49];

type Book = Xlsx<Cursor<Vec<u8>>>;

/// The first sheets of a workbook.
#[derive(Debug, Serialize)]
pub struct Sheets {
    /// The sheets.
    pub sheets: Vec<Sheet>,
    /// The number of those past them.
    pub more: usize,
}

/// The sheets of the workbook at `path`, if it can be read as one.
pub fn read_sheets(path: &Path, bounds: &Bounds) -> Option<Sheets> {
    catch_unwind(|| read(&std::fs::read(path).ok()?, bounds).ok()).ok()?
}

fn read(bytes: &[u8], bounds: &Bounds) -> Result<Sheets> {
    if let Ok(mut zip) = ZipArchive::new(Cursor::new(bytes))
        && is_xlsx(&zip)
    {
        let is_uncalculated = asks_for_calculation(&mut zip);
        let abridged = abridge(&mut zip, bounds.bytes, bounds.bytes, bounds.tables)?;
        let mut book = Xlsx::new(Cursor::new(abridged.bytes))?;
        let listed = book.sheets_metadata().to_vec();
        return each(&listed, bounds, |name| xlsx_sheet(&mut book, name, is_uncalculated, bounds));
    }
    // Of the other formats, the library gives dates, but no formats of numbers.
    let mut book = calamine::open_workbook_auto_from_rs(Cursor::new(bytes))?;
    let listed = book.sheets_metadata().to_vec();
    each(&listed, bounds, |name| {
        let (range, mut corner) = (book.worksheet_range(name)?, Corner::new(bounds));
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, value) in range.used_cells().filter(|it| !is_blank(it.2)) {
            let (row, column) = (u64::from(top) + row as u64, left as usize + column);
            corner.put(row, column, || shown(value.clone(), None, &FormatOptions::default()));
        }
        Ok(corner.finish())
    })
}

fn each(
    listed: &[calamine::Sheet],
    bounds: &Bounds,
    mut read: impl FnMut(&str) -> Result<Sheet>,
) -> Result<Sheets> {
    let (listed, more) = first_worksheets(listed, bounds);
    let named = |it: &&calamine::Sheet| {
        let (name, is_hidden) = (Some(bounds.clip(&it.name)), it.visible != SheetVisible::Visible);
        Ok(Sheet { name, is_hidden, ..read(&it.name)? })
    };
    Ok(Sheets { sheets: listed.iter().map(named).collect::<Result<_>>()?, more })
}

/// Whether the workbook tells whoever opens it to work out its formulas. XlsxWriter does, and
/// stores 0 for each result.
fn asks_for_calculation(zip: &mut ZipArchive<impl Read + Seek>) -> bool {
    let mut xml = String::new();
    _ = zip.by_name("xl/workbook.xml").map(|part| part.take(1 << 20).read_to_string(&mut xml));
    xml.contains("fullCalcOnLoad=\"1\"")
}

fn xlsx_sheet(book: &mut Book, name: &str, uncalculated: bool, bounds: &Bounds) -> Result<Sheet> {
    let date_system = if book.has_1904_epoch() { DateSystem::Date1904 } else { Default::default() };
    let options = FormatOptions { date_system, ..FormatOptions::default() };
    // The library reads either a cell's style or its formula, so the sheet is read twice.
    let mut formulas = HashMap::new();
    let mut reader = book.worksheet_cells_reader(name)?;
    while let Ok(Some(found)) = reader.next_cell_with_formula() {
        let has_no_result = match found.value {
            DataRef::Empty => true,
            DataRef::Float(0.0) | DataRef::Int(0) => uncalculated,
            _ => false,
        };
        formulas.extend(found.formula.filter(|_| has_no_result).map(|it| (found.pos, it)));
    }
    drop(reader);

    let (mut reader, mut corner) = (book.worksheet_cells_reader(name)?, Corner::new(bounds));
    corner.sheet.has_formulas = !formulas.is_empty();
    while let Some((found, style)) = reader.next_cell_with_style_id()? {
        let ((row, column), value) = (found.get_position(), Data::from(found.get_value().clone()));
        let format = || {
            let format = reader.styles().get(style)?.number_format.as_ref()?;
            let is_plain = format.format_id.is_some_and(|id| PLAIN_FORMATS.contains(&id))
                || format.format_code.eq_ignore_ascii_case("general");
            NumberFormat::parse(&format.format_code).ok().filter(|_| !is_plain)
        };
        let (index, at) = (row.into(), column as usize);
        if let Some(formula) = formulas.remove(&(row, column)) {
            corner.put(index, at, || Cell { text: format!("={formula}"), readings: FORMULA });
        } else if matches!(&value, Data::String(text) if text.starts_with(CUT_MARK)) {
            corner.sheet.is_cut = true;
            break;
        } else if !is_blank(&value) {
            corner.put(index, at, || shown(value, format(), &options));
        }
    }
    Ok(corner.finish())
}

fn is_blank(value: &Data) -> bool {
    matches!(value, Data::Empty) || matches!(value, Data::String(text) if text.trim().is_empty())
}

/// The cell with the text that a spreadsheet shows, and the readings of its value.
fn shown(value: Data, format: Option<NumberFormat>, options: &FormatOptions) -> Cell {
    let formatted = |number| format.as_ref()?.try_format(number, options).ok();
    let text = match &value {
        Data::Bool(flag) => Some(flag.to_string().to_uppercase()),
        Data::Int(number) => formatted(*number as f64),
        Data::Float(number) => formatted(*number),
        Data::DateTime(moment) => formatted(moment.as_f64()),
        _ => None,
    };
    let plain = cell(value);
    // A format may hide its value altogether, which a reviewer must not miss.
    match text.as_deref().map(str::trim).filter(|text| !text.is_empty()) {
        Some(text) => Cell { text: text.into(), ..plain },
        None => plain,
    }
}
