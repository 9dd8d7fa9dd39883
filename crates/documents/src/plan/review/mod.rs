//! Each edit by itself, as a reviewer who may tick it reads it.

mod decided;
mod line;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::decisions::Decisions;
use super::references::Consequences;
use super::rich::Rich;
use super::{Action, Change, Edit, Hunk, Inside, Marking, Plan, Redline};
use crate::snapshot::clip;
use crate::{Paragraph, Story};

/// The bytes of unchanged text that a plan's edits share, and the bounds on what each shows on
/// either side of a change. Any ordinary clause is thus whole.
const CONTEXT: usize = 4 << 20;
const CONTEXT_BOUNDS: (usize, usize) = (200, 4_000);

const FOLLOWS: &str = ", a cross-reference that follows";

/// What one edit would do.
#[derive(Debug)]
pub struct EditRedline {
    /// In a sentence or two, such as `Reject Counsel's deletion: its text comes back …`.
    pub summary: String,
    /// The paragraphs or cells that it is about, and then those whose cross-references follow it.
    /// The first half of a replacement shows both, and the other has no summary or paragraph.
    pub lines: Vec<Redline>,
    /// What it leaves wrong: cross-references, and terms that are renamed elsewhere.
    pub warnings: Vec<String>,
}

impl Plan {
    /// One for each edit, in order.
    pub fn review(&self) -> Vec<EditRedline> {
        let consequences = self.consequences();
        let shares = 2 * (self.steps.len() + consequences.updates.len()).max(1);
        let room = (CONTEXT / shares).clamp(CONTEXT_BOUNDS.0, CONTEXT_BOUNDS.1);
        let decisions = self.decisions();
        let mut reviewer = Reviewer {
            plan: self,
            consequences: &consequences,
            room,
            cells: self.cells(),
            shown: HashSet::new(),
            other_halves: self.other_halves(&decisions),
            decisions,
            latest: None,
        };
        let mut all: Vec<_> = (0..self.steps.len()).map(|index| reviewer.edit(index)).collect();
        for (step, paragraph, hunk) in &consequences.updates {
            let mut line = reviewer.line(*paragraph, std::slice::from_ref(hunk), hunk.old.clone());
            line.place += match hunk.inside {
                Some(Inside::Form(_)) => ", a repeated field that follows",
                _ => FOLLOWS,
            };
            all[*step].lines.push(line);
        }
        for it in &consequences.restatements {
            let revision = self.snapshot.details.spans[it.spans[0]].revision;
            let mut line =
                only(reviewer.place_of(revision) + FOLLOWS, Marking::Deleted, it.old.clone());
            line.spans.push((Marking::Inserted, it.new.clone()));
            all[it.step].lines.push(line);
        }
        for (step, warning) in consequences.warnings.iter().cloned().chain(self.unrenamed()) {
            all[step].warnings.push(warning);
        }
        all
    }

    /// The table, row and column of each paragraph that has them. Inner tables come later, and win.
    fn cells(&self) -> HashMap<usize, [usize; 3]> {
        let mut cells = HashMap::new();
        for (rows, table) in self.snapshot.all_tables().zip(0..) {
            for (own, row) in rows.iter().zip(1..) {
                for (cell, column) in own.iter().zip(1..) {
                    cells.extend(cell.clone().map(|paragraph| (paragraph, [table, row, column])));
                }
            }
        }
        cells
    }
}

impl Paragraph {
    /// Where a reader would look for it, such as `clause 7.2(a)`.
    pub(super) fn whereabouts(&self) -> String {
        match self.story {
            Story::Body if self.clause.is_empty() => {
                format!("paragraph {}", self.id.trim_start_matches('p'))
            }
            Story::Body => cited(&self.clause),
            _ => self.clause.clone(),
        }
    }
}

fn cited(clause: &str) -> String {
    match clause.starts_with(|it: char| it.is_ascii_digit() || it == '(') && !clause.contains(' ') {
        true => format!("clause {clause}"),
        false => format!("“{clause}”"),
    }
}

