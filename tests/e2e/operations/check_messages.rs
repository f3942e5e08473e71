//! What `check` says of a bad file, and what it keeps to itself.

use ordergate_tests::Setup;

const SECRET: &str = "7391846205";
const VALID: &str = r#"
upstreams.shop.servers = ["http://127.0.0.1:3000"]
routes.all = { path = "/", upstream = "shop" }
"#;

/// All that a failing `check` prints.
async fn complaint(file: impl AsRef<[u8]>) -> String {
    let setup = Setup::new("").env("SECRET", SECRET).file("ordergate.toml", file);
    let output = setup.cli(&["check"]).await;
    assert_eq!(output.code, Some(1), "{output:?}");
    output.stdout + &output.stderr
}

#[tokio::test]
async fn the_value_of_a_setting_of_the_wrong_type_is_never_printed() {
    for setting in [
        format!("admin.token = {SECRET}"),
        format!("auth.users = {{ type = 'jwt', secret = {SECRET} }}"),
        format!("upstreams.shop.service_headers = 'Bearer {SECRET}'"),
        "auth.partners = { type = 'api-key', keys = '${SECRET}' }".into(),
        "server.workers = '${SECRET}'".into(),
    ] {
        let said = complaint(format!("{VALID}{setting}")).await;
        assert!(said.contains("ordergate.toml:4:") && !said.contains(SECRET), "{setting}: {said}");
    }
}

#[tokio::test]
async fn a_file_that_is_not_utf_8_is_told_how_to_be_saved() {
    let said = complaint([b"# \xb6\xa9\xb5\xa5", VALID.as_bytes()].concat()).await;
    assert!(said.contains("save it as UTF-8"), "{said}");
}
