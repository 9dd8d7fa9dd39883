//! The order in which a proposal is approved. Every language goes through it.
//!
//! 1. The proposal must still be pending or `approved`, and its tool must be present.
//! 2. The tool's fingerprint must be the one that was staged.
//! 3. Binding the arguments again must give exactly what the person saw.
//! 4. The proposal is claimed on disk, which only one caller in any process can do.
//! 5. Only then does the caller get the call to make, and a [`Claim`] with which to record its end.
//!
//! If step 2 or 3 fails, the proposal becomes `stale`. For documents, those two steps are instead
//! the checks of [`PendingSave`], which keeps the folders locked until the files are written. One
//! that was `approved` earlier becomes pending again instead, since nobody is there to be told.

use sandcell_protocol::{Reader, Token, Writer, measure};
use sandcell_store::Claimed;

use super::{Ending, Proposal};
use crate::documents::PendingSave;
use crate::quoting::quoted;
use crate::{Error, Result};

/// The audit log's name for what no person decided.
const SANDCELL: &str = "sandcell";

/// A tool of the host, as approval needs it.
pub trait Binder {
    /// The tool with its arguments, ready to be called.
    type Call;

    /// A text that changes whenever the tool's parameters do.
    fn fingerprint(&self) -> Result<String>;

    /// Validates arguments without calling the tool. It gives the encoded dict that a person would
    /// be shown for them, and the call; or `None` if they do not fit. An error ends the approval,
    /// and leaves the proposal pending.
    fn bind(&self, source: Source<'_>) -> Result<Option<(Vec<u8>, Self::Call)>>;
}

/// Encoded arguments for [`Binder::bind`].
#[derive(Debug, Clone, Copy)]
pub enum Source<'a> {
    /// The dict, by name, that the person saw.
    Shown(&'a [u8]),
    /// The `(args, kwargs)` that the script sent.
    Sent(&'a [u8]),
}

/// What the holder of a [`Claim`] is to do, once.
#[derive(Debug)]
pub enum Action<Call> {
    /// Call the tool.
    Call(Call),
    /// Save the documents.
    Save(PendingSave),
}

/// The sole right to apply a proposal. If it is dropped unfinished, the proposal reads `unknown`.
#[derive(Debug)]
#[must_use]
pub struct Claim {
    claim: sandcell_store::Claim,
    id: String,
    tool: String,
}

/// Why an approval ends before the proposal is claimed.
#[derive(Debug)]
pub(crate) enum Unapplied {
    /// What the person saw can no longer be done, for this reason.
    Stale(String),
    /// The fault may pass, or another user may not meet it.
    Pending(Error),
}

impl Unapplied {
    pub(crate) fn pending(why: String) -> Self {
        Self::Pending(Error::Usage(format!("{why}; the proposal is still pending")))
    }

    pub(crate) fn into_reason(self) -> String {
        match self {
            Self::Stale(why) => why,
            Self::Pending(error) => error.to_string(),
        }
    }
}

pub(super) fn changed_parameters(tool: &str) -> String {
    format!("the parameters of {tool} have changed since it was staged")
}

impl Proposal {
    /// Makes every check of an approval, and claims the proposal. `None` means that there is nothing
    /// to do, because it was no longer pending or has now become `stale`, or because it is a question,
    /// whose call only its own run can make.
    ///
    /// `tool` is the host's tool of that name, if it has one. `keep_waiting` is asked now and then
    /// while another approval has a document's folder locked. With no `by`, only a proposal that a
    /// person has already `approved` is claimed.
    pub fn claim<Tool: Binder>(
        &self,
        by: Option<&str>,
        tool: Option<&Tool>,
        keep_waiting: &mut dyn FnMut() -> bool,
    ) -> Result<Option<(Claim, Action<Tool::Call>)>> {
        let (store, id) = (self.store_for_decision(by.unwrap_or(SANDCELL))?, self.id());
        if self.is_question() {
            return by.map_or(Ok(None), |by| store.grant(&[id], by, None).map(|_| None));
        }
        let (by, unapplied) = loop {
            let current = self.refreshed()?;
            let (by, only) = match (current.status(), by) {
                ("pending", Some(_)) => (by, self.some_edits()),
                ("approved", _) => (None, current.queued_edits()),
                _ => return Ok(None),
            };
            if self.only.is_some() && only != self.some_edits() {
                let why = "has been approved with other edits; withdraw that approval in the page";
                return Err(Error::Usage(format!("the proposal {id} {why}")));
            }
            let attempt = if self.edits_documents() {
                let claimed = current.claim_edits(store, (by, only), keep_waiting);
                claimed.map(|(claimed, save)| (claimed, Action::Save(save)))
            } else {
                match current.bound(tool) {
                    Ok(call) => Ok((
                        store.claim(id, by)?.map_or(Claimed::Lost, Claimed::Won),
                        Action::Call(call),
                    )),
                    Err(unapplied) => Err(unapplied),
                }
            };
            match attempt {
                Ok((Claimed::Won(claim), action)) => {
                    let claim = Claim { claim, id: id.into(), tool: self.tool().into() };
                    return Ok(Some((claim, action)));
                }
                Ok((Claimed::Lost, _)) => return Ok(None),
                // Each further turn follows another approval's success, so this ends.
                Ok((Claimed::Outdated, _)) => {}
                Err(unapplied) => break (by, unapplied),
            }
        };
        match unapplied {
            Unapplied::Pending(Error::Interrupted) => Err(Error::Interrupted),
            unapplied if by.is_none() => {
                store.reopen(id, SANDCELL, &unapplied.into_reason()).map(|_| None)
            }
            Unapplied::Stale(why) => {
                let why = format!("{why}; have it staged again");
                store.mark_stale(id, by.unwrap_or(SANDCELL), &why).map(|()| None)
            }
            Unapplied::Pending(error) => Err(error),
        }
    }

    fn bound<Tool: Binder>(&self, tool: Option<&Tool>) -> Result<Tool::Call, Unapplied> {
        let (record, name) = (&self.record, self.tool());
        let tool = tool.ok_or_else(|| {
            Error::Usage(format!(
                "the proposal {} needs the tool {}, and is still pending; pass it in \
                 store.approve(id, by=..., tools=[...]), or in the file given as --tools",
                record.id,
                quoted(name)
            ))
        });
        let tool = tool.map_err(Unapplied::Pending)?;
        if tool.fingerprint().map_err(Unapplied::Pending)? != record.schema {
            return Err(Unapplied::Stale(changed_parameters(name)));
        }
        // A validator may refuse its own output, or change it a second time. What the script sent
        // can then still lead to what the person saw.
        for source in [Source::Shown(&record.arguments), Source::Sent(&record.sent)] {
            if let Some((shown, call)) = tool.bind(source).map_err(Unapplied::Pending)?
                && is_same_value(&shown, &record.arguments)
            {
                return Ok(call);
            }
        }
        let why =
            format!("validating the arguments of {name} no longer gives those that were staged");
        Err(Unapplied::Stale(why))
    }
}

impl Claim {
    /// Records how the action ended. If that fails, the error says what has happened regardless.
    pub fn finish(self, ending: Ending<'_>) -> Result<()> {
        let Self { claim, id, tool } = self;
        claim.finish(ending).map_err(|failure| {
            let how = match ending {
                Ending::Applied(_) => "returned".into(),
                Ending::Failed(error) => format!("raised {error}"),
                Ending::Unknown(_) => "was cut short".into(),
            };
            let so = format!("the proposal {id} will read 'unknown'");
            Error::Store(format!("{tool} ran and {how}, but {so}: {failure}"))
        })
    }
}

/// Compares two encoded values exactly, apart from the order within sets. Unlike Python's `==`, this
/// tells `1` from `True`, finds NaN equal to itself, and works on tables.
pub(crate) fn is_same_value(one: &[u8], other: &[u8]) -> bool {
    // Measuring bounds the depth of the recursion.
    let sorted = |bytes: &[u8]| {
        measure(bytes, u64::MAX).ok().and_then(|_| sort_sets(&mut Reader::new(bytes)))
    };
    one == other || sorted(one).is_some_and(|one| Some(one) == sorted(other))
}

/// The next value, encoded again with the items of each set in order.
fn sort_sets(reader: &mut Reader<'_>) -> Option<Vec<u8>> {
    let (token, mut head) = (reader.take().ok()?, Writer::new(u64::MAX));
    head.put(token).ok()?;
    let mut items = (0..token.children()).map(|_| sort_sets(reader)).collect::<Option<Vec<_>>>()?;
    if matches!(token, Token::Set(_) | Token::FrozenSet(_)) {
        items.sort_unstable();
    }
    Some([head.finish(), items.concat()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Value;

    #[test]
    fn values_are_the_same_only_if_they_differ_in_nothing_but_the_order_of_sets() {
        let same = |one: Value, other: Value| {
            let encoded = |it| Value::from_iter([("x", it)]).encode(u64::MAX).expect("a value");
            is_same_value(&encoded(one), &encoded(other))
        };
        let items = |numbers: [i64; 2]| numbers.map(Value::Int).to_vec();
        assert!(same(Value::Set(items([1, 2])), Value::Set(items([2, 1]))));
        assert!(same(f64::NAN.into(), f64::NAN.into()));
        assert!(!same(Value::Set(items([1, 2])), Value::Set(items([1, 3]))));
        assert!(!same(Value::List(items([1, 2])), Value::List(items([2, 1]))));
        assert!(!same(Value::List(items([1, 2])), Value::Tuple(items([1, 2]))));
        assert!(!same(1.into(), true.into()));
    }
}
