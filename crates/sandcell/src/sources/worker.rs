//! The thread that lists and hashes large sources for a pool, and lives only while it has jobs.

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use parking_lot::{Condvar, Mutex};
use sandcell_store::{LateSources, Manifest};

use super::Sources;
use super::listing::{Effort, Listing, Roots};

/// Jobs are done in order, so a run's lists are made before they are recorded.
#[derive(Debug)]
pub(super) enum Job {
    List { roots: Roots, began: SystemTime, list: Arc<OnceLock<Manifest>> },
    Record(LateSources, [Option<Arc<OnceLock<Manifest>>>; 2]),
}

#[derive(Debug, Default)]
pub(super) struct Worker {
    /// `None` while there is no thread.
    jobs: Mutex<Option<Vec<Job>>>,
    has_ended: Condvar,
}

impl Worker {
    pub(super) fn flush(&self) {
        self.has_ended.wait_while(&mut self.jobs.lock(), |jobs| jobs.is_some());
    }

    /// All that is waiting. If nothing is, the thread must end.
    fn take(&self) -> Option<Vec<Job>> {
        let mut jobs = self.jobs.lock();
        if jobs.take_if(|jobs| jobs.is_empty()).is_some() {
            self.has_ended.notify_all();
        }
        jobs.as_mut().map(std::mem::take)
    }
}

/// If no thread is to be had, the job is dropped, and its run's record says that it is incomplete.
pub(super) fn submit(sources: &Arc<Sources>, job: Job) {
    let mut jobs = sources.worker.jobs.lock();
    if jobs.is_none() {
        let sources = sources.clone();
        let thread = std::thread::Builder::new().name("sandcell-sources".into());
        *jobs = thread.spawn(move || work(&sources)).is_ok().then(Vec::new);
    }
    if let Some(jobs) = &mut *jobs {
        jobs.push(job);
    }
}

fn work(sources: &Sources) {
    while let Some(batch) = sources.worker.take() {
        // Runs may come faster than a large mount can be listed, so those that wait share a listing.
        let mut taken: Vec<(Roots, Listing, OnceLock<Manifest>)> = Vec::new();
        for job in batch {
            match job {
                Job::List { roots, began, list } => {
                    let at =
                        taken.iter().position(|it| it.0.is_same(&roots)).unwrap_or_else(|| {
                            let listing = Listing::take(&roots, &sources.hashes, Effort::Full);
                            taken.push((roots, listing.unwrap_or_default(), OnceLock::new()));
                            taken.len() - 1
                        });
                    let (_, listing, unchanged) = &taken[at];
                    let make = || Manifest::of(&listing.as_of(began));
                    list.get_or_init(|| match listing.has_changed_since(began) {
                        true => make(),
                        false => unchanged.get_or_init(make).clone(),
                    });
                }
                // If this fails, the record goes on saying that it is incomplete.
                Job::Record(late, lists) => _ = late.record(&lists.map(|it| it?.get().cloned())),
            }
        }
    }
}
