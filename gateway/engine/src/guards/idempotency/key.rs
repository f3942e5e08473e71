//! A request's key, from any of its three sources, and the fingerprint that goes with it.

use config::template::{Placeholder, Source};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use proxy::problem::Problem;
use proxy::request::headers::IDEMPOTENCY_KEY;
use proxy::request::{Caller, Digest, Hasher, Reading, Request, Values, unless_missing};
use store::Key;

use super::Idempotency;
use crate::guards::tokens::Tokens;

const MAX_KEY: usize = 255;

/// The key that a request came with.
pub(in crate::guards) struct Given {
    pub key: Key,
    /// Its text for operators.
    pub label: String,
    pub is_form_token: bool,
}

impl Idempotency {
    pub(in crate::guards) fn key(&self, request: &Request) -> Result<Option<Given>, Problem> {
        let template = self.config.key.as_ref();
        let text = match (template, self.config.required) {
            (Some(template), true) => Some(request.identity(template)?),
            (Some(template), false) => unless_missing(request.identity(template))?,
            (None, true) => Some(from_header(&request.head.headers)?.ok_or(Problem::KeyRequired)?),
            (None, false) => from_header(&request.head.headers)?,
        };
        let Some(text) = text else { return Ok(None) };
        let is_form_token = self.tokens.is_some() && Tokens::is_from_form(&text);
        let caller = if self.config.per_caller && !is_form_token {
            request.identity.required()?
        } else {
            None
        };
        let mut hasher = Hasher::default();
        hasher.part(self.group.0).part(caller.map_or(&[][..], |caller| &caller.id));
        for header in &self.vary {
            if let Some(value) = request.key_part(header)? {
                hasher.part(&header.name).part(value);
            }
        }
        let key = match (&self.tokens, template) {
            (Some(tokens), _) => tokens.key(caller, &text),
            (None, Some(template)) => self.group.key(&request.key(template, &mut hasher)?),
            (None, None) => self.group.key(&hasher.part(&text).finish()),
        };
        let label = match template.is_some_and(|t| request.vars().reads_credential(t)) {
            true => Caller::mask(&text),
            false => String::from_utf8_lossy(&text[..text.len().min(MAX_KEY)]).into_owned(),
        };
        Ok(Some(Given { key, label, is_form_token }))
    }

    /// Backends keep it, so it may never change. The caller is in it even where keys are shared.
    pub(super) fn marker(&self, request: &Request) -> Option<[u8; 16]> {
        let key = self.key(request).ok()??.key;
        let caller = request.identity.known().map_or(&[][..], |caller| &caller.id);
        Hasher::default().part("marker").part(key.0).part(caller).finish().first_chunk().copied()
    }

    pub(super) fn fingerprint(
        &self,
        request: &Request,
        reading: Reading,
    ) -> Result<Digest, Problem> {
        let fingerprint = request.fingerprint(reading)?;
        let caller = request.identity.known();
        if self.config.per_caller && caller.is_some() && self.tokens.is_none() {
            return Ok(fingerprint);
        }
        let mut hasher = Hasher::default();
        hasher.part(fingerprint);
        if self.tokens.is_some() {
            hasher.part(&self.route);
        }
        // Where callers share keys, this keeps one from getting another's response.
        match caller {
            Some(caller) => hasher.part(caller.id),
            None => {
                (request.head.headers.get_all(AUTHORIZATION).iter()).fold(&mut hasher, Hasher::part)
            }
        };
        Ok(hasher.finish())
    }
}

/// The headers of `vary` as values. Their names go into stored keys.
pub(super) fn varying(config: &config::Idempotency) -> Vec<Placeholder> {
    let value = |name: &config::FieldName| Placeholder {
        name: format!("{{header.{}}}", name.0),
        source: Source::Header(name.0.clone()),
    };
    config.varying().into_iter().map(value).collect()
}

fn from_header(headers: &HeaderMap) -> Result<Option<Vec<u8>>, Problem> {
    let mut keys = headers.get_all(IDEMPOTENCY_KEY).iter().map(|line| unquote(line.as_bytes()));
    let Some(key) = keys.next() else { return Ok(None) };
    let is_sound = |key: &Vec<u8>| {
        (1..=MAX_KEY).contains(&key.len()) && key.iter().all(|byte| (b' '..=b'~').contains(byte))
    };
    let agree = keys.all(|other| other == key);
    key.filter(|key| agree && is_sound(key)).map(Some).ok_or(Problem::KeyInvalid)
}

/// The text of a structured-field string (RFC 9651), or bare text as it is.
fn unquote(value: &[u8]) -> Option<Vec<u8>> {
    let value = value.trim_ascii();
    let Some(quoted) = value.strip_prefix(b"\"") else { return Some(value.into()) };
    let mut bytes = quoted.strip_suffix(b"\"")?.iter().copied();
    let mut text = Vec::new();
    while let Some(byte) = bytes.next() {
        text.push(match byte {
            b'"' => return None,
            b'\\' => bytes.next().filter(|escaped| b"\"\\".contains(escaped))?,
            byte => byte,
        });
    }
    Some(text)
}
