//! A client's connection, whose requests are answered one after another.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, DATE, TRAILER};
use http::{HeaderValue, Method, Request, Response, StatusCode, Version, request};
use hyper::body::Body as HttpBody;
use telemetry::{METRICS, labels};
use tokio::sync::mpsc;

use super::batch;
use super::framing::{self, Declared, Framing};
use super::heads::{self, HeadError};
use super::outgoing::Outgoing;
use super::upload::{Event, Reading, Upload};
use super::wire::{self, Reader, Socket, Writer};
use crate::request::headers::{has, remove};
use crate::request::{Body, BodyError};
use crate::turns::let_others_go;

/// In the extensions of a 101: who takes the connection over once that has been written.
#[derive(Clone)]
pub(crate) struct Handover(pub mpsc::Sender<(Reader, Writer)>);

/// What a request's head says about its response.
#[derive(Default)]
struct Asked {
    method: Method,
    version: Version,
    keeps_alive: bool,
    wants_trailers: bool,
}

/// Once `is_closing` is set, the next poll ends a connection that has no whole request in hand. Any other
/// ends after its response. If the client leaves, the future that `answer` gave is dropped.
pub async fn serve<
    B: HttpBody<Data = Bytes, Error = BodyError> + Unpin,
    F: Future<Output = Response<B>>,
>(
    socket: Socket,
    max_head: usize,
    is_closing: Arc<AtomicBool>,
    answer: impl Fn(Request<Upload>) -> F,
) {
    let (mut reader, mut writer) = wire::split(socket);
    loop {
        let next = poll_fn(|cx| match heads::poll_request(&mut reader, max_head, cx) {
            Poll::Pending if is_closing.load(Relaxed) => Poll::Ready(Err(HeadError::Closed)),
            next => next,
        });
        let (mut asked, request, mut reading) = match next.await.and_then(|it| open(it, reader)) {
            Ok(opened) => opened,
            Err(error) => break refuse(error, &mut writer).await,
        };
        let_others_go().await;
        let Some(response) = await_answer(answer(request), &mut reading, &mut writer).await else {
            return;
        };
        asked.keeps_alive &= !reading.is_lost() && !is_closing.load(Relaxed);
        // A filter may have put a refusal in the place of the 101.
        let is_switch = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        let handover =
            is_switch.then(|| response.extensions().get::<Handover>().cloned()).flatten();
        let body = begin(response, &mut asked, &mut writer);
        let is_last = !asked.keeps_alive || is_switch;
        let Some(free) = send(body, writer, &mut reading, is_last).await else { return };
        writer = free;
        // Closing discards what the client sends, so an upload that goes on must end first.
        reader = match (reading.into_reader().await, handover) {
            (Some(reader), Some(Handover(next))) => return drop(next.try_send((reader, writer))),
            (Some(reader), None) if asked.keeps_alive => reader,
            _ => break,
        };
    }
    let _ = writer.close().await;
}

fn open(
    head: request::Parts,
    reader: Reader,
) -> Result<(Asked, Request<Upload>, Reading), HeadError> {
    let declared = Declared::by(&head.headers);
    let framing = declared.request_framing(head.version).ok_or(HeadError::Malformed)?;
    let asked = Asked {
        method: head.method.clone(),
        version: head.version,
        keeps_alive: declared.keeps_alive(head.version) && !declared.disputes(framing),
        wants_trailers: declared.wants_trailers,
    };
    let is_held_back = head.version == Version::HTTP_11 && declared.expects_continue;
    let (body, reading) = Upload::start(reader, framing, is_held_back);
    Ok((asked, Request::from_parts(head, body), reading))
}

/// `None` if the client leaves first.
async fn await_answer<F: Future>(
    answer: F,
    reading: &mut Reading,
    writer: &mut Writer,
) -> Option<F::Output> {
    let (mut answer, mut is_writing) = (pin!(answer), false);
    let step = poll_fn(|cx| {
        if let Poll::Ready(response) = answer.as_mut().poll(cx) {
            return Poll::Ready(Some(response));
        }
        loop {
            // If it fails, so does reading.
            is_writing = is_writing && writer.poll_flush(cx).is_pending();
            let Event::BodyWanted = ready!(reading.poll_event(cx)) else {
                return Poll::Ready(None);
            };
            writer.buffer.extend_from_slice(b"HTTP/1.1 100 Continue\r\n\r\n");
            is_writing = true;
        }
    });
    step.await
}

