//! Run a model's Python on real CPython, in a cell that the Linux kernel confines.

mod error;

pub use error::{Error, Result};
