//! Errors in the host program. A script that fails gives a `Failure` instead.

use std::io;

/// Why a pool, a session or a run could not start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The policy is wrong, or names something that is not there.
    #[error("{0}")]
    Policy(String),
    /// The kernel offers no way to confine a cell here.
    #[error("{0}")]
    Isolation(String),
    /// The template could not start: a wrong interpreter, or a preload that failed.
    #[error("{0}")]
    Template(String),
    /// The API was called in a way that cannot work.
    #[error("{0}")]
    Usage(String),
    /// The store could not be read or written.
    #[error("{0}")]
    Store(String),
    /// The server cannot be reached, or has refused.
    #[error("{0}")]
    Server(String),
    /// The pool is near its bound on memory, and has no room for another session.
    #[error("{0}")]
    Full(String),
    /// Another session holds the conversation, and did not close in time.
    #[error("{0}")]
    Busy(String),
    /// The caller gave up waiting.
    #[error("interrupted")]
    Interrupted,
    /// The operating system refused something that the host needs.
    #[error("could not {step}: {source}{}", crate::descriptors::advice(source))]
    System {
        /// What the host was doing.
        step: &'static str,
        /// The operating system's answer.
        source: io::Error,
    },
}

/// The result of a call that can fail with an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Turns an error of the operating system into an [`Error::System`].
pub trait Context<T> {
    /// Says what the host was doing, in words that can follow "could not".
    fn context(self, step: &'static str) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, step: &'static str) -> Result<T> {
        self.map_err(|source| Error::System { step, source: source.into() })
    }
}
