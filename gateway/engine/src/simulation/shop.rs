//! A backend that does whatever it is told, and notes what it should never have been told.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use proxy::request::Body;
use serde_json::{Value, json};
use tokio::io::DuplexStream;
use tokio::time::{Instant, sleep};

use super::{World, below, up_to};

/// The longest that a request takes to arrive and be done: the 400 ms that gateways listen for, and
/// most of the margin by which leases outlast that.
const SLOWEST: u64 = 1350;
/// Where there is `verify`: far past the lease, but not past `free_after`.
const LATEST_COMMIT: u64 = 6000;
const PURCHASE_LIMIT: usize = 4;
/// A job that has passed its checks reaches the backend within this time.
const JOB_ON_ITS_WAY: Duration = Duration::from_millis(1600);

pub(super) type Said = (StatusCode, Bytes);

#[derive(Default)]
pub(super) struct Shop {
    /// An order's id is its place.
    pub orders: Vec<Order>,
    /// Whether each account has had its welcome.
    pub welcomed: Vec<bool>,
    /// By idempotency key, or else by request id.
    pub operations: BTreeMap<String, Operation>,
    /// The accounts that a transfer is at work on.
    busy: BTreeSet<String>,
    /// The operation that each marker came with.
    markers: BTreeMap<String, String>,
    /// The job that each path of a job was called by.
    jobs: BTreeMap<String, String>,
}

