//! The edits of a proposal that changes documents: choosing some, previewing them, and claiming them.

use std::collections::{BTreeMap, BTreeSet};

use sandcell_store::{Claimed, Store};

use super::{Proposal, Unapplied};
use crate::documents::{Edit, PendingSave, Plan, Redline, Update};
use crate::tools::python::counted;
use crate::{Error, Result, Value};

impl Proposal {
    /// Its edits to documents, one by one. A staged call has none.
    pub fn edits(&self) -> Vec<Edit> {
        let is_approved = !matches!(self.status(), "pending" | "rejected" | "stale");
        let mut edits = Edit::all_of(self.plans().unwrap_or_default());
        for edit in &mut edits {
            let is_chosen = |only: &Vec<_>| only.binary_search(&edit.index).is_ok();
            edit.is_approved = is_approved && self.approved_edits.as_ref().is_none_or(is_chosen);
        }
        edits
    }

    /// The same proposal, but [`approve`](Self::approve) and [`preview`](Self::preview) then make
    /// only the [`edits`](Self::edits) with these indexes.
    pub fn only(&self, indexes: &[usize]) -> Result<Self> {
        let (id, edits) = (self.id(), self.edits());
        let why = if !self.edits_documents() {
            format!("the proposal {id} is a call, and only edits to documents can be chosen from")
        } else if indexes.is_empty() {
            "no edit is named; to have none of them, reject the proposal".into()
        } else if let Some(index) = indexes.iter().find(|index| **index >= edits.len()) {
            let count = counted(edits.len(), "edit");
            format!("the proposal {id} has {count}, numbered from 0, and so no edit {index}")
        } else {
            let chosen = indexes.iter().copied().collect::<BTreeSet<_>>().into_iter();
            return Ok(Self { only: Some(chosen.collect()), ..self.clone() });
        };
        Err(Error::Usage(why))
    }

    /// The bytes of each document as approving would now leave it, by its name in scripts. Nothing
    /// is written. Once it is applied, these are the new bytes of documents that were given as bytes.
    pub fn preview(&self) -> Result<BTreeMap<String, Vec<u8>>> {
        let (id, now) = (self.id(), self.refreshed()?);
        let refusal = |why: &str| Error::Usage(format!("the proposal {id} has no preview: {why}"));
        if !self.edits_documents() {
            return Err(refusal("it is a call, and edits no document"));
        }
        if !matches!(now.status(), "pending" | "approved") {
            let saved = now.new_bytes().filter(|it| !it.is_empty() && self.only.is_none());
            return saved.ok_or_else(|| refusal(&format!("it is {}", now.status())));
        }
        let make = |it: &Update| Ok((it.name().to_owned(), it.make()?.content.to_vec()));
        let updates = now.updates(self.only.as_deref().or(now.queued_edits()));
        let made = updates.and_then(|all| all.iter().map(make).collect());
        made.map_err(|why| refusal(&why.into_reason()))
    }

    /// Says which document has changed so that the edits no longer apply, if any has.
    pub fn changed_document(&self) -> Option<String> {
        self.edits_documents().then_some(())?;
        let updates = self.updates(self.only.as_deref().or(self.queued_edits()));
        let checked = updates.and_then(|all| all.iter().try_for_each(Update::check));
        checked.err().map(Unapplied::into_reason)
    }

    /// Like [`diff`](Self::diff), but edit by edit, each under the number that names it.
    pub fn numbered_diff(&self) -> Option<String> {
        Some(Redline::numbered(&self.redlines()?, &self.edits()))
    }

    /// Such as "only edits 0, 2-4 of 7", if a person has approved only some.
    pub fn choice(&self) -> Option<String> {
        let only = self.approved_edits.as_deref().filter(|_| self.status() != "pending")?;
        Some(self.describe(only))
    }

    pub(super) fn describe(&self, only: &[usize]) -> String {
        let span = |run: &[usize]| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        };
        let spans: Vec<_> = only.chunk_by(|a, b| a + 1 == *b).map(span).collect();
        let noun = if only.len() == 1 { "edit" } else { "edits" };
        format!("only {noun} {} of {}", spans.join(", "), self.edits().len())
    }

    /// The edits that [`only`](Self::only) named, unless those are all that it has.
    pub(super) fn some_edits(&self) -> Option<&[usize]> {
        self.only.as_deref().filter(|only| only.len() < self.edits().len())
    }

    /// The edits of an approval that waits its turn, unless it is of them all.
    pub(super) fn queued_edits(&self) -> Option<&[usize]> {
        self.approved_edits.as_deref().filter(|_| self.status() == "approved")
    }

    /// Makes the edits and claims the proposal. With no `by`, it has been `approved` already.
    pub(super) fn claim_edits(
        &self,
        store: &Store,
        (by, only): (Option<&str>, Option<&[usize]>),
        keep_waiting: &mut dyn FnMut() -> bool,
    ) -> Result<(Claimed, PendingSave), Unapplied> {
        let mut save = PendingSave::prepare(self.updates(only)?, keep_waiting)?;
        let reason = only.map(|only| self.describe(only));
        let claimed =
            save.record(|steps| store.claim_edits(self.id(), by, (only, reason.as_deref()), steps));
        Ok((claimed.map_err(Unapplied::Pending)?, save))
    }

    /// What is to be done to each document that has any of these edits.
    fn updates(&self, only: Option<&[usize]>) -> Result<Vec<Update>, Unapplied> {
        let plans = self.plans().filter(|_| only != Some(&[]));
        let plans = plans.ok_or(Unapplied::Stale("its edits cannot be read".into()))?;
        let mut next = 0;
        let update = |plan: Plan| {
            let (first, end) = (next, next + plan.pieces.as_ref().map_or(1, Vec::len));
            next = end;
            let ours = |only: &[usize]| -> Vec<_> {
                only.iter().filter(|it| (first..end).contains(it)).map(|it| it - first).collect()
            };
            let chosen = only.map_or_else(|| (0..end - first).collect(), ours);
            let store = self.store.as_ref().or(self.documents.store());
            (!chosen.is_empty()).then(|| Update::new(plan, chosen, store))
        };
        Ok(plans.into_iter().filter_map(update).collect())
    }

    fn new_bytes(&self) -> Option<BTreeMap<String, Vec<u8>>> {
        let value = self.value();
        let saved = |plan: Plan| match value.get(&plan.name) {
            Some(Value::Bytes(content)) if plan.key.is_some() => Some((plan.name, content.clone())),
            _ => None,
        };
        Some(self.plans()?.into_iter().filter_map(saved).collect())
    }
}
