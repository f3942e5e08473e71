//! `Content-Encoding`: a body is decoded to be read, and for a client that can't take its coding.

use std::io::{self, Read};

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH};
use ruzstd::decoding::StreamingDecoder;

use super::{Body, headers};

const MAX_CODINGS: usize = 3;
/// The largest window that RFC 9659 lets HTTP use.
const ZSTD_WINDOW: u64 = 8 << 20;

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum CodingError {
    #[error("has a `Content-Encoding` other than gzip, deflate, br and zstd")]
    Unknown,
    #[error("is not compressed as its `Content-Encoding` says")]
    Damaged,
    #[error("is over `max_body` once it is decoded")]
    TooLarge,
}

pub(super) fn is_compressed(headers: &HeaderMap) -> bool {
    codings(headers).next().is_some()
}

/// The body with every coding undone. Work stops as soon as it is over `limit`.
pub(super) fn decode(
    headers: &HeaderMap,
    body: &Bytes,
    limit: usize,
) -> Result<Bytes, CodingError> {
    if codings(headers).count() > MAX_CODINGS {
        return Err(CodingError::Unknown);
    }
    codings(headers).rev().try_fold(body.clone(), |body, coding| undo(coding, &body, limit))
}

/// Decodes a stored response for a request with these headers, unless it accepts the coding.
pub fn decode_for(request: &HeaderMap, response: &mut http::Response<Body>, limit: usize) {
    if codings(response.headers()).all(|coding| accepts(request, coding)) {
        return;
    }
    let Some(body) = response.body().whole() else { return };
    match decode(response.headers(), body, limit) {
        Ok(plain) => *response.body_mut() = plain.into(),
        Err(CodingError::TooLarge) => {
            *response.body_mut() = Body::default();
            response.headers_mut().insert(headers::BODY_OMITTED, headers::TRUE);
        }
        Err(CodingError::Unknown | CodingError::Damaged) => return,
    }
    response.headers_mut().remove(CONTENT_ENCODING);
    response.headers_mut().remove(CONTENT_LENGTH);
}

fn codings(headers: &HeaderMap) -> impl DoubleEndedIterator<Item = &str> {
    // Some old clients put their charset here, which compresses nothing.
    let is_plain =
        |coding: &str| ["", "identity", "utf-8"].iter().any(|p| coding.eq_ignore_ascii_case(p));
    headers::list(headers, &CONTENT_ENCODING).filter(move |coding| !is_plain(coding))
}

fn undo(coding: &str, mut body: &[u8], limit: usize) -> Result<Bytes, CodingError> {
    let mut plain = Vec::new();
    let mut append = |decoder: &mut dyn Read| {
        let room = limit.saturating_add(1) - plain.len();
        decoder.take(room as u64).read_to_end(&mut plain).map_err(|_| CodingError::Damaged)?;
        if plain.len() > limit { Err(CodingError::TooLarge) } else { Ok(()) }
    };
    match coding.to_ascii_lowercase().as_str() {
        _ if body.is_empty() => {}
        "gzip" | "x-gzip" => append(&mut MultiGzDecoder::new(body))?,
        "deflate" => append(&mut ZlibDecoder::new(body))?,
        "br" => append(&mut brotli(body))?,
        "zstd" => {
            while !body.is_empty() {
                let frame = StreamingDecoder::new_with_max_window_size(&mut body, ZSTD_WINDOW);
                append(&mut frame.map_err(|_| CodingError::Damaged)?)?;
            }
        }
        _ => return Err(CodingError::Unknown),
    }
    Ok(plain.into())
}

/// Without the large windows that HTTP's `br` doesn't have: one may ask for a gigabyte.
fn brotli(body: &[u8]) -> impl io::Read {
    use brotli_decompressor::{BrotliDecoderParameter, Decompressor};
    let mut decoder = Decompressor::new(body, 4096);
    decoder.set_parameter(BrotliDecoderParameter::BROTLI_DECODER_PARAM_LARGE_WINDOW, 0);
    decoder
}

/// A request with no `Accept-Encoding` accepts none: clients that decode say so.
fn accepts(request: &HeaderMap, coding: &str) -> bool {
    let weight_of = |wanted: &str| {
        headers::list(request, &ACCEPT_ENCODING).find_map(|item| {
            let (name, weight) = item.split_once(';').unwrap_or((item, "q=1"));
            let weight = weight.rsplit('=').next()?.trim().parse::<f32>().ok();
            name.trim().eq_ignore_ascii_case(wanted).then_some(weight?)
        })
    };
    weight_of(coding).or_else(|| weight_of("*")).is_some_and(|weight| weight > 0.0)
}
