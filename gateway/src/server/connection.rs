//! One client's connection: TLS if need be, then HTTP/1 or HTTP/2, for as long as it keeps pace.

mod activity;
mod socket;

use std::convert::Infallible;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;

use engine::pipeline::{self, Exchange};
use futures_util::{FutureExt, StreamExt};
use http_body_util::{BodyStream, StreamBody};
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use proxy::http1::{self, Socket, Upload};
use proxy::request::{Body, Paced, Peer, headers};
use proxy::upstream::Pinned;
use room::{Room, Seat};
use rustls::ServerConfig;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::task::AbortOnDropHandle;

use self::activity::Activity;
use self::socket::Counted;
use super::front::Front;
use super::proxy_protocol;
use super::tls::HTTP2;

/// The most requests at once on one HTTP/2 connection.
const STREAMS: u32 = 128;
/// The most that is buffered for one response on HTTP/2.
const BUFFER: usize = 64 << 10;

struct Connection {
    front: Arc<Front>,
    peer: Peer,
    activity: Activity,
    pinned: Pinned,
    max_header: usize,
    /// Set on HTTP/2.
    streams: OnceLock<Arc<Room>>,
    /// Set by the task that watches it.
    end: OnceLock<End>,
}

enum End {
    Served,
    Stalled,
    ToldToClose,
}

/// The connection keeps the limits that it began with; each request gets the edition of its moment.
pub(super) fn serve(
    front: Arc<Front>,
    (mut stream, file): (TcpStream, Seat),
    address: SocketAddr,
    tls: Option<Arc<ServerConfig>>,
    limits: &config::Server,
) -> impl Future<Output = ()> + use<> {
    let (activity, max_header) = (Activity::new(limits), *limits.max_header);
    let (peer, (pinned, streams, end)) = (Peer::new(address, tls.is_some()), Default::default());
    let mut connection = Connection { front, peer, activity, pinned, max_header, streams, end };
    let counted = Counted::new(file, connection.activity.clone());
    let is_trusted = |range: &config::Network| range.contains(&address.ip().to_canonical());
    let is_relayed = limits.proxy_protocol && limits.trusted_proxies.iter().any(is_trusted);
    async move {
        if is_relayed {
            match Box::pin(connection.opening(proxy_protocol::client(&mut stream))).await {
                Some(Ok(Some(client))) => connection.peer = Peer::new(client, tls.is_some()),
                Some(Ok(None)) => connection.peer.may_vouch = false,
                // A health check may connect and leave.
                Some(Err(why)) if !why.is::<std::io::Error>() => {
                    return tracing::warn!(peer = %address.ip(), %why, "a proxy's PROXY header can't be read");
                }
                _ => return,
            }
        }
        let socket = counted.socket(stream);
        match tls {
            None => Arc::new(connection).http1(socket).await,
            Some(tls) => Box::pin(connection.secure(socket, tls)).await,
        }
    }
}

