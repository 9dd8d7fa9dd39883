//! What a model is told of the edits that its script has staged. It names no path.

use sandcell_store::Staged;

use super::review::{Change, escaped};
use super::{DocumentSet, Edit, Plan};
use crate::Value;
use crate::quoting::shortened;
use crate::text::clip;
use crate::tools::python::counted;

/// The most characters of the redline, of one change in it, and of the warnings.
const MAX_REDLINE: usize = 1_500;
const MAX_CHANGE: usize = 500;
const MAX_WARNINGS: usize = 1_500;
/// The characters of unchanged text on each side of a change.
const CONTEXT: usize = 40;

/// The edits that a run has staged.
#[derive(Debug)]
pub(crate) struct Account(Vec<Edit>);

impl Account {
    pub(crate) fn of(staged: &[Staged]) -> Self {
        let ours = staged.iter().filter(|it| it.schema == DocumentSet::FINGERPRINT);
        let plans =
            ours.filter_map(|it| Plan::all_in(&Value::decode(&it.arguments, u64::MAX).ok()?));
        Self(Edit::all_of(plans.flatten().collect()))
    }

    /// Such as "3 edits to contract, at 81 places", unless there are none.
    pub(crate) fn count(&self) -> Option<String> {
        let phrase = |edits: &[Edit]| {
            let places: usize = edits.iter().map(|it| it.changes.len()).sum();
            let at =
                if places > edits.len() { format!(" at {places} places") } else { String::new() };
            format!("{} to `{}`{at}", counted(edits.len(), "edit"), edits[0].document)
        };
        let phrases = self.0.chunk_by(|a, b| a.document == b.document).map(phrase);
        phrases.reduce(|all, next| format!("{all}, {next}"))
    }

    /// The first changes, and the warnings.
    pub(crate) fn redline(&self) -> String {
        let changes = || self.0.iter().flat_map(|it| &it.changes);
        let (mut lines, mut length) = (Vec::new(), 0);
        for line in changes().map(|it| clip(&abridged(it).text(), MAX_CHANGE)) {
            length += line.chars().count();
            if length > MAX_REDLINE {
                let rest = changes().count() - lines.len();
                lines.push(format!("[and {}]", counted(rest, "more change")));
                break;
            }
            lines.push(line);
        }
        let warnings = self.0.iter().flat_map(|it| &it.warnings);
        let warnings: Vec<_> = warnings.map(|it| format!("Warning: {}", escaped(it))).collect();
        lines.extend((!warnings.is_empty()).then(|| clip(&warnings.join("\n"), MAX_WARNINGS)));
        lines.join("\n")
    }
}

/// The change with only a few words of the text that stays. The model knows what it asked for.
fn abridged(change: &Change) -> Change {
    let last = change.spans.len().saturating_sub(1);
    let span = |(index, (marking, text)): (usize, &(String, String))| {
        let length = text.chars().count();
        let end: String = text.chars().skip(length.saturating_sub(CONTEXT)).collect();
        let end = end.split_once(' ').map_or(end.as_str(), |(_, words)| words);
        let text = match index {
            _ if marking != "same" || length <= 2 * CONTEXT => text.clone(),
            _ if index == last => shortened(text, CONTEXT),
            0 => format!("...{end}"),
            _ => format!("{}{end}", shortened(text, CONTEXT)),
        };
        (marking.clone(), text)
    };
    let spans = change.spans.iter().enumerate().map(span).collect();
    Change {
        summary: String::new(),
        spans,
        place: change.place.clone(),
        comments: change.comments.clone(),
    }
}
