//! The watch thread, which orders spare cells and holds every cell to its limits.
//!
//! It never waits for a caller, so limits hold while a host is busy in a tool. It is not on the
//! path of a run either: it ticks while any cell may be running, and otherwise sleeps. If its ticks
//! stop, as when the host is suspended, the keeper's watchdog stops the cells too.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::process::ExitStatus;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use sandcell_backend::descriptors;
use sandcell_confine::PRELOAD_FAILED;
use sandcell_confine::outside::{Cell, KeeperEvent, Streams};

use crate::disk_workers::DiskWorkers;
use crate::factory::{CellFactory, SPARES, StartFailure};
use crate::supervisor::Supervisor;

/// How often running cells are sampled.
pub(crate) const TICK: Duration = Duration::from_millis(5);
/// How long a cell may run without a tick.
pub(crate) const WATCHDOG: Duration = Duration::from_millis(100);
/// After ticking cells for this long, the thread sees to their gates, and goes on later.
const LONGEST_ROUND: Duration = Duration::from_millis(10);
/// The most cells on order at once. So many orders fit in the template's socket, so the keeper
/// never blocks on it.
const MAX_ORDERED: usize = 16;
/// How long a cell may still take to arrive after its template has died. Killing it half made would
/// leave a folder whose name the host never learns.
const LATE_ORDER_TIMEOUT: Duration = Duration::from_secs(3);
/// Tokens in the poller. A cell's gate has the cell's id as its token, and ids start at 1.
const KEEPER: u64 = 0;
const ALARM: u64 = u64::MAX - 1;

struct Watch {
    factory: Arc<CellFactory>,
    disk_workers: DiskWorkers,
    cells: HashMap<u64, Arc<Supervisor>>,
    /// The cells that are not stopped, in the order of their next ticks.
    awake: VecDeque<Arc<Supervisor>>,
    /// The ids that were on order when a template died, and when that was.
    late_orders: Vec<(u64, Instant)>,
    /// The ids that were on order when the keeper stopped every cell, until it is told to resume them.
    held_orders: Vec<u64>,
    last_id: u64,
    /// Whether the present template has produced a cell.
    template_works: bool,
}

pub(crate) fn start(factory: Arc<CellFactory>) -> io::Result<JoinHandle<()>> {
    factory.keeper.wakers().try_for_each(|fd| factory.poller.add(fd, KEEPER))?;
    factory.poller.add(&factory.alarm, ALARM)?;
    let (disk_workers, cells, awake) = (DiskWorkers::start()?, HashMap::new(), VecDeque::new());
    let mut watch = Watch {
        factory,
        disk_workers,
        cells,
        awake,
        late_orders: Vec::new(),
        held_orders: Vec::new(),
        last_id: 0,
        template_works: false,
    };
    thread::Builder::new().name("sandcell-watch".into()).spawn(move || watch.run())
}

impl Watch {
    fn run(&mut self) {
        let factory = self.factory.clone();
        let mut next_tick = Some(Instant::now());
        loop {
            let mut event = false;
            let timeout = next_tick.map(|tick| tick.saturating_duration_since(Instant::now()));
            factory.poller.poll(timeout, |token, readable| match self.cells.get(&token) {
                None if token == ALARM => {
                    let _ = rustix::io::read(&factory.alarm, &mut [0; 8]);
                    next_tick = Some(Instant::now());
                }
                None => event = true,
                Some(supervisor) if readable => supervisor.answer_gate(),
                // The gate hangs up once the cell's last process is gone.
                Some(supervisor) => {
                    supervisor.cell.gate().iter().for_each(|gate| factory.poller.remove(gate))
                }
            });
            while let Some(event) = event.then(|| factory.keeper.next_event()).flatten() {
                if !self.handle_event(event) {
                    return;
                }
            }
            let now = Instant::now();
            let due = next_tick.is_some_and(|tick| now >= tick);
            if due {
                self.tick();
            }
            if self.restock(due) {
                next_tick = None;
            } else if due || next_tick.is_none() {
                // After a long round, leave at least as long again for the cells' gates.
                next_tick = Some((now + TICK).max(now + now.elapsed().min(LONGEST_ROUND) * 2));
            }
            let inventory = &mut *factory.inventory.lock();
            if inventory.retired && inventory.lent + inventory.waiting == 0 {
                // No spare may be lent from here on.
                return inventory.spares.clear();
            }
        }
    }

