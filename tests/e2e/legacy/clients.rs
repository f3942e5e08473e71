//! Tenants behind one credential, doubled cookies, raw queries, and answers with many headers.

use ordergate_tests::{
    Backend, Gateway, RawBackend, RequestExt, Setup, Store, Wire, on_both_stores,
};
use serde_json::json;

use crate::main_path::{order, orders, orders_with, route};

on_both_stores!(vary_gives_each_tenant_keys_of_its_own);

async fn vary_gives_each_tenant_keys_of_its_own(store: &Store) {
    let backend = Backend::orders();
    let config = |vary: &str| {
        orders(&backend, &format!("idempotency.vary = {vary}\n[server]\nwatch = false"))
    };
    let gateway = store.gateway(&config("[]")).await;
    let before = order(&gateway, "k").answer().await.expect(201);
    gateway.write_config(&config("['Stripe-Account', 'Region']"));
    let refusal = gateway.api_post("/reload", json!({})).await.expect(422);
    assert!(refusal.text().contains("keep `vary`"), "{refusal:?}");
    gateway.api_post("/reload?force=true", json!({})).await.expect(200);

    order(&gateway, "k").answer().await.expect_replay_of(&before);
    let tenants = [("stripe-account", "a"), ("stripe-account", "b"), ("region", "a")];
    let send = |(name, value): (&str, &str)| order(&gateway, "k").header(name, value).answer();
    let mut firsts = Vec::new();
    for tenant in tenants {
        firsts.push(send(tenant).await.expect(201));
    }
    gateway.reload(&config("['region', 'stripe-account']")).await;
    for (tenant, first) in tenants.into_iter().zip(&firsts) {
        send(tenant).await.expect_replay_of(first);
    }
    assert_eq!(backend.count(), 4);
}

#[tokio::test]
async fn vary_does_not_go_with_a_token() {
    let rules = "idempotency = { token = 't', vary = 'A' }\n[tokens.t]";
    let output = Setup::new(&orders(&Backend::orders(), rules)).cli(&["check"]).await;
    assert!(output.stderr.contains("`vary` doesn't go with `token`"), "{}", output.stderr);
}

#[tokio::test]
async fn a_doubled_cookie_is_one_caller_unless_a_junk_one_would_buy_something() {
    const CALLER: &str = "caller = '{cookie.sid}'\n";
    let backend = Backend::orders();
    let rules = [
        format!("{CALLER}idempotency = {{}}"),
        route("limited", &format!("{CALLER}limits = ['each']")),
        route("keyed", "idempotency.key = '{cookie.sid}'"),
        route(
            "once",
            &format!("{CALLER}idempotency = {{ key = '{{caller}}', per_caller = false }}"),
        ),
        "[limits.each]\nrate = '9/s'\nkey = '{caller}'".into(),
    ];
    let config = orders_with(&backend, "sticky = '{cookie.sid}'", &rules.concat());
    let gateway = Gateway::start(&config).await;
    let send = |cookies| order(&gateway, "k").header("cookie", cookies).answer();
    let first = send("sid=a; sid=b").await.expect(201);
    send("sid=b; x=1; sid=a; sid=b").await.expect_replay_of(&first);
    assert!(!send("sid=a").await.expect(201).replayed());
    for path in ["/limited", "/keyed", "/once"] {
        let with = |cookies| gateway.post(path).header("cookie", cookies).answer();
        with("sid=a; sid=b").await.expect_problem(400, "bad-request");
        with("sid=a; sid=a").await.expect(201);
    }
}

fn everything(backend: &RawBackend, route: &str) -> String {
    format!(
        "upstreams.shop.servers = ['{}']\n[routes.all]\npath = '/shop/{{*rest}}'\nupstream = 'shop'\n{route}",
        backend.url()
    )
}

#[tokio::test]
async fn a_raw_query_is_read_and_forwarded_as_it_came() {
    let backend = RawBackend::start();
    let rules = "strip_prefix = '/shop'\nrequest_headers.set.X-Ids = '{query.ids}'";
    let gateway = Gateway::start(&everything(&backend, rules)).await;
    let (mut client, mut wire) = (Wire::connect(gateway.address()).await, None);
    // A body that looks like a request must stay as it is.
    let body = "GET /shop/x?a=\"1\" HTTP/1.1\r\n";
    for ids in ["[\"1\"]", "~plain~", "<{|}>^`\\'é\""] {
        let head =
            format!("POST /shop/items?ids={ids} HTTP/1.1\r\nHost: a\r\nContent-Length: 28\r\n\r\n");
        for piece in head.as_bytes().chunks(7).chain([body.as_bytes()]) {
            client.send(piece).await;
        }
        let wire = match &mut wire {
            Some(wire) => wire,
            None => wire.insert(backend.accept().await),
        };
        let sent = wire.message().await;
        assert_eq!(sent.first_line(), format!("POST /items?ids={ids} HTTP/1.1"));
        assert_eq!((sent.header("x-ids"), &*sent.text()), (Some(ids), body));
        wire.send("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").await;
        assert_eq!(client.message().await.status(), 200);
    }
    gateway.cli(&["explain", "GET", "/shop/items?ids=[\"1\"]"]).await.ok();
}

#[tokio::test]
async fn an_answer_may_have_512_header_lines() {
    let backend = RawBackend::start();
    let gateway = Gateway::start(&everything(&backend, "")).await;
    for (lines, status) in [(120, 200), (512, 200), (513, 502)] {
        let mut client = gateway.send_raw("POST /shop HTTP/1.1\r\nHost: a\r\n\r\n").await;
        let mut wire = backend.accept().await;
        wire.message().await;
        let cookies: String = (2..lines).map(|n| format!("Set-Cookie: c{n}=1\r\n")).collect();
        wire.send(format!(
            "HTTP/1.1 200 OK\r\n{cookies}Connection: close\r\nContent-Length: 0\r\n\r\n"
        ))
        .await;
        let answer = client.message().await;
        assert_eq!(answer.status(), status);
        assert_eq!(answer.headers("set-cookie").len(), if status == 200 { lines - 2 } else { 0 });
    }
}
