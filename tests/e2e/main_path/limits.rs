//! Rate limits and their headers.

use std::time::Duration;

use ordergate_tests::{Backend, Gateway, RequestExt, Store, all_at_once, on_both_stores};

use super::{BY_USER, order, orders, route};

on_both_stores!(
    a_burst_over_all_gateways_gets_exactly_the_budget,
    responses_tell_what_is_left,
    a_setting_selects_the_older_headers_or_none,
    waiting_for_retry_after_is_enough,
    each_key_has_a_budget_of_its_own,
    a_key_can_come_from_the_body,
    two_routes_share_one_budget,
    a_refused_request_uses_up_no_other_limit,
    a_refused_request_leaves_its_key_unused,
    a_shadow_limit_only_counts,
);

/// `/orders` under the limit `calm`, which has these settings.
pub(super) fn limited(backend: &Backend, limit: &str) -> String {
    orders(backend, &format!("limits = ['calm']\n[limits.calm]\n{limit}\n"))
}

pub(super) async fn statuses(gateway: &Gateway, paths: &[&str]) -> Vec<u16> {
    let mut statuses = Vec::new();
    for path in paths {
        statuses.push(gateway.post(path).answer().await.status);
    }
    statuses
}

async fn a_burst_over_all_gateways_gets_exactly_the_budget(store: &Store) {
    let backend = Backend::orders();
    let gateways = store.gateways(&limited(&backend, "rate = '1/h'\nburst = 10")).await;

    let burst = gateways.iter().cycle().take(40).map(|gateway| gateway.post("/orders"));
    let (served, refused): (Vec<_>, _) =
        all_at_once(burst).await.into_iter().partition(|answer| answer.status == 201);
    assert_eq!((served.len(), backend.count()), (10, 10));
    for answer in refused {
        answer.expect_problem(429, "rate-limited");
    }
}

async fn responses_tell_what_is_left(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&limited(&backend, "rate = '2/h'")).await;

    for (status, left) in [(201, 1), (201, 0), (429, 0)] {
        let answer = gateway.post("/orders").answer().await.expect(status);
        assert_eq!(answer.header("ratelimit-policy"), Some(r#""calm";q=2;w=3600"#));
        let state = answer.header("ratelimit").unwrap();
        assert!(state.starts_with(&format!(r#""calm";r={left};t="#)), "{state}");
        let wait = answer.header("retry-after").map(|wait| wait.parse::<u32>().unwrap());
        assert_eq!(wait.is_some_and(|wait| (1700..=1800).contains(&wait)), status == 429);
    }
}

async fn a_setting_selects_the_older_headers_or_none(store: &Store) {
    let backend = Backend::orders();
    let with = |style| {
        limited(&backend, "rate = '2/h'") + &format!("[server]\nrate_limit_headers = '{style}'")
    };
    let gateway = store.gateway(&with("x-ratelimit")).await;
    let answer = gateway.post("/orders").answer().await;
    assert_eq!(answer.header("x-ratelimit-limit"), Some("2"));
    assert_eq!(answer.header("x-ratelimit-remaining"), Some("1"));
    assert!(answer.header("x-ratelimit-reset").is_some() && answer.header("ratelimit").is_none());

    gateway.reload(&with("none")).await;
    gateway.post("/orders").answer().await.expect(201);
    let refusal = gateway.post("/orders").answer().await.expect(429);
    assert!(refusal.headers.keys().all(|name| !name.as_str().contains("ratelimit")));
    assert!(refusal.header("retry-after").is_some());
}

async fn waiting_for_retry_after_is_enough(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&limited(&backend, "rate = '1/s'")).await;
    let answers = all_at_once((0..10).map(|_| gateway.post("/orders"))).await;
    let wait = answers.iter().find_map(|answer| answer.header("retry-after")).unwrap();

    tokio::time::sleep(Duration::from_secs(wait.parse().unwrap())).await;
    gateway.post("/orders").answer().await.expect(201);
}

async fn each_key_has_a_budget_of_its_own(store: &Store) {
    let backend = Backend::orders();
    let limit = "limits = ['calm']\n[limits.calm]\nrate = '1/h'\nkey = '{caller}'";
    let gateway = store.gateway(&orders(&backend, &format!("{BY_USER}\n{limit}"))).await;
    for (user, status) in [("ann", 201), ("ann", 429), ("bob", 201), ("bob", 429)] {
        gateway.post("/orders").header("x-user", user).answer().await.expect(status);
    }
    gateway.post("/orders").answer().await.expect_problem(400, "missing-value");
}

async fn a_key_can_come_from_the_body(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&limited(&backend, "rate = '1/h'\nkey = '{form.phone}'")).await;
    for (form, status) in [("phone=1", 201), ("phone=%31", 429), ("phone=2", 201)] {
        gateway.post("/orders").form_body(form).answer().await.expect(status);
    }
}

async fn two_routes_share_one_budget(store: &Store) {
    let backend = Backend::orders();
    let config = limited(&backend, "rate = '2/h'\nkey = ''")
        + &route("refunds", "limits = ['calm']")
        + &route("free", "");
    let gateway = store.gateway(&config).await;
    let paths = ["/orders", "/refunds", "/orders", "/refunds", "/free"];
    assert_eq!(statuses(&gateway, &paths).await, [201, 201, 429, 429, 201]);
}

async fn a_refused_request_uses_up_no_other_limit(store: &Store) {
    let backend = Backend::orders();
    let config = limited(&backend, "rate = '3/h'")
        + &route("both", "limits = ['calm', 'strict']")
        + "[limits.strict]\nrate = '1/h'";
    let gateway = store.gateway(&config).await;
    assert_eq!(statuses(&gateway, &["/both"; 4]).await, [201, 429, 429, 429]);
    assert_eq!(statuses(&gateway, &["/orders"; 3]).await, [201, 201, 429]);
}

async fn a_refused_request_leaves_its_key_unused(store: &Store) {
    let backend = Backend::orders();
    let settings = r#"
        idempotency = {}
        limits = ["calm"]
        [limits.calm]
        rate = "1/h"
        key = "{header.x-till}"
    "#;
    let gateway = store.gateway(&orders(&backend, settings)).await;
    let submit = |key, till| order(&gateway, key).header("x-till", till).answer();

    submit("first", "1").await.expect(201);
    submit("second", "1").await.expect_problem(429, "rate-limited");
    assert!(!submit("second", "2").await.expect(201).replayed());
}

async fn a_shadow_limit_only_counts(store: &Store) {
    let backend = Backend::orders();
    let gateway = store.gateway(&limited(&backend, "rate = '1/h'\nmode = 'shadow'")).await;
    assert_eq!(statuses(&gateway, &["/orders"; 3]).await, [201; 3]);
    let counted = gateway.metric("ordergate_shadow_refusals_total", &[("route", "orders")]).await;
    assert_eq!(counted, 2.0);
    gateway.log().wait_for("the shadow line", |line| line["code"] == "rate-limited").await;
}