    fn tick(&mut self) {
        let mut inventory = self.factory.inventory.lock();
        self.awake.extend(inventory.woken.drain(..));
        let awake = self.awake.len();
        if std::mem::replace(&mut inventory.watchdog_is_set, awake > 0) || awake > 0 {
            self.factory.keeper.set_watchdog(if awake > 0 { WATCHDOG } else { Duration::ZERO });
        }
        drop(inventory);
        let give_way = Instant::now() + LONGEST_ROUND;
        for _ in (0..awake).take_while(|_| Instant::now() < give_way) {
            let ticked = self.awake.pop_front().filter(|it| it.tick(awake, &self.disk_workers));
            self.awake.extend(ticked);
        }
    }

    /// Orders new cells and releases old ones. Returns whether the thread can sleep until it is
    /// woken.
    fn restock(&mut self, due: bool) -> bool {
        let factory = self.factory.clone();
        let mut inventory = factory.inventory.lock();
        let mut released = std::mem::take(&mut inventory.released);
        let discarded = std::mem::take(&mut inventory.discarded);
        let overdue =
            self.late_orders.extract_if(.., |(_, since)| since.elapsed() > LATE_ORDER_TIMEOUT);
        released.extend(overdue.map(|(id, _)| id));
        let mut orders = Vec::new();
        let urgent = inventory.waiting > 0 || factory.is_low(&inventory);
        // Order only one cell until one has arrived, so that a broken set-up fails only once.
        let spares = if inventory.retired { 0 } else { SPARES };
        let wanted = if self.template_works { spares + inventory.waiting } else { 1 };
        if inventory.failure.is_none() && (due || urgent) {
            while inventory.spares.len() + inventory.ordered.len() < wanted
                && inventory.ordered.len() < MAX_ORDERED
            {
                self.last_id += 1;
                inventory.ordered.insert(self.last_id);
                orders.push(self.last_id);
            }
        }
        drop(inventory);

        orders.retain(|id| factory.keeper.spawn(*id).is_err());
        released.retain(|id| !self.release(*id));
        self.held_orders.retain(|id| factory.keeper.resume(*id).is_err());
        drop(discarded);

        let mut inventory = factory.inventory.lock();
        inventory.ordered.retain(|id| !orders.contains(id));
        inventory.released.append(&mut released);
        let short = inventory.failure.is_none()
            && inventory.spares.len() + inventory.ordered.len() < wanted;
        inventory.asleep = due
            && !short
            && !inventory.watchdog_is_set
            && self.held_orders.is_empty()
            && self.late_orders.is_empty()
            && inventory.released.is_empty();
        inventory.asleep
    }

    /// Destroys a cell. Returns `false` if the keeper is too busy to be told now.
    fn release(&mut self, id: u64) -> bool {
        if let Some(supervisor) = self.cells.remove(&id) {
            supervisor.destroy();
            supervisor.cell.gate().iter().for_each(|gate| self.factory.poller.remove(gate));
            self.disk_workers.remove(supervisor);
        }
        self.factory.keeper.release(id).is_ok()
    }

