//! Impatient customers, a payment provider, and tellers who move money both ways.

use bytes::Bytes;
use futures_util::future::join_all;
use http::StatusCode;
use proxy::request::headers;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::shop::Said;
use super::{World, below, up_to};

const ORDER: &str = r#"{"items": [{"sku": "tea", "qty": 1}]}"#;

/// Shares a name, and so a purchase limit, with three others.
pub(super) async fn customer(world: &World, number: usize) {
    let name = format!("customer-{}", number % 3);
    for order in 0..3 {
        sleep(up_to(4000)).await;
        let key = format!("order-{number}-{order}");
        // A double click.
        let answers = join_all([0, 1].map(|_| insist(world, "/orders", &name, &key))).await;
        let Some(id) = answers.iter().flatten().find_map(|said| member(said, "id")) else {
            continue;
        };
        // Around the time when the order is cancelled.
        sleep(up_to(4000)).await;
        match below(3) {
            0 => {
                drop(insist(world, &format!("/orders/{id}/pay"), &name, &format!("pay-{id}")).await)
            }
            1 => provider(world, &id).await,
            _ => {}
        }
    }
}

/// Signs up with no key, claims a gift with a token, and asks for payouts, which may be resent.
pub(super) async fn member_of_the_club(world: &World, number: usize) {
    for turn in 0..3 {
        sleep(up_to(3000)).await;
        send(world, "/sign-ups", &[]).await;
        if world.verifies {
            send(world, "/registrations", &[]).await;
        }
        if let Some(token) = send(world, "/token", &[]).await.and_then(|s| member(&s, "token")) {
            join_all([0, 1].map(|_| insist(world, "/gifts", "", token.as_str().unwrap()))).await;
        }
        insist(world, "/payouts", "", &format!("payout-{number}-{turn}")).await;
    }
}

pub(super) async fn teller(world: &World) {
    for _ in 0..20 {
        sleep(up_to(500)).await;
        let from = below(3);
        send(world, &format!("/transfers/{from}/{}", (from + 1 + below(2)) % 3), &[]).await;
    }
}

/// Repeats its notice, after long pauses, until the shop has taken it.
async fn provider(world: &World, id: &Value) {
    let (path, key) = (format!("/orders/{id}/notice"), format!("notice-{id}"));
    let headers = [("x-api-key", "provider"), ("idempotency-key", &key)];
    while send(world, &path, &headers).await.is_none_or(|(status, _)| status != StatusCode::OK) {
        sleep(up_to(8000)).await;
    }
}

/// Retries with one key, through any gateway, and checks every answer against the backend's books.
async fn insist(world: &World, path: &str, user: &str, key: &str) -> Option<Said> {
    let mut heard = None;
    for attempt in 0..if world.verifies { 6 } else { 4 } {
        if let Some(answer) = send(world, path, &[("x-user", user), ("idempotency-key", key)]).await
        {
            let mut shop = world.shop.lock();
            let operation = shop.operation(key);
            let is_real = operation.said.iter().chain(&operation.truth).any(|said| *said == answer);
            world.require(is_real, || format!("{key} got {answer:?}, which the shop never said"));
            let is_misled =
                operation.truth.is_some() && [401, 403, 429].contains(&answer.0.as_u16());
            world.require(!is_misled, || format!("{key} was carried out, and got {}", answer.0));
            if heard.replace(answer).is_some() {
                break;
            }
        }
        // The last tries may come after `verify` has freed the key.
        sleep(up_to(if attempt < 3 { 600 } else { 10_000 })).await;
    }
    heard
}

/// The answer, unless it is the gateway's refusal or the client gives up first.
pub(super) async fn send(world: &World, path: &str, extra: &[(&str, &str)]) -> Option<Said> {
    let head = http::Request::post(path).header("host", "shop");
    let head = extra.iter().fold(head, |head, (name, value)| head.header(*name, *value));
    let (node, request) = (world.any_node(), head.body(Bytes::from(ORDER)).unwrap());
    let waiting = up_to(if world.mishap(10) { 100 } else { 20_000 });
    let response = timeout(waiting, node.serve(request)).await.ok()??;
    let said = (response.status(), response.body().whole().unwrap().clone());
    let code = member(&said, "code");
    let replayed = if response.headers().contains_key(headers::REPLAYED) { "replayed" } else { "" };
    world.note(format!("{path} {extra:?}: {} {code:?} {replayed}", said.0));
    code.is_none().then_some(said)
}

fn member((_, body): &Said, name: &str) -> Option<Value> {
    serde_json::from_slice::<Value>(body).ok()?.get(name).cloned()
}
