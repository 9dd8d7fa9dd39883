//! The names and the bounds of the files that a host gives to a session.

use std::collections::BTreeMap;

use super::File;
use crate::show_size;

/// The folder in which scripts find them.
pub const UPLOADS: &str = "uploads";
const MOST_FILES: usize = 1000;
const NAME_MAX: usize = 255;

/// Each upload by its name.
pub type Uploads = BTreeMap<String, File>;

/// Checks that a file may join `others`, given as names and sizes, or replace one of them. Together
/// they may take as much as the `disk` limit.
pub fn check_upload<'a>(
    (name, size): (&str, u64),
    others: impl Iterator<Item = (&'a String, u64)>,
    disk: u64,
) -> Result<(), String> {
    let is_plain = !name.contains(|c: char| c.is_control() || c == '/' || c == '\\');
    if !is_plain || matches!(name, "" | "." | "..") || name.len() > NAME_MAX {
        return Err(format!(
            "an upload's name must be one plain file name of at most {NAME_MAX} bytes, such as \
             \"q3.xlsx\", not {:?}",
            crate::clip(name, 300)
        ));
    }
    let sizes: Vec<_> = others.filter(|(other, _)| *other != name).map(|(_, size)| size).collect();
    if sizes.len() >= MOST_FILES {
        return Err(format!("a session may have at most {MOST_FILES} uploads; mount a folder"));
    }
    if sizes.into_iter().fold(size, u64::saturating_add) > disk {
        return Err(format!(
            "with {name:?}, the session's uploads would pass {}; raise Limits.disk, or mount the \
             file",
            show_size(disk)
        ));
    }
    Ok(())
}
