//! Approvals that are recorded at once and applied in turn, as the page needs.
//!
//! A person's answer must be on the disk even while an earlier tool hangs. So [`Queue::add`] only
//! makes proposals `approved`, and [`claim`](crate::Proposal::claim) later makes every check as usual.

use std::collections::HashMap;

use sandcell_store::ApprovalQueue;

use super::approval::changed_parameters;
use super::{Proposal, check_person};
use crate::quoting::quoted;
use crate::{DocumentSet, Error, Result, Store};

/// The approvals that this process is to apply, with the fingerprints of its tools by name.
#[derive(Debug)]
pub struct Queue {
    approvals: ApprovalQueue,
    store: Store,
    fingerprints: HashMap<String, String>,
}

/// What became of the proposals that a person approved together. Any others were not pending.
#[derive(Debug, Default)]
pub struct Added {
    /// Those that are now `approved`.
    pub approved: Vec<String>,
    /// Those that could not be applied as things are, and so stay pending, each with the reason.
    pub refused: Vec<(String, String)>,
}

impl Queue {
    /// An empty queue.
    pub fn new(store: &Store, fingerprints: HashMap<String, String>) -> Self {
        Self { approvals: store.0.approval_queue(), store: store.clone(), fingerprints }
    }

    /// Records that `by` approved these proposals. If an id names none, nothing is recorded.
    /// `only` may name some of the edits of a single proposal.
    pub fn add(
        &self,
        ids: &[String],
        by: &str,
        note: Option<&str>,
        only: Option<&[usize]>,
    ) -> Result<Added> {
        check_person(by)?;
        if let Some(only) = only {
            let [id] = ids else {
                return Err(Error::Usage("edits can be chosen from one proposal at a time".into()));
            };
            return self.add_some(&self.store.proposal(id)?.only(only)?, by, note);
        }
        let (proposals, mut fit, mut refused) =
            (self.store.0.proposals_named(ids)?, vec![], vec![]);
        for record in proposals.iter().filter(|it| it.status == "pending") {
            match self.obstacle(&record.id, &record.tool, &record.schema)? {
                Some(why) => refused.push((record.id.clone(), why)),
                None => fit.push(record.id.as_str()),
            }
        }
        Ok(Added { approved: self.approvals.add(&fit, by, note, None)?, refused })
    }

    fn add_some(&self, proposal: &Proposal, by: &str, note: Option<&str>) -> Result<Added> {
        let (id, only) = (proposal.id(), proposal.some_edits());
        let is_pending = proposal.status() == "pending";
        if let Some(why) = is_pending.then(|| proposal.changed_document()).flatten() {
            return Ok(Added { approved: Vec::new(), refused: vec![(id.into(), why)] });
        }
        let words =
            only.map(|only| proposal.describe(only)).into_iter().chain(note.map(Into::into));
        let reason = words.reduce(|choice, note| format!("{choice}; {note}"));
        Ok(Added {
            approved: self.approvals.add(&[id], by, reason.as_deref(), only)?,
            refused: Vec::new(),
        })
    }

    /// Takes over the approvals that an ended process left, and that this one has the tools for.
    pub fn adopt(&self) -> Result<Vec<String>> {
        self.approvals.adopt(|tool, schema| {
            let has_tool =
                schema != sandcell_store::QUESTION && self.fingerprints.contains_key(tool);
            schema == DocumentSet::FINGERPRINT || has_tool
        })
    }

    /// Why a proposal of this tool and fingerprint could not be applied now, if that is plain
    /// beforehand. It changes nothing, and runs none of the host's code.
    pub fn obstacle(&self, id: &str, tool: &str, schema: &str) -> Result<Option<String>> {
        if schema == sandcell_store::QUESTION {
            return Ok(None);
        }
        if schema == DocumentSet::FINGERPRINT {
            return Ok(self.store.proposal(id)?.changed_document());
        }
        Ok(match self.fingerprints.get(tool) {
            Some(fingerprint) => (fingerprint != schema).then(|| changed_parameters(tool)),
            None => Some(format!(
                "the page does not have the tool {}; give it in the file of --tools, or in tools=",
                quoted(tool)
            )),
        })
    }
}
