//! One JSON object a line, on stderr. It never holds a key, a script or a value.

use std::io::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::Value;

/// Whether to write anything.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Log(pub bool);

impl Log {
    pub(crate) fn info(self, event: &str, fields: Value) {
        self.write("info", event, fields);
    }

    pub(crate) fn warn(self, event: &str, fields: Value) {
        self.write("warning", event, fields);
    }

    fn write(self, level: &str, event: &str, mut line: Value) {
        if self.0 {
            let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
            line["time"] = (time.as_millis() as f64 / 1000.0).into();
            (line["level"], line["event"]) = (level.into(), event.into());
            let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
        }
    }
}
