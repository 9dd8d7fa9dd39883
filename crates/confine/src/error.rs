//! An error that names the step of the set-up that failed.

use std::fmt::Display;

/// A step of the set-up that the kernel refused.
#[derive(Debug, thiserror::Error)]
#[error("could not {step}: {cause}")]
pub struct Error {
    step: String,
    cause: String,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

pub(crate) trait Step<T> {
    /// Names what was being done, to follow "could not".
    fn step(self, step: impl Display) -> Result<T>;
}

impl<T, E: Display> Step<T> for std::result::Result<T, E> {
    fn step(self, step: impl Display) -> Result<T> {
        self.map_err(|cause| Error { step: step.to_string(), cause: cause.to_string() })
    }
}
