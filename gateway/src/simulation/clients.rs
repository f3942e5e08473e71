//! Impatient customers, tellers who move money both ways, and an operator who clears up.

use bytes::Bytes;
use futures_util::future::join_all;
use http::StatusCode;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::{World, below, up_to};
use crate::guards::idempotency::KeyRecord;
use crate::pipeline;
use crate::request::{Body, headers};
use crate::store::{DueQuery, Queue, Seen};

const ORDER: &str = r#"{"items": [{"sku": "tea", "qty": 1}]}"#;

/// Shares a name, and so a purchase limit, with three others.
pub(super) async fn customer(world: &World, number: usize) {
    let name = format!("customer-{}", number % 3);
    for order in 0..3 {
        sleep(up_to(4000)).await;
        let key = format!("order-{number}-{order}");
        // A double click.
        let answers = join_all([0, 1].map(|_| insist(world, "/orders", &name, &key))).await;
        let created =
            answers.into_iter().flatten().find(|(status, _)| *status == StatusCode::CREATED);
        if let Some((_, body)) = created.filter(|_| below(3) > 0) {
            let id = &serde_json::from_slice::<Value>(&body).unwrap()["id"];
            // Around the time when the order is cancelled.
            sleep(up_to(4000)).await;
            insist(world, &format!("/orders/{id}/pay"), &name, &format!("pay-{id}")).await;
        }
    }
}

pub(super) async fn teller(world: &World) {
    for _ in 0..20 {
        sleep(up_to(500)).await;
        let from = below(3);
        send(world, &format!("/transfers/{from}/{}", (from + 1 + below(2)) % 3), "teller", None)
            .await;
    }
}

/// Resolves every unknown request by the backend's own records.
pub(super) async fn operator(world: &World) {
    let gateway = &world.any_node().gateway;
    for keys in gateway.rules.routes.values().filter_map(|route| route.idempotency.as_ref()) {
        let unknown =
            gateway.store.due(&DueQuery::first(keys.group, Queue::Active, 1000)).await.unwrap();
        for (key, record) in unknown.records {
            let seen = Seen::<KeyRecord>::new(key, Some(record), unknown.now).unwrap();
            let name = seen.value.as_ref().unwrap().key.clone();
            let answer =
                world.shop.lock().answers.get(&name).cloned().flatten().map(|(status, body)| {
                    http::Response::builder().status(status).body(Body::from(body)).unwrap().into()
                });
            let result = pipeline::resolve(gateway, seen, answer).await.unwrap();
            world.note(format!("resolved {name}"));
            world.require(result.is_ok(), || format!("{name} can't be resolved: {result:?}"));
        }
    }
}

/// Retries with one key, through any gateway, and checks every answer against the backend's only
/// one.
async fn insist(world: &World, path: &str, user: &str, key: &str) -> Option<(StatusCode, Bytes)> {
    let mut heard = None;
    for _ in 0..4 {
        if let Some(answer) = send(world, path, user, Some(key)).await {
            let original = world.shop.lock().answers.get(key).cloned().flatten();
            world.require(original.as_ref() == Some(&answer), || {
                format!("{key} got {answer:?}, not {original:?}")
            });
            if heard.replace(answer).is_some() {
                break;
            }
        }
        sleep(up_to(600)).await;
    }
    heard
}

/// The backend's answer, if that is what comes back before the client gives up.
async fn send(
    world: &World,
    path: &str,
    user: &str,
    key: Option<&str>,
) -> Option<(StatusCode, Bytes)> {
    let head = http::Request::post(path).header("host", "shop").header("x-user", user);
    let head = key.iter().fold(head, |head, key| head.header("idempotency-key", *key));
    let (node, request) = (world.any_node(), head.body(Bytes::from(ORDER)).unwrap());
    let response = timeout(up_to(if world.mishap(10) { 100 } else { 20_000 }), node.serve(request))
        .await
        .ok()??;
    let body = response.body().whole().unwrap().clone();
    let code = serde_json::from_slice::<Value>(&body).unwrap()["code"].take();
    let replayed = if response.headers().contains_key(headers::REPLAYED) { "replayed" } else { "" };
    world.note(format!("{path} {key:?}: {} {code} {replayed}", response.status()));
    code.is_null().then_some((response.status(), body))
}
