//! Writes a plan into a file as tracked changes and comments.

mod anchors;
mod boxes;
mod comments;
mod decisions;
mod forms;
mod labels;
mod markup;
mod notes;
mod paragraphs;
mod parts;
mod rejected;
mod rows;
mod runs;
mod splice;
mod text;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use crate::plan::{Change, Changes, Citation, Consequences, Inside, NewRow};
use crate::xml::{Id, Node, STRICT, TRANSITIONAL, Tree};
use crate::{Plan, Refusal, Unreadable, WordFile};
use comments::Comments;
use labels::{Label, Labels};
use markup::Pen;
use paragraphs::Paragraphs;
use rejected::Rejected;
use runs::{END, Point, Runs};
use text::Text;

/// The author and the date that tracked changes carry.
#[derive(Debug, Clone, Copy)]
pub struct Signature<'a> {
    /// The name that Word shows.
    pub author: &'a str,
    /// The local time, which Word writes as if it were UTC: `2026-08-10T09:30:00Z`.
    pub date: &'a str,
    /// The same moment in UTC.
    pub utc: &'a str,
}

/// What a plan does in one part.
#[derive(Default)]
struct Work<'a> {
    paragraphs: BTreeMap<usize, Changes<'a>>,
    /// Each after the row that it removes or follows.
    rows: Vec<(Id, &'a Change)>,
    /// Markup that goes after an element.
    anchors: Vec<(Id, String)>,
    /// The first and the last element that a comment on struck text is about, and its two ends.
    remarks: Vec<([Id; 2], (String, String))>,
    /// The struck text of a field that comes back, and what is to replace it.
    restatements: Vec<(Vec<Id>, &'a str)>,
    labels: BTreeMap<Id, Label>,
}

struct Writer<'a> {
    file: &'a WordFile,
    /// The namespace of Word's elements.
    word: &'static str,
    pen: Pen,
    comments: Comments<'a>,
}

impl WordFile {
    /// The content of the file with `plan` carried out.
    pub fn apply(&self, plan: &Plan, by: &Signature<'_>) -> Result<Vec<u8>, Refusal> {
        if !Arc::ptr_eq(&plan.snapshot, self.snapshot()) {
            return Err(Refusal("the plan is for another snapshot".into()));
        }
        let is_strict = self.parts[0].tree.root().declarations().any(|it| it.1 == STRICT);
        let word = if is_strict { STRICT } else { TRANSITIONAL };
        let comments = self.comments.iter().filter_map(|(_, tree)| tree.as_ref());
        let pen = Pen::new(by, self.parts.iter().map(|part| &part.tree).chain(comments));
        let mut writer = Writer { file: self, word, pen, comments: Comments::new(self) };
        let consequences = plan.consequences();
        writer.name_bookmarks(&consequences.citations);

        let failed = |why: &dyn std::fmt::Display| {
            Refusal(format!("the document cannot be packed again: {why}"))
        };
        let mut written = BTreeMap::new();
        for (part, work) in writer.divide(plan, &consequences) {
            let part = &self.parts[part];
            written.insert(
                part.name.clone(),
                writer.part(&part.tree, work).map_err(|why| failed(&why))?,
            );
        }
        if !plan.decisions().is_empty() {
            notes::drop_unused(self, &mut written).map_err(|why| failed(&why))?;
        }
        writer.comments.write(word, &mut written);
        self.package.rewritten(written).map_err(|why| failed(&why))
    }
}

