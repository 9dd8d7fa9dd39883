//! The engine's command that runs a container, for as long as the container lives.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::process::{Child, ChildStdin, ChildStdout};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sandcell_backend::{CancelCheck, Context, Result};
use tokio::runtime::Handle;

use super::ContainerOptions;
use super::engine::Engine;

/// How long a container has to end by itself, before it is killed.
pub(super) const STOP_TIMEOUT: Duration = Duration::from_secs(5);
/// How many of the last bytes of a command's stderr are kept.
const KEPT: usize = 2000;
const POLL: Duration = Duration::from_millis(5);

/// The container's stdout and stdin.
#[cfg(unix)]
pub(super) type Pipes = (tokio::net::unix::pipe::Receiver, tokio::net::unix::pipe::Sender);
#[cfg(windows)]
pub(super) type Pipes = (tokio::process::ChildStdout, tokio::process::ChildStdin);

#[cfg(unix)]
fn pipes(stdout: ChildStdout, stdin: ChildStdin) -> io::Result<Pipes> {
    use tokio::net::unix::pipe::{Receiver, Sender};
    Ok((Receiver::from_owned_fd(stdout.into())?, Sender::from_owned_fd(stdin.into())?))
}

#[cfg(windows)]
fn pipes(stdout: ChildStdout, stdin: ChildStdin) -> io::Result<Pipes> {
    use tokio::process as asynchronous;
    Ok((asynchronous::ChildStdout::from_std(stdout)?, asynchronous::ChildStdin::from_std(stdin)?))
}

/// Dropping it does nothing, because a fork of the host may drop its copy.
pub(super) struct Process {
    engine: Engine,
    /// The container's name.
    name: String,
    /// `None` once it has been stopped.
    child: Mutex<Option<Child>>,
    said: LastWords,
}

impl Process {
    /// Starts a container, whose pipes belong to `runtime`. Gives `None` if the engine is not
    /// installed.
    pub(super) fn start(
        engine: Engine,
        options: &ContainerOptions,
        runtime: &Handle,
    ) -> Result<Option<(Self, Pipes)>> {
        let name = format!(
            "sandcell-{}-{:08x}",
            std::process::id(),
            RandomState::new().hash_one(()) as u32
        );
        let Some(mut child) = engine.run(&name, options)? else { return Ok(None) };
        let (stdout, stdin) = child.stdout.take().zip(child.stdin.take()).expect("they are piped");
        let said = LastWords::of(&mut child);
        let process = Self { engine, name, child: Mutex::new(Some(child)), said };
        let _inside = runtime.enter();
        let pipes = pipes(stdout, stdin).inspect_err(|_| drop(process.stop()));
        Ok(Some((process, pipes.context("read the container's streams")?)))
    }

    /// Waits until the container, which has been told to end, is gone. Returns the last of what it
    /// and the engine wrote to stderr.
    pub(super) fn stop(&self) -> String {
        // The lock is kept to the end, so that a second caller waits too.
        let mut child = self.child.lock();
        if let Some(mut child) = child.take() {
            let give_up = Instant::now() + STOP_TIMEOUT;
            // The container may outlive a command that was killed.
            if !wait(&mut child, &mut || Instant::now() < give_up) {
                self.engine.remove(&self.name);
            }
        }
        self.said.text()
    }
}

/// Waits for a command, or kills it once `keep_waiting` ends. Returns whether it succeeded.
pub(super) fn wait(child: &mut Child, keep_waiting: CancelCheck<'_>) -> bool {
    loop {
        match child.try_wait() {
            Ok(Some(status)) => return status.success(),
            Ok(None) if keep_waiting() => thread::sleep(POLL),
            Ok(None) => {
                let _ = child.kill().and_then(|()| child.wait());
                return false;
            }
            // A host that ignores SIGCHLD is never told how a child ended.
            Err(_) => return false,
        }
    }
}

/// The end of what a command writes to stderr. A thread reads it all, so that the pipe never fills.
pub(super) struct LastWords {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl LastWords {
    pub(super) fn of(child: &mut Child) -> Self {
        let mut stderr = child.stderr.take().expect("it is piped");
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let (kept, mut buffer) = (bytes.clone(), [0; KEPT]);
        let read = move || {
            loop {
                let count = match stderr.read(&mut buffer) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    Ok(0) | Err(_) => return,
                    Ok(count) => count,
                };
                let mut kept = kept.lock();
                kept.extend(&buffer[..count]);
                let excess = kept.len().saturating_sub(KEPT);
                kept.drain(..excess);
            }
        };
        let reader = thread::Builder::new().name("sandcell-engine".into()).spawn(read).ok();
        Self { bytes, reader }
    }

    /// What a command that has ended said.
    pub(super) fn text(&self) -> String {
        // A process that the command has left behind may keep the pipe open.
        let give_up = Instant::now() + Duration::from_secs(1);
        while self.reader.iter().any(|it| !it.is_finished()) && Instant::now() < give_up {
            thread::sleep(POLL);
        }
        match String::from_utf8_lossy(&self.bytes.lock()).trim() {
            "" => "nothing".into(),
            text => text.into(),
        }
    }
}
