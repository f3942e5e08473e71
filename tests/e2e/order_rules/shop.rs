//! An order backend that checks nothing, the rules that guard it, and the steps that tests share.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use ordergate_tests::{Answer, Backend, Gateway, Received, Reply, RequestExt, eventually, jwt};
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use toml::Table;

const RULES: &str = r#"
auth.users = { type = "jwt", secret = "${JWT_SECRET}" }

[machines.order.actions]
create = { to = "unpaid" }
edit = { from = ["unpaid"] }
pay = { from = ["unpaid"], to = "paid" }
cancel = { from = ["unpaid"], to = "cancelled" }
ship = { from = ["paid"], to = "shipped", roles = ["warehouse"] }

[routes.create]
path = "/orders"
upstream = "shop"
auth = "users"
idempotency = { required = false }
entity = { machine = "order", id = "{response.json.id}", action = "create" }

[routes.show]
path = "/orders/{id}"
upstream = "shop"
entity = { machine = "order", id = "{path.id}" }
"#;

pub(crate) const LOOKUP: &str = r#"
[machines.order]
lookup = { upstream = "shop", path = "/orders/{id}", state = "{response.json.status}" }
"#;

pub(crate) const TIMER: &str = r#"
routes.create.jobs = ["cancel-unpaid"]

[jobs.cancel-unpaid]
after = "300ms"
backoff = "50ms"
max_backoff = "200ms"
upstream = "shop"
path = "/orders/{response.json.id}/cancel"
entity = { machine = "order", id = "{response.json.id}", action = "cancel" }
"#;

/// For tests that wait for a lease to lapse.
pub(crate) const SHORT_LEASES: &str = r#"
upstreams.shop = { timeout = "2s", late_answer = "0s", connect_timeout = "1s" }
routes.pay.entity.wait = "0s"
routes.edit.entity.wait = "0s"
"#;

/// Takes any step from any state. A request's `X-Then` header chooses a fault: `refuse`, `fail` or
/// `hang-up`; the last two come after the step is taken.
pub(crate) struct Shop {
    backend: Backend,
    orders: Arc<Mutex<HashMap<String, String>>>,
}

impl Shop {
    pub(crate) fn open() -> Self {
        let orders = Arc::<Mutex<HashMap<_, _>>>::default();
        let shared = orders.clone();
        let backend = Backend::answering(move |request| match request.header("x-then") {
            Some("refuse") => Reply::json(402, json!({"error": "declined"})),
            Some("throttle") => Reply::new(429, ""),
            fault => match (fault, serve(request, &mut shared.lock().unwrap())) {
                (Some("fail"), _) => Reply::new(500, "failed"),
                (Some("hang-up"), _) => Reply::hang_up(),
                (_, reply) => reply,
            },
        });
        Self { backend, orders }
    }

    /// The rules, with a route for each action, and these `changes` merged in.
    pub(crate) fn config(&self, changes: &[&str]) -> String {
        let routes = ["edit", "pay", "cancel", "ship"].map(|action| {
            format!(
                r#"
                [routes.{action}]
                path = "/orders/{{id}}/{action}"
                upstream = "shop"
                auth = "users"
                idempotency = {{ required = false }}
                entity = {{ machine = "order", id = "{{path.id}}", action = "{action}" }}
                "#
            )
        });
        merge(&[&[&upstream("shop", self), RULES, &routes.concat()], changes].concat())
    }

    pub(crate) fn status(&self, id: &str) -> String {
        self.orders.lock().unwrap()[id].clone()
    }

    /// Changes an order behind the gateway's back.
    pub(crate) fn set(&self, id: &str, status: &str) {
        self.orders.lock().unwrap().insert(id.into(), status.into());
    }

    pub(crate) fn heard(&self, id: &str, action: &str) -> usize {
        self.requests_to(&format!("/orders/{id}/{action}")).len()
    }
}

