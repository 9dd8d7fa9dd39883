//! Keeps SQLite's connections from crossing a fork.
//!
//! A child inherits SQLite's memory of the locks that it holds, but not the locks, so even a new
//! connection there could write to a log that the parent has deleted. So a fork waits for the
//! stores to be idle and closes their files, and each side reopens them when it needs to.
//!
//! A child also closes its copies of the files whose locks show that the parent is alive. Otherwise
//! it would go on holding the conversations and runs of a parent that had died. For the same
//! reason it closes its copies of the connections to a server.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::sync::{RwLock, RwLockReadGuard};

use rusqlite::Connection;

use crate::file_locks::Held;

pub(crate) type Slot = Mutex<Option<Connection>>;

// The standard library's locks, since those of parking_lot can be handed to a waiting thread that
// the child does not have.
static GATE: RwLock<()> = RwLock::new(());
static SLOTS: Mutex<Vec<Weak<Slot>>> = Mutex::new(Vec::new());
static LOCKS: Mutex<Vec<Weak<Held>>> = Mutex::new(Vec::new());

/// Installs the handlers of `fork`. The first use of a store does so too, but a fork by another
/// thread at that very moment would leave its child waiting for ever.
pub fn watch_forks() {
    #[cfg(unix)]
    handlers::install();
}

/// Makes forks wait. A thread must not hold two of these.
pub(crate) fn postpone() -> RwLockReadGuard<'static, ()> {
    watch_forks();
    GATE.read().unwrap_or_else(PoisonError::into_inner)
}

/// Has every fork empty this slot. The caller holds [`postpone`].
pub(crate) fn register(slot: &Arc<Slot>) {
    add(&SLOTS, slot);
}

/// Has every child of a fork close these files. The caller holds [`postpone`].
pub(crate) fn register_locks(held: &Arc<Held>) {
    add(&LOCKS, held);
}

/// Has every child of a fork close a socket, for as long as this exists.
pub(crate) struct Private(#[cfg(unix)] std::os::fd::RawFd);

#[cfg(unix)]
static SOCKETS: Mutex<Vec<std::os::fd::RawFd>> = Mutex::new(Vec::new());

#[cfg(unix)]
impl Private {
    /// The socket must outlive this, on a thread that never forks.
    pub(crate) fn new(socket: &impl std::os::fd::AsRawFd) -> Self {
        let _postponed = postpone();
        lock(&SOCKETS).push(socket.as_raw_fd());
        Self(socket.as_raw_fd())
    }
}

#[cfg(not(unix))]
impl Private {
    pub(crate) fn new<T>(_: &T) -> Self {
        Self()
    }
}

#[cfg(unix)]
impl Drop for Private {
    fn drop(&mut self) {
        let _postponed = postpone();
        lock(&SOCKETS).retain(|socket| *socket != self.0);
    }
}

fn add<T>(list: &Mutex<Vec<Weak<T>>>, item: &Arc<T>) {
    let mut list = lock(list);
    list.retain(|it| it.strong_count() > 0);
    list.push(Arc::downgrade(item));
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(unix)]
mod handlers {
    use std::cell::RefCell;
    use std::sync::{Once, PoisonError, RwLockWriteGuard, Weak};

    use super::{GATE, LOCKS, SLOTS, SOCKETS, lock};

    thread_local! {
        static FORKING: RefCell<Option<RwLockWriteGuard<'static, ()>>> = const { RefCell::new(None) };
    }

    pub(super) fn install() {
        static HANDLERS: Once = Once::new();
        #[expect(unsafe_code, reason = "nothing safe hears of every fork")]
        // SAFETY: the handlers take no arguments and do not unwind, and the one that runs in the child
        // takes only locks that the gate, which its own thread holds, keeps free.
        HANDLERS.call_once(|| unsafe {
            libc::pthread_atfork(Some(before), Some(after), Some(in_child));
        });
    }

    extern "C" fn before() {
        let gate = GATE.write().unwrap_or_else(PoisonError::into_inner);
        for slot in lock(&SLOTS).iter().filter_map(Weak::upgrade) {
            lock(&slot).take();
        }
        _ = FORKING.try_with(|held| held.replace(Some(gate)));
    }

    extern "C" fn in_child() {
        lock(&LOCKS).iter().filter_map(Weak::upgrade).for_each(|held| lock(&held).clear());
        for socket in lock(&SOCKETS).drain(..) {
            #[expect(unsafe_code, reason = "the socket's owner is out of reach")]
            // SAFETY: the descriptor is open, and the only thread that uses it is not in the child.
            unsafe {
                libc::close(socket)
            };
        }
        after();
    }

    extern "C" fn after() {
        _ = FORKING.try_with(RefCell::take);
    }
}
