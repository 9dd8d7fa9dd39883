//! Reading a response's body: unpacked, so that it can be redacted, and bounded.

use std::io::{BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use ureq::http::HeaderMap;
use ureq::http::header::{CONTENT_ENCODING, TRANSFER_ENCODING};

use super::FetchError;
use super::hop::Hop;
use crate::policy::show_size;

pub(super) fn read(
    hop: &Hop,
    headers: &HeaderMap,
    body: ureq::Body,
    max_bytes: u64,
) -> Result<Vec<u8>, FetchError> {
    let mut packed = BufReader::new(body.into_reader());
    if packed.fill_buf().map_err(|error| hop.failed(error))?.is_empty() {
        return Ok(Vec::new());
    }
    let unpacked: Box<dyn Read> = match codings(headers).as_slice() {
        [] => Box::new(packed),
        [coding] if coding == "gzip" || coding == "x-gzip" => Box::new(MultiGzDecoder::new(packed)),
        _ => {
            let why = "the server used an encoding other than gzip, which was not asked for";
            return Err(FetchError::Failed(format!("{hop} failed: {why}.")));
        }
    };
    let mut bytes = Vec::new();
    let mut bounded = unpacked.take(max_bytes.saturating_add(1));
    bounded.read_to_end(&mut bytes).map_err(|error| hop.failed(error))?;
    // Before redaction, which could shrink a body that was cut short back under the limit.
    within(hop, bytes, max_bytes)
}

pub(super) fn within(hop: &Hop, body: Vec<u8>, max_bytes: u64) -> Result<Vec<u8>, FetchError> {
    if body.len() as u64 > max_bytes {
        return Err(FetchError::TooLarge(format!(
            "The response to {hop} is over the limit of {}. Ask for less at a time.",
            show_size(max_bytes)
        )));
    }
    Ok(body)
}

fn codings(headers: &HeaderMap) -> Vec<String> {
    (headers.get_all(CONTENT_ENCODING).iter().chain(headers.get_all(TRANSFER_ENCODING)))
        .flat_map(|value| value.as_bytes().split(|&byte| byte == b','))
        .map(|coding| String::from_utf8_lossy(coding).trim().to_ascii_lowercase())
        .filter(|coding| !matches!(coding.as_str(), "" | "identity" | "chunked"))
        .collect()
}