impl Writer<'_> {
    fn name_bookmarks(&mut self, citations: &BTreeMap<usize, Citation>) {
        let texts =
            self.file.parts.iter().map(|part| &part.tree.text).filter(|_| !citations.is_empty());
        let names = texts.flat_map(|text| {
            text.match_indices("_Ref9").filter_map(|it| text.get(it.0..it.0 + 13))
        });
        let taken: HashSet<_> = names.collect();
        let free =
            (900_000_001..).map(|it: u32| format!("_Ref{it}")).filter(|it| !taken.contains(&**it));
        self.pen.citations =
            citations.iter().zip(free).map(|((at, it), name)| (*at, (name, it.clone()))).collect();
    }

    /// Divides the work by part, and does that which concerns the comments' own parts.
    fn divide<'a>(
        &mut self,
        plan: &'a Plan,
        consequences: &'a Consequences,
    ) -> BTreeMap<usize, Work<'a>> {
        let mut changes = plan.changes(consequences);
        let (mut all, file) = (BTreeMap::<_, Work<'_>>::new(), self.file);
        for cited in self.pen.citations.keys() {
            changes.entry(*cited).or_default();
        }
        for (index, changes) in changes {
            all.entry(file.snapshot().paragraphs[index].part)
                .or_default()
                .paragraphs
                .insert(index, changes);
        }
        for change in plan.all_changes() {
            match change {
                Change::Row(NewRow { table, after: row, .. })
                | Change::RowRemoval { table, row } => {
                    let part = file.snapshot().details.rows[*table][*row].part;
                    all.entry(part)
                        .or_default()
                        .rows
                        .push((file.elements.rows[*table][*row], change))
                }
                Change::Remark(revision, text) => {
                    if let Some((part, around)) = file.extent(*revision) {
                        let ends = self.comments.add(text, &mut self.pen);
                        all.entry(part).or_default().remarks.push((around, ends));
                    }
                }
                Change::Resolution(thread) => self.comments.resolve(*thread),
                Change::Reply(thread, text) => {
                    let (start, end) = self.comments.reply(*thread, text, &mut self.pen);
                    let [first, last] = file.reply_anchors(*thread);
                    let anchors = match first {
                        Some(_) => vec![(first, start), (last, end)],
                        None => vec![(last, start + &end)],
                    };
                    for (element, markup) in anchors {
                        element.into_iter().for_each(|(part, id)| {
                            all.entry(part).or_default().anchors.push((id, markup.clone()))
                        });
                    }
                }
                _ => {}
            }
        }
        for it in &consequences.restatements {
            let elements = it.spans.iter().map(|it| file.elements.spans[*it]);
            let part = file.elements.spans[it.spans[0]].0;
            all.entry(part)
                .or_default()
                .restatements
                .push((elements.map(|it| it.1).collect(), &it.new));
        }
        for (group, accepts) in plan.decisions().groups() {
            for (part, id) in plan.members(group).flat_map(|it| &file.elements.revisions[it]) {
                all.entry(*part)
                    .or_default()
                    .labels
                    .insert(*id, if accepts { Label::Accept } else { Label::Reject });
            }
        }
        for (part, id) in notes::restored(file, plan) {
            all.entry(part).or_default().labels.entry(id).or_insert(Label::Reject);
        }
        all
    }

    /// The new text of a part. Our edits come first, since they are placed by the text as it was read.
    fn part(&mut self, tree: &Tree, mut work: Work<'_>) -> Result<String, Unreadable> {
        let decides = !work.labels.is_empty();
        let touched = work
            .paragraphs
            .keys()
            .map(|it| self.file.layouts[*it].last)
            .chain(work.rows.iter().map(|it| it.0))
            .chain(work.labels.keys().copied());
        let boxes: Vec<_> = touched.filter_map(|id| boxes::box_around(tree.node(id))).collect();
        work.labels.extend(boxes.iter().map(|it| (it.id, Label::Mirror)));
        if work.labels.is_empty() {
            return forms::detached(tree, self.edited(tree, &work));
        }
        let labels = Labels::new(tree);
        let labelled = labels.attach(tree, &Vec::from_iter(work.labels.clone()))?;
        let mut text = self.edited(&labelled, &work);
        let parse = |text: String| Tree::parse("a part", text.into_bytes());
        if decides {
            text = decisions::decided(&parse(text)?, &labels);
        }
        if !boxes.is_empty() {
            text = boxes::mirrored(&parse(text)?, &labels, &mut self.pen);
        }
        forms::detached(tree, text)
    }

    fn edited(&mut self, tree: &Tree, work: &Work<'_>) -> String {
        let (file, snapshot) = (self.file, self.file.snapshot());
        let rejected = Rejected(&work.labels);
        let text = |index: usize| Text {
            tree,
            rejected,
            layout: &file.layouts[index],
            text: &snapshot.paragraphs[index].text,
        };
        let (mut runs, mut paragraphs) = (Runs::new(tree), Paragraphs::new(&text));
        for (node, markup) in &work.anchors {
            runs.add(Point { node: *node, offset: END }, markup.clone());
        }
        for (index, changes) in &work.paragraphs {
            let content = self.paragraph(*index, text(*index), changes, &mut runs);
            paragraphs.change(*index, changes, content);
        }
        // These changes lie inside the rejected deletion, whose own tags are removed afterwards.
        for (old, new) in &work.restatements {
            let is_text = |it: &Node<'_>| it.parent().name() == "r" && it.name() != "fldChar";
            let old: Vec<_> = old.iter().map(|it| tree.node(*it)).filter(is_text).collect();
            old.iter().for_each(|it| runs.delete(it.id, 0..END));
            if let Some(last) = old.last() {
                let format = rejected.format(last.parent().properties("rPr"));
                let markup = self.pen.insertion(&String::from(*new).into(), format);
                runs.add(Point { node: last.id, offset: END }, markup);
            }
        }
        let mut splices = runs.finish(&mut self.pen);
        for ([first, last], (start, end)) in &work.remarks {
            splices.insert(tree.node(*first).range().start, start.clone());
            splices.insert(tree.node(*last).range().end, end.clone());
        }
        let mut deleted = HashSet::new();
        for (row, change) in &work.rows {
            if let Change::Row(new) = change {
                let model = tree.node(file.elements.rows[new.table][new.model]);
                let markup =
                    rows::added(new, model, snapshot, rejected, &mut paragraphs, &mut self.pen);
                splices.insert(tree.node(*row).range().end, markup);
            } else {
                rows::delete(tree.node(*row), &mut deleted, &mut splices, &mut self.pen);
            }
        }
        paragraphs.finish(&mut splices, &mut self.pen);
        splices.declare_prefixes(tree, self.word, self.pen.extension());
        splices.apply(&tree.text)
    }

    /// Changes a paragraph's content. If it has no text to put markup beside, this returns the markup.
    fn paragraph(
        &mut self,
        index: usize,
        text: Text<'_>,
        changes: &Changes<'_>,
        runs: &mut Runs<'_>,
    ) -> String {
        let pen = &mut self.pen;
        if changes.removed || changes.with_row {
            runs.delete_all(text.layout.first..=text.layout.last, pen);
        }
        let comments = changes.comments.iter();
        let mut ranges: Vec<_> =
            comments.map(|(range, said)| (range.clone(), self.comments.add(said, pen))).collect();
        if let Some((name, citation)) = pen.citations.get(&index).cloned() {
            let start = text
                .text
                .find(&citation.text)
                .filter(|_| !citation.is_automatic && !citation.text.is_empty());
            let (range, id) =
                (start.map_or(0..text.text.len(), |it| it..it + citation.text.len()), pen.id());
            let start = format!(r#"<w:bookmarkStart w:id="{id}" w:name="{name}"/>"#);
            ranges.push((range, (start, format!(r#"<w:bookmarkEnd w:id="{id}"/>"#))));
        }
        if text.text.is_empty() {
            let (starts, ends): (String, String) = ranges.into_iter().map(|it| it.1).unzip();
            let new =
                changes.hunks.iter().map(|hunk| pen.insertion(&hunk.new, text.usual_format()));
            return [starts, new.collect(), ends].concat();
        }
        // This order makes a comment on replaced text cover the replacement too.
        ranges.iter().for_each(|(range, ends)| runs.add(text.ends(range).0, ends.0.clone()));
        for hunk in &changes.hunks {
            match hunk.inside {
                Some(Inside::Form(form)) => {
                    text.refill(
                        hunk,
                        Some(text.tree.node(self.file.elements.forms[form])),
                        runs,
                        pen,
                    );
                }
                None if hunk.old.is_empty() || !changes.corrected.contains(&hunk.old.start) => {
                    text.change(hunk, runs, pen)
                }
                _ => text.refill(hunk, None, runs, pen),
            }
        }
        ranges.into_iter().for_each(|(range, ends)| runs.add(text.ends(&range).1, ends.1));
        String::new()
    }
}
