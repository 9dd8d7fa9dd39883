//! Carries a plan over to the document that another plan leaves.

use std::collections::HashMap;
use std::sync::Arc;

use super::claims::{Use, part, whole};
use super::{Change, Edit, Hunk, Plan};
use crate::snapshot::clip;
use crate::{Refusal, Revision, RevisionKind, Snapshot, Story};

impl Plan {
    /// The same edits, in the same order, for `result`: the snapshot of the file that applying
    /// `earlier` gave. Both plans must be for one content. It refuses if `earlier` touched a target.
    pub fn carried_over(&self, earlier: &Self, result: &Arc<Snapshot>) -> Result<Self, Refusal> {
        if !Arc::ptr_eq(&self.snapshot, &earlier.snapshot)
            && self.snapshot.to_bytes() != earlier.snapshot.to_bytes()
        {
            return Err(Refusal("the plans are for different documents".into()));
        }
        let carrier = Carrier::new(earlier, result);
        let carry = |(index, edit): (usize, &Edit)| {
            carrier.carry(self, index).ok_or_else(|| {
                Refusal(format!(
                    "an edit that was approved since has touched {:?}",
                    clip(&edit.expected, 60)
                ))
            })
        };
        let made = self.edits.iter().enumerate().filter(|it| self.steps[it.0].yields.is_none());
        let edits: Vec<_> = made.map(carry).collect::<Result<_, _>>()?;
        let mut plan = Self::new(result.clone());
        plan.add(&edits)?;
        Ok(plan)
    }
}

type RevisionKey<'a> = (&'a str, &'a str, &'static str, &'a str, &'a str);

fn key(it: &Revision) -> RevisionKey<'_> {
    (&it.author, &it.date, it.kind.name(), &it.text, &it.detail)
}

/// Finds in the result of a plan what that plan left alone.
struct Carrier<'a> {
    earlier: &'a Plan,
    result: &'a Snapshot,
    /// The new index of each paragraph, if that is certain.
    paragraphs: Vec<Option<usize>>,
    /// By paragraph, the changes to its text, with their new text as it reads.
    hunks: HashMap<usize, Vec<Hunk>>,
    /// Revisions that look alike, in order: those that the plan left, and those of the result.
    revisions: HashMap<RevisionKey<'a>, [Vec<usize>; 2]>,
}

impl<'a> Carrier<'a> {
    fn new(earlier: &'a Plan, result: &'a Snapshot) -> Self {
        let (old, consequences, decisions) =
            (&earlier.snapshot, earlier.consequences(), earlier.decisions());
        let mut texts: Vec<_> = old.paragraphs.iter().map(|it| Some(it.text.clone())).collect();
        let mut hunks = HashMap::new();
        for (index, changes) in earlier.changes(&consequences) {
            let plain = |it: &&Hunk| Hunk {
                new: it.new.shown(&consequences.citations).into(),
                ..(*it).clone()
            };
            let own: Vec<_> = changes.hunks.iter().map(plain).collect();
            let (before, mut text, mut at) = (&old.paragraphs[index].text, String::new(), 0);
            for hunk in &own {
                text.extend([&before[at..hunk.old.start], &hunk.new.text]);
                at = hunk.old.end;
            }
            texts[index] = (!changes.removed && !changes.with_row).then(|| text + &before[at..]);
            hunks.insert(index, own);
        }
        let is_rejected = |it| decisions.is_rejected(it);
        for (index, revision) in
            old.details.revisions.iter().enumerate().filter(|it| is_rejected(it.0))
        {
            for at in revision.slots.clone().filter(|it| !old.details.slots[*it].is_struck) {
                let slot = &old.details.slots[at];
                let joins =
                    slot.inserted == Some(index) && !old.text_of(at, &is_rejected).is_empty();
                texts
                    .iter_mut()
                    .skip(slot.paragraph)
                    .take(1 + usize::from(joins))
                    .for_each(|it| *it = None);
            }
        }
        let mut revisions = HashMap::<_, [Vec<_>; 2]>::new();
        for (side, snapshot) in [&**old, result].into_iter().enumerate() {
            let all = snapshot.details.revisions.iter().enumerate();
            for (index, revision) in all.filter(|it| side == 1 || decisions.of(it.0).is_none()) {
                revisions.entry(key(revision)).or_default()[side].push(index);
            }
        }
        let paragraphs = matched(old, &texts, result, decisions.is_empty());
        Self { earlier, result, paragraphs, hunks, revisions }
    }

    fn id(&self, old: usize) -> Option<String> {
        Some(self.result.paragraphs[self.paragraphs[old]?].id.clone())
    }

