//! The same file and the same requests give the same results here and in Envoy.

use std::path::Path;

use ordergate_tests::{
    Backend, Gateway, Port, Process, Reply, RequestExt, Setup, client, envoy, eventually, plugin,
};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::{scripted, shop, table};

fn scripts() -> Vec<Value> {
    let properties =
        "path url_path query host method scheme protocol useragent referer headers.x-one";
    let properties = properties.split(' ').map(|name| format!("property request.{name}"));
    let properties =
        Vec::from_iter(properties.chain(["property no.such", "tell"].map(String::from)));
    vec![
        json!({}),
        json!({"headers": ["list :", "list x-t", "get X-One", "get x-two", "get host", "get x-absent", "tell"]}),
        json!({"headers alone": ["note alone"], "headers before body": ["note body"], "headers": ["tell"]}),
        json!({"headers": ["set x-two new", "add x-one more", "remove x-absent", "set x-new "]}),
        json!({"headers": ["remove X-One", "rewrite x-two"]}),
        json!({"headers": ["set :path /moved?to=here", "set :method PUT", "set :authority other.test"]}),
        json!({"headers": properties}),
        json!({"headers": ["put mine 7", "property mine", "tell"]}),
        json!({"headers": ["get :method", "reply 403"]}),
        json!({"body": ["read", "reply 422"]}),
        json!({"headers": ["remove content-length"], "body": ["write middle", "prepend <", "append >"]}),
        json!({"headers": ["call shop /asked", "pause"], "called": ["tell", "resume"]}),
        json!({"headers": ["call shop /asked", "pause"], "called": ["reply 401"]}),
        json!({"headers": ["call nowhere /asked", "tell"]}),
        json!({"headers": ["every 5", "sleep", "pause"]}),
        json!({"headers": ["swap key a", "swap key stale", "swap key b", "shared key", "shared absent", "tell"]}),
        json!({"headers": ["count hits", "count hits", "metric hits", "tell"]}),
        json!({"response headers": ["list :", "get x-shop", "number response.code", "tell"]}),
        json!({"response headers": ["set :status 202", "remove x-shop", "add x-cookie a", "add x-cookie b"]}),
        json!({"response headers": ["remove content-length"], "response body": ["prepend <", "append >"]}),
        json!({"response headers": ["call shop /asked", "pause"], "called": ["tell", "resume"]}),
        json!({"response headers": ["reply 409"]}),
    ]
}

/// Those that neither proxy adds by itself.
fn own_headers(headers: &HeaderMap) -> Vec<String> {
    let added = ["x-envoy", "x-forwarded", "x-request-id", "x-script"];
    let is_own = |name: &str| {
        ["host", "content-type"].contains(&name)
            || (name.starts_with("x-") && !added.iter().any(|start| name.starts_with(start)))
    };
    let own = headers.keys().filter(|name| is_own(name.as_str()));
    let mut lines = Vec::from_iter(
        own.map(|name| format!("{name}: {:?}", Vec::from_iter(headers.get_all(name)))),
    );
    lines.sort();
    lines
}

/// What the client and the backend got.
async fn results(url: &str, backend: &Backend, script: &Value, body: &'static str) -> Value {
    let before = backend.count();
    let request = client().build().unwrap().post(format!("{url}/a/b?c=d")).body(body);
    let headers = [
        ("host", "shop.test"),
        ("x-one", "1"),
        ("x-two", "a"),
        ("x-two", "b"),
        ("user-agent", "test"),
    ];
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let answer = scripted(request, script.clone()).answer().await;
    let received = backend.requests().into_iter().skip(before);
    let received =
        received.map(|it| json!([it.method, it.target, own_headers(&it.headers), it.text()]));
    json!([answer.status, own_headers(&answer.headers), answer.text(), Vec::from_iter(received)])
}

/// Each of `configs` is that of one filter, in order.
async fn compare(configs: &[&str], scripts: &[Value]) {
    let shop_backend =
        || Backend::answering(|it| Reply::new(200, it.path.clone()).header("x-shop", "1"));
    let (ours, theirs, file) = (shop_backend(), shop_backend(), plugin("filter"));
    let names = Vec::from_iter((0..configs.len()).map(|index| format!("f{index}")));
    let tables = names.iter().zip(configs);
    let tables = tables.map(|(name, config)| {
        table(name, &file, &format!("upstreams = ['shop']\nconfig = '{config}'"))
    });
    let route =
        format!("[routes.all]\npath = '/{{*rest}}'\nupstream = 'shop'\nplugins = {names:?}\n");
    let gateway = Gateway::start(&tables.chain([shop(&ours), route]).collect::<String>()).await;

    let (port, folder) = (Port::reserve(), Setup::new(""));
    let filters = Vec::from_iter(configs.iter().map(|config| (Path::new(&file), *config)));
    folder
        .write("envoy.json", envoy::config(port.address(), theirs.address(), &filters).to_string());
    let envoy = Process::spawn(envoy::command().await.arg(folder.folder().join("envoy.json")));
    eventually("Envoy to listen", async || {
        assert_eq!(envoy.status(), None, "{}", envoy.stderr.text());
        tokio::net::TcpStream::connect(port.address()).await.ok()
    })
    .await;

    let mut differences = Vec::new();
    for (script, body) in scripts.iter().flat_map(|script| [(script, ""), (script, "an order")]) {
        let here = results(&gateway.url(""), &ours, script, body).await;
        let mut there = results(&format!("http://{}", port.address()), &theirs, script, body).await;
        if script["body"][1] == "reply 422" && !body.is_empty() {
            // Envoy may have sent the head by then, and we never have.
            there[3] = json!([]);
        }
        differences.extend(
            (here != there).then(|| format!("{script} {body:?}\n here: {here}\nthere: {there}\n")),
        );
    }
    assert!(differences.is_empty(), "{}", differences.concat());
}

#[tokio::test]
async fn a_filter_does_what_it_does_in_envoy() {
    compare(&[""], &scripts()).await;
}

#[tokio::test]
async fn two_filters_see_each_other_s_work_in_envoy_s_order() {
    let script = json!({
        "headers": ["get x-notes", "property mine", "put mine set", "tell"],
        "response headers": ["tell"],
    });
    compare(&["", "{}"], &[script]).await;
}
