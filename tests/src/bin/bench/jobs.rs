//! A million pending jobs on the embedded store, and how late others fire beside them.

use std::collections::HashMap;
use std::time::Duration;

use ordergate_tests::Backend;

use crate::clients::Clients;
use crate::load::Load;
use crate::ordergate::{self, ONE_QUIET_WORKER, embedded_store, route};
use crate::report::{Bar, LOADED_MEMORY, Table, percentile};
use crate::rig::Rig;
use crate::system::peak_memory;

const PENDING: u32 = 1_000_000;
/// Jobs that one request schedules while the store is being filled.
const AT_ONCE: u32 = 10;
const DELAY: Duration = Duration::from_secs(2);
const RATE: f64 = 500.0;
const TIME: Duration = Duration::from_secs(20);

pub(crate) async fn run(rig: &Rig) -> Table {
    let recorder = Backend::orders();
    let gateway = ordergate::start(rig, &config(rig, &recorder)).await;
    let filled = Load::to("/fill", None).run_at_least(&gateway.url(""), PENDING / AT_ONCE).await;
    let listed = gateway.api_get("/jobs?name=later-0&state=pending").await;
    assert!(listed["items"][0].is_object(), "no job is pending: {listed}");

    let clients = Clients::connect(&Load::to("/timed", None), gateway.address(), None).await;
    let orders = clients.paced(RATE, TIME).await.len();
    recorder.wait_for(2 * orders).await;

    let mut table = Table::of_figures("Jobs, embedded store");
    let title = format!("Peak resident with {} pending", filled.requests * AT_ONCE);
    table.figure(&title, peak_memory(gateway.process().id()), "MB", Bar::Under(LOADED_MEMORY));
    let title = format!("Lateness of {RATE} more jobs a second, p99");
    table.figure(&title, percentile(lateness(&recorder), 99.0), "ms", Bar::Under(250.0));
    table
}

/// In milliseconds. It counts from the order's arrival, a little before its job is scheduled.
fn lateness(recorder: &Backend) -> Vec<f64> {
    let arrivals: HashMap<_, _> =
        recorder.requests().into_iter().map(|r| (r.path, r.time)).collect();
    let late = |order: ordergate_tests::Received| {
        let fired = arrivals[&format!("/fire/{}", order.number)];
        fired.saturating_duration_since(order.time + DELAY).as_secs_f64() * 1e3
    };
    recorder.requests_to("/timed").into_iter().map(late).collect()
}

fn config(rig: &Rig, recorder: &Backend) -> String {
    let names: Vec<String> = (0..AT_ONCE).map(|number| format!("later-{number}")).collect();
    let later = |name: &String| {
        let call = r#"upstream = "shop", path = "/orders/{response.json.id}/cancel""#;
        format!("jobs.{name} = {{ after = \"24h\", {call} }}\n")
    };
    let timed = format!(
        r#"upstreams.recorder.servers = ["{}"]
        jobs.timed = {{ after = "{DELAY:?}", upstream = "recorder", path = "/fire/{{response.json.id}}" }}
        routes.timed = {{ path = "/timed", upstream = "recorder", jobs = ["timed"] }}"#,
        recorder.url()
    );
    let (later, fill) =
        (String::from_iter(names.iter().map(later)), route("fill", &format!("jobs = {names:?}")));
    [ONE_QUIET_WORKER, &embedded_store(rig), &later, &fill, &timed].concat()
}
