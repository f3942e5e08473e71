//! A plugin's answer.

use crate::types::{self, Change};

/// Lets a request through, perhaps changed, or refuses it.
///
/// Up to 256 changes apply, in order. On a denial they do nothing, since nothing is forwarded.
///
/// ```
/// # use ordergate_sdk::Verdict;
/// let verdict = Verdict::allow().remove_header("Cookie").set_header("X-Tier", "gold");
/// assert!(verdict.is_allowed());
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Verdict(pub(crate) types::Verdict);

impl Verdict {
    /// Lets the request through.
    ///
    /// ```
    /// assert!(ordergate_sdk::Verdict::allow().is_allowed());
    /// ```
    pub fn allow() -> Self {
        Self(types::Verdict::Allow(Vec::new()))
    }

    /// Refuses with a problem. `status` is from 200 to 599; `code` has 1 to 64 letters, digits,
    /// `-`, `_` or `.`; `detail` tells the client what to do next.
    ///
    /// ```
    /// # use ordergate_sdk::Verdict;
    /// let verdict = Verdict::deny(422, "total-too-high", "Split this into smaller orders.");
    /// assert_eq!(verdict.status(), Some(422));
    /// ```
    pub fn deny(status: u16, code: impl Into<String>, detail: impl Into<String>) -> Self {
        let (code, detail) = (code.into(), detail.into());
        Self(types::Verdict::Deny(types::Denial { status, code, detail, page: None }))
    }

    /// Refuses with these headers and this body in place of a problem. The log gets `code`.
    ///
    /// ```
    /// # use ordergate_sdk::Verdict;
    /// let html = Verdict::page(403, "closed", &[("Content-Type", "text/html")], "<p>Back at 9.");
    /// let redirect = Verdict::page(302, "sign-in", &[("Location", "/login")], "");
    /// ```
    pub fn page(
        status: u16,
        code: impl Into<String>,
        headers: &[(&str, &str)],
        body: impl Into<Vec<u8>>,
    ) -> Self {
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let (code, page) = (code.into(), Some(types::Page { headers, body: body.into() }));
        Self(types::Verdict::Deny(types::Denial { status, code, detail: String::new(), page }))
    }

    /// Replaces every header of this name. Framing and `Ordergate-*` headers can't be set.
    ///
    /// ```
    /// let verdict = ordergate_sdk::Verdict::allow().set_header("X-Risk", "low");
    /// ```
    pub fn set_header(self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.change(Change::SetHeader((name.into(), value.into())))
    }

    /// Removes every header of this name.
    ///
    /// ```
    /// let verdict = ordergate_sdk::Verdict::allow().remove_header("X-Debug");
    /// ```
    pub fn remove_header(self, name: impl Into<String>) -> Self {
        self.change(Change::RemoveHeader(name.into()))
    }

    /// Replaces the whole query, given already encoded and without the `?`.
    ///
    /// ```
    /// # use ordergate_sdk::{Verdict, url};
    /// let verdict = Verdict::allow().set_query(format!("owner={}", url::encode("R&D")));
    /// ```
    pub fn set_query(self, query: impl Into<String>) -> Self {
        self.change(Change::SetQuery(query.into()))
    }

    /// Replaces the body. The gateway sets its length.
    ///
    /// ```
    /// let body = serde_json::json!({ "total": 100 });
    /// let verdict = ordergate_sdk::Verdict::allow().set_body(body.to_string());
    /// ```
    pub fn set_body(self, body: impl Into<Vec<u8>>) -> Self {
        self.change(Change::SetBody(body.into()))
    }

    /// Sets a variable, for `{var.NAME}` in templates and for later plugins.
    ///
    /// ```
    /// let verdict = ordergate_sdk::Verdict::allow().set_var("tenant", "north");
    /// ```
    pub fn set_var(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.change(Change::SetVar((name.into(), value.into())))
    }

    /// Says who is calling, and in which roles. Only for a plugin with `stage = "auth"`.
    ///
    /// ```
    /// let verdict = ordergate_sdk::Verdict::allow().set_caller("payments", &["webhook"]);
    /// ```
    pub fn set_caller(self, name: impl Into<String>, roles: &[&str]) -> Self {
        let roles = roles.iter().map(|&role| role.into()).collect();
        self.change(Change::SetCaller(types::Identity { name: name.into(), roles }))
    }

    /// Whether the request goes on.
    ///
    /// ```
    /// assert!(!ordergate_sdk::Verdict::deny(403, "closed", "Come back at 9.").is_allowed());
    /// ```
    pub fn is_allowed(&self) -> bool {
        self.denial().is_none()
    }

    /// A denial's status.
    ///
    /// ```
    /// assert_eq!(ordergate_sdk::Verdict::allow().status(), None);
    /// ```
    pub fn status(&self) -> Option<u16> {
        Some(self.denial()?.status)
    }

    /// A denial's code.
    ///
    /// ```
    /// let verdict = ordergate_sdk::Verdict::deny(403, "closed", "Come back at 9.");
    /// assert_eq!(verdict.code(), Some("closed"));
    /// ```
    pub fn code(&self) -> Option<&str> {
        Some(&self.denial()?.code)
    }

    /// A denial's detail.
    ///
    /// ```
    /// let verdict = ordergate_sdk::Verdict::deny(403, "closed", "Come back at 9.");
    /// assert_eq!(verdict.detail(), Some("Come back at 9."));
    /// ```
    pub fn detail(&self) -> Option<&str> {
        Some(&self.denial()?.detail)
    }

    fn denial(&self) -> Option<&types::Denial> {
        match &self.0 {
            types::Verdict::Allow(_) => None,
            types::Verdict::Deny(denial) => Some(denial),
        }
    }

    fn change(mut self, change: Change) -> Self {
        if let types::Verdict::Allow(changes) = &mut self.0 {
            changes.push(change);
        }
        self
    }
}
