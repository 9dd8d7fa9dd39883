//! How a run begins.

use std::sync::Arc;

use sandcell_protocol::{DEFAULT_MAX_CHARS, Order, Settings, ToCell};

use super::resume::Resumption;
use super::state::Phase;
use super::{Beginning, Engine, documents};
use crate::codetool::Samples;
use crate::run::journal::Journal;
use crate::run::{Context, Run};
use crate::tools::{ToolSpec, Toolbox};
use crate::{Error, Result};

/// The longest script, in bytes.
const MAX_CODE: usize = 16 << 20;

/// A script, and what goes with it into one run.
#[derive(Debug, Default)]
pub struct Job {
    /// The script.
    pub code: String,
    /// Empty, or an encoded dict of variables.
    pub inputs: Vec<u8>,
    /// Tools for this run alone.
    pub tools: Vec<ToolSpec>,
    /// Whether it is type-checked before it runs.
    pub type_check: bool,
    /// The agent's task that it belongs to, which is then recorded in the session's store too.
    pub task: Option<crate::Task>,
    /// Whether the driver gets a [`Step::Verify`](crate::engine::Step::Verify) if the script succeeds.
    pub verification: Verification,
    /// An answer for the user, which is released only with the run.
    pub reply: Option<String>,
    /// The name of a tool whose first result, if that is text, takes the place of `reply`.
    pub reply_tool: Option<String>,
}

/// Which successful runs a driver is asked to verify.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Verification {
    /// None.
    #[default]
    Never,
    /// All.
    Always,
    /// Those with files, proposals or a reply. The reply is shown too, since a model wrote it.
    IfReleasing,
}

impl Engine {
    /// The session's tools, with a run's on top.
    pub(super) fn toolbox(&self, for_run: Vec<ToolSpec>) -> Result<Arc<Toolbox>> {
        let beneath = self.0.context.tools.clone();
        if for_run.is_empty() {
            return Ok(beneath);
        }
        let tools = Toolbox::new(for_run, &self.0.policy, Some(beneath))?;
        documents::check_names(&self.0.spec.documents, &tools)?;
        Ok(Arc::new(tools))
    }

    /// Starts a run on a [prepared](Self::prepare) session. If its conversation
    /// [is paused](Self::is_paused), this cancels the paused run, and waits for the store to do so.
    pub fn start(&self, job: Job) -> Result<()> {
        self.begin_run(job, None)
    }

    pub(super) fn begin_run(&self, job: Job, resumption: Option<Resumption>) -> Result<()> {
        let Job { code, inputs, tools, type_check, task, verification, reply, reply_tool } = job;
        if code.len() > MAX_CODE {
            let fix = "pass data as an input or a mount instead";
            return Err(Error::Usage(format!("the script is longer than 16 MiB; {fix}")));
        }
        let (adds_tools, toolbox) = (!tools.is_empty(), self.toolbox(tools)?);
        let tools = if adds_tools { toolbox.signatures() } else { Vec::new() };
        let _turn = self.wait_for_turn(&mut || true)?;
        let has_tools = toolbox.callable().any(|(index, ..)| !toolbox.is_own(index));
        let check = type_check.then(|| toolbox.contracts_for(&code)).transpose()?;
        let shapes = self.0.shapes.get().filter(|_| has_tools);
        let samples = shapes.map(|shapes| Samples::new(shapes.clone(), toolbox.clone()));
        if resumption.is_none() {
            self.cancel_pause()?;
        }
        let may_pause = self.is_conversation()
            && (resumption.is_some() || self.0.context.has_approver && toolbox.any_asks());
        let is_verified = verification != Verification::Never;
        let kept = may_pause.then(|| (toolbox.clone(), reply.clone()));
        let mut run = Run::new(Context { tools: toolbox, ..self.0.context.clone() }, type_check);
        (run.reply, run.reply_tool, run.samples) = (reply, reply_tool, samples);
        if let Some(store) = &self.0.store {
            let task = task.inspect(|task| task.record_in(&store.clone().into()));
            let task = task.map(|task| task.id().to_owned());
            run.start = Some(self.run_start(&code, &inputs, run.began, task, has_tools));
        }
        let (began, mut journal_size, mut tape) =
            (run.began, code.len() + inputs.len(), Vec::new());
        let since = resumption.as_ref().map_or(began, |it| it.checked);
        if let Some(resumption) = resumption {
            (journal_size, tape) = resumption.apply_to(&mut run);
        }
        run.pausing.journal = may_pause.then(|| Journal::after(journal_size));

        let mut state = self.0.state.lock();
        if may_pause && !state.saved.is_current() {
            run.pausing.obstacle = Some("the variables from before it could not be saved".into());
        }
        let mut cell = state.take_cell()?;
        state.saved.begin_run(&code);
        let max_chars = self.0.spec.max_chars.filter(|most| *most != DEFAULT_MAX_CHARS);
        let settings = Settings {
            max_chars: max_chars.map(|most| most as u64),
            is_verified,
            has_uploads: !state.uploads.is_empty(),
            may_pause,
        };
        run.pausing.beginning =
            kept.map(|(tools, reply)| Beginning { tools, reply, settings, since });
        if settings != Settings::default() && !cell.cell.is_on_old_server() {
            run.send(&ToCell::Settings(settings), tape);
        }
        self.start_survey(&state, began);
        let recall = self.0.context.kept_value.advance(Some(run.token));
        let after_failure = cell.begin(run.deadline());
        let order = Order { run: run.token, code, tools, after_failure, check, recall };
        run.send(&ToCell::Run(order), inputs);
        cell.cell.flush(&mut run);
        state.phase = Phase::Running(cell, Box::new(run), verification);
        self.watch_progress();
        if self.is_conversation() {
            // While the cell is busy with the script, this delays nothing.
            self.start_saving_thread(&mut state.schedule);
        }
        Ok(())
    }
}
