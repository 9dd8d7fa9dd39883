//! Previews a file on disk, reading no more of it than the bounds allow.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::panic::catch_unwind;
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use zip::ZipArchive;

use crate::{Bounds, Kind, Preview, Result, Table, Text, delimited, json, parquet, text, workbook};

/// A long file is also sampled in this many places, since its first rows are often its shortest.
const WINDOWS: u64 = 4;
const WINDOW_BYTES: u64 = 16 << 10;
/// Checking this many bytes of ASCII, or of other UTF-8, takes as long as counting one of CSV.
const ASCII_SPEED: u64 = 12;
const UTF8_SPEED: u64 = 2;
const CHECK_BYTES: usize = 64 << 10;

/// The first whole lines of a text file.
struct Head {
    bytes: Vec<u8>,
    /// Whole lines from the rest of it.
    elsewhere: Vec<u8>,
    /// How many times as many lines the file has, or `None` if this is all of it.
    scale: Option<f64>,
    /// Whether the rest may hold bytes of which neither sample tells.
    has_unseen_bytes: bool,
}

/// Previews a file whose name ends in `suffix`, in lower case, such as `xlsx` or `csv.gz`.
pub fn read_file(path: &Path, suffix: &str, bounds: &Bounds) -> Preview {
    // The sniffer would start a thread for each core, which a cell's limits may refuse. This fails
    // only if it has been done before.
    _ = rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global();
    let read = catch_unwind(|| read(path, suffix, bounds).map_err(|why| why.to_string()));
    let read = read.unwrap_or_else(|_| Err("it is damaged, or of an unusual kind".into()));
    read.unwrap_or_else(|why| Preview { problem: Some(bounds.clip(&why)), ..Preview::default() })
}

fn read(path: &Path, suffix: &str, bounds: &Bounds) -> Result<Preview> {
    let mut file = File::open(path)?;
    let (size, mut start) = (file.metadata()?.len(), Vec::new());
    (&mut file).take(64).read_to_end(&mut start)?;
    file.rewind()?;
    // Many programs export text or HTML as `.xls`, and people rename a workbook to "convert" it.
    let is_text = start.iter().all(|byte| *byte >= b' ' || byte.is_ascii_whitespace());
    let is_text = is_text || start.starts_with(b"\xff\xfe");
    let is_packed = start.starts_with(b"PK\x03\x04") || start.starts_with(b"\xd0\xcf\x11\xe0");
    let misnamed = |preview| Preview { is_misnamed: true, ..preview };
    match suffix {
        "xls" if is_text && start.contains(&b'<') => {
            Err("it is HTML or XML, and no workbook: try pandas.read_html".into())
        }
        "xls" if is_text => of_text(&plain(file, size, bounds)?, "csv", bounds).map(misnamed),
        "csv" if is_packed => workbook::read(file, size, bounds).map(misnamed),
        "parquet" | "pq" => parquet::read(file, bounds),
        "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => workbook::read(file, size, bounds),
        "zip" => archive(file, bounds),
        _ => match suffix.strip_suffix(".gz") {
            Some(suffix) => of_text(&gzipped(file, size, bounds)?, suffix, bounds),
            None => of_text(&plain(file, size, bounds)?, suffix, bounds),
        },
    }
}

