//! An HTTP/1.1 backend that records every request and answers as the test says.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{HeaderMap, HeaderName};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;

use crate::net::{Acceptor, Port};
use crate::wait::until;
use crate::{Gate, Identity};

pub struct Backend {
    port: Port,
    tls: Option<TlsAcceptor>,
    script: Arc<Script>,
    acceptor: Mutex<Option<Acceptor>>,
}

type Filter = Box<dyn Fn(&Received) -> bool + Send>;

struct Script {
    handler: Box<dyn Fn(Received) -> BoxFuture<'static, Reply> + Send + Sync>,
    received: Mutex<Vec<Received>>,
    holds: Mutex<Vec<(Filter, Gate)>>,
}

impl Backend {
    /// Answers the Nth request with 201 and `{"id": N}`, so that no two answers are alike.
    pub fn orders() -> Self {
        Self::answering(|request| Reply::json(201, json!({"id": request.number})))
    }

    pub fn answering(handler: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(move |request| std::future::ready(handler(&request)))
    }

    /// The handler runs to its end even if the gateway hangs up, as a real backend's does.
    pub fn start<F>(handler: impl Fn(Received) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        let script = Script {
            handler: Box::new(move |request| handler(request).boxed()),
            received: Mutex::default(),
            holds: Mutex::default(),
        };
        Self::serve(Port::reserve(), None, Arc::new(script))
    }

    /// The same backend, speaking HTTPS on a new port.
    pub fn with_tls(self, identity: &Identity) -> Self {
        Self::serve(Port::reserve(), Some(identity.acceptor()), self.script)
    }

    /// The same backend, on another port.
    pub fn on(self, port: Port) -> Self {
        Self::serve(port, self.tls, self.script)
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address())
    }

    /// Every whole request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Received> {
        self.script.received.lock().unwrap().clone()
    }

    /// The requests whose path, without the query, is this one.
    pub fn requests_to(&self, path: &str) -> Vec<Received> {
        let received = self.script.received.lock().unwrap();
        received.iter().filter(|request| request.path == path).cloned().collect()
    }

    pub fn count(&self) -> usize {
        self.script.received.lock().unwrap().len()
    }

    pub fn last(&self) -> Received {
        self.script.received.lock().unwrap().last().cloned().expect("a request at the backend")
    }

    /// Waits until at least `count` requests have arrived.
    pub async fn wait_for(&self, count: usize) -> Vec<Received> {
        until(&format!("{count} requests at the backend"), || self.count() >= count).await;
        self.requests()
    }

    /// From now on requests are recorded, then wait at the gate before they are handled.
    pub fn hold(&self) -> Gate {
        self.hold_when(|_| true)
    }

    pub fn hold_when(&self, filter: impl Fn(&Received) -> bool + Send + 'static) -> Gate {
        let gate = Gate::default();
        self.script.holds.lock().unwrap().push((Box::new(filter), gate.clone()));
        gate
    }

    /// Closes every connection and refuses new ones. The port stays this backend's.
    pub async fn stop(&self) {
        let acceptor = self.acceptor.lock().unwrap().take();
        acceptor.expect("a running backend").stop().await;
    }

    /// Listens again after [`Self::stop`].
    pub fn resume(&self) {
        let (tls, script) = (self.tls.clone(), self.script.clone());
        let acceptor = Acceptor::start(&self.port, move |stream| {
            let (tls, script) = (tls.clone(), script.clone());
            async move {
                let Ok(peer) = stream.peer_addr() else { return };
                let Some(tls) = tls else { return script.converse(stream, peer).await };
                if let Ok(stream) = tls.accept(stream).await {
                    script.converse(stream, peer).await;
                }
            }
        });
        *self.acceptor.lock().unwrap() = Some(acceptor);
    }

    fn serve(port: Port, tls: Option<TlsAcceptor>, script: Arc<Script>) -> Self {
        let backend = Self { port, tls, script, acceptor: Mutex::default() };
        backend.resume();
        backend
    }
}

impl Script {
    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin, peer: SocketAddr) {
        let service = hyper::service::service_fn(|request| self.answer(request, peer));
        let mut http = hyper::server::conn::http1::Builder::new();
        let _ = http.half_close(true).serve_connection(TokioIo::new(stream), service).await;
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        peer: SocketAddr,
    ) -> io::Result<Response<Full<Bytes>>> {
        let (head, body) = request.into_parts();
        let mut request = Received {
            body: body.collect().await.map_err(io::Error::other)?.to_bytes(),
            number: 0,
            method: head.method.to_string(),
            target: head.uri.to_string(),
            path: head.uri.path().into(),
            headers: head.headers,
            peer,
            time: Instant::now(),
        };
        {
            let mut received = self.received.lock().unwrap();
            request.number = received.len() + 1;
            received.push(request.clone());
        }
        for gate in self.gates_for(&request) {
            gate.pass().await;
        }
        let reply = tokio::spawn((self.handler)(request)).await?;
        reply.0.map(|response| response.map(Full::new)).ok_or(io::ErrorKind::Other.into())
    }

    fn gates_for(&self, request: &Received) -> Vec<Gate> {
        let holds = self.holds.lock().unwrap();
        holds.iter().filter(|(filter, _)| filter(request)).map(|(_, gate)| gate.clone()).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Received {
    /// 1 for the backend's first request.
    pub number: usize,
    pub method: String,
    /// Path and query, as they were sent.
    pub target: String,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The same for requests that shared a connection.
    pub peer: SocketAddr,
    pub time: Instant,
}

impl Received {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body as JSON; null if it is none.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

pub struct Reply(Option<Response<Bytes>>);

impl Reply {
    pub fn new(status: u16, body: impl Into<Bytes>) -> Self {
        Self(Some(Response::builder().status(status).body(body.into()).unwrap()))
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::new(status, body.to_string()).header("content-type", "application/json")
    }

    /// Closes the connection without an answer.
    pub fn hang_up() -> Self {
        Self(None)
    }

    /// Adds a header line.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        let headers = self.0.as_mut().expect("a reply with a response").headers_mut();
        headers.append(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        self
    }
}
