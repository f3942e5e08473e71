//! Requests at a fixed rate, which wrk can't send.

use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until, timeout};

use crate::load::{CONNECTIONS, Load, UNIQUE, run_name};

/// Each request's latency in milliseconds. For one that an earlier answer held back it counts from
/// when the request was due, so that a stall can't hide the requests that it delays.
pub(crate) async fn run(load: &Load, address: SocketAddr, rate: f64, time: Duration) -> Vec<f64> {
    let (count, name) = ((rate * time.as_secs_f64()) as usize, run_name());
    let mut streams = Vec::new();
    for stream in join_all((0..CONNECTIONS).map(|_| TcpStream::connect(address))).await {
        streams.push((stream.unwrap(), load.0.clone(), name.clone()));
    }
    let start = Instant::now();
    let tasks = streams.into_iter().enumerate().map(|(first, (mut stream, requests, name))| {
        tokio::spawn(async move {
            let mut latencies = Vec::new();
            for number in (first..count).step_by(CONNECTIONS) {
                let mut due = start + Duration::from_secs_f64(number as f64 / rate);
                if Instant::now() < due {
                    sleep_until(due).await;
                    // Timers tick in milliseconds, which is not the proxy's doing.
                    due = Instant::now();
                }
                let request = &requests[number % requests.len()];
                exchange(&mut stream, &request.replacen(UNIQUE, &format!("{name}{number}"), 1))
                    .await;
                latencies.push(due.elapsed().as_secs_f64() * 1e3);
            }
            latencies
        })
    });
    let all = timeout(time + ordergate_tests::LONGEST_WAIT, try_join_all(tasks)).await;
    all.expect("every request is answered in time").unwrap().concat()
}

/// Every backend here answers with a flat JSON object, so a response ends at its closing brace.
async fn exchange(stream: &mut TcpStream, request: &str) {
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut response = Vec::with_capacity(1024);
    while !response.ends_with(b"}") {
        assert_ne!(stream.read_buf(&mut response).await.unwrap(), 0, "the proxy hung up");
    }
    assert!(response.starts_with(b"HTTP/1.1 201"), "{}", response.escape_ascii());
}
