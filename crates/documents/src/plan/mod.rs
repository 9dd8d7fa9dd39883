//! Checks edits against a snapshot and against each other. What it accepts can be written.

mod claims;
mod diff;
mod linked;
mod partial;
mod quotes;
mod redline;
mod references;
mod renames;
mod review;
mod rich;
mod structure;
mod typed;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

pub use redline::{Marking, Redline};
pub(crate) use references::Consequences;
pub use review::EditRedline;
pub(crate) use rich::{Citation, Rich, Style};

use crate::snapshot::{Obstacle, Protection, clip};
use crate::{Paragraph, Refusal, Snapshot, Story};
use claims::{Claim, Claims, Use, part, whole};

/// The most edits in a plan. Each new paragraph counts as one.
const MAX_EDITS: usize = 10_000;
/// The most bytes in a plan's targets and new text together.
const MAX_TEXT_BYTES: usize = 8 << 20;
/// The most comparisons of words that a plan's diffs may make: about a tenth of a second's work.
const DIFF_EFFORT: usize = 50_000_000;

/// What an edit does to its target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    /// Puts the text in its place.
    Replace,
    /// Removes it.
    Delete,
    /// Adds the text before a passage, or as paragraphs before a paragraph.
    InsertBefore,
    /// Adds the text after a passage, or as paragraphs after a paragraph.
    InsertAfter,
    /// Attaches the text as a comment.
    Comment,
    /// Replaces a passage as part of a rename throughout. It leaves fields alone, and gives way
    /// where an earlier edit changes the same words, unless a reviewer leaves that edit out.
    Rename,
    /// Adds a row after a row.
    InsertRow,
    /// Removes a row.
    DeleteRow,
    /// Accepts a revision that is there already.
    Accept,
    /// Rejects one.
    Reject,
    /// Adds the text to a comment's thread.
    Reply,
    /// Marks a comment's thread as resolved.
    Resolve,
}

impl Action {
    /// The action that has this name in a cell's plan, such as `insert_after`.
    pub fn named(name: &str) -> Result<Self, Refusal> {
        name.parse().map_err(|_| Refusal("an edit has an unknown action".into()))
    }

    /// The reverse of [`named`](Self::named).
    pub fn name(self) -> &'static str {
        self.into()
    }

    fn verb(self) -> String {
        match self {
            Self::Comment => "comment on".into(),
            Self::InsertRow => "insert a row after".into(),
            Self::DeleteRow => "delete the row".into(),
            Self::Reply => "reply to".into(),
            _ => self.name().replace('_', " "),
        }
    }
}

/// One edit. It comes from a cell, so it is untrusted until a [`Plan`] has accepted it.
#[derive(Debug, Clone)]
pub struct Edit {
    /// What to do.
    pub action: Action,
    /// The id of the paragraph, or of the row (`t1.r2`), the revision (`r5`) or the comment (`c3`).
    pub paragraph: String,
    /// Where the target starts, in characters. `None` stands for the whole paragraph.
    pub start: Option<usize>,
    /// The target's text.
    pub expected: String,
    /// The new text, or the comment.
    pub text: String,
    /// The id of the paragraph whose formatting new paragraphs take, if not the target's.
    pub like: Option<String>,
    /// New text in place of `text`, as pairs of a kind and a text. A kind is `text`, or any of
    /// `bold`, `italic` and `ref` with spaces between. The text of a `ref` is a paragraph's id.
    /// In a new row, the kind `cell` begins each cell but the first.
    pub pieces: Vec<(String, String)>,
    /// Whether it only makes sense together with the edit before it.
    pub with_previous: bool,
}

/// Edits that can all be made to one snapshot.
#[derive(Debug)]
pub struct Plan {
    pub(crate) snapshot: Arc<Snapshot>,
    edits: Vec<Edit>,
    /// One for each edit.
    steps: Vec<Step>,
    claims: Claims,
    /// The number of edits and of bytes that have been added so far.
    used: (usize, usize),
    effort: usize,
}

