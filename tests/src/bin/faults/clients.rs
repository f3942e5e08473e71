//! Clients that retry with the same key, double-click, hang up early and forget answers.

use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ordergate_tests::{Answer, RequestExt, client};
use rand::seq::IndexedRandom;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::unknowns::LONGEST_RESOLUTION;

/// Orders that are not finished, those waiting to retry included.
const OPEN_ORDERS: usize = 1000;
const CONNECTIONS_PER_GATEWAY: usize = 48;

pub(crate) struct Clients {
    balancer: Arc<Balancer>,
    open: JoinSet<Outcome>,
    finished: Vec<Outcome>,
}

pub(crate) struct Outcome {
    pub order: usize,
    pub retries: usize,
    /// The body of every 201.
    pub answers: Vec<String>,
    /// From the first try until its answer.
    pub time: Duration,
}

struct Balancer {
    http: reqwest::Client,
    /// How long a client goes on asking about an unknown order.
    patience: Duration,
    gateways: Vec<(SocketAddr, Semaphore)>,
}

impl Clients {
    pub(crate) fn new(gateways: impl Iterator<Item = SocketAddr>, has_verify: bool) -> Self {
        let gateways =
            gateways.map(|address| (address, Semaphore::new(CONNECTIONS_PER_GATEWAY))).collect();
        let patience = if has_verify { LONGEST_RESOLUTION } else { Duration::ZERO };
        let balancer = Arc::new(Balancer { http: client().build().unwrap(), patience, gateways });
        Self { balancer, open: JoinSet::new(), finished: Vec::new() }
    }

    /// Returns once the last of the orders is on its way.
    pub(crate) async fn send(&mut self, orders: Range<usize>) {
        for order in orders {
            if self.open.len() >= OPEN_ORDERS {
                self.finished.push(self.open.join_next().await.unwrap().unwrap());
            }
            self.open.spawn(place(self.balancer.clone(), order));
        }
    }

    pub(crate) async fn finish(mut self) -> Vec<Outcome> {
        self.finished.extend(self.open.join_all().await);
        self.finished
    }
}

async fn place(balancer: Arc<Balancer>, order: usize) -> Outcome {
    let submit = || balancer.submit(order);
    let submits = match rand::random_range(0..20) {
        0 => futures_util::future::join_all([submit(), submit()]).await,
        // Only a retry that comes well after the answer shows a key that the store has lost.
        1 | 2 => {
            let first = submit().await;
            sleep(Duration::from_secs(1)).await;
            vec![first, submit().await]
        }
        _ => vec![submit().await],
    };
    let retries = submits.iter().map(|(attempts, ..)| attempts).sum::<usize>() - 1;
    let time = submits[0].2;
    let answers = submits.into_iter().filter_map(|(_, body, _)| body).collect();
    Outcome { order, retries, answers, time }
}

impl Balancer {
    /// Tries until there is an answer, or the outcome stays unknown. Also gives the number of tries,
    /// and the time that they took.
    async fn submit(&self, order: usize) -> (usize, Option<String>, Duration) {
        let (mut attempts, started) = (0, Instant::now());
        loop {
            attempts += 1;
            if let Ok(answer) = self.attempt(order).await {
                match &*answer.code() {
                    "" => return (attempts, Some(answer.expect(201).text()), started.elapsed()),
                    "outcome-unknown" if started.elapsed() > self.patience => {
                        return (attempts, None, started.elapsed());
                    }
                    "outcome-unknown" => {}
                    "in-progress" | "store-unavailable" | "upstream-unreachable" | "overloaded" => {
                    }
                    _ => panic!("order {order} was refused: {answer:?}"),
                }
            }
            sleep(Duration::from_millis(rand::random_range(0..25 << attempts.min(6)))).await;
        }
    }

    async fn attempt(&self, order: usize) -> reqwest::Result<Answer> {
        // A gateway that is paused keeps its own clients waiting, and the others go on.
        let (address, _connection) = loop {
            let (address, connections) = self.gateways.choose(&mut rand::rng()).unwrap();
            let turn = tokio::time::timeout(Duration::from_millis(250), connections.acquire());
            if let Ok(connection) = turn.await {
                break (address, connection);
            }
        };
        let millis = if rand::random_ratio(1, 100) { rand::random_range(1..20) } else { 3000 };
        let request =
            self.http.post(format!("http://{address}/orders/{order}")).key(&order.to_string());
        let request = request.json_body(r#"{"sku":"tea","qty":2}"#);
        request.timeout(Duration::from_millis(millis)).try_answer().await
    }
}
