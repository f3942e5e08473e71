//! Requests and replies for tests to make up.

use crate::__private::wit::ordergate::plugin::http;
use crate::http::Reply;
use crate::{Entity, Request, types};

/// For tests. These don't exist on the Wasm target.
impl Request {
    /// A request with no headers, body or caller. `target` is a canonical path, and any query.
    ///
    /// ```
    /// assert_eq!(ordergate_sdk::Request::new("PUT", "/orders/7?force=1").raw_query(), "force=1");
    /// ```
    pub fn new(method: &str, target: &str) -> Self {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        Self(types::Request {
            id: "test".into(),
            route: "test".into(),
            method: method.into(),
            path: path.into(),
            query: query.into(),
            headers: Vec::new(),
            body: Vec::new(),
            params: Vec::new(),
            vars: Vec::new(),
            client_ip: "127.0.0.1".into(),
            caller: None,
            roles: Vec::new(),
            entity: None,
        })
    }

    /// A GET.
    ///
    /// ```
    /// let request = ordergate_sdk::Request::get("/orders?page=2");
    /// ```
    pub fn get(target: &str) -> Self {
        Self::new("GET", target)
    }

    /// A POST.
    ///
    /// ```
    /// let request = ordergate_sdk::Request::post("/orders");
    /// ```
    pub fn post(target: &str) -> Self {
        Self::new("POST", target)
    }

    /// Adds a header.
    ///
    /// ```
    /// let request = ordergate_sdk::Request::get("/").with_header("Accept", "text/html");
    /// ```
    pub fn with_header(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.0.headers.push((name.to_ascii_lowercase(), value.into()));
        self
    }

    /// Sets the body.
    ///
    /// ```
    /// let request = ordergate_sdk::Request::post("/orders").with_body("{ not json");
    /// ```
    pub fn with_body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.0.body = body.into();
        self
    }

    /// Sets a JSON body and its `Content-Type`.
    ///
    /// ```
    /// # use ordergate_sdk::{Request, testing::json};
    /// let request = Request::post("/orders").with_json(json!({ "total": 100 }));
    /// ```
    pub fn with_json(self, body: serde_json::Value) -> Self {
        self.with_header("content-type", "application/json").with_body(body.to_string())
    }

    /// Sets a form, given already encoded, and its `Content-Type`.
    ///
    /// ```
    /// let request = ordergate_sdk::Request::post("/account.do").with_form("amount=25");
    /// ```
    pub fn with_form(self, body: &str) -> Self {
        self.with_header("content-type", Self::FORM).with_body(body)
    }

    /// Sets the route's name.
    ///
    /// ```
    /// let request = ordergate_sdk::Request::post("/orders").with_route("create-order");
    /// ```
    pub fn with_route(mut self, name: &str) -> Self {
        self.0.route = name.into();
        self
    }

    /// Sets the value of a `{name}` in the route's path.
    ///
    /// ```
    /// let request = ordergate_sdk::Request::get("/orders/7").with_param("id", "7");
    /// ```
    pub fn with_param(mut self, name: &str, value: &str) -> Self {
        self.0.params.push((name.into(), value.into()));
        self
    }

    /// Sets a variable, as an earlier plugin would.
    ///
    /// ```
    /// let request = ordergate_sdk::Request::get("/").with_var("tenant", "north");
    /// ```
    pub fn with_var(mut self, name: &str, value: &str) -> Self {
        self.0.vars.push((name.into(), value.into()));
        self
    }

    /// Sets the client's address.
    ///
    /// ```
    /// let request = ordergate_sdk::Request::get("/").with_client_ip("192.0.2.7");
    /// ```
    pub fn with_client_ip(mut self, address: &str) -> Self {
        self.0.client_ip = address.into();
        self
    }

    /// Sets the caller and its roles.
    ///
    /// ```
    /// let request = ordergate_sdk::Request::get("/").with_caller("ada", &["staff"]);
    /// ```
    pub fn with_caller(mut self, name: &str, roles: &[&str]) -> Self {
        self.0.caller = Some(name.into());
        self.0.roles = roles.iter().map(|&role| role.into()).collect();
        self
    }

    /// Sets the entity.
    ///
    /// ```
    /// # use ordergate_sdk::{Entity, Request};
    /// let order = Entity { machine: "order", id: "7", state: "paid", version: "2" };
    /// assert_eq!(Request::post("/orders/7/ship").with_entity(order).entity(), Some(order));
    /// ```
    pub fn with_entity(mut self, entity: Entity) -> Self {
        self.0.entity = Some(types::Entity {
            machine: entity.machine.into(),
            id: entity.id.into(),
            state: entity.state.into(),
            version: entity.version.into(),
        });
        self
    }
}

/// For tests. These don't exist on the Wasm target.
impl Reply {
    /// What a fake upstream answers.
    ///
    /// ```
    /// let reply = ordergate_sdk::http::Reply::new(200, r#"{ "available": 2 }"#);
    /// ```
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self(http::Reply { status, headers: Vec::new(), body: body.into() })
    }

    /// Adds a header.
    ///
    /// ```
    /// let reply = ordergate_sdk::http::Reply::new(503, "").with_header("Retry-After", "1");
    /// ```
    pub fn with_header(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.0.headers.push((name.to_ascii_lowercase(), value.into()));
        self
    }
}
