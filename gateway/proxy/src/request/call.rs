//! Renders the gateway's own calls, escaping each value for the place where it lands.

use std::collections::BTreeMap;

use bytes::Bytes;
use config::template::{Part, Placeholder, Source, Template};
use config::{Call, CallBody, Charset, Document, FieldName};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Uri};
use percent_encoding::{CONTROLS, percent_encode};
use serde_json::Value;

use super::blanks::{self, WithBlanks};
use super::media_type::{MediaType, is_markup};
use super::values::{required, unreadable};
use super::{Found, Reading, Values};
use crate::charset;
use crate::escape::{RESERVED, put_as_it_is, put_in_json, put_in_markup, put_in_url, put_in_xml};
use crate::problem::Problem;

/// `charset` is the upstream's, for the URL and a form. A `{login...}` leaves a blank, which the upstream fills in.
pub fn render_call(
    call: &Call,
    values: &impl Values,
    charset: Option<Charset>,
) -> Result<http::Request<Bytes>, Problem> {
    let values = WithBlanks::new(values);
    let (headers, body) = render_message(call.headers, call.bodies.first(), &values, charset)?;
    let mut request = http::Request::new(body);
    *request.method_mut() = call.method.clone();
    *request.uri_mut() = render_target(call.path, &values, charset)?;
    *request.headers_mut() = headers;
    let mut read = call.templates().into_iter().flat_map(Template::placeholders);
    if read.any(|value| matches!(value.source, Source::Login(_))) {
        request.headers_mut().insert(blanks::MARK, values.mark);
    }
    Ok(request)
}

pub fn render_target(
    path: &Template,
    values: &impl Values,
    charset: Option<Charset>,
) -> Result<Uri, Problem> {
    as_target(&render_url(path, values, charset)?)
}

/// Each value is percent-encoded, and the template's own text stays as it is.
pub(super) fn render_url(
    url: &Template,
    values: &impl Values,
    charset: Option<Charset>,
) -> Result<Vec<u8>, Problem> {
    // Servers resolve `..` even when it is encoded, so as a segment it can't be sent at all.
    Encoded(values, charset).render(url, Reading::as_bytes, |out, value| {
        let climbs =
            value.split(|b| b"/\\".contains(b)).any(|piece| piece == b"." || piece == b"..");
        (!climbs || out.contains(&b'?')).then(|| put_in_url(out, value))?
    })
}

pub(super) fn as_target(target: &[u8]) -> Result<Uri, Problem> {
    let target =
        percent_encode(target, const { &CONTROLS.add(b' ').add(b'"').add(b'#') }).to_string();
    target.parse().map_err(|why| Problem::bad_request(format!("The path: {why}.")))
}

/// The headers, with a `Content-Type` for the body unless they have one, and the body.
pub fn render_message(
    templates: &BTreeMap<FieldName, Template>,
    body: Option<&CallBody>,
    values: &impl Values,
    charset: Option<Charset>,
) -> Result<(HeaderMap, Bytes), Problem> {
    let mut headers = HeaderMap::new();
    for (name, template) in templates {
        headers.insert(&name.0, values.header(template)?);
    }
    let (media_type, body) = match body {
        None => return Ok((headers, Bytes::new())),
        Some(CallBody::Json(document)) => {
            ("application/json".into(), json(document, values)?.to_string().into_bytes())
        }
        Some(CallBody::Form(fields)) => {
            ("application/x-www-form-urlencoded".into(), form(fields, values, charset)?)
        }
        Some(CallBody::Xml(template)) => {
            let text = values.render(template, Reading::as_text, put_in_xml)?;
            charset::encode_xml(&headers, text.trim_ascii_start())
        }
        Some(CallBody::Text(template)) => {
            ("text/plain".into(), text(template, &headers, values, charset)?)
        }
    };
    if let Ok(media_type) = HeaderValue::try_from(media_type) {
        headers.entry(CONTENT_TYPE).or_insert(media_type);
    }
    Ok((headers, body.into()))
}

fn text(
    template: &Template,
    headers: &HeaderMap,
    values: &impl Values,
    charset: Option<Charset>,
) -> Result<Vec<u8>, Problem> {
    match MediaType::of(headers) {
        MediaType::Json => values.render(template, Reading::as_text, put_in_json),
        MediaType::Form => Encoded(values, charset).render(template, Reading::as_bytes, put_in_url),
        _ if is_markup(headers) => values.render(template, Reading::as_text, put_in_markup),
        _ => values.render(template, Reading::as_bytes, put_as_it_is),
    }
}

/// The config's own text is in the backend's character set too, as a browser would send it.
fn form(
    fields: &BTreeMap<String, Template>,
    values: &impl Values,
    charset: Option<Charset>,
) -> Result<Vec<u8>, Problem> {
    let values = Encoded(values, charset);
    let bytes = |part: &Part| match part {
        Part::Text(text) => Ok(charset::encode(text, charset).into_owned()),
        Part::Value(it) => required(values.value(it, Reading::as_bytes(it)), it).map(Vec::from),
    };
    let pair = |(name, template): (&String, &Template)| {
        let value = template.parts.iter().map(bytes).collect::<Result<Vec<_>, _>>()?.concat();
        let name = charset::encode(name, charset);
        Ok(format!("{}={}", percent_encode(&name, RESERVED), percent_encode(&value, RESERVED)))
    };
    Ok(fields.iter().map(pair).collect::<Result<Vec<_>, Problem>>()?.join("&").into_bytes())
}

fn json(document: &Document, values: &impl Values) -> Result<Value, Problem> {
    Ok(match document {
        Document::Literal(value) => value.clone(),
        Document::Text(template) => String::from_utf8(values.text(template)?)
            .map_err(|_| Problem::bad_request("A value for a JSON body is not UTF-8."))?
            .into(),
        Document::Array(items) => {
            items.iter().map(|item| json(item, values)).collect::<Result<_, _>>()?
        }
        Document::Object(members) => members
            .iter()
            .map(|(name, member)| Ok((name, json(member, values)?)))
            .collect::<Result<_, Problem>>()?,
    })
}

/// Text in a character set of the backend's. A form's value is in that already.
struct Encoded<'a, V>(&'a V, Option<Charset>);

impl<V: Values> Values for Encoded<'_, V> {
    fn source(&self, placeholder: &Placeholder, reading: Reading) -> Found<'_> {
        let value = self.0.value(placeholder, reading)?;
        let text = value.as_deref().and_then(|value| str::from_utf8(value).ok());
        let Some((text, charset)) = text.zip(self.1).filter(|_| reading == Reading::Text) else {
            return Ok(value);
        };
        match charset.encode(text) {
            (bytes, _, false) => Ok(Some(bytes.into_owned().into())),
            _ => Err(unreadable(placeholder, "the upstream's `charset` can't spell it")),
        }
    }
}
