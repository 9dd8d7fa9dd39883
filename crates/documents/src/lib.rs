//! Internal to sandcell: reads Word documents, and edits them as tracked changes.
//!
//! ```text
//! bytes ─▶ WordFile ─▶ Snapshot ─▶ Plan ─▶ redline
//!              └────────────────────┴────▶ bytes
//! ```
//!
//! A [`Snapshot`] is text, with what may not be edited marked in it, and no XML. It is all that a
//! [`Plan`] needs to accept or refuse an edit, so plans can be made where the file is not.
//! [`WordFile::apply`] splices a plan into the original bytes, and copies the other parts raw.

mod details;
mod error;
mod find;
mod package;
mod plan;
mod read;
mod snapshot;
mod write;
mod xml;

pub use details::{Details, Form, Revision, RevisionKind, Thread};
pub use error::{Refusal, Unreadable};
pub use find::{Found, fold};
pub use package::MAX_FILE_BYTES;
pub use plan::{Action, Edit, EditRedline, Marking, Plan, Redline};
pub use read::WordFile;
pub use snapshot::{Comment, Paragraph, Snapshot, Story, Table};
pub use write::Signature;
