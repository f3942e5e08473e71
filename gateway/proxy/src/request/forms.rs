//! Adds a hidden input to the forms of a page, while the page streams by.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use config::{Charset, FormTokens};
use http::header::{
    ACCEPT_RANGES, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, ETAG, EXPIRES,
    LAST_MODIFIED,
};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::BodyExt;
use lol_html::html_content::ContentType;
use lol_html::send::{Element, ElementContentHandlers, HtmlRewriter, Settings};
use lol_html::{AsciiCompatibleEncoding, MemorySettings, element};
use parking_lot::Mutex;
use url::Url;

use super::links::is_same_site;
use super::{Body, BodyError, Response, coding, html};
use crate::charset::Labels;

/// The longest single tag.
const MAX_TAG: usize = 16 << 20;
const PIECE: usize = 16 << 10;

type Sink = Box<dyn FnMut(&[u8]) + Send>;

/// An HTML page on its way to a client.
pub struct Page {
    body: Body,
    inflow: Inflow,
    decoder: Box<dyn Read + Send>,
    /// `None` once the page has ended.
    rewriter: Option<HtmlRewriter<'static, Sink>>,
    output: Arc<Mutex<Vec<u8>>>,
}

/// What has arrived of the body and is not yet decoded, and whether that is the last of it.
#[derive(Clone, Default)]
struct Inflow(Arc<Mutex<(VecDeque<u8>, bool)>>);

/// How the page is read.
pub struct PageTerms<'a> {
    pub forms: &'a FormTokens,
    /// The `Host` that the client asked for.
    pub host: &'a str,
    pub charset: Option<Charset>,
    pub max_body: usize,
}

impl Page {
    /// Takes the response's body, and mends its headers for the page that will be made of it. `issue`
    /// gives each form's value. `None`, with the response untouched, if it is no page that we can read.
    pub fn take(
        response: &mut Response,
        terms: &PageTerms,
        issue: impl FnMut() -> Option<String> + Send + 'static,
    ) -> Option<Self> {
        let (status, headers) = (response.status(), response.headers());
        let is_whole = !status.is_redirection() && status != StatusCode::PARTIAL_CONTENT;
        if !is_whole || !is_html(headers) || hyper::body::Body::is_end_stream(response.body()) {
            return None;
        }
        let charset =
            AsciiCompatibleEncoding::new(Labels::of(headers, &[]).charset(terms.charset))?;
        let inflow = Inflow::default();
        let decoder = match Vec::from_iter(coding::codings(headers))[..] {
            [] => Box::new(inflow.clone()),
            [coding] => coding::decoder(coding, inflow.clone(), terms.max_body).ok()?,
            _ => return None,
        };
        let output = Arc::<Mutex<Vec<u8>>>::default();
        let written = output.clone();
        let sink: Sink = Box::new(move |bytes| written.lock().extend_from_slice(bytes));
        let rewriter = HtmlRewriter::new(settings(terms, issue)?.with_encoding(charset), sink);

        let headers = response.headers_mut();
        for name in [CONTENT_ENCODING, CONTENT_LENGTH, ETAG, LAST_MODIFIED, EXPIRES, ACCEPT_RANGES]
        {
            headers.remove(name);
        }
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        let body = std::mem::take(response.body_mut());
        Some(Self { body, inflow, decoder, rewriter: Some(rewriter), output })
    }

    /// The next piece, as soon as there is one.
    pub async fn next(&mut self) -> Result<Option<Bytes>, BodyError> {
        let mut buffer = vec![0; PIECE];
        while self.output.lock().is_empty() {
            let Some(rewriter) = &mut self.rewriter else { return Ok(None) };
            let written = match self.decoder.read(&mut buffer) {
                Ok(0) => self.rewriter.take().map_or(Ok(()), HtmlRewriter::end),
                Ok(length) => rewriter.write(&buffer[..length]),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let frame = self.body.frame().await.transpose()?;
                    let (waiting, has_ended) = &mut *self.inflow.0.lock();
                    *has_ended = frame.is_none();
                    waiting.extend(frame.iter().filter_map(|it| it.data_ref()).flatten());
                    Ok(())
                }
                Err(_) => return Err(BodyError::Undecodable),
            };
            written.map_err(|_| BodyError::Undecodable)?;
        }
        Ok(Some(std::mem::take(&mut *self.output.lock()).into()))
    }
}

impl Read for Inflow {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut *self.0.lock() {
            (waiting, false) if waiting.is_empty() => Err(io::ErrorKind::WouldBlock.into()),
            (waiting, _) => waiting.read(buffer),
        }
    }
}

fn is_html(headers: &HeaderMap) -> bool {
    let label = headers.get(CONTENT_TYPE).and_then(|label| label.to_str().ok()).unwrap_or_default();
    let essence = label.split(';').next().unwrap_or_default().trim();
    ["text/html", "application/xhtml+xml"].iter().any(|html| essence.eq_ignore_ascii_case(html))
}

fn settings<'a>(
    terms: &PageTerms<'a>,
    mut issue: impl FnMut() -> Option<String> + Send + 'static,
) -> Option<Settings<'static, 'a>> {
    let page = Url::parse(&format!("https://{}/", terms.host)).ok()?;
    let base = Arc::new(Mutex::new(None));
    let (first_base, own, field) = (base.clone(), page.clone(), terms.forms.field.0.clone());
    let note_base = element!("base[href]", move |element: &mut Element| {
        first_base.lock().get_or_insert(resolve(&own, element.get_attribute("href")));
        Ok(())
    });
    let add_input = move |form: &mut Element| {
        let posts = form.get_attribute("method").is_some_and(|it| it.eq_ignore_ascii_case("post"));
        let target = match form.get_attribute("action").filter(|action| !action.is_empty()) {
            None => Some(page.clone()),
            action => base
                .lock()
                .clone()
                .unwrap_or(Some(page.clone()))
                .and_then(|it| resolve(&it, action)),
        };
        if form.tag_name() == "form"
            && posts
            && target.is_some_and(|target| is_same_site(&target, &page))
            && let Some(value) = issue()
        {
            let input = format!(r#"<input type="hidden" name="{field}" value="{value}"/>"#);
            form.prepend(&input, ContentType::Html);
        }
        Ok(())
    };
    let forms = ElementContentHandlers::default().element(add_input);
    let settings = Settings::new_send()
        .with_strict(false)
        .with_memory_settings(MemorySettings::new().with_max_allowed_memory_usage(MAX_TAG))
        .append_element_content_handler(note_base)
        .append_element_content_handler((std::borrow::Cow::Borrowed(&terms.forms.into.0), forms));
    Some(settings)
}

fn resolve(base: &Url, attribute: Option<String>) -> Option<Url> {
    base.join(&html::unescape_attribute(&attribute?)).ok()
}
