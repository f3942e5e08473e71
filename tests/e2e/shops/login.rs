//! `login`: the gateway's own session with a backend.

use std::sync::{Arc, Mutex};

use ordergate_tests::{Backend, Gateway, Received, Reply, RequestExt, Setup, eventually};
use serde_json::json;

use super::html;
use crate::order_rules::shop::{listed, merge, upstream};

const PASSWORD: &str = "p{login.csrf}&{{";

const RULES: &str = r#"
routes.order = { path = "/orders", upstream = "shop", jobs = ["cancel"] }

[upstreams.shop.login]
steps = [
  { path = "/login", vars.csrf = { select = "[name=csrf]", attribute = "value" } },
  { method = "POST", path = "/login", success."{response.status}" = "302", form = { password = "${PASSWORD}", csrf = "{login.csrf}" } },
]
headers.X-CSRF = "{login.cookie.csrf}"
expired."{response.header.location}" = { contains = "/login" }

[jobs.cancel]
upstream = "shop"
path = "/cancel"
form = { csrf = "{login.csrf}", note = "{header.x-note}" }
success."{response.status}" = "302"
attempts = 1
"#;

/// A dashboard that redirects after a cancellation, and also when it wants a login.
struct Dashboard {
    backend: Backend,
    /// The one session that it knows.
    session: Arc<Mutex<String>>,
}

impl Dashboard {
    fn open() -> Self {
        let session = Arc::<Mutex<String>>::default();
        let known = session.clone();
        let backend = Backend::answering(move |request| serve(request, &mut known.lock().unwrap()));
        Self { backend, session }
    }

    fn setup(&self, password: &str, change: &str) -> Setup {
        let config = merge(&[&upstream("shop", &self.backend), RULES, change]);
        Setup::new(&config).env("PASSWORD", password)
    }

    fn logins(&self) -> usize {
        self.backend.requests_to("/login").iter().filter(|it| it.method == "POST").count()
    }
}

fn serve(request: &Received, session: &mut String) -> Reply {
    let redirect = |to| Reply::new(302, "").header("location", to);
    let cookies = request.header("cookie").unwrap_or_default();
    let is_right = request.text() == "csrf=field-secret&password=p%7Blogin.csrf%7D%26%7B%7B";
    match (&*request.method, &*request.path) {
        ("GET", "/login") => html(200, "<input name=csrf value=field-secret>")
            .header("set-cookie", "csrf=cookie-secret"),
        (_, "/login") if is_right && cookies.contains("csrf=cookie-secret") => {
            *session = format!("staff=secret-{}", request.number);
            redirect("/").header("set-cookie", session)
        }
        (_, "/login") => html(200, "Wrong password"),
        (_, "/orders") => Reply::json(201, json!({"id": 1})),
        _ if session.is_empty() || !cookies.ends_with(&*session) => redirect("/login?next=/"),
        _ => redirect("/done"),
    }
}

async fn order(gateway: &Gateway) {
    gateway.post("/orders").header("x-note", "{login.csrf}").answer().await.expect(201);
}

#[tokio::test]
async fn jobs_share_one_session_which_is_renewed_without_using_an_attempt() {
    let dashboard = Dashboard::open();
    let gateway = dashboard.setup(PASSWORD, "").start().await;
    for round in 1..=2 {
        futures_util::future::join_all((0..10).map(|_| order(&gateway))).await;
        listed(&gateway, "/jobs?state=delivered", round * 10).await;
        assert_eq!(dashboard.logins(), round);
        dashboard.session.lock().unwrap().clear();
    }
    let cancel = dashboard.backend.requests_to("/cancel").pop().unwrap();
    assert_eq!(cancel.text(), "csrf=field-secret&note=%7Blogin.csrf%7D");
    assert_eq!(cancel.header("x-csrf"), Some("cookie-secret"));
    for customers in dashboard.backend.requests_to("/orders") {
        assert_eq!((customers.header("cookie"), customers.header("x-csrf")), (None, None));
    }

    let log = gateway.stop().await.stderr;
    gateway.cli(&["store", "export", "all.export"]).await.ok();
    let stored = std::fs::read(gateway.folder().join("all.export")).unwrap();
    assert!(!log.contains("secret") && !String::from_utf8_lossy(&stored).contains("secret"));
}

