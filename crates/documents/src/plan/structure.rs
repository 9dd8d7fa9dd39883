//! Checks edits whose target is not text: a row, a revision or a comment.

use super::claims::{Claim, Use, part, whole};
use super::edit::NOT_THERE;
use super::rich::Rich;
use super::{Action, Change, Edit, NewRow, Plan};
use crate::details::Row;
use crate::snapshot::Obstacle;
use crate::{RevisionKind, Story};

/// The index in an id such as `r5`, which counts from 1.
fn index(id: &str, prefix: char) -> Option<usize> {
    id.strip_prefix(prefix)?.parse::<usize>().ok()?.checked_sub(1)
}

impl Plan {
    pub(super) fn row_change(
        &self,
        edit: &Edit,
        cells: Vec<Rich>,
    ) -> Result<(Change, Vec<Claim>), String> {
        let place =
            edit.paragraph.split_once('.').and_then(|it| index(it.0, 't').zip(index(it.1, 'r')));
        let found = place.and_then(|(table, row)| {
            let rows = self.snapshot.details.rows.get(table)?;
            Some((table, row, rows, rows.get(row)?))
        });
        let (table, row, rows, own) = found.ok_or("there is no such row")?;
        if self.snapshot.row_text(table, row) != edit.expected {
            return Err(NOT_THERE.into());
        }
        let deletes = edit.action == Action::DeleteRow;
        let paragraphs = self.snapshot.paragraphs[own.paragraphs.clone()].iter();
        let mut obstacles =
            paragraphs.flat_map(|it| [it.no_edits, it.no_deletion.filter(|_| deletes)]).flatten();
        if let Some(obstacle) =
            obstacles.find(|it| !matches!(it, Obstacle::Merged | Obstacle::Form))
        {
            return Err(obstacle.to_string());
        }
        if deletes {
            let uses = [Use::Target, Use::Changed, Use::WithRow, Use::Gone];
            let claims = own.paragraphs.clone().flat_map(|it| uses.map(|usage| whole(usage, it)));
            return Ok((Change::RowRemoval { table, row }, claims.collect()));
        }
        let (model, cells) = fitted(rows, row, cells)?;
        // A new row in the midst of a vertical merge must continue it.
        let below = rows.get(row + 1).map_or(&[][..], |it| &it.merged);
        let merged: Vec<_> = rows[model].starts.iter().map(|it| below.contains(it)).collect();
        if let Some(at) = (0..cells.len()).find(|it| merged[*it] && !cells[*it].is_empty()) {
            let column = rows[model].columns[at] + 1;
            return Err(format!(
                "column {column} is merged with the rows around it; leave it empty"
            ));
        }
        // The paragraph after a table shares its fate, if the table is in another's row.
        let after = rows.last().map_or(0, |it| it.paragraphs.end);
        let new = NewRow { table, after: row, model, cells, merged };
        Ok((Change::Row(new), vec![whole(Use::Beside, after)]))
    }

    fn revision(&self, edit: &Edit) -> Result<usize, String> {
        let details = &self.snapshot.details;
        let index = index(&edit.paragraph, 'r').filter(|it| *it < details.revisions.len());
        let revision = index.ok_or("there is no such revision")?;
        if details.revisions[revision].text != edit.expected {
            return Err(NOT_THERE.into());
        }
        Ok(revision)
    }

    pub(super) fn remark(&self, edit: &Edit, text: Rich) -> Result<(Change, Vec<Claim>), String> {
        let (details, index) = (&self.snapshot.details, self.revision(edit)?);
        let revision = &details.revisions[index];
        if !revision.kind.removes() || details.spans_of(revision.slots.clone()).is_empty() {
            return Err("that revision strikes no text; comment on its paragraph".into());
        }
        let story = details.slots.get(revision.slots.start).map(|it| it.story);
        if !matches!(story, Some(Story::Body | Story::Footnote | Story::Endnote)) {
            return Err("Word has no comments in headers, footers and text boxes".into());
        }
        Ok((Change::Remark(index, text.text), Vec::new()))
    }

