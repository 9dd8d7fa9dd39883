//! Gets a session a living cell that has its variables, its files and its mounts as they are now.

use std::time::Duration;

use parking_lot::MutexGuard;
use sandcell_backend::files::Ledger;
use sandcell_backend::{CancelCheck, CellRequest, pool_closed};
use sandcell_protocol::Open;

use super::Engine;
use super::saving::Turn;
use super::state::{Loss, SessionCell, session_closed};
use super::uploads::old_server;
use crate::{Error, Result};

impl Engine {
    /// Gets the session ready for a run. Without `keep_waiting`, does so only if that takes no
    /// waiting, and returns whether it is ready.
    ///
    /// The first call takes the session's conversation, and may change its descriptor.
    pub fn prepare(&self, mut keep_waiting: Option<CancelCheck<'_>>) -> Result<bool> {
        let turn = match &mut keep_waiting {
            Some(keep_waiting) => self.wait_for_turn(keep_waiting)?,
            None => match self.0.pool.check_owner().map(|()| self.0.turn.try_lock())? {
                Some(turn) => turn,
                None => return Ok(false),
            },
        };
        self.0.state.lock().is_prepared = true;
        Ok(self.prepare_cell(&turn, again(&mut keep_waiting))?
            && self.save_before_run(&turn, keep_waiting)?)
    }

    pub(super) fn prepare_cell(
        &self,
        turn: &Turn<'_>,
        mut keep_waiting: Option<CancelCheck<'_>>,
    ) -> Result<bool> {
        if !self.take_origin(turn, again(&mut keep_waiting))? {
            return Ok(false);
        }
        if self.0.policy.mounts().is_empty() {
            return Ok(self.has_living_cell(&mut keep_waiting)? == Some(true)
                || self.open_cell(keep_waiting)?);
        }
        // Even a look at a mount may have to wait, as on a network's file system.
        let Some(keep_waiting) = keep_waiting else { return Ok(false) };
        // A cell that has only just been opened has the mounts as they are.
        while self.has_living_cell(&mut Some(&mut *keep_waiting))? == Some(true) {
            if self.update_mounts(keep_waiting)? {
                return Ok(true);
            }
        }
        self.open_cell(Some(keep_waiting))
    }

    /// Returns whether the cell is still alive.
    fn update_mounts(&self, keep_waiting: CancelCheck<'_>) -> Result<bool> {
        let Some(mut cell) = self.0.state.lock().idle()?.take() else { return Ok(false) };
        let is_wanted = &mut || keep_waiting() && !self.is_closed();
        let warnings = cell.update_mounts(self.0.policy.mounts(), is_wanted);
        let (is_alive, mut state) = (!cell.cell.is_dead(), self.0.state.lock());
        *state.idle()? = Some(cell);
        let warnings = warnings?;
        state.notes.extend(warnings.into_iter().filter(|_| is_alive));
        Ok(is_alive)
    }

    /// Whether the session has a cell that can run a script. It is `None` if that takes waiting to
    /// tell. After `Some(false)` the session has no cell at all.
    fn has_living_cell(&self, keep_waiting: &mut Option<CancelCheck<'_>>) -> Result<Option<bool>> {
        while self.is_checkpointing() {
            let Some(keep_waiting) = keep_waiting else { return Ok(None) };
            self.poller().ok_or_else(session_closed)?.wait_for_bell(Duration::from_millis(100));
            if self.is_checkpointing() && !keep_waiting() {
                return Err(Error::Interrupted);
            }
        }
        let mut state = self.0.state.lock();
        state.idle()?;
        if state.loss == Loss::Reported {
            state.loss = Loss::None;
        }
        // A cell that has run and loaded nothing can be exchanged at no loss.
        let has_loaded = state.saved.variables.as_ref().is_some_and(|it| !it.parts.is_empty());
        state.idle()?.take_if(|it| it.runs == 0 && !has_loaded && it.cell.is_outdated());
        let Some(cell) = state.idle()? else { return Ok(Some(false)) };
        if cell.reclaim(false) && !cell.cell.is_dead() {
            return Ok(Some(true));
        }
        let Some(mut cell) = state.idle()?.take_if(|_| keep_waiting.is_some()) else {
            return Ok(None);
        };
        // What follows may wait for a server, so it must not hold the lock: a late answer to an
        // earlier run's call may come from an event loop.
        let cell = MutexGuard::unlocked(&mut state, || {
            cell.reclaim(true);
            if cell.cell.is_dead() { self.revive(cell) } else { Some(cell) }
        });
        let is_alive = cell.is_some();
        *state.idle()? = cell;
        if !is_alive {
            state.lose_cell();
        }
        Ok(Some(is_alive))
    }

