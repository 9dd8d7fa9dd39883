//! Calls that a script staged, and that only a person can apply.
//!
//! A Rust host needs only [`Proposal::approve`] and [`Proposal::reject`]. The rest of this module
//! lets a package for another language approve with that language's tools: see [`Proposal::claim`].

mod approval;
mod edits;
mod queue;
mod rust_tool;

use std::time::SystemTime;

use sandcell_store::timestamp;

pub use approval::{Action, Binder, Claim, Source};
pub(crate) use approval::{Unapplied, is_same_value};
pub use queue::{Added, Queue};
pub use sandcell_store::{Ending, ProposalRecord};

use crate::documents::{Plan, Redline};
use crate::quoting::quoted;
use crate::{DocumentSet, Error, Outcome, Result, Store, Value};

/// A staged call, as it stood when it was read. Approving or rejecting it gives a newer reading.
#[derive(Debug, Clone)]
pub struct Proposal {
    /// It has no store while its run is being verified.
    store: Option<sandcell_store::Store>,
    record: ProposalRecord,
    /// The edits that a person has approved, unless those are all or none.
    approved_edits: Option<Vec<usize>>,
    /// The edits that approving it is to make, if the caller has named some.
    only: Option<Vec<usize>>,
    /// Its session's documents, which keep what this process knows of their histories.
    documents: DocumentSet,
}

impl Proposal {
    pub(crate) fn stored(store: &sandcell_store::Store, record: ProposalRecord) -> Result<Self> {
        let is_decided = record.schema == DocumentSet::FINGERPRINT && record.status != "pending";
        let approved_edits = if is_decided { store.chosen_edits(&record.id)? } else { None };
        let (store, documents) = (Some(store.clone()), DocumentSet::default());
        Ok(Self { store, record, approved_edits, only: None, documents })
    }

    /// Its whole id, which also serves a tool as an idempotency key.
    pub fn id(&self) -> &str {
        &self.record.id
    }

    /// The id of the run that staged it.
    pub fn run(&self) -> &str {
        &self.record.run
    }

    /// The host's name for the tool.
    pub fn tool(&self) -> &str {
        &self.record.tool
    }

    /// The dict of validated arguments, by name. These are what the tool gets.
    pub fn arguments(&self) -> Value {
        decoded(&self.record.arguments)
    }

    /// `pending`, `running`, `applied`, `failed`, `rejected` or `stale`; or `unknown` if the tool
    /// was cut short, and so may or may not have taken effect. One that is `approved` was
    /// approved in the page and waits its turn to run, or is a question that waits for its run.
    pub fn status(&self) -> &str {
        &self.record.status
    }

    /// What the tool returned, once it is `applied`.
    pub fn value(&self) -> Value {
        self.record.value.as_deref().map(decoded).unwrap_or_default()
    }

    /// Why it is `failed`, `stale` or `unknown`, or the reason for which it was `rejected`.
    pub fn error(&self) -> Option<&str> {
        self.record.error.as_deref()
    }

    /// All that the store holds of it, with its values still encoded.
    pub fn record(&self) -> &ProposalRecord {
        &self.record
    }

    /// Whether it edits documents, and so needs no tool.
    pub fn edits_documents(&self) -> bool {
        self.record.schema == DocumentSet::FINGERPRINT
    }

    /// Whether it is the question of a paused run. Approving it runs nothing until that is resumed.
    pub fn is_question(&self) -> bool {
        self.record.schema == sandcell_store::QUESTION
    }

    /// What it would change in each document, if it edits documents.
    pub fn redlines(&self) -> Option<Vec<Redline>> {
        Some(self.plans()?.into_iter().map(Redline::from).collect())
    }

    /// The [`redlines`](Self::redlines) as text that is safe to print.
    pub fn diff(&self) -> Option<String> {
        Some(self.redlines()?.iter().map(Redline::to_string).collect::<Vec<_>>().join("\n"))
    }

