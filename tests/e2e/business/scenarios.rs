//! `ordergate test`. The recipes' scenarios, which use every kind of step, run with the docs' tests.

use ordergate_tests::{Backend, Redis, Setup};

use super::config;
use crate::order_rules::shop::{Shop, TIMER};
use crate::plugins::assert_mentions;

#[tokio::test]
async fn a_new_user_has_a_tested_rule_by_removing_some_comment_marks() {
    let setup = Setup::new("");
    std::fs::remove_file(setup.config_path()).unwrap();
    setup.cli(&["init"]).await.ok();
    assert_mentions(setup.cli(&["test"]).await.ok().stdout, &["2 passed"]);

    let edit = |file: &str, edit: fn(String) -> String| {
        setup.write(file, edit(std::fs::read_to_string(setup.folder().join(file)).unwrap()));
    };
    edit("ordergate.test.toml", |text| {
        let (before, example) = text.split_once("lists it:").unwrap();
        // As an editor on Windows saves it.
        format!("\u{feff}{before}{}", example.replace("\n# ", "\n")).replace('\n', "\r\n")
    });
    let failed = setup.cli(&["test"]).await;
    assert_eq!((failed.code, failed.stderr.trim()), (Some(1), "1 of 3 scenarios failed"));
    let report = "FAILED  a-large-order-is-refused, at ordergate.test.toml:22:3\n  POST /orders\n  \
                  expected: 1 × 422 small-orders\n  got:      1 × 200\n  The backend had received:\n    \
                  backend: POST /orders\n";
    assert_mentions(failed.stdout, &[report]);
    edit("ordergate.toml", |text| text.replace("# rules", "rules"));
    assert_mentions(setup.cli(&["test"]).await.ok().stdout, &["3 passed"]);
    assert!(!setup.folder().join("ordergate-data").exists());
}

#[tokio::test]
async fn it_keeps_its_own_time_and_reaches_no_real_store_or_backend() {
    let (backend, redis) = (Backend::orders(), Redis::start().await);
    let rules = r#"
        upstreams.shop.health = {}
        rules.open.require = "now.getHours() < 18"
        quotas.daily = { limit = 1, window = "30d" }
        routes.order = { rules = "open", quotas = "daily" }
    "#;
    let scenarios = r#"
        now = "2030-01-01T17:30:00Z"
        scenarios.hours.steps = [
          { send = "post /orders", expect.status = 200 },
          { send = "POST /orders", expect.code = "quota-exceeded" },
          { wait = "30d" },
          { quota = "daily", left = 1 },
          { wait = "30m" },
          { send = "POST /orders", expect.code = "open" },
        ]
    "#;
    let setup =
        Setup::new(&config(&backend, &[rules])).redis(&redis.url()).file("a.test.toml", scenarios);
    drop(redis);
    setup.cli(&["test"]).await.ok();
    assert_eq!(backend.count(), 0);
}

#[tokio::test]
async fn a_mistake_in_a_scenario_or_a_missed_expectation_is_told_with_its_place() {
    let shop = Shop::open();
    let setup = Setup::new(&shop.config(&[TIMER]));
    for (step, told) in [
        ("{ sned = 'GET /' }", "a step has one of `send`"),
        ("{ send = 'GET /', expect.staus = 200 }", "staus"),
        ("{ send = '/' }", "a method and a path"),
        ("{ backend = 'GET /', upstream = 'shoop' }", "no [upstreams.shoop]"),
        ("{ received = 'GET orders', count = 0 }", "a path starts with `/`"),
        ("{ job = 'cancel-unpaid', state = 'Dead', count = 0 }", "`state` is one of"),
        ("{ entity = 'order', id = 7, state = 'paid' }", "in `id`"),
        ("{ received = 'GET /' }", "got:      none"),
        ("{ entity = 'order', id = '7', state = 'paid' }", "got:      none"),
        ("{ job = 'cancel-unpaid', state = 'dead' }", "expected: 1 of job cancel-unpaid, dead"),
        ("{ send = 'GET /', expect.headers.X-A = 'b' }", "404 x-a: \"\""),
    ] {
        setup.write("a.toml", format!("[scenarios.a]\nsteps = [\n{step}]"));
        let output = setup.cli(&["test", "a.toml"]).await;
        assert_eq!(output.code, Some(1), "{step}");
        assert_mentions(output.stdout + &output.stderr, &["a.toml:3:1", told]);
    }
    assert_mentions(setup.cli(&["test"]).await.stderr, &["no *.test.toml"]);
}

#[tokio::test]
async fn a_kept_value_stays_text_in_json_and_counts_in_expectations() {
    let scenarios = r#"scenarios.tags.steps = [
      { backend = "POST /orders", headers.ETag = '"v1"', json.id = "7" },
      { send = "POST /orders", keep = { tag = "etag: (.*)", id = '"id":"(\d+)"' } },
      { send = "POST /orders?of={id}", json.tag = "{tag}", expect.json.id = "{id}" },
      { received = "POST /orders?of={id}", json.tag = '"v1"' },
    ]"#;
    let setup = Setup::new(&config(&Backend::orders(), &[])).file("a.toml", scenarios);
    assert_mentions(setup.cli(&["test", "a.toml"]).await.ok().stdout, &["1 passed"]);
}
