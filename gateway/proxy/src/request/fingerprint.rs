//! What makes two requests the same request. Digests are stored, so none of this may change.

#[cfg(test)]
mod tests;

use config::template::Part;

use super::document::Tree;
use super::json::Json;
use super::media_type::MediaType;
use super::{Digest, Hasher, Reading, Request, Values, fields};
use crate::problem::Problem;

impl Request {
    /// A digest of the method, the canonical path, and either the query and body or the values of
    /// the route's `fingerprint`. As `Compared` it is the same for more spellings of one request.
    pub fn fingerprint(&self, reading: Reading) -> Result<Digest, Problem> {
        let mut hasher = Hasher(Vec::with_capacity(256 + self.content.bytes().len()));
        hasher.part(self.head.method.as_str()).part(self.path.trim_end_matches('/'));
        hasher.part(self.method_overrides().collect::<Vec<_>>().join(&b","[..]));
        let Some(templates) = self.dialect.as_ref().and_then(|it| it.fingerprint.as_ref()) else {
            hasher.fields(&fields::collect(self.query())?);
            if reading != Reading::Compared || !self.hash_document(&mut hasher)? {
                self.hash_as_written(&mut hasher)?;
            }
            return Ok(hasher.finish());
        };
        for part in templates.iter().flat_map(|template| &template.parts) {
            if let Part::Value(it) = part {
                // An empty body lacks every value, which is no doubt here.
                let value = self.value(it, reading).or_else(|_| self.value(it, Reading::Identity));
                hasher.part(value?.unwrap_or_default());
            }
        }
        Ok(hasher.finish())
    }

    /// The methods that headers ask the backend to use in place of the request's own.
    pub fn method_overrides(&self) -> impl Iterator<Item = &[u8]> {
        let overrides = self.head.headers.iter().filter(|(name, _)| {
            matches!(
                name.as_str(),
                "x-http-method-override" | "x-http-method" | "x-method-override"
            )
        });
        overrides.map(|(_, method)| method.as_bytes())
    }

    /// The same by a `_method` field, in the query or in a body that has been read.
    pub fn method_fields(&self) -> Result<Vec<Vec<u8>>, Problem> {
        const NAME: &str = "_method";
        let mut methods: Vec<Vec<u8>> = fields::named(self.query(), NAME).map(Vec::from).collect();
        let (headers, body) = (&self.head.headers, self.content.bytes());
        if body.is_empty() {
            return Ok(methods);
        }
        match MediaType::of(headers) {
            MediaType::Multipart => {
                let named = self
                    .content
                    .form(headers)?
                    .iter()
                    .filter(|(name, _)| fields::is_named(name, NAME));
                methods.extend(named.map(|(_, method)| method.clone()));
            }
            MediaType::Json => {
                let json = self.content.if_json(headers)?.into_iter();
                let named = json.flat_map(|json| json.values(&[NAME.into()], Reading::Text));
                methods.extend(named.map(Vec::from));
            }
            // Some backends read a body with no type as a form.
            MediaType::Form | MediaType::Other => {
                methods.extend(fields::named(body, NAME).map(Vec::from))
            }
        }
        Ok(methods)
    }

    /// Says whether the body is JSON or XML. Either often comes labelled as something else.
    fn hash_document(&self, hasher: &mut Hasher) -> Result<bool, Problem> {
        if let Some(json) = self.content.if_json(&self.head.headers)? {
            json.write_canonical(Reading::Compared, &mut hasher.part("json").0);
        } else if let Some(xml) = self.content.if_xml(&self.head.headers)? {
            xml.write_canonical(&mut hasher.part("xml").0);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Only JSON in UTF-8 and forms go by value here, and numbers by their text.
    fn hash_as_written(&self, hasher: &mut Hasher) -> Result<(), Problem> {
        let (headers, body) = (&self.head.headers, self.content.bytes());
        let media_type = MediaType::of(headers);
        let looks_like_json = matches!(body.trim_ascii_start().first(), Some(b'{' | b'[' | 0xEF));
        let must_be_json = media_type == MediaType::Json && str::from_utf8(body).is_ok();
        let strict = (looks_like_json || must_be_json).then(|| Json::strict(body).ok()).flatten();
        if body.is_empty() {
            hasher.part("bytes").part(body);
        } else if let Some(json) = strict {
            json.write_canonical(Reading::Identity, &mut hasher.part("json").0);
        } else if must_be_json {
            let json = &self.content.json(headers)?.labelled;
            json.write_canonical(Reading::Identity, &mut hasher.part("json").0);
        } else if matches!(media_type, MediaType::Form | MediaType::Multipart) {
            // By field, since a browser picks a new multipart boundary for every submit.
            hasher.part("form").fields(self.content.form(headers)?);
        } else {
            hasher.part("bytes").part(body);
        }
        Ok(())
    }
}

impl Hasher {
    /// Fields in any order are the same fields; a repeated name keeps the order of its values.
    fn fields(&mut self, fields: &fields::Fields) {
        let mut sorted: Vec<_> = fields.iter().collect();
        sorted.sort_by_key(|(name, _)| name);
        self.part((sorted.len() as u64).to_be_bytes());
        for (name, value) in sorted {
            self.part(name).part(value);
        }
    }
}
