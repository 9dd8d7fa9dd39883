//! A thread that each process starts for itself, when it first has something to send to it.

use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, Sender};

use sandcell_backend::Owner;

/// A forked child has no threads, so it adds its own to the end of a chain. A mutex would not do
/// here, since a fork could copy it while it was held.
pub(crate) struct Background<T> {
    name: &'static str,
    work: fn(Receiver<T>),
    first: OnceLock<Box<Thread<T>>>,
}

struct Thread<T> {
    owner: Owner,
    items: Sender<T>,
    next: OnceLock<Box<Self>>,
}

impl<T: Send + 'static> Background<T> {
    pub(crate) const fn new(name: &'static str, work: fn(Receiver<T>)) -> Self {
        Self { name, work, first: OnceLock::new() }
    }

    /// This process's place in the chain, which is empty until it first sends something.
    fn slot(&self) -> &OnceLock<Box<Thread<T>>> {
        let mut slot = &self.first;
        while let Some(inherited) = slot.get().filter(|thread| !thread.owner.is_current()) {
            slot = &inherited.next;
        }
        slot
    }

    pub(crate) fn has_started(&self) -> bool {
        self.slot().get().is_some()
    }

    /// Returns `false` if the system has no thread to spare.
    pub(crate) fn send(&self, item: T) -> bool {
        let slot = self.slot();
        if slot.get().is_none() {
            let ((items, queue), work) = (mpsc::channel(), self.work);
            let thread = std::thread::Builder::new().name(self.name.into());
            if thread.spawn(move || work(queue)).is_ok() {
                let (owner, next) = (Owner::current(), OnceLock::new());
                _ = slot.set(Box::new(Thread { owner, items, next }));
            }
        }
        slot.get().is_some_and(|thread| thread.items.send(item).is_ok())
    }
}
