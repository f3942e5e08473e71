//! `read_before` and `read_after`: the pages that the gateway gets as the customer.

use ordergate_tests::{Gateway, RequestExt, Store, on_both_stores};

use super::{Site, cookies, submit, token};
use crate::order_rules::shop::{entity, listed};

on_both_stores!(
    the_pages_give_their_values_and_a_replay_reads_neither,
    a_success_that_lacks_a_value_gets_it_from_verify,
    a_crash_before_the_page_is_read_leaves_a_success,
);

const READS: &str = r##"
upstreams.shop.service_headers.X-Service = "secret"
machines.order.actions.create.to = "unpaid"
jobs.timer = { upstream = "shop", path = "/timer/{var.no}/{var.total}" }

[routes.order]
lock.key = "basket:{caller}"
request_headers.set = { X-Total = "{var.total}", X-Note = "{var.note}" }
entity = { machine = "order", id = "{var.no}", action = "create", wait = "0s" }
jobs = ["timer"]

[routes.order.read_before]
path = "/basket"
vars.total = { select = "#total", matches = '^£([\d.]+)$' }
vars.note = { select = "i", attribute = "data-n" }

[routes.order.read_after]
vars.no = { select = "p.lead strong" }
"##;

const VERIFY: &str = r#"
[routes.order.verify]
upstream = "shop"
path = "/search?{var.total}"
vars.no = { select = "td" }
found = { "{var.no}" = { matches = '^[1-9]' } }
not_found = { "{var.no}" = "0" }
answer = { status = 303, headers.Location = "/orders/{var.no}" }
free_after = "0s"
"#;

async fn the_pages_give_their_values_and_a_replay_reads_neither(store: &Store) {
    let site = Site::open();
    let gateway = store.gateway(&site.config(&[READS])).await;
    let token = token(&gateway, "ann").await;
    let click = || submit(&gateway, "ann", &token).header("authorization", "Basic ann").answer();
    let first = click().await.expect(302);
    assert_eq!(cookies(&first), ["seen=basket", "sid=after", "flash=shown"]);
    site.heard("/timer/1/12.50").await;
    assert_eq!(entity(&gateway, "1").await["state"], "unpaid");
    click().await.expect_replay_of(&first);

    let heard = site.requests();
    let [_, basket, order, thanks, _] = &heard[..] else { panic!("{heard:?}") };
    assert_eq!((order.header("x-total"), order.header("x-note")), (Some("12.50"), Some("a&b")));
    let sent = [basket, order, thanks].map(|request| request.header("cookie").unwrap());
    assert_eq!(sent, ["sid=ann", "sid=ann; seen=basket", "seen=basket; sid=after"]);
    for page in [basket, thanks] {
        assert_eq!((&*page.method, page.header("authorization")), ("GET", Some("Basic ann")));
        assert_eq!((page.header("x-service"), page.header("content-type")), (None, None));
    }
}

async fn a_success_that_lacks_a_value_gets_it_from_verify(store: &Store) {
    let site = Site::open();
    let gateway = store.gateway(&site.config(&[READS, VERIFY])).await;
    let gate = site.hold_when(|request| request.path == "/search");
    let token = token(&gateway, "ann").await;
    let click = || submit(&gateway, "ann", &token).header("x-then", "no-thanks").answer();
    let first = click().await.expect(302);
    gate.wait_for(1).await;
    click().await.expect_replay_of(&first);
    gate.open();
    site.heard("/timer/1/12.50").await;
    assert_eq!(entity(&gateway, "1").await["state"], "unpaid");
    click().await.expect_replay_of(&first);
}

async fn a_crash_before_the_page_is_read_leaves_a_success(store: &Store) {
    let site = Site::open();
    let mut gateway = store.gateway(&site.config(&[READS, VERIFY])).await;
    let gate = site.hold_when(|request| request.path == "/thanks");
    let token = token(&gateway, "ann").await;
    tokio::spawn(submit(&gateway, "ann", &token).try_answer());
    gate.wait_for(1).await;
    gateway.restart().await;
    site.heard("/timer/1/12.50").await;
    let retry = submit(&gateway, "ann", &token).answer().await.expect(302);
    assert_eq!((retry.header("location"), site.taken()), (Some("/thanks"), 1));
}

