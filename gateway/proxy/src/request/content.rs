//! A request's body: reading it within the limits, and parsing it at most once.

use std::sync::OnceLock;

use bytes::Bytes;
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use hyper::body::Body as _;

use super::budget::Share;
use super::fields::{self, Fields};
use super::json::Json;
use super::{Body, BodyError, headers};
use crate::problem::Problem;

pub struct Content {
    body: Body,
    /// The head had a length or was chunked, so even an empty body is forwarded with a length.
    pub is_declared: bool,
    json: OnceLock<Result<Json, Problem>>,
    form: OnceLock<Result<Fields, Problem>>,
    share: Share,
    /// How much of the body itself `share` has been charged for.
    charged: usize,
}

#[derive(PartialEq)]
pub(super) enum MediaType {
    Json,
    Form,
    Multipart,
    Other,
}

impl Content {
    pub(super) fn new(body: Body, max_buffered: usize) -> Self {
        let (json, form) = Default::default();
        Self { body, is_declared: false, json, form, share: Share::of(max_buffered), charged: 0 }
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
            share.charge(in_hand.saturating_sub(*charged))?;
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

    pub fn length(&self) -> Option<u64> {
        self.body.size_hint().exact()
    }

    /// The body that `read` has read.
    pub fn bytes(&self) -> &[u8] {
        self.body.whole().map_or(&[], |bytes| bytes)
    }

    pub fn replace(&mut self, body: Bytes) {
        (self.body, self.json, self.form) = (body.into(), OnceLock::new(), OnceLock::new());
    }

    /// Takes the body, to forward it.
    pub fn take(&mut self) -> Body {
        std::mem::take(&mut self.body)
    }

    /// The same, but a body that is whole stays here too.
    pub fn share(&mut self) -> Body {
        self.body.whole().cloned().map_or_else(|| self.take(), Body::from)
    }

    /// The body as JSON, whatever its `Content-Type`: many backends don't look at that either.
    pub(super) fn json(&self) -> Result<&Json, Problem> {
        self.require_whole()?;
        let parse = || {
            let invalid = |why| Problem::bad_request(format!("The body is not valid JSON: {why}."));
            let json = Json::parse(self.bytes()).map_err(invalid)?;
            self.share.charge(json.size()).map(|()| json)
        };
        self.json.get_or_init(parse).as_ref().map_err(Clone::clone)
    }

    /// `None` if the body is no JSON. A want of room says nothing of that, and is an error.
    pub(super) fn valid_json(&self) -> Result<Option<&Json>, Problem> {
        match self.json() {
            Err(Problem::BadRequest(_)) => Ok(None),
            json => json.map(Some),
        }
    }

    /// The fields of a form, URL-encoded or multipart; none for any other body.
    pub(super) fn form(&self, headers: &HeaderMap) -> Result<&Fields, Problem> {
        const UNREAD: &Fields = &Fields::new();
        if self.body.whole().is_none() {
            return Ok(UNREAD);
        }
        let parse = || match MediaType::of(headers) {
            MediaType::Form => fields::collect(self.bytes()),
            MediaType::Multipart => {
                let body = self.body.whole().cloned().unwrap_or_default();
                fields::multipart(headers[CONTENT_TYPE].to_str().unwrap_or_default(), body)
            }
            MediaType::Json | MediaType::Other => Ok(Fields::new()),
        };
        let charged = |fields: Fields| self.share.charge(fields::size(&fields)).map(|()| fields);
        self.form.get_or_init(|| parse().and_then(charged)).as_ref().map_err(Clone::clone)
    }

    /// Refuses a body that a check would see compressed, and the backend plain.
    pub fn require_plain(&self, headers: &HeaderMap) -> Result<(), Problem> {
        if is_compressed(headers) && !self.bytes().is_empty() {
            return Err(Problem::bad_request("This route checks the body: send it uncompressed."));
        }
        Ok(())
    }

    pub(super) fn require_readable(&self, headers: &HeaderMap) -> Result<(), Problem> {
        self.require_whole().and_then(|()| self.require_plain(headers))
    }

    fn require_whole(&self) -> Result<(), Problem> {
        let too_large = || Problem::bad_request("The body is too large to be read here.");
        self.body.whole().map(drop).ok_or_else(too_large)
    }

    /// Whether a backend may take request parameters from the body.
    pub fn may_have_fields(headers: &HeaderMap) -> bool {
        MediaType::of(headers) != MediaType::Other || !headers.contains_key(CONTENT_TYPE)
    }

    pub fn is_form(headers: &HeaderMap) -> bool {
        matches!(MediaType::of(headers), MediaType::Form | MediaType::Multipart)
    }
}

impl MediaType {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let value = headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        // PHP also ends the type at a comma or a space.
        let essence = value.split(|byte| b";, ".contains(byte)).next().unwrap_or_default();
        let is = |name: &str| essence.eq_ignore_ascii_case(name.as_bytes());
        let suffix = &essence[essence.len().saturating_sub(5)..];
        match () {
            () if is("application/json") || suffix.eq_ignore_ascii_case(b"+json") => Self::Json,
            () if is("application/x-www-form-urlencoded") => Self::Form,
            () if is("multipart/form-data") => Self::Multipart,
            () => Self::Other,
        }
    }
}

pub(super) fn is_compressed(headers: &HeaderMap) -> bool {
    // Some old clients put their charset here, which compresses nothing.
    let is_plain =
        |coding: &str| ["", "identity", "utf-8"].iter().any(|p| coding.eq_ignore_ascii_case(p));
    !headers::list(headers, &CONTENT_ENCODING).all(is_plain)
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
            BodyError::Broken(_) => Self::bad_request("The body is incomplete. Send it again."),
        }
    }
}
