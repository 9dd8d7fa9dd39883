//! What a model is told of its conversation and its uploads.

use sandcell_backend::CancelCheck;
use sandcell_backend::files::UPLOADS;

use super::Previews;
use super::context::first_few;
use super::previews::of_uploads;
use crate::quoting::json_string;
use crate::session::Engine;
use crate::{Policy, Pool};

const KEPT: &str = "Variables, functions and out/ are kept from one turn to the next.";

/// The part of a context about the session's conversation and its uploads, which is empty if it has
/// neither. Without `keep_waiting`, it leaves out previews that have yet to be made.
pub fn conversation_context(
    pool: &Pool,
    policy: &Policy,
    engine: &Engine,
    has_previews: bool,
    keep_waiting: Option<CancelCheck<'_>>,
) -> Previews {
    let (uploads, mut lines) = (engine.uploads(), Vec::new());
    if engine.is_conversation() {
        lines.push(KEPT.to_owned());
    }
    if !uploads.is_empty() {
        // A user chose these names, and one may read as an instruction.
        let paths: Vec<_> =
            uploads.keys().map(|it| json_string(&format!("{UPLOADS}/{it}"))).collect();
        lines.push(format!("The user's uploads, read-only: {}", first_few(&paths, "")));
    }
    let previews = has_previews.then(|| of_uploads(pool, policy, &uploads, keep_waiting));
    let is_current = previews.as_ref().is_none_or(|it| it.is_current);
    lines.extend(previews.filter(|it| !it.text.is_empty()).map(|it| format!("\n{}", it.text)));
    Previews { text: lines.join("\n"), is_current }
}