    pub(super) fn decision(&self, edit: &Edit) -> Result<(Change, Vec<Claim>), String> {
        let (details, revision) = (&self.snapshot.details, self.revision(edit)?);
        let (group, accepts) = (details.revisions[revision].group, edit.action == Action::Accept);
        let mut claims = vec![whole(if accepts { Use::Accepting } else { Use::Rejecting }, group)];
        if !accepts && !self.claims.overlaps(claims[0]) {
            self.members(group).for_each(|member| self.claim_rejected(member, &mut claims));
        }
        Ok((Change::Decision { revision, accepts }, claims))
    }

    /// The revisions that stand or fall with the first of their group.
    pub(crate) fn members(&self, group: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(group), |it| self.snapshot.details.revisions[*it].next)
    }

    fn claim_rejected(&self, index: usize, claims: &mut Vec<Claim>) {
        let details = &self.snapshot.details;
        let revision = &details.revisions[index];
        let is_block =
            matches!(revision.kind, RevisionKind::RowInsertion | RevisionKind::CellInsertion);
        for at in revision.slots.clone() {
            let slot = &details.slots[at];
            let paragraph = slot.paragraph;
            if slot.is_struck {
                // Deleting a paragraph whose mark must stay takes the mark before it, which would
                // join that paragraph to the restored one.
                let stays = details.last_slot(paragraph).is_some_and(|it| details.slots[it].stays);
                claims.extend(stays.then(|| part(Use::Rejected, paragraph, &(0..0))));
                continue;
            }
            if is_block {
                claims.extend(
                    [Use::Rejected, Use::WithRow, Use::Gone].map(|it| whole(it, paragraph)),
                );
                continue;
            }
            let spans = details.spans_of(at..at + 1).iter().filter(|it| it.revision == index);
            claims.extend(spans.map(|span| part(Use::Rejected, paragraph, &span.range)));
            if [slot.inserted, slot.deleted].contains(&Some(index)) {
                claims.push(part(Use::Rejected, paragraph, &(slot.range.end..slot.range.end)));
                claims.push(whole(Use::Gone, paragraph));
            }
            // A new paragraph between the halves of a split one would take the first half.
            if slot.inserted == Some(index) && !self.snapshot.original_of(at).is_empty() {
                claims.extend([paragraph, paragraph + 1].map(|it| whole(Use::Rejoined, it)));
            }
        }
    }

    pub(super) fn answer(&self, edit: &Edit, text: Rich) -> Result<(Change, Vec<Claim>), String> {
        let threads = &self.snapshot.details.threads;
        let index = index(&edit.paragraph, 'c').filter(|it| *it < threads.len());
        let index = index.ok_or("there is no such comment")?;
        if self.snapshot.comments[index].text != edit.expected {
            return Err(NOT_THERE.into());
        }
        let thread = threads[index].parent.unwrap_or(index);
        let change = match edit.action {
            Action::Reply => Change::Reply(thread, text.text),
            _ => Change::Resolution(thread),
        };
        Ok((change, Vec::new()))
    }
}

/// The nearest row whose cells can take these texts, and the text for each of its cells. They may
/// be given for each column, or for each cell of the row `after`.
fn fitted(rows: &[Row], after: usize, cells: Vec<Rich>) -> Result<(usize, Vec<Rich>), String> {
    let own = rows[after].columns.len();
    if cells.len() == own {
        // The first row is often a header, whose looks a new row should not take.
        let is_header = after == 0 && rows.get(1).is_some_and(|it| it.columns == rows[0].columns);
        return Ok((after + usize::from(is_header), cells));
    }
    let width = rows.iter().map(|it| it.columns.len()).max();
    let filled: Vec<_> = (0..cells.len()).filter(|it| !cells[*it].is_empty()).collect();
    let fits = |at: &usize| {
        let columns = &rows[*at].columns;
        let is_wide =
            columns.last().is_some_and(|last| [width, Some(last + 1)].contains(&Some(cells.len())));
        columns.len() == cells.len() || is_wide && filled.iter().all(|it| columns.contains(it))
    };
    let model = (0..rows.len()).filter(fits).min_by_key(|it| it.abs_diff(after));
    let model = model.ok_or_else(|| format!("the row has {own} cells, not {}", cells.len()))?;
    let columns = &rows[model].columns;
    if columns.len() == cells.len() {
        return Ok((model, cells));
    }
    Ok((model, columns.iter().map(|it| cells[*it].clone()).collect()))
}
