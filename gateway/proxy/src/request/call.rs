//! Renders the gateway's own calls, escaping each value for the place where it lands.

use std::collections::BTreeMap;

use bytes::Bytes;
use config::template::Template;
use config::{Call, CallBody, Document, FieldName};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use percent_encoding::{CONTROLS, percent_encode};
use serde_json::Value;

use super::media_type::MediaType;
use super::values::put_as_it_is;
use super::{Reading, Values};
use crate::charset;
use crate::escape::{RESERVED, put_in_json, put_in_markup, put_in_url, put_in_xml};
use crate::problem::Problem;

pub fn render_call(call: &Call, values: &impl Values) -> Result<http::Request<Bytes>, Problem> {
    // Servers resolve `..` even when it is encoded, so as a segment it can't be sent at all.
    let target = values.render(call.path, Reading::as_bytes, |out, value| {
        let climbs =
            value.split(|b| b"/\\".contains(b)).any(|piece| piece == b"." || piece == b"..");
        (!climbs || out.contains(&b'?')).then(|| put_in_url(out, value))?
    })?;
    let target =
        percent_encode(&target, const { &CONTROLS.add(b' ').add(b'"').add(b'#') }).to_string();
    let (headers, body) = render_message(call.headers, call.bodies.first(), values)?;
    let mut request = http::Request::new(body);
    *request.headers_mut() = headers;
    *request.method_mut() = call.method.clone();
    *request.uri_mut() =
        target.parse().map_err(|e| Problem::bad_request(format!("The path: {e}.")))?;
    Ok(request)
}

/// The headers, with a `Content-Type` for the body unless they have one, and the body.
pub fn render_message(
    templates: &BTreeMap<FieldName, Template>,
    body: Option<&CallBody>,
    values: &impl Values,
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
            ("application/x-www-form-urlencoded".into(), form(fields, values)?)
        }
        Some(CallBody::Xml(template)) => {
            let text = values.render(template, Reading::as_text, put_in_xml)?;
            charset::encode_xml(&headers, text.trim_ascii_start())
        }
        Some(CallBody::Text(template)) => ("text/plain".into(), text(template, &headers, values)?),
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
) -> Result<Vec<u8>, Problem> {
    let label = headers.get(CONTENT_TYPE).and_then(|label| label.to_str().ok());
    match MediaType::of(headers) {
        MediaType::Json => values.render(template, Reading::as_text, put_in_json),
        MediaType::Form => values.render(template, Reading::as_bytes, put_in_url),
        _ if label.is_some_and(|label| label.contains("xml") || label.contains("html")) => {
            values.render(template, Reading::as_text, put_in_markup)
        }
        _ => values.render(template, Reading::as_bytes, put_as_it_is),
    }
}

fn form(fields: &BTreeMap<String, Template>, values: &impl Values) -> Result<Vec<u8>, Problem> {
    let pair = |(name, template): (&String, _)| {
        let value = values.render(template, Reading::as_bytes, put_as_it_is)?;
        let name = percent_encode(name.as_bytes(), RESERVED);
        Ok(format!("{name}={}", percent_encode(&value, RESERVED)))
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
