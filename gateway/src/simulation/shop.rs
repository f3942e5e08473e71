//! A backend that does whatever it is told, and notes what it should never have been told.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http::{Method, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::io::DuplexStream;
use tokio::time::sleep;

use super::{World, up_to};
use crate::request::Body;

/// The longest that a request takes to arrive and be done: the 400 ms that gateways listen for, and
/// most of the margin by which leases outlast that.
const SLOWEST: u64 = 1350;
const PURCHASE_LIMIT: usize = 3;

#[derive(Default)]
pub(super) struct Shop {
    /// Each order's customer and state; its id is its place.
    orders: Vec<(String, &'static str)>,
    /// What was answered, or will be, by idempotency key.
    pub answers: BTreeMap<String, Option<(StatusCode, Bytes)>>,
    /// The accounts that a transfer is at work on.
    busy: BTreeSet<String>,
}

pub(super) async fn serve(world: Arc<World>, socket: DuplexStream) {
    let handle = |request| {
        let world = world.clone();
        async move {
            // In a task of its own: a backend finishes its work although the connection is gone.
            let (status, body) = tokio::spawn(work(world.clone(), request)).await?;
            if world.mishap(4) {
                return Err(io::Error::other("the answer is lost"));
            }
            Ok(Response::builder().status(status).body(Body::from(body)).unwrap())
        }
    };
    let mut http = http1::Builder::new();
    let _ = http
        .auto_date_header(false)
        .serve_connection(TokioIo::new(socket), service_fn(handle))
        .await;
}

async fn work(world: Arc<World>, request: http::Request<Incoming>) -> (StatusCode, Bytes) {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap().to_owned());
    let path: Vec<&str> = request.uri().path().split('/').skip(1).collect();
    // A job's key repeats with its attempts, by design.
    let key = header("idempotency-key").filter(|_| path.last() != Some(&"cancel"));
    let accounts = if let ["transfers", accounts @ ..] = &path[..] { accounts } else { &[] };
    world.note(format!("shop starts {} {} {key:?}", request.method(), request.uri()));
    if let Some(key) = &key {
        let is_first = world.shop.lock().answers.insert(key.clone(), None).is_none();
        world.require(is_first, || format!("the key {key} was forwarded twice"));
    }
    for account in accounts {
        let is_alone = world.shop.lock().busy.insert((*account).into());
        world.require(is_alone, || format!("two transfers hold the account {account}"));
    }

    sleep(up_to(if world.mishap(25) { SLOWEST } else { 100 })).await;

    let mut shop = world.shop.lock();
    shop.busy.retain(|busy| !accounts.contains(&busy.as_str()));
    let (status, body) = match (request.method(), &path[..]) {
        (&Method::GET, ["orders", id]) => {
            (200, json!({ "status": shop.orders[id.parse::<usize>().unwrap()].1 }))
        }
        _ if world.mishap(5) => (409, json!({ "refused": world.started.elapsed().as_millis() })),
        (_, ["orders"]) => (201, json!({ "id": shop.create(&world, header("x-user").unwrap()) })),
        (_, ["orders", id, action]) => {
            (200, json!({ "status": shop.change(&world, id.parse().unwrap(), action) }))
        }
        _ => (200, json!({})),
    };
    // An error says nothing of whether the work was done. The gateway would replay one that stood
    // for an order, with no id to set a timer by, so orders have none.
    let status = if path.len() > 1 && world.mishap(4) { 500 } else { status };
    let answer = (StatusCode::from_u16(status).unwrap(), Bytes::from(body.to_string()));
    shop.answers.extend(key.map(|key| (key, Some(answer.clone()))));
    answer
}

impl Shop {
    pub(super) fn audit(&self, world: &World) {
        for (id, (_, state)) in self.orders.iter().enumerate() {
            world.require(*state != "unpaid", || format!("the timer of order {id} was lost"));
        }
    }

    fn create(&mut self, world: &World, customer: String) -> usize {
        let has = self
            .orders
            .iter()
            .filter(|(theirs, state)| *theirs == customer && *state != "cancelled");
        world.require(has.count() < PURCHASE_LIMIT, || {
            format!("{customer} was sold more than the limit")
        });
        self.orders.push((customer, "unpaid"));
        self.orders.len() - 1
    }

    fn change(&mut self, world: &World, id: usize, action: &str) -> &'static str {
        let (_, state) = &mut self.orders[id];
        world.require(*state == "unpaid", || {
            format!("{action} reached order {id}, which is {state}")
        });
        *state = if action == "pay" { "paid" } else { "cancelled" };
        state
    }
}
