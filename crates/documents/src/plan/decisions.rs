//! Which of a document's revisions a plan accepts, and which it rejects.

use std::collections::HashMap;

use super::{Change, Plan};
use crate::Revision;

pub(crate) struct Decisions<'a> {
    revisions: &'a [Revision],
    /// By group of revisions: the first step that decides it, and whether that accepts it.
    by_group: HashMap<usize, (usize, bool)>,
}

impl Plan {
    pub(crate) fn decisions(&self) -> Decisions<'_> {
        let (revisions, mut by_group) = (&self.snapshot.details.revisions, HashMap::new());
        for (step, change) in self.all_changes().enumerate() {
            if let Change::Decision { revision, accepts } = *change {
                by_group.entry(revisions[revision].group).or_insert((step, accepts));
            }
        }
        Decisions { revisions, by_group }
    }
}

impl Decisions<'_> {
    pub(crate) fn is_empty(&self) -> bool {
        self.by_group.is_empty()
    }

    /// The step that decides a revision, and whether that accepts it.
    pub(super) fn of(&self, revision: usize) -> Option<(usize, bool)> {
        self.by_group.get(&self.revisions[revision].group).copied()
    }

    pub(super) fn is_rejected(&self, revision: usize) -> bool {
        self.of(revision).is_some_and(|(_, accepts)| !accepts)
    }

    /// Each group of revisions that is decided, and whether it is accepted.
    pub(crate) fn groups(&self) -> impl Iterator<Item = (usize, bool)> {
        self.by_group.iter().map(|(group, (_, accepts))| (*group, *accepts))
    }
}
