//! An operator who goes by the shop's books, and the audit at the end.

use proxy::request::Body;
use store::Space;

use super::World;
use crate::guards::machines::Entity;
use crate::jobs::{self, JobRecord};
use crate::pipeline;
use crate::requests::{RequestRecord, Resolver, State};

/// Resolves the requests whose leases have lapsed. Notices are left to their provider.
pub(super) async fn resolve_requests(world: &World) {
    for seen in world.all::<RequestRecord>(Space::Request) {
        let record = seen.value.clone().unwrap();
        let is_open = !matches!(record.state, State::Issued | State::Done(..));
        let is_repeated = record.origin.route == "notice" || record.origin.route == "payout";
        // While faults last the operator races with `verify`. What is left then is for it alone.
        let is_left_alone = match world.is_calm() {
            true => world.verifies && !is_repeated && record.origin.route != "register",
            false => is_repeated,
        };
        if !is_open || !seen.has_lapsed() || is_left_alone {
            continue;
        }
        let name = if record.key.is_empty() { &record.origin.request_id } else { &record.key };
        if world.shop.lock().operation(name).at_work > 0 {
            continue;
        }
        let truth = world.shop.lock().operation(name).truth.clone();
        world.shop.lock().operation(name).is_spent &= truth.is_some();
        let answer = truth.map(|(status, body)| {
            http::Response::builder().status(status).body(Body::from(body)).unwrap().into()
        });
        let node = world.any_node();
        let result = node.unless_crashed(pipeline::resolve(&node.gateway, seen, answer)).await;
        let kind = if matches!(record.state, State::Unclear(_)) { "unclear" } else { "unknown" };
        world.note(format!("resolved {kind} {} {}: {result:?}", record.origin.route, record.key));
    }
}

pub(super) async fn resolve_entities(world: &World) {
    let gateway = &world.any_node().gateway;
    for entity in world.all::<Entity>(Space::Entity).into_iter().filter_map(|seen| seen.value) {
        let id: usize = str::from_utf8(&entity.id).unwrap().parse().unwrap();
        let state = world.shop.lock().orders[id].state;
        if entity.doubt.is_some() {
            gateway.edition.machines["order"]
                .resolve(entity.id, state, &gateway.store)
                .await
                .unwrap();
        }
    }
}

pub(super) fn has_open_work(world: &World) -> bool {
    let mut jobs = world.all::<JobRecord>(Space::Job).into_iter().filter_map(|seen| seen.value);
    jobs.any(|job| !matches!(job.state, jobs::State::Delivered | jobs::State::Skipped))
        || !world.records(Space::Inquiry).is_empty()
}

/// Notes what `verify` has resolved, so that the test can tell that it took part.
fn note_resolutions(world: &World) {
    let records = [Space::Request, Space::Resolved].map(|space| world.all::<RequestRecord>(space));
    for record in records.into_iter().flatten().filter_map(|seen| seen.value) {
        if record.resolution.is_some_and(|resolution| resolution.by == Resolver::Verify) {
            let result = if let State::Resolved(None) = record.state { "freed" } else { "found" };
            world.note(format!("verify {result} {}", record.origin.route));
        }
    }
    let jobs = world.all::<JobRecord>(Space::Job).into_iter().filter_map(|seen| seen.value);
    for job in jobs.filter(|job| job.note.contains("found it")) {
        world.note(format!("verify found a {}", job.name));
    }
}

/// Nothing is lost, and nothing stays owed.
pub(super) fn audit(world: &World) {
    note_resolutions(world);
    world.require(!has_open_work(world), || "a job or an inquiry is unfinished".into());
    let shop = world.shop.lock();
    for (id, order) in shop.orders.iter().enumerate() {
        world.require(order.state != "unpaid", || format!("the timer of order {id} was lost"));
    }
    for (id, is_welcomed) in shop.welcomed.iter().enumerate() {
        world.require(*is_welcomed, || format!("the job of sign-up {id} was lost"));
    }
    for record in world.all::<RequestRecord>(Space::Request).into_iter().filter_map(|s| s.value) {
        let is_closed = matches!(record.state, State::Issued | State::Done(_, None));
        world.require(is_closed, || format!("{} {} is still open", record.path, record.key));
    }
    // A debt that is due in a day only ends the listing of an unclear answer.
    let debts = world.records(Space::Debts).into_iter().filter_map(|(_, record)| record.due());
    let owed = debts.filter(|due| due.since(world.now()).as_secs() < 3600).count();
    world.require(owed == 0, || format!("{owed} settlements are unfinished"));

    // A gateway that dies between reserving and noting it leaves a reservation that nobody knows.
    let operations = world.records(Space::Operation).into_iter();
    let reserved =
        operations.filter(|(key, added)| added.value == "1" && world.was_noted(&key.0[6..]));
    let (reserved, sold) =
        (reserved.count(), shop.orders.iter().filter(|o| o.state == "paid").count());
    world.require(reserved == sold, || format!("{reserved} items are reserved, and {sold} sold"));
}
