//! What can go wrong with a store.

use std::io;
use std::path::Path;

use rusqlite::ErrorCode;
pub(crate) use sandcell_backend::Error;
use sandcell_backend::descriptors::{self, is_shortage};
use tokio_postgres::error::Severity;

/// The error for a file that belongs to something else.
pub(crate) fn foreign(path: &Path) -> Error {
    Error::Store(format!("{} is not a sandcell store; choose another file", path.display()))
}

/// An [`Error`] that has yet to be given the store's path.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Named(#[from] Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Sqlite(rusqlite::Error),
    #[error(transparent)]
    Migration(#[from] rusqlite_migration::Error),
    /// A server has refused something, with this SQLSTATE and this message.
    #[error("{1}")]
    Refused(String, String),
    /// The connection to a server has broken, or cannot be made. A new one may succeed.
    #[error("{0}")]
    Unreachable(String),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        // SQLite has one code for every file that it cannot open, and leaves the cause in `errno`.
        let cause = io::Error::last_os_error();
        match error.sqlite_error_code() {
            Some(ErrorCode::CannotOpen) if is_shortage(&cause) => Self::Io(cause),
            _ => Self::Sqlite(error),
        }
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        // The details of a server's error may quote a row, so only its message is kept.
        if let Some(refusal) = error.as_db_error() {
            let (code, why) = (refusal.code().code(), refusal.message().into());
            // The classes 28 and 3D are a wrong login and a missing database.
            let has_ended = refusal.parsed_severity() != Some(Severity::Error);
            return match has_ended && !code.starts_with("28") && !code.starts_with("3D") {
                true => Self::Unreachable(why),
                false => Self::Refused(code.into(), why),
            };
        }
        let cause = std::error::Error::source(&error);
        let why = cause.map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"));
        match error.is_closed() || cause.is_some_and(|cause| cause.is::<io::Error>()) {
            true => Self::Unreachable(why),
            false => Self::Refused(String::new(), why),
        }
    }
}

impl Fault {
    /// The fault of a value that is not what its column should hold.
    pub(crate) fn damaged(why: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        io::Error::new(io::ErrorKind::InvalidData, why).into()
    }

    /// Whether a full disk or a quota may be the cause.
    pub(crate) fn lacks_room(&self) -> bool {
        let Self::Sqlite(error) = self else {
            return matches!(self, Self::Refused(code, _) if code == "53100");
        };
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

    /// What to do about a fault of the system or of a server.
    fn advice(&self) -> &'static str {
        let code = match self {
            Self::Io(error) => return descriptors::advice(error),
            Self::Refused(code, _) => code.as_str(),
            Self::Unreachable(why) if why.contains("certificate") => {
                return "; check the URL's host, sslmode and sslrootcert";
            }
            Self::Unreachable(_) => return "; check that the server is running and can be reached",
            _ => return "",
        };
        match code {
            "28000" | "28P01" => "; check the URL's user, password and sslmode",
            "3D000" => "; create the database first",
            "3F000" => "; create the schema that the URL's options name",
            "42501" => "; the user must own the database, or a schema in it named sandcell",
            "42P07" | "42723" => "; choose a database or a schema that holds nothing else",
            "55P03" => "; end the other process's transaction, and try again",
            _ => "",
        }
    }

    pub(crate) fn at(self, path: &Path) -> Error {
        let code = match self {
            Self::Named(error) => return error,
            Self::Sqlite(ref error) => error.sqlite_error_code(),
            _ => None,
        };
        let advice = match code {
            Some(ErrorCode::NotADatabase) => return foreign(path),
            _ if self.lacks_room() => "; check that its disk has room",
            Some(ErrorCode::DatabaseBusy) => "; end the other process's transaction, and try again",
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) => {
                "; check that you can write to the file and its folder"
            }
            _ => self.advice(),
        };
        Error::Store(format!("cannot use the store {}: {self}{advice}", path.display()))
    }
}
