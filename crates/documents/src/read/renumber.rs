//! Numbers the body again, as it would be with other paragraphs.

use std::collections::{HashMap, HashSet};

use super::numbering::Counting;
use super::outline::Outline;
use crate::details::Rank;
use crate::snapshot::clip;
use crate::{Paragraph, Snapshot, Story};

/// The paragraphs that a plan adds and removes, by the indexes of slots.
#[derive(Default)]
pub(crate) struct Reshaping<'a> {
    pub removed: HashSet<usize>,
    pub before: HashMap<usize, Vec<(Rank, &'a str)>>,
    pub after: HashMap<usize, Vec<(Rank, &'a str)>>,
}

#[derive(Debug, Clone)]
pub(crate) struct Placed {
    /// In full, such as `7.2(a)`.
    pub number: String,
    /// As the margin shows it, such as `(a)`.
    pub label: String,
    pub is_automatic: bool,
    pub clause: String,
    pub depth: Option<usize>,
}

impl Snapshot {
    /// For each slot of the body, where its paragraph stands once some revisions are rejected and
    /// the body is reshaped, or `None` if it is gone.
    pub(crate) fn renumbered(
        &self,
        is_rejected: &dyn Fn(usize) -> bool,
        reshaping: &Reshaping<'_>,
    ) -> Vec<Option<Placed>> {
        let (mut counting, mut outline) = (Counting::default(), Outline::default());
        let (mut paragraphs, mut labels) = (Vec::new(), Vec::new());
        let mut place = |rank: Rank, text: &str, no_edits| {
            let numbered = rank.list.and_then(|it| counting.next(&self.details.numbering, it));
            labels.push(numbered.as_ref().map(|it| it.label.clone()));
            paragraphs.push(Paragraph { text: clip(text, 80), no_edits, ..Paragraph::default() });
            outline.place(&mut paragraphs, rank.heading, numbered);
            paragraphs.len() - 1
        };
        let body = self.details.slots.iter().take_while(|slot| slot.story == Story::Body);
        let (mut places, mut joined, mut text) = (Vec::new(), Vec::new(), String::new());
        for (index, slot) in body.enumerate() {
            places.push(None);
            for (rank, text) in reshaping.before.get(&index).into_iter().flatten() {
                place(*rank, text, None);
            }
            if !reshaping.removed.contains(&index) {
                let own = self.text_of(index, is_rejected);
                let is_gone = slot.inserted.is_some_and(is_rejected)
                    || slot.deleted.is_some_and(|it| !is_rejected(it));
                joined.extend((!is_gone || !own.is_empty()).then_some(index));
                text += &own;
                if !is_gone {
                    let rank = slot.rank_with(is_rejected);
                    let no_edits = self.paragraphs.get(slot.paragraph).and_then(|it| it.no_edits);
                    let at = place(rank, &std::mem::take(&mut text), no_edits);
                    joined.drain(..).for_each(|slot| places[slot] = Some(at));
                }
            }
            for (rank, text) in reshaping.after.get(&index).into_iter().flatten() {
                place(*rank, text, None);
            }
        }
        outline.finish(&mut paragraphs);
        let placed = |at: usize| {
            let Paragraph { number, clause, section, .. } = &paragraphs[at];
            let label = labels[at].clone().unwrap_or_else(|| number.clone());
            Placed {
                number: number.clone(),
                label,
                is_automatic: labels[at].is_some(),
                clause: clause.clone(),
                depth: section.map(|it| it.0),
            }
        };
        places.into_iter().map(|at| at.map(placed)).collect()
    }
}
