//! Keys that the first release stored still replay, although their requests are now read otherwise.

use ordergate_tests::{Answer, Backend, Gateway, RequestExt, Setup, Store, on_both_stores, root};

use super::gbk;
use crate::main_path::{orders, route};

on_both_stores!(its_keys_replay_to_the_bytes_that_made_them);

const FIXTURE: &str = "tests/fixtures/format-1/spellings.export";

fn config(backend: &Backend) -> String {
    let keyed = |key: &str| format!("idempotency = {{ ttl = 'forever', key = '{key}' }}");
    let routes = [
        keyed("{header.x-key}"),
        route("by-value", &keyed("{json.no}")),
        route("by-field", &keyed("{form.no}")),
        route("by-digest", &keyed("{request.fingerprint}")),
    ];
    orders(backend, &routes.concat())
}

async fn send_all(gateway: &Gateway) -> Vec<Answer> {
    let form = "application/x-www-form-urlencoded";
    let (json, latin, chinese) = ("application/json", ";charset=iso-8859-1", ";charset=gbk");
    let bodies: [(&str, String, Vec<u8>); _] = [
        (json, json.into(), r#"{"no":19.0,"total":1e2}"#.into()),
        (json, format!("{json}{latin}"), r#"{"no":"é1"}"#.into()),
        (json, format!("{json}{chinese}"), gbk(r#"{"no":"一"}"#)),
        (json, format!("{json}{chinese}"), r#"{"no":"单"}"#.into()),
        (form, format!("{form}{chinese}"), "no=%D5%C5".into()),
        ("other", format!("{json}{chinese}"), gbk(r#"{"no":"张"}"#)),
        ("other", "text/plain".into(), r#"{"no":"\ud83d"}"#.into()),
        ("other", "text/xml".into(), "<a> <no>1</no> </a>".into()),
    ];
    let mut answers = Vec::new();
    for (index, (kind, label, body)) in bodies.into_iter().enumerate() {
        let by_value = [(json, "/by-value"), (form, "/by-field")].into_iter();
        let own = by_value.filter(|(its, _)| *its == kind).map(|(_, path)| path);
        for path in own.chain(["/orders", "/by-digest"]) {
            let request = gateway.post(path).header("x-key", index).header("content-type", &label);
            answers.push(request.body(body.clone()).answer().await.expect(201));
        }
    }
    answers
}

#[tokio::test]
#[ignore = "writes the fixture, with the first release as ORDERGATE_BINARY. It stays as it is"]
async fn write_the_fixture() {
    let backend = Backend::orders();
    let gateway = Setup::new(&config(&backend)).start().await;
    send_all(&gateway).await;
    gateway.stop().await;
    gateway.cli(&["store", "export", root().join(FIXTURE).to_str().unwrap()]).await.ok();
}

async fn its_keys_replay_to_the_bytes_that_made_them(store: &Store) {
    let backend = Backend::orders();
    let setup = store.setup(&config(&backend));
    setup.cli(&["store", "import", root().join(FIXTURE).to_str().unwrap()]).await.ok();
    for (answer, number) in send_all(&setup.start().await).await.iter().zip(1..) {
        assert!(answer.replayed() && answer.json()["id"] == number, "{number}: {answer:?}");
    }
    assert_eq!(backend.count(), 0);
}
