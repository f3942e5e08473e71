//! A request's body: reading it within the limits, and parsing it at most once.

use std::sync::OnceLock;

use bytes::Bytes;
use config::Charset;
use encoding_rs::Encoding;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use hyper::body::Body as _;
use room::memory::Share;

use super::coding::{self, CodingError};
use super::document::{Document, Tree};
use super::fields::{self, Fields};
use super::json::Json;
use super::media_type::MediaType;
use super::xml::Xml;
use super::{Body, BodyError};
use crate::charset::Labels;
use crate::problem::Problem;

pub struct Content {
    body: Body,
    /// The head had a length or was chunked, so even an empty body is forwarded with a length.
    pub is_declared: bool,
    /// For a request that declares none.
    pub(super) charset: Option<Charset>,
    /// The backend decodes a compressed body.
    may_be_compressed: bool,
    /// A compressed body, once `decode` has decoded it.
    plain: Option<Bytes>,
    parsed: OnceLock<Box<Parsed>>,
    share: Share,
    /// How much of the body itself `share` has been charged for.
    charged: usize,
}

#[derive(Default)]
struct Parsed {
    json: OnceLock<Result<Document<Json>, Unfit>>,
    xml: OnceLock<Result<Document<Xml>, Unfit>>,
    form: OnceLock<Result<Fields, Problem>>,
}

/// Why a body gives no document.
#[derive(Clone)]
enum Unfit {
    /// It is of another kind.
    Invalid(Problem),
    /// It may be of this kind, and yet can't be read.
    Refused(Problem),
}

const AMBIGUOUS: &str = "The body has another structure as UTF-8 than in its declared character \
    set. Send it as UTF-8.";
const MISLABELLED: &str = "The body's byte order mark, Content-Type and XML declaration name \
    different character sets. Declare one.";

impl Content {
    pub(super) fn new(body: Body) -> Self {
        let (is_declared, charset, may_be_compressed, plain, parsed, charged) = Default::default();
        let share = Share::default();
        Self { body, is_declared, charset, may_be_compressed, plain, parsed, share, charged }
    }

    /// Says how the backend reads bodies. What was read in another way is forgotten.
    pub(super) fn read_as(&mut self, charset: Option<Charset>, may_be_compressed: bool) {
        if (self.charset, self.may_be_compressed) != (charset, may_be_compressed) {
            (self.charset, self.may_be_compressed) = (charset, may_be_compressed);
            (self.plain, self.parsed) = Default::default();
        }
    }

    /// Reads the whole body, or refuses it.
    pub async fn read(&mut self, limit: usize) -> Result<(), Problem> {
        let is_over = |body: &Body| body.size_hint().lower() > limit as u64;
        // A declared length is refused before the client is told to continue.
        if !is_over(&self.body) {
            self.read_past(limit).await?;
        }
        if is_over(&self.body) { Err(Problem::BodyTooLarge(limit)) } else { Ok(()) }
    }

    /// Reads until the body ends or more than `length` bytes are in hand.
    async fn read_past(&mut self, length: usize) -> Result<(), Problem> {
        let Self { body, charged, share, .. } = self;
        let mut charge = |in_hand: usize| {
            charge(share, in_hand.saturating_sub(*charged))?;
            *charged = in_hand.max(*charged);
            Ok(())
        };
        let mut room = Ok(());
        body.fill(|in_hand| {
            room = charge(in_hand);
            room.is_ok() && in_hand <= length
        })
        .await?;
        room.and_then(|()| charge(body.whole().map_or(0, Bytes::len)))
    }

    /// As `read`, for a body that is only passed on. One that has come with its head lies in the
    /// connection's buffer either way, and so takes no more room.
    pub async fn gather(&mut self) -> Result<(), Problem> {
        if self.has_arrived() {
            self.body.count_as_read();
            return Ok(());
        }
        self.read(usize::MAX).await
    }

    /// Whether reading it would wait for nothing.
    pub fn has_arrived(&self) -> bool {
        !self.body.is_stream()
    }

    pub fn length(&self) -> Option<u64> {
        self.body.size_hint().exact()
    }

    /// The body that `read` has read, after `decode` with no coding.
    pub fn bytes(&self) -> &[u8] {
        self.plain.as_ref().or(self.body.whole()).map_or(&[], |bytes| bytes)
    }

