//! What a job's call holds, and which jobs are scheduled at all.

use ordergate_tests::{Backend, Gateway, Reply, RequestExt, Store, jwt, on_both_stores};
use reqwest::RequestBuilder;
use serde_json::json;

use super::shop::{listed, merge, text, upstream};

on_both_stores!(
    a_coupon_outlives_an_outage_and_a_crash_and_a_second_login_sends_none,
    jobs_with_one_key_that_are_due_together_run_once,
    a_job_is_scheduled_only_when_its_condition_holds,
    values_are_escaped_for_their_place_in_the_call,
    a_call_carries_the_services_credential_and_not_the_customers,
    a_value_missing_from_the_answer_makes_a_dead_job_and_leaves_the_response_alone,
);

const SIGN_UP: &str = r#"
auth.users = { type = "jwt", secret = "${JWT_SECRET}" }

[jobs.coupon]
upstream = "coupons"
path = "/coupons"
json = { user = "{caller}" }
backoff = "20ms"
max_backoff = "100ms"

[routes.login]
path = "/login"
upstream = "accounts"
auth = "users"
jobs = ["coupon"]
"#;

/// For tests that wait for an attempt to time out or lapse.
pub(super) const SHORT_ATTEMPTS: &str =
    r#"upstreams.coupons = { timeout = "2s", late_answer = "0s", connect_timeout = "1s" }"#;

/// An account service that answers a login with its body, and a coupon service for its job.
pub(super) struct Services {
    accounts: Backend,
    pub coupons: Backend,
}

impl Services {
    pub(super) fn new(coupons: Backend) -> Self {
        Self { accounts: Backend::answering(|login| Reply::json(200, login.json())), coupons }
    }

    pub(super) fn config(&self, changes: &[&str]) -> String {
        let upstreams = [upstream("accounts", &self.accounts), upstream("coupons", &self.coupons)];
        merge(&[&[&upstreams.join("\n"), SIGN_UP], changes].concat())
    }
}

pub(super) fn login(gateway: &Gateway, user: &str) -> RequestBuilder {
    gateway.post("/login").bearer_auth(jwt(user, &[]))
}

async fn a_coupon_outlives_an_outage_and_a_crash_and_a_second_login_sends_none(store: &Store) {
    let services = Services::new(Backend::orders());
    let once = r#"jobs.coupon = { key = "{caller}", attempts = "forever" }"#;
    let mut gateway = store.gateway(&services.config(&[once, SHORT_ATTEMPTS])).await;
    services.coupons.stop().await;
    login(&gateway, "alice").answer().await.expect(200);
    gateway.restart().await;
    services.coupons.resume();
    listed(&gateway, "/jobs?state=delivered", 1).await;

    login(&gateway, "alice").answer().await.expect(200);
    listed(&gateway, "/jobs?state=skipped", 1).await;
    login(&gateway, "bob").answer().await.expect(200);
    let sent: Vec<_> = services.coupons.wait_for(2).await.iter().map(|call| call.json()).collect();
    assert_eq!(sent, [json!({"user": "alice"}), json!({"user": "bob"})]);
}

async fn jobs_with_one_key_that_are_due_together_run_once(store: &Store) {
    let services = Services::new(Backend::orders());
    let gateways = store.gateways(&services.config(&[r#"jobs.coupon.key = "{caller}""#])).await;
    let logins = gateways.iter().cycle().take(20).map(|gateway| login(gateway, "alice"));
    ordergate_tests::all_at_once(logins).await;
    listed(&gateways[0], "/jobs?state=skipped", 19).await;
    listed(&gateways[0], "/jobs?state=delivered", 1).await;
    assert_eq!(services.coupons.count(), 1);
}

async fn a_job_is_scheduled_only_when_its_condition_holds(store: &Store) {
    let services = Services::new(Backend::orders());
    let when = r#"jobs.coupon.when = { "{response.json.new}" = true }"#;
    let gateway = store.gateway(&services.config(&[when])).await;
    login(&gateway, "old").json(&json!({"new": false})).answer().await.expect(200);
    login(&gateway, "new").json(&json!({"new": true})).answer().await.expect(200);
    assert_eq!(gateway.api_list("/jobs").await.len(), 1, "stored before the client is answered");
    assert_eq!(services.coupons.wait_for(1).await[0].json()["user"], "new");
}

async fn values_are_escaped_for_their_place_in_the_call(store: &Store) {
    let services = Services::new(Backend::orders());
    let calls = r#"
        routes.login.jobs = ["coupon", "form", "xml"]
        jobs.coupon.json = { user = "{json.name}", worth = 5, tags = ["{response.status}"] }
        [jobs.form]
        upstream = "coupons"
        method = "PUT"
        path = "/form/{json.name}?for={json.name}"
        form = { name = "{json.name}" }
        [jobs.xml]
        upstream = "coupons"
        path = "/xml"
        headers = { Content-Type = "text/xml", X-Note = "{json.note}" }
        body = "<name>{json.name}</name>"
    "#;
    let gateway = store.gateway(&services.config(&[calls])).await;
    let name = r#"a/"b"&<c"#;
    let body = json!({"name": name, "note": "x\r\nX-Admin: 1"});
    login(&gateway, "alice").json(&body).answer().await.expect(200);
    let mut calls = services.coupons.wait_for(3).await;
    calls.sort_by_key(|call| call.path.clone());
    let [json, form, xml] = &calls[..] else { panic!("{calls:?}") };

    assert_eq!(json.json(), json!({"user": name, "worth": 5, "tags": ["200"]}));
    let encoded = "a%2F%22b%22%26%3Cc";
    assert_eq!((&*form.method, &form.target), ("PUT", &format!("/form/{encoded}?for={encoded}")));
    assert_eq!(form.text(), format!("name={encoded}"));
    assert_eq!(xml.text(), "<name>a/&quot;b&quot;&amp;&lt;c</name>");
    assert_eq!((xml.header("x-note"), xml.header("x-admin")), (Some("x%0D%0AX-Admin: 1"), None));
}

async fn a_call_carries_the_services_credential_and_not_the_customers(store: &Store) {
    let services = Services::new(Backend::orders());
    let service = r#"upstreams.coupons.service_headers.Authorization = "Bearer service""#;
    let gateway = store.gateway(&services.config(&[service])).await;
    login(&gateway, "alice").header("cookie", "session=s3cret").answer().await.expect(200);
    let call = services.coupons.wait_for(1).await.remove(0);
    assert_eq!(call.header("authorization"), Some("Bearer service"));
    assert_eq!(call.header("cookie"), None);
}

async fn a_value_missing_from_the_answer_makes_a_dead_job_and_leaves_the_response_alone(
    store: &Store,
) {
    let services = Services::new(Backend::orders());
    let path = r#"jobs.coupon.path = "/coupons/{response.json.id}""#;
    let gateway = store.gateway(&services.config(&[path])).await;
    let answer = login(&gateway, "alice").json(&json!({"no": "id"})).answer().await.expect(200);
    assert_eq!(answer.json(), json!({"no": "id"}));
    let dead = listed(&gateway, "/jobs?state=dead", 1).await;
    assert!(text(&dead[0]["note"]).contains("{response.json.id}"), "{dead:?}");
    assert_eq!(services.coupons.count(), 0);
}