#[derive(Debug)]
struct Step {
    /// The index of the paragraph, if the target is text.
    paragraph: usize,
    claims: Vec<Claim>,
    change: Change,
    /// If it is a rename that has given way: why it does nothing, and what it would do otherwise.
    yields: Option<(String, Change)>,
}

#[derive(Debug)]
pub(crate) enum Change {
    Text(Vec<Hunk>),
    Removal,
    Paragraphs {
        after: bool,
        added: Vec<Added>,
    },
    Comment(Range<usize>, String),
    /// A comment on the text that the revision with this index strikes.
    Remark(usize, String),
    Row(NewRow),
    RowRemoval {
        table: usize,
        row: usize,
    },
    Decision {
        revision: usize,
        accepts: bool,
    },
    /// The index is that of the comment which began the thread.
    Reply(usize, String),
    Resolution(usize),
}

impl Change {
    fn hunks(&self) -> &[Hunk] {
        if let Self::Text(hunks) = self { hunks } else { &[] }
    }

    /// The text that it adds to the document.
    fn texts(&self) -> Vec<&Rich> {
        match self {
            Self::Paragraphs { added, .. } => added.iter().map(|it| &it.text).collect(),
            Self::Row(new) => new.cells.iter().collect(),
            _ => self.hunks().iter().map(|it| &it.new).collect(),
        }
    }
}

/// Text that takes the place of a range, either of which may be empty.
#[derive(Debug, Clone)]
pub(crate) struct Hunk {
    pub old: Range<usize>,
    pub new: Rich,
    /// For a pure insertion: whether it belongs with the text after it, and not the text before.
    pub leads: bool,
    /// What the range is all the text of, if that is to stay around the new text.
    pub inside: Option<Inside>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Inside {
    Field,
    /// The form with this index.
    Form(usize),
}

/// A new paragraph.
#[derive(Debug)]
pub(crate) struct Added {
    pub text: Rich,
    pub like: usize,
}

#[derive(Debug)]
pub(crate) struct NewRow {
    pub table: usize,
    pub after: usize,
    /// The row whose formatting it takes.
    pub model: usize,
    pub cells: Vec<Rich>,
    /// For each cell, whether it is merged into the one above.
    pub merged: Vec<bool>,
}

impl NewRow {
    /// For each cell, the paragraph whose formatting its text takes.
    pub(crate) fn models(&self, snapshot: &Snapshot) -> impl Iterator<Item = Option<usize>> {
        let cells = snapshot.cells(self.table, self.model);
        snapshot.details.rows[self.table][self.model]
            .columns
            .iter()
            .map(|it| cells[*it].clone().next())
    }
}

/// All that a plan does at one paragraph.
#[derive(Debug, Default)]
pub(crate) struct Changes<'a> {
    pub before: Vec<&'a Added>,
    /// Whether struck paragraphs before it come back, so that new ones are to follow those.
    pub follows_restored: bool,
    /// In the order of the text.
    pub hunks: Vec<&'a Hunk>,
    /// The starts of the hunks that correct a cross-reference, which is to stay a field.
    pub corrected: Vec<usize>,
    pub removed: bool,
    /// Whether its row is removed.
    pub with_row: bool,
    pub comments: Vec<(Range<usize>, &'a str)>,
    pub after: Vec<&'a Added>,
}

impl Plan {
    /// A plan with no edits.
    pub fn new(snapshot: Arc<Snapshot>) -> Self {
        let (edits, steps, claims) = Default::default();
        Self { snapshot, edits, steps, claims, used: (0, 0), effort: DIFF_EFFORT }
    }

    /// The edits, in the order in which they were added.
    pub fn edits(&self) -> &[Edit] {
        &self.edits
    }

    /// Adds all of `edits`, or none.
    pub fn add(&mut self, edits: &[Edit]) -> Result<(), Refusal> {
        let before = (self.steps.len(), self.used, self.effort);
        edits.iter().try_for_each(|edit| self.add_one(edit)).inspect_err(|_| self.undo(before))
    }