/// Sends the head that is in the buffer, and its body. `None` if that fails, or the client leaves.
async fn send<B: HttpBody<Data = Bytes, Error = BodyError> + Unpin>(
    mut body: Outgoing<B>,
    mut writer: Writer,
    reading: &mut Reading,
    is_last: bool,
) -> Option<Writer> {
    if let Ok(is_whole) = body.gather(&mut writer) {
        match reading {
            Reading::Free(reader) if is_whole && !is_last => {
                writer = batch::write(writer, reader).await.ok()?;
            }
            _ => let_others_go().await,
        }
        let sending = poll_fn(|cx| match body.poll_send(&mut writer, cx) {
            Poll::Pending => poll_left(reading, cx).map(|()| None),
            sent => sent.map(Some),
        });
        if sending.await?.is_ok() {
            return Some(writer);
        }
    }
    // What there is goes out, with no orderly close: TLS would take that for the end of the body.
    let _ = writer.write(&[]).await;
    None
}

/// It is too late to tell the client to continue.
fn poll_left(reading: &mut Reading, cx: &mut Context) -> Poll<()> {
    match reading.poll_event(cx) {
        Poll::Ready(Event::BodyWanted) => poll_left(reading, cx),
        event => event.map(drop),
    }
}

/// Puts the head into the buffer, and notes if the response will be the connection's last.
fn begin<B: HttpBody<Data = Bytes, Error = BodyError> + Unpin>(
    response: Response<B>,
    asked: &mut Asked,
    writer: &mut Writer,
) -> Outgoing<B> {
    let (mut head, body) = response.into_parts();
    let (headers, has_body) = (&mut head.headers, framing::has_body(&asked.method, head.status));
    let framing = match body.size_hint().exact() {
        _ if !has_body => Framing::Length(0),
        Some(length) => Framing::Length(length),
        None if asked.version == Version::HTTP_11 => Framing::Chunked,
        None => Framing::UntilClose,
    };
    let declared = Declared::by(headers);
    if has_body {
        declared.change_to(framing, headers);
    } else if asked.method != Method::HEAD {
        headers.remove(CONTENT_LENGTH);
    }
    if framing != Framing::Chunked {
        remove(headers, &TRAILER);
    }
    asked.keeps_alive &= framing != Framing::UntilClose
        && !framing::ends_http(&asked.method, head.status)
        && declared.keeps_alive(Version::HTTP_11);
    let connection = match (asked.version, asked.keeps_alive) {
        _ if head.status == StatusCode::SWITCHING_PROTOCOLS => None,
        (Version::HTTP_10, true) => Some("keep-alive"),
        (Version::HTTP_11, false) => Some("close"),
        _ => None,
    };
    if let Some(word) = connection {
        headers.insert(CONNECTION, HeaderValue::from_static(word));
    }
    if !has(headers, &DATE) {
        headers.insert(DATE, today());
    }
    let mut body = Outgoing::new(body, framing);
    if asked.wants_trailers {
        body.allow_trailers(headers);
    }
    head.version = asked.version;
    heads::write_response(&head, &mut writer.buffer);
    body
}

/// There is no request yet, and so no route or request id for a `Problem`.
async fn refuse(error: HeadError, writer: &mut Writer) {
    let (status, why) = match error {
        HeadError::Closed | HeadError::Broken(_) => return,
        HeadError::Malformed => (
            StatusCode::BAD_REQUEST,
            "This is not a valid HTTP/1 request. Check its headers, how it gives its length, \
             and that its URL is percent-encoded.\n",
        ),
        HeadError::TooLarge => (
            StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            "The request's headers are too large or too many. Send fewer, such as fewer cookies.\n",
        ),
        HeadError::LongTarget => (StatusCode::URI_TOO_LONG, "The request's URL is too long.\n"),
    };
    METRICS.refusals.get_or_create(&labels([("route", ""), ("code", "bad-request")])).inc();
    let mut response = Response::new(Body::from(Bytes::from(why)));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    let mut body = begin(response, &mut Asked::default(), writer);
    let _ = poll_fn(|cx| body.poll_send(writer, cx)).await;
}

/// The value of `Date`, which is made once a second.
fn today() -> HeaderValue {
    thread_local!(static LAST: RefCell<(u64, HeaderValue)> = const { RefCell::new((0, HeaderValue::from_static(""))) });
    let now = SystemTime::now();
    let second = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    LAST.with_borrow_mut(|last| {
        if last.0 != second {
            *last = (second, httpdate::fmt_http_date(now).try_into().expect("a date is ASCII"));
        }
        last.1.clone()
    })
}
