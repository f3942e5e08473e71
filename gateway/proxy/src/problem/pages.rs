//! `errors`: a site's own status, headers and body for refusals.

use std::collections::HashMap;

use bytes::Bytes;
use config::ErrorPage;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Response, StatusCode};

use super::Problem;
use crate::charset::encode_xml;
use crate::escape::{Put, is_xml_character, put_in_json, put_in_markup, put_in_url, put_in_xml};

/// By route, with "" for the global ones, and by code.
#[derive(Default)]
pub struct Pages(HashMap<String, HashMap<String, Page>>);

struct Page {
    config: ErrorPage,
    html: Option<String>,
}

impl Pages {
    /// Adds the page for `code`, or for "default". `html` is the content of its file.
    pub fn add(&mut self, route: Option<&str>, code: &str, page: &ErrorPage, html: Option<String>) {
        let pages = self.0.entry(route.unwrap_or_default().into()).or_default();
        pages.insert(code.into(), Page { config: page.clone(), html });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first of these applies, whole: the route's page for the code, its default, the global
    /// page for the code, the global default.
    pub fn render(
        &self,
        problem: &Problem,
        route: Option<&str>,
        id: &str,
        is_browser: bool,
    ) -> Response<Bytes> {
        let mut response = problem.response(id);
        let has_own_body = matches!(problem, Problem::Denied(denial) if denial.own.is_some());
        let mut tables = route.into_iter().chain([""]).filter_map(|name| self.0.get(name));
        let page = tables.find_map(|pages| pages.get(problem.code()).or(pages.get("default")));
        let Some(page) = page.filter(|_| !has_own_body) else { return response };
        let status = response.status();
        let detail = problem.to_string().replace(|c| !is_xml_character(c), "\u{fffd}");
        let values = [
            ("{code}", problem.code()),
            ("{detail}", &detail),
            ("{status}", status.as_str()),
            ("{request_id}", id),
        ];
        let headers = page.headers(&values);
        if let Some((media_type, body)) = page.body(&values, &headers, is_browser)
            && let Ok(media_type) = HeaderValue::try_from(media_type)
        {
            response.headers_mut().insert(CONTENT_TYPE, media_type);
            *response.body_mut() = body.into();
        }
        response.headers_mut().extend(headers);
        let own_status = page.config.status.and_then(|status| StatusCode::from_u16(status).ok());
        *response.status_mut() = own_status.unwrap_or(status);
        response
    }
}

impl Page {
    fn headers(&self, values: &[(&str, &str)]) -> HeaderMap {
        let filled = self.config.headers.iter().filter_map(|(name, value)| {
            let value = fill(&String::from_utf8_lossy(value.as_bytes()), values, put_in_url);
            Some((name.0.clone(), value.try_into().ok()?))
        });
        filled.collect()
    }

    /// With its media type.
    fn body(
        &self,
        values: &[(&str, &str)],
        headers: &HeaderMap,
        is_browser: bool,
    ) -> Option<(String, Vec<u8>)> {
        Some(match (&self.html, &self.config.json, &self.config.xml) {
            (Some(html), ..) if is_browser => {
                ("text/html; charset=utf-8".into(), fill(html, values, put_in_markup))
            }
            (_, Some(json), _) => {
                ("application/json".into(), fill(&json.to_string(), values, put_in_json))
            }
            (.., Some(xml)) => encode_xml(headers, &fill(xml.trim_start(), values, put_in_xml)),
            _ => return None,
        })
    }
}

/// One pass, so that a value can't bring in a placeholder. Other braces (CSS, JSON) stay.
fn fill(mut rest: &str, values: &[(&str, &str)], put: Put) -> Vec<u8> {
    let mut filled = Vec::new();
    while let Some(at) = rest.find('{') {
        let found = values.iter().find(|(name, _)| rest[at..].starts_with(name));
        let (literal, after) = rest.split_at(if found.is_some() { at } else { at + 1 });
        filled.extend_from_slice(literal.as_bytes());
        rest = after;
        if let Some((name, value)) = found {
            put(&mut filled, value.as_bytes());
            rest = &rest[name.len()..];
        }
    }
    filled.extend_from_slice(rest.as_bytes());
    filled
}
