//! Internal to sandcell: the back end whose cells run on this machine.
//!
//! It keeps a template and a few spare cells, and holds every cell to its limits from a thread of
//! its own. The confinement itself is the work of `sandcell-confine`.

mod admission;
mod attached;
mod cell;
mod disk_workers;
mod factory;
mod interpreter;
mod memory_bound;
mod mirror;
mod mounts;
mod out;
mod supervisor;
mod templates;
mod uploads;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;

use sandcell_backend::files::Spool;
use sandcell_backend::{
    Backend, CancelCheck, Capabilities, Cell, CellRequest, Error, Owner, PoolUsage, Result,
    pool_closed,
};
use sandcell_protocol::Isolation;

use cell::LocalCell;
use factory::{CellFactory, LaunchConfig, Lease, StartFailure};
use interpreter::Interpreter;
pub use memory_bound::MemoryBound;
use templates::Templates;

/// The options of a [`LocalBackend`].
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The interpreter. The default is `python3` on the `PATH`.
    pub python: Option<PathBuf>,
    /// The folder of the `sandcell` package. The default is the one that the interpreter has.
    pub package: Option<PathBuf>,
    /// Modules to import in the template, which may include `sandcell_backend::AUTO_PRELOAD`.
    pub preload: Vec<String>,
    /// The only mode to try. The default is the strongest that works.
    pub isolation: Option<Isolation>,
    /// A bound on the memory of its sessions, which other pools may share.
    pub memory: Option<Arc<MemoryBound>>,
}

/// A template and its cells. Dropping it destroys them.
#[derive(Debug)]
pub struct LocalBackend {
    templates: Arc<Templates>,
    memory: Option<Arc<MemoryBound>>,
    capabilities: Capabilities,
    spool: Arc<Spool>,
    owner: Owner,
}

impl LocalBackend {
    /// Starts the template, and waits until a first cell is confined.
    pub fn start(options: Options, keep_waiting: CancelCheck<'_>) -> Result<Self> {
        let Options { python, package, preload, isolation, memory } = options;
        let interpreter = Interpreter::find(python, package, preload)?;
        let modes = isolation.map_or(vec![Isolation::Namespaces, Isolation::Landlock], |m| vec![m]);
        let mut refusals = String::new();
        for &isolation in &modes {
            let config = LaunchConfig { interpreter: interpreter.clone(), isolation };
            let factory = CellFactory::launch(&config.quick())?;
            let first = factory.wait_for_spare(keep_waiting).map(|inventory| {
                let cell = &inventory.spares[0].0.cell;
                Capabilities::new(isolation, cell.landlock_abi(), cell.gate().is_some())
            });
            let failure = match first {
                Ok(capabilities) => {
                    let (spool, owner) = (Arc::default(), Owner::current());
                    let templates = Arc::new(Templates::new(config, factory));
                    return Ok(Self { templates, memory, capabilities, spool, owner });
                }
                Err(failure) => failure,
            };
            factory.close();
            let is_last = modes.last() == Some(&isolation);
            // Go on only if the mode may be the cause. No mode can mend a faulty preload.
            let why = match failure {
                StartFailure::Confinement(error) if !error.by_preload => error.to_string(),
                // A filter such as systemd's kills the process that tries to mount.
                StartFailure::Ended(why) if !is_last => why,
                failure => return Err(failure.into()),
            };
            refusals += &format!("\n  {}: {why}\n    {}", isolation.name(), advice(isolation));
        }
        Err(Error::Isolation(format!(
            "cells cannot be confined here, so nothing will run.{refusals}"
        )))
    }

    /// Where the files of its cells' runs are kept.
    pub fn spool(&self) -> &Arc<Spool> {
        &self.spool
    }

    /// Takes a spare cell. Without `keep_waiting`, it takes one only if one is ready now.
    fn lease(&self, keep_waiting: Option<CancelCheck<'_>>) -> Result<Option<Lease>> {
        let Some(keep_waiting) = keep_waiting else {
            return Ok(self.templates.current(false)?.and_then(|factory| factory.try_take()));
        };
        let mut take = || -> Result<_> {
            let factory = self.templates.current(true)?.ok_or_else(pool_closed)?;
            Ok((factory.take(keep_waiting), factory.has_ended()))
        };
        match take()? {
            (Err(_), true) => take()?.0,
            (taken, _) => taken,
        }
        .map(Some)
    }
}

impl Backend for LocalBackend {
    fn capabilities(&self, _: CancelCheck<'_>) -> Result<Capabilities> {
        Ok(self.capabilities)
    }

    fn usage(&self) -> PoolUsage {
        self.templates.in_use().iter().fold(PoolUsage::default(), |sum, factory| {
            let inventory = factory.inventory.lock();
            PoolUsage {
                spare: if inventory.retired { sum.spare } else { inventory.spares.len() },
                in_use: sum.in_use + inventory.lent,
                waiting: sum.waiting + inventory.waiting,
            }
        })
    }

    fn open(
        &self,
        request: CellRequest<'_>,
        mut keep_waiting: Option<CancelCheck<'_>>,
    ) -> Result<Option<Box<dyn Cell>>> {
        if keep_waiting.is_none() && !(request.ledger.is_empty() && request.mounts.is_empty()) {
            return Ok(None);
        }
        let mounts = mounts::resolve(request.mounts, self.capabilities.isolation)?;
        let share = match &self.memory {
            None => None,
            Some(bound) if request.is_replacement => Some(bound.share()),
            Some(bound) => {
                match bound.admit(keep_waiting.as_mut().map(|it| it as CancelCheck<'_>))? {
                    None => return Ok(None),
                    share => share,
                }
            }
        };
        let Some(lease) = self.lease(keep_waiting)? else { return Ok(None) };
        Ok(Some(Box::new(LocalCell::open(self, (lease, share), request, &mounts)?)))
    }

    fn close(&self) {
        self.templates.close();
    }
}

impl Drop for LocalBackend {
    fn drop(&mut self) {
        if self.owner.is_current() {
            self.close();
        }
    }
}

fn advice(isolation: Isolation) -> &'static str {
    if sandcell_confine::is_gvisor() && isolation == Isolation::Namespaces {
        "Under gVisor it needs a runsc with mount namespaces, as that of July 2024 has, or else \
         root with CAP_SYS_ADMIN and CAP_SYS_CHROOT inside the sandbox. Upgrade runsc, or give those."
    } else if sandcell_confine::is_gvisor() {
        "gVisor has no Landlock. Use the namespaces mode."
    } else if isolation == Isolation::Namespaces {
        "It needs Linux 5.12 or later and user namespaces, which default Docker, Kubernetes and \
         Ubuntu 24.04 forbid. Allow them, or use the landlock mode."
    } else {
        "It needs Linux 5.13 or later with \"landlock\" in the lsm= boot option, and a container \
         profile that allows the landlock_* and seccomp calls, as Docker's has since version 23."
    }
}
