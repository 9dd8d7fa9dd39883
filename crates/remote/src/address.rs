//! Where a server is, and opening a WebSocket to it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use sandcell_backend::{Error, Result};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::http::header::{AUTHORIZATION, RETRY_AFTER};
use tokio_tungstenite::tungstenite::http::{HeaderValue, Response};
use tokio_tungstenite::{WebSocketStream, client_async_with_config, tungstenite};
use url::Url;

use crate::socket_config;
use crate::stdio::Opener;
use crate::wire::{NEWEST_HEADER, REFUSAL_HEADER, Refusal, VERSION, VERSION_HEADER};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// A full server keeps a client in its queue before it answers.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

/// Why an attempt to open a pool or a session failed.
pub(crate) enum AttemptError {
    /// The network failed, or the server went away. Another attempt may reach another server.
    Unreachable(String),
    Refused(Refusal),
    /// The client's own failure.
    Own(Error),
}

impl AttemptError {
    pub(crate) fn refused(why: impl ToString) -> Self {
        Self::Refused(Refusal::Other(why.to_string()))
    }
}

/// A server's URL, with the key and the TLS settings for it.
pub(crate) struct Address {
    url: Url,
    authorization: Option<HeaderValue>,
    tls: Option<TlsConnector>,
    /// For a server in a container: the image, and the way to connect in place of the network.
    container: Option<(String, Opener)>,
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.container {
            Some((image, _)) => write!(f, "the container of {image}"),
            None => write!(f, "the server at {}", self.url.as_str().trim_end_matches('/')),
        }
    }
}

impl Address {
    /// Checks a URL and a key. `tls` is filled in only for an https URL, because reading the
    /// trusted roots is slow.
    pub(crate) fn parse(
        url: &str,
        api_key: Option<&str>,
        tls: &OnceLock<Arc<ClientConfig>>,
    ) -> Result<Self> {
        let wrong = |why: &str| Error::Usage(format!("the server's URL {why}"));
        // The errors do not quote the URL, in case the key was passed in its place.
        let url = (Url::parse(url.trim()).ok())
            .filter(|url| ["http", "https"].contains(&url.scheme()))
            .ok_or_else(|| wrong("must look like http://HOST:PORT or https://HOST"))?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err(wrong("takes no user, password or query; give the key as api_key"));
        }
        let authorization = api_key.map(|key| {
            let mut header = HeaderValue::try_from(format!("Bearer {}", key.trim()))
                .map_err(|_| Error::Usage("the API key has characters that no key has".into()))?;
            header.set_sensitive(true);
            Ok(header)
        });
        let tls = (url.scheme() == "https").then(|| tls.get_or_init(tls_config).clone().into());
        Ok(Self { url, authorization: authorization.transpose()?, tls, container: None })
    }

    pub(crate) fn in_container(image: &str, opener: Opener) -> Self {
        let url = Url::parse("http://container").expect("it is a URL");
        Self { url, authorization: None, tls: None, container: Some((image.into(), opener)) }
    }

    /// Opens a socket. Returns it with whether the server is old, and knows only the first protocol.
    pub(crate) async fn dial(
        &self,
        path: &str,
    ) -> Result<(WebSocketStream<Box<dyn Transport>>, bool), AttemptError> {
        let slow = |_| AttemptError::Unreachable("it did not answer in time".into());
        let stream = timeout(CONNECT_TIMEOUT, self.connect()).await.map_err(slow)??;
        let mut url = self.url.clone();
        url.set_path(&format!("{}/{path}", self.url.path().trim_end_matches('/')));
        let _ = url.set_scheme(if self.tls.is_some() { "wss" } else { "ws" });
        let mut request = url.as_str().into_client_request().map_err(AttemptError::refused)?;
        request.headers_mut().insert(VERSION_HEADER, VERSION.into());
        request.headers_mut().extend(self.authorization.clone().map(|it| (AUTHORIZATION, it)));
        let handshake = client_async_with_config(request, stream, Some(socket_config()));
        match timeout(ANSWER_TIMEOUT, handshake).await.map_err(slow)? {
            Ok((socket, response)) if header(&response, VERSION_HEADER).is_some() => {
                let newest = header(&response, NEWEST_HEADER).and_then(|it| it.parse().ok());
                Ok((socket, newest.unwrap_or(VERSION) <= VERSION))
            }
            Ok(_) => Err(AttemptError::refused("it is not a sandcell server")),
            Err(tungstenite::Error::Http(response)) => Err(refused(&response)),
            Err(error) if self.container.is_some() => {
                Err(AttemptError::Unreachable(error.to_string()))
            }
            Err(error) if self.tls.is_none() && !matches!(error, tungstenite::Error::Io(_)) => {
                Err(AttemptError::Unreachable(format!("{error}; if it uses TLS, write https://")))
            }
            Err(error) => Err(AttemptError::Unreachable(error.to_string())),
        }
    }

    async fn connect(&self) -> Result<Box<dyn Transport>, AttemptError> {
        if let Some((_, opener)) = &self.container {
            let stream = opener.open().await;
            return Ok(Box::new(stream.ok_or(AttemptError::Unreachable("it has ended".into()))?));
        }
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let port = self.url.port_or_known_default().unwrap_or_default();
        let unreachable = |error: std::io::Error| AttemptError::Unreachable(error.to_string());
        let stream = TcpStream::connect((host, port)).await.map_err(unreachable)?;
        stream.set_nodelay(true).map_err(unreachable)?;
        let Some(tls) = &self.tls else { return Ok(Box::new(stream)) };
        let name = ServerName::try_from(host.to_owned()).map_err(AttemptError::refused)?;
        match tls.connect(name, stream).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => Err(match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(_)) => AttemptError::refused(format!(
                    "{error}; to trust a certificate authority of your own, set SSL_CERT_FILE. \
                     A self-signed certificate must also say CA:FALSE"
                )),
                Some(_) => {
                    AttemptError::refused(format!("{error}; if it has no TLS, write http://"))
                }
                None => unreachable(error),
            }),
        }
    }
}

fn refused<T>(response: &Response<T>) -> AttemptError {
    let (status, own) = (response.status(), header(response, REFUSAL_HEADER));
    let why = own.map_or(format!("it answered {status}"), String::from);
    let hint = header(response, RETRY_AFTER.as_str()).and_then(|it| it.parse::<u32>().ok());
    match (status.as_u16(), hint) {
        (429 | 503, Some(seconds)) => {
            AttemptError::Refused(Refusal::Busy(why, Duration::from_secs(seconds.into())))
        }
        // A load balancer answers with these until it has found a server that works.
        (502..=504, _) => AttemptError::Unreachable(why),
        _ if own.is_some() => AttemptError::refused(why),
        _ => AttemptError::refused(format!("{why}, so it is not a sandcell server")),
    }
}

fn header<'a, T>(response: &'a Response<T>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// The cryptography behind TLS.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is light to build")]
pub fn crypto() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn tls_config() -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let config = ClientConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()
        .expect("ring has ciphers for the default versions");
    Arc::new(config.with_root_certificates(roots).with_no_client_auth())
}
