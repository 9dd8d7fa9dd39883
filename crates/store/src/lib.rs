//! Internal to sandcell: runs, proposals and the audit log, in SQLite.

mod record;

pub use record::{CallRecord, FileRecord, RunEnd, RunStart, Staged};

/// The longest payload that is kept whole, other than a proposal's.
pub const MAX_PAYLOAD: usize = 64 << 10;
