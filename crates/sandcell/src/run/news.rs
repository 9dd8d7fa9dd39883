//! What a run has done that its store does not have yet.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use sandcell_store::{MAX_PAYLOAD, RunStart};

use super::calls::Stage;
use super::{CallId, Run};
use crate::{Call, Interval};

/// A shorter run is written only at its end, and so pays nothing for being watched.
const FIRST_NEWS: Duration = Duration::from_millis(300);
const BETWEEN_NEWS: Duration = Duration::from_millis(400);
/// The most calls in one piece of news, since the session's lock is held while they are copied.
const MAX_CALLS: usize = 5_000;
/// The most bytes of arguments and results that are written before the end of the run.
const MAX_PAYLOADS: usize = 4 << 20;

/// What is new in a run. Each call comes with its index.
#[derive(Debug)]
pub(crate) struct News {
    pub start: Arc<RunStart>,
    pub ended: Vec<(usize, Call)>,
    pub begun: Vec<(usize, Call)>,
    pub output: Option<[String; 2]>,
}

/// How much of a run has been given out as news.
#[derive(Debug, Default)]
pub(super) struct Told {
    /// When the last news was taken, from the start of the run.
    last: Option<Duration>,
    /// How many of the calls have been looked at.
    calls: usize,
    /// Those of them that had not begun.
    waiting: BTreeSet<usize>,
    /// The calls that the store has without their ends.
    open: BTreeSet<usize>,
    printed: usize,
    payloads: usize,
}

impl Run {
    /// The news, if it is time for some. The first is given even if it is empty.
    pub(crate) fn take_news(&mut self) -> Option<News> {
        let (now, last) = (self.elapsed(), self.told.last);
        if self.end.is_some() || now < last.map_or(FIRST_NEWS, |last| last + BETWEEN_NEWS) {
            return None;
        }
        self.told.last = Some(now);
        let mut news = self.take_endings()?;
        let unseen = self.told.calls..self.calls.len().min(self.told.calls + MAX_CALLS);
        self.told.calls = unseen.end;
        for index in std::mem::take(&mut self.told.waiting).into_iter().chain(unseen) {
            let has_room = news.ended.len() + news.begun.len() < MAX_CALLS;
            match self.calls.at(index) {
                _ if self.told.open.contains(&index) => {}
                (None, call) if has_room => news.ended.push((index, self.told.copy(call))),
                (Some(open), call)
                    if has_room && matches!(open.stage, Stage::Asking | Stage::Invoking) =>
                {
                    let approval = open.asked.map(|start| Interval::between(start, start));
                    news.begun.push((index, Call { approval, ..self.told.copy(call) }));
                    self.told.open.insert(index);
                }
                _ => _ = self.told.waiting.insert(index),
            }
        }
        let printed = self.output.iter().map(|stream| stream.total()).sum();
        if std::mem::replace(&mut self.told.printed, printed) != printed {
            // The store cuts what is longer, and the note of the gap needs room too.
            news.output = Some(self.output.each_ref().map(|it| it.so_far(MAX_PAYLOAD - 64)));
        }
        (last.is_none() || !news.is_empty()).then_some(news)
    }

    /// The news that must be written before this call runs: the ends of the calls that the store
    /// has as under way. Should the call bring the host down, they are then not `unknown`.
    pub(crate) fn take_news_before(&mut self, id: CallId) -> Option<News> {
        let news = self.take_endings()?;
        self.told.open.insert(self.calls.index(id));
        (!news.is_empty()).then_some(news)
    }

    fn take_endings(&mut self) -> Option<News> {
        let (start, mut ended) = (self.start.clone()?, Vec::new());
        for index in std::mem::take(&mut self.told.open) {
            match self.calls.at(index) {
                (None, call) => ended.push((index, self.told.copy(call))),
                _ => _ = self.told.open.insert(index),
            }
        }
        Some(News { start, ended, begun: Vec::new(), output: None })
    }
}

impl News {
    fn is_empty(&self) -> bool {
        self.ended.is_empty() && self.begun.is_empty() && self.output.is_none()
    }
}

impl Told {
    fn copy(&mut self, call: &Call) -> Call {
        let payloads = [call.encoded_arguments(), call.result.as_deref()].into_iter().flatten();
        self.payloads += payloads.map(<[u8]>::len).filter(|it| *it <= MAX_PAYLOAD).sum::<usize>();
        match self.payloads <= MAX_PAYLOADS {
            true => call.clone(),
            false => Call { arguments: None, result: None, ..call.clone() },
        }
    }
}
