//! A pool's container: starts it, notices its end, and starts another when one is needed.
//!
//! ```text
//! host ◀─ pipes ─▶ docker run, or podman run ◀─▶ sandcell serve --stdio ─▶ cells
//! ```

mod engine;
mod process;

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sandcell_backend::{CancelCheck, Error, Result, clip};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::Link;
use crate::dialer::{OPEN_TIMEOUT, POLL};
use crate::stdio::{self, GREETING, Multiplexer, Opener, Settings, VERSION};
use crate::wire::{CHUNK, Refusal, Response};
use engine::{Engine, Obstacle};
pub use engine::{check_image_name, running_engine};
use process::{Pipes, Process, STOP_TIMEOUT};

/// How long an engine may take to start a container. It may first have to wake a virtual machine.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// What the sessions of a container that has ended are told.
const ENDED: &str = "the pool's container stopped, and the pool will start another";

/// What container a pool wants.
#[derive(Debug, Clone)]
pub struct ContainerOptions {
    /// Its image, which the engine must have already.
    pub image: String,
    /// Its runtime, as the engine takes it.
    pub runtime: Option<String>,
    /// The options of the pool inside it.
    pub settings: Settings,
}

impl ContainerOptions {
    /// The error for a template that could not start, most likely for lack of a preload.
    pub(crate) fn template_error(&self, why: &str) -> Error {
        let (image, why) = (&self.image, clip(why, 5000));
        Error::Template(format!(
            "the container of {image} cannot be used: {why}\nTo make an image with more packages, \
             run `sandcell image build --base {image} --tag NAME PACKAGE`."
        ))
    }
}

/// Cuts every session's link, and gives them this reason.
type CutAll = Arc<dyn Fn(&str) + Send + Sync>;

pub(crate) struct Container {
    runtime: Handle,
    cut_all: CutAll,
    /// The lock is held while a container starts.
    current: Mutex<Option<Running>>,
}

struct Running {
    process: Arc<Process>,
    control: Link,
    opener: Opener,
}

/// What the task that serves a container's streams first reports.
enum Greeting {
    SameVersion(Link, Opener),
    OtherVersion(String),
}

impl std::fmt::Debug for Container {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Container").finish_non_exhaustive()
    }
}

impl Container {
    pub(crate) fn new(runtime: Handle, cut_all: CutAll) -> Self {
        Self { runtime, cut_all, current: Mutex::default() }
    }

