//! What some of a plan's edits make of their document, as that is now.
//!
//! The document may have changed since they were staged. If our own approvals alone changed it, the
//! edits are carried over each of those in turn. Any other change makes them stale.

use std::path::Path;
use std::sync::Arc;

use sandcell_documents::{Plan as Checked, WordFile};
use sandcell_store::{Content, NewStep, Step, Store};

use super::document::{key_of, parse};
use super::files::read;
use super::history::History;
use super::pieces::{decode_edits, encode_edits};
use super::plan::Plan;
use crate::proposals::Unapplied::{self, Pending, Stale};
use crate::sources::sha256;

/// A plan, and those of its edits that are to be made.
#[derive(Debug)]
pub(crate) struct Update {
    pub(super) plan: Plan,
    chosen: Vec<usize>,
    pub(super) history: History,
}

/// The edited document.
#[derive(Debug)]
pub(crate) struct Edited {
    pub content: Arc<[u8]>,
    /// The hash of the file that it is to replace, if there is one.
    pub(super) replaces: Option<String>,
    pub(super) step: NewStep,
}

/// The version that is to be edited.
struct Base {
    content: Arc<[u8]>,
    sha256: String,
    /// The approvals that led to it from the version that the script read.
    way: Vec<Step>,
    replaces: Option<String>,
    /// For a document given as bytes, how many approvals it has had.
    follows: Option<usize>,
}

impl Update {
    pub(crate) fn new(plan: Plan, chosen: Vec<usize>, store: Option<&Store>) -> Self {
        let history = History::of(plan.key.clone().unwrap_or_else(|| key_of(&plan.save_as)), store);
        Self { plan, chosen, history }
    }

    pub(crate) fn name(&self) -> &str {
        &self.plan.name
    }

    /// Finds whether the document has changed so that [`make`](Self::make) would fail.
    pub(crate) fn check(&self) -> Result<(), Unapplied> {
        let base = self.base()?;
        if base.way.is_empty() { Ok(()) } else { self.edits_for(&base).map(drop) }
    }

    pub(crate) fn make(&self) -> Result<Edited, Unapplied> {
        let base = self.base()?;
        let (file, plan) = self.edits_for(&base)?;
        let content: Arc<[u8]> = super::signing::apply(&file, &plan, &self.plan.author)
            .map_err(|why| Stale(format!("{}: {why}", self.name())))?
            .into();
        let edits = encode_edits(&plan);
        let step = Step { old: base.sha256, new: sha256(&content), edits: sha256(&edits) };
        let mut contents =
            vec![(step.old.clone(), base.content), (step.edits.clone(), edits.into())];
        contents.extend(base.follows.map(|_| (step.new.clone(), content.clone())));
        let step =
            NewStep { document: self.history.key.clone(), step, follows: base.follows, contents };
        Ok(Edited { content, replaces: base.replaces, step })
    }

    fn base(&self) -> Result<Base, Unapplied> {
        let Plan { path, sha256: staged, save_as, replaces, key, .. } = &self.plan;
        let way_to = |now: &str| self.history.between(staged, now).map_err(Pending);
        if key.is_some() {
            let (sha256, count) = self.history.latest(staged).map_err(Pending)?;
            let (content, way) = (self.kept(&sha256)?, way_to(&sha256)?.ok_or(changed(path))?);
            return Ok(Base { content, sha256, way, replaces: None, follows: Some(count) });
        }
        let mut version = read_hashed(path)?.ok_or(gone(path))?;
        let mut now = Some(version.0.clone());
        if save_as != path {
            if version.0 != *staged {
                return Err(changed(path));
            }
            let saved = read_hashed(save_as)?;
            now = saved.as_ref().map(|it| it.0.clone());
            if now != *replaces {
                version = saved.ok_or(gone(save_as))?;
            }
        }
        let way = way_to(&version.0)?.filter(|way| now == *replaces || !way.is_empty());
        let (sha256, content) = version;
        Ok(Base {
            content,
            sha256,
            way: way.ok_or(changed(save_as))?,
            replaces: now,
            follows: None,
        })
    }

    /// The parsed base and the chosen edits to it, if they still do what the person was shown.
    fn edits_for(&self, base: &Base) -> Result<(Arc<WordFile>, Checked), Unapplied> {
        let version = |hash: &str| {
            let content = if hash == base.sha256 { base.content.clone() } else { self.kept(hash)? };
            match self.plan.pieces {
                Some(_) => parse(&content, hash),
                None => {
                    WordFile::open_as_released(&content).map(Arc::new).map_err(|it| it.to_string())
                }
            }
            .map_err(Stale)
        };
        let clash = |why: String| {
            let shown = self.plan.save_as.display();
            Stale(format!("{shown} has changed since the edits were staged: {why}"))
        };
        let mut file = version(&self.plan.sha256)?;
        let mut plan = self.plan.checked_again(&file, &self.chosen).map_err(Stale)?;
        for step in &base.way {
            let edits = decode_edits(&self.kept(&step.edits)?);
            let edits =
                edits.ok_or_else(|| clash("the edits approved since cannot be read".into()))?;
            let mut earlier = Checked::new(file.snapshot().clone());
            file = version(&step.new)?;
            let carried =
                earlier.add(&edits).and_then(|()| plan.carried_over(&earlier, file.snapshot()));
            plan = carried.map_err(|why| clash(why.to_string()))?;
        }
        Ok((file, plan))
    }

    fn kept(&self, hash: &str) -> Result<Arc<[u8]>, Unapplied> {
        self.history.content(hash).map_err(Pending)?.ok_or_else(|| {
            let shown = self.plan.save_as.display();
            Stale(format!(
                "{shown} has changed since the edits were staged, by an approval whose record was \
                 pruned or made with payloads=False"
            ))
        })
    }
}

/// A file's hash and content, or `None` if there is no such file.
fn read_hashed(path: &Path) -> Result<Option<Content>, Unapplied> {
    let unread = |why| Unapplied::pending(format!("cannot read {}: {why}", path.display()));
    Ok(read(path).map_err(unread)?.map(|content| (sha256(&content), content.into())))
}

fn changed(path: &Path) -> Unapplied {
    Stale(format!("{} has changed since the edits were staged", path.display()))
}

fn gone(path: &Path) -> Unapplied {
    Stale(format!("{} is gone", path.display()))
}
