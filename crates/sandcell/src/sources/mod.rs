//! What a recorded run could read, as the host sees it. Nothing here comes from the run's own cell.
//!
//! A thread lists and hashes the files while the script runs. If that is little work, the run's end
//! looks once more for what has changed meanwhile, and the list is recorded with the run. Otherwise
//! the pool's one worker takes over, and adds the list to the record when it is done.

mod environment;
mod hashes;
mod listing;
mod worker;

use std::sync::{Arc, LazyLock, OnceLock};
use std::thread::JoinHandle;
use std::time::SystemTime;

use sandcell_store::{Manifest, Provenance, SourceList, Store, Verifier};

use crate::{Pool, Result};
use environment::EnvironmentCache;
use hashes::HashCache;
pub(crate) use hashes::{Stamp, sha256};
use listing::Effort;
pub(crate) use listing::{Listing, Roots};
use worker::{Job, Worker};

/// What a pool keeps for its runs' sources.
#[derive(Debug, Default)]
pub(crate) struct Sources {
    hashes: HashCache,
    environment: EnvironmentCache,
    worker: Worker,
}

impl Sources {
    /// What is beneath `roots` now. It reads the files whose hashes it does not have.
    pub(crate) fn list(&self, roots: &[Roots; 2]) -> [Listing; 2] {
        roots.each_ref().map(|it| Listing::take(it, &self.hashes, Effort::Full).unwrap_or_default())
    }

    /// Waits until every recorded run has its lists.
    pub(crate) fn flush(&self) {
        self.worker.flush();
    }

    /// For a fake back end, whose one scripted cell must not be asked for its versions.
    #[cfg(test)]
    pub(crate) fn never_ask_for_versions(&self) {
        self.environment.never_ask();
    }
}

/// One run's look at its sources.
#[derive(Debug)]
pub(crate) struct Survey {
    pool: Pool,
    roots: Arc<[Roots; 2]>,
    began: SystemTime,
    /// `None` if there is nothing to list, or no thread was to be had.
    first_look: Option<JoinHandle<[Look; 2]>>,
    pub verifier: Option<Verifier>,
}

/// A list that is done, or the place where the worker will leave it.
#[derive(Debug)]
enum Look {
    Done(Listing),
    Later(Arc<OnceLock<Manifest>>),
}

impl Survey {
    /// Starts on the roots of the mounts, and on the session's own. It never waits.
    pub(crate) fn start(pool: &Pool, roots: [Roots; 2], began: SystemTime) -> Self {
        environment::refresh(pool);
        let roots = Arc::new(roots);
        let spawn = || {
            let (sources, roots) = (pool.sources().clone(), roots.clone());
            let thread = std::thread::Builder::new().name("sandcell-sources".into());
            thread.spawn(move || look(&sources, &roots, began)).ok()
        };
        let first_look = roots.iter().any(|it| !it.is_empty()).then(spawn).flatten();
        Self { pool: pool.clone(), roots, began, first_look, verifier: None }
    }

    /// Calls `record` with what is known of the run, and has the rest added to it later.
    pub(crate) fn finish<T>(
        self,
        store: &Store,
        run: &str,
        record: impl FnOnce(Provenance) -> Result<T>,
    ) -> Result<T> {
        static EMPTY: LazyLock<Manifest> = LazyLock::new(|| Manifest::of(&SourceList::default()));
        let (sources, began) = (self.pool.sources(), self.began);
        let looks = self.first_look.and_then(|thread| thread.join().ok());
        let looks = looks.unwrap_or_else(|| look(sources, &self.roots, began));
        let lists = [0, 1].map(|part| match (&looks[part], &self.roots[part]) {
            (_, roots) if roots.is_empty() => Some(EMPTY.clone()),
            (Look::Later(list), _) => list.get().cloned(),
            (Look::Done(first), roots) => {
                let again = Listing::take(roots, &sources.hashes, Effort::Quick);
                Some(Manifest::of(&first.until(began, again.as_ref())))
            }
        });
        let is_complete = lists.iter().all(Option::is_some);
        let late = (!is_complete).then(|| store.late_sources(run));
        let environment = sources.environment.get();
        let recorded = record(Provenance { lists, environment, verifier: self.verifier })?;
        if let Some(late) = late {
            let lists =
                looks.map(|look| if let Look::Later(list) = look { Some(list) } else { None });
            worker::submit(sources, Job::Record(late, lists));
        }
        Ok(recorded)
    }
}

fn look(sources: &Arc<Sources>, roots: &[Roots; 2], began: SystemTime) -> [Look; 2] {
    roots.each_ref().map(|roots| match Listing::take(roots, &sources.hashes, Effort::Quick) {
        Some(listing) => Look::Done(listing),
        None => {
            let list = Arc::<OnceLock<_>>::default();
            worker::submit(sources, Job::List { roots: roots.clone(), began, list: list.clone() });
            Look::Later(list)
        }
    })
}