    /// Acts on one event. Returns whether the keeper is still running.
    fn handle_event(&mut self, event: KeeperEvent) -> bool {
        match event {
            KeeperEvent::Ready(id, cell) => self.add_spare(id, cell),
            KeeperEvent::Failed { id, error } => {
                self.fail(id, Some(StartFailure::Confinement(error)))
            }
            KeeperEvent::Exited { id, pid, status } => self.note_exit(id, pid, status),
            KeeperEvent::TemplateEnded(status) => {
                // Report a template that never made a cell rather than restart it, since it would
                // fail in a loop.
                let worked = std::mem::take(&mut self.template_works);
                let why = self.log_or(&format!("the template ended with {status}"));
                let failure = match status.code() {
                    Some(PRELOAD_FAILED) => StartFailure::Preload(why),
                    _ => StartFailure::Ended(why),
                };
                self.fail(None, (!worked).then_some(failure));
            }
            KeeperEvent::Loaded(file) => drop(self.factory.loaded.lock().insert(file)),
            KeeperEvent::Holding => self.cells.values().for_each(|it| it.begin_hold()),
            KeeperEvent::Held => {
                let mut inventory = self.factory.inventory.lock();
                inventory.watchdog_is_set = true;
                self.held_orders.extend(&inventory.ordered);
                drop(inventory);
                // Each cell that wakes may take this thread's core, so all of them can take long.
                for supervisor in self.cells.values() {
                    self.factory.keeper.set_watchdog(WATCHDOG);
                    supervisor.end_hold();
                }
            }
            KeeperEvent::KeeperEnded => return false,
        }
        true
    }

    fn add_spare(&mut self, id: u64, cell: io::Result<(Cell, Streams)>) {
        let watched = cell.and_then(|(cell, streams)| {
            descriptors::check_room(cell.work()).inspect_err(|_| cell.remove_folder())?;
            cell.gate().map_or(Ok(()), |gate| self.factory.poller.add(gate, id))?;
            Ok((Arc::new(Supervisor::new(cell)?), streams))
        });
        let (supervisor, streams) = match watched {
            Ok(spare) => spare,
            Err(error) => {
                let errno = Errno::from_io_error(&error).unwrap_or(Errno::IO);
                return self.fail(Some(id), Some(StartFailure::System(errno)));
            }
        };
        self.cells.insert(id, supervisor.clone());
        let mut inventory = self.factory.inventory.lock();
        if inventory.ordered.remove(&id) {
            self.template_works = true;
            inventory.spares.push_back((supervisor, streams));
            self.factory.changed.notify_all();
        } else {
            inventory.released.push(id);
        }
    }

    fn note_exit(&mut self, id: Option<u64>, pid: i32, status: ExitStatus) {
        let known = match id {
            Some(id) => self.cells.get(&id),
            None => self.cells.values().find(|supervisor| supervisor.cell.group().leader() == pid),
        };
        if let Some(supervisor) = known {
            supervisor.note_exit(pid, status);
            let mut inventory = self.factory.inventory.lock();
            if let Some(index) =
                inventory.spares.iter().position(|(spare, _)| Arc::ptr_eq(spare, supervisor))
            {
                inventory.spares.remove(index);
                inventory.released.push(supervisor.cell.id());
            }
        } else if id.is_some() {
            let why = format!("a new cell ended with {status} before it was ready");
            self.fail(id, Some(StartFailure::Ended(why)));
        }
    }

    /// Gives up on the cell `id`, or on all that are ordered.
    fn fail(&mut self, id: Option<u64>, failure: Option<StartFailure>) {
        let inventory = &mut *self.factory.inventory.lock();
        match id {
            Some(id) if inventory.ordered.remove(&id) => inventory.released.push(id),
            Some(_) => return,
            None => {
                self.late_orders.extend(inventory.ordered.drain().map(|id| (id, Instant::now())))
            }
        }
        if inventory.failure.is_none() {
            inventory.failure = failure;
            self.factory.changed.notify_all();
        }
    }

    /// What the keeper and the template printed last, or `otherwise` if they printed nothing.
    fn log_or(&self, otherwise: &str) -> String {
        let log = self.factory.keeper.take_log();
        if log.is_empty() { otherwise.to_owned() } else { log }
    }
}

/// Destroys every cell, since none may run unwatched. This also runs if the thread panics.
impl Drop for Watch {
    fn drop(&mut self) {
        let failure = StartFailure::Ended(self.log_or("the pool has ended"));
        let mut inventory = self.factory.inventory.lock();
        inventory.ended = true;
        inventory.failure.get_or_insert(failure);
        inventory.spares.clear();
        inventory.woken.clear();
        inventory.discarded.clear();
        drop(inventory);
        self.factory.changed.notify_all();
        self.cells.values().for_each(|supervisor| supervisor.destroy());
        self.factory.keeper.close();
        self.disk_workers.finish();
        self.factory.scratch.remove();
    }
}
