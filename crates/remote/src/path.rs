//! A path within a mount or `out/`, as it crosses the network.

use std::path::{Path, PathBuf};

use sandcell_protocol::MAX_NESTING;
use serde::{Deserialize, Serialize};

const NAME_MAX: usize = 255;

/// A relative path, as names joined by `/`. The receiver must validate it with `check`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InnerPath(Vec<u8>);

impl InnerPath {
    /// From a relative path of plain names.
    pub fn of(path: &Path) -> Self {
        #[cfg(unix)]
        let names = path.iter().map(|name| name.as_encoded_bytes());
        #[cfg(windows)]
        let names = path.iter().map(|name| windows::unescape(&name.to_string_lossy()).into_bytes());
        Self(names.collect::<Vec<_>>().join(&b'/'))
    }

    /// The path on this system, unless it could lead out of the folder that it is joined to.
    pub fn check(&self) -> Option<PathBuf> {
        let names = || self.0.split(|byte| *byte == b'/');
        let plain = |name: &[u8]| {
            !matches!(name, b"" | b"." | b"..") && name.len() <= NAME_MAX && !name.contains(&0)
        };
        if !names().all(plain) || names().count() > MAX_NESTING {
            return None;
        }
        #[cfg(unix)]
        let path =
            <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(self.0.clone());
        #[cfg(windows)]
        let path = (names().map(|name| windows::escape(&String::from_utf8_lossy(name))))
            .collect::<Vec<_>>()
            .join("/");
        Some(path.into())
    }
}

/// Escapes file names for Windows, where some names that are plain on Linux mean paths, streams or
/// devices. As in Cygwin and WSL, the special characters are moved into Unicode's private area.
#[cfg(any(windows, test))]
mod windows {
    const PRIVATE: u32 = 0xF000;

    pub(crate) fn escape(name: &str) -> String {
        let stem = name.split('.').next().unwrap_or(name).trim_end().to_ascii_uppercase();
        let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
        let is_device = ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&stem.as_str())
            || port.is_some_and(|n| n.chars().count() == 1 && n.chars().all(char::is_numeric));
        let escape = |(index, c): (usize, char)| {
            let special = c < ' '
                || r#"\:*?"<>|"#.contains(c)
                || (index == 0 && is_device)
                || (index + 1 == name.len() && ". ".contains(c));
            char::from_u32(PRIVATE + u32::from(c)).filter(|_| special).unwrap_or(c)
        };
        name.char_indices().map(escape).collect()
    }

    pub(crate) fn unescape(name: &str) -> String {
        let unescape = |c: char| {
            let plain = u32::from(c).checked_sub(PRIVATE).and_then(char::from_u32);
            plain.filter(|it| it.is_ascii() && !"\0/".contains(*it)).unwrap_or(c)
        };
        name.chars().map(unescape).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::path::Component;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_checked_path_is_made_of_plain_names(text in "[a./\\x00]{0,8}") {
            let inner = InnerPath(text.into_bytes());
            if let Some(path) = inner.check() {
                prop_assert!(path.components().all(|it| matches!(it, Component::Normal(_))));
                prop_assert_eq!(InnerPath::of(&path), inner);
            }
        }

        #[test]
        fn a_name_escaped_for_windows_is_plain_there_and_comes_back(name in "(con|NUL|com1|é)?[ -.:-\\\\]{0,4}") {
            let escaped = windows::escape(&name);
            let stem = escaped.split('.').next().unwrap().to_uppercase();
            prop_assert!(!escaped.contains(['\\', ':']) && !escaped.ends_with(['.', ' ']));
            prop_assert!(!["CON", "NUL", "COM1"].contains(&stem.as_str()));
            prop_assert_eq!(windows::unescape(&escaped), name);
        }
    }
}
