//! A rename cannot reach text that the same plan adds or restores, so it is reported.

use std::collections::BTreeMap;

use super::{Action, Change, Plan};
use crate::find::searched_text;
use crate::snapshot::clip;

/// The most terms that are looked for, since each takes a pass over all new text.
const MAX_TERMS: usize = 100;

impl Plan {
    /// A warning for each step whose text has a term that the plan renames elsewhere.
    pub(super) fn unrenamed(&self) -> Vec<(usize, String)> {
        let renames = self.edits.iter().filter(|it| it.action == Action::Rename);
        let terms: BTreeMap<_, _> =
            renames.map(|it| (searched_text(&it.expected), searched_text(&it.text))).collect();
        let mut warnings = Vec::new();
        let others =
            self.steps.iter().enumerate().filter(|it| self.edits[it.0].action != Action::Rename);
        for (index, step) in others.filter(|_| !terms.is_empty()) {
            let mut texts: Vec<_> =
                step.change.texts().into_iter().map(|it| searched_text(&it.text)).collect();
            if let Change::Decision { revision, accepts: false } = step.change {
                let revision = &self.snapshot.details.revisions[revision];
                texts.extend(revision.kind.removes().then(|| searched_text(&revision.text)));
            }
            for (old, new) in terms.iter().take(MAX_TERMS) {
                // The new term may hold the old one, as `Supplier Group` does.
                let is_left = |text: &str| match new.contains(&**old) {
                    true => text.split(&**new).any(|it| it.contains(&**old)),
                    false => text.contains(&**old),
                };
                if texts.iter().any(|it| is_left(it)) {
                    let term = clip(old, 60);
                    warnings.push((index, format!("Text that is added or restored has {term:?}, which is renamed elsewhere.")));
                }
            }
        }
        warnings
    }
}
