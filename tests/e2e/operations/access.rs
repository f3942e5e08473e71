//! Who may use the admin listener, and what it never shows.

use ordergate_tests::{Gateway, RequestExt, Setup, client, jwt, plugin};
use reqwest::Method;
use serde_json::json;

use crate::order_rules::shop::{Shop, TIMER, listed};

#[tokio::test]
async fn off_loopback_a_config_without_a_token_is_refused() {
    let config = Shop::open().config(&[r#"admin.listen = "0.0.0.0:0""#]);
    let output = Setup::new(&config).cli(&["check"]).await;
    assert_eq!(output.code, Some(1));
    assert!(output.stderr.contains("admin.token"), "{output:?}");
}

#[tokio::test]
async fn with_a_token_only_the_probes_and_the_consoles_files_are_open() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[r#"admin.token = "sesame""#])).await;
    let call = |method, path| client().build().unwrap().request(method, gateway.admin_url(path));
    for path in ["/healthz", "/readyz", "/", "/app.js", "/style.css"] {
        call(Method::GET, path).answer().await.expect(200);
    }
    let guarded = [
        (Method::GET, "/metrics"),
        (Method::GET, "/api/v1/status"),
        (Method::GET, "/api/v1/requests"),
        (Method::POST, "/api/v1/reload"),
    ];
    for (method, path) in guarded {
        call(method.clone(), path).answer().await.expect(401);
        for wrong in ["sesam", "sesame!"] {
            call(method.clone(), path).bearer_auth(wrong).answer().await.expect(401);
        }
        call(method, path).bearer_auth("sesame").answer().await.expect(200);
    }
    let args = ["jobs", "list", "--admin", &gateway.admin_url(""), "--token", "wrong"];
    assert_eq!(gateway.cli(&args).await.code, Some(1));
}

#[tokio::test]
async fn without_a_token_another_sites_page_cannot_use_the_api() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[])).await;
    let foreign = [
        ("origin", "https://shop.example"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("host", "shop.example"),
        ("host", "127.0.0.1.shop.example"),
    ];
    for (name, value) in foreign {
        for (method, path) in [(Method::POST, "/api/v1/reload"), (Method::GET, "/api/v1/requests")]
        {
            let refused = gateway.admin(method, path).header(name, value).answer().await;
            assert_eq!(refused.status, 403, "{name}: {value}");
            assert_eq!(refused.header("access-control-allow-origin"), None);
        }
    }
    assert_eq!(gateway.api_get("/status").await["last_reload"], json!(null));

    let own = gateway.admin(Method::POST, "/api/v1/reload").header("origin", gateway.admin_url(""));
    own.header("sec-fetch-site", "same-origin").answer().await.expect(200);
    let page = gateway.admin(Method::GET, "/").answer().await;
    assert!(page.header("content-security-policy").unwrap().contains("frame-ancestors 'none'"));
}

#[tokio::test]
async fn secrets_are_never_shown() {
    let shop = Shop::open();
    let config = |turn: u8| {
        let secrets = format!(
            r#"
            server.watch = false
            admin.token = "s3cret-admin"
            auth.partners = {{ type = "jwt", secret = "s3cret-jwt-{turn}" }}
            upstreams.shop.service_headers.Authorization = "Bearer s3cret-service-{turn}"
            jobs.cancel-unpaid.headers.X-Api-Key = "s3cret-job-{turn}"
            plugins.signed = {{ path = "{}", config.secret = "s3cret-plugin-{turn}" }}
            [routes.legacy]
            path = "/legacy"
            upstream = "shop"
            caller = "{{cookie.JSESSIONID}}"
            idempotency = {{}}
            "#,
            plugin("webhook_signature")
        );
        shop.config(&[TIMER, &secrets])
    };
    let gateway = Gateway::start(&config(1)).await;
    let credential = jwt("alice", &[]);
    gateway.post("/orders").bearer_auth(&credential).key("k").answer().await.expect(201);
    let legacy = gateway.post("/legacy?password=s3cret-query").key("k");
    legacy.header("cookie", "JSESSIONID=s3cret-session").answer().await.expect(200);
    listed(&gateway, "/jobs?state=delivered", 1).await;

    gateway.write_config(&config(2));
    let mut shown = gateway.admin_cli(&["reload"]).await.ok().stdout;
    assert!(shown.contains("partners"), "{shown}");
    shown += &gateway.cli(&["explain", "POST", "/orders"]).await.ok().stdout;
    gateway.write_config("token = \"s3cret-unclosed");
    shown += &gateway.api_post("/reload", json!({})).await.expect(422).text();
    shown += &gateway.api_get("/status").await.to_string();
    for list in ["/requests", "/jobs", "/entities"] {
        shown += &json!(gateway.api_list(list).await).to_string();
    }
    shown += &gateway.metrics().await;
    let logs = gateway.stop().await;
    shown += &(logs.stdout + &logs.stderr);
    assert!(!shown.contains("s3cret") && !shown.contains(&credential), "{shown}");
}

#[tokio::test]
async fn a_new_token_counts_at_once_although_a_new_address_waits_for_a_restart() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[r#"admin.token = "leaked""#])).await;
    let url = gateway.admin_url("/metrics");
    let status =
        async |token| client().build().unwrap().get(&url).bearer_auth(token).answer().await.status;
    for change in [r#"token = "fresh", listen = "127.0.0.2:0""#, r#"listen = "127.0.0.3:0""#] {
        gateway.reload(&shop.config(&[&format!("admin = {{ {change} }}")])).await;
        assert_eq!([status("leaked").await, status("fresh").await], [401, 200], "{change}");
    }
}