    /// The way to connect to the container, which is first started if none is running.
    pub(crate) fn opener(
        &self,
        options: &ContainerOptions,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<Opener> {
        let mut current = loop {
            match self.current.try_lock_for(POLL) {
                Some(current) => break current,
                None if keep_waiting() => {}
                None => return Err(Error::Interrupted),
            }
        };
        if let Some(running) = current.as_ref().filter(|it| it.control.ending().is_none()) {
            return Ok(running.opener.clone());
        }
        current.take().into_iter().for_each(Running::stop);
        Ok(current.insert(self.start(options, keep_waiting)?).opener.clone())
    }

    /// Ends the container, and waits until it is gone. One that is still starting is ended by the
    /// caller of [`opener`](Self::opener), whose `keep_waiting` must now say so.
    pub(crate) fn close(&self) {
        let current = self.current.try_lock_for(2 * STOP_TIMEOUT);
        current.into_iter().filter_map(|mut it| it.take()).for_each(Running::stop);
    }

    /// Uses the first engine that is running and has the image.
    fn start(&self, options: &ContainerOptions, keep_waiting: CancelCheck<'_>) -> Result<Running> {
        check_image_name(&options.image)?;
        let mut obstacles = Vec::new();
        for engine in Engine::ALL {
            match self.start_with(engine, options, keep_waiting)? {
                Ok(running) => return running.set_up(options, keep_waiting),
                Err(obstacle) => obstacles.push((engine, obstacle)),
            }
        }
        Err(engine::explain(&obstacles))
    }

    /// The inner error is one that another engine may not have.
    fn start_with(
        &self,
        engine: Engine,
        options: &ContainerOptions,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<Result<Running, Obstacle>> {
        let image = &options.image;
        let Some((process, pipes)) = Process::start(engine, options, &self.runtime)? else {
            return Ok(Err(Obstacle::NotInstalled));
        };
        let (process, (tell, told)) = (Arc::new(process), mpsc::channel());
        let serving = serve(pipes, process.clone(), tell, self.cut_all.clone());
        let task = self.runtime.spawn(serving);
        let greeting = await_greeting(&told, keep_waiting);
        if let Ok(Some(Greeting::SameVersion(control, opener))) = greeting {
            return Ok(Ok(Running { process, control, opener }));
        }
        task.abort();
        let said = process.stop();
        match greeting? {
            Some(Greeting::OtherVersion(theirs)) => {
                Err(Engine::wrong_image(image, &format!("has sandcell {}", clip(&theirs, 40))))
            }
            // The first release had no way to serve its standard streams.
            _ if said.contains("unrecognized arguments: --stdio") => {
                Err(Engine::wrong_image(image, "has an older sandcell"))
            }
            _ => match engine.obstacle(Some(image), keep_waiting)? {
                Some(obstacle) => Ok(Err(obstacle)),
                None => Err(engine.could_not_run(options, &said)),
            },
        }
    }
}

impl Running {
    /// Sends the pool's settings, and waits until the server has tried them.
    fn set_up(mut self, options: &ContainerOptions, keep_waiting: CancelCheck<'_>) -> Result<Self> {
        self.control.send(&options.settings, Vec::new());
        self.control.set_timeout(OPEN_TIMEOUT);
        let answer = match self.control.receive(keep_waiting) {
            Ok((Response::Ready, _)) => return Ok(self),
            answer => answer,
        };
        let (process, name) = (self.process.clone(), format!("the container of {}", options.image));
        self.stop();
        Err(match answer {
            Ok((Response::Refused(Refusal::Other(why)), _)) => Error::Usage(clip(&why, 5000)),
            Ok((Response::Refused(refusal), _)) => refusal.into_error(&name),
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => Error::Interrupted,
            _ => Error::Server(format!("{name} stopped while it was starting: {}", process.stop())),
        })
    }

    fn stop(self) {
        drop(self.control);
        self.process.stop();
    }
}

/// Gives `None` if the engine's command ends, or takes too long, without a greeting.
fn await_greeting(
    told: &mpsc::Receiver<Greeting>,
    keep_waiting: CancelCheck<'_>,
) -> Result<Option<Greeting>> {
    let give_up = Instant::now() + START_TIMEOUT;
    while Instant::now() < give_up {
        match told.recv_timeout(POLL) {
            Ok(greeting) => return Ok(Some(greeting)),
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) if keep_waiting() => {}
            Err(RecvTimeoutError::Timeout) => return Err(Error::Interrupted),
        }
    }
    Ok(None)
}

/// Serves a container's streams until they end or it stops answering, and then removes it.
async fn serve(
    (reader, writer): Pipes,
    process: Arc<Process>,
    tell: mpsc::Sender<Greeting>,
    cut_all: CutAll,
) -> Option<()> {
    let mut reader = BufReader::with_capacity(CHUNK, reader);
    let version = read_version(&mut reader).await?;
    if version != VERSION {
        return tell.send(Greeting::OtherVersion(version)).ok();
    }
    let mut multiplexer = Multiplexer::new(reader, writer, Role::Client);
    let first = multiplexer.open_first().await.ok()?;
    let (control, controlling) = stdio::control_link(first, Role::Client).await.ok()?;
    let (hangup, (opener, requests)) = (control.hangup(), Opener::new());
    tell.send(Greeting::SameVersion(control, opener)).ok()?;

    let is_open = tokio::select! {
        biased;
        () = multiplexer.serve_requests(requests) => false,
        () = controlling => true,
    };
    // No other task has run since the streams ended, so each session gets this reason.
    cut_all(ENDED);
    hangup.cut(ENDED);
    if is_open {
        // An engine's command dies if it writes to a closed pipe, before it has tidied up.
        let _ = timeout(STOP_TIMEOUT, multiplexer.accept()).await;
    }
    drop(multiplexer);
    tokio::task::spawn_blocking(move || process.stop()).await.ok().map(drop)
}

/// Reads up to the end of the greeting. An image's interpreter may have printed something first.
async fn read_version(reader: impl AsyncBufRead + Unpin) -> Option<String> {
    let mut lines = reader.take(CHUNK as u64).split(b'\n');
    loop {
        let line = lines.next_segment().await.ok()??;
        if let Some((_, version)) = String::from_utf8_lossy(&line).split_once(GREETING) {
            return Some(version.into());
        }
    }
}
