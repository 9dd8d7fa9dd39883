//! The words of one preview, at several lengths. Whatever came from a cell is cut and quoted here,
//! or is a number or one of a fixed set of words.

use sandcell_tables::{Column, Count, Decoding, Kind, Preview, Spelling, Table, Text};

use super::files::MountedFile;
use super::reading::BOUNDS;
use super::secrets;
use crate::quoting::{json_text, shortened};
use crate::tools::python::counted;

const PATH_CHARS: usize = 200;
const NAME_CHARS: usize = 100;
/// The most characters of a title, a note, or a cell of a table that is not shown whole.
const BRIEF_CHARS: usize = 50;
/// The most cells of a row of such a table.
const BRIEF_CELLS: usize = 30;

/// How much is shown of a table or a text.
#[derive(Clone, Copy)]
pub(super) struct Detail {
    columns: usize,
    rows: usize,
    text_chars: usize,
}

/// From the least to the most. A script can do nothing without the columns, so they come first.
pub(super) const DETAILS: [Detail; 10] = [
    Detail { columns: 0, rows: 0, text_chars: 0 },
    Detail { columns: 4, rows: 0, text_chars: 0 },
    Detail { columns: 8, rows: 0, text_chars: 0 },
    Detail { columns: 16, rows: 0, text_chars: 100 },
    Detail { columns: 32, rows: 0, text_chars: 100 },
    Detail { columns: 64, rows: 0, text_chars: 300 },
    Detail { columns: BOUNDS.columns, rows: 0, text_chars: 300 },
    Detail { columns: BOUNDS.columns, rows: 1, text_chars: 1_000 },
    Detail { columns: BOUNDS.columns, rows: 3, text_chars: BOUNDS.text_chars },
    Detail { columns: BOUNDS.columns, rows: BOUNDS.rows, text_chars: BOUNDS.text_chars },
];

/// A file, or one of its tables.
pub(super) struct Item<'a> {
    /// The file's path, and the table's name, both quoted.
    pub label: String,
    pub content: Content<'a>,
}

pub(super) enum Content<'a> {
    Table(&'a Table),
    Text(&'a Text),
    Remark(String),
}

fn quote(text: &str, most: usize) -> String {
    json_text(&shortened(text, most))
}

/// What there is to say of one file.
pub(super) fn items<'a>(file: &MountedFile, preview: &'a Preview) -> Vec<Item<'a>> {
    let suffix = match (preview.is_misnamed, file.suffix) {
        (true, "csv") => "xlsx",
        (true, _) => "csv",
        (false, suffix) => suffix,
    };
    let part = match suffix {
        "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => "sheet",
        "json" | "geojson" | "json.gz" => "key",
        "zip" => "member",
        _ => "table",
    };
    let mut path = quote(&file.path, PATH_CHARS);
    // A mount's name need not say what kind of file it is.
    if suffix != "txt" && !file.path.to_lowercase().ends_with(suffix) {
        path += &format!(" ({}{suffix})", if preview.is_misnamed { "really " } else { "" });
    }
    let table = |table: &'a Table| {
        let hidden = if table.is_hidden { " hidden" } else { "" };
        let name =
            table.name.as_ref().map(|it| format!("{hidden} {part} {}", quote(it, NAME_CHARS)));
        Item { label: path.clone() + &name.unwrap_or_default(), content: Content::Table(table) }
    };
    let (tables, rest) = preview.tables.split_at(preview.tables.len().min(2 * BOUNDS.tables));
    let more = preview.more_tables.saturating_add(rest.len());
    let others = [
        preview.text.as_ref().map(|text| {
            match suffix.contains("json") && secrets::is_in_json(&text.start) {
                true => {
                    Content::Remark("no preview, since it seems to hold a password or a key".into())
                }
                false => Content::Text(text),
            }
        }),
        (more > 0).then(|| Content::Remark(counted(more, &format!("more {part}")))),
        preview
            .problem
            .as_ref()
            .map(|why| Content::Remark(format!("no preview, {}", quote(why, NAME_CHARS)))),
    ];
    let others = others.into_iter().flatten().map(|content| Item { label: path.clone(), content });
    tables.iter().map(table).chain(others).collect()
}

impl Item<'_> {
    pub(super) fn decoding(&self) -> Option<&Decoding> {
        match self.content {
            Content::Table(table) => Some(&table.spelling.decoding),
            Content::Text(text) => Some(&text.decoding),
            Content::Remark(_) => None,
        }
    }

    /// Its lines. `twin` is the label of an earlier table that has the same columns.
    pub(super) fn words(&self, detail: Detail, twin: Option<&str>) -> String {
        let words = match &self.content {
            Content::Table(table) => table_words(table, detail, twin),
            Content::Text(text) => text_words(text, detail),
            Content::Remark(remark) => remark.clone(),
        };
        format!("\n{}: {words}", self.label)
    }
}

