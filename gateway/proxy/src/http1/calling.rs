//! A connection to a backend, which carries one request at a time.

use std::future::poll_fn;
use std::task::{Context, Poll, Waker};

use http::{Method, Version, response};
use hyper::body::{Body as _, SizeHint};
use tokio_util::task::AbortOnDropHandle;

use super::batch;
use super::framing::{self, Declared, Framing};
use super::heads::{self, HeadError};
use super::incoming::Incoming;
use super::outgoing::{Failure, Outgoing};
use super::wire::{self, Reader, Socket, Writer};
use crate::request::{Body, NextFrame};

pub(crate) struct Link {
    reader: Reader,
    writing: Writing,
    /// The body of the last answer.
    answer: Incoming,
    keeps_alive: bool,
}

enum Writing {
    Free(Writer),
    /// The backend has answered before it had the whole request, and a task sends the rest.
    Busy(AbortOnDropHandle<Option<Writer>>),
    Broken,
}

impl Link {
    pub(crate) fn new(socket: Socket) -> Self {
        let (reader, writer) = wire::split(socket);
        let answer = Incoming::new(Framing::Length(0));
        Self { reader, writing: Writing::Free(writer), answer, keeps_alive: true }
    }

    /// Whether it may carry another request, once `finish_sending` has ended.
    pub(crate) fn is_reusable(&self) -> bool {
        self.keeps_alive && self.answer.is_over() && !matches!(self.writing, Writing::Broken)
    }

    pub(crate) fn is_sending(&self) -> bool {
        matches!(self.writing, Writing::Busy(_))
    }

    pub(crate) async fn finish_sending(&mut self) {
        if let Writing::Busy(task) = &mut self.writing {
            self.writing = task.await.ok().flatten().map_or(Writing::Broken, Writing::Free);
        }
    }

    /// Whether the backend has neither closed it nor spoken out of turn, as far as is known.
    pub(crate) fn is_open(&mut self) -> bool {
        let cx = &mut Context::from_waker(Waker::noop());
        let is_quiet = |reader: &Reader| reader.buffer.trim_ascii().is_empty();
        while self.is_reusable() && is_quiet(&self.reader) {
            self.reader.buffer.clear();
            match self.reader.poll_fill(cx) {
                Poll::Pending => return true,
                Poll::Ready(Ok(true)) => {}
                Poll::Ready(_) => break,
            }
        }
        false
    }

    /// Sends the request, whose body it takes, and gives the head of the answer. `poll_frame` gives its body.
    /// If `is_batched`, a short request is written a moment later, together with others.
    pub(crate) fn send(
        &mut self,
        request: &mut http::Request<Body>,
        is_batched: bool,
    ) -> impl Future<Output = Result<response::Parts, Failure>> {
        let (method, body) = (request.method().clone(), std::mem::take(request.body_mut()));
        let headers = request.headers_mut();
        let framing = body.size_hint().exact().map_or(Framing::Chunked, Framing::Length);
        let declared = Declared::by(headers);
        // Old backends want a length with these, even for no body.
        if framing != Framing::Length(0)
            || matches!(method, Method::POST | Method::PUT | Method::PATCH)
            || declared.has_length()
        {
            declared.change_to(framing, headers);
        }
        let mut body = Outgoing::new(body, framing);
        body.allow_trailers(headers);
        self.keeps_alive = declared.keeps_alive(Version::HTTP_11);
        if let Writing::Free(writer) = &mut self.writing {
            heads::write_request(request, &mut writer.buffer);
        }
        self.exchange(method, body, is_batched)
    }

    async fn exchange(
        &mut self,
        method: Method,
        mut body: Outgoing<Body>,
        is_batched: bool,
    ) -> Result<response::Parts, Failure> {
        let Writing::Free(mut writer) = std::mem::replace(&mut self.writing, Writing::Broken)
        else {
            return Err(HeadError::Closed.into());
        };
        if is_batched && body.gather(&mut writer)? {
            writer = batch::write(writer, &mut self.reader).await.map_err(HeadError::Broken)?;
        }
        let mut is_sent = Poll::Pending;
        let head = poll_fn(|cx| {
            if is_sent.is_pending() {
                is_sent = match body.poll_send(&mut writer, cx) {
                    Poll::Ready(Err(failure @ Failure::Body(_))) => return Err(failure).into(),
                    // A backend that refuses an upload and closes may still have said why.
                    sent => sent.map(|sent| sent.is_ok()),
                };
            }
            heads::poll_response(&mut self.reader, cx).map_err(Failure::from)
        });
        let head = head.await?;
        let declared = Declared::by(&head.headers);
        let framing = match framing::has_body(&method, head.status) {
            true => declared.response_framing(head.version).ok_or(HeadError::Malformed)?,
            false => Framing::Length(0),
        };
        self.answer = Incoming::answer(framing);
        self.keeps_alive &= framing != Framing::UntilClose
            && !(declared.disputes(framing) || declared.may_trail(head.status))
            && !framing::ends_http(&method, head.status)
            && declared.keeps_alive(head.version);
        self.writing = match is_sent {
            Poll::Ready(true) => Writing::Free(writer),
            Poll::Ready(false) => Writing::Broken,
            Poll::Pending => {
                Writing::Busy(AbortOnDropHandle::new(tokio::spawn(rest(body, writer))))
            }
        };
        Ok(head)
    }

    pub(crate) fn poll_frame(&mut self, cx: &mut Context) -> NextFrame {
        self.answer.poll_frame(&mut self.reader, cx)
    }

    /// Whether all of the answer has been read.
    pub(crate) fn is_over(&self) -> bool {
        self.answer.is_over()
    }

    pub(crate) fn size_hint(&self) -> SizeHint {
        self.answer.size_hint()
    }

    /// For another protocol, after 101.
    pub(crate) async fn into_halves(mut self) -> Option<(Reader, Writer)> {
        self.finish_sending().await;
        let Writing::Free(writer) = self.writing else { return None };
        Some((self.reader, writer))
    }
}

async fn rest(mut body: Outgoing<Body>, mut writer: Writer) -> Option<Writer> {
    if poll_fn(|cx| body.poll_send(&mut writer, cx)).await.is_ok() {
        return Some(writer);
    }
    drop(body);
    // Or the backend would go on waiting for the rest.
    let _ = writer.close().await;
    None
}