    fn carry(&self, plan: &Plan, index: usize) -> Option<Edit> {
        let (mut edit, step, old) = (plan.edits[index].clone(), &plan.steps[index], &plan.snapshot);
        for id in edit
            .like
            .iter_mut()
            .chain(edit.pieces.iter_mut().filter(|it| it.0.contains("ref")).map(|it| &mut it.1))
        {
            *id = self.id(old.index_of(id)?)?;
        }
        edit.paragraph = match &step.change {
            Change::Reply(..) | Change::Resolution(_) => edit.paragraph,
            Change::Decision { revision, .. } | Change::Remark(revision, _) => {
                format!("r{}", self.revision(plan, *revision)? + 1)
            }
            Change::Row(new) => self.row(old, new.table, new.after)?,
            Change::RowRemoval { table, row } => self.row(old, *table, *row)?,
            _ => {
                let paragraph = &old.paragraphs[step.paragraph];
                let range = super::target(&edit, paragraph).ok()?;
                let claim = match edit.start {
                    Some(_) => part(Use::Changed, step.paragraph, &range),
                    None => whole(Use::Changed, step.paragraph),
                };
                if self.earlier.claims.overlaps(claim) {
                    return None;
                }
                let hunks = self.hunks.get(&step.paragraph).into_iter().flatten();
                if let Some(start) = &mut edit.start {
                    for hunk in hunks.filter(|it| it.old.end <= range.start) {
                        *start += hunk.new.text.chars().count();
                        *start -= paragraph.text[hunk.old.clone()].chars().count();
                    }
                }
                self.id(step.paragraph)?
            }
        };
        Some(edit)
    }

    fn row(&self, old: &Snapshot, table: usize, row: usize) -> Option<String> {
        let mut own = old.details.rows[table][row].paragraphs.clone().map(|it| self.paragraphs[it]);
        let first = own.next()??;
        let range = first..own.try_fold(first, |_, it| it)? + 1;
        self.result.details.rows.iter().zip(1..).find_map(|(rows, table)| {
            let row = rows.iter().position(|it| it.paragraphs == range)?;
            Some(format!("t{table}.r{}", row + 1))
        })
    }

    fn revision(&self, plan: &Plan, index: usize) -> Option<usize> {
        let old = &plan.snapshot.details;
        let place = |member: usize| {
            let revision = &old.revisions[member];
            let spans =
                old.spans_of(revision.slots.clone()).iter().filter(|it| it.revision == member);
            let mut claims =
                spans.map(|it| part(Use::Changed, old.slots[it.slot].paragraph, &it.range));
            if revision.kind != RevisionKind::Deletion
                && claims.any(|it| self.earlier.claims.overlaps(it))
            {
                return None;
            }
            let [before, after] = self.revisions.get(&key(revision))?;
            let at = before.binary_search(&member).ok()?;
            (before.len() == after.len()).then(|| after[at])
        };
        plan.members(old.revisions[index].group).try_for_each(|member| place(member).map(drop))?;
        place(index)
    }
}

/// Where each paragraph that should now have one of `texts` is in `result`. They are there in
/// order, so a place is certain if the earliest and the latest that it could have are the same.
fn matched(
    old: &Snapshot,
    texts: &[Option<String>],
    result: &Snapshot,
    ids_last: bool,
) -> Vec<Option<usize>> {
    let fits = |index: usize, at: usize| {
        let (old, new) = (&old.paragraphs[index], &result.paragraphs[at]);
        old.story == new.story && texts[index].as_ref() == Some(&new.text)
    };
    let known = || (0..texts.len()).filter(|it| texts[*it].is_some());
    let (mut forward, mut backward) = (0..result.paragraphs.len(), 0..result.paragraphs.len());
    let (mut earliest, mut places) = (vec![None; texts.len()], vec![None; texts.len()]);
    known().for_each(|index| earliest[index] = forward.find(|at| fits(index, *at)));
    for index in known().rev() {
        let bounds = earliest[index].zip(backward.rfind(|at| fits(index, *at)));
        places[index] = bounds.and_then(|(first, last)| {
            // Ids outlast tracked changes, though not their acceptance or a text box's deletion.
            let paragraph = &old.paragraphs[index];
            let is_stable = ids_last
                && paragraph.story != Story::TextBox
                && !paragraph.id.rsplit('p').take(1).any(|it| it.contains('.'));
            let by_id = result
                .index_of(&paragraph.id)
                .filter(|at| is_stable && (first..=last).contains(at) && fits(index, *at));
            if first == last { Some(first) } else { by_id }
        });
    }
    places
}
