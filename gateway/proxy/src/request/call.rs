//! Renders the gateway's own calls, escaping each value for the place where it lands.

use bytes::Bytes;
use config::{Call, CallBody, Document};
use http::HeaderValue;
use http::header::CONTENT_TYPE;
use percent_encoding::{CONTROLS, percent_encode};
use serde_json::Value;

use super::Values;
use super::content::MediaType;
use super::path::RESERVED;
use crate::problem::{Problem, escape_markup};

pub fn render_call(call: &Call, values: &impl Values) -> Result<http::Request<Bytes>, Problem> {
    // Servers resolve `..` even when it is encoded, so as a segment it can't be sent at all.
    let target = values.render(call.path, |out, value| {
        let climbs =
            value.split(|b| b"/\\".contains(b)).any(|piece| piece == b"." || piece == b"..");
        (!climbs || out.contains(&b'?')).then(|| put_in_url(out, value))?
    })?;
    let target =
        percent_encode(&target, const { &CONTROLS.add(b' ').add(b'"').add(b'#') }).to_string();
    let mut request = http::Request::new(Bytes::new());
    *request.method_mut() = call.method.clone();
    *request.uri_mut() =
        target.parse().map_err(|e| Problem::bad_request(format!("The path: {e}.")))?;
    for (name, template) in call.headers {
        request.headers_mut().insert(&name.0, values.header(template)?);
    }
    let Some(body) = call.bodies.first() else { return Ok(request) };
    let default_type = match body {
        CallBody::Json(_) => "application/json",
        CallBody::Form(_) => "application/x-www-form-urlencoded",
        CallBody::Text(_) => "text/plain",
    };
    let media_type = request.headers_mut().entry(CONTENT_TYPE);
    let media_type = media_type.or_insert(HeaderValue::from_static(default_type));
    let is_markup = media_type.to_str().is_ok_and(|t| t.contains("xml") || t.contains("html"));
    let body = match body {
        CallBody::Json(document) => json(document, values)?.to_string().into_bytes(),
        CallBody::Form(fields) => {
            let pair = |(name, template): (&String, _)| {
                let value = values.text(template)?;
                let name = percent_encode(name.as_bytes(), RESERVED);
                Ok(format!("{name}={}", percent_encode(&value, RESERVED)))
            };
            fields.iter().map(pair).collect::<Result<Vec<_>, Problem>>()?.join("&").into_bytes()
        }
        CallBody::Text(template) => match MediaType::of(request.headers()) {
            MediaType::Json => values.render(template, put_in_json)?,
            MediaType::Form => values.render(template, put_in_url)?,
            _ if is_markup => values.render(template, put_in_markup)?,
            _ => values.text(template)?,
        },
    };
    *request.body_mut() = body.into();
    Ok(request)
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

fn put_in_url(out: &mut Vec<u8>, value: &[u8]) -> Option<()> {
    out.extend(percent_encode(value, RESERVED).flat_map(str::bytes));
    Some(())
}

fn put_in_markup(out: &mut Vec<u8>, value: &[u8]) -> Option<()> {
    out.extend(escape_markup(str::from_utf8(value).ok()?).bytes());
    Some(())
}

/// Inside quotes a value is escaped. Outside them a number or boolean stands bare, and anything
/// else becomes a string.
fn put_in_json(out: &mut Vec<u8>, value: &[u8]) -> Option<()> {
    let (in_string, _) = out.iter().fold((false, false), |(inside, escaped), byte| {
        (inside ^ (*byte == b'"' && !escaped), *byte == b'\\' && !escaped)
    });
    let quoted = Value::from(str::from_utf8(value).ok()?).to_string();
    out.extend_from_slice(match serde_json::from_slice(value) {
        _ if in_string => &quoted.as_bytes()[1..quoted.len() - 1],
        Ok(Value::Number(_) | Value::Bool(_)) => value,
        _ => quoted.as_bytes(),
    });
    Some(())
}
