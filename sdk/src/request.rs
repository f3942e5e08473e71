//! The request that a plugin judges.

mod typed;

pub(crate) use typed::parse_json;

use crate::types;

/// A whole request, with what the gateway knows about it.
///
/// ```
/// # use ordergate_sdk::Request;
/// let request = Request::post("/orders?gift=1").with_caller("ada", &["buyer"]);
/// assert_eq!((request.path(), request.caller()), ("/orders", Some("ada")));
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Request(pub(crate) types::Request);

/// The entity that a route acts on, before the action.
///
/// ```
/// # use ordergate_sdk::Entity;
/// fn is_paid(entity: Entity) -> bool {
///     entity.machine == "order" && entity.state == "paid"
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entity<'a> {
    /// The machine's name in the config.
    pub machine: &'a str,
    /// What the route's `entity.id` gave.
    pub id: &'a str,
    /// The name of its state.
    pub state: &'a str,
    /// As in `Ordergate-Version`.
    pub version: &'a str,
}

impl Request {
    /// As in `X-Request-Id` and the logs.
    ///
    /// ```
    /// # let request = ordergate_sdk::Request::get("/");
    /// let reference = format!("Quote {} to our support.", request.id());
    /// ```
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// The route's name in the config.
    ///
    /// ```
    /// # use ordergate_sdk::Request;
    /// assert_eq!(Request::get("/").with_route("home").route(), "home");
    /// ```
    pub fn route(&self) -> &str {
        &self.0.route
    }

    /// The HTTP method.
    ///
    /// ```
    /// # use ordergate_sdk::Request;
    /// assert_eq!(Request::post("/orders").method(), "POST");
    /// ```
    pub fn method(&self) -> &str {
        &self.0.method
    }

    /// The canonical path: decoded, with no `;parameters` or dot segments.
    ///
    /// ```
    /// # use ordergate_sdk::Request;
    /// assert_eq!(Request::get("/orders?page=2").path(), "/orders");
    /// ```
    pub fn path(&self) -> &str {
        &self.0.path
    }

    /// The query as the client sent it, without the `?`. [`query`](Self::query) parses it.
    ///
    /// ```
    /// # use ordergate_sdk::Request;
    /// assert_eq!(Request::get("/search?q=a%20b").raw_query(), "q=a%20b");
    /// ```
    pub fn raw_query(&self) -> &str {
        &self.0.query
    }

    /// The first header of this name, in any letter case; `None` too if it isn't UTF-8.
    ///
    /// ```
    /// # use ordergate_sdk::Request;
    /// let request = Request::get("/").with_header("Accept", "text/html");
    /// assert_eq!(request.header("accept"), Some("text/html"));
    /// ```
    pub fn header(&self, name: &str) -> Option<&str> {
        find_header(&self.0.headers, name)
    }

    /// Every header, with its name in lower case.
    ///
    /// ```
    /// # use ordergate_sdk::Request;
    /// let request = Request::get("/").with_header("Via", "a").with_header("Via", "b");
    /// assert_eq!(request.headers().filter(|(name, _)| *name == "via").count(), 2);
    /// ```
    pub fn headers(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0.headers.iter().map(|(name, value)| (name.as_str(), value.as_slice()))
    }

    /// The whole body. [`json`](Self::json) and [`form`](Self::form) parse it.
    ///
    /// ```
    /// # use ordergate_sdk::Request;
    /// assert_eq!(Request::post("/").with_body("<order/>").body(), b"<order/>");
    /// ```
    pub fn body(&self) -> &[u8] {
        &self.0.body
    }

    /// The value of a `{name}` in the route's path.
    ///
    /// ```
    /// # use ordergate_sdk::Request;
    /// assert_eq!(Request::get("/orders/7").with_param("id", "7").param("id"), Some("7"));
    /// ```
    pub fn param(&self, name: &str) -> Option<&str> {
        find_last(&self.0.params, name)
    }

    /// A variable that an earlier plugin set.
    ///
    /// ```
    /// # use ordergate_sdk::Request;
    /// assert_eq!(Request::get("/").with_var("tier", "gold").var("tier"), Some("gold"));
    /// ```
    pub fn var(&self, name: &str) -> Option<&str> {
        find_last(&self.0.vars, name)
    }

    /// The client's address, as `{client.ip}` gives it.
    ///
    /// ```
    /// # use ordergate_sdk::Request;
    /// assert_eq!(Request::get("/").with_client_ip("192.0.2.7").client_ip(), "192.0.2.7");
    /// ```
    pub fn client_ip(&self) -> &str {
        &self.0.client_ip
    }

    /// Who is calling, as `{caller}` gives it.
    ///
    /// ```
    /// # use ordergate_sdk::Request;
    /// assert_eq!(Request::get("/").caller(), None);
    /// ```
    pub fn caller(&self) -> Option<&str> {
        self.0.caller.as_deref()
    }

    /// The caller's roles.
    ///
    /// ```
    /// # use ordergate_sdk::Request;
    /// assert_eq!(Request::get("/").with_caller("ada", &["staff"]).roles(), ["staff"]);
    /// ```
    pub fn roles(&self) -> &[String] {
        &self.0.roles
    }

    /// At the business stage of a route with an `entity`, if the gateway knows its state.
    ///
    /// ```
    /// # let request = ordergate_sdk::Request::post("/orders/7/refund");
    /// let is_shipped = request.entity().is_some_and(|order| order.state == "shipped");
    /// ```
    pub fn entity(&self) -> Option<Entity<'_>> {
        let types::Entity { machine, id, state, version } = self.0.entity.as_ref()?;
        Some(Entity { machine, id, state, version })
    }
}

pub(crate) fn find_header<'a>(headers: &'a [types::Header], name: &str) -> Option<&'a str> {
    let (_, value) = headers.iter().find(|(found, _)| found.eq_ignore_ascii_case(name))?;
    str::from_utf8(value).ok()
}

pub(crate) fn find_last<'a>(pairs: &'a [(String, String)], name: &str) -> Option<&'a str> {
    pairs.iter().rfind(|(found, _)| found == name).map(|(_, value)| value.as_str())
}