    /// The same bytes, to keep.
    pub fn decoded(&self) -> Bytes {
        self.plain.as_ref().or(self.body.whole()).cloned().unwrap_or_default()
    }

    pub fn is_read(&self) -> bool {
        self.body.whole().is_some()
    }

    /// The body that `read` has read, as it was sent.
    pub fn raw(&self) -> &[u8] {
        self.body.whole().map_or(&[], |bytes| bytes)
    }

    /// The same bytes, with nothing parsed of them yet.
    pub(super) fn copy(&self) -> Self {
        let body = self.body.whole().cloned().unwrap_or_default().into();
        let Self { charset, may_be_compressed, .. } = *self;
        Self { charset, may_be_compressed, plain: self.plain.clone(), ..Self::new(body) }
    }

    pub fn replace(&mut self, body: Bytes) {
        (self.body, self.plain, self.parsed) = (body.into(), None, OnceLock::new());
    }

    /// Takes the body, to forward it.
    pub fn take(&mut self) -> Body {
        std::mem::take(&mut self.body)
    }

    /// The same, but a body that is whole stays here too.
    pub fn share(&mut self) -> Body {
        self.body.whole().cloned().map_or_else(|| self.take(), Body::from)
    }

    /// Makes a body that has been read fit for checks, which must see what the backend will.
    pub fn decode(&mut self, headers: &HeaderMap, limit: usize) -> Result<(), Problem> {
        let Some(body) = self.body.whole().filter(|_| self.is_still_compressed(headers)) else {
            return Ok(());
        };
        if !self.may_be_compressed {
            return self.require_readable(headers);
        }
        let plain = coding::decode(headers, body, limit).map_err(|why| match why {
            CodingError::TooLarge => Problem::BodyTooLarge(limit),
            why => Problem::bad_request(format!("The body {why}.")),
        })?;
        charge(&self.share, plain.len())?;
        (self.plain, self.parsed) = (Some(plain), OnceLock::new());
        Ok(())
    }

    /// Refuses a body that a plugin, which reads UTF-8, may take for something else than the
    /// backend does.
    pub fn require_unambiguous(&self, headers: &HeaderMap) -> Result<(), Problem> {
        if self.bytes().is_ascii() {
            return Ok(());
        }
        if self.charset(headers)? != encoding_rs::UTF_8 {
            self.if_json(headers)?;
            self.if_xml(headers)?;
        }
        Ok(())
    }

