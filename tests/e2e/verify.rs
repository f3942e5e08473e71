//! `verify`: the gateway asks the backend about unknown and unclear outcomes.

mod checks;
mod found;
mod jobs;
mod not_found;
mod operators;

use std::ops::Deref;
use std::sync::{Arc, Mutex};

use ordergate_tests::{Backend, Gateway, Reply, RequestExt, eventually};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::order_rules::shop::{listed, merge, text, upstream};

const RULES: &str = r#"
upstreams.shop = { timeout = "2s", late_answer = "0s", connect_timeout = "1s" }
upstreams.search.service_headers.Authorization = "service"
machines.order.actions = { create = { to = "unpaid" }, pay = { from = "unpaid", to = "paid" } }
jobs.timer = { upstream = "shop", path = "/timer/{response.json.id}" }

[routes.create]
path = "/orders"
upstream = "shop"
caller = "{header.x-user}"
idempotency.required = false
request_headers.set.X-Marker = "{request.marker}"
entity = { machine = "order", id = "{response.json.id}", action = "create", wait = "0s" }
jobs = ["timer"]

[routes.create.verify]
upstream = "search"
path = "/search?{request.marker}"
headers.X-Ref = "{json.ref}"
found = { "{response.json.count}" = "1" }
not_found = { "{response.json.count}" = "0" }
answer = { status = 201, json = { id = "{response.json.ids.0}", ref = "{json.ref}" } }
free_after = "0s"
"#;

/// Files each request under its marker. `X-Then` chooses a fault: `hang-up`, `302` and `502` come
/// after that, and `lost` and `lost-502` before it.
struct Shop {
    front: Backend,
    search: Backend,
    markers: Arc<Mutex<Vec<String>>>,
    /// What the search answers in place of the truth.
    lie: Arc<Mutex<Option<(u16, &'static str)>>>,
}

impl Shop {
    fn open() -> Self {
        let (markers, lie): (Arc<Mutex<Vec<String>>>, Arc<Mutex<_>>) = Default::default();
        let books = markers.clone();
        let front = Backend::answering(move |request| {
            let (mut books, then) = (books.lock().unwrap(), request.header("x-then"));
            if !then.is_some_and(|then| then.starts_with("lost")) {
                books.extend(request.header("x-marker").map(String::from));
            }
            match then {
                Some("hang-up" | "lost") => Reply::hang_up(),
                Some("302") => Reply::new(302, "").header("location", "/thanks"),
                Some(_) => Reply::new(502, "Bad gateway"),
                None => Reply::json(201, json!({"id": books.len()})),
            }
        });
        let (books, told) = (markers.clone(), lie.clone());
        let search = Backend::answering(move |request| {
            if let Some((status, body)) = *told.lock().unwrap() {
                return Reply::new(status, body);
            }
            let books = books.lock().unwrap();
            let is_wanted = |(_, marker): &(usize, &String)| request.target.ends_with(*marker);
            let ids = Vec::from_iter((1..).zip(books.iter()).filter(is_wanted).map(|(id, _)| id));
            let body = json!({"count": ids.len(), "ids": ids, "margin": "secret"});
            Reply::json(200, body).header("set-cookie", "staff=secret")
        });
        Self { front, search, markers, lie }
    }

    fn config(&self, changes: &[&str]) -> String {
        let upstreams = [upstream("shop", &self.front), upstream("search", &self.search)];
        merge(&[&[&upstreams[0], &upstreams[1], RULES], changes].concat())
    }

    fn tell(&self, lie: Option<(u16, &'static str)>) {
        *self.lie.lock().unwrap() = lie;
    }

    fn taken(&self) -> usize {
        self.markers.lock().unwrap().len()
    }

    async fn timer_of(&self, id: usize) {
        eventually("the timer", async || self.requests_to(&format!("/timer/{id}")).pop()).await;
    }
}

impl Deref for Shop {
    type Target = Backend;

    fn deref(&self) -> &Backend {
        &self.front
    }
}

const DOWN: Option<(u16, &str)> = Some((500, "down"));

fn keyless(gateway: &Gateway) -> RequestBuilder {
    gateway.post("/orders").header("x-user", "ann").json_body(r#"{"ref":"R1"}"#)
}

fn order(gateway: &Gateway, key: &str) -> RequestBuilder {
    keyless(gateway).key(key)
}

/// The path in the API of the one request in this state.
async fn only(gateway: &Gateway, state: &str) -> String {
    format!(
        "/requests/{}",
        text(&listed(gateway, &format!("/requests?state={state}"), 1).await[0]["id"])
    )
}

/// Waits until the record's last attempt has these words in its note.
async fn attempt_with(gateway: &Gateway, record: &str, words: &str) -> Value {
    eventually(words, async || {
        let last = gateway.api_get(record).await["verify_attempts"].as_array()?.last()?.clone();
        text(&last["note"]).contains(words).then_some(last)
    })
    .await
}