impl Deref for Shop {
    type Target = Backend;

    fn deref(&self) -> &Backend {
        &self.backend
    }
}

fn serve(request: &Received, orders: &mut HashMap<String, String>) -> Reply {
    let (id, status, code) = match request.path.split('/').collect::<Vec<_>>()[1..] {
        ["orders"] => ((orders.len() + 1).to_string(), "unpaid".into(), 201),
        ["orders", id, ..] if !orders.contains_key(id) => return Reply::new(404, "no such order"),
        ["orders", id, "pay"] => (id.into(), "paid".into(), 200),
        ["orders", id, "cancel"] => (id.into(), "cancelled".into(), 200),
        ["orders", id, "ship"] => (id.into(), "shipped".into(), 200),
        ["orders", id, ..] => (id.into(), orders[id].clone(), 200),
        _ => return Reply::new(200, "ok"),
    };
    let reply = Reply::json(code, json!({"id": id, "status": status}));
    orders.insert(id, status);
    reply
}

/// An upstream whose server stays in turn whatever faults the test causes.
pub(crate) fn upstream(name: &str, backend: &Backend) -> String {
    format!(r#"upstreams.{name} = {{ servers = ["{}"], max_fails = 60000 }}"#, backend.url())
}

/// Joins pieces of TOML, table by table. Of two values for one setting, the later stays.
pub(crate) fn merge(pieces: &[&str]) -> String {
    fn add(whole: &mut Table, piece: Table) {
        for (key, value) in piece {
            match (whole.get_mut(&key), value) {
                (Some(toml::Value::Table(old)), toml::Value::Table(new)) => add(old, new),
                (_, value) => drop(whole.insert(key, value)),
            }
        }
    }
    let mut whole = Table::new();
    pieces.iter().for_each(|piece| add(&mut whole, piece.parse().unwrap()));
    whole.to_string()
}

pub(crate) fn order(gateway: &Gateway, caller: &str) -> RequestBuilder {
    gateway.post("/orders").bearer_auth(jwt(caller, &[]))
}

/// Places an order for Alice, and gives its id.
pub(crate) async fn place(gateway: &Gateway) -> String {
    text(&order(gateway, "alice").answer().await.expect(201).json()["id"]).into()
}

pub(crate) fn act(gateway: &Gateway, id: &str, action: &str) -> RequestBuilder {
    gateway.post(&format!("/orders/{id}/{action}")).bearer_auth(jwt("alice", &[]))
}

pub(crate) async fn entity(gateway: &Gateway, id: &str) -> Value {
    gateway.api_get(&format!("/entities/order/{id}")).await
}

/// Waits until a list of the admin API has this many items.
pub(crate) async fn listed(gateway: &Gateway, list: &str, count: usize) -> Vec<Value> {
    eventually(&format!("{count} items in {list}"), async || {
        Some(gateway.api_list(list).await).filter(|items| items.len() == count)
    })
    .await
}

/// Repeats a resolution for as long as a lease stands in its way.
pub(crate) async fn resolve(gateway: &Gateway, record: &str, body: Value) {
    let attempt = async || {
        let answer = gateway.api_post(&format!("{record}/resolve"), body.clone()).await;
        (answer.status != 409).then_some(answer)
    };
    eventually("the lease to lapse", attempt).await.expect(200);
}

/// Pauses or resumes a queue, which lets a test choose what happens before a job's deadline.
pub(crate) async fn queue(gateway: &Gateway, name: &str, verb: &str) {
    gateway.api_post(&format!("/queues/{name}/{verb}"), json!({})).await.expect(200);
}

/// Repeats a request for as long as it is refused as `locked`.
pub(crate) async fn once_unlocked(request: impl Fn() -> RequestBuilder) -> Answer {
    eventually("a hold to end", async || {
        Some(request().answer().await).filter(|answer| answer.code() != "locked")
    })
    .await
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}
