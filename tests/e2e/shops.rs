//! Server-rendered shops: tokens in forms, the pages around an order, and the gateway's own login.

mod checks;
mod forms;
mod login;
mod pages;
mod reads;

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ordergate_tests::{Answer, Backend, Gateway, Received, Reply, RequestExt, eventually};
use reqwest::RequestBuilder;

use crate::order_rules::shop::{merge, upstream};

const RULES: &str = r#"
upstreams.shop = { timeout = "2s", late_answer = "0s", connect_timeout = "1s" }
tokens.checkout = {}
routes.rest = { path = "/{*rest}", upstream = "shop" }

[routes.page]
methods = ["GET"]
path = "/checkout"
upstream = "shop"
caller = "{cookie.sid}"
issue_token = { name = "checkout", into = "form" }

[routes.order]
methods = ["POST"]
path = "/checkout"
upstream = "shop"
caller = "{cookie.sid}"
success = { "{response.status}" = "302" }
idempotency = { token = "checkout", key = "{form._ordergate_token}", wait = "2s" }
"#;

const FORM: &str = r#"<form method="post"><button>Order</button></form>"#;

/// An order's `X-Then` header chooses a fault: `reject` and `lost` take no order, and `hang-up` and
/// `500` come after it is taken. `X-Next` steers its redirect.
struct Site {
    backend: Backend,
    orders: Arc<AtomicUsize>,
}

impl Site {
    fn open() -> Self {
        let orders = Arc::<AtomicUsize>::default();
        let taken = orders.clone();
        Self { backend: Backend::answering(move |request| serve(request, &taken)), orders }
    }

    fn config(&self, changes: &[&str]) -> String {
        merge(&[&[&upstream("shop", self), RULES], changes].concat())
    }

    fn taken(&self) -> usize {
        self.orders.load(SeqCst)
    }

    async fn heard(&self, path: &str) -> Received {
        eventually(path, async || self.requests_to(path).pop()).await
    }
}

impl Deref for Site {
    type Target = Backend;

    fn deref(&self) -> &Backend {
        &self.backend
    }
}

fn serve(request: &Received, orders: &AtomicUsize) -> Reply {
    let (then, last) = (request.header("x-then"), orders.load(SeqCst));
    match (&*request.method, &*request.path) {
        ("GET", "/checkout") if request.header("cookie").is_none() || then == Some("renew") => {
            html(200, FORM).header("set-cookie", "sid=new; Path=/")
        }
        ("GET", "/checkout") => html(200, FORM),
        (_, "/checkout") if then == Some("reject") => html(200, FORM),
        (_, "/checkout") if then == Some("lost") => Reply::hang_up(),
        (_, "/checkout") => match (orders.fetch_add(1, SeqCst), then) {
            (_, Some("hang-up")) => Reply::hang_up(),
            (_, Some("500")) => html(500, FORM).header("set-cookie", "sid=after-error"),
            _ => Reply::new(302, "")
                .header("location", request.header("x-next").unwrap_or("/thanks"))
                .header("set-cookie", "sid=after"),
        },
        (_, "/basket") if then == Some("no-basket") => html(200, "<p>Please log in</p>"),
        (_, "/basket") => html(200, "<p id=total>\n &pound;<b>12.50</b> </p><i data-n='a&amp;b'>")
            .header("set-cookie", "seen=basket"),
        (_, "/thanks") if then == Some("no-thanks") => html(500, "Sorry"),
        (_, "/thanks") => html(200, format!("<p class=lead><strong> {last} </strong>"))
            .header("set-cookie", "flash=shown"),
        (_, "/renew") => html(200, FORM).header("set-cookie", "sid=renewed"),
        (_, "/search") => html(200, format!("<table><tr><td>{last}</table>")),
        _ => Reply::new(200, "ok"),
    }
}

fn html(status: u16, page: impl Into<Vec<u8>>) -> Reply {
    Reply::new(status, page.into()).header("content-type", "text/html")
}

fn tokens_in(page: &[u8]) -> Vec<String> {
    let page = String::from_utf8_lossy(page);
    let values = page.split(r#"name="_ordergate_token" value=""#).skip(1);
    values.map(|rest| rest.split('"').next().unwrap().into()).collect()
}

#[track_caller]
fn only_token(page: &Answer) -> String {
    let [token] = tokens_in(&page.body).try_into().unwrap_or_else(|_| panic!("{page:?}"));
    token
}

/// Opens the checkout page in this session.
async fn token(gateway: &Gateway, session: &str) -> String {
    only_token(&gateway.get("/checkout").header("cookie", format!("sid={session}")).answer().await)
}

fn submit(gateway: &Gateway, session: &str, token: &str) -> RequestBuilder {
    let request = gateway.post("/checkout").header("cookie", format!("sid={session}"));
    request.form_body(format!("_ordergate_token={token}"))
}

fn cookies(answer: &Answer) -> Vec<&str> {
    answer.headers.get_all("set-cookie").iter().map(|line| line.to_str().unwrap()).collect()
}
