//! Who goes first.

use ordergate_tests::{Backend, Gateway, RequestExt, Store, eventually, on_both_stores};
use tokio::sync::mpsc::unbounded_channel;

use super::gauge;
use crate::main_path::{order, orders, orders_with};
use crate::order_rules::shop::{listed, queue};

on_both_stores!(those_who_wait_for_a_lock_or_an_entity_are_served_in_order);

async fn those_who_wait_for_a_lock_or_an_entity_are_served_in_order(store: &Store) {
    let entity = "entity = { machine = 'cart', id = 'one', action = 'add', wait = '50s' }\n\
                  [machines.cart.actions]\nopen.to = 'open'\nadd.from = 'open'";
    for guard in ["lock = { key = 'one', wait = '50s' }", entity] {
        let backend = Backend::orders();
        let gateway = store.gateway(&orders(&backend, guard)).await;
        let gate = backend.hold();
        // Each comes back as soon as it is served, as if to pass those who are waiting.
        let (mut clients, (answered, mut answers)) = (Vec::new(), unbounded_channel());
        for client in 1..=4 {
            let (request, answered) = (order(&gateway, &client.to_string()), answered.clone());
            clients.push(tokio::spawn(async move {
                for _ in 0..5 {
                    request.try_clone().unwrap().answer().await.expect(201);
                    answered.send(()).unwrap();
                }
            }));
            gauge(&gateway, "guarded_requests", |count| count == f64::from(client)).await;
        }
        for turn in 1..=17 {
            gate.wait_for(turn).await;
            gauge(&gateway, "guarded_requests", |count| count == 4.0).await;
            gate.release(1);
            // The next may have its turn before this one is answered, and the gauge would count both.
            answers.recv().await;
        }
        gate.open();
        futures_util::future::try_join_all(clients).await.unwrap();
        let served = backend.requests().into_iter();
        let served =
            String::from_iter(served.map(|it| it.header("idempotency-key").unwrap().to_owned()));
        assert_eq!(served, "1234".repeat(5), "{guard}");
    }
}

#[tokio::test]
async fn a_backlog_of_jobs_leaves_places_for_orders_and_uses_no_attempt_while_it_waits() {
    let backend = Backend::orders();
    let cap = "max_requests = 4\nmax_queue = 1\nqueue_timeout = '200ms'\nhealth.interval = '50ms'";
    let job = "jobs = ['mail']\n[jobs.mail]\nupstream = 'shop'\npath = '/mail'\nattempts = 1";
    let gateway = Gateway::start(&orders_with(&backend, cap, job)).await;
    let gate = backend.hold_when(|request| request.path == "/mail");
    queue(&gateway, "mail", "pause").await;
    for _ in 0..20 {
        order(&gateway, "k").answer().await.expect(201);
    }
    queue(&gateway, "mail", "resume").await;
    eventually("a job to be put off", async || {
        gateway.api_list("/jobs").await.into_iter().find(|job| job["note"] == "overloaded")
    })
    .await;
    order(&gateway, "k").answer().await.expect(201);
    assert_eq!(gate.arrived(), 3);
    gate.open();
    listed(&gateway, "/jobs?state=delivered", 21).await;
}
