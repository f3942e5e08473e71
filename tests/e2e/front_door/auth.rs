//! What a JWT or an API key must be, and what the backend is told of the caller.

use aws_lc_rs::digest::{SHA256, digest};
use ordergate_tests::{JWT_SECRET, RequestExt, Signer, claims, jwt, unix_time};
use serde_json::{Value, json};

use super::pair;

const CUSTOMERS: &str = r#"
    auth = "customers"
    [auth.customers]
    type = "jwt"
    secret = "${JWT_SECRET}"
"#;

/// Ann's token, with these claims changed; a null removes one.
fn token_with(changes: Value) -> String {
    let mut claims = claims("ann", &[]);
    let members = claims.as_object_mut().unwrap();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    Signer::hmac(JWT_SECRET).sign(&claims)
}

#[tokio::test]
async fn a_bad_jwt_gets_401_and_never_a_replay() {
    let (backend, gateway) = pair(&format!("idempotency = {{}}{CUSTOMERS}")).await;
    let good = jwt("ann", &[]);
    let submit = || gateway.post("/orders").key("k");
    let first = submit().bearer_auth(&good).answer().await.expect(201);

    let alg_none = "eyJhbGciOiJub25lIn0";
    let (signed, _) = good.rsplit_once('.').unwrap();
    for token in [
        token_with(json!({"exp": unix_time() - 5})),
        token_with(json!({"nbf": unix_time() + 600})),
        token_with(json!({"exp": null})),
        token_with(json!({"sub": null})),
        format!("{alg_none}.{}.", good.split('.').nth(1).unwrap()),
        format!("{signed}."),
        Signer::hmac("another secret, of the same length").sign(&claims("ann", &[])),
        Signer::ec("1").sign(&claims("ann", &[])),
        "not a token".into(),
    ] {
        let refusal = submit().bearer_auth(&token).answer().await;
        assert_eq!(refusal.status, 401, "{token}");
        assert!(!refusal.expect_problem(401, "unauthenticated").replayed());
    }
    let anonymous = submit().answer().await.expect_problem(401, "unauthenticated");
    assert!(anonymous.header("www-authenticate").unwrap().starts_with("Bearer"));

    submit().bearer_auth(good).answer().await.expect_replay_of(&first);
    assert_eq!(backend.count(), 1);
}

#[tokio::test]
async fn issuer_audience_and_leeway_are_as_configured() {
    let settings = "issuer = 'idp'\naudience = ['shop', 'app']\nleeway = '5m'";
    let (_backend, gateway) = pair(&format!("{CUSTOMERS}{settings}")).await;
    for (changes, status) in [
        (json!({"iss": "idp", "aud": "shop"}), 201),
        (json!({"iss": "idp", "aud": ["mail", "app"]}), 201),
        (json!({"iss": "idp", "aud": "shop", "exp": unix_time() - 100}), 201),
        (json!({"iss": "idp", "aud": "shop", "exp": unix_time() - 400}), 401),
        (json!({"iss": "other", "aud": "shop"}), 401),
        (json!({"iss": "idp", "aud": "mail"}), 401),
        (json!({"iss": "idp"}), 401),
        (json!({"aud": "shop"}), 401),
    ] {
        let answer = gateway.get("/").bearer_auth(token_with(changes.clone())).answer().await;
        assert_eq!(answer.status, status, "{changes}");
    }
}

#[tokio::test]
async fn the_caller_and_roles_come_from_the_named_claims() {
    let names = "caller_claim = 'uid'\nroles_claim = 'realm.roles'";
    let route = "roles = ['clerk', 'boss']\nrequest_headers.set.X-Tenant = '{jwt.tenant}'";
    let (backend, gateway) = pair(&format!("{route}{CUSTOMERS}{names}")).await;
    let send = |changes| gateway.get("/").bearer_auth(token_with(changes)).answer();

    let guest = json!({"uid": "7", "roles": ["boss"], "realm": {"roles": ["guest"]}});
    send(guest).await.expect_problem(403, "forbidden");
    assert_eq!(backend.count(), 0);

    send(json!({"uid": 7, "tenant": "eu", "realm": {"roles": ["boss"]}})).await.expect(201);
    let seen = backend.last();
    let told = ["ordergate-caller", "ordergate-roles", "x-tenant"].map(|name| seen.header(name));
    assert_eq!(told, [Some("7"), Some("boss"), Some("eu")]);
}

#[tokio::test]
async fn a_client_cannot_forge_the_caller() {
    let open = "[routes.open]\npath = '/open'\nupstream = 'shop'\ncaller = '{header.x-user}'";
    let (backend, gateway) = pair(&format!("{CUSTOMERS}{open}")).await;
    for (path, caller) in [("/orders", Some("ann")), ("/open", None)] {
        let request = gateway.get(path).bearer_auth(jwt("ann", &[])).header("x-user", "root");
        let forged = ["ordergate-caller", "ordergate_caller", "ordergate-roles"];
        let request =
            forged.into_iter().fold(request, |request, name| request.header(name, "root"));
        request.header("connection", "ordergate-caller").answer().await.expect(201);

        let seen = backend.last();
        assert_eq!(seen.header("ordergate-caller"), caller);
        let mut values = forged.into_iter().flat_map(|name| seen.headers.get_all(name));
        assert!(values.all(|value| value != "root"), "{seen:?}");
    }
}

#[tokio::test]
async fn an_api_key_gives_its_name_and_roles() {
    let hash = |key: &str| hex::encode(digest(&SHA256, key.as_bytes()));
    let (backend, gateway) = pair(&format!(
        r#"
        auth = "partners"
        roles = ["warehouse"]
        [auth.partners]
        type = "api-key"
        keys.depot = {{ sha256 = "{}", roles = ["warehouse"] }}
        keys.blog = {{ sha256 = "{}" }}
        "#,
        hash("depot-key"),
        hash("blog-key"),
    ))
    .await;
    let send = |key: &str| gateway.get("/").header("x-api-key", key).answer();

    gateway.get("/").answer().await.expect_problem(401, "unauthenticated");
    send("guess").await.expect_problem(401, "unauthenticated");
    send(&hash("depot-key")).await.expect_problem(401, "unauthenticated");
    send("blog-key").await.expect_problem(403, "forbidden");
    assert_eq!(backend.count(), 0);

    send("depot-key").await.expect(201);
    assert_eq!(backend.last().header("ordergate-caller"), Some("depot"));
    assert_eq!(backend.last().header("ordergate-roles"), Some("warehouse"));
}

#[tokio::test]
async fn a_limit_by_address_counts_requests_that_fail_to_authenticate() {
    let (_backend, gateway) =
        pair(&format!("limits = 'calm'{CUSTOMERS}[limits.calm]\nrate = '2/h'")).await;
    for status in [401, 401, 429] {
        gateway.get("/").bearer_auth("guess").answer().await.expect(status);
    }
}

#[tokio::test]
async fn a_jwt_is_valid_from_the_very_fraction_of_a_second_that_it_names() {
    let (_backend, gateway) = pair(CUSTOMERS).await;
    for _ in 0..5 {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        gateway
            .post("/orders")
            .bearer_auth(token_with(json!({"nbf": now})))
            .answer()
            .await
            .expect(201);
    }
}