fn text_words(text: &Text, detail: Detail) -> String {
    let about: Vec<_> =
        ["text".to_owned()].into_iter().chain(encoding(&text.decoding, "errors")).collect();
    let about = about.join(", ");
    if text.is_whole && text.start.chars().count() <= detail.text_chars {
        format!("{about}, whole: {}", json_text(&text.start))
    } else if detail.text_chars > 0 {
        format!("{about}, which begins {}", quote(&text.start, detail.text_chars.min(300)))
    } else {
        about
    }
}

/// `errors` is the reader's name for the argument that lets it go on past a bad byte.
fn encoding(decoding: &Decoding, errors: &str) -> Option<String> {
    let doubt = match &decoding.other_encoding {
        Some(other) => format!(" (guessed, or {})", quote(other, 20)),
        None if decoding.is_guess && decoding.has_bad_bytes => " (guessed, likely wrong)".into(),
        None if decoding.is_guess => " (guessed)".into(),
        None => String::new(),
    };
    let name = decoding.encoding.as_ref().map(|it| format!("encoding={}{doubt}", quote(it, 20)));
    let errors = decoding.has_bad_bytes.then(|| format!("{errors}=\"replace\""));
    name.into_iter().chain(errors).reduce(|name, errors| format!("{name}, {errors}"))
}

fn table_words(table: &Table, detail: Detail, twin: Option<&str>) -> String {
    if table.columns.is_empty() && table.row_count == Count::Exact(0) {
        return "empty".into();
    }
    let is_whole =
        table.row_count == Count::Exact(table.rows.len() as u64) && table.rows.len() <= detail.rows;
    let count = match table.row_count {
        Count::Exact(count) if is_whole && count > 1 => {
            format!("all {}", counted(count as usize, "row"))
        }
        Count::Exact(count) => counted(count as usize, "row"),
        Count::About(count) => format!("about {}", counted(rounded(count) as usize, "row")),
        Count::Unknown => "rows not counted".into(),
    };
    let about: Vec<_> = [count].into_iter().chain(arguments(table, detail)).collect();
    let mut words = about.join(", ");

    let columns = &table.columns[..table.columns.len().min(detail.columns)];
    let others = table.column_count.saturating_sub(columns.len());
    if let Some(twin) = twin {
        words += &format!(", columns as {twin}");
    } else if columns.is_empty() {
        words +=
            &if others > 0 { format!(", {}", counted(others, "column")) } else { String::new() };
    } else {
        let column = |(at, it)| column(it, table.is_headerless.then_some(at));
        let listed: Vec<_> = columns.iter().enumerate().map(column).collect();
        words += &format!("\n {}", listed.join(","));
        if others > 0 {
            words += &format!(" and {}", counted(others, "more column"));
        }
    }

    if let Some(cells) = table.second_header.as_ref().filter(|_| !columns.is_empty()) {
        words += &format!("\n second header: {}", row(cells, columns, &[], NAME_CHARS));
    }

    let (most, width, chars) = match is_whole {
        true => (detail.rows, columns.len(), BOUNDS.cell_chars),
        false => (detail.rows.min(3), columns.len().min(BRIEF_CELLS), BRIEF_CHARS),
    };
    let columns = &columns[..width];
    for cells in table.rows.iter().take(most) {
        words += &format!("\n {}", row(cells, columns, &table.unread_columns, chars));
    }
    let extremes = table.extremes.iter().flatten().filter(|it| it.iter().any(Option::is_some));
    for (name, values) in ["least", "greatest"].iter().zip(extremes).filter(|_| most > 0) {
        let values = &values[..values.len().min(width + 1)];
        let unknown: Vec<_> = (0..values.len()).filter(|&at| values[at].is_none()).collect();
        let cells: Vec<_> = values.iter().map(|it| it.clone().unwrap_or_default()).collect();
        words += &format!("\n {name}: {}", row(&cells, columns, &unknown, chars));
    }
    // The last row may be one of totals, which a sum must leave out.
    let has_all = table.row_count == Count::Exact(table.rows.len() as u64);
    let last = table.last_row.as_ref().or(table.rows.last().filter(|_| has_all));
    if let Some(cells) = last.filter(|_| !is_whole && most > 1) {
        words += &format!("\n last: {}", row(cells, columns, &table.unread_columns, chars));
    }
    words
}

/// To two significant digits, which is all that an estimate is good for.
fn rounded(count: u64) -> u64 {
    let unit = 10_u64.pow(count.checked_ilog10().unwrap_or(0).saturating_sub(1));
    count.saturating_add(unit / 2) / unit * unit
}