fn of_text(head: &Head, suffix: &str, bounds: &Bounds) -> Result<Preview> {
    let (text, mut decoding) = text::decode_with(&head.bytes, &head.elsewhere);
    decoding.is_unchecked =
        head.has_unseen_bytes && head.bytes.is_ascii() && head.elsewhere.is_ascii();
    text::check_is_text(&text)?;
    let mut tables = match suffix {
        "csv" | "tsv" | "tab" | "psv" => delimited::tables(&text, head.scale, bounds)?,
        "json" | "jsonl" | "ndjson" | "geojson" => json::tables(&text, head.scale, bounds),
        // Excel saves "Unicode text" under such a name.
        "txt" | "dat" => {
            let tables = delimited::tables(&text, head.scale, bounds).ok();
            tables
                .filter(|it| it[0].rows_above < 10 && it.iter().all(is_no_prose))
                .unwrap_or_default()
        }
        _ => Vec::new(),
    };
    let start = &text[..text.char_indices().nth(bounds.text_chars).map_or(text.len(), |it| it.0)];
    let is_whole = head.scale.is_none() && start.len() == text.len();
    // What surrounds the records of a short JSON object is worth as much as they are.
    tables.retain(|it| it.name.is_none() || !is_whole);
    for table in &mut tables {
        table.spelling.decoding.clone_from(&decoding);
        table.spelling.is_json_lines &= suffix == "json";
    }
    let text = tables.is_empty().then(|| Text { start: start.to_owned(), is_whole, decoding });
    Ok(Preview { tables, text, ..Preview::default() })
}

/// Prose has commas too, but not as many in every line, under a line of names.
fn is_no_prose(table: &Table) -> bool {
    let is_name = |name: &str| !name.is_empty() && name.split(' ').count() <= 4;
    let is_tabbed = table.spelling.separator == Some('\t');
    let typed = table.columns.iter().filter(|it| it.kind != Kind::Str).count();
    let has_enough_values = typed > usize::from(table.is_headerless);
    table.columns.len() > 1
        && (has_enough_values || table.spelling.separator != Some(' '))
        && table.rows.len() > 1
        && (is_tabbed || !table.spelling.is_spaced)
        && table.columns.iter().all(|it| is_name(&it.name) || table.is_headerless)
        && table.rows.iter().all(|row| row.iter().filter(|it| !it.is_empty()).count() > 1)
}

fn plain(mut file: File, size: u64, bounds: &Bounds) -> Result<Head> {
    // A file that is too long to count needs only enough for its types.
    let most = if size <= bounds.bytes as u64 { bounds.bytes } else { sample_size(bounds) };
    let mut head = start_of(&mut file, most, |_| Ok(size as f64))?;
    if head.scale.is_some() {
        for window in 0..WINDOWS {
            let middle = size / (2 * WINDOWS) * (2 * window + 1);
            file.seek(SeekFrom::Start(middle))?;
            let mut bytes = Vec::new();
            (&mut file).take(WINDOW_BYTES).read_to_end(&mut bytes)?;
            if let (Some(first), Some(last)) =
                (memchr::memchr(b'\n', &bytes), memchr::memrchr(b'\n', &bytes))
            {
                head.elsewhere.extend(&bytes[first + 1..=last]);
            }
        }
        let lines = |bytes: &[u8]| memchr::memchr_iter(b'\n', bytes).count() as f64;
        let (here, there) = (lines(&head.bytes), lines(&head.elsewhere));
        if here > 0.0 && there > 0.0 {
            head.scale = Some(size as f64 * there / head.elsewhere.len() as f64 / here);
        }
        // A name with an accent may first come in the last row, and would stop a reader there.
        let is_ascii = head.bytes.is_ascii() && head.elsewhere.is_ascii();
        let speed = if is_ascii { ASCII_SPEED } else { UTF8_SPEED };
        let (start, most) = (head.bytes.len() as u64, bounds.bytes as u64 * speed);
        head.has_unseen_bytes = size.saturating_sub(start) > most;
        let start = if head.has_unseen_bytes { size.saturating_sub(most / speed) } else { start };
        if str::from_utf8(&head.bytes).is_ok() {
            file.seek(SeekFrom::Start(start))?;
            let mut rest = BufReader::with_capacity(CHECK_BYTES, file.take(most));
            if head.has_unseen_bytes {
                rest.skip_until(b'\n')?;
            }
            head.elsewhere.extend(first_lines_not_in_utf8(rest)?);
        }
    }
    Ok(head)
}