impl Connection {
    /// A step that comes before the first request. `None` if it takes too long.
    async fn opening<T>(&self, step: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            done = step => Some(done),
            () = self.activity.stalled() => None,
            () = self.told_to_close() => None,
        }
    }

    async fn secure(mut self, socket: Socket, tls: Arc<ServerConfig>) {
        if let Some(Ok(socket)) = self.opening(TlsAcceptor::from(tls).accept(socket)).await {
            self.peer.certificates = socket.get_ref().1.peer_certificates().map(Into::into);
            Arc::new(self).either_version(socket).await;
        }
    }

    async fn either_version(self: Arc<Self>, socket: TlsStream<Socket>) {
        if socket.get_ref().1.alpn_protocol() != Some(HTTP2) {
            return self.http1(http1::socket(tokio::io::split(socket))).await;
        }
        self.activity.multiplex();
        self.streams.get_or_init(|| Room::new(STREAMS as usize));
        let this = self.clone();
        let serving = http2::Builder::new(TokioExecutor::new())
            .max_concurrent_streams(STREAMS)
            .max_header_list_size(self.max_header.try_into().unwrap_or(u32::MAX))
            .max_send_buf_size(BUFFER)
            .serve_connection(
                TokioIo::new(socket),
                service_fn(move |request| {
                    this.answer(request, Paced::upload).map(Ok::<_, Infallible>)
                }),
            );
        let mut serving = pin!(serving);
        if !self.drive(serving.as_mut(), http2::Connection::graceful_shutdown).await {
            // So that the client knows which of its requests were never read.
            serving.as_mut().graceful_shutdown();
            let _ = tokio::time::timeout(Duration::from_secs(1), serving).await;
        }
    }

    async fn http1(self: Arc<Self>, socket: Socket) {
        let (this, is_closing) = (self.clone(), Arc::<AtomicBool>::default());
        let answer = move |request| this.answer(request, Upload::into_body);
        let serving = pin!(http1::serve(socket, self.max_header, is_closing.clone(), answer));
        self.drive(serving, move |_| is_closing.store(true, Relaxed)).await;
    }

    /// Serves until the connection ends, and says whether it did; if not, the client has stalled.
    async fn drive<F: Future>(
        self: &Arc<Self>,
        mut serving: Pin<&mut F>,
        wind_down: impl FnOnce(Pin<&mut F>),
    ) -> bool {
        // In a task of its own, so that its timers aren't polled at every step of every request.
        let (this, waker) = (self.clone(), poll_fn(|cx| Poll::Ready(cx.waker().clone())).await);
        let _watching = AbortOnDropHandle::new(tokio::spawn(async move {
            let end = tokio::select! {
                () = this.activity.stalled() => End::Stalled,
                () = this.told_to_close() => End::ToldToClose,
            };
            this.end.get_or_init(|| end);
            waker.wake();
        }));
        let end = poll_fn(|cx| match serving.as_mut().poll(cx) {
            Poll::Ready(_) => Poll::Ready(&End::Served),
            Poll::Pending => self.end.get().map_or(Poll::Pending, Poll::Ready),
        });
        match end.await {
            End::Served => return true,
            End::Stalled => return false,
            End::ToldToClose => wind_down(serving.as_mut()),
        }
        tokio::select! {
            _ = serving => true,
            () = self.activity.stalled() => false,
        }
    }

    async fn told_to_close(&self) {
        self.front.closing.cancelled().await;
        // A client whose request is on its way wouldn't know that it may send it again.
        if self.activity.awaits_head() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// `pace` gives a body its time limit.
    fn answer<B>(
        &self,
        mut request: http::Request<B>,
        pace: fn(B, Duration) -> Body,
    ) -> impl Future<Output = http::Response<activity::Watched>> + use<B> {
        self.pinned.lend(&mut request);
        let (gateway, open) = (self.front.gateway.load_full(), self.activity.open());
        let request = request.map(|body| pace(body, *gateway.edition.config.server.body_timeout));
        let front = (request.method() == http::Method::GET).then(|| self.front.clone());
        let mut exchange = Exchange::new(gateway, request, &self.peer);
        exchange.streams = self.streams.get().cloned();
        // Boxed, so that an idle connection keeps no room for it. `Box::pin` would copy all of it once more.
        Box::into_pin(Box::write(Box::new_uninit(), async move {
            let response = pipeline::serve(exchange).await;
            let front = front.filter(|_| headers::is_event_stream(response.headers()));
            response.map(|body| match front {
                Some(front) if body.whole().is_none() => open.watch(until_closing(body, &front)),
                _ => open.watch(body),
            })
        }))
    }
}

/// An event stream has no end for a shutdown to wait for, and its client connects again by itself.
fn until_closing(events: Body, front: &Front) -> Body {
    let closing = front.closing.clone().cancelled_owned();
    Body::stream(StreamBody::new(BodyStream::new(events).take_until(closing)))
}
