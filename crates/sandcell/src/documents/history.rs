//! What our own approvals have made of a document.
//!
//! This tells a change of ours from anybody else's, and has the versions over which waiting edits are
//! carried. A store keeps it for every process. This process also remembers it while a document or
//! a proposal of its own is about, since sessions without a store have nothing else in common.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use sandcell_store::{Claimed, Content, NewStep, Step, Store};

use crate::Result;

/// Past this many bytes, the oldest contents that a process remembers of a document are dropped.
const MAX_REMEMBERED: usize = 64 << 20;
/// That many contents stay regardless: a step has the version before, its edits and its result.
const MIN_REMEMBERED: usize = 3;

#[derive(Clone)]
pub(super) struct History {
    /// What the document is filed under.
    pub key: String,
    pub store: Option<Store>,
    memory: Arc<Mutex<Memory>>,
}

#[derive(Default)]
struct Memory {
    steps: Vec<Step>,
    contents: VecDeque<Content>,
}

impl Memory {
    fn keep(&mut self, content: Content) {
        self.contents.retain(|it| it.0 != content.0);
        self.contents.push_back(content);
        let mut size: usize = self.contents.iter().map(|it| it.1.len()).sum();
        while size > MAX_REMEMBERED && self.contents.len() > MIN_REMEMBERED {
            size -= self.contents.pop_front().map_or(0, |it| it.1.len());
        }
    }
}

impl History {
    pub(super) fn of(key: String, store: Option<&Store>) -> Self {
        type Memories = HashMap<String, Weak<Mutex<Memory>>>;
        static MEMORIES: Mutex<Option<Memories>> = Mutex::new(None);
        // A fork may have copied the lock while it was held. Knowing nothing only makes edits stale.
        let memory = MEMORIES.try_lock_for(Duration::from_secs(1)).map(|mut all| {
            let all = all.get_or_insert_default();
            all.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
                let memory = Arc::default();
                if all.len() == all.capacity() {
                    all.retain(|_, it| it.strong_count() > 0);
                }
                all.insert(key.clone(), Arc::downgrade(&memory));
                memory
            })
        });
        let store = store.filter(|it| it.is_shared()).cloned();
        Self { key, store, memory: memory.unwrap_or_default() }
    }

    /// The hash of what has become of the bytes with the hash `start`, and the count of all steps.
    pub(super) fn latest(&self, start: &str) -> Result<(String, usize)> {
        let steps = match &self.store {
            Some(store) => store.steps(&self.key)?,
            None => self.memory.lock().steps.clone(),
        };
        let latest = steps.iter().fold(start, |now, it| if it.old == now { &it.new } else { now });
        Ok((latest.into(), steps.len()))
    }

    /// The steps from one version to another, if approvals alone led there.
    pub(super) fn between(&self, from: &str, to: &str) -> Result<Option<Vec<Step>>> {
        if from == to {
            return Ok(Some(Vec::new()));
        }
        // Going backwards passes over steps whose result was never saved, or was undone since.
        let way = |steps: &[Step]| {
            let (mut way, mut at) = (VecDeque::new(), to);
            for step in steps.iter().rev() {
                if step.new == at && at != from {
                    at = &step.old;
                    way.push_front(step.clone());
                }
            }
            (at == from).then(|| way.into())
        };
        let stored = self.store.as_ref().map(|store| store.steps(&self.key)).transpose()?;
        Ok(stored.and_then(|steps| way(&steps)).or_else(|| way(&self.memory.lock().steps)))
    }

    /// The version or the edits with this hash, if they are still kept.
    pub(super) fn content(&self, sha256: &str) -> Result<Option<Arc<[u8]>>> {
        let remembered = self.memory.lock().contents.iter().find(|it| it.0 == sha256).cloned();
        Ok(match (remembered, &self.store) {
            (Some((_, content)), _) => Some(content),
            (None, Some(store)) => store.document_content(sha256)?.map(Into::into),
            (None, None) => None,
        })
    }

    pub(super) fn remember(&self, content: Content) {
        self.memory.lock().keep(content);
    }

    /// Remembers each step in its history if `claim`, which records them in a store, is won.
    pub(super) fn advance(
        histories: &[Self],
        steps: &mut [NewStep],
        claim: impl FnOnce(&[NewStep]) -> Result<Claimed>,
    ) -> Result<Claimed> {
        // Two approvals must take the locks in the same order.
        let mut order: Vec<_> = histories.iter().enumerate().collect();
        order.sort_by_key(|(_, history)| &history.key);
        let mut held: Vec<(usize, MutexGuard<'_, Memory>)> = Vec::new();
        for (index, history) in order {
            let memory = history.memory.lock();
            if history.store.is_none()
                && steps[index].follows.take().is_some_and(|it| it != memory.steps.len())
            {
                return Ok(Claimed::Outdated);
            }
            held.push((index, memory));
        }
        let claimed = claim(steps)?;
        if matches!(claimed, Claimed::Won(_)) {
            for (index, mut memory) in held {
                let NewStep { step, follows, contents, .. } = &steps[index];
                // Bytes that a store has are a document of that store alone.
                if follows.is_none() {
                    memory.steps.push(step.clone());
                    contents.iter().for_each(|it| memory.keep(it.clone()));
                }
            }
        }
        Ok(claimed)
    }
}

impl fmt::Debug for History {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("History").field(&self.key).finish()
    }
}
