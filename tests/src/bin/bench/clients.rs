//! Clients that keep their connections, for the loads that wrk can't send: short bursts, and a fixed rate.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use ordergate_tests::{Authority, LONGEST_WAIT};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until, timeout};

use crate::load::{CONNECTIONS, Load, UNIQUE, run_name};

pub(crate) struct Clients(Vec<Client>);

struct Client {
    stream: Box<dyn Stream>,
    /// Each is split at its `UNIQUE`, if it has one.
    requests: Arc<[(String, Option<String>)]>,
    run: String,
    /// The number of its next request, which no other client's has.
    next: usize,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Clients {
    /// With an `authority`, they use TLS.
    pub(crate) async fn connect(
        load: &Load,
        to: SocketAddr,
        authority: Option<&Authority>,
    ) -> Self {
        let split = |request: &String| match request.split_once(UNIQUE) {
            Some((before, after)) => (before.into(), Some(after.into())),
            None => (request.clone(), None),
        };
        let (requests, run) = (Arc::from_iter(load.0.iter().map(split)), run_name());
        let tls = authority.map(Authority::connector);
        let client = async |next| {
            let plain = TcpStream::connect(to).await.unwrap();
            plain.set_nodelay(true).unwrap();
            let stream: Box<dyn Stream> = match &tls {
                Some(tls) => Box::new(tls.connect(to.ip().into(), plain).await.unwrap()),
                None => Box::new(plain),
            };
            Client { stream, requests: requests.clone(), run: run.clone(), next }
        };
        Self(join_all((0..CONNECTIONS).map(client)).await)
    }

    /// Sends requests as fast as they are answered, and says how many.
    pub(crate) async fn burst(&mut self, time: Duration) -> u32 {
        let end = Instant::now() + time;
        let send = move |mut client: Client| async move {
            let mut count = 0;
            while Instant::now() < end {
                client.exchange().await;
                count += 1;
            }
            (client, count)
        };
        let counts: Vec<u32>;
        (self.0, counts) = together(self.0.drain(..).map(send), time).await.into_iter().unzip();
        counts.into_iter().sum()
    }

    /// Each request's latency in milliseconds. For one that an earlier answer held back it counts from
    /// when the request was due, so that a stall can't hide the requests that it delays.
    pub(crate) async fn paced(self, rate: f64, time: Duration) -> Vec<f64> {
        let (count, start) = ((rate * time.as_secs_f64()) as usize, Instant::now());
        let send = move |(first, mut client): (usize, Client)| async move {
            let mut latencies = Vec::new();
            for number in (first..count).step_by(CONNECTIONS) {
                let mut due = start + Duration::from_secs_f64(number as f64 / rate);
                if Instant::now() < due {
                    sleep_until(due).await;
                    // Timers tick in milliseconds, which is not the proxy's doing.
                    due = Instant::now();
                }
                client.exchange().await;
                latencies.push(due.elapsed().as_secs_f64() * 1e3);
            }
            latencies
        };
        together(self.0.into_iter().enumerate().map(send), time).await.concat()
    }
}

impl Client {
    /// Every backend here answers with a flat JSON object, so a response ends at its closing brace.
    async fn exchange(&mut self) {
        let Self { stream, requests, run, next } = self;
        let request = match &requests[*next % requests.len()] {
            (before, Some(after)) => &format!("{before}{run}{next}{after}"),
            (whole, None) => whole,
        };
        *next += CONNECTIONS;
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.flush().await.unwrap();
        let mut response = Vec::with_capacity(1024);
        while !response.ends_with(b"}") {
            assert_ne!(stream.read_buf(&mut response).await.unwrap(), 0, "the proxy hung up");
        }
        assert!(response.starts_with(b"HTTP/1.1 201"), "{}", response.escape_ascii());
    }
}

async fn together<T: Send + 'static>(
    clients: impl Iterator<Item = impl Future<Output = T> + Send + 'static>,
    time: Duration,
) -> Vec<T> {
    let all = timeout(time + LONGEST_WAIT, try_join_all(clients.map(tokio::spawn))).await;
    all.expect("every request is answered in time").unwrap()
}
