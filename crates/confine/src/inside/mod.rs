//! What runs in the keeper, the template and the cells. Each is a single-threaded process.
//!
//! One call leads to the next, each returning in a new process: [`keep`] returns in a template,
//! [`Template::serve`] in a cell, and [`Cell::seal`] once that cell is confined.

mod anchor;
pub mod cell;
mod keeper;
mod landlock;
mod namespaces;
mod seccomp;
mod template;
mod view;

pub use cell::{Cell, Sealed};
pub use keeper::keep;
pub use template::Template;

/// What an interpreter must do around a fork.
pub trait ForkHooks {
    /// Called just before the fork.
    fn before(&mut self);
    /// Called in the parent, whether or not the fork succeeded.
    fn in_parent(&mut self);
    /// Called in the child.
    fn in_child(&mut self);
}

/// Forks through `hooks`, and returns the child's id in the parent.
fn fork(hooks: &mut dyn ForkHooks) -> std::io::Result<Option<i32>> {
    hooks.before();
    // SAFETY: the keeper starts no thread, and a template that has one refuses to serve.
    let forked = unsafe { crate::sys::fork() };
    if matches!(forked, Ok(None)) { hooks.in_child() } else { hooks.in_parent() }
    forked
}