    /// Tries each of `edits` after those before it, and adds none. For each it says whether it can
    /// be added, and why it would do nothing. It refuses only for a reason that concerns them all.
    pub fn trial(&mut self, edits: &[Edit]) -> Result<Vec<(bool, Option<String>)>, Refusal> {
        let before = (self.steps.len(), self.used, self.effort);
        let reason = |edit: &Edit| {
            let used = self.used;
            self.admit(edit)?;
            Ok(match self.push(edit).inspect_err(|_| self.used = used) {
                Ok(()) => {
                    (true, self.steps.last().and_then(|it| Some(it.yields.as_ref()?.0.clone())))
                }
                Err(why) => (false, Some(why)),
            })
        };
        let reasons = edits.iter().map(reason).collect();
        self.undo(before);
        reasons
    }

    fn undo(&mut self, (count, used, effort): (usize, (usize, usize), usize)) {
        self.steps.drain(count..).for_each(|step| self.claims.withdraw(&step.claims, count));
        self.edits.truncate(count);
        (self.used, self.effort) = (used, effort);
    }

    fn add_one(&mut self, edit: &Edit) -> Result<(), Refusal> {
        self.admit(edit)?;
        self.push(edit).map_err(|why| {
            let paragraph =
                self.snapshot.index_of(&edit.paragraph).map(|it| &self.snapshot.paragraphs[it]);
            let place = paragraph.map(|it| format!(" ({})", it.place())).unwrap_or_default();
            Refusal(format!(
                "cannot {} {:?}{place}: {why}",
                edit.action.verb(),
                clip(&edit.expected, 60)
            ))
        })
    }

    /// Checks an edit against the document's protection and the plan's limits.
    fn admit(&mut self, edit: &Edit) -> Result<(), Refusal> {
        let is_comment = matches!(edit.action, Action::Comment | Action::Reply | Action::Resolve);
        let decides = matches!(edit.action, Action::Accept | Action::Reject);
        match self.snapshot.protection {
            Some(Protection::CommentsOnly) if is_comment => {}
            Some(Protection::ReadOnly)
                if self.snapshot.details.forms_only && edit.action == Action::Replace => {}
            Some(protection) => return Err(Refusal(protection.to_string())),
            None if decides && self.snapshot.details.must_track => {
                let why = "the document is protected so that no change can be accepted or rejected";
                return Err(Refusal(format!("{why}; edit their text, or comment on it")));
            }
            None => {}
        }
        self.used.0 += edit.text.split('\n').count();
        self.used.1 += edit.expected.len() + edit.text.len();
        for (kind, text) in &edit.pieces {
            self.used.0 += text.matches('\n').count();
            // A piece becomes a run or a field of its own, whose markup is counted as text.
            self.used.1 += kind.len() + text.len() + 64;
        }
        if self.used.0 <= MAX_EDITS && self.used.1 <= MAX_TEXT_BYTES {
            return Ok(());
        }
        Err(Refusal(format!(
            "a document takes at most {MAX_EDITS} edits or lines, and {} MiB of text, in one run",
            MAX_TEXT_BYTES >> 20
        )))
    }