struct Reviewer<'a> {
    plan: &'a Plan,
    consequences: &'a Consequences,
    room: usize,
    cells: HashMap<usize, [usize; 3]>,
    /// The groups of revisions that an earlier edit has shown whole.
    shown: HashSet<usize>,
    decisions: Decisions<'a>,
    /// For each half of a replacement that is shown as one, the other half.
    other_halves: HashMap<usize, usize>,
    /// The latest passage that a decision has shown at length, after its paragraph.
    latest: Option<(usize, Range<usize>)>,
}

impl Reviewer<'_> {
    fn edit(&mut self, index: usize) -> EditRedline {
        let (snapshot, step, edit) =
            (&self.plan.snapshot, &self.plan.steps[index], &self.plan.edits[index]);
        let at = step.paragraph;
        // A rename that has given way may yet be made, so the reviewer must see it too.
        let change = step.yields.as_ref().map_or(&step.change, |it| &it.1);
        let (mut summary, lines): (String, _) = match change {
            Change::Text(hunks) => {
                let summary = match edit.action {
                    Action::Rename => format!(
                        "Rename {:?} to {:?}.",
                        clip(&edit.expected, 60),
                        clip(&new_term(edit), 60),
                    ),
                    Action::Replace if matches!(&hunks[..], [it] if it.inside.is_some()) => {
                        "Fill in a field.".into()
                    }
                    Action::Replace => "Replace text.".into(),
                    Action::Delete => "Delete text.".into(),
                    _ => "Insert text.".into(),
                };
                let around = hunks.first().map_or(0, |it| it.old.start)
                    ..hunks.last().map_or(0, |it| it.old.end);
                let mut line = self.line(at, hunks, around);
                line.place.extend(
                    step.yields
                        .is_some()
                        .then_some(", only if the other edit of these words is left out"),
                );
                (summary, vec![line])
            }
            Change::Removal => ("Delete a paragraph.".into(), vec![self.removed(at)]),
            Change::Paragraphs { after, added } => {
                let place = format!(
                    "new paragraph {} {}",
                    if *after { "after" } else { "before" },
                    self.place(at)
                );
                let summary =
                    if added.len() == 1 { "Insert a paragraph." } else { "Insert paragraphs." };
                (
                    summary.into(),
                    added.iter().map(|it| self.added(place.clone(), &it.text)).collect(),
                )
            }
            Change::Comment(range, said) => {
                let mut line = self.line(at, &[], range.start..range.start);
                line.comments.push((
                    clip(&snapshot.paragraphs[at].text[range.clone()], self.room),
                    said.clone(),
                ));
                ("Add a comment.".into(), vec![line])
            }
            Change::Remark(revision, said) => {
                let struck = clip(&snapshot.details.revisions[*revision].text, self.room);
                let mut line =
                    only(self.place_of(*revision), Marking::TheirDeletion, struck.clone());
                line.comments.push((struck, said.clone()));
                ("Add a comment.".into(), vec![line])
            }
            Change::Row(new) => {
                let (table, row) = (self.table(new.table), new.after + 1);
                let columns = snapshot.details.rows[new.table][new.model].columns.iter();
                let cell = |(column, text): (&usize, _)| {
                    self.added(
                        format!("{table}, new row after row {row}, column {}", column + 1),
                        text,
                    )
                };
                (
                    format!("Insert a row in {table}, after row {row}."),
                    columns.zip(&new.cells).map(cell).collect(),
                )
            }
            Change::RowRemoval { table, row } => {
                let lines = snapshot.details.rows[*table][*row]
                    .paragraphs
                    .clone()
                    .map(|it| self.removed(it));
                (format!("Delete row {} of {}.", row + 1, self.table(*table)), lines.collect())
            }
            Change::Decision { revision, accepts } => self.decision(*revision, *accepts),
            Change::Reply(thread, _) | Change::Resolution(thread) => {
                let comment = &snapshot.comments[*thread];
                let line = comment.paragraph.map(|it| self.line(it, &[], 0..0));
                let mut line =
                    line.unwrap_or_else(|| only("a comment".into(), Marking::Same, String::new()));
                let about =
                    format!("{}'s comment {:?}", comment.author, clip(&comment.text, self.room));
                if let Change::Reply(_, said) = &step.change {
                    line.comments.push((comment.quote.clone(), said.clone()));
                    (format!("Reply to {about}."), vec![line])
                } else {
                    (format!("Mark {about} as resolved."), vec![line])
                }
            }
        };
        for (text, style) in change.texts().into_iter().flat_map(Rich::stretches) {
            let looks: Vec<_> = [(style.bold, "bold"), (style.italic, "italic")]
                .iter()
                .filter(|it| it.0)
                .map(|it| it.1)
                .collect();
            if !looks.is_empty() && style.reference.is_none() {
                summary += &format!(" {:?} is {}.", clip(text, 60), looks.join(" and "));
            }
        }
        EditRedline { summary, lines, warnings: Vec::new() }
    }

    /// Where a revision is.
    fn place_of(&self, index: usize) -> String {
        let details = &self.plan.snapshot.details;
        let revision = &details.revisions[index];
        let slot = details.slots.get(revision.slots.start);
        match revision.paragraph {
            _ if slot.is_some_and(|it| it.is_struck && it.story == Story::Body)
                && !revision.clause.is_empty() =>
            {
                format!("{}, as it was", cited(&revision.clause))
            }
            Some(paragraph) if slot.is_some_and(|it| it.is_struck) => {
                format!("beside {}", self.place(paragraph))
            }
            Some(paragraph) => self.place(paragraph),
            None => "the document".into(),
        }
    }

    fn place(&self, index: usize) -> String {
        let paragraph = &self.plan.snapshot.paragraphs[index];
        let Some([table, row, column]) = self.cells.get(&index) else {
            return paragraph.whereabouts();
        };
        let cell = format!("{}, row {row}, column {column}", self.table(*table));
        if paragraph.clause.is_empty() || paragraph.story != Story::Body {
            cell
        } else {
            format!("{}, {cell}", paragraph.whereabouts())
        }
    }

    /// Such as `table 2`, or `the table in the header`.
    fn table(&self, index: usize) -> String {
        let snapshot = &self.plan.snapshot;
        let first = snapshot.details.rows[index].first().map(|it| it.paragraphs.start);
        match first.and_then(|it| snapshot.paragraphs.get(it)) {
            Some(it) if index >= snapshot.tables.len() => {
                let is_note = matches!(it.story, Story::Footnote | Story::Endnote);
                format!("the table in {}{}", if is_note { "" } else { "the " }, it.clause)
            }
            _ => format!("table {}", index + 1),
        }
    }

    fn added(&self, place: String, text: &Rich) -> Redline {
        only(place, Marking::Inserted, text.shown(&self.consequences.citations))
    }

    fn removed(&self, index: usize) -> Redline {
        let paragraph = &self.plan.snapshot.paragraphs[index];
        let all =
            Hunk { old: 0..paragraph.text.len(), new: Rich::default(), leads: false, inside: None };
        let mut line = self.line(index, std::slice::from_ref(&all), all.old.clone());
        line.spans
            .extend(paragraph.objects.iter().map(|it| (Marking::Deleted, format!(" (with {it})"))));
        line
    }
}

fn new_term(edit: &Edit) -> String {
    let words =
        edit.pieces.iter().map(|it| if it.0.contains("ref") { "[a number]" } else { &it.1 });
    edit.text.clone() + &words.collect::<String>()
}

fn only(place: String, marking: Marking, text: String) -> Redline {
    let spans = (!text.is_empty()).then_some((marking, text)).into_iter().collect();
    Redline { place, spans, comments: Vec::new() }
}
