//! `Content-Encoding`: a body is decoded to be read, and for a client that can't take its coding.

use std::collections::VecDeque;
use std::io::{self, Cursor, Read};

use bytes::Bytes;
use encoding_rs::Encoding;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH};
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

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

pub(super) fn codings(headers: &HeaderMap) -> impl DoubleEndedIterator<Item = &str> {
    // Old software also puts a charset or a MIME encoding here, which compresses nothing.
    let is_plain = |coding: &str| {
        ["", "identity", "none", "binary", "7bit", "8bit"]
            .iter()
            .any(|it| coding.eq_ignore_ascii_case(it))
            || Encoding::for_label(coding.as_bytes()).is_some_and(Encoding::is_ascii_compatible)
    };
    headers::list(headers, &CONTENT_ENCODING).filter(move |coding| !is_plain(coding))
}

fn undo(coding: &str, body: &Bytes, limit: usize) -> Result<Bytes, CodingError> {
    let decoder = decoder(coding, Cursor::new(body.clone()), body.len())?;
    let mut plain = Vec::new();
    if !body.is_empty() {
        let room = limit.saturating_add(1) as u64;
        decoder.take(room).read_to_end(&mut plain).map_err(|_| CodingError::Damaged)?;
    }
    if plain.len() > limit { Err(CodingError::TooLarge) } else { Ok(plain.into()) }
}

/// Reads `source` decoded. It can go on after `source` has said `WouldBlock`. Of zstd, whose decoder
/// can't, all must have come first, and that may be at most `limit` bytes.
pub(super) fn decoder(
    coding: &str,
    source: impl Read + Send + 'static,
    limit: usize,
) -> Result<Box<dyn Read + Send>, CodingError> {
    Ok(match coding.to_ascii_lowercase().as_str() {
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(source)),
        "deflate" => Box::new(ZlibDecoder::new(source)),
        "br" => Box::new(brotli(source)),
        "zstd" => {
            Box::new(Zstd { source: source.take(limit as u64), rest: VecDeque::new(), frame: None })
        }
        _ => return Err(CodingError::Unknown),
    })
}

/// Any number of frames.
struct Zstd<R> {
    source: R,
    /// The input between frames. A frame has it while it is being read.
    rest: VecDeque<u8>,
    frame: Option<StreamingDecoder<VecDeque<u8>, FrameDecoder>>,
}

impl<R: Read> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        io::copy(&mut self.source, &mut self.rest)?;
        loop {
            if let Some(frame) = &mut self.frame {
                match frame.read(buffer)? {
                    0 => self.rest = std::mem::take(frame.get_mut()),
                    length => return Ok(length),
                }
            }
            if self.rest.is_empty() {
                return Ok(0);
            }
            let rest = std::mem::take(&mut self.rest);
            let frame = StreamingDecoder::new_with_max_window_size(rest, ZSTD_WINDOW);
            self.frame = Some(frame.map_err(io::Error::other)?);
        }
    }
}

/// Without the large windows that HTTP's `br` doesn't have: one may ask for a gigabyte.
fn brotli(source: impl Read) -> impl Read {
    use brotli_decompressor::{BrotliDecoderParameter, Decompressor};
    let mut decoder = Decompressor::new(source, 4096);
    decoder.set_parameter(BrotliDecoderParameter::BROTLI_DECODER_PARAM_LARGE_WINDOW, 0);
    decoder
}

/// A request with no `Accept-Encoding` accepts none: clients that decode say so.
fn accepts(request: &HeaderMap, coding: &str) -> bool {
    weight(request, coding).or_else(|| weight(request, "*")).is_some_and(|weight| weight > 0.0)
}

/// How much the request likes a coding, if it names it.
pub(super) fn weight(request: &HeaderMap, coding: &str) -> Option<f32> {
    headers::list(request, &ACCEPT_ENCODING).find_map(|item| {
        let (name, weight) = item.split_once(';').unwrap_or((item, "q=1"));
        let weight = weight.rsplit('=').next()?.trim().parse::<f32>().ok();
        name.trim().eq_ignore_ascii_case(coding).then_some(weight?)
    })
}
