//! Internal to sandcell: previews of CSV, JSON, Excel and Parquet files.
//!
//! ```text
//! file ─▶ text ─┬─ delimited ─┐
//!               └─ json       ├─▶ layout: title, header, body ─▶ kinds of column ─▶ Preview
//!     ├─▶ workbook ───────────┘
//!     └─▶ parquet
//! ```
//!
//! For the page, `sheet` keeps the rows of delimited text and of workbooks in their places.
//!
//! A reader's work is bounded in bytes and not in time, so a file always has the same preview and a
//! provider's prompt cache keeps working.

// The host uses only a part of the text reader. The guest's build finds what is really unused.
#![cfg_attr(not(feature = "files"), allow(dead_code))]

#[cfg(feature = "text")]
mod delimited;
#[cfg(feature = "text")]
mod dialect;
#[cfg(feature = "files")]
mod file;
#[cfg(feature = "text")]
mod header;
#[cfg(feature = "files")]
mod json;
#[cfg(feature = "text")]
mod kinds;
#[cfg(feature = "text")]
mod layout;
#[cfg(feature = "files")]
mod parquet;
mod preview;
#[cfg(feature = "text")]
mod sheet;
#[cfg(feature = "text")]
mod stacks;
#[cfg(feature = "text")]
mod text;
#[cfg(feature = "files")]
mod workbook;

#[cfg(feature = "files")]
pub use file::read_file;
pub use preview::{Bounds, Column, Count, Decoding, Kind, Preview, Spelling, Table, Text};
#[cfg(feature = "text")]
pub use sheet::{Sheet, csv_sheet};
#[cfg(feature = "text")]
pub use text::decode;
#[cfg(feature = "files")]
pub use workbook::sheets::{Sheets, read_sheets};

/// A value, or why a file cannot be read.
#[cfg(feature = "text")]
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
