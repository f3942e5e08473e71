//! What the gateway makes of a verdict.

use super::fake::State;
use super::rules::{MAX_ITEMS, declare_body, fault_of_header, fault_of_headers, is_target, plain};
use crate::types::{self, Change, Denial};
use crate::{Request, Verdict};

/// For tests. These don't exist on the Wasm target.
impl Verdict {
    /// The request with this verdict's changes, as the next plugin sees it; `None` if denied.
    ///
    /// ```
    /// # use ordergate_sdk::{Request, Verdict};
    /// let changed = Verdict::allow().set_query("page=1").apply(&Request::get("/orders"));
    /// assert_eq!(changed.unwrap().raw_query(), "page=1");
    /// ```
    pub fn apply(&self, request: &Request) -> Option<Request> {
        let types::Verdict::Allow(changes) = self.0.clone() else { return None };
        let mut request = request.0.clone();
        for change in changes {
            if let Change::SetHeader((name, _)) | Change::RemoveHeader(name) = &change {
                request.headers.retain(|(found, _)| plain(found) != plain(name));
            }
            match change {
                Change::SetHeader((name, value)) => {
                    request.headers.push((name.to_ascii_lowercase(), value));
                }
                Change::RemoveHeader(_) => {}
                Change::SetQuery(query) => request.query = query,
                Change::SetBody(body) => {
                    declare_body(&mut request.headers, &body);
                    request.body = body;
                }
                Change::SetVar(var) => request.vars.push(var),
                Change::SetCaller(who) => {
                    (request.caller, request.roles) = (Some(who.name), who.roles)
                }
            }
        }
        Some(Request(request))
    }

    /// The body of a denial made by [`page`](Self::page).
    ///
    /// ```
    /// let verdict = ordergate_sdk::Verdict::page(403, "closed", &[], "Back at 9.");
    /// assert_eq!(verdict.page_body().unwrap(), b"Back at 9.");
    /// ```
    pub fn page_body(&self) -> Option<&[u8]> {
        let types::Verdict::Deny(denial) = &self.0 else { return None };
        Some(&denial.page.as_ref()?.body)
    }
}

pub(super) fn validate(verdict: Verdict) -> Result<Verdict, String> {
    let fault = match &verdict.0 {
        types::Verdict::Allow(changes) if changes.len() > MAX_ITEMS => {
            Some(format!("a verdict has at most {MAX_ITEMS} changes"))
        }
        types::Verdict::Allow(changes) => changes.iter().find_map(fault_of_change),
        types::Verdict::Deny(denial) => fault_of_denial(denial),
    };
    fault.map_or(Ok(verdict), Err)
}

fn fault_of_change(change: &Change) -> Option<String> {
    match change {
        Change::SetHeader((name, value)) => fault_of_header(name, value),
        Change::RemoveHeader(name) => fault_of_header(name, &[]),
        Change::SetQuery(query) if !is_target(query) => Some("the query is not encoded".into()),
        Change::SetCaller(_) if !State::with(|state| state.is_auth_stage) => {
            Some("setting the caller needs `stage = \"auth\"`".into())
        }
        Change::SetCaller(who) if who.name.is_empty() => Some("the caller has no name".into()),
        _ => None,
    }
}

fn fault_of_denial(Denial { status, code, page, .. }: &Denial) -> Option<String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if !(200..600).contains(status) {
        return Some(format!("the status {status} is not from 200 to 599"));
    }
    if !(1..=64).contains(&code.len()) || !code.bytes().all(is_plain) {
        return Some(format!("the code {code:?} is not 1 to 64 letters, digits, `-`, `_` or `.`"));
    }
    fault_of_headers(&page.as_ref()?.headers)
}
