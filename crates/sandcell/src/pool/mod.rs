//! A template and its spare cells.

mod admission;
mod chores;
mod guard;
mod interpreter;
mod supply;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::files::Spool;
use crate::{Error, Isolation, Policy, Result, Session, Tool};
pub(crate) use guard::{Guard, Status};
use interpreter::Interpreter;
pub(crate) use supply::Lease;
use supply::{Recipe, Supply};

/// Called now and then during a wait, which ends with [`Error::Interrupted`] if it says `false`.
pub(crate) type Patience<'a> = &'a mut (dyn FnMut() -> bool + Send);

/// A warm interpreter and a few cells that are confined and ready before they are asked for.
///
/// Clones share one pool, from any thread. It ends with [`close`](Self::close), or when the last
/// clone and the last session are dropped.
#[derive(Debug, Clone)]
pub struct Pool(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    recipe: Recipe,
    /// `None` once the pool is closed.
    supply: Mutex<Option<Arc<Supply>>>,
    spool: Arc<Spool>,
    owner: Owner,
}

/// The process that made something. Its forks inherit the memory, but not the threads or the
/// right to end what the parent still uses.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Owner(u32);

impl Owner {
    pub(crate) fn current() -> Self {
        Self(std::process::id())
    }

    pub(crate) fn is_current(self) -> bool {
        self.0 == std::process::id()
    }
}

/// The options of a [`Pool`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct PoolBuilder {
    python: Option<PathBuf>,
    package: Option<PathBuf>,
    preload: Vec<String>,
    isolation: Option<Isolation>,
    single_use: bool,
}

impl PoolBuilder {
    /// The interpreter: CPython 3.11 or later, with the `sandcell` package installed. Scripts can
    /// import whatever it can. The default is `python3` on the `PATH`.
    pub fn python(self, python: impl Into<PathBuf>) -> Self {
        Self { python: Some(python.into()), ..self }
    }

    /// Modules to import once, in the template, so that no session waits for them.
    pub fn preload(mut self, modules: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.preload.extend(modules.into_iter().map(Into::into));
        self
    }

    /// Insists on one mode. The default is the strongest whose whole set-up succeeds.
    pub fn isolation(self, isolation: Isolation) -> Self {
        Self { isolation: Some(isolation), ..self }
    }

    /// The folder of the `sandcell` package, which the interpreter then need not have installed.
    #[doc(hidden)]
    pub fn package(self, folder: impl Into<PathBuf>) -> Self {
        Self { package: Some(folder.into()), ..self }
    }

    /// Keeps no spares, for a host that will open one session.
    #[doc(hidden)]
    pub fn single_use(self, single_use: bool) -> Self {
        Self { single_use, ..self }
    }

    /// Starts the template, and waits until a first cell is confined.
    pub fn start(self) -> Result<Pool> {
        self.start_while(&mut || true)
    }

    #[doc(hidden)]
    pub fn start_while(self, patience: Patience<'_>) -> Result<Pool> {
        let interpreter = Interpreter::find(self.python, self.package, self.preload)?;
        let modes =
            self.isolation.map_or(vec![Isolation::Namespaces, Isolation::Landlock], |m| vec![m]);
        let mut refusals = String::new();
        for &isolation in &modes {
            let spares = if self.single_use { 0 } else { supply::SPARES };
            let recipe = Recipe { interpreter: interpreter.clone(), isolation, spares };
            let supply = Supply::launch(&recipe)?;
            let pool = Pool(Arc::new(Inner {
                recipe,
                supply: Mutex::new(Some(supply.clone())),
                spool: Arc::default(),
                owner: Owner::current(),
            }));
            let is_last = modes.last() == Some(&isolation);
            let why = match supply.wait_for_spare(patience).map(drop) {
                Ok(()) => return Ok(pool),
                Err(Error::Isolation(why)) => why,
                // A filter such as systemd's kills the process that tries to mount.
                Err(Error::Template(why)) if !is_last && !why.contains("preload") => why,
                Err(error) => return Err(error),
            };
            refusals += &format!("\n  {}: {why}\n    {}", isolation.name(), remedy(isolation));
        }
        Err(Error::Isolation(format!(
            "cells cannot be confined here, so nothing will run.{refusals}"
        )))
    }
}

fn remedy(isolation: Isolation) -> &'static str {
    if isolation == Isolation::Namespaces {
        "It needs Linux 5.12 or later and user namespaces, which default Docker, Kubernetes and \
         Ubuntu 24.04 forbid. Allow them, or use the landlock mode."
    } else {
        "It needs Linux 6.2 or later with \"landlock\" in the lsm= boot option, and a container \
         profile that allows the landlock_* and seccomp calls, as Docker's has since version 23."
    }
}

impl Pool {
    /// Starts with the default options.
    pub fn builder() -> PoolBuilder {
        PoolBuilder::default()
    }

    /// How its cells are confined.
    pub fn isolation(&self) -> Isolation {
        self.0.recipe.isolation
    }

    /// Opens a session on a fresh cell.
    pub fn session(
        &self,
        policy: &Policy,
        tools: impl IntoIterator<Item = Tool>,
    ) -> Result<Session> {
        Session::open(self, policy, tools.into_iter().collect())
    }

    /// Kills every cell, those of open sessions too, and waits until nothing is left.
    pub fn close(&self) {
        self.0.close();
    }

    /// The version of Landlock that confines its cells (0 for none), and whether they have a gate.
    #[doc(hidden)]
    pub fn protections(&self) -> Result<(i32, bool)> {
        let lease = self.supply()?.take(&mut || true)?;
        Ok((lease.guard.cell.landlock_abi(), lease.guard.cell.gate().is_some()))
    }

    /// How many cells are spare, how many are in use, and how many callers wait for one.
    #[doc(hidden)]
    pub fn usage(&self) -> (usize, usize, usize) {
        let supply = self.0.owner.is_current().then(|| self.0.supply.lock().clone()).flatten();
        supply.map_or((0, 0, 0), |supply| {
            let stock = supply.stock.lock();
            (stock.spares.len(), stock.lent, stock.waiting)
        })
    }

    /// A spare cell. Without `patience`, only one that is ready now.
    pub(crate) fn lease(&self, patience: Option<Patience<'_>>) -> Result<Option<Lease>> {
        let supply = self.supply()?;
        let Some(patience) = patience else { return Ok(supply.try_take()) };
        match supply.take(patience) {
            Err(_) if supply.has_ended() => self.supply()?.take(patience),
            taken => taken,
        }
        .map(Some)
    }

    pub(crate) fn spool(&self) -> &Arc<Spool> {
        &self.0.spool
    }

    pub(crate) fn owner(&self) -> Owner {
        self.0.owner
    }

    pub(crate) fn check_owner(&self) -> Result<()> {
        if self.0.owner.is_current() {
            return Ok(());
        }
        Err(Error::Usage("this pool belongs to the parent process; make one after the fork".into()))
    }

    fn supply(&self) -> Result<Arc<Supply>> {
        self.check_owner()?;
        let mut slot = self.0.supply.lock();
        let supply = slot.as_mut().ok_or_else(|| Error::Usage("the pool is closed".into()))?;
        if supply.has_ended() {
            supply.close();
            *supply = Supply::launch(&self.0.recipe)?;
        }
        Ok(supply.clone())
    }
}

impl Inner {
    fn close(&self) {
        if !self.owner.is_current() {
            return;
        }
        let supply = self.supply.lock().take();
        supply.iter().for_each(|supply| supply.close());
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.close();
    }
}
