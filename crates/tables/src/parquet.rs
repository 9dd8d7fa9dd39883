//! Parquet. Its footer has the columns and the number of rows, however large the file is.

use std::cmp::Ordering;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ::parquet::basic::{Compression, ConvertedType, LogicalType, Type as Physical};
use ::parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use ::parquet::file::reader::{FileReader, SerializedFileReader};
use ::parquet::file::statistics::{Statistics, ValueStatistics};
use ::parquet::record::Field;
use ::parquet::schema::types::{Type, TypePtr};

use crate::{Bounds, Column, Count, Kind, Preview, Result, Table};

/// The size at which the common writers end a page.
const PAGE_BYTES: i64 = 1 << 20;
/// Unpacking this many bytes takes as long as counting one of CSV.
const UNPACK_SPEED: u64 = 6;

pub(crate) fn read(file: File, bounds: &Bounds) -> Result<Preview> {
    let reader = SerializedFileReader::new(file)?;
    let (about, groups) = (reader.metadata().file_metadata(), reader.metadata().row_groups());
    let fields = about.schema().get_fields();
    let shown = &fields[..fields.len().min(bounds.columns)];
    let column = |field: &TypePtr| Column {
        name: bounds.clip(field.name()),
        kind: kind(field),
        has_gaps: groups.iter().any(|group| has_nulls(group, field.name())),
    };
    // One row costs a whole page of every column, so only the cheapest columns may be read.
    let cost = |at: &usize| -> u64 {
        let chunks = groups.iter().take(1).flat_map(|group| group.columns());
        chunks.filter(|it| it.column_path().parts()[0] == shown[*at].name()).map(first_page).sum()
    };
    let (mut places, mut left) =
        (Vec::from_iter(0..shown.len()), bounds.bytes as u64 * UNPACK_SPEED);
    places.sort_by_cached_key(cost);
    let spend = |at: &&usize| left.checked_sub(cost(at)).map(|rest| left = rest).is_some();
    let affordable = places.iter().take_while(spend).count();
    let unread_columns = places.split_off(affordable);
    places.sort_unstable();
    // The library cannot convert every type, and the columns are of use without any values.
    let rows = catch_unwind(AssertUnwindSafe(|| first_rows(&reader, shown, &places, bounds).ok()));
    let extremes = || {
        [Ordering::Less, Ordering::Greater].map(|end| {
            let text = |field: &TypePtr| {
                Some(bounds.clip(&text(&extreme(groups, field.name(), end)?, field)))
            };
            shown.iter().map(text).collect()
        })
    };
    let extremes =
        (!unread_columns.is_empty()).then(|| catch_unwind(AssertUnwindSafe(extremes)).ok());
    let table = Table {
        columns: shown.iter().map(column).collect(),
        column_count: fields.len(),
        rows: rows.ok().flatten().unwrap_or_default(),
        unread_columns,
        extremes: extremes.flatten(),
        row_count: Count::Exact(about.num_rows().try_into()?),
        ..Table::default()
    };
    Ok(Preview { tables: vec![table], ..Preview::default() })
}

/// About how many bytes must be unpacked for a column's first value.
fn first_page(chunk: &ColumnChunkMetaData) -> u64 {
    let pages = if chunk.dictionary_page_offset().is_some() { 2 } else { 1 };
    let slowness = if matches!(chunk.compression(), Compression::GZIP(_)) { 3 } else { 1 };
    chunk.uncompressed_size().clamp(0, pages * PAGE_BYTES) as u64 * slowness
}

/// The least or the greatest value of a column, if each group of rows states its own.
fn extreme(groups: &[RowGroupMetaData], name: &str, end: Ordering) -> Option<Field> {
    fn of<T>(stated: &ValueStatistics<T>, end: Ordering) -> Option<&T> {
        match end {
            Ordering::Less => stated.min_opt().filter(|_| stated.min_is_exact()),
            _ => stated.max_opt().filter(|_| stated.max_is_exact()),
        }
    }
    let value = |group: &RowGroupMetaData| {
        let chunk = group.columns().iter().find(|it| it.column_path().parts() == [name])?;
        let column = chunk.column_descr_ptr();
        Some(match chunk.statistics()? {
            Statistics::Boolean(it) => Field::Bool(*of(it, end)?),
            Statistics::Int32(it) => Field::convert_int32(&column, *of(it, end)?),
            Statistics::Int64(it) => Field::convert_int64(&column, *of(it, end)?),
            Statistics::Float(it) => Field::Float(*of(it, end)?),
            Statistics::Double(it) => Field::Double(*of(it, end)?),
            Statistics::ByteArray(it) => {
                Field::convert_byte_array(&column, of(it, end)?.clone()).ok()?
            }
            _ => return None,
        })
    };
    let order = |one: &Field, other: &Field| match (one, other) {
        (Field::Str(a), Field::Str(b)) => Some(a.cmp(b)),
        (Field::Date(a), Field::Date(b)) => Some(a.cmp(b)),
        (Field::Bool(a), Field::Bool(b)) => Some(a.cmp(b)),
        (Field::TimestampMillis(a), Field::TimestampMillis(b))
        | (Field::TimestampMicros(a), Field::TimestampMicros(b))
        | (Field::Long(a), Field::Long(b)) => Some(a.cmp(b)),
        _ => one.to_string().parse::<f64>().ok()?.partial_cmp(&other.to_string().parse().ok()?),
    };
    let mut values = groups.iter().map(value);
    let first = values.next()??;
    values.try_fold(first, |best, next| {
        let next = next?;
        Some(if order(&next, &best)? == end { next } else { best })
    })
}

