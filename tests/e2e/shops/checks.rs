//! What `ordergate check` says of forms, pages and logins.

use ordergate_tests::Setup;

use super::Site;

#[tokio::test]
async fn check_refuses_what_could_never_work_and_warns_of_a_missing_lock() {
    let site = Site::open();
    let before = "routes.order.read_before = { path = '/basket', vars.total.select = 'p' }";
    let locked = format!("{before}\nroutes.order.lock.key = '{{caller}}'");
    let after = "routes.order.read_after.vars.no.select = 'p'";
    let login = |step: &str| format!("upstreams.shop.login.steps = [{{ {step} }}]");
    let job = "routes.order.jobs = ['a']\njobs.a = { upstream = 'shop', path = '/{login.x}' }";
    let cases = [
        (locked.clone(), 0, ""),
        (before.into(), 0, "no `lock`"),
        (format!("{before}\nroutes.order.lock.key = '{{var.total}}'"), 1, "has not run by then"),
        (locked.replace("path = '/basket', ", ""), 1, "starts with `/`"),
        (locked.replace("'p'", "'p >'"), 1, "CSS selector"),
        (locked.replace("select", "attribute"), 1, "needs `select`"),
        (format!("{after}\nroutes.order.success.'{{var.no}}' = '1'"), 1, "not been read by then"),
        ("routes.page.issue_token.into = 'form:last-child'".into(), 1, "selector won't do"),
        ("routes.page.issue_token.field = 'a\"b'".into(), 1, "letters, digits"),
        ("routes.order.idempotency.replay_cookies = 'soon'".into(), 1, "or a time"),
        (login("path = '/{login.x}', vars.x.select = 'p'"), 1, "no login step"),
        (login("path = '/{query.x}'"), 1, "knows only `{login...}`"),
        (job.into(), 1, "no login step"),
        (format!("{job}\n{}", login("path = '/', vars.x.select = 'p'")), 0, ""),
        ("routes.order.request_headers.set.A = '{login.x}'".into(), 1, "only the call of a job"),
    ];
    for (change, code, message) in cases {
        let output = Setup::new(&site.config(&[&change])).cli(&["check"]).await;
        assert_eq!(output.code, Some(code), "{change}: {}", output.stderr);
        assert!(output.stderr.contains(message), "{change}: {}", output.stderr);
        assert_eq!(output.stderr.is_empty(), message.is_empty(), "{change}: {}", output.stderr);
    }
}
