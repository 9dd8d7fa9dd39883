//! What can go wrong with a store.

use std::io;
use std::path::Path;

use rusqlite::ErrorCode;
pub(crate) use sandcell_backend::Error;

/// The error for a file that belongs to something else.
pub(crate) fn foreign(path: &Path) -> Error {
    Error::Store(format!("{} is not a sandcell store; choose another file", path.display()))
}

/// An [`Error`] that has yet to be given the store's path.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(crate) enum Fault {
    Named(#[from] Error),
    Io(#[from] io::Error),
    Sqlite(#[from] rusqlite::Error),
    Migration(#[from] rusqlite_migration::Error),
}

impl Fault {
    /// Whether a full disk or a quota may be the cause.
    pub(crate) fn lacks_room(&self) -> bool {
        let Self::Sqlite(error) = self else { return false };
        matches!(error.sqlite_error_code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
    }

    /// Whether the cause may be a full disk, or a file or a disk that is read-only.
    pub(crate) fn cannot_write(&self) -> bool {
        use io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        use rusqlite::ErrorCode::{CannotOpen, DiskFull, ReadOnly, SystemIoFailure};
        match self {
            Self::Io(error) => matches!(
                error.kind(),
                PermissionDenied | QuotaExceeded | ReadOnlyFilesystem | StorageFull
            ),
            Self::Sqlite(err)
            | Self::Migration(rusqlite_migration::Error::RusqliteError { err, .. }) => matches!(
                err.sqlite_error_code(),
                Some(CannotOpen | DiskFull | ReadOnly | SystemIoFailure)
            ),
            _ => false,
        }
    }

    /// SQLite's own fault, if this is one that a migration met.
    pub(crate) fn plain(self) -> Self {
        match self {
            Self::Migration(rusqlite_migration::Error::RusqliteError { err, .. }) => err.into(),
            other => other,
        }
    }

    pub(crate) fn at(self, path: &Path) -> Error {
        let code = match self {
            Self::Named(error) => return error,
            Self::Sqlite(ref error) => error.sqlite_error_code(),
            Self::Io(_) | Self::Migration(_) => None,
        };
        let advice = match code {
            Some(ErrorCode::NotADatabase) => return foreign(path),
            _ if self.lacks_room() => "; check that its disk has room",
            Some(ErrorCode::DatabaseBusy) => "; end the other process's transaction, and try again",
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) => {
                "; check that you can write to the file and its folder"
            }
            _ => "",
        };
        Error::Store(format!("cannot use the store {}: {self}{advice}", path.display()))
    }
}
