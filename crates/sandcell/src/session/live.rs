//! Writes the progress of long runs to their stores, so that the page can show them as they go.
//!
//! One thread does this for all of a process's sessions. A session that goes from run to run stays
//! on its list, so a short run pays only for looking at a flag.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Weak};
use std::time::Duration;

use sandcell_store::{CallRecord, Progress};

use super::engine::Shared;
use super::state::Phase;
use super::{Engine, record};
use crate::Call;
use crate::background::Background;
use crate::run::{CallId, News};

const TICK: Duration = Duration::from_millis(100);

static WATCHER: Background<Weak<Shared>> = Background::new("sandcell-live", watch);

fn watch(newcomers: Receiver<Weak<Shared>>) {
    while let Ok(first) = newcomers.recv() {
        let mut sessions = vec![first];
        while !sessions.is_empty() {
            std::thread::sleep(TICK);
            sessions.extend(newcomers.try_iter());
            sessions.retain(|it| it.upgrade().is_some_and(|it| Engine(it).report_progress()));
        }
    }
}

impl Engine {
    /// Has the progress of the run that is starting recorded. The session's lock must be held.
    pub(super) fn watch_progress(&self) {
        if self.0.store.is_some() && !self.0.is_watched.load(Relaxed) {
            self.0.is_watched.store(WATCHER.send(Arc::downgrade(&self.0)), Relaxed);
        }
    }

    /// Returns whether the session still needs watching.
    fn report_progress(&self) -> bool {
        // One session that holds its lock must not keep the others waiting.
        let Some(mut state) = self.0.state.try_lock_for(TICK / 10) else { return true };
        let Phase::Running(_, run, _) = &mut state.phase else {
            self.0.is_watched.store(false, Relaxed);
            return false;
        };
        let news = run.take_news();
        drop(state);
        self.record_news(news);
        true
    }

    /// Records how earlier consequential calls ended, before another is made.
    pub(super) fn record_endings_before(&self, id: CallId) {
        self.record_news(self.with_run(|run| run.take_news_before(id)).flatten());
    }

    fn record_news(&self, news: Option<News>) {
        let (Some(store), Some(news)) = (&self.0.store, news) else { return };
        let progress = Progress {
            ended: records(&news.ended),
            begun: records(&news.begun),
            output: news.output.as_ref().map(|streams| streams.each_ref().map(String::as_str)),
        };
        // The end of the run writes all of this again, and it is there that a failure counts.
        _ = store.record_progress(&news.start, &progress);
    }
}

fn records(calls: &[(usize, Call)]) -> Vec<CallRecord<'_>> {
    calls.iter().map(|(index, call)| record::call_record(*index, call)).collect()
}
