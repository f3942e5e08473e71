//! A client's body. If it has not come with its head, it borrows the connection's reading half.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body as HttpBody, SizeHint};
use tokio::sync::oneshot;

use super::framing::Framing;
use super::incoming::Incoming;
use super::wire::Reader;
use crate::request::{Body, BodyError, NextFrame, Paced};

/// Of a body that nobody wants, so many pieces are passed over to keep the connection, if they have come.
const SKIPPED: usize = 16;

pub struct Upload(Source);

enum Source {
    Arrived(Bytes),
    Coming(Box<Coming>),
}

type Loan = (Incoming, Reader);

struct Coming {
    /// Until the body ends or is dropped.
    loan: Option<(Loan, oneshot::Sender<Loan>)>,
    /// Tells the connection that the body is wanted, if the client waits for that.
    wanted: Option<oneshot::Sender<()>>,
}

/// A connection's reading half, while a request is being answered.
pub(super) enum Reading {
    /// The next request's head is what comes next.
    Free(Reader),
    Lent(oneshot::Receiver<Loan>, Option<oneshot::Receiver<()>>),
    /// A body was left unread, so no next head can be found.
    Lost,
}

pub(super) enum Event {
    /// The client waits to be told to continue, and the body is now wanted.
    BodyWanted,
    ClientLeft,
}

impl Upload {
    pub(super) fn start(
        mut reader: Reader,
        framing: Framing,
        is_held_back: bool,
    ) -> (Self, Reading) {
        if let Framing::Length(length) = framing
            && length <= reader.buffer.len() as u64
        {
            let body = reader.buffer.split_to(length as usize).freeze();
            return (Self(Source::Arrived(body)), Reading::Free(reader));
        }
        let (lender, back) = oneshot::channel();
        let (wanted, is_wanted) = is_held_back.then(oneshot::channel).unzip();
        let coming = Coming { loan: Some(((Incoming::new(framing), reader), lender)), wanted };
        (Self(Source::Coming(coming.into())), Reading::Lent(back, is_wanted))
    }

    /// See `Paced` for the `timeout`.
    pub fn into_body(self, timeout: Duration) -> Body {
        match self.0 {
            Source::Arrived(bytes) => Body::unread(bytes),
            Source::Coming(coming) => Paced::upload(*coming, timeout),
        }
    }
}

impl Reading {
    pub(super) fn poll_event(&mut self, cx: &mut Context) -> Poll<Event> {
        if let Self::Lent(_, is_wanted) = self
            && let Some(Poll::Ready(said)) = is_wanted.as_mut().map(|it| Pin::new(it).poll(cx))
        {
            *is_wanted = None;
            if said.is_ok() {
                return Poll::Ready(Event::BodyWanted);
            }
        }
        ready!(self.poll_returned(cx));
        match self {
            // A client that has sent its next request already is still there.
            Self::Free(reader) if reader.buffer.is_empty() => match ready!(reader.poll_fill(cx)) {
                Ok(true) => Poll::Pending,
                Ok(false) | Err(_) => Poll::Ready(Event::ClientLeft),
            },
            _ => Poll::Pending,
        }
    }

    /// Whether it is known by now that no further request can be read.
    pub(super) fn is_lost(&mut self) -> bool {
        let _ = self.poll_returned(&mut Context::from_waker(Waker::noop()));
        matches!(self, Self::Lost)
    }

    /// Waits until the body has been read or dropped.
    pub(super) async fn into_reader(mut self) -> Option<Reader> {
        poll_fn(|cx| self.poll_returned(cx)).await;
        let Self::Free(reader) = self else { return None };
        Some(reader)
    }

    fn poll_returned(&mut self, cx: &mut Context) -> Poll<()> {
        if let Self::Lent(back, _) = self {
            let returned = ready!(Pin::new(back).poll(cx)).ok();
            *self = returned.and_then(skip_rest).map_or(Self::Lost, Self::Free);
        }
        Poll::Ready(())
    }
}

fn skip_rest((mut body, mut reader): Loan) -> Option<Reader> {
    let cx = &mut Context::from_waker(Waker::noop());
    let is_piece = |_: &usize| matches!(body.poll_frame(&mut reader, cx), Poll::Ready(Some(Ok(_))));
    (0..SKIPPED).take_while(is_piece).for_each(drop);
    body.is_over().then_some(reader)
}

impl Coming {
    fn give_back(&mut self) {
        if let Some((loan, lender)) = self.loan.take() {
            let _ = lender.send(loan);
        }
    }
}

impl Drop for Coming {
    fn drop(&mut self) {
        self.give_back();
    }
}

impl HttpBody for Coming {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> NextFrame {
        if let Some(wanted) = self.wanted.take() {
            let _ = wanted.send(());
        }
        let Some(((body, reader), _)) = &mut self.loan else { return Poll::Ready(None) };
        let frame = body.poll_frame(reader, cx);
        if body.is_over() {
            self.give_back();
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.loan.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.loan.as_ref().map_or(SizeHint::with_exact(0), |((body, _), _)| body.size_hint())
    }
}