/// Some whole lines, from the first that is not UTF-8.
fn first_lines_not_in_utf8(mut reader: impl BufRead) -> Result<Vec<u8>> {
    let mut lines = Vec::with_capacity(2 * CHECK_BYTES);
    while (&mut reader).take(CHECK_BYTES as u64).read_to_end(&mut lines)? > 0 {
        match str::from_utf8(&lines) {
            Ok(_) => lines.clear(),
            // The next piece has the rest of the character.
            Err(cut) if cut.error_len().is_none() => drop(lines.drain(..cut.valid_up_to())),
            Err(bad) => {
                let line = memchr::memrchr2(b'\n', b'\r', &lines[..bad.valid_up_to()]);
                reader.take(CHECK_BYTES as u64).read_until(b'\n', &mut lines)?;
                return Ok(lines.split_off(line.unwrap_or(0)));
            }
        }
    }
    Ok(lines)
}

fn sample_size(bounds: &Bounds) -> usize {
    (bounds.bytes / 16).max(32 << 10)
}

fn gzipped(file: File, size: u64, bounds: &Bounds) -> Result<Head> {
    // A gzip file states its length only modulo 4 GiB, so go by how well the start was packed.
    let mut decoder = MultiGzDecoder::new(BufReader::new(file));
    let most = (bounds.bytes / 4).max(sample_size(bounds));
    start_of(&mut decoder, most, |decoder| {
        Ok(size as f64 * most as f64 / decoder.get_mut().stream_position()? as f64)
    })
}

/// Previews the tables in a zip file, each under its name there.
fn archive(file: File, bounds: &Bounds) -> Result<Preview> {
    let mut zip = ZipArchive::new(BufReader::new(file))?;
    let suffix = |name: &str| name.rsplit('.').next().unwrap_or_default().to_lowercase();
    let is_table = |name: &String| {
        !name.starts_with("__MACOSX/") && ["csv", "tsv", "jsonl"].contains(&&*suffix(name))
    };
    let names: Vec<_> = zip.file_names().flatten().map(String::from).filter(is_table).collect();
    let (names, others) = names.split_at(names.len().min(bounds.tables));
    let bounds = Bounds { bytes: bounds.bytes / names.len().max(1), ..*bounds };
    let mut preview = Preview { more_tables: others.len(), ..Preview::default() };
    for name in names {
        let most = (bounds.bytes / 4).max(16 << 10);
        let head = start_of(&mut zip.by_name(name)?, most, |it| Ok(it.size() as f64))?;
        let read = of_text(&head, &suffix(name), &bounds);
        let mut tables = read.map(|it| it.tables).unwrap_or_default();
        tables.resize_with(tables.len().max(1), Table::default);
        let named = |table| Table { name: Some(bounds.clip(name)), ..table };
        preview.tables.extend(tables.into_iter().map(named));
    }
    Ok(preview)
}

/// Reads up to `most` bytes. If there are more, `size` says how many there are in all.
fn start_of<R: Read>(
    reader: &mut R,
    most: usize,
    size: impl FnOnce(&mut R) -> Result<f64>,
) -> Result<Head> {
    let mut bytes = Vec::new();
    reader.take(most as u64 + 1).read_to_end(&mut bytes)?;
    let mut scale = None;
    if bytes.len() > most {
        // The cut must not split a character, or the text would be valid in no encoding.
        let last_line = memchr::memrchr2(b'\n', b'\r', &bytes).filter(|at| *at > most / 2);
        let end = last_line.or_else(|| bytes.iter().rposition(u8::is_ascii)).unwrap_or(most);
        let is_utf16le = bytes.starts_with(b"\xff\xfe");
        bytes.truncate(end + 1 + usize::from(is_utf16le));
        scale = Some(size(reader)? / bytes.len() as f64);
    }
    Ok(Head { bytes, elsewhere: Vec::new(), scale, has_unseen_bytes: scale.is_some() })
}
