//! Orders cells from one keeper, keeps the spares, and lends them to sessions.

use std::collections::{HashSet, VecDeque};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use sandcell_backend::files::UPLOADS;
use sandcell_backend::{CancelCheck, Context, Error, Limits, Owner, Poller, Result};
use sandcell_confine::outside::{Keeper, Launch, Scratch, Streams};
use sandcell_confine::{LoadedFile, is_gvisor};
use sandcell_protocol::Isolation;

use crate::interpreter::Interpreter;
use crate::supervisor::Supervisor;
use crate::watch;

pub(crate) const SPARES: usize = 4;
/// How long a cell may take to arrive, which includes importing the preloads.
const START_TIMEOUT: Duration = Duration::from_secs(300);

/// What it takes to start a keeper, or to start another if that one ends.
#[derive(Debug, Clone)]
pub(crate) struct LaunchConfig {
    pub interpreter: Interpreter,
    pub isolation: Isolation,
}

/// One keeper and its cells. Sessions share it with the watch thread.
#[derive(Debug)]
pub(crate) struct CellFactory {
    pub keeper: Keeper,
    pub scratch: Scratch,
    /// What the watch thread waits on.
    pub poller: Poller,
    /// A timer that wakes the watch thread one tick from now. Waking it at once would cost the
    /// caller more than a short run does, and would take the core that the cell needs.
    pub alarm: OwnedFd,
    pub inventory: Mutex<Inventory>,
    /// Notified when there is a new spare or a new failure.
    pub changed: Condvar,
    /// A file of each package that the template has preloaded.
    pub loaded: Mutex<HashSet<LoadedFile>>,
    thread: Mutex<Option<JoinHandle<()>>>,
    owner: Owner,
}

/// What sessions and the watch thread hand to each other.
#[derive(Debug, Default)]
pub(crate) struct Inventory {
    pub spares: VecDeque<(Arc<Supervisor>, Streams)>,
    /// The ids of cells that were ordered and have not arrived.
    pub ordered: HashSet<u64>,
    /// How many cells sessions hold.
    pub lent: usize,
    /// How many callers wait for a spare.
    pub waiting: usize,
    /// Why the last cell did not arrive. No more are ordered until a caller asks again.
    pub failure: Option<StartFailure>,
    /// Cells that have started to run since the last tick.
    pub woken: Vec<Arc<Supervisor>>,
    /// The ids of cells that are no longer wanted.
    pub released: Vec<u64>,
    /// The streams of those cells. Closing one wakes its cell, so that too is left to the watch
    /// thread.
    pub discarded: Vec<Arc<Streams>>,
    /// Whether the watch thread has no tick coming.
    pub asleep: bool,
    /// Whether the keeper's watchdog is set, as it must be while any cell may be running.
    pub watchdog_is_set: bool,
    /// Whether another factory has taken over, so that this one ends with its last lease.
    pub retired: bool,
    pub ended: bool,
}

/// Why a caller got no cell.
#[derive(Debug, Clone)]
pub(crate) enum StartFailure {
    /// A step of the confinement failed.
    Confinement(sandcell_confine::Error),
    /// The template could not import a preload.
    Preload(String),
    /// The keeper, the template or the new cell ended for any other reason.
    Ended(String),
    /// The host could not take the cell over.
    System(rustix::io::Errno),
    TimedOut,
    Interrupted,
}

impl From<StartFailure> for Error {
    fn from(failure: StartFailure) -> Self {
        match failure {
            StartFailure::Confinement(error) => Self::Isolation(error.to_string()),
            StartFailure::Preload(why) | StartFailure::Ended(why) => Self::Template(why),
            StartFailure::System(errno) => {
                Self::System { step: "take over a cell", source: errno.into() }
            }
            StartFailure::TimedOut => Self::Template(format!(
                "no cell was ready after {START_TIMEOUT:?}; does a preload hang?"
            )),
            StartFailure::Interrupted => Self::Interrupted,
        }
    }
}

/// A cell that one session holds. Dropping it destroys the cell.
#[derive(Debug)]
pub(crate) struct Lease {
    pub supervisor: Arc<Supervisor>,
    pub streams: Arc<Streams>,
    pub factory: Arc<CellFactory>,
}

