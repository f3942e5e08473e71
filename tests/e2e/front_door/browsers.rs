//! `[cors]` and `[errors]`.

use ordergate_tests::{Answer, Backend, Gateway, RequestExt, Setup};
use reqwest::Method;
use serde_json::json;

use super::{pair, proxy};

const SITE: &str = "https://shop.test";
const CORS: &str = r#"
    methods = ["POST"]
    idempotency = {}
    limits = ["calm"]
    [limits.calm]
    rate = "3/h"
    [cors]
    origins = ["https://shop.test"]
    credentials = true
    expose = ["X-Total"]
    max_age = "1m"
"#;

fn lists(answer: &Answer, header: &str, item: &str) -> bool {
    let lines = answer.headers.get_all(header).iter();
    let mut items = lines.flat_map(|line| line.to_str().unwrap().split(','));
    items.any(|known| known.trim().eq_ignore_ascii_case(item))
}

async fn preflight(gateway: &Gateway, origin: &str) -> Answer {
    let request = gateway.request(Method::OPTIONS, "/orders").header("origin", origin);
    let request = request.header("access-control-request-method", "POST");
    request.header("access-control-request-headers", "idempotency-key").answer().await
}

#[tokio::test]
async fn a_preflight_is_answered_before_any_guard() {
    let (backend, gateway) = pair(CORS).await;
    for _ in 0..4 {
        let answer = preflight(&gateway, SITE).await.expect(204);
        assert_eq!(answer.header("access-control-allow-origin"), Some(SITE));
        assert_eq!(answer.header("access-control-allow-credentials"), Some("true"));
        assert_eq!(answer.header("access-control-max-age"), Some("60"));
        assert!(lists(&answer, "access-control-allow-methods", "POST"));
        assert!(lists(&answer, "access-control-allow-headers", "idempotency-key"));
    }
    assert_eq!(backend.count(), 0);
}

#[tokio::test]
async fn answers_replays_and_refusals_are_readable_by_the_site() {
    let (_backend, gateway) = pair(CORS).await;
    let send = || gateway.post("/orders").header("origin", SITE);
    let first = send().key("k").answer().await.expect(201);
    let replay = send().key("k").answer().await.expect_replay_of(&first);
    let keyless = send().answer().await.expect(400);
    let limited = send().key("k").answer().await.expect(429);

    for answer in [first, replay, keyless, limited] {
        assert_eq!(answer.header("access-control-allow-origin"), Some(SITE));
        assert!(lists(&answer, "vary", "origin"));
        for name in
            ["idempotent-replayed", "ordergate-token", "ratelimit", "retry-after", "x-total"]
        {
            assert!(lists(&answer, "access-control-expose-headers", name), "{name}: {answer:?}");
        }
    }
}

#[tokio::test]
async fn another_site_is_allowed_nothing_not_even_on_a_replay() {
    let (_backend, gateway) = pair(CORS).await;
    let send = |origin| gateway.post("/orders").key("k").header("origin", origin).answer();
    let (first, other) = (send(SITE).await, "https://shop.test.other.test");

    for answer in [preflight(&gateway, other).await, send(other).await.expect_replay_of(&first)] {
        assert_eq!(answer.header("access-control-allow-origin"), None);
    }
}

#[tokio::test]
async fn a_star_allows_any_site_without_credentials() {
    let (_backend, gateway) = pair("[cors]\norigins = '*'").await;
    let answer = gateway.get("/").header("origin", SITE).answer().await;
    assert!([Some("*"), Some(SITE)].contains(&answer.header("access-control-allow-origin")));
    assert_eq!(answer.header("access-control-allow-credentials"), None);
}

#[tokio::test]
async fn an_old_app_gets_its_own_status_and_body() {
    let (backend, gateway) = pair(
        r#"
        idempotency = {}
        [errors.idempotency-key-required]
        status = 200
        json = { code = 4001, why = "{code}", was = "{status}" }
        "#,
    )
    .await;
    let answer = gateway.post("/").answer().await.expect(200);
    assert_eq!(
        answer.json(),
        json!({"code": 4001, "why": "idempotency-key-required", "was": "400"})
    );
    assert_eq!(answer.header("content-type"), Some("application/json"));
    assert_eq!(backend.count(), 0);

    gateway.post("/").key("\"\"").answer().await.expect_problem(400, "idempotency-key-invalid");
}

#[tokio::test]
async fn only_a_browser_gets_the_html_page() {
    let backend = Backend::orders();
    let config = proxy(&backend, "idempotency = {}\n[errors.default]\nhtml = 'sorry.html'");
    let gateway =
        Setup::new(&config).file("sorry.html", "<p>{code} {request_id}</p>").start().await;

    let page = gateway.post("/").header("accept", "text/html,*/*;q=0.8").answer().await.expect(400);
    let id = page.header("x-request-id").unwrap();
    assert_eq!(page.text(), format!("<p>idempotency-key-required {id}</p>"));
    assert_eq!(page.header("content-type"), Some("text/html; charset=utf-8"));
    gateway.post("/").answer().await.expect_problem(400, "idempotency-key-required");
}
