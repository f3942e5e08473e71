//! `ordergate check`, and reloading by SIGHUP.

use ordergate_tests::{Backend, Gateway, Output, RequestExt, Setup, Store, on_both_stores};
use reqwest::Method;

use super::limits::{limited, statuses};
use super::{KEYED, order, orders, route, tokens};

on_both_stores!(
    a_reload_keeps_keys_and_tokens,
    a_used_up_limit_stays_used_up_through_a_reload,
    a_request_finishes_on_the_config_it_began_with,
);

const SMALLEST: &str = r#"[upstreams.shop]
servers = ["http://127.0.0.1:3000"]
[routes.orders]
path = "/orders"
upstream = "shop"
"#;

async fn check(text: &str) -> Output {
    Setup::new("").file("shop.toml", text).cli(&["check", "-c", "shop.toml"]).await
}

#[tokio::test]
async fn check_needs_only_an_upstream_and_a_route_and_opens_no_store() {
    let setup = Setup::new("").file("ordergate.toml", SMALLEST);
    setup.cli(&["check"]).await.ok();
    assert!(!setup.folder().join("ordergate-data").exists());
}

#[tokio::test]
async fn check_gives_the_place_of_every_error_and_a_suggestion() {
    let text = SMALLEST.replace("upstream = \"shop\"", "upstream = \"shpo\"");
    let output = check(&(text + "[limits.calm]\nrate = \"1/s\"\n  brust = 2\n")).await;
    assert_eq!(output.code, Some(1));
    for (place, suggestion) in [("shop.toml:5:", "`shop`"), ("shop.toml:8:3: ", "`burst`")] {
        let line = output.stderr.lines().find(|line| line.contains(place)).unwrap_or_default();
        assert!(line.contains(&format!("did you mean {suggestion}")), "{output:?}");
    }
}

#[tokio::test]
async fn check_names_what_can_never_work() {
    for (addition, named) in [
        ("idempotency.key = '{response.json.id}'", "{response.json.id}"),
        ("idempotency.key = '{jsno.id}'", "jsno"),
        ("caller = '${NOT_SET_ANYWHERE}'", "NOT_SET_ANYWHERE"),
        ("timeout = 'soon'", "soon"),
        ("[routes.twin]\npath = '/orders/'\nupstream = 'shop'", "same requests"),
        ("[routes", "shop.toml:6:"),
    ] {
        let output = check(&format!("{SMALLEST}{addition}")).await;
        assert!(output.code == Some(1) && output.stderr.contains(named), "{addition}: {output:?}");
    }
}

#[tokio::test]
async fn run_refuses_a_missing_or_bad_config() {
    let setup = Setup::new("[routes.orders]\npath = '/orders'\nupstream = 'nowhere'");
    for (args, named) in [(&["run"][..], "nowhere"), (&["run", "-c", "absent.toml"], "absent.toml")]
    {
        let output = setup.cli(args).await;
        assert!(output.code == Some(1) && output.stderr.contains(named), "{output:?}");
    }
}

#[tokio::test]
async fn settings_can_come_from_the_environment() {
    let backend = Backend::orders();
    let config = SMALLEST.replace("3000", "${SHOP_PORT}");
    let setup = Setup::new(&config).env("SHOP_PORT", backend.address().port().to_string());
    let gateway = setup.start().await;
    gateway.post("/orders").answer().await.expect(201);
    gateway.admin(Method::GET, "/healthz").answer().await.expect(200);
}

async fn a_reload_keeps_keys_and_tokens(store: &Store) {
    let backend = Backend::orders();
    let config = tokens::checkout(&backend, "15m") + &route("pay", KEYED);
    let gateway = store.gateway(&config).await;
    let paid = gateway.post("/pay").key("k").answer().await.expect(201);
    let token = tokens::issue(&gateway, "ann").await;
    gateway.get("/new").answer().await.expect_problem(404, "no-route");

    gateway.reload(&(config + &route("new", ""))).await;
    gateway.get("/new").answer().await.expect(201);
    gateway.post("/pay").key("k").answer().await.expect_replay_of(&paid);
    tokens::submit(&gateway, "ann", &token).answer().await.expect(201);
}

async fn a_used_up_limit_stays_used_up_through_a_reload(store: &Store) {
    let backend = Backend::orders();
    let config = limited(&backend, "rate = '1/h'");
    let gateway = store.gateway(&config).await;
    assert_eq!(statuses(&gateway, &["/orders"; 2]).await, [201, 429]);

    gateway.reload(&(config + &route("new", ""))).await;
    assert_eq!(statuses(&gateway, &["/new", "/orders"]).await, [201, 429]);
}

async fn a_request_finishes_on_the_config_it_began_with(store: &Store) {
    let (old, new) = (Backend::orders(), Backend::orders());
    let gateway = store.gateway(&orders(&old, KEYED)).await;
    let gate = old.hold();
    let first = tokio::spawn(order(&gateway, "k").answer());
    gate.wait_for(1).await;

    gateway.reload(&orders(&new, KEYED)).await;
    order(&gateway, "k").answer().await.expect_problem(409, "in-progress");
    gate.open();
    let first = first.await.unwrap().expect(201);
    order(&gateway, "k").answer().await.expect_replay_of(&first);
    order(&gateway, "next").answer().await.expect(201);
    assert_eq!((old.count(), new.count()), (1, 1));
}

#[tokio::test]
async fn a_bad_config_leaves_the_old_one_serving() {
    let backend = Backend::orders();
    let gateway = Gateway::start(&orders(&backend, KEYED)).await;
    let first = order(&gateway, "k").answer().await.expect(201);

    gateway.write_config(&(orders(&backend, "idempotancy = {}") + &route("new", "")));
    let line = gateway.hang_up().await;
    assert_eq!(line["message"], "reload refused");
    assert!(line["errors"].to_string().contains("idempotancy"), "{line}");
    order(&gateway, "k").answer().await.expect_replay_of(&first);
    gateway.get("/new").answer().await.expect(404);
}
