//! Run a model's Python on real CPython, in a cell that the Linux kernel confines.

mod error;
mod http;
mod policy;

pub use error::{Error, Result};
pub use policy::{Budget, Limit, Limits, Mode, Policy, PolicyBuilder, Rule, Secret};
