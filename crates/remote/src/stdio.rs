//! Many connections to one server, over its standard streams.
//!
//! ```text
//! ◀ the greeting, a line with the server's version
//! the control link   Settings ▶   ◀ Ready or Refused   heartbeats, until either end is gone
//! any other stream   what a connection over the network would carry
//! ```
//!
//! After the greeting both ends speak yamux. Each of its streams has a window of its own, so a
//! session that stops reading holds up no other.

use std::future::poll_fn;
use std::io;
use std::task::Poll;

use sandcell_protocol::Isolation;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite, BufWriter, Join};
use tokio::sync::{mpsc, oneshot};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
use yamux::{Config, Connection, DEFAULT_CREDIT, Mode};

use crate::wire::CHUNK;
use crate::{Link, socket_config};

/// How the greeting begins. It must never change, since it lets any two versions tell that they
/// differ.
pub const GREETING: &str = "sandcell on stdio, version ";
/// The version of sandcell that this is.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The most sessions that one container serves.
pub const MAX_SESSIONS: u32 = 4096;
/// Passing this would end every stream, so it leaves room for clients that wait or are closing.
const MAX_STREAMS: usize = 3 * MAX_SESSIONS as usize;
/// How far the windows of busy streams may grow, together.
const WINDOW_GROWTH: usize = 64 << 20;

/// The options of a pool that its container must know. They are sent as data, so that they are never
/// part of a command.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Settings {
    /// The modules to preload.
    pub preload: Vec<String>,
    /// The mode that the pool insists on.
    pub isolation: Option<Isolation>,
    /// The bound on the memory of all sessions.
    pub memory: Option<String>,
}

/// One connection.
pub type Stream = Compat<yamux::Stream>;

/// One end of the standard streams. Its connections move only while one of its methods is awaited.
pub struct Multiplexer<R, W>(Connection<Compat<Join<R, BufWriter<W>>>>);

impl<R: AsyncRead + Unpin, W: AsyncWrite + Unpin> Multiplexer<R, W> {
    /// The end of the client or of the server, as `role` says.
    pub fn new(reader: R, writer: W, role: Role) -> Self {
        let mut config = Config::default();
        config
            .set_max_connection_receive_window(Some(
                MAX_STREAMS * DEFAULT_CREDIT as usize + WINDOW_GROWTH,
            ))
            .set_max_num_streams(MAX_STREAMS);
        // The buffer joins a frame's head and body, which would each wake every process on the way.
        let streams = tokio::io::join(reader, BufWriter::with_capacity(CHUNK, writer));
        let mode = if role == Role::Client { Mode::Client } else { Mode::Server };
        Self(Connection::new(streams.compat(), config, mode))
    }

    /// The client's next connection, or `None` once the streams have ended.
    pub async fn accept(&mut self) -> Option<Stream> {
        Some(poll_fn(|context| self.0.poll_next_inbound(context)).await?.ok()?.compat())
    }

    /// Opens the first connection.
    pub(crate) async fn open_first(&mut self) -> io::Result<Stream> {
        let stream = poll_fn(|context| self.0.poll_new_outbound(context)).await;
        Ok(stream.map_err(io::Error::other)?.compat())
    }

    /// Opens a connection for each request. It ends with the streams, or if the server opens one.
    pub(crate) async fn serve_requests(&mut self, mut requests: Requests) {
        let mut waiting: Option<oneshot::Sender<Stream>> = None;
        poll_fn(|context| {
            loop {
                if waiting.is_none()
                    && let Poll::Ready(request) = requests.poll_recv(context)
                {
                    waiting = request;
                }
                let Some(request) = waiting.take() else { break };
                match self.0.poll_new_outbound(context) {
                    Poll::Ready(Ok(stream)) => drop(request.send(stream.compat())),
                    Poll::Ready(Err(_)) => return Poll::Ready(()),
                    Poll::Pending => {
                        waiting = Some(request);
                        break;
                    }
                }
            }
            self.0.poll_next_inbound(context).map(drop)
        })
        .await;
    }
}

type Requests = mpsc::UnboundedReceiver<oneshot::Sender<Stream>>;

/// Asks the client's [`Multiplexer`] for connections, from any task.
#[derive(Debug, Clone)]
pub(crate) struct Opener(mpsc::UnboundedSender<oneshot::Sender<Stream>>);

impl Opener {
    pub(crate) fn new() -> (Self, Requests) {
        let (sender, requests) = mpsc::unbounded_channel();
        (Self(sender), requests)
    }

    /// A new connection, or `None` if the streams have ended.
    pub(crate) async fn open(&self) -> Option<Stream> {
        let (request, answer) = oneshot::channel();
        self.0.send(request).ok()?;
        answer.await.ok()
    }
}

/// Makes the control link on the first connection. The caller must run the returned future, which
/// ends when the other end has closed the link or has fallen silent.
///
/// The end of the streams would not be enough to tell that the client is gone, since a process that
/// it has forked may keep them open.
pub async fn control_link(
    stream: Stream,
    role: Role,
) -> io::Result<(Link, impl Future<Output = ()>)> {
    let socket = WebSocketStream::from_raw_socket(stream, role, Some(socket_config())).await;
    Link::new(socket, 1 << 20, 0)
}
