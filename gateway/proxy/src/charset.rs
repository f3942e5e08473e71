//! The character set that a message declares. Nothing is guessed from its text.

use std::borrow::Cow;

use config::Charset;
use encoding_rs::{Encoding, GB18030, GBK, UTF_8, UTF_16BE, UTF_16LE};
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use quick_xml::events::Event;

/// A byte order mark, `Content-Type` and the XML declaration, in their order of rank (RFC 7303).
/// A name that is not known counts as no label.
pub(crate) struct Labels([Option<&'static Encoding>; 3]);

pub(crate) struct Decoded<'a> {
    pub text: Cow<'a, str>,
    /// Some bytes were not of the character set, and U+FFFD stands for them.
    pub is_damaged: bool,
}

impl Labels {
    pub(crate) fn of(headers: &HeaderMap, body: &[u8]) -> Self {
        let mark = Encoding::for_bom(body);
        let declaration = in_declaration(&body[mark.map_or(0, |(_, length)| length)..]);
        Self([mark.map(|(charset, _)| charset), in_content_type(headers).next(), declaration])
    }

    /// `configured` is for a message that declares none.
    pub(crate) fn charset(&self, configured: Option<Charset>) -> &'static Encoding {
        self.0.into_iter().flatten().chain(configured.map(|it| it.0)).next().unwrap_or(UTF_8)
    }

    /// Whether a backend reads the same text whichever of them it goes by.
    pub(crate) fn agree(&self, headers: &HeaderMap) -> bool {
        let family = |charset: &'static Encoding| match () {
            () if charset == GBK => GB18030,
            () if charset == UTF_16BE => UTF_16LE,
            () => charset,
        };
        let chosen = family(self.charset(None));
        let mut all = self.0.into_iter().flatten().chain(in_content_type(headers));
        all.all(|charset| family(charset) == chosen)
    }
}

impl<'a> Decoded<'a> {
    pub(crate) fn new(bytes: &'a [u8], charset: &'static Encoding) -> Self {
        let (text, is_damaged) = charset.decode_with_bom_removal(bytes);
        Self { text, is_damaged }
    }
}

/// The bytes as UTF-8, or as they are if they are not of the character set.
pub(crate) fn to_text<'a>(bytes: Cow<'a, [u8]>, charset: &'static Encoding) -> Cow<'a, [u8]> {
    match Decoded::new(&bytes, charset) {
        Decoded { text, is_damaged: false } if *text.as_bytes() != *bytes => {
            text.into_owned().into_bytes().into()
        }
        _ => bytes,
    }
}

/// A character that the set lacks becomes a character reference, as in a browser's form.
pub(crate) fn encode(text: &str, charset: Option<Charset>) -> Cow<'_, [u8]> {
    charset.map_or(UTF_8, |it| it.0).encode(text).0
}

/// Encodes the gateway's own XML as it is labelled. Also gives a `Content-Type` that says so.
pub(crate) fn encode_xml(headers: &HeaderMap, utf8: &[u8]) -> (String, Vec<u8>) {
    let text = String::from_utf8_lossy(utf8);
    // A character that the set lacks becomes a character reference.
    let (bytes, charset, _) = Labels::of(headers, utf8).charset(None).encode(&text);
    (format!("text/xml; charset={}", charset.name().to_ascii_lowercase()), bytes.into())
}

fn in_content_type(headers: &HeaderMap) -> impl Iterator<Item = &'static Encoding> {
    let value = headers.get(CONTENT_TYPE).filter(|value| value.as_bytes().contains(&b'='));
    let value = value.and_then(|value| value.to_str().ok());
    let parameters = value
        .into_iter()
        .flat_map(|value| value.split(';'))
        .filter_map(|pair| pair.split_once('='));
    parameters.filter(|(name, _)| name.trim().eq_ignore_ascii_case("charset")).filter_map(
        |(_, label)| Encoding::for_label_no_replacement(label.trim_matches([' ', '"']).as_bytes()),
    )
}

fn in_declaration(body: &[u8]) -> Option<&'static Encoding> {
    let body = Some(body.trim_ascii_start()).filter(|body| body.starts_with(b"<?xml"))?;
    let text = str::from_utf8(body.split_inclusive(|byte| *byte == b'>').next()?).ok()?;
    let Event::Decl(declaration) = quick_xml::Reader::from_str(text).read_event().ok()? else {
        return None;
    };
    let charset = Encoding::for_label_no_replacement(declaration.encoding()?.ok()?.as_bytes())?;
    // .NET writes "utf-16" into documents of any encoding. One that read as ASCII is not that.
    charset.is_ascii_compatible().then_some(charset)
}
