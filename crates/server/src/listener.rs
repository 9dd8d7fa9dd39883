//! Accepts connections, and limits those that have shown no key yet.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sandcell::{Error, Result};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::{Shared, routes};

/// The most connections that have shown no key yet. Past this the oldest is closed, so that idle
/// connections cannot keep clients out.
pub(crate) const MAX_UNAUTHENTICATED: usize = 512;
/// How long a connection may last without becoming a WebSocket. It includes the wait for room.
const HANDSHAKE: Duration = Duration::from_secs(10);
const MAX_REQUEST: usize = 16 << 10;

/// The connections that have shown no key yet, oldest first, each with the signal that closes it.
type Unauthenticated = Arc<Mutex<BTreeMap<u64, Arc<Notify>>>>;

/// The other end of a connection.
#[derive(Debug, Clone)]
pub(crate) struct Peer {
    /// The connection's serial number.
    pub id: u64,
    /// `None` for a connection over the standard streams.
    pub address: Option<SocketAddr>,
    unauthenticated: Unauthenticated,
}

impl Peer {
    pub(crate) fn on_stdio(id: u64) -> Self {
        Self { id, address: None, unauthenticated: Unauthenticated::default() }
    }

    /// Stops counting it as unauthenticated, because it has shown a key or has gone.
    pub(crate) fn stop_counting(&self) {
        self.unauthenticated.lock().remove(&self.id);
    }
}

pub(crate) fn tls((certificate, key): &(PathBuf, PathBuf)) -> Result<TlsAcceptor> {
    let wrong = |what: &str, path: &PathBuf, why: String| {
        Error::Usage(format!("cannot use {} as the TLS {what} in PEM form: {why}", path.display()))
    };
    let chain = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .map_err(|error| wrong("certificate", certificate, error.to_string()))?;
    let secret =
        PrivateKeyDer::from_pem_file(key).map_err(|error| wrong("key", key, error.to_string()))?;
    let config = ServerConfig::builder_with_provider(sandcell_remote::crypto())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(|error| wrong("certificate of that key", certificate, error.to_string()))?;
    Ok(Arc::new(config).into())
}

pub(crate) async fn accept(socket: TcpListener, tls: Option<TlsAcceptor>, server: Arc<Shared>) {
    let (router, unauthenticated) = (routes::router(server.clone()), Unauthenticated::default());
    for id in 1.. {
        let (stream, address) = match socket.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                server.log.warn("accept_failed", json!({ "message": error.to_string() }));
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let evicted = Arc::new(Notify::new());
        {
            let mut unauthenticated = unauthenticated.lock();
            unauthenticated.insert(id, evicted.clone());
            if unauthenticated.len() > MAX_UNAUTHENTICATED {
                unauthenticated.pop_first().iter().for_each(|(_, oldest)| oldest.notify_one());
                server.metrics.refused("crowded");
            }
        }
        let peer = Peer { id, address: Some(address), unauthenticated: unauthenticated.clone() };
        let (tls, router) = (tls.clone(), router.clone().layer(Extension(peer.clone())));
        tokio::spawn(async move {
            tokio::select! {
                _ = timeout(HANDSHAKE, secure(stream, tls, router)) => {}
                () = evicted.notified() => {}
            }
            peer.stop_counting();
        });
    }
}

async fn secure(stream: TcpStream, tls: Option<TlsAcceptor>, router: Router) {
    let _ = stream.set_nodelay(true);
    match tls {
        None => serve(stream, router).await,
        Some(tls) => {
            if let Ok(stream) = tls.accept(stream).await {
                serve(stream, router).await;
            }
        }
    }
}

pub(crate) async fn serve(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    router: Router,
) {
    let mut builder = http1::Builder::new();
    builder.max_buf_size(MAX_REQUEST);
    let connection =
        builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let _ = connection.with_upgrades().await;
}
