//! `[errors]`: a site's own status and body for refusals.

use std::collections::HashMap;

use bytes::Bytes;
use config::ErrorPage;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};

use super::Problem;

#[derive(Default)]
pub struct Pages(HashMap<String, Page>);

struct Page {
    status: Option<StatusCode>,
    json: Option<String>,
    html: Option<String>,
}

impl Pages {
    /// Adds the page for `code`, or for "default". `html` is the content of its file.
    pub fn add(&mut self, code: &str, page: &ErrorPage, html: Option<String>) {
        let status = page.status.and_then(|status| StatusCode::from_u16(status).ok());
        let json = page.json.as_ref().map(ToString::to_string);
        self.0.insert(code.into(), Page { status, json, html });
    }

    pub fn render(&self, problem: &Problem, id: &str, browser: bool) -> Response<Bytes> {
        let mut response = problem.response(id);
        let has_own_body = matches!(problem, Problem::Denied(denial) if denial.own.is_some());
        let page = self.0.get(problem.code()).or_else(|| self.0.get("default"));
        let Some(page) = page.filter(|_| !has_own_body) else { return response };
        let (detail, status) = (problem.to_string(), response.status());
        let values = [
            ("{code}", problem.code()),
            ("{detail}", &detail),
            ("{status}", status.as_str()),
            ("{request_id}", id),
        ];
        let body = match (&page.html, &page.json) {
            (Some(html), _) if browser => {
                Some(("text/html; charset=utf-8", fill(html, &values, escape_markup)))
            }
            (_, Some(json)) => Some(("application/json", fill(json, &values, escape_json))),
            _ => None,
        };
        if let Some((media_type, body)) = body {
            response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
            *response.body_mut() = body.into();
        }
        *response.status_mut() = page.status.unwrap_or(status);
        response
    }
}

/// Makes text safe inside HTML or XML, attributes included.
pub fn escape_markup(text: &str) -> String {
    [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&#39;")]
        .iter()
        .fold(text.to_owned(), |text, (plain, entity)| text.replace(plain, entity))
}

fn escape_json(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// One pass, so that a value can't bring in a placeholder. Other braces (CSS, JSON) stay.
fn fill(mut rest: &str, values: &[(&str, &str)], escape: fn(&str) -> String) -> String {
    let mut filled = String::new();
    while let Some(at) = rest.find('{') {
        filled += &rest[..at];
        let found = values.iter().find(|(name, _)| rest[at..].starts_with(name));
        let (name, value) = found.unwrap_or(&("{", "{"));
        filled += &escape(value);
        rest = &rest[at + name.len()..];
    }
    filled + rest
}
