//! What a server answers over HTTP: its health, its metrics, and who may have a WebSocket.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{
    AUTHORIZATION, CONNECTION, CONTENT_TYPE, HeaderName, RETRY_AFTER, WWW_AUTHENTICATE,
};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use sandcell_remote::wire::{
    NEWEST, NEWEST_HEADER, POOL_PATH, REFUSAL_HEADER, SESSION_PATH, VERSION, VERSION_HEADER,
};
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use crate::listener::Peer;
use crate::session::{Connection, Purpose};
use crate::tenants::Denial;
use crate::{Shared, metrics};

/// How many clients may wait for room, and for how long.
pub(crate) const MAX_QUEUED: usize = 512;
const QUEUE_TIME: Duration = Duration::from_secs(2);
/// What a client that found no room is told to wait.
pub(crate) const RETRY: Duration = Duration::from_secs(1);

/// A refused request: the status, the label for the metrics, and the message for the client.
struct Refusal(StatusCode, &'static str, String);

pub(crate) fn router(server: Arc<Shared>) -> Router {
    let connection = |purpose| {
        get(move |State(server), Extension(peer), request| answer(server, peer, purpose, request))
    };
    Router::new()
        .route("/health", get(health))
        .route("/metrics", get(metrics))
        .route(&format!("/{POOL_PATH}"), connection(Purpose::Pool))
        .route(&format!("/{SESSION_PATH}"), connection(Purpose::Session))
        .with_state(server)
}

/// Asks the client not to reuse the connection, which the handshake's timeout could cut in the
/// middle of a later request.
const CLOSE: (HeaderName, &str) = (CONNECTION, "close");

async fn health(State(server): State<Arc<Shared>>) -> impl IntoResponse {
    match server.draining.load(Ordering::SeqCst) {
        false => (StatusCode::OK, [CLOSE], "ok\n"),
        true => (StatusCode::SERVICE_UNAVAILABLE, [CLOSE], "draining\n"),
    }
}

async fn metrics(State(server): State<Arc<Shared>>) -> impl IntoResponse {
    let text = metrics::render(&server).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
    ([CLOSE, (CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)
}

async fn answer(server: Arc<Shared>, peer: Peer, purpose: Purpose, request: Request) -> Response {
    let mut response = match admit(&server, &peer, purpose, request).await {
        Ok(response) => response,
        Err(Refusal(status, reason, words)) => {
            server.metrics.refused(reason);
            server.log.info("refused", json!({ "reason": reason, "peer": peer.address }));
            let mut response = (status, [CLOSE], format!("{words}\n")).into_response();
            let headers = response.headers_mut();
            let name = HeaderName::from_static(REFUSAL_HEADER);
            headers.extend(HeaderValue::try_from(words).ok().map(|words| (name, words)));
            match reason {
                "key" => headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
                "full" | "key_full" | "draining" => {
                    headers.insert(RETRY_AFTER, RETRY.as_secs().into())
                }
                _ => None,
            };
            response
        }
    };
    response.headers_mut().insert(VERSION_HEADER, VERSION.into());
    response.headers_mut().insert(NEWEST_HEADER, NEWEST.into());
    response
}

async fn admit(
    server: &Arc<Shared>,
    peer: &Peer,
    purpose: Purpose,
    mut request: Request,
) -> Result<Response, Refusal> {
    let headers = request.headers();
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    // A web page cannot send this header, so it cannot use a server that has no keys.
    let theirs = header(VERSION_HEADER).and_then(|version| version.parse::<u32>().ok());
    if theirs != Some(VERSION) {
        let words = format!(
            "the server is sandcell {}, which speaks protocol {VERSION}, and the client speaks {}; \
             install the same version of sandcell on both",
            env!("CARGO_PKG_VERSION"),
            theirs.map_or("none".into(), |version| format!("protocol {version}")),
        );
        return Err(Refusal(StatusCode::BAD_REQUEST, "version", words));
    }
    let secret = header(AUTHORIZATION.as_str()).and_then(|value| value.strip_prefix("Bearer "));
    let (key, tenant) = server.tenants.admit(secret.unwrap_or_default()).map_err(|denial| {
        let (status, reason, words) = match (denial, secret) {
            (Denial::Unavailable, _) => {
                (StatusCode::SERVICE_UNAVAILABLE, "keys_unreadable", "it cannot check keys now")
            }
            (Denial::Unknown, Some(_)) => {
                (StatusCode::UNAUTHORIZED, "key", "the API key is wrong, or has been revoked")
            }
            (Denial::Unknown, None) => (
                StatusCode::UNAUTHORIZED,
                "key",
                "it needs an API key; pass api_key=, or set SANDCELL_API_KEY",
            ),
        };
        Refusal(status, reason, words.into())
    })?;
    let response = create_response_with_body(&request, Body::empty)
        .map_err(|error| Refusal(StatusCode::BAD_REQUEST, "request", error.to_string()))?;
    peer.stop_counting();

    let until = Instant::now() + QUEUE_TIME;
    let (own, what) = match purpose {
        Purpose::Pool => (tenant.handshakes.clone(), "too many pools starting".into()),
        Purpose::Session => (tenant.slots(key.sessions), format!("{} sessions", key.sessions)),
    };
    if purpose == Purpose::Session {
        let is_freeing = own.available_permits() == 0 && server.expendable.end_one(Some(&key.id));
        if !is_freeing && server.slots.available_permits() == 0 {
            server.expendable.end_one(None);
        }
    }
    let own = queue(server, own, until).await.ok_or_else(|| {
        let words = format!("this API key has {what}, and may have no more; close some");
        Refusal(StatusCode::TOO_MANY_REQUESTS, "key_full", words)
    })?;
    let mut permits = vec![own];
    if purpose == Purpose::Session && !server.draining.load(Ordering::SeqCst) {
        permits.push(queue(server, server.slots.clone(), until).await.ok_or_else(|| {
            let words = format!("all of its {} sessions are in use", server.capacity);
            Refusal(StatusCode::SERVICE_UNAVAILABLE, "full", words)
        })?);
    }
    if server.draining.load(Ordering::SeqCst) {
        let words = "it is shutting down".into();
        return Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, "draining", words));
    }
    let connection =
        Connection { server: server.clone(), key, tenant, peer: peer.clone(), purpose, permits };
    tokio::spawn(connection.run(hyper::upgrade::on(&mut request)));
    Ok(response)
}

async fn queue(
    server: &Shared,
    slots: Arc<Semaphore>,
    until: Instant,
) -> Option<OwnedSemaphorePermit> {
    if let Ok(permit) = slots.clone().try_acquire_owned() {
        return Some(permit);
    }
    let _place = server.queue.try_acquire().ok()?;
    timeout_at(until, slots.acquire_owned()).await.ok()?.ok()
}
