//! What `ordergate check` says of a `verify`.

use ordergate_tests::Setup;

use super::Shop;

#[tokio::test]
async fn check_refuses_what_could_never_work_and_warns_of_what_could_leak() {
    let shop = Shop::open();
    let verify = |setting: &str| format!("[routes.create.verify]\n{setting}");
    let not_found = |tests: &str| verify(&format!("not_found = [{{ {tests} }}]"));
    let job = |path: &str| format!("jobs.timer.path = '/{path}'");
    let cases = [
        (String::new(), 0, ""),
        (not_found("'{response.status}' = '404'"), 0, ""),
        (not_found("'{response.text}' = { contains = 'No orders' }"), 0, ""),
        (not_found("'{response.json.count}' = { not = '1' }"), 1, "login page"),
        (not_found("'{response.json.ids}' = '', '{response.status}' = 200"), 1, "login page"),
        (not_found("'{response.text}' = { matches = 'x*' }"), 1, "login page"),
        (not_found("'{json.ref}' = 'R1'"), 1, "login page"),
        (job("{response.json.total}"), 1, "can't give `{response.json.total}`"),
        (job("{response.xml.a.b}"), 1, "can't give `{response.xml.a.b}`"),
        (job("{response.location.path.-1}"), 1, "can't give"),
        (job("{response.header.x-no}") + "\n" + &verify("answer.headers.X-No = '1'"), 0, ""),
        (verify("path = '/search?{cookie.sid}'"), 1, "credentials"),
        (verify("path = '/search?{response.json.id}'"), 1, "no response by then"),
        (verify("found = [{ '{json.ref}' = 'R1' }]"), 1, "a test of the call's answer"),
        ("routes.create.request_headers.set.X-Marker = 'none'".into(), 1, "never gets"),
        ("routes.create.idempotency.vary = 'Tenant'".into(), 0, "wrong tenant"),
        (job("{response.text}"), 0, "may lack the text"),
        (verify("upstream = 'serch'"), 1, "did you mean `search`"),
        (verify("path = '/search?{caller}'"), 0, ""),
        (format!("routes.create.caller = '{{cookie.sid}}'\n{}", verify("path = '/{caller}'")), 1, "digest"),
        (verify("path = '/search?{json.ref}'"), 0, "another customer's order"),
        ("routes.create.lock.key = '{request.marker}'".into(), 1, "made from the key"),
        (
            "jobs.timer.verify = { upstream = 'search', path = '/', found.'{response.text}' = 'y' }".into(),
            1,
            "on_unknown",
        ),
    ];
    for (change, code, message) in cases {
        let output = Setup::new(&shop.config(&[&change])).cli(&["check"]).await;
        assert_eq!(output.code, Some(code), "{change}: {}", output.stderr);
        assert!(output.stderr.contains(message), "{change}: {}", output.stderr);
        assert_eq!(output.stderr.is_empty(), message.is_empty(), "{change}: {}", output.stderr);
    }
}