    /// Replaces a cell that died between runs by its checkpoint, which has all of its variables.
    pub(super) fn revive(&self, mut dead: SessionCell) -> Option<SessionCell> {
        if self.0.spec.rollback.is_some() && dead.cell.roll_back() {
            self.checkpoint(&mut dead);
            dead.cell.is_settled(true);
        }
        (!dead.cell.is_dead()).then_some(dead)
    }

    /// Gives the session a fresh cell. Returns `false` if it still has one, or would have to wait.
    fn open_cell(&self, keep_waiting: Option<CancelCheck<'_>>) -> Result<bool> {
        let mut state = self.0.state.lock();
        let is_empty =
            state.ledger.is_empty() && state.uploads.is_empty() && state.saved.variables.is_none();
        if state.idle()?.is_some() || !(is_empty || keep_waiting.is_some()) {
            return Ok(false);
        }
        let (mut ledger, is_replacement) = (state.ledger.clone(), state.has_begun);
        drop(state);
        let cell = match keep_waiting {
            None => self.fresh_cell(&mut ledger, is_replacement, None)?,
            Some(keep_waiting) => {
                let cell = self.restored_cell(&mut ledger, is_replacement, keep_waiting);
                self.0.state.lock().idle()?;
                Some(cell?)
            }
        };
        let Some(cell) = cell else { return Ok(false) };
        let mut state = self.0.state.lock();
        *state.idle()? = Some(cell);
        (state.ledger, state.has_begun) = (ledger, true);
        Ok(true)
    }

    /// A fresh cell with the files of `ledger`, the session's uploads and its saved variables.
    pub(super) fn restored_cell(
        &self,
        ledger: &mut Ledger,
        is_replacement: bool,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<SessionCell> {
        let (uploads, variables) = (self.uploads(), self.0.state.lock().saved.variables.clone());
        let open = |ledger: &mut Ledger, keep_waiting: CancelCheck<'_>| {
            let cell = self.fresh_cell(ledger, is_replacement, Some(keep_waiting))?;
            let mut cell = cell.ok_or_else(pool_closed)?;
            if variables.is_some() && cell.cell.is_on_old_server() {
                return Err(old_server());
            }
            for (name, file) in &uploads {
                self.upload(&mut cell, name, file, keep_waiting)?;
            }
            Ok(cell)
        };
        let is_wanted = &mut || keep_waiting() && !self.is_closed();
        self.load_variables(&variables.clone().unwrap_or_default(), ledger, open, is_wanted)
    }

    fn fresh_cell(
        &self,
        ledger: &mut Ledger,
        is_replacement: bool,
        keep_waiting: Option<CancelCheck<'_>>,
    ) -> Result<Option<SessionCell>> {
        let request = CellRequest {
            limits: self.0.policy.limits(),
            mounts: self.0.policy.mounts(),
            open: self.opening(),
            ledger,
            poller: self.poller().ok_or_else(session_closed)?,
            is_replacement,
            strict_deadlines: false,
        };
        Ok(self.0.pool.open(request, keep_waiting)?.map(SessionCell::new))
    }

    /// The first message of the session's cells.
    pub(super) fn opening(&self) -> Open {
        Open {
            tools: self.0.context.tools.signatures(),
            network: self.0.context.allows_network,
            documents: self.0.spec.documents.names(),
            checked: self.0.spec.type_check,
            ..Open::default()
        }
    }
}

/// Lends a check that is needed again afterwards.
pub(super) fn again<'a>(check: &'a mut Option<CancelCheck<'_>>) -> Option<CancelCheck<'a>> {
    check.as_mut().map(|check| check as CancelCheck<'_>)
}
