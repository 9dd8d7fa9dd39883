//! A logged-in client, and the thread that moves its bytes.
//!
//! That thread has the only runtime, so the store can be used from any thread, even one of another
//! runtime, and the child of a fork inherits nothing that it would have to shut down.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::pin::Pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll};
use std::thread::Thread;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::oneshot;
use tokio_postgres::Client;
use tokio_postgres::config::SslMode;
use tokio_postgres::tls::MakeTlsConnect;

use super::Address;
use crate::error::Fault;
use crate::fork::{self, lock};

/// An open connection. Dropping this closes it, whether or not the server still answers.
pub(super) struct Channel {
    pub client: Arc<Client>,
    /// When bytes last crossed it.
    pub last_used: Arc<Mutex<Instant>>,
    _stop: oneshot::Sender<()>,
}

/// Logs in to one host within `timeout`. `watcher` is woken when the connection has ended.
pub(super) fn open(
    address: &Arc<Address>,
    host: usize,
    timeout: Duration,
    watcher: Option<Thread>,
) -> Result<Channel, Fault> {
    let (address, (report, reported)) = (Arc::clone(address), mpsc::channel());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (stop, mut stopped) = oneshot::channel();
    let last_used = Arc::new(Mutex::new(Instant::now()));
    let used = Arc::clone(&last_used);
    let serve = async move {
        let login = tokio::select! {
            login = log_in(&address, host, used) => login,
            _ = &mut stopped => return,
        };
        let (client, connection) = match login {
            Ok(login) => login,
            Err(fault) => return report.send(Err(fault)).unwrap_or_default(),
        };
        _ = report.send(Ok(client));
        // The connection comes first, so that it can say goodbye once its client has gone.
        tokio::select! {
            biased;
            _ = connection => watcher.iter().for_each(Thread::unpark),
            _ = stopped => {}
        }
    };
    let thread = std::thread::Builder::new().name("sandcell-store".into());
    thread.spawn(move || runtime.block_on(serve))?;
    let late = |_| Fault::Unreachable(format!("the server did not answer within {timeout:?}"));
    let client = Arc::new(reported.recv_timeout(timeout).map_err(late)??);
    Ok(Channel { client, last_used, _stop: stop })
}

async fn log_in(
    address: &Address,
    host: usize,
    last_used: Arc<Mutex<Instant>>,
) -> Result<(Client, impl Future + use<>), Fault> {
    let (name, port) = &address.hosts[host];
    // PostgreSQL has no TLS on a local socket, whatever the mode.
    let attempts = if name.starts_with('/') { &[SslMode::Disable] } else { address.tls.attempts };
    let mut failure = None;
    for &mode in attempts {
        let unreachable = |why: io::Error| Fault::Unreachable(why.to_string());
        let socket = Socket::connect(name, *port, address.timeout, Arc::clone(&last_used));
        let mut connector = address.tls.connector.clone();
        let tls = MakeTlsConnect::<Socket>::make_tls_connect(&mut connector, name);
        let (mut login, tls) = (address.login.clone(), tls.map_err(io::Error::other)?);
        match login.ssl_mode(mode).connect_raw(socket.map_err(unreachable)?, tls).await {
            Ok(login) => return Ok(login),
            Err(error) => {
                // Only the server's rules or a failed handshake can make the other way succeed.
                let is_final = error.code().is_some_and(|code| code.code() != "28000");
                if is_final {
                    return Err(error.into());
                }
                failure.get_or_insert(error);
            }
        }
    }
    Err(failure.expect("each mode has an attempt").into())
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

struct Socket {
    /// It comes first, so that it is dropped while the descriptor is still this socket's.
    _private: fork::Private,
    stream: Box<dyn Stream>,
    last_used: Arc<Mutex<Instant>>,
}

impl Socket {
    /// This blocks, on a thread that has nothing else to do yet.
    fn connect(
        name: &str,
        port: u16,
        timeout: Duration,
        last_used: Arc<Mutex<Instant>>,
    ) -> io::Result<Self> {
        #[cfg(unix)]
        if name.starts_with('/') {
            let socket =
                std::os::unix::net::UnixStream::connect(format!("{name}/.s.PGSQL.{port}"))?;
            socket.set_nonblocking(true)?;
            let stream = Box::new(tokio::net::UnixStream::from_std(socket)?);
            return Ok(Self { _private: fork::Private::new(&*stream), stream, last_used });
        }
        let places: Vec<_> = (name, port).to_socket_addrs()?.collect();
        let mut socket = Err(io::Error::other("its host has no address"));
        for place in &places {
            // One address that does not answer must leave time for the others.
            socket = socket
                .or_else(|_| TcpStream::connect_timeout(place, timeout / places.len() as u32));
        }
        let socket = socket?;
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        let stream = Box::new(tokio::net::TcpStream::from_std(socket)?);
        Ok(Self { _private: fork::Private::new(&*stream), stream, last_used })
    }

    fn note<T>(&self, polled: Poll<T>) -> Poll<T> {
        if polled.is_ready() {
            *lock(&self.last_used) = Instant::now();
        }
        polled
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.stream).poll_read(context, buffer);
        self.note(polled)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let polled = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.note(polled)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
