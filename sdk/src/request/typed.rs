//! Bodies and queries as the author's own types.

use serde::Deserialize;

use crate::{Error, Field, Request, Result};

impl Request {
    /// The body as JSON, whatever its `Content-Type`. A byte order mark is skipped.
    ///
    /// The error is a 400 `bad-request` that names the field.
    ///
    /// ```
    /// # use ordergate_sdk::Request;
    /// #[derive(Debug, serde::Deserialize)]
    /// struct Order {
    ///     total: u64,
    /// }
    ///
    /// let request = Request::post("/orders").with_body(r#"{ "total": -1 }"#);
    /// assert!(request.json::<Order>().unwrap_err().to_string().contains("total"));
    /// ```
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        parse_json(self.body()).map_err(|why| refuse("JSON body", &why))
    }

    /// The body as JSON, to be read by the names of its fields.
    ///
    /// It takes 12 bytes of memory for each name and value, and up to four times that while it
    /// reads. So if you raise a route's `max_body`, you may have to raise the plugin's `memory` too.
    pub fn fields(&self) -> Result<Field<'_>> {
        Field::root(self.body(), Error::bad_request).map_err(|why| refuse("JSON body", &why))
    }

    /// The body as a URL-encoded form. Bytes that aren't UTF-8 become U+FFFD.
    ///
    /// The error is a 400 `bad-request` that names the field. A body of any other `Content-Type`
    /// gets one too, since the backend would not read the same fields from it.
    ///
    /// ```
    /// # use ordergate_sdk::Request;
    /// #[derive(serde::Deserialize)]
    /// struct Transfer {
    ///     amount: u64,
    /// }
    ///
    /// let request = Request::post("/account.do").with_form("to=ada&amount=25");
    /// assert_eq!(request.form::<Transfer>()?.amount, 25);
    /// # Ok::<(), ordergate_sdk::Error>(())
    /// ```
    pub fn form<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        let media_type = self.header("content-type").and_then(|value| value.split(';').next());
        let is_form = media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case(Self::FORM));
        if !is_form && !self.body().is_empty() {
            return Err(Error::bad_request(format!("Send the body as {}.", Self::FORM)));
        }
        parse_fields(self.body(), "form")
    }

    /// The query, decoded. The error is a 400 `bad-request` that names the field.
    ///
    /// ```
    /// # use ordergate_sdk::Request;
    /// #[derive(serde::Deserialize)]
    /// struct Search {
    ///     q: String,
    ///     page: Option<u32>,
    /// }
    ///
    /// let search: Search = Request::get("/search?q=red+hat").query()?;
    /// assert_eq!((search.q.as_str(), search.page), ("red hat", None));
    /// # Ok::<(), ordergate_sdk::Error>(())
    /// ```
    pub fn query<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        parse_fields(self.raw_query().as_bytes(), "query")
    }

    pub(crate) const FORM: &'static str = "application/x-www-form-urlencoded";
}

pub(crate) fn parse_json<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, String> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    // Tracking the path is slow, so only a body that has failed is read that way.
    serde_json::from_slice(body).map_err(|plain| {
        let mut again = serde_json::Deserializer::from_slice(body);
        let located = serde_path_to_error::deserialize::<_, T>(&mut again).err();
        located.map_or_else(|| plain.to_string(), |why| why.to_string())
    })
}

fn parse_fields<'a, T: Deserialize<'a>>(text: &'a [u8], what: &str) -> Result<T> {
    let fields = serde_urlencoded::Deserializer::new(form_urlencoded::parse(text));
    serde_path_to_error::deserialize(fields).map_err(|why| refuse(what, &why.to_string()))
}

fn refuse(what: &str, why: &str) -> Error {
    // The reason can quote a value of any length.
    let why = &why[..why.floor_char_boundary(300)];
    Error::bad_request(format!("The {what} is not as expected: {why}."))
}