    fn push(&mut self, edit: &Edit) -> Result<(), String> {
        let mut texts = new_texts(edit, &self.snapshot)?;
        let mut text = || texts.pop().unwrap_or_default();
        let mut paragraph = 0;
        let (mut change, mut claims) = match edit.action {
            Action::InsertRow | Action::DeleteRow => self.row_change(edit, texts)?,
            Action::Accept | Action::Reject => self.decision(edit)?,
            Action::Reply | Action::Resolve => self.answer(edit, text())?,
            Action::Comment if edit.paragraph.starts_with('r') => self.remark(edit, text())?,
            _ => {
                paragraph = self.index_of(&edit.paragraph)?;
                self.text_change(edit, paragraph, text())?
            }
        };
        claims.extend(change.hunks().iter().map(|it| part(Use::Changed, paragraph, &it.old)));
        let cited = change.texts().into_iter().flat_map(Rich::references);
        claims.extend(cited.map(|it| whole(Use::Cited, it)));
        let mut yields = None;
        if edit.action == Action::Rename {
            // Another edit may have changed a word of the term that the rename would keep.
            let term = target(edit, &self.snapshot.paragraphs[paragraph])?;
            let changed = claims.iter().copied().filter(|it| it.0 == Use::Changed);
            let wanted: Vec<_> = changed.chain([part(Use::Changed, paragraph, &term)]).collect();
            if self.claims.check(&wanted).is_err() {
                let why = "it overlaps another edit of these words, and gives way to that".into();
                yields = Some((why, std::mem::replace(&mut change, Change::Text(Vec::new()))));
                claims.clear();
            }
        }
        self.claims.check(&claims)?;
        self.claims.add(&claims, self.steps.len());
        self.steps.push(Step { paragraph, claims, change, yields });
        self.edits.push(edit.clone());
        Ok(())
    }

    fn index_of(&self, id: &str) -> Result<usize, String> {
        self.snapshot
            .index_of(id)
            .ok_or_else(|| format!("there is no paragraph {:?}", clip(id, 40)))
    }