impl CellFactory {
    pub(crate) fn launch(config: &LaunchConfig) -> Result<Arc<Self>> {
        let poller = Poller::new().context("make a poller")?;
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let alarm =
            time::timerfd_create(TimerfdClockId::Monotonic, flags).context("make a timer")?;
        let scratch =
            Scratch::create().context("make a folder in the temporary folder (TMPDIR)")?;
        let keeper = Keeper::launch(Launch {
            command: config.interpreter.command(scratch.path()),
            isolation: config.isolation,
            scratch: scratch.path(),
            disk: Limits::default().disk,
            // Lets the tests confine cells as an older kernel would. The seccomp filter follows the
            // version, so no value weakens a promise, and none turns Landlock off.
            max_landlock_abi: std::env::var("_SANDCELL_LANDLOCK_ABI")
                .ok()
                .and_then(|v| v.parse().ok()),
        });
        let keeper = keeper.inspect_err(|_| scratch.remove()).context("start the interpreter")?;
        let factory = Arc::new(Self {
            keeper,
            scratch,
            poller,
            alarm,
            inventory: Mutex::default(),
            changed: Condvar::new(),
            loaded: Mutex::default(),
            thread: Mutex::new(None),
            owner: Owner::current(),
        });
        let thread = watch::start(factory.clone()).inspect_err(|_| factory.keeper.close());
        *factory.thread.lock() = Some(thread.context("start a thread")?);
        Ok(factory)
    }

    /// Waits until there is a spare, and returns the inventory, still locked.
    pub(crate) fn wait_for_spare(
        &self,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<MutexGuard<'_, Inventory>, StartFailure> {
        let mut inventory = self.inventory.lock();
        if !inventory.spares.is_empty() {
            return Ok(inventory);
        }
        if !inventory.ended {
            inventory.failure = None;
        }
        inventory.waiting += 1;
        self.poller.ring();
        // The waits are counted and not timed, so that a host which was suspended does not give up.
        const WAIT: Duration = Duration::from_millis(50);
        let mut waits = 0;
        let waited = loop {
            match &inventory.failure {
                _ if !inventory.spares.is_empty() => break Ok(()),
                Some(failure) => break Err(failure.clone()),
                None if WAIT * waits > START_TIMEOUT => break Err(StartFailure::TimedOut),
                None => {}
            }
            if self.changed.wait_for(&mut inventory, WAIT).timed_out() {
                waits += 1;
                if !MutexGuard::unlocked(&mut inventory, &mut *keep_waiting) {
                    break Err(StartFailure::Interrupted);
                }
            }
        };
        inventory.waiting -= 1;
        waited.map(|()| inventory)
    }

    pub(crate) fn take(self: &Arc<Self>, keep_waiting: CancelCheck<'_>) -> Result<Lease> {
        let inventory = self.wait_for_spare(keep_waiting)?;
        Ok(self.lend(inventory).expect("the locked stock holds a spare"))
    }

    pub(crate) fn try_take(self: &Arc<Self>) -> Option<Lease> {
        self.lend(self.inventory.lock())
    }

    fn lend(self: &Arc<Self>, mut inventory: MutexGuard<'_, Inventory>) -> Option<Lease> {
        let (supervisor, streams) = inventory.spares.pop_front()?;
        inventory.lent += 1;
        Some(Lease { supervisor, streams: Arc::new(streams), factory: self.clone() })
    }

    pub(crate) fn is_low(&self, inventory: &Inventory) -> bool {
        inventory.spares.len() <= SPARES / 2
    }

    /// Has the watch thread look at the inventory: at once if it is `urgent`, and otherwise by its
    /// next tick.
    fn wake_watch_thread(&self, mut inventory: MutexGuard<'_, Inventory>, urgent: bool) {
        let asleep = std::mem::take(&mut inventory.asleep);
        drop(inventory);
        let it_value = Timespec { tv_sec: 0, tv_nsec: watch::TICK.subsec_nanos().into() };
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        let set_alarm = || time::timerfd_settime(&self.alarm, TimerfdTimerFlags::empty(), &once);
        if urgent || (asleep && set_alarm().is_err()) {
            self.poller.ring();
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.inventory.lock().ended
    }

    /// Whether a preloaded package has been upgraded or removed. A script would then get its loaded
    /// modules in one version, and those that it imports later in another.
    pub(crate) fn is_stale(&self) -> bool {
        self.loaded.lock().iter().any(LoadedFile::has_changed)
    }

    /// Has the factory end as soon as no session holds or awaits one of its cells.
    pub(crate) fn retire(&self) {
        let mut inventory = self.inventory.lock();
        inventory.retired = true;
        self.wake_watch_thread(inventory, true);
    }

    /// Whether nothing is left of it.
    pub(crate) fn is_finished(&self) -> bool {
        self.thread.lock().as_ref().is_none_or(JoinHandle::is_finished)
    }

    pub(crate) fn close(&self) {
        self.keeper.close();
        if let Some(thread) = self.thread.lock().take() {
            let _ = thread.join();
        }
    }
}

impl Lease {
    /// Whether this is the process that took the lease, and not a fork of it.
    pub(crate) fn is_ours(&self) -> bool {
        self.factory.owner.is_current()
    }