#[tokio::test]
async fn a_wrong_password_is_tried_rarely_while_jobs_wait_for_a_reload() {
    let dashboard = Dashboard::open();
    let gateway = dashboard.setup("wrong", "").env("MENDED", PASSWORD).start().await;
    futures_util::future::join_all((0..10).map(|_| order(&gateway))).await;
    let line = gateway.wait_for_log("login failed").await;
    assert_eq!(line["why"], "step 2: the answer, a 200, is no `success`");
    assert_eq!(gateway.metric("ordergate_login_failing", &[("upstream", "shop")]).await, 1.0);
    assert_eq!((dashboard.logins(), dashboard.backend.requests_to("/cancel").len()), (1, 0));

    let mended = RULES.replace("${PASSWORD}", "${MENDED}");
    gateway.reload(&merge(&[&upstream("shop", &dashboard.backend), &mended])).await;
    listed(&gateway, "/jobs?state=delivered", 10).await;
    assert_eq!(gateway.metric("ordergate_login_failing", &[]).await, 0.0);
}

#[tokio::test]
async fn a_login_page_is_never_a_delivery_or_a_not_found() {
    let dashboard = Dashboard::open();
    let lookup = r#"
        upstreams.shop.login.expired."{response.header.location}" = { contains = "/" }
        machines.order.actions.pay = { from = "unpaid", to = "paid" }
        routes.pay = { path = "/pay", upstream = "shop", entity = { machine = "order", id = "{query.id}", action = "pay" } }
        [machines.order.lookup]
        upstream = "shop"
        path = "/order/{id}"
        state = "{response.json.state}"
        not_found."{response.status}" = "302"
    "#;
    let gateway = dashboard.setup(PASSWORD, lookup).start().await;
    gateway.post("/pay?id=1").answer().await.expect_problem(503, "lookup-failed");
    assert_eq!(dashboard.backend.requests_to("/order/1").len(), 2);
    order(&gateway).await;
    let is_put_off = |job: &serde_json::Value| job.to_string().contains("login");
    let job =
        eventually("the job", async || gateway.api_list("/jobs").await.pop().filter(is_put_off));
    assert_eq!(job.await["attempts"], 0);
}

#[tokio::test]
async fn an_oauth_token_is_fetched_again_after_a_401() {
    let issuer = Backend::answering(|it| Reply::json(200, json!({"access_token": it.number})));
    let api = Backend::answering(|request| match request.header("authorization") {
        Some("Bearer 1") => Reply::new(401, "expired"),
        _ => Reply::new(201, "{}"),
    });
    let rules = r#"
        routes.order = { path = "/orders", upstream = "shop", jobs = ["notify"] }
        jobs.notify = { upstream = "shop", path = "/notify", attempts = 1 }
        [upstreams.shop.login]
        headers.Authorization = "Bearer {login.token}"
        [[upstreams.shop.login.steps]]
        upstream = "issuer"
        method = "POST"
        path = "/token"
        form.grant_type = "client_credentials"
        vars.token.from = "{response.json.access_token}"
    "#;
    let config = merge(&[&upstream("shop", &api), &upstream("issuer", &issuer), rules]);
    let gateway = Gateway::start(&config).await;
    order(&gateway).await;
    listed(&gateway, "/jobs?state=delivered", 1).await;
    assert_eq!((api.last().header("authorization"), issuer.count()), (Some("Bearer 2"), 2));

    gateway.reload(&merge(&[&config, "jobs.notify.attempts = 2"])).await;
    order(&gateway).await;
    listed(&gateway, "/jobs?state=delivered", 2).await;
    assert_eq!(issuer.count(), 2, "a reload ended the session");
}

#[tokio::test]
async fn a_gbk_backend_gets_the_login_and_the_job_all_in_gbk_and_with_its_latest_cookie() {
    let backend = Backend::answering(|request| match &*request.path {
        "/start" => Reply::new(200, b"<i>\xD5\xC5</i>".to_vec()).header("set-cookie", "sid=guest"),
        _ => Reply::new(200, "").header("set-cookie", "sid=staff; Path=/"),
    });
    let rules = r#"
        routes.order = { path = "/orders", upstream = "shop", jobs = ["cancel"] }
        upstreams.shop.charset = "gbk"
        upstreams.shop.login.steps = [
          { path = "/start", vars.name = { select = "i" } },
          { method = "POST", path = "/login", form.user = "李{login.name}" },
        ]
        jobs.cancel = { upstream = "shop", path = "/cancel?by={login.name}", form."四" = "三" }
    "#;
    let gateway = Gateway::start(&merge(&[&upstream("shop", &backend), rules])).await;
    gateway.post("/orders").answer().await.expect(200);
    listed(&gateway, "/jobs?state=delivered", 1).await;
    assert_eq!(backend.requests_to("/login")[0].text(), "user=%C0%EE%D5%C5");
    let job = backend.last();
    assert_eq!((&*job.target, &*job.text()), ("/cancel?by=%D5%C5", "%CB%C4=%C8%FD"));
    assert_eq!(job.header("cookie"), Some("sid=staff"));
}
