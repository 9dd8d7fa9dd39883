//! Checks edits whose target is text: a passage, a paragraph or a form's field.

use std::ops::Range;

use super::claims::{Claim, Use, part, whole};
use super::edit::target;
use super::{Action, Added, Change, Edit, Hunk, Inside, Plan, Rich, diff};
use crate::snapshot::{Obstacle, clip};
use crate::{Paragraph, Story};

impl Plan {
    pub(super) fn text_change(
        &mut self,
        edit: &Edit,
        index: usize,
        text: Rich,
    ) -> Result<(Change, Vec<Claim>), String> {
        let snapshot = self.snapshot.clone();
        let paragraph = &snapshot.paragraphs[index];
        let target = target(edit, paragraph)?;
        let taken = match target.is_empty() {
            true => whole(Use::Target, index),
            false => part(Use::Target, index, &target),
        };
        if edit.action == Action::Replace
            && let Some(hunk) = self.filling(index, &target, &text)?
        {
            return Ok((Change::Text(vec![hunk]), vec![taken]));
        }
        let obstacle = match (edit.action, edit.start) {
            (Action::Comment, _) if paragraph.story == Story::TextBox => Some(Obstacle::TextBox),
            (Action::Comment, _) => paragraph.no_edits.filter(|it| !it.allows_comments()),
            (Action::Delete, None) => paragraph.no_edits.or(paragraph.no_deletion),
            (Action::InsertBefore | Action::InsertAfter, None) => {
                paragraph.no_edits.or(paragraph.no_neighbours)
            }
            (Action::Rename, _) if guards_in(paragraph, &target).any(|it| it.1.is_none()) => {
                return Err("it is in a field, which Word fills in".into());
            }
            _ => paragraph.no_edits,
        };
        if let Some(obstacle) = obstacle {
            return Err(obstacle.to_string());
        }
        let after = edit.action == Action::InsertAfter;
        // Deleting all that a paragraph has should not leave an empty one, such as a bare number.
        let is_all = target.len() == paragraph.text.len()
            && paragraph.objects.is_empty()
            && paragraph.no_deletion.is_none();
        let (mut change, claims) = match (edit.action, edit.start) {
            (Action::Comment, _) if matches!(paragraph.story, Story::Header | Story::Footer) => {
                return Err("Word has no comments in headers and footers".into());
            }
            (Action::Comment, _) => (Change::Comment(target, text.text), Vec::new()),
            (Action::Delete, start) if start.is_none() || is_all => (
                Change::Removal,
                [Use::Target, Use::Changed, Use::Gone].map(|it| whole(it, index)).into(),
            ),
            (Action::InsertBefore | Action::InsertAfter, None) => {
                let like = edit.like.as_ref().map_or(Ok(index), |id| self.index_of(id))?;
                if snapshot.paragraphs[like].part != paragraph.part {
                    return Err("`like` must be in the same part of the document".into());
                }
                let added = text.lines().into_iter().map(|text| Added { text, like }).collect();
                (Change::Paragraphs { after, added }, vec![whole(Use::Beside, index)])
            }
            (Action::InsertBefore | Action::InsertAfter, Some(_)) => {
                let at = if after { target.end } else { target.start };
                let hunk = Hunk { old: at..at, new: text, leads: !after, inside: None };
                (Change::Text(vec![hunk]), vec![part(Use::Target, index, &(at..at))])
            }
            (Action::Rename, _) => (Change::Text(self.hunks(paragraph, target, &text)), Vec::new()),
            _ => (Change::Text(self.hunks(paragraph, target, &text)), vec![taken]),
        };
        if let (Action::Replace, Change::Text(hunks)) = (edit.action, &mut change) {
            hunks.iter_mut().for_each(|hunk| hunk.inside = self.choosing(index, hunk));
        }
        let mut plain = change.hunks().iter().filter(|hunk| hunk.inside.is_none());
        plain.try_for_each(|hunk| check_guards(paragraph, &hunk.old))?;
        Ok((change, claims))
    }