    /// Refuses it for good, unless it is no longer pending. `by` names the person, for the audit log.
    pub fn reject(&self, by: &str, reason: Option<&str>) -> Result<Self> {
        self.store_for_decision(by)?.reject(&[self.id()], by, reason)?;
        self.refreshed()
    }

    /// Settles an `unknown` proposal as `applied` or `failed`, once a person has found out which it
    /// was. Nothing runs. It is an error if the proposal is not `unknown`.
    pub fn resolve(&self, by: &str, applied: bool, note: Option<&str>) -> Result<Self> {
        let was_unknown = self.store_for_decision(by)?.resolve(self.id(), by, applied, note)?;
        let now = self.refreshed()?;
        if was_unknown {
            return Ok(now);
        }
        let (id, status) = (now.id(), now.status());
        Err(Error::Usage(format!(
            "the proposal {id} is {status}, and only one whose outcome is unknown can be resolved"
        )))
    }

    /// Takes back an approval that still waits its turn, so that the proposal is pending again.
    /// Returns whether that was in time.
    pub fn withdraw(&self, by: &str) -> Result<bool> {
        // A question's run may have read the answer already.
        let store = self.store_for_decision(by)?;
        Ok(!self.is_question() && store.reopen(self.id(), by, "the approval was withdrawn")?)
    }

    /// Reads it from its store again.
    pub fn refreshed(&self) -> Result<Self> {
        let Some(store) = &self.store else { return Ok(self.clone()) };
        let now = Self::stored(store, store.proposal(self.id())?)?;
        Ok(Self { documents: self.documents.clone(), ..now })
    }

    /// Checks that its run has been accepted and that `by` names somebody, without blocking.
    /// Approving and rejecting do so too.
    pub fn check_decision(&self, by: &str) -> Result<()> {
        self.store_for_decision(by).map(drop)
    }

    fn store_for_decision(&self, by: &str) -> Result<&sandcell_store::Store> {
        let why = "a proposal cannot be decided while its run is being verified; \
                   use the proposals of the result that run() returns";
        let store = self.store.as_ref().ok_or_else(|| Error::Usage(why.into()))?;
        check_person(by).map(|()| store)
    }

    fn plans(&self) -> Option<Vec<Plan>> {
        self.edits_documents().then(|| Plan::all_in(&self.arguments()))?
    }
}

impl Store {
    /// Rejects together those of these proposals that are pending, and gives their whole ids. If an
    /// id names none, nothing is rejected.
    pub fn reject(&self, ids: &[String], by: &str, reason: Option<&str>) -> Result<Vec<String>> {
        check_person(by)?;
        let named = self.0.proposals_named(ids)?;
        self.0.reject(&named.iter().map(|it| it.id.as_str()).collect::<Vec<_>>(), by, reason)
    }
}

impl Outcome {
    /// The calls that it staged for a person to approve. Empty if it failed.
    pub fn proposals(&self) -> Vec<Proposal> {
        let run = self.id.as_deref().unwrap_or_default();
        let staged = self.recorded.unwrap_or_else(|| timestamp(SystemTime::now()));
        let records =
            self.proposals.iter().map(|it| ProposalRecord::pending(it.clone(), run, staged));
        let proposal = |record| {
            let (store, documents) = (self.store.clone(), self.documents.clone());
            Proposal { store, record, approved_edits: None, only: None, documents }
        };
        records.map(proposal).collect()
    }
}

/// Refuses a blank name for the person who decides.
#[doc(hidden)]
pub fn check_person(by: &str) -> Result<()> {
    let why = || format!("by must name who decided, for the audit log, not {}", quoted(by));
    if by.trim().is_empty() { Err(Error::Usage(why())) } else { Ok(()) }
}

fn decoded(bytes: &[u8]) -> Value {
    Value::decode(bytes, u64::MAX).unwrap_or_default()
}