    pub(super) fn charset(&self, headers: &HeaderMap) -> Result<&'static Encoding, Problem> {
        let labels = Labels::of(headers, self.bytes());
        let agreed = labels.agree(headers).then(|| labels.charset(self.charset));
        agreed.ok_or(Problem::bad_request(MISLABELLED))
    }

    /// The body as JSON, whatever its `Content-Type`: many backends don't look at that either.
    pub(super) fn json(&self, headers: &HeaderMap) -> Result<&Document<Json>, Problem> {
        self.document(&self.parsed().json, headers).map_err(Unfit::problem)
    }

    pub(super) fn xml(&self, headers: &HeaderMap) -> Result<&Document<Xml>, Problem> {
        self.document(&self.parsed().xml, headers).map_err(Unfit::problem)
    }

    /// `None` if the body is no JSON object or array.
    pub(super) fn if_json(&self, headers: &HeaderMap) -> Result<Option<&Json>, Problem> {
        self.if_it_is(b"{[", &self.parsed().json, headers)
    }

    pub(super) fn if_xml(&self, headers: &HeaderMap) -> Result<Option<&Xml>, Problem> {
        self.if_it_is(b"<", &self.parsed().xml, headers)
    }

    /// The fields of a form, URL-encoded or multipart; none for any other body.
    pub(super) fn form(&self, headers: &HeaderMap) -> Result<&Fields, Problem> {
        const UNREAD: &Fields = &Fields::new();
        if self.body.whole().is_none() {
            return Ok(UNREAD);
        }
        let parse = || match MediaType::of(headers) {
            MediaType::Form => fields::collect(self.bytes()),
            MediaType::Multipart => fields::multipart(
                headers[CONTENT_TYPE].to_str().unwrap_or_default(),
                self.decoded(),
            ),
            MediaType::Json | MediaType::Other => Ok(Fields::new()),
        };
        let charged = |fields: Fields| charge(&self.share, fields::size(&fields)).map(|()| fields);
        self.parsed().form.get_or_init(|| parse().and_then(charged)).as_ref().map_err(Clone::clone)
    }

    pub(super) fn require_readable(&self, headers: &HeaderMap) -> Result<(), Problem> {
        self.require_whole()?;
        if self.is_still_compressed(headers) {
            return Err(Problem::bad_request("This route checks the body: send it uncompressed."));
        }
        Ok(())
    }

    fn require_whole(&self) -> Result<(), Problem> {
        let too_large = || Problem::bad_request("The body is too large to be read here.");
        self.body.whole().map(drop).ok_or_else(too_large)
    }

    fn is_still_compressed(&self, headers: &HeaderMap) -> bool {
        self.plain.is_none() && !self.bytes().is_empty() && coding::is_compressed(headers)
    }

    fn parsed(&self) -> &Parsed {
        self.parsed.get_or_init(Box::default)
    }

    fn if_it_is<'a, T: Tree>(
        &'a self,
        openers: &[u8],
        cell: &'a OnceLock<Result<Document<T>, Unfit>>,
        headers: &HeaderMap,
    ) -> Result<Option<&'a T>, Problem> {
        // Or the start of a byte order mark, or of UTF-16.
        let may_open = |byte: &u8| openers.contains(byte) || b"\xEF\xFE\xFF\0".contains(byte);
        if !self.bytes().trim_ascii_start().first().is_some_and(may_open) {
            return Ok(None);
        }
        match self.document(cell, headers) {
            Ok(document) => Ok(Some(&document.labelled)),
            Err(Unfit::Invalid(_)) => Ok(None),
            Err(Unfit::Refused(problem)) => Err(problem),
        }
    }

    fn document<'a, T: Tree>(
        &'a self,
        cell: &'a OnceLock<Result<Document<T>, Unfit>>,
        headers: &HeaderMap,
    ) -> Result<&'a Document<T>, Unfit> {
        self.require_whole().map_err(Unfit::Invalid)?;
        let invalid = |why: &str| {
            Unfit::Invalid(Problem::bad_request(format!(
                "The body is not valid {}: {why}.",
                T::NAME
            )))
        };
        let ambiguous = || Unfit::Refused(Problem::bad_request(AMBIGUOUS));
        let parse = || {
            let charset = self.charset(headers).map_err(Unfit::Invalid)?;
            match Document::parse(self.bytes(), charset) {
                Ok(document) if document.is_damaged => Err(invalid(&format!(
                    "it is not {}; declare its character set",
                    charset.name()
                ))),
                Ok(document) if document.is_ambiguous() => Err(ambiguous()),
                Ok(it) => charge(&self.share, it.size()).map(|()| it).map_err(Unfit::Refused),
                Err(unparsed) if unparsed.is_ambiguous => Err(ambiguous()),
                Err(unparsed) => Err(invalid(&unparsed.why)),
            }
        };
        cell.get_or_init(parse).as_ref().map_err(Clone::clone)
    }

    /// Whether a backend may take request parameters from the body.
    pub fn may_have_fields(headers: &HeaderMap) -> bool {
        MediaType::of(headers) != MediaType::Other || !headers.contains_key(CONTENT_TYPE)
    }

    pub fn is_form(headers: &HeaderMap) -> bool {
        matches!(MediaType::of(headers), MediaType::Form | MediaType::Multipart)
    }
}

fn charge(share: &Share, size: usize) -> Result<(), Problem> {
    let full = Problem::Overloaded("The gateway is holding as many bodies as it has room for.");
    if share.grow(size) { Ok(()) } else { Err(full) }
}

impl Unfit {
    fn problem(self) -> Problem {
        let (Self::Invalid(problem) | Self::Refused(problem)) = self;
        problem
    }
}

impl From<BodyError> for Problem {
    fn from(error: BodyError) -> Self {
        Self::from(&error)
    }
}

impl From<&BodyError> for Problem {
    fn from(error: &BodyError) -> Self {
        match error {
            BodyError::Stalled => Self::RequestTimeout,
            BodyError::Broken(_) | BodyError::Undecodable => {
                Self::bad_request("The body is incomplete. Send it again.")
            }
        }
    }
}
