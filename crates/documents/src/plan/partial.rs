//! Divides a plan into the groups of edits that can be made without each other.

use std::collections::{BTreeMap, HashMap};

use super::decisions::Decisions;
use super::{Action, Change, Plan};
use crate::Refusal;
use crate::find::searched_text;

impl Plan {
    /// The indexes of the edits, in groups that only make sense together: those of one call in a
    /// script, a rename throughout, fields bound to one value, the ends of a move, and the two
    /// halves of a replacement that are both accepted or both rejected. Each edit is in one group,
    /// and all are in order.
    pub fn groups(&self) -> Vec<Vec<usize>> {
        let decisions = self.decisions();
        let mut leaders: Vec<_> = (0..self.steps.len()).collect();
        let mut join = |one: usize, other: usize| {
            let (one, other) = (leader(&mut leaders, one), leader(&mut leaders, other));
            leaders[one.max(other)] = one.min(other);
        };
        let (mut renames, mut bound) = (HashMap::new(), HashMap::new());
        for (index, (edit, step)) in self.edits.iter().zip(&self.steps).enumerate() {
            join(index, index.saturating_sub(edit.with_previous.into()));
            if edit.action == Action::Rename {
                join(index, *renames.entry(searched_text(&edit.expected)).or_insert(index));
            }
            for (binding, ..) in self.bound_forms(index) {
                join(index, *bound.entry(binding).or_insert(index));
            }
            if let Change::Decision { revision, .. } = step.change {
                decisions.of(revision).inspect(|(first, _)| join(index, *first));
            }
        }
        for halves in self.replacements(&decisions) {
            join(halves[0].1, halves[1].1);
        }
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for index in 0..leaders.len() {
            groups.entry(leader(&mut leaders, index)).or_default().push(index);
        }
        groups.into_values().collect()
    }

    /// The replacements whose halves are both accepted or both rejected. Each half is a revision,
    /// with the step that decides it.
    pub(super) fn replacements(
        &self,
        decisions: &Decisions<'_>,
    ) -> impl Iterator<Item = [(usize, usize); 2]> {
        let details = &self.snapshot.details;
        details.spans.windows(2).filter_map(move |pair| {
            let [one, other] = [0, 1].map(|it| &details.revisions[pair[it].revision]);
            let adjoin = pair[0].slot == pair[1].slot && pair[0].range.end == pair[1].range.start;
            let replaces = one.author == other.author && one.kind.adds() != other.kind.adds();
            let (first, second) =
                (decisions.of(pair[0].revision)?, decisions.of(pair[1].revision)?);
            (adjoin && replaces && first.1 == second.1)
                .then_some([(pair[0].revision, first.0), (pair[1].revision, second.0)])
        })
    }

    /// The plan with only the edits at these indexes. It refuses a part of a [group](Self::groups).
    pub fn only(&self, indexes: &[usize]) -> Result<Self, Refusal> {
        let mut chosen = vec![false; self.edits.len()];
        for index in indexes {
            *chosen
                .get_mut(*index)
                .ok_or_else(|| Refusal(format!("there is no edit {index}")))? = true;
        }
        for group in self.groups() {
            let find = |wanted| group.iter().find(|it| chosen[**it] == wanted);
            if let Some((taken, left)) = find(true).zip(find(false)) {
                return Err(Refusal(format!(
                    "edit {taken} depends on edit {left}; take both or neither"
                )));
            }
        }
        let edits = self.edits.iter().zip(chosen).filter(|it| it.1).map(|it| it.0.clone());
        let mut plan = Self::new(self.snapshot.clone());
        plan.add(&edits.collect::<Vec<_>>())?;
        Ok(plan)
    }
}

fn leader(leaders: &mut [usize], mut index: usize) -> usize {
    while leaders[index] != index {
        leaders[index] = leaders[leaders[index]];
        index = leaders[index];
    }
    index
}
