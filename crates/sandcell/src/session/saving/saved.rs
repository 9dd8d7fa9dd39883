//! What a session can go back to if it loses its cell, and what the model is told when it does.

use std::sync::Arc;

use sandcell_protocol::Skipped;

use crate::snapshot::{Chunks, Content};
use crate::tools::python::counted;
use crate::{Outcome, State};

const SCRIPTS_NAMED: usize = 10;
const VARIABLES_NAMED: usize = 20;

/// A cell's variables at one moment.
#[derive(Debug, Clone, Default)]
pub(crate) struct Variables {
    pub parts: Vec<Content>,
    pub skipped: Vec<Skipped>,
    pub chunks: Chunks,
}

#[derive(Debug, Default)]
pub(crate) struct Saved {
    /// `None` if the session has never needed to keep any, and then nothing below is kept either.
    pub variables: Option<Arc<Variables>>,
    /// The position of the last run that `variables` accounts for, and that of the latest run.
    pub saved_run: i64,
    pub last_run: i64,
    /// The start of the script that is running.
    running: Option<String>,
    /// How many scripts have changed the cell since `variables`, and the start of the first few.
    later: usize,
    later_scripts: Vec<String>,
    /// The names that the model has been told did not come back from `variables`.
    told: Vec<String>,
    /// What was lost when the session last went back to `variables`.
    pub loss: Option<String>,
    /// The variables that a save did not get past.
    pub troublesome: Vec<String>,
}

impl Saved {
    /// Whether a fresh cell that loaded `variables` would be as the session's cell is, or as it was
    /// before the run that is under way.
    pub(crate) fn is_current(&self) -> bool {
        self.variables.is_some() && self.later == 0
    }

    /// Takes variables that are as the cell's are now.
    pub(crate) fn replace(&mut self, variables: Arc<Variables>) {
        (self.variables, self.saved_run, self.later) = (Some(variables), self.last_run, 0);
        self.later_scripts.clear();
        self.told.clear();
    }

    pub(crate) fn begin_run(&mut self, code: &str) {
        self.last_run += 1;
        self.running = self.variables.is_some().then(|| start_of(code));
    }

    pub(crate) fn end_run(&mut self, outcome: &mut Outcome) {
        let Some(script) = self.running.take() else { return };
        match outcome.own_state.unwrap_or(outcome.state) {
            State::RolledBack if self.later == 0 => self.saved_run = self.last_run,
            State::RolledBack => {}
            state => {
                self.note_later(1, [script]);
                if state == State::Lost {
                    self.go_back();
                    outcome.notes.extend(self.loss.clone());
                    outcome.went_back = true;
                }
            }
        }
    }

    /// Notes that `count` scripts came after `variables`, beginning with these.
    pub(crate) fn note_later(&mut self, count: usize, scripts: impl IntoIterator<Item = String>) {
        self.later += count;
        self.later_scripts.extend(scripts);
        self.later_scripts.truncate(SCRIPTS_NAMED);
    }

    /// Notes that the cell is gone. Returns whether the work of any script went with it.
    pub(crate) fn go_back(&mut self) -> bool {
        let later = std::mem::take(&mut self.later);
        if later > 0 {
            let scripts = self.later_scripts.drain(..).map(|script| format!("`{script}`"));
            self.loss = Some(format!(
                "The variables are as they were at the last save. It lacks the work of {}, though \
                 the calls that were made stay made: {}.",
                counted(later, "later script"),
                listed(scripts.collect(), later),
            ));
        }
        later > 0 || self.variables.is_none()
    }

    /// Drops the list of what `variables` lacks, so that a later turn does not tell of it again.
    pub(crate) fn forget_skipped(&mut self) {
        if let Some(variables) = self.variables.as_mut().filter(|it| !it.skipped.is_empty()) {
            Arc::make_mut(variables).skipped.clear();
        }
    }

    /// A note on the variables that a fresh cell lacks, unless the model knows of them all. Those
    /// that were `not_loaded` come on top of those that were not saved.
    pub(crate) fn tell_of_missing(&mut self, not_loaded: &[Skipped]) -> Option<String> {
        let all = self.variables.as_ref()?.skipped.iter().chain(not_loaded);
        let untold: Vec<_> = all.filter(|it| !self.told.contains(&it.name)).collect();
        self.told.extend(untold.iter().map(|it| it.name.clone()));
        let describe = |Skipped { name, why, line }: &Skipped| {
            let made = if line.is_empty() { String::new() } else { format!("; made by `{line}`") };
            one_line(&format!("`{name}` ({why}{made})"))
        };
        let named = untold.iter().take(VARIABLES_NAMED).map(|it| describe(it)).collect();
        let list = listed(named, untold.len());
        (!untold.is_empty()).then(|| {
            format!(
                "These variables did not come back, so make them again if you need them: {list}."
            )
        })
    }
}

/// Enough of a script for the model that wrote it to know it again.
pub(crate) fn start_of(code: &str) -> String {
    const LONGEST: usize = 120;
    let is_telling = |line: &&str| {
        !(line.is_empty() || ["import ", "from ", "#"].iter().any(|it| line.starts_with(it)))
    };
    let mut lines = code.lines().map(str::trim).take(200);
    let line = lines.clone().find(is_telling).or_else(|| lines.find(|line| !line.is_empty()));
    let line = line.unwrap_or_default();
    let start = one_line(&line.chars().take(LONGEST).collect::<String>());
    if start.len() < code.trim().len() { start + " …" } else { start }
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn listed(mut named: Vec<String>, count: usize) -> String {
    named.extend((count > named.len()).then(|| format!("and {} more", count - named.len())));
    named.join(", ")
}
