//! What each edit takes for itself, so that no two edits undo each other.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Use {
    /// It is an edit's target.
    Target,
    /// It is the part of a target that changes.
    Changed,
    /// A rejection removes it, or restores text there.
    Rejected,
    /// Paragraphs or rows are added beside the paragraph.
    Beside,
    /// The paragraph goes, together with its row or cell.
    WithRow,
    /// The paragraph is a half of one that was split, and is to be whole again.
    Rejoined,
    /// The paragraph goes.
    Gone,
    /// A new cross-reference names the paragraph.
    Cited,
    /// The index is that of a group of revisions, which is accepted or rejected.
    Accepting,
    Rejecting,
}

impl Use {
    /// The uses that may not overlap this one, each with what to say if one does.
    fn rivals(self) -> &'static [(Self, &'static str)] {
        const OVERLAP: &str = "it overlaps an earlier edit; make the two into one";
        const REJECTED: &str = "it overlaps a rejection; either reject their change, or edit it";
        const CITED: &str = "a new cross-reference would name a clause that goes";
        const BOTH: &str = "it would be both accepted and rejected";
        const SPLIT: &str = "it overlaps the rejection of a split in a paragraph; \
                             add paragraphs there once that is approved";
        match self {
            Self::Target => &[(Self::Target, OVERLAP)],
            Self::Changed => &[(Self::Changed, OVERLAP), (Self::Rejected, REJECTED)],
            Self::Rejected => &[(Self::Changed, REJECTED)],
            Self::Beside => &[(Self::WithRow, OVERLAP), (Self::Rejoined, SPLIT)],
            Self::Rejoined => &[(Self::Beside, SPLIT)],
            Self::WithRow => &[(Self::Beside, OVERLAP)],
            Self::Gone => &[(Self::Cited, CITED)],
            Self::Cited => &[(Self::Gone, CITED)],
            Self::Accepting => &[(Self::Rejecting, BOTH)],
            Self::Rejecting => &[(Self::Accepting, BOTH)],
        }
    }
}

/// A use, a paragraph's index, and a range of its text, which is shifted by one so that a claim on
/// the whole paragraph lies around it.
pub(super) type Claim = (Use, usize, usize, usize);

pub(super) fn whole(usage: Use, paragraph: usize) -> Claim {
    (usage, paragraph, 0, usize::MAX)
}

pub(super) fn part(usage: Use, paragraph: usize, range: &Range<usize>) -> Claim {
    (usage, paragraph, range.start + 1, range.end + 1)
}

/// Each claim with the first step that made it. Insertions at one point share a claim.
#[derive(Debug, Default)]
pub(super) struct Claims(BTreeMap<Claim, usize>);

impl Claims {
    pub(super) fn overlaps(&self, (usage, paragraph, start, end): Claim) -> bool {
        let earlier = self.0.range((usage, paragraph, 0, 0)..(usage, paragraph, end, 0)).rev();
        // Only rejections lie inside each other, so of any other use the nearest decides.
        let most = if usage == Use::Rejected { usize::MAX } else { 1 };
        earlier.take(most).any(|(other, _)| start < other.3)
    }

    pub(super) fn check(&self, claims: &[Claim]) -> Result<(), String> {
        for &(usage, paragraph, start, end) in claims {
            let is_taken = |it: &&(Use, _)| self.overlaps((it.0, paragraph, start, end));
            if let Some((_, why)) = usage.rivals().iter().find(is_taken) {
                return Err((*why).into());
            }
        }
        Ok(())
    }

    pub(super) fn add(&mut self, claims: &[Claim], step: usize) {
        for claim in claims {
            self.0.entry(*claim).or_insert(step);
        }
    }

    /// Gives up those of `claims` that no step before `first` has made.
    pub(super) fn withdraw(&mut self, claims: &[Claim], first: usize) {
        for claim in claims {
            if self.0.get(claim).is_some_and(|step| *step >= first) {
                self.0.remove(claim);
            }
        }
    }
}
