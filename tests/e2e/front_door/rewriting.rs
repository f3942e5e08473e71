//! `rewrite`, and the ways around a guard that it and `strip_prefix` can open.

use ordergate_tests::{Backend, Gateway, RequestExt, Setup};

fn config(backend: &Backend, routes: &[(&str, &str)]) -> String {
    let route = |(name, settings): &(&str, &str)| match settings.contains("respond") {
        true => format!("routes.{name} = {{ {settings} }}\n"),
        false => format!("routes.{name} = {{ upstream = 'shop', {settings} }}\n"),
    };
    format!(
        "upstreams.shop.servers = '{}'\n{}",
        backend.url(),
        routes.iter().map(route).collect::<String>()
    )
}

const PAY: (&str, &str) = (
    "pay",
    "path = '/orders/{id}/pay', methods = 'POST', rewrite = '/order.do?action=pay&id={path.id}', \
     idempotency = { required = false }",
);

#[tokio::test]
async fn the_backend_gets_the_rewritten_address_and_no_rival_of_its_parameters() {
    let backend = Backend::orders();
    let files = ("files", "path = '/files/{*rest}', rewrite = '/static/v2/{path.rest}'");
    let pages = ("pages", "path = '/p/{*rest}', rewrite = '/pub-{path.rest}.php'");
    let front = ("front", "path = '/{*rest}', rewrite = '/index.php?route={path.rest}'");
    let gateway = Gateway::start(&config(&backend, &[PAY, files, pages, front])).await;
    for (target, sent) in [
        ("/orders/7/pay", "/order.do?action=pay&id=7"),
        ("/orders/7&action=refund/pay", "/order.do?action=pay&id=7%26action%3Drefund"),
        ("/orders/7/pay?a=%C4&Action=x&%69d=8&id[]=9&b", "/order.do?action=pay&id=7&a=%C4&b"),
        ("/orders/7/pay?a=1;action=refund", "/order.do?action=pay&id=7"),
        ("/", "/index.php?route="),
        ("/a/b", "/index.php?route=a%2Fb"),
        ("/p/a.txt;", "/pub-a.txt.php"),
        ("/files/a/b%20c/?v=1", "/static/v2/a/b%20c/?v=1"),
    ] {
        gateway.post(target).answer().await.expect(201);
        assert_eq!(backend.last().target, sent);
    }
    gateway
        .post("/orders/7/pay")
        .form_body("id=8")
        .answer()
        .await
        .expect_problem(400, "bad-request");
    gateway.post("/orders/7/pay").body("id=8").answer().await.expect(400);
    gateway.post("/orders/7/pay").json_body(r#"{"action": "refund"}"#).answer().await.expect(400);
    let pay = || gateway.post("/orders/7/pay").key("k").form_body("id=7&card=1").answer();
    let first = pay().await.expect(201);
    pay().await.expect_replay_of(&first);
    assert_eq!((backend.count(), &*backend.last().text()), (9, "id=7&card=1"));
    assert!(
        gateway.cli(&["explain", "POST", "/orders/7/pay"]).await.ok().stdout.contains("rewrite = ")
    );
}

#[tokio::test]
async fn check_warns_of_an_unguarded_way_to_a_guarded_path() {
    let all = ("all", "path = '/{*rest}'");
    let orders = ("orders", "path = '/orders', methods = 'POST', idempotency = {}");
    let api = ("api", "path = '/api/{*rest}', strip_prefix = '/api'");
    let api_orders = (
        "api-orders",
        "path = '/api/orders', methods = 'POST', strip_prefix = '/api', idempotency = {}",
    );
    let cases: [(&[_], _); 13] = [
        (&[PAY, all], Some("`/order.do` of route `all`, without its `idempotency`")),
        (&[PAY, all, ("closed", "path = '/order.do', respond = { status = 404 }")], None),
        (
            &[PAY, ("any", "path = '/do/{what}', rewrite = '/order.do?action={path.what}'")],
            Some("`/do/{what}`"),
        ),
        (
            &[
                PAY,
                ("view", "path = '/orders/{id}', rewrite = '/order.do?action=view&id={path.id}'"),
            ],
            None,
        ),
        (&[orders, api], Some("`/api/orders` of")),
        (&[orders, api, api_orders], None),
        (&[api, api_orders], None),
        (
            &[orders, ("read", "path = '/api/{*rest}', strip_prefix = '/api', methods = 'GET'")],
            None,
        ),
        (&[orders, all], None),
        (
            &[
                PAY,
                all,
                ("closed", "path = '/order.do', when.'{query.a}' = 'b', respond.status = 404"),
            ],
            Some("`all`"),
        ),
        (
            &[all, api, ("closed", "path = '/admin/{*rest}', respond.status = 403")],
            Some("`/api/admin/{*rest}`"),
        ),
        (
            &[
                ("a", "path = '/a', allow = '10.0.0.1'"),
                ("b", "path = '/b', rewrite = '/A', allow = '10.0.0.0/8'"),
            ],
            Some("`allow`"),
        ),
        (
            &[
                ("x", "path = '/a/x.php', idempotency = {}"),
                ("p", "path = '/p/{*r}', rewrite = '/{path.r}.php'"),
            ],
            Some("`p`"),
        ),
    ];
    let backend = Backend::orders();
    for (routes, warning) in cases {
        let output = Setup::new(&config(&backend, routes)).cli(&["check"]).await.ok();
        let said = output.stdout + &output.stderr;
        assert_eq!(said.contains("also reached by"), warning.is_some(), "{routes:?}: {said}");
        assert!(said.contains(warning.unwrap_or_default()), "{said}");
    }
}