/// What pandas must be told to read the table.
fn arguments(table: &Table, detail: Detail) -> impl Iterator<Item = String> {
    let Spelling { separator, is_spaced, has_single_quotes, has_decimal_comma, thousands, .. } =
        table.spelling;
    let mark = |name: &str, mark: char| format!("{name}={}", json_text(&mark.to_string()));
    let skipped = |name: &str, count: u64, remarks: &[String]| {
        let most = if detail.rows == 0 { 1 } else { 5 };
        let quoted: Vec<_> = remarks.iter().take(most).map(|it| quote(it, BRIEF_CHARS)).collect();
        (count > 0).then(|| match detail.columns >= 16 && !quoted.is_empty() {
            true => format!("{name}={count} ({})", quoted.join(", ")),
            false => format!("{name}={count}"),
        })
    };
    let filled =
        |row: &Vec<String>| row.iter().filter(|it| !it.is_empty()).cloned().collect::<Vec<_>>();
    let footer: Vec<_> = table.footer.iter().map(|row| filled(row).join(" ")).collect();
    let as_text = |at: &usize| {
        let name = quote(&table.columns.get(*at)?.name, NAME_CHARS);
        let has_name = !table.is_headerless && table.second_header.is_none();
        Some(format!("{}:str", if has_name { name } else { at.to_string() }))
    };
    let codes: Vec<_> =
        table.code_columns.iter().take(detail.columns / 4).filter_map(as_text).collect();
    let counts_empty_lines = separator.is_some()
        && table.rows_spanned.is_some_and(|it| Count::Exact(it) != table.row_count);
    // `iPhone 15` may be one name.
    let texts = table.columns.iter().filter(|it| it.kind == Kind::Str).count();
    let may_be_phrases = texts == table.column_count || (texts > 0 && table.column_count == 2);
    let arguments = [
        separator.filter(|it| *it != ',').map(|it| match it {
            ' ' if may_be_phrases => r#"sep="\\s+" (or it is one column)"#.into(),
            ' ' => r#"sep="\\s+""#.into(),
            _ => mark("sep", it),
        }),
        encoding(&table.spelling.decoding, "encoding_errors"),
        skipped("skiprows", table.rows_above, &table.title),
        match table.rows_spanned {
            Some(count) => Some(format!("nrows={count}")),
            None => skipped("skipfooter", table.rows_below, &footer),
        },
        counts_empty_lines.then(|| "skip_blank_lines=False".into()),
        table.second_header.as_ref().map(|_| "header=[0,1]".into()),
        table.is_headerless.then(|| "header=None".into()),
        table.spelling.is_json_lines.then(|| "lines=True".into()),
        is_spaced.then(|| "skipinitialspace=True".into()),
        has_single_quotes.then(|| mark("quotechar", '\'')),
        table.spelling.has_escapes.then(|| mark("escapechar", '\\')),
        has_decimal_comma.then(|| mark("decimal", ',')),
        thousands.map(|it| mark("thousands", it)),
        table.spelling.has_trailing_separator.then(|| "index_col=False".into()),
        table.spelling.has_row_names.then(|| "index_col=0".into()),
        (!codes.is_empty()).then(|| format!("dtype={{{}}}", codes.join(","))),
        table.spelling.has_long_rows.then(|| "some rows have more cells than the first".into()),
        table.has_empty_rows.then(|| "plus empty rows to drop".into()),
        table.has_others_within.then(|| "more tables follow among its rows".into()),
        table.is_header_in_doubt.then(|| match table.is_headerless {
            true => "the first row may be a header".into(),
            false => "the header may be a row of data".into(),
        }),
    ];
    arguments.into_iter().flatten()
}

/// Such as `"total":float`. Without a header, a column has a `number` for a name.
fn column(column: &Column, number: Option<usize>) -> String {
    let kind = match column.kind {
        Kind::Empty => "None",
        Kind::Bool => "bool",
        Kind::Int => "int",
        Kind::Float => "float",
        Kind::Decimal => "Decimal",
        Kind::Date => "date",
        Kind::Datetime => "datetime",
        Kind::DayFirstDate => "date(day first)",
        Kind::MonthFirstDate => "date(month first)",
        Kind::AmbiguousDate => "date(day or month first)",
        Kind::Time => "time",
        Kind::Str => "str",
        Kind::Bytes => "bytes",
        Kind::List => "list",
        Kind::Dict => "dict",
        Kind::Mixed => "mixed",
        Kind::Formula => "formula(no stored value)",
    };
    let name = number.map_or_else(|| quote(&column.name, NAME_CHARS), |it| it.to_string());
    let gaps = if column.has_gaps && column.kind != Kind::Empty { "|None" } else { "" };
    format!("{name}:{kind}{gaps}")
}

/// The cells at the places that are `unknown` show as `...`.
fn row(cells: &[String], columns: &[Column], unknown: &[usize], chars: usize) -> String {
    let cell = |(at, (cell, column)): (usize, (&String, &Column))| {
        let is_number = matches!(column.kind, Kind::Int | Kind::Float | Kind::Decimal)
            && cell.len() <= 30
            && cell.trim() == cell
            && cell.parse::<serde_json::Number>().is_ok();
        let is_bool = column.kind == Kind::Bool && ["true", "false"].contains(&cell.as_str());
        if unknown.contains(&at) {
            "...".into()
        } else if !is_bool && secrets::is_field(&column.name) {
            "<hidden>".into()
        } else if is_number || is_bool {
            cell.clone()
        } else if cell.is_empty() && (column.has_gaps || column.kind != Kind::Str) {
            "null".into()
        } else {
            quote(cell, chars)
        }
    };
    let shown: Vec<_> = cells.iter().zip(columns).enumerate().map(cell).collect();
    format!("[{}{}]", shown.join(","), if cells.len() > shown.len() { ",..." } else { "" })
}