    /// Orders a spare to replace this cell. Unless spares are low, the order waits for the next
    /// tick, so that the fork does not compete with this session's first run.
    pub(crate) fn replenish(&self) {
        let inventory = self.factory.inventory.lock();
        let urgent = self.factory.is_low(&inventory);
        self.factory.wake_watch_thread(inventory, urgent);
    }

    /// Lets the cell run until `deadline`, under watch.
    pub(crate) fn begin(&self, deadline: Instant) {
        self.supervisor.begin(deadline, || self.watch());
    }

    /// Lets the cell make a checkpoint, under watch.
    pub(crate) fn expect_checkpoint(&self) {
        self.supervisor.expect_checkpoint(|| self.watch());
    }

    fn watch(&self) {
        let mut inventory = self.factory.inventory.lock();
        inventory.woken.push(self.supervisor.clone());
        inventory.watchdog_is_set = true;
        // Only the watch thread may put off a watchdog that is running.
        if !self.factory.keeper.is_watchdog_running() {
            self.factory.keeper.set_watchdog(watch::WATCHDOG);
        }
        self.factory.wake_watch_thread(inventory, false);
    }

    /// Shows `source`, a path free of links, to the cell. Returns where the cell finds it.
    pub(crate) fn mount(&self, name: &str, source: &Path) -> Result<PathBuf> {
        let cell = &self.supervisor.cell;
        if self.would_expose_cells(source) {
            return Err(Error::Policy(format!(
                "mount {name:?} is {}, which holds the folders of other cells; mount a folder \
                 inside it, or set TMPDIR to a folder outside it",
                source.display()
            )));
        }
        self.factory.keeper.mount(cell, name, source).context("attach a mount")
    }

    /// Whether `source` holds the folders of other cells. Other pools keep theirs beside ours.
    pub(crate) fn would_expose_cells(&self, source: &Path) -> bool {
        (self.supervisor.cell.isolation() == Isolation::Landlock || is_gvisor())
            && self.factory.scratch.path().starts_with(source)
    }

    pub(crate) fn remount(&self, source: &Path, target: &Path) -> std::io::Result<()> {
        self.factory.keeper.remount(&self.supervisor.cell, source, target)
    }

    /// Where the host is to put the cell's uploads.
    pub(crate) fn folder_for_uploads(&self) -> PathBuf {
        let cell = &self.supervisor.cell;
        match cell.isolation() {
            Isolation::Namespaces => {
                self.factory.scratch.path().join(format!("uploads-{}", cell.id()))
            }
            _ => cell.mirrors().join(UPLOADS),
        }
    }

    /// Shows that folder to the cell, and returns where the cell finds it.
    pub(crate) fn mount_uploads(&self) -> std::io::Result<PathBuf> {
        let (cell, folder) = (&self.supervisor.cell, self.folder_for_uploads());
        if cell.isolation() != Isolation::Namespaces {
            return Ok(folder);
        }
        let target = Path::new("/").join(UPLOADS);
        self.factory.keeper.mount_late(cell, &folder, &target).map(|()| target)
    }

    pub(crate) fn set_disk(&self, disk: u64) -> Result<()> {
        self.factory.keeper.set_disk(&self.supervisor.cell, disk).context("set the disk limit")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.is_ours() {
            self.supervisor.dismiss();
            let mut inventory = self.factory.inventory.lock();
            if inventory.ended {
                return;
            }
            inventory.discarded.push(self.streams.clone());
            inventory.lent -= 1;
            inventory.released.push(self.supervisor.cell.id());
            self.factory.wake_watch_thread(inventory, false);
        }
    }
}
