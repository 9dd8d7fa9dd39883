//! What is found out about a file. It crosses from a cell to the host as JSON.

use serde::{Deserialize, Serialize};

/// How much to read of one file, and how much of that to keep.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Bounds {
    /// The work to do, as the bytes of CSV that could be counted in the same time.
    pub bytes: usize,
    /// The most sheets.
    pub tables: usize,
    /// The most rows of each.
    pub rows: usize,
    /// The most columns of each.
    pub columns: usize,
    /// The most characters of a cell. A longer one ends in an ellipsis.
    pub cell_chars: usize,
    /// The most characters of a file that is no table.
    pub text_chars: usize,
    /// Whether tables that stand one below another are told apart, or left as rows of the first.
    #[serde(default)]
    pub splits_stacks: bool,
}

/// One file.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Preview {
    /// Its table, or its first sheets.
    pub tables: Vec<Table>,
    /// The number of sheets past those.
    pub more_tables: usize,
    /// Its start, if it is text and no table.
    pub text: Option<Text>,
    /// Whether it is a workbook with the name of a CSV file, or the other way round.
    pub is_misnamed: bool,
    /// Why it could not be read.
    pub problem: Option<String>,
}

/// The start of a text.
#[derive(Debug, Serialize, Deserialize)]
pub struct Text {
    /// The first characters.
    pub start: String,
    /// Whether there are no others.
    pub is_whole: bool,
    /// How its bytes were read.
    #[serde(flatten)]
    pub decoding: Decoding,
}

/// How bytes were read as text, and how sure that is.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Decoding {
    /// Python's name for the encoding, unless that is plain UTF-8.
    pub encoding: Option<String>,
    /// Whether nothing in the file settles it, as is so for all but Unicode's encodings.
    pub is_guess: bool,
    /// An encoding that is about as likely, and gives other letters.
    pub other_encoding: Option<String>,
    /// Whether some bytes mean nothing in the encoding.
    pub has_bad_bytes: bool,
    /// Whether only a part of the file was read, and that was all ASCII.
    pub is_unchecked: bool,
}

/// One table. Cells are text, as they were written, and a missing one is empty.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Table {
    /// The name of its sheet, of its key in a JSON object, or of its file in an archive.
    pub name: Option<String>,
    /// Whether its sheet is hidden.
    pub is_hidden: bool,
    /// What stands above the header, row by row.
    pub title: Vec<String>,
    /// The number of rows above the header, empty ones included.
    pub rows_above: u64,
    /// The rows of totals and notes below the last row.
    pub footer: Vec<Vec<String>>,
    /// The number of rows from there to the last note, empty ones included.
    pub rows_below: u64,
    /// If another table follows, the number of rows from the first to the last, empty ones included.
    pub rows_spanned: Option<u64>,
    /// Whether a reader would give rows in which every cell is missing.
    pub has_empty_rows: bool,
    /// Whether further tables stand among its rows, since there were too many to tell apart.
    pub has_others_within: bool,
    /// Whether the first row could as well be data as a header.
    pub is_header_in_doubt: bool,
    /// Whether the first row is data, so that the columns have no names.
    pub is_headerless: bool,
    /// A row under the header that is no data either, such as one of units.
    pub second_header: Option<Vec<String>>,
    /// The first columns.
    pub columns: Vec<Column>,
    /// The number of all columns.
    pub column_count: usize,
    /// The places of the columns of codes such as `00501`, which pandas would take for numbers.
    pub code_columns: Vec<usize>,
    /// The first rows.
    pub rows: Vec<Vec<String>>,
    /// The places of the columns whose cells in `rows` would have taken too long to read.
    pub unread_columns: Vec<usize>,
    /// If there are such, each column's least and greatest value, as far as the file states them.
    pub extremes: Option<[Vec<Option<String>>; 2]>,
    /// The last row, which may hold totals, if it was read and is not among `rows`.
    pub last_row: Option<Vec<String>>,
    /// The number of rows, without the header and empty ones.
    pub row_count: Count,
    /// How its text is written.
    pub spelling: Spelling,
}

/// A number of rows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Count {
    /// They were counted, or the format records their number.
    Exact(u64),
    /// It is worked out from a part of the file.
    About(u64),
    /// Nothing says.
    #[default]
    Unknown,
}

/// What a reader of delimited text must be told.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Spelling {
    /// How its bytes were read.
    #[serde(flatten)]
    pub decoding: Decoding,
    /// What stands between cells. A single column has one only if a comma would split it. A space
    /// stands for any run of spaces and tabs.
    pub separator: Option<char>,
    /// Whether a `.json` file has a record on each line.
    pub is_json_lines: bool,
    /// Whether a space follows each separator.
    pub is_spaced: bool,
    /// Whether cells are quoted with `'`.
    pub has_single_quotes: bool,
    /// Whether a backslash makes the quote or separator after it a part of the cell.
    pub has_escapes: bool,
    /// Whether each row begins with a name for which the header has no cell, as R writes it.
    pub has_row_names: bool,
    /// Whether the rows end in a separator that the header lacks.
    pub has_trailing_separator: bool,
    /// Whether, apart from that, some rows have more cells than the header.
    pub has_long_rows: bool,
    /// Whether a half is `0,5`.
    pub has_decimal_comma: bool,
    /// What stands between groups of digits.
    pub thousands: Option<char>,
}

/// One column.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Column {
    /// Its header, exactly.
    pub name: String,
    /// What the values that were read have in common.
    pub kind: Kind,
    /// Whether some of them are missing.
    pub has_gaps: bool,
}

/// The type of a column.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "most are Python's types")]
pub enum Kind {
    #[default]
    Empty,
    Bool,
    Int,
    Float,
    Decimal,
    Date,
    Datetime,
    /// Text such as `31/01/2024`.
    DayFirstDate,
    /// Text such as `01/31/2024`.
    MonthFirstDate,
    /// Text such as `01/02/2024`, where no value settles the order.
    AmbiguousDate,
    Time,
    Str,
    Bytes,
    List,
    Dict,
    Mixed,
    /// A sheet's formulas, of which the file has no results.
    Formula,
}

impl Bounds {
    /// A cell's text, cut to length.
    pub fn clip(&self, cell: &str) -> String {
        match cell.char_indices().nth(self.cell_chars) {
            Some((end, _)) => format!("{}…", &cell[..end]),
            None => cell.to_owned(),
        }
    }
}
