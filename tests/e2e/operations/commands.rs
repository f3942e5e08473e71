//! `ordergate requests`, `jobs` and `entities`.

use ordergate_tests::{Backend, Gateway, Port, RequestExt, Setup, Store, on_both_stores};
use serde_json::{Value, json};

use super::incidents::{DOOMED_JOB, HOSTILE, KEY_IN_BODY, column, keyed, lose_and_wait};
use crate::main_path::{order, orders};
use crate::order_rules::shop::{SHORT_LEASES, Shop, TIMER, act, listed, place, text};

on_both_stores!(an_unknown_order_is_found_by_caller_and_resolved_then_replays_and_gets_its_timer);

async fn print(gateway: &Gateway, command: &str) -> String {
    gateway.admin_cli(&command.split(' ').collect::<Vec<_>>()).await.ok().stdout
}

async fn read<T: serde::de::DeserializeOwned>(gateway: &Gateway, command: &str) -> T {
    serde_json::from_str(&print(gateway, &format!("{command} --json")).await).unwrap()
}

async fn an_unknown_order_is_found_by_caller_and_resolved_then_replays_and_gets_its_timer(
    store: &Store,
) {
    let shop = Shop::open();
    let mut gateway = store.gateway(&shop.config(&[TIMER, SHORT_LEASES])).await;
    tokio::join!(lose_and_wait(&gateway, "alice", "k"), lose_and_wait(&gateway, "bob", "k"));
    // What resolving needs is in the store.
    gateway.restart().await;
    let found: Vec<Value> = read(&gateway, "requests list --caller alice --state unknown").await;
    assert_eq!(column(&found, "caller"), ["alice"]);

    let id = text(&found[0]["id"]);
    gateway.write("answer.json", r#"{"id":1}"#);
    let response = "--status 201 -H Content-Type:application/json --body @answer.json";
    print(&gateway, &format!("requests resolve {id} {response}")).await;
    let replay = keyed(&gateway, "alice", "k").answer().await.expect(201);
    assert!(replay.replayed());
    assert_eq!(replay.header("content-type"), Some("application/json"));
    assert_eq!(replay.json(), json!({"id": 1}));

    listed(&gateway, "/jobs?state=delivered&caller=alice", 1).await;
    assert_eq!((&*shop.status("1"), shop.requests_to("/orders").len()), ("cancelled", 2));
    keyed(&gateway, "bob", "k").answer().await.expect_problem(504, "outcome-unknown");
}

#[tokio::test]
async fn several_requests_are_freed_at_once_and_one_bad_id_fails_the_command() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[SHORT_LEASES])).await;
    let (a, b) =
        tokio::join!(lose_and_wait(&gateway, "alice", "a"), lose_and_wait(&gateway, "alice", "b"));
    let table = print(&gateway, "requests list").await;
    assert!(table.lines().count() == 3 && table.contains(&a) && table.contains(&b), "{table}");
    assert_eq!(read::<Vec<Value>>(&gateway, "requests list --limit 1").await.len(), 1);

    let output = gateway.admin_cli(&["requests", "resolve", &a, "nonsense", &b, "--free"]).await;
    assert_eq!(output.code, Some(1));
    assert!((output.stdout + &output.stderr).contains("nonsense"));
    assert_eq!(read::<Value>(&gateway, "requests list --state unknown").await, json!([]));
}

#[tokio::test]
async fn jobs_are_listed_paused_retried_and_cancelled() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[DOOMED_JOB])).await;
    tokio::join!(place(&gateway), place(&gateway));
    listed(&gateway, "/jobs?state=dead", 2).await;
    let dead: Vec<Value> = read(&gateway, "jobs list --name notify --state dead").await;
    let ids = column(&dead, "id");

    print(&gateway, "jobs pause notify").await;
    print(&gateway, &format!("jobs retry {}", ids.join(" "))).await;
    print(&gateway, &format!("jobs cancel {}", ids[0])).await;
    assert!(print(&gateway, &format!("jobs show {}", ids[0])).await.contains("cancelled"));
    assert_eq!(read::<Value>(&gateway, &format!("jobs show {}", ids[1])).await["state"], "pending");
    print(&gateway, "jobs resume notify").await;
    listed(&gateway, "/jobs?state=dead", 1).await;
    assert_eq!(shop.requests_to("/notify").len(), 3);
}

#[tokio::test]
async fn entities_are_listed_shown_and_resolved() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[])).await;
    let (paid, unpaid) = (place(&gateway).await, place(&gateway).await);
    act(&gateway, &paid, "pay").answer().await.expect(200);
    let found: Vec<Value> = read(&gateway, "entities list --machine order --state unpaid").await;
    assert_eq!(column(&found, "id"), [&unpaid]);

    print(&gateway, &format!("entities resolve order {unpaid} --state cancelled")).await;
    assert!(print(&gateway, &format!("entities show order {unpaid}")).await.contains("cancelled"));
    act(&gateway, &unpaid, "pay").answer().await.expect_problem(409, "wrong-state");
}

#[tokio::test]
async fn an_entity_is_found_although_its_state_and_its_id_look_like_something_else() {
    let seats = "entity = { machine = 'seat', id = '{header.x-seat}', action = 'hold' }\n\
                 [machines.seat.actions]\nhold.to = 'held'\nsell = { from = 'held', to = 'sold' }";
    let backend = Backend::orders();
    let gateway = Gateway::start(&orders(&backend, seats)).await;
    order(&gateway, "k").header("x-seat", "50%FF").answer().await.expect(201);
    let held: Vec<Value> = read(&gateway, "entities list --state held").await;
    assert_eq!(column(&held, "id"), ["50%FF"]);

    print(&gateway, "entities resolve seat 50%FF --state sold").await;
    let all: Vec<Value> = read(&gateway, "entities list").await;
    assert_eq!(column(&all, "state"), ["sold"]);
}

#[tokio::test]
async fn terminal_escapes_in_a_key_or_a_caller_are_printed_as_text() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[KEY_IN_BODY, DOOMED_JOB])).await;
    keyed(&gateway, HOSTILE, HOSTILE).answer().await.expect(201);
    for kind in ["requests", "jobs"] {
        let items: Vec<Value> = read(&gateway, &format!("{kind} list")).await;
        assert_eq!(column(&items, "caller"), [HOSTILE]);
        for command in [format!("{kind} list"), format!("{kind} show {}", text(&items[0]["id"]))] {
            let printed = print(&gateway, &command).await;
            assert!(printed.contains("<img src=x"), "{printed:?}");
            assert!(!printed.contains(['\u{1b}', '\u{9b}', '\u{7}', '\u{202e}']), "{printed:?}");
        }
    }
}

#[tokio::test]
async fn the_address_and_the_token_come_from_the_config_and_a_stopped_gateway_is_named() {
    let (shop, port) = (Shop::open(), Port::reserve());
    let admin = format!(r#"admin = {{ listen = "{}", token = "${{TOKEN}}" }}"#, port.address());
    let setup = Setup::new(&shop.config(&[&admin])).env("TOKEN", "sesame");
    let stopped = setup.cli(&["jobs", "list"]).await;
    assert_eq!(stopped.code, Some(1));
    assert!(stopped.stderr.contains(&port.address().to_string()), "{stopped:?}");

    let gateway = setup.start().await;
    assert_eq!(gateway.cli(&["jobs", "list", "--json"]).await.ok().json(), json!([]));
}
