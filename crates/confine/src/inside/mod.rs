//! What runs in the keeper, the template and the cells. Each is a single-threaded process.
//!
//! One call leads to the next, each returning in a new process: [`keep`] returns in a template,
//! [`Template::serve`] in a cell, and [`Cell::seal`] once that cell is confined.

mod anchor;
pub mod cell;
mod checkpoint;
mod gvisor;
mod keeper;
mod landlock;
mod namespaces;
mod seccomp;
mod template;
mod view;

pub use cell::{Cell, Sealed};
pub use checkpoint::checkpoint;
pub use keeper::keep;
pub use template::Template;

/// Forks as the interpreter would, so that it is whole in the child. Returns the child's id in
/// the parent, and 0 in the child.
pub type Forker<'a> = &'a mut dyn FnMut() -> std::io::Result<i32>;
pub use crate::sys::exit;