#[tokio::test]
async fn not_found_frees_nothing_of_a_success() {
    let site = Site::open();
    let denial = "[routes.order.verify]\nfound.'{var.no}' = '9'\nnot_found.'{var.no}' = '1'\ngive_up_after = '2s'";
    let gateway = Gateway::start(&site.config(&[READS, VERIFY, denial])).await;
    let token = token(&gateway, "ann").await;
    let click = || submit(&gateway, "ann", &token).header("x-then", "no-thanks").answer();
    let first = click().await.expect(302);
    listed(&gateway, "/jobs?state=dead", 1).await;
    click().await.expect_replay_of(&first);
}

#[tokio::test]
async fn verify_supplies_the_number_of_a_page_that_shows_only_once() {
    let site = Site::open();
    let (without_read_after, _) = READS.split_once("[routes.order.read_after]").unwrap();
    let gateway = Gateway::start(&site.config(&[without_read_after, VERIFY])).await;
    submit(&gateway, "ann", &token(&gateway, "ann").await).answer().await.expect(302);
    site.heard("/timer/1/12.50").await;
    assert_eq!(entity(&gateway, "1").await["state"], "unpaid");
    assert!(site.requests_to("/thanks").is_empty());
}

#[tokio::test]
async fn a_lost_answer_is_found_and_its_timer_starts() {
    let site = Site::open();
    let gateway = Gateway::start(&site.config(&[READS, VERIFY])).await;
    let token = token(&gateway, "ann").await;
    submit(&gateway, "ann", &token).header("x-then", "hang-up").answer().await.expect(504);
    site.heard("/timer/1/12.50").await;
    let retry = submit(&gateway, "ann", &token).answer().await.expect(303);
    assert_eq!(retry.header("location"), Some("/orders/1"));
}

#[tokio::test]
async fn nothing_is_sent_without_the_page_before() {
    let site = Site::open();
    let gateway = Gateway::start(&site.config(&[READS])).await;
    let token = token(&gateway, "ann").await;
    let refused = submit(&gateway, "ann", &token).header("x-then", "no-basket").answer().await;
    refused.expect_problem(503, "lookup-failed");
    assert_eq!(site.taken(), 0);
    submit(&gateway, "ann", &token).answer().await.expect(302);
}

#[tokio::test]
async fn a_steered_redirect_gets_no_further_than_the_client_could() {
    let (site, other) = (Site::open(), Site::open());
    let routes = format!(
        r#"
        upstreams.other.servers = ["{}"]
        auth.staff = {{ type = "jwt", secret = "${{JWT_SECRET}}" }}
        routes.admin = {{ path = "/admin", upstream = "shop", auth = "staff" }}
        routes.cancel = {{ path = "/cancel", upstream = "shop", lock.key = "{{query.id}}" }}
        routes.other = {{ path = "/other", upstream = "other" }}
        "#,
        other.url()
    );
    let gateway = Gateway::start(&site.config(&[READS, &routes])).await;
    let elsewhere = other.url();
    let targets = ["/admin", "/x/../admin", "admin;x", "/cancel?id=1", "/other", &elsewhere];
    for next in targets {
        let order = submit(&gateway, "ann", &token(&gateway, "ann").await).header("x-next", next);
        order.answer().await.expect(302);
        assert_eq!(site.last().method, "POST", "{next}");
    }
    assert_eq!(other.count(), 0);
    listed(&gateway, "/jobs?state=dead", targets.len()).await;
}

#[tokio::test]
async fn both_pages_come_from_the_server_that_takes_the_order() {
    let sites = [Site::open(), Site::open()];
    let servers = format!("upstreams.shop.servers = ['{}', '{}']", sites[0].url(), sites[1].url());
    let gateway = Gateway::start(&sites[0].config(&[READS, &servers])).await;
    for _ in 0..5 {
        submit(&gateway, "ann", &token(&gateway, "ann").await).answer().await.expect(302);
    }
    for site in sites {
        let reads = ["/basket", "/thanks"].map(|page| site.requests_to(page).len());
        assert_eq!(reads, [site.taken(); 2]);
    }
}

#[tokio::test]
async fn a_rewrite_is_for_the_order_and_not_for_its_pages() {
    let site = Site::open();
    let change = "routes.order = { rewrite = '/checkout?action=pay', read_after.path = '/thanks' }";
    let gateway = Gateway::start(&site.config(&[READS, change])).await;
    submit(&gateway, "ann", &token(&gateway, "ann").await).answer().await.expect(302);
    let heard = Vec::from_iter(site.requests().iter().map(|request| request.target.clone()));
    assert_eq!(heard[1..4], ["/basket", "/checkout?action=pay", "/thanks"]);
}