    /// The list or check box that a hunk sets to another of its choices, and which is to stay one.
    fn choosing(&self, index: usize, hunk: &Hunk) -> Option<Inside> {
        let inside = self.filling(index, &hunk.old, &hunk.new).ok()??.inside?;
        let forms = &self.snapshot.details.forms;
        matches!(inside, Inside::Form(at) if !forms[at].choices.is_empty()).then_some(inside)
    }

    /// The change that fills in a form, if `target` is one.
    fn filling(
        &self,
        index: usize,
        target: &Range<usize>,
        text: &Rich,
    ) -> Result<Option<Hunk>, String> {
        let (forms, paragraph) = (&self.snapshot.details.forms, &self.snapshot.paragraphs[index]);
        let at = forms.partition_point(|it| (it.paragraph, it.range.start) < (index, target.start));
        let form = forms.get(at).filter(|it| it.paragraph == index && it.range == *target);
        let forms_only = self.snapshot.details.forms_only;
        let form = form.filter(|it| !it.is_locked && (forms_only || !it.is_filled));
        let mut obstacles =
            guards_in(paragraph, target).map(|it| it.1).chain([paragraph.no_edits]).flatten();
        let Some(form) = form.filter(|_| obstacles.all(|it| it == Obstacle::Form)) else {
            let why = "the document is protected, and allows only its fields to be replaced, whole";
            return if forms_only { Err(why.into()) } else { Ok(None) };
        };
        if !form.choices.is_empty() && !form.choices.contains(&text.text) {
            return Err(format!("it takes one of {}", clip(&format!("{:?}", form.choices), 500)));
        }
        let inside = Some(Inside::Form(at));
        Ok(Some(Hunk { old: target.clone(), new: text.clone(), leads: false, inside }))
    }

    fn hunks(&mut self, paragraph: &Paragraph, target: Range<usize>, text: &Rich) -> Vec<Hunk> {
        let Range { start, end } = target;
        let inside =
            guards_in(paragraph, &target).filter(|it| start <= it.0.start && it.0.end <= end);
        let units = inside.map(|it| it.0.start - start..it.0.end - start).collect();
        let has_seam = |range: Range<usize>| {
            let next = paragraph.seams.partition_point(|seam| *seam <= start + range.start);
            paragraph.seams.get(next).is_some_and(|seam| *seam < start + range.end)
        };
        let grain = diff::Grain { units, has_seam: &has_seam };
        let hunk = |(old, new): (Range<usize>, Range<usize>)| Hunk {
            leads: old.start == 0,
            old: start + old.start..start + old.end,
            new: text.slice(new),
            inside: None,
        };
        let differences =
            diff::differences(&paragraph.text[target], &text.masked(), &grain, &mut self.effort);
        differences.into_iter().map(hunk).collect()
    }
}

type Guard = (Range<usize>, Option<Obstacle>);

/// The guards that `range` overlaps, or if it is empty, lies inside.
pub(super) fn guards_in<'a>(
    paragraph: &'a Paragraph,
    range: &Range<usize>,
) -> impl Iterator<Item = &'a Guard> {
    let first = paragraph.guards.partition_point(|guard| guard.0.end <= range.start);
    let end = range.end;
    paragraph.guards[first..].iter().take_while(move |guard| guard.0.start < end)
}

fn check_guards(paragraph: &Paragraph, changed: &Range<usize>) -> Result<(), String> {
    guards_in(paragraph, changed).try_for_each(|(range, obstacle)| match obstacle {
        Some(obstacle) => Err(obstacle.to_string()),
        None if changed.start <= range.start && range.end <= changed.end => Ok(()),
        None => Err(format!(
            "{:?} is a field that Word fills in, such as a cross-reference; \
             replace all of it or none",
            clip(&paragraph.text[range.clone()], 60)
        )),
    })
}
