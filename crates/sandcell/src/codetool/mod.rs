//! The code tool: the one tool that an agent gets, and the words that teach a model to use it.
//!
//! A Rust host needs only [`CodeTool`]. The rest is for bindings that build their own from it.

mod catalogue;
mod cleaning;
mod context;
mod conversation;
mod description;
mod groups;
mod instructions;
mod options;
pub(crate) mod own_script;
mod packages;
mod previews;
mod search;
mod shapes;
mod short;
mod skills;
mod tool;

pub use catalogue::{Catalogue, Match};
pub use cleaning::{clean_code, clean_reply};
pub use context::ContextParts;
pub use conversation::conversation_context;
pub use description::{NAME, schema};
pub use options::{check_max_chars, check_receiver};
pub use packages::installed_packages;
pub(crate) use previews::PreviewCache;
pub use previews::{Previews, previews};
pub use shapes::ResultShapes;
pub(crate) use shapes::Samples;
pub use short::Overview;
pub use skills::Skills;
pub use tool::{CodeTool, CodeToolBuilder};
