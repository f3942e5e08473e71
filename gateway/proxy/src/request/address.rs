//! The other address that a `rewrite` or a `redirect` gives a request.

use std::borrow::Cow;

use config::template::{Part, Source, Template};
use config::{PathPattern, Segment};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Uri};
use percent_encoding::{CONTROLS, percent_encode};

use super::call::{as_target, render_url};
use super::document::Tree;
use super::media_type::MediaType;
use super::{Reading, Request, fields, path};
use crate::problem::Problem;

impl Request {
    /// For the backend. `route` is the path that the request has matched.
    pub fn rewritten(&self, to: &Template, route: &PathPattern) -> Result<Uri, Problem> {
        let own = self.render_address(to, route)?;
        for (name, value) in fields::pairs(query_of(&own)) {
            let name = String::from_utf8_lossy(&name);
            if self.in_body(&name)?.iter().any(|other| *other != value) {
                let advice = format!("The address sets `{name}`; leave it out of the body.");
                return Err(Problem::bad_request(advice));
            }
        }
        let masked = percent_encode(&self.with_query(own), const { &CONTROLS.add(b'<').add(b'>') })
            .to_string();
        as_target(masked.as_bytes())
    }

    /// For a `Location`.
    pub fn redirected(&self, to: &Template, route: &PathPattern) -> Result<HeaderValue, Problem> {
        let mut own = self.render_address(to, route)?;
        let fragment =
            own.split_off(own.iter().position(|byte| *byte == b'#').unwrap_or(own.len()));
        // To a browser, what follows two slashes is a host.
        let slashes = own.iter().take_while(|byte| **byte == b'/').count();
        own.drain(..slashes.saturating_sub(1));
        location(&[self.with_query(own), fragment].concat())
    }

    /// The same request over HTTPS.
    pub fn secured(&self, port: Option<u16>) -> Result<HeaderValue, Problem> {
        if self.host().is_empty() {
            return Err(Problem::bad_request("Send a Host header, or use HTTPS."));
        }
        let port = port.map(|port| format!(":{port}")).unwrap_or_default();
        let start = format!("https://{}{port}{}", self.host(), self.head.uri.path());
        let mark: &[u8] = if self.query().is_empty() { b"" } else { b"?" };
        location(&[start.as_bytes(), mark, self.query()].concat())
    }

    /// The values that a backend may take for this parameter from the body, and prefer to the query's.
    fn in_body(&self, name: &str) -> Result<Vec<Cow<'_, [u8]>>, Problem> {
        let (content, headers) = (&self.content, &self.head.headers);
        let form = content.form(headers)?.iter().map(|(name, value)| (name.into(), value.into()));
        let unlabelled = if headers.contains_key(CONTENT_TYPE) { &[] } else { content.bytes() };
        let all = form.chain(fields::pairs(unlabelled));
        let named =
            all.filter(|(other, _)| is_rival(other, name.as_bytes())).map(|(_, value)| value);
        let json = content.if_json(headers)?.filter(|_| MediaType::of(headers) == MediaType::Json);
        let members = json.into_iter().flat_map(|it| it.values(&[name.into()], Reading::Text));
        Ok(named.chain(members.filter(|value| !value.is_empty())).collect())
    }

    /// The path's `{*rest}` may be empty. Before the query, it keeps its slashes.
    fn render_address(&self, to: &Template, route: &PathPattern) -> Result<Vec<u8>, Problem> {
        let charset = self.dialect.as_ref().and_then(|dialect| dialect.charset);
        let Some((Segment::Rest(name), before)) = route.segments.split_last() else {
            return render_url(to, self, charset);
        };
        // Never in the client's own spelling, whose `..` or `;` would act on the text around it.
        let rest = path::encoded(path::tail(&self.path, before.len()));
        let mut to = to.clone();
        let (rest, source, mut is_in_path) = (&rest[1..], Source::Path(name.clone()), true);
        for part in &mut to.parts {
            match part {
                Part::Text(text) => is_in_path &= !text.contains(['?', '#']),
                Part::Value(it) if it.source == source && (is_in_path || rest.is_empty()) => {
                    *part = Part::Text(rest.into())
                }
                Part::Value(_) => {}
            }
        }
        render_url(&to, self, charset)
    }

    /// Adds the client's query, less the names that `own` sets. A final `?` drops all of it.
    fn with_query(&self, mut own: Vec<u8>) -> Vec<u8> {
        if own.pop_if(|last| *last == b'?').is_some() {
            return own;
        }
        let set = Vec::from_iter(fields::pairs(query_of(&own)).map(|(name, _)| name.into_owned()));
        // Old Perl and Python also split a query at `;`.
        let is_free = |pair: &&[u8]| {
            let mut parts = pair.split(|byte| *byte == b';').flat_map(fields::pairs);
            !pair.is_empty() && !parts.any(|(name, _)| set.iter().any(|it| is_rival(&name, it)))
        };
        let mut mark = if own.contains(&b'?') { b'&' } else { b'?' };
        for pair in self.query().split(|byte| *byte == b'&').filter(is_free) {
            own.push(std::mem::replace(&mut mark, b'&'));
            own.extend_from_slice(pair);
        }
        own
    }
}

fn query_of(url: &[u8]) -> &[u8] {
    url.splitn(2, |byte| *byte == b'?').nth(1).unwrap_or_default()
}

/// Whether some backend would take `found` for `name`: in any letter case, or as an array of it.
fn is_rival(found: &[u8], name: &[u8]) -> bool {
    let (found, name) =
        (found.to_ascii_lowercase(), String::from_utf8_lossy(name).to_ascii_lowercase());
    let stem = found.split(|byte| *byte == b'[').next().unwrap_or_default();
    fields::is_named(&found, &name) || fields::is_named(stem, &name)
}

fn location(url: &[u8]) -> Result<HeaderValue, Problem> {
    let url =
        percent_encode(url, const { &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\') });
    url.to_string().try_into().map_err(|_| Problem::bad_request("The URL can't be redirected."))
}