pub(super) struct Order {
    customer: String,
    pub state: &'static str,
    /// When the first notice of its payment came, whatever became of that.
    noticed: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Operation {
    /// It has been heard, and nothing has freed its key since.
    pub is_spent: bool,
    /// If it was carried out: the answer that it should have had.
    pub truth: Option<Said>,
    /// What was answered.
    pub said: Vec<Said>,
    /// How many of its requests the shop is still working on.
    pub at_work: usize,
    was_searched: bool,
}

pub(super) async fn serve(world: Arc<World>, socket: DuplexStream) {
    let handle = |request: http::Request<Incoming>| {
        let world = world.clone();
        async move {
            // In a task of its own: a backend finishes its work although the connection is gone.
            if let Some(marker) = request.uri().path().strip_prefix("/search/") {
                return Ok(search(&world, marker).await);
            }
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

/// It tells how things stood when it was asked, and may take a while to say so.
async fn search(world: &World, marker: &str) -> Response<Body> {
    let truth = {
        let mut shop = world.shop.lock();
        let name = shop.markers.get(marker).cloned().unwrap_or_default();
        let operation = shop.operation(&name);
        if operation.truth.is_none() && operation.at_work == 0 {
            (operation.is_spent, operation.was_searched) = (false, true);
            world.note("shop searches in vain".into());
        }
        operation.truth.clone()
    };
    sleep(up_to(if world.mishap(10) { 400 } else { 150 })).await;
    let (status, found, body) = match truth {
        _ if world.mishap(10) => (500, "1", "The search failed".into()),
        _ if world.mishap(10) => (200, "0", "Please log in".into()),
        Some((_, body)) => (200, "1", body),
        None => (404, "0", Bytes::new()),
    };
    Response::builder().status(status).header("x-found", found).body(body.into()).unwrap()
}

async fn work(world: Arc<World>, request: http::Request<Incoming>) -> Said {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap().to_owned());
    let path: Vec<&str> = request.uri().path().split('/').skip(1).collect();
    let key = header("idempotency-key");
    world.note(format!("shop starts {} {} {key:?}", request.method(), request.uri()));
    let name = key.or(header("x-request-id")).unwrap_or_default();
    let is_turned_away = path == ["payouts"] && world.mishap(40);
    world.shop.lock().hear(&world, &name, &path);
    world.shop.lock().markers.extend(header("x-marker").zip(Some(name.clone())));

    // An entity's hold ends with the lease, so a payment is never that late.
    if header("x-marker").is_some() && path.len() == 1 && world.mishap(10) {
        world.note("shop commits late".into());
        sleep(up_to(LATEST_COMMIT)).await;
    } else {
        sleep(up_to(if world.mishap(25) { SLOWEST } else { 100 })).await;
    }

    let mut shop = world.shop.lock();
    shop.operation(&name).at_work -= 1;
    let accounts = if let ["transfers", accounts @ ..] = &path[..] { accounts } else { &[] };
    shop.busy.retain(|busy| !accounts.contains(&busy.as_str()));
    let said =
        |status, body: &str| (StatusCode::from_u16(status).unwrap(), Bytes::from(body.to_owned()));
    let answer = match &path[..] {
        ["orders", id] => {
            let state = shop.orders[id.parse::<usize>().unwrap()].state;
            return said(200, &json!({ "status": state }).to_string());
        }
        _ if is_turned_away => said([401, 403, 429][below(3) as usize], "{}"),
        [.., "notice"] if world.mishap(50) || header("x-fail").is_some() => {
            said([429, 500][below(2) as usize], "{}")
        }
        ["orders"] | [.., "pay" | "cancel"] | ["gifts"] if world.mishap(5) => {
            shop.operation(&name).is_spent &= path != ["orders"];
            said(409, "{}")
        }
        _ if world.mishap(3) => said(500, "It never began"),
        _ => {
            let body = shop.carry_out(&world, &path, header("x-user")).to_string();
            shop.operation(&name).truth.get_or_insert(said(200, &body));
            // Neither an error nor a warning says whether the work was done.
            match () {
                () if world.mishap(8) => said(502, "Bad gateway"),
                () if path == ["orders"] && world.mishap(8) => {
                    said(200, &format!("Notice: {body}"))
                }
                () => said(200, &body),
            }
        }
    };
    shop.operation(&name).said.push(answer.clone());
    answer
}

impl Shop {
    pub(super) fn operation(&mut self, name: &str) -> &mut Operation {
        self.operations.entry(name.into()).or_default()
    }

    fn hear(&mut self, world: &World, name: &str, path: &[&str]) {
        self.operation(name).at_work += 1;
        if let ["welcome", _] | [.., "cancel"] = path {
            let first = self.jobs.entry(path.join("/")).or_insert(name.into());
            world.require(first == name, || format!("{path:?} was scheduled twice"));
        }
        match path {
            // Other jobs, notices and payouts are repeated by design.
            ["orders"] | [.., "pay"] | ["gifts"] | ["coupons"] => {
                if std::mem::take(&mut self.operation(name).was_searched) {
                    world.note(format!("{name} is forwarded again after a search"));
                }
                let was_spent = std::mem::replace(&mut self.operation(name).is_spent, true);
                world.require(!was_spent, || format!("the key {name} was forwarded twice"));
            }
            ["orders", id, "notice"] => {
                self.orders[id.parse::<usize>().unwrap()].noticed.get_or_insert_with(Instant::now);
            }
            ["orders", id, "cancel"] => {
                let noticed = self.orders[id.parse::<usize>().unwrap()].noticed;
                let is_unpaid = noticed.is_none_or(|time| time.elapsed() < JOB_ON_ITS_WAY);
                world.require(is_unpaid, || format!("order {id} is cancelled, though paid for"));
            }
            ["transfers", accounts @ ..] => {
                for account in accounts {
                    let is_alone = self.busy.insert((*account).into());
                    world.require(is_alone, || format!("two transfers hold the account {account}"));
                }
            }
            _ => {}
        }
    }

    fn carry_out(&mut self, world: &World, path: &[&str], customer: Option<String>) -> Value {
        match path {
            ["orders"] => json!({ "result": "ok", "id": self.create(world, customer.unwrap()) }),
            ["orders", id, action] => {
                json!({ "status": self.change(world, id.parse().unwrap(), action) })
            }
            ["sign-ups"] => {
                self.welcomed.push(false);
                json!({ "id": self.welcomed.len() - 1 })
            }
            ["welcome", id] => {
                self.welcomed[id.parse::<usize>().unwrap()] = true;
                json!({})
            }
            _ => json!({}),
        }
    }

    fn create(&mut self, world: &World, customer: String) -> usize {
        let has = self.orders.iter().filter(|o| o.customer == customer && o.state != "cancelled");
        world.require(has.count() < PURCHASE_LIMIT, || {
            format!("{customer} was sold more than the limit")
        });
        self.orders.push(Order { customer, state: "unpaid", noticed: None });
        self.orders.len() - 1
    }

    fn change(&mut self, world: &World, id: usize, action: &str) -> &'static str {
        let Order { state, noticed, .. } = &mut self.orders[id];
        // A notice is never refused, so it may come late, or overtake a cancel that is on its way.
        world.require(*state == "unpaid" || noticed.is_some(), || {
            format!("{action} reached order {id}, which is {state}")
        });
        if *state == "unpaid" {
            *state = if action == "cancel" { "cancelled" } else { "paid" };
        }
        state
    }
}
