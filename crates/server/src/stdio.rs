//! Serves one pool over the standard streams, as the first process of that pool's container.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::{Extension, Router};
use sandcell_backend::{CancelCheck, Context, Error, Result};
use sandcell_remote::Link;
use sandcell_remote::stdio::{
    GREETING, MAX_SESSIONS, Multiplexer, Settings, VERSION, control_link,
};
use sandcell_remote::wire::Response;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::cache::Cache;
use crate::listener::{self, Peer};
use crate::log::Log;
use crate::{Access, MemoryBound, PoolOptions, Shared, fit_descriptor_limit, probe, routes};

/// How long the pool may take to answer the greeting.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// A pool's sessions may be idle for as long as they like, as local ones may.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const CACHE_SIZE: &str = "10GiB";

/// Serves until the pool has closed or has fallen silent, or until `keep_serving` ends.
///
/// It takes over stdin and stdout. Whatever this process prints from then on goes to stderr.
pub fn serve_stdio(python: PathBuf, package: PathBuf, keep_serving: CancelCheck<'_>) -> Result<()> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    // All traffic passes through one task, so more threads would only hand it to each other.
    let runtime = builder.worker_threads(1).thread_name("sandcell-net").enable_all().build();
    let runtime = runtime.context("start a thread")?;
    let router = Arc::new(OnceLock::new());
    let (mut control, accepting) = runtime.block_on(connect(router.clone())).map_err(|error| {
        Error::Usage(format!("--stdio is for a pool to start, and none answers: {error}"))
    })?;
    control.set_timeout(FOREVER);
    let Ok((settings, _)) = control.receive(keep_serving) else { return Ok(()) };

    let server = match start(settings, python, package) {
        Ok(server) => {
            router.get_or_init(|| routes::router(server.clone()));
            control.send(&Response::Ready, Vec::new());
            Some(server)
        }
        Err(error) => {
            control.send(&Response::Refused(error.into()), Vec::new());
            None
        }
    };
    // The pool sends nothing more, so this waits for the link's end.
    let _ = control.receive::<()>(keep_serving);
    // Sessions are told nothing from here, since the pool knows better why they have ended.
    accepting.abort();
    let _ = runtime.block_on(accepting);
    if let Some(server) = server {
        server.tenants.close();
        server.cache.remove();
    }
    runtime.shutdown_background();
    Ok(())
}

fn start(
    Settings { preload, isolation, memory }: Settings,
    python: PathBuf,
    package: PathBuf,
) -> Result<Arc<Shared>> {
    let (python, package, log) = (Some(python), Some(package), Log(false));
    let memory = memory.as_deref().map(MemoryBound::new).transpose()?;
    let capacity = fit_descriptor_limit(MAX_SESSIONS, log);
    let cache = Cache::new(&std::env::temp_dir(), CACHE_SIZE)?;
    // The pool's first connection tries the preloads, so the probe need not import them too.
    let bare = PoolOptions { python, package, preload: Vec::new(), isolation, memory };
    let welcome = probe::run(&bare, &[cache.folder().to_owned()])?;
    let pool = PoolOptions { preload, ..bare };
    Ok(Shared::new(Access::Open, pool, welcome, cache, capacity, FOREVER, log))
}

/// Greets the pool. Returns the control link, and the task that serves the other connections.
async fn connect(router: Arc<OnceLock<Router>>) -> io::Result<(Link, tokio::task::JoinHandle<()>)> {
    let (reader, writer) = take_streams()?;
    let mut multiplexer = Multiplexer::new(read_ahead(reader), writer, Role::Server);
    let first = timeout(ANSWER_TIMEOUT, multiplexer.accept()).await?;
    let first = first.ok_or(ErrorKind::UnexpectedEof)?;
    let (control, controlling) = control_link(first, Role::Server).await?;
    tokio::spawn(controlling);
    Ok((control, tokio::spawn(accept(multiplexer, router))))
}

/// Writes the greeting, and leaves nothing else in this process able to use the streams.
fn take_streams() -> io::Result<(Receiver, Sender)> {
    let stdin = io::stdin().as_fd().try_clone_to_owned()?;
    let mut stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    if stdin.is_terminal() {
        return Err(io::Error::other("stdin is a terminal"));
    }
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    stdout.write_all(format!("{GREETING}{VERSION}\n").as_bytes())?;
    rustix::io::ioctl_fionbio(&stdin, true)?;
    rustix::io::ioctl_fionbio(&stdout, true)?;
    // An engine may give sockets in place of pipes, which work as well.
    Ok((Receiver::from_owned_fd_unchecked(stdin)?, Sender::from_file_unchecked(stdout)?))
}

/// Reads whatever arrives, even while nothing can be written. The multiplexer stops reading while
/// it owes a reply to a ping, so two of them with full pipes could otherwise wait for each other.
/// The connections' windows bound how much this holds.
fn read_ahead(mut reader: Receiver) -> impl AsyncRead + Send + Unpin + 'static {
    let (ahead, mut writer) = tokio::io::duplex(usize::MAX);
    tokio::spawn(async move { tokio::io::copy(&mut reader, &mut writer).await });
    ahead
}

async fn accept(
    mut multiplexer: Multiplexer<impl AsyncRead + Unpin, impl AsyncWrite + Unpin>,
    router: Arc<OnceLock<Router>>,
) {
    for id in 1.. {
        let Some(stream) = multiplexer.accept().await else { return };
        if let Some(router) = router.get() {
            let router = router.clone().layer(Extension(Peer::on_stdio(id)));
            tokio::spawn(listener::serve(stream, router));
        }
    }
}
