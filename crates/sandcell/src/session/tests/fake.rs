//! A cell that says what a test tells it to, and a clock that moves only when a test moves it.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use sandcell_backend::files::{Changes, Ledger, Spool, Stamp};
use sandcell_backend::{
    Backend, CancelCheck, Capabilities, Cell, CellChannel, CellRequest, End, Exit, PoolUsage,
    Status,
};
use sandcell_protocol::{Cause, Fault, FromCell, Inbox, Raised, ToCell};

use crate::run::Clock;
use crate::{Isolation, Result, Value};

/// What a test makes its script do.
#[derive(Debug)]
pub(super) enum Act {
    /// Calls a tool with one argument, under a number of the cell's own.
    Call(u64, &'static str, i64),
    Withdraw(u64),
    Write(&'static str),
    Succeed,
    Fail,
    Crash,
}

/// The state of the fake cell and clock, which a test sets and reads.
#[derive(Debug)]
pub(super) struct World {
    pub now: Instant,
    pub script: VecDeque<Act>,
    /// The answers that the script got, by the number of the call.
    pub replies: Vec<(u64, Option<Raised>)>,
    /// What the engine did to the cell, in order.
    pub log: Vec<&'static str>,
    pub dead: bool,
    /// `None` while the run's clock stands still.
    deadline: Option<Instant>,
    token: u64,
    unsaved_files: Vec<&'static str>,
    has_checkpoint: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Fake(pub Arc<Mutex<World>>);

impl Fake {
    pub(super) fn new() -> Self {
        Self(Arc::new(Mutex::new(World {
            now: Instant::now(),
            script: VecDeque::new(),
            replies: Vec::new(),
            log: Vec::new(),
            dead: false,
            deadline: None,
            token: 0,
            unsaved_files: Vec::new(),
            has_checkpoint: false,
        })))
    }

    pub(super) fn pass(&self, seconds: u64) {
        self.0.lock().now += Duration::from_secs(seconds);
    }
}

impl Clock for Fake {
    fn now(&self) -> Instant {
        self.0.lock().now
    }
}

impl Backend for Fake {
    fn capabilities(&self, _: CancelCheck<'_>) -> Result<Capabilities> {
        Ok(Capabilities::new(Isolation::Namespaces, 0, true))
    }

    fn usage(&self) -> PoolUsage {
        PoolUsage::default()
    }

    fn open(
        &self,
        _: CellRequest<'_>,
        _: Option<CancelCheck<'_>>,
    ) -> Result<Option<Box<dyn Cell>>> {
        let mut world = self.0.lock();
        (world.dead, world.has_checkpoint) = (false, false);
        world.log.push("open");
        Ok(Some(Box::new(self.clone())))
    }

    fn close(&self) {}
}

// The run reads the clock, so the world is never locked while the run is called.
impl Cell for Fake {
    fn is_dead(&mut self) -> bool {
        self.0.lock().dead
    }

    fn is_settled(&mut self, _: bool) -> bool {
        true
    }

    fn update_mount(
        &mut self,
        _: &str,
        _: &std::path::Path,
        _: CancelCheck<'_>,
    ) -> Result<(), String> {
        Ok(())
    }

    fn add_upload(&mut self, _: &str, _: &crate::File, _: CancelCheck<'_>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn cannot_fork(&mut self, _: Option<CancelCheck<'_>>) -> Option<bool> {
        Some(false)
    }

    fn begin(&mut self, deadline: Instant) {
        self.0.lock().deadline = Some(deadline);
    }

    fn flush(&mut self, run: &mut dyn CellChannel) {
        let (mut bytes, mut inbox) = (Vec::new(), Inbox::new(1 << 20, 1 << 20));
        run.flush(&mut bytes).unwrap();
        let (interrupted, deadline) = (run.take_interruption(), run.take_deadline());
        let mut world = self.0.lock();
        world.deadline = deadline.unwrap_or(world.deadline);
        if interrupted {
            world.log.push("interrupt");
            world.script = [Act::Fail].into();
        }
        inbox.fill(&bytes[..]).unwrap();
        while let Some((message, _)) = inbox.take().unwrap() {
            match message {
                ToCell::Run(order) => world.token = order.run,
                ToCell::Reply { call, raised } => world.replies.push((call, raised)),
                _ => {}
            }
        }
    }

    fn exchange(&mut self, run: &mut dyn CellChannel) {
        let mut world = self.0.lock();
        let timed_out = world.deadline.is_some_and(|deadline| world.now >= deadline);
        let act = if timed_out { Some(Act::Fail) } else { world.script.pop_front() };
        match act {
            Some(Act::Write(name)) => world.unsaved_files.push(name),
            Some(Act::Crash) => world.dead = true,
            _ => {}
        }
        let (token, dead) = (world.token, world.dead);
        drop(world);
        let encode = |value: Value| value.encode(u64::MAX).unwrap();
        match act {
            Some(Act::Call(call, tool, argument)) => {
                let sent = vec![Value::Tuple(vec![argument.into()]), Value::Dict(Vec::new())];
                let message = FromCell::Call { run: token, call, tool: Some(tool.into()) };
                run.receive(message, encode(Value::Tuple(sent)));
            }
            Some(Act::Withdraw(call)) => run.receive(FromCell::Cancel { call }, Vec::new()),
            Some(Act::Succeed) => {
                run.receive(FromCell::Done { run: token, fault: None }, encode(42.into()));
            }
            Some(Act::Fail) => {
                let fault = Fault {
                    cause: Cause::Script,
                    type_name: "ValueError".into(),
                    message: String::new(),
                    traceback: String::new(),
                    line: None,
                };
                run.receive(FromCell::Done { run: token, fault: Some(fault) }, Vec::new());
            }
            Some(Act::Crash) => run.end(End::Died),
            Some(Act::Write(_)) | None => {}
        }
        if run.has_ended() {
            run.close(Status { timed_out, dead, ..Status::default() });
        }
    }

    fn out_is_empty(&mut self) -> bool {
        self.0.lock().unsaved_files.is_empty()
    }

    fn survey(&mut self, _: bool, _: CancelCheck<'_>) -> (Status, Option<Exit>) {
        (Status { dead: self.is_dead(), ..Status::default() }, None)
    }

    fn collect(&mut self, ledger: &Ledger, _: SystemTime) -> io::Result<Changes> {
        let mut changes = Changes { ledger: ledger.clone(), ..Changes::default() };
        for name in self.0.lock().unsaved_files.drain(..) {
            let file = Spool::default().store(&b"text"[..], 4)?;
            changes.add_file(name.into(), file, Stamp::default());
        }
        Ok(changes)
    }

    fn checkpoint(&mut self, _: bool) {
        let mut world = self.0.lock();
        world.has_checkpoint = true;
        world.log.push("checkpoint");
    }

    fn roll_back(&mut self) -> bool {
        let mut world = self.0.lock();
        world.log.push("roll back");
        world.dead &= !world.has_checkpoint;
        std::mem::take(&mut world.has_checkpoint)
    }

    fn undo(&mut self, _: &mut Ledger, _: SystemTime) -> bool {
        let mut world = self.0.lock();
        world.unsaved_files.clear();
        world.log.push("undo");
        true
    }

    fn kill(&mut self) {
        self.0.lock().dead = true;
    }
}