fn has_nulls(group: &RowGroupMetaData, name: &str) -> bool {
    let chunk = group.columns().iter().find(|it| it.column_path().parts() == [name]);
    chunk.and_then(|it| it.statistics()?.null_count_opt()).is_some_and(|nulls| nulls > 0)
}

/// The first rows, in which only the cells at these `places` are filled.
fn first_rows(
    reader: &SerializedFileReader<File>,
    fields: &[TypePtr],
    places: &[usize],
    bounds: &Bounds,
) -> Result<Vec<Vec<String>>> {
    if places.is_empty() {
        return Ok(Vec::new());
    }
    let root = reader.metadata().file_metadata().schema().name();
    let read = places.iter().map(|&at| fields[at].clone()).collect();
    let read = Type::group_type_builder(root).with_fields(read).build()?;
    let mut rows = Vec::new();
    for row in reader.get_row_iter(Some(read))?.with_batch_size(bounds.rows).take(bounds.rows) {
        let mut cells = vec![String::new(); fields.len()];
        for ((_, value), &at) in row?.get_column_iter().zip(places) {
            cells[at] = bounds.clip(&text(value, &fields[at]));
        }
        rows.push(cells);
    }
    Ok(rows)
}

fn text(value: &Field, field: &Type) -> String {
    match value {
        Field::Null => String::new(),
        Field::Str(text) => text.clone(),
        // The library leaves nanoseconds as a number.
        Field::Long(nanos) if kind(field) == Kind::Datetime => {
            text(&Field::TimestampMicros(nanos.div_euclid(1_000)), field)
        }
        Field::Long(nanos) if kind(field) == Kind::Time => {
            Field::TimeMicros(nanos / 1_000).to_string()
        }
        // It also says that every time is in UTC, whatever the column says.
        Field::TimestampMillis(_) | Field::TimestampMicros(_) => {
            let written = value.to_string();
            let time = written.trim_end_matches(" +00:00").trim_end_matches('0');
            let is_utc = matches!(
                field.get_basic_info().logical_type_ref(),
                Some(LogicalType::Timestamp(it)) if it.is_adjusted_to_u_t_c
            );
            format!("{}{}", time.trim_end_matches('.'), if is_utc { "Z" } else { "" })
        }
        Field::Double(number) => format!("{number:?}"),
        Field::Float(number) => format!("{number:?}"),
        other => other.to_string(),
    }
}

fn kind(field: &Type) -> Kind {
    let info = field.get_basic_info();
    match (info.logical_type_ref(), info.converted_type()) {
        (_, ConvertedType::LIST) => Kind::List,
        _ if field.is_group() => Kind::Dict,
        (Some(LogicalType::Timestamp(_)), _)
        | (_, ConvertedType::TIMESTAMP_MILLIS | ConvertedType::TIMESTAMP_MICROS) => Kind::Datetime,
        (Some(LogicalType::Time(_)), _)
        | (_, ConvertedType::TIME_MILLIS | ConvertedType::TIME_MICROS) => Kind::Time,
        (Some(LogicalType::Unknown), _) => Kind::Empty,
        (Some(LogicalType::Float16), _) => Kind::Float,
        (_, ConvertedType::DATE) => Kind::Date,
        (_, ConvertedType::DECIMAL) => Kind::Decimal,
        (_, ConvertedType::UTF8 | ConvertedType::ENUM | ConvertedType::JSON) => Kind::Str,
        _ => match field.get_physical_type() {
            Physical::BOOLEAN => Kind::Bool,
            Physical::INT32 | Physical::INT64 => Kind::Int,
            Physical::INT96 => Kind::Datetime,
            Physical::FLOAT | Physical::DOUBLE => Kind::Float,
            Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => Kind::Bytes,
        },
    }
}
