//! What an operator does after the faults: looks each unknown order up in the backend's ledger.

use ordergate_tests::{Gateway, eventually};
use serde_json::json;

use crate::ledger::Ledger;

/// Gives each unknown order its answer, which schedules its job, or frees its key if the backend
/// never took it. Returns how many there were.
pub(crate) async fn resolve_unknowns(gateway: &Gateway, ledger: &Ledger) -> usize {
    let running = "/requests?state=running&limit=1000";
    eventually("leases to lapse", async || {
        gateway.api_list(running).await.is_empty().then_some(())
    })
    .await;
    let mut unknowns = gateway.api_list("/requests?state=unknown&limit=1000").await;
    unknowns.sort_by_key(|request| request["id"].to_string());
    unknowns.dedup_by_key(|request| request["id"].clone());
    for request in &unknowns {
        let order = request["key"].as_str().unwrap().parse().unwrap();
        let verdict = match ledger.answer(order) {
            Some(body) => json!({"response": {"status": 201, "headers": {}, "body": body}}),
            None => json!({"free": true}),
        };
        let path = format!("/requests/{}/resolve", request["id"].as_str().unwrap());
        // An order is listed as unknown as soon as its connection breaks, while its lease still
        // runs.
        let resolve = async || {
            Some(gateway.api_post(&path, verdict.clone()).await).filter(|a| a.status != 409)
        };
        eventually("an unknown order's lease to lapse", resolve).await.expect(200);
    }
    unknowns.len()
}
