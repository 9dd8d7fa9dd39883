//! One well-formed request: the script's own, or one that a redirect led to.

use std::fmt;
use std::time::Duration;

use ureq::http::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, COOKIE};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Method};
use url::Url;

use super::{FetchError, Request};
use crate::policy::is_reserved_header;
use crate::quoting::start_of;

const MOST_HEADERS: usize = 100;
const MOST_HEAD_BYTES: usize = 60_000;
/// Clients such as urllib add these unasked, so they are dropped rather than refused.
const SET_BY_HOST: [&str; 5] =
    ["accept-encoding", "connection", "content-length", "host", "transfer-encoding"];

pub(super) struct Hop {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
    pub(super) idle_timeout: Option<Duration>,
    /// Whether a redirect has led to another origin. It stays set if a later one leads back,
    /// because the other origin chose that destination.
    pub(super) left_origin: bool,
    redirected: bool,
}

impl Hop {
    pub(super) fn first(
        Request { method, url, headers, body, idle_timeout, .. }: Request,
    ) -> Result<Self, FetchError> {
        let header_bytes: usize =
            headers.iter().map(|(name, value)| name.len() + value.len()).sum();
        if headers.len() > MOST_HEADERS || method.len() + url.len() + header_bytes > MOST_HEAD_BYTES
        {
            return Err(FetchError::Invalid(format!(
                "A request may have {MOST_HEADERS} headers, and {MOST_HEAD_BYTES} bytes in its URL \
                 and headers."
            )));
        }
        let method = Method::try_from(method.to_ascii_uppercase().as_str()).map_err(|_| {
            FetchError::Invalid(format!("{:?} is not an HTTP method.", brief(&method)))
        })?;
        if !body.is_empty() && matches!(method, Method::GET | Method::HEAD) {
            return Err(FetchError::Invalid(format!("A {method} request cannot have a body.")));
        }
        let url = web_url(Url::parse(&url)).map_err(|why| {
            FetchError::Invalid(format!("Cannot fetch {:?}: {why}.", brief(&url)))
        })?;
        let headers = header_map(headers)?;
        Ok(Self { method, url, headers, body, idle_timeout, left_origin: false, redirected: false })
    }

    pub(super) fn redirect(mut self, status: u16, location: &str) -> Result<Self, FetchError> {
        let url = web_url(self.url.join(location)).map_err(|why| {
            FetchError::Denied(format!("{self} was redirected to {:?}: {why}.", brief(location)))
        })?;
        let becomes_get = match status {
            301 | 302 => self.method == Method::POST,
            303 => self.method != Method::HEAD,
            _ => false,
        };
        if becomes_get {
            self.method = Method::GET;
            self.body = Vec::new();
            self.headers.remove(CONTENT_TYPE);
            self.headers.remove(CONTENT_ENCODING);
        }
        if url.origin() != self.url.origin() {
            self.left_origin = true;
            self.headers.remove(AUTHORIZATION);
            self.headers.remove(COOKIE);
        }
        Ok(Self { url, redirected: true, ..self })
    }

    /// Whether the chain would have left its first origin, after a redirect to `location`.
    pub(super) fn would_leave(&self, location: &str) -> bool {
        let stays = self.url.join(location).is_ok_and(|url| url.origin() == self.url.origin());
        self.left_origin || !stays
    }

    pub(super) fn is_https(&self) -> bool {
        self.url.scheme() == "https"
    }

    pub(super) fn timed_out(&self) -> FetchError {
        FetchError::TimedOut(format!("{self} timed out."))
    }

    pub(super) fn failed(&self, error: impl Into<ureq::Error>) -> FetchError {
        match error.into() {
            ureq::Error::Timeout(_) => self.timed_out(),
            ureq::Error::Io(error) => FetchError::Failed(format!("{self} failed: {error}.")),
            error => FetchError::Failed(format!("{self} failed: {error}.")),
        }
    }
}

impl fmt::Display for Hop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let note = if self.redirected { " (after a redirect)" } else { "" };
        write!(f, "{} {}{note}", brief(self.method.as_str()), brief(self.url.as_str()))
    }
}

fn web_url(parsed: Result<Url, url::ParseError>) -> Result<Url, String> {
    let mut url = match parsed {
        Ok(url) if matches!(url.scheme(), "http" | "https") => url,
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            return Err("a URL must start with https:// or http://".into());
        }
        Err(error) => return Err(error.to_string()),
    };
    if !url.username().is_empty() || url.password().is_some() {
        return Err("a URL cannot hold a user name or a password".into());
    }
    url.set_fragment(None);
    Ok(url)
}

fn header_map(headers: Vec<(String, String)>) -> Result<HeaderMap, FetchError> {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        let (Ok(name), Ok(value)) = (HeaderName::try_from(&name), HeaderValue::try_from(value))
        else {
            return Err(FetchError::Invalid(format!(
                "The header {:?} has a line break or another character that HTTP forbids.",
                brief(&name)
            )));
        };
        if SET_BY_HOST.contains(&name.as_str()) {
            continue;
        }
        if is_reserved_header(name.as_str()) {
            let name = brief(name.as_str());
            return Err(FetchError::Denied(format!("A script cannot set the header {name}.")));
        }
        map.append(name, value);
    }
    Ok(map)
}

fn brief(text: &str) -> String {
    let start = start_of(text, 200);
    if start == text { text.to_owned() } else { format!("{start}...") }
}