    fn text_change(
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

    /// Every change, in the order of the edits.
    pub(crate) fn all_changes(&self) -> impl Iterator<Item = &Change> {
        self.steps.iter().map(|step| &step.change)
    }

    /// For each group of revisions that the plan decides, whether it is accepted.
    pub(crate) fn decisions(&self) -> HashMap<usize, bool> {
        let decision = |change: &Change| match *change {
            Change::Decision { revision, accepts } => {
                Some((self.snapshot.details.revisions[revision].group, accepts))
            }
            _ => None,
        };
        self.all_changes().filter_map(decision).collect()
    }

    /// How many struck slots lead a paragraph, if any of them comes back. Otherwise it is 0.
    fn restored_before(&self, paragraph: usize, decisions: &HashMap<usize, bool>) -> usize {
        let details = &self.snapshot.details;
        let slots = &details.slots[details.slots_of(paragraph..paragraph + 1)];
        let struck = || slots.iter().take_while(|it| it.is_struck);
        let is_rejected = |it: usize| decisions.get(&details.revisions[it].group) == Some(&false);
        if struck().any(|it| it.deleted.is_some_and(is_rejected)) { struck().count() } else { 0 }
    }

    /// The plan's changes to paragraphs, grouped by their index.
    pub(crate) fn changes<'a>(
        &'a self,
        consequences: &'a Consequences,
    ) -> BTreeMap<usize, Changes<'a>> {
        let mut steps: Vec<_> = self.steps.iter().collect();
        // At one point, what ends the text before it comes ahead of what begins the text after.
        let leads = |step: &Step| step.change.hunks().first().is_some_and(|it| it.leads);
        let place = |step: &Step| step.claims.first().map(|it| (it.1, it.2, it.3));
        steps.sort_by_key(|step| (place(step), leads(step)));
        let (mut all, decisions) = (BTreeMap::<_, Changes<'_>>::new(), self.decisions());
        for step in steps {
            let at = step.paragraph;
            match &step.change {
                _ if step.yields.is_some() => {}
                Change::Text(hunks) => all.entry(at).or_default().hunks.extend(hunks),
                Change::Removal => all.entry(at).or_default().removed = true,
                Change::Paragraphs { after: true, added } => {
                    all.entry(at).or_default().after.extend(added)
                }
                Change::Paragraphs { after: false, added } => {
                    let changes = all.entry(at).or_default();
                    changes.follows_restored = self.restored_before(at, &decisions) > 0;
                    changes.before.extend(added)
                }
                Change::Comment(range, text) => {
                    all.entry(at).or_default().comments.push((range.clone(), text))
                }
                Change::RowRemoval { table, row } => {
                    let paragraphs = self.snapshot.details.rows[*table][*row].paragraphs.clone();
                    paragraphs.for_each(|at| all.entry(at).or_default().with_row = true);
                }
                _ => {}
            }
        }
        for (_, at, hunk) in &consequences.updates {
            all.entry(*at).or_default().hunks.push(hunk);
        }
        for (at, start) in &consequences.corrected {
            all.entry(*at).or_default().corrected.push(*start);
        }
        all.values_mut().for_each(|it| it.hunks.sort_by_key(|hunk| (hunk.old.start, hunk.old.end)));
        all
    }
}

fn target(edit: &Edit, Paragraph { text, .. }: &Paragraph) -> Result<Range<usize>, String> {
    let start = match edit.start {
        None => (*text == edit.expected).then_some(0),
        Some(_) if edit.expected.is_empty() => return Err("the target is empty".into()),
        Some(start) => {
            // Unlike `char_indices`, this skips many characters at a time.
            let mut rest = text.chars();
            start.checked_sub(1).and_then(|last| rest.nth(last));
            rest.as_str().starts_with(&edit.expected).then(|| text.len() - rest.as_str().len())
        }
    };
    let start = start.ok_or("that is not the text there")?;
    Ok(start..start + edit.expected.len())
}

/// An edit's new text, or for a new row that of each cell.
fn new_texts(edit: &Edit, snapshot: &Snapshot) -> Result<Vec<Rich>, String> {
    let texts = match edit.pieces.is_empty() {
        true => vec![rich::checked(&edit.text)?.into()],
        false if edit.text.is_empty() => Rich::read(&edit.pieces, snapshot)?,
        false => return Err("it has both a text and pieces".into()),
    };
    let adds_paragraphs =
        edit.start.is_none() && matches!(edit.action, Action::InsertBefore | Action::InsertAfter);
    let why = match (edit.action, &texts[..]) {
        _ if edit.like.is_some() && !adds_paragraphs => {
            "`like` is for new paragraphs; give a paragraph as the target"
        }
        (
            Action::Delete | Action::DeleteRow | Action::Accept | Action::Reject | Action::Resolve,
            _,
        ) => {
            return Ok(Vec::new());
        }
        (Action::InsertRow, _) => return Ok(texts),
        (_, [_, _, ..]) => "only a new row has cells",
        (Action::Comment | Action::Reply, [text]) if !text.is_plain() => "a comment is plain text",
        (Action::Replace | Action::Rename, [text])
            if text.is_plain() && text.text == edit.expected =>
        {
            "the new text is the same"
        }
        (Action::Replace | Action::Rename, _) => return Ok(texts),
        (_, [text]) if text.is_empty() => "the text is empty",
        _ => return Ok(texts),
    };
    Err(why.into())
}

type Guard = (Range<usize>, Option<Obstacle>);

/// The guards that `range` overlaps, or if it is empty, lies inside.
fn guards_in<'a>(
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_batch_gives_up_its_own_claims_and_no_others() {
        let paragraph = Paragraph { id: "p1".into(), text: "abcd".into(), ..Paragraph::default() };
        let mut snapshot = Snapshot::default();
        snapshot.paragraphs.push(paragraph);
        let mut plan = Plan::new(Arc::new(snapshot));
        let edit = |action, start, expected: &str| Edit {
            action,
            paragraph: "p1".into(),
            start: Some(start),
            expected: expected.into(),
            text: "x".into(),
            like: None,
            pieces: Vec::new(),
            with_previous: false,
        };
        let (insert, delete) = (edit(Action::InsertAfter, 0, "a"), edit(Action::Delete, 2, "cd"));
        assert!(plan.add(std::slice::from_ref(&insert)).is_ok());
        assert!(plan.add(&[insert, delete.clone(), delete.clone()]).is_err());

        assert!(plan.add(&[delete]).is_ok());
        let around_the_insertion = plan.add(&[edit(Action::Delete, 0, "ab")]);
        assert!(around_the_insertion.is_err_and(|refusal| refusal.0.contains("overlaps")));
    }
}
