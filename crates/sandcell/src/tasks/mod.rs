//! An agent's task: the runs, model calls and milestones that serve one request.

mod writer;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use sandcell_store::{Milestone, ModelCallRecord, TaskRecord, timestamp};

use crate::quoting::quoted;
use crate::{Error, Result, Store};
use writer::Log;

/// How long the end of a task waits for a store that another process has locked.
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);

/// Groups the runs, model calls and milestones of one request. Clones are the same task.
///
/// It is recorded in the store of each session that runs something in it, and in those given to
/// [`record_in`](Self::record_in). A background thread does the writing, so that an agent neither
/// waits for a disk nor fails with one.
#[derive(Debug, Clone)]
pub struct Task {
    id: String,
    name: String,
    on_store_error: fn(&str),
    state: Arc<Mutex<State>>,
}

#[derive(Debug)]
struct State {
    timer: Timer,
    /// All that has happened, for a store that joins late.
    record: TaskRecord,
    logs: Vec<Arc<Log>>,
}

impl Task {
    /// A task that has not started yet.
    pub fn new(name: &str) -> Result<Self> {
        let (id, name) = (sandcell_store::new_id(), checked_name("a task", name)?);
        let record = TaskRecord { id: id.clone(), name: name.clone(), ..TaskRecord::default() };
        let state = State { timer: Timer::new("a task"), record, logs: Vec::new() };
        Ok(Self { id, name, on_store_error: |_| {}, state: Arc::new(Mutex::new(state)) })
    }

    /// Has `warn` told of each write that fails. What was not written is tried again with the next.
    #[must_use]
    pub fn on_store_error(self, warn: fn(&str)) -> Self {
        Self { on_store_error: warn, ..self }
    }

    /// Its id in every store.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Records it in `store` too, with all that has happened so far. It does not block.
    pub fn record_in(&self, store: &Store) {
        let mut state = self.state();
        if state.logs.iter().all(|log| !log.is_in(&store.0)) {
            let log = Log::new(store.0.clone(), self.on_store_error);
            if state.timer.started.is_some() {
                log.append(state.record.clone());
            }
            state.logs.push(log);
        }
    }

    /// Starts its clock, which can be done only once.
    pub fn start(&self) -> Result<()> {
        let mut state = self.state();
        (state.record.started, state.record.status) = (state.timer.start()?, "running".into());
        state.save(None, None);
        Ok(())
    }

    /// Fails unless it has been started.
    pub fn check_started(&self) -> Result<()> {
        self.state().timer.read().map(drop)
    }

    /// Marks this moment on its timeline.
    pub fn milestone(&self, name: &str) -> Result<()> {
        self.check_started()?;
        let name = checked_name("a milestone", name)?;
        self.state()
            .save(None, Some(Milestone { name, time: timestamp(SystemTime::now()), run: None }));
        Ok(())
    }

    /// A request to a model, which has not started yet.
    pub fn model_call(&self, model: &str) -> Result<ModelCall> {
        self.check_started()?;
        let model = checked_name("a model", model)?;
        let (task, timer) = (self.clone(), Timer::new("a model call"));
        Ok(ModelCall { model, input_tokens: None, output_tokens: None, task, timer })
    }

    /// Ends it, as `failed` if the class of an error is given. Before the process exits, call
    /// [`flush`](Self::flush), or its stores may show it as `unknown`.
    pub fn finish(&self, error_class: Option<&str>) -> Result<()> {
        let mut state = self.state();
        state.record.duration = Some(state.timer.read()?.1);
        state.record.status = if error_class.is_some() { "failed" } else { "finished" }.into();
        state.record.error_class = error_class.map(Into::into);
        state.save(None, None);
        Ok(())
    }

    /// Whether it is recorded in any store.
    pub fn is_recorded(&self) -> bool {
        !self.state().logs.is_empty()
    }

    /// Waits until it has been written to its stores, for five seconds at most.
    pub fn flush(&self) {
        if self.is_recorded() {
            writer::flush(WRITE_TIMEOUT);
        }
    }

    /// Waits until every task of this process has been written, for a minute at most.
    pub fn flush_all() {
        writer::flush(Duration::from_secs(60));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// Adds what has just happened, and has each store updated.
    fn save(&mut self, call: Option<ModelCallRecord>, milestone: Option<Milestone>) {
        // The record's lists are swapped out, so that the stores get only the new entries.
        let calls = std::mem::replace(&mut self.record.model_calls, Vec::from_iter(call));
        let milestones = std::mem::replace(&mut self.record.milestones, Vec::from_iter(milestone));
        for log in &self.logs {
            log.append(self.record.clone());
        }
        put_first(&mut self.record, calls, milestones);
    }
}

/// Puts earlier entries in front of those that a record has.
fn put_first(record: &mut TaskRecord, calls: Vec<ModelCallRecord>, milestones: Vec<Milestone>) {
    let later = std::mem::replace(&mut record.model_calls, calls);
    record.model_calls.extend(later);
    let later = std::mem::replace(&mut record.milestones, milestones);
    record.milestones.extend(later);
}

/// One request to a model, made by [`Task::model_call`]. Set its fields before it finishes.
#[derive(Debug, Clone)]
pub struct ModelCall {
    /// The model's name.
    pub model: String,
    /// The tokens that were sent, if the provider says.
    pub input_tokens: Option<i64>,
    /// The tokens that came back, if the provider says.
    pub output_tokens: Option<i64>,
    task: Task,
    timer: Timer,
}

impl ModelCall {
    /// Starts its clock, which can be done only once.
    pub fn start(&mut self) -> Result<()> {
        self.timer.start().map(drop)
    }

    /// Adds it to its task, with the error that ended it as `Name: message`, if one did.
    pub fn finish(self, error: Option<&str>) -> Result<()> {
        let Self { model, input_tokens, output_tokens, task, timer } = self;
        let ((started, duration), error) = (timer.read()?, error.map(Into::into));
        let call = ModelCallRecord { model, started, duration, input_tokens, output_tokens, error };
        task.state().save(Some(call), None);
        Ok(())
    }
}

/// Measures in microseconds. A duration ignores the wall clock, since that can be set back.
#[derive(Debug, Clone)]
struct Timer {
    what: &'static str,
    started: Option<(i64, Instant)>,
}

impl Timer {
    fn new(what: &'static str) -> Self {
        Self { what, started: None }
    }

    fn start(&mut self) -> Result<i64> {
        if self.started.is_some() {
            return Err(Error::Usage(format!(
                "{} can be entered only once; make another",
                self.what
            )));
        }
        Ok(self.started.insert((timestamp(SystemTime::now()), Instant::now())).0)
    }

    /// When it started, and how long ago that was.
    fn read(&self) -> Result<(i64, i64)> {
        let (time, instant) = self.started.ok_or_else(|| {
            Error::Usage(format!("{} starts with its block: `with Task(name) as task:`", self.what))
        })?;
        Ok((time, instant.elapsed().as_micros() as i64))
    }
}

fn checked_name(what: &str, name: &str) -> Result<String> {
    if name.trim().is_empty() {
        return Err(Error::Usage(format!("{what} needs a name, as text, not {}", quoted(name))));
    }
    Ok(name.into())
}
