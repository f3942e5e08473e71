//! Signed webhooks, and events that come too early.

use std::process::Command;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ordergate_tests::{
    Backend, Gateway, RequestExt, Store, on_both_stores, root, target, unix_time,
};
use serde_json::Value;

use super::config;
use crate::order_rules::shop::{LOOKUP, Shop, TIMER, act, listed, place, queue};
use crate::plugins::authoring::finish;

on_both_stores!(an_early_event_is_put_off_and_holds_no_timer_back);

const SECRET: &str = "whsec_bmV3IHNlY3JldCBvZiB0aGUgc2hvcA==";
const BODY: &str = "{\"id\": \"é\",\r\n \"n\": 1.0}";

/// The route `/NAME`, behind a signature with these settings.
fn signed(name: &str, settings: &str) -> String {
    format!(
        "auth.{name} = {{ type = 'signature', secret = ['whsec_b2xk', '{SECRET}'], {settings} }}\n\
         routes.{name} = {{ path = '/{name}', upstream = 'shop', auth = '{name}' }}\n"
    )
}

#[tokio::test]
async fn what_the_providers_own_libraries_sign_is_accepted_and_nothing_else() {
    let folder = target().join("signers");
    std::fs::create_dir_all(&folder).unwrap();
    for file in ["package.json", "sign.js"] {
        std::fs::copy(root().join("tests/js/signers").join(file), folder.join(file)).unwrap();
    }
    finish(Command::new("npm").args(["install", "--no-audit", "--no-fund"]).current_dir(&folder));
    let sign = |secret: &str, time: i64| -> Value {
        let mut node = Command::new("node");
        node.args(["sign.js", secret, BODY, &time.to_string()]).current_dir(&folder);
        serde_json::from_str(&finish(&mut node)).unwrap()
    };
    let (backend, schemes) = (Backend::orders(), ["stripe", "github", "standard-webhooks"]);
    let routes = schemes.map(|scheme| signed(scheme, &format!("scheme = '{scheme}'"))).concat();
    let gateway = Gateway::start(&config(&backend, &[&routes])).await;
    let now = unix_time() as i64;
    let (right, forged) = (sign(SECRET, now), sign("whsec_Z3Vlc3M=", now));
    let (stale, early) = (sign(SECRET, now - 400), sign(SECRET, now + 900));
    for scheme in schemes {
        let send = async |signed: &Value, body: &'static str| {
            let headers = signed[scheme].as_object().into_iter().flatten();
            let request = gateway.post(&format!("/{scheme}")).body(body);
            headers
                .fold(request, |it, (name, value)| it.header(name, value.as_str().unwrap()))
                .answer()
                .await
                .status
        };
        assert_eq!(send(&right, BODY).await, 201, "{scheme}");
        assert_eq!(
            (&*backend.last().text(), backend.last().header("ordergate-caller")),
            (BODY, Some(scheme))
        );
        assert_eq!(send(&right, r#"{"id":"é","n":1}"#).await, 401, "{scheme}");
        assert_eq!(
            [send(&forged, BODY).await, send(&Value::Null, BODY).await],
            [401; 2],
            "{scheme}"
        );
        let untimely = if scheme == "github" { 201 } else { 401 };
        assert_eq!([send(&stale, BODY).await, send(&early, BODY).await], [untimely; 2], "{scheme}");
    }
}

#[tokio::test]
async fn shopifys_format_and_one_that_is_spelled_out_guard_replays_too() {
    let backend = Backend::orders();
    let own = "header = 'X-Sig', algorithm = 'sha512', prefix = 'v0=', message = 'v0:{header.x-time}:{body}', \
               timestamp = '{header.x-time}', tolerance = '1h'";
    let routes = signed("shopify", "scheme = 'shopify'") + &signed("own", own);
    let gateway =
        Gateway::start(&config(&backend, &[&routes, "routes.shopify.idempotency = {}"])).await;
    let mac = |algorithm, text: &str| {
        hmac::sign(&hmac::Key::new(algorithm, SECRET.as_bytes()), text.as_bytes())
    };
    let shopify = |text| {
        let signature = BASE64_STANDARD.encode(mac(hmac::HMAC_SHA256, text));
        gateway
            .post("/shopify")
            .key("a")
            .header("X-Shopify-Hmac-Sha256", signature)
            .body(BODY)
            .answer()
    };
    let first = shopify(BODY).await.expect(201);
    shopify("other").await.expect_problem(401, "unauthenticated");
    shopify(BODY).await.expect_replay_of(&first);

    for (signed_age, sent_age, status) in [(1000, 1000, 201), (4000, 4000, 401), (4000, 0, 401)] {
        let now = unix_time();
        let signature =
            hex::encode_upper(mac(hmac::HMAC_SHA512, &format!("v0:{}:{BODY}", now - signed_age)));
        let request = gateway
            .post("/own")
            .header("X-Sig", format!("v0={signature}"))
            .header("X-Time", now - sent_age);
        request.body(BODY).answer().await.expect(status);
    }
}

async fn an_early_event_is_put_off_and_holds_no_timer_back(store: &Store) {
    let shop = Shop::open();
    let events = r#"
        machines.order.actions.refund = { from = ["shipped"], to = "refunded" }
        routes.ship.entity.early = "retry"
        [routes.refund]
        path = "/orders/{id}/refund"
        upstream = "shop"
        auth = "users"
        idempotency = {}
        entity = { machine = "order", id = "{path.id}", action = "refund", mode = "observe", early = "retry" }
    "#;
    let gateway = store
        .gateway(&shop.config(&[LOOKUP, TIMER, events, "machines.order.actions.ship.roles = []"]))
        .await;
    queue(&gateway, "cancel-unpaid", "pause").await;
    let id = place(&gateway).await;
    for (id, action) in [(&*id, "ship"), (&id, "refund"), ("99", "refund")] {
        let refusal =
            act(&gateway, id, action).key("e").answer().await.expect_problem(503, "too-early");
        assert!(refusal.header("retry-after").is_some() && shop.heard(id, action) == 0);
    }
    queue(&gateway, "cancel-unpaid", "resume").await;
    listed(&gateway, "/jobs?state=delivered", 1).await;

    // A cancelled order can no longer get there.
    act(&gateway, &id, "ship").answer().await.expect_problem(409, "wrong-state");
    act(&gateway, &id, "refund").key("e").answer().await.expect(200);
}
