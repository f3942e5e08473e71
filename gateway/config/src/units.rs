//! Settings that are written as text and parsed at load: times, sizes, rates, addresses.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::ops::Deref;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chrono::DateTime;
use encoding_rs::Encoding;
use http::{HeaderName, HeaderValue, Method, Uri};
use ipnet::IpNet;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer, StrDeserializer};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::template::{Condition, Pattern, Selector, Template, Var, Vars};

/// Makes a `FromStr` type a setting. The text says what is expected, in errors and in the schema.
macro_rules! text_setting {
    ($type:ty, $expected:literal) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_str($crate::units::Parse($expected, Default::default()))
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string", "description": $expected })
            }
        }
    };
}
pub(super) use text_setting;

/// Gives a checked type the schema of the type that it is written as.
macro_rules! same_schema {
    ($checked:ty, $written:ty) => {
        impl schemars::JsonSchema for $checked {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                <$written>::schema_name()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                <$written>::json_schema(generator)
            }
        }
    };
}
pub(super) use same_schema;

/// Declares a text setting that wraps one value, and derefs to it.
macro_rules! wrapper {
    ($(#[$meta:meta])* $name:ident($inner:ty), $expected:literal, $parse:expr) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $name(pub $inner);

        impl Deref for $name {
            type Target = $inner;

            fn deref(&self) -> &$inner {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let parse: fn(&str) -> Option<$inner> = $parse;
                parse(text.trim()).map(Self).ok_or_else(|| mistake(text, $expected))
            }
        }

        text_setting!($name, $expected);
    };
}

wrapper!(
    #[derive(Copy, Default)]
    Pause(Duration),
    "a time such as \"0s\", \"500ms\" or \"2s\"",
    duration
);
wrapper!(
    #[derive(Copy)]
    Span(Duration),
    "a time above zero, such as \"500ms\", \"30s\", \"15m\" or \"24h\"",
    span
);
wrapper!(#[derive(Copy)] Lifetime(Option<Duration>), "a time such as \"24h\", or \"forever\"", |text| {
    if text.eq_ignore_ascii_case("forever") { Some(None) } else { span(text).map(Some) }
});
wrapper!(
    #[derive(Copy)]
    Moment(SystemTime),
    "a time in quotes, such as \"2030-01-31T09:00:00Z\"",
    |text| {
        // One with no zone is in UTC.
        let utc = DateTime::parse_from_rfc3339(text).ok().map(|time| time.timestamp_millis());
        let zoned =
            utc.and_then(|it| Some(UNIX_EPOCH + Duration::from_millis(it.try_into().ok()?)));
        zoned.or_else(|| humantime::parse_rfc3339_weak(text).ok())
    }
);
wrapper!(
    #[derive(Copy)]
    Size(usize),
    "a size such as \"64KiB\" or \"1MiB\"",
    |text| { text.parse::<bytesize::ByteSize>().ok()?.as_u64().try_into().ok() }
);
wrapper!(
    #[derive(Copy)]
    Address(SocketAddr),
    "an address with a port, such as \"127.0.0.1:8080\"",
    |text| { text.to_socket_addrs().ok()?.min() }
);
wrapper!(Network(IpNet), "an address or a range such as \"10.0.0.0/8\"", |text| {
    let range: IpNet = text.parse().ok().or_else(|| Some(text.parse::<IpAddr>().ok()?.into()))?;
    // A client at `::ffff:10.0.0.1` counts as one at `10.0.0.1`.
    match (range.addr().to_canonical(), range.prefix_len().checked_sub(96)) {
        (address @ IpAddr::V4(_), Some(prefix)) => IpNet::new(address, prefix).ok(),
        _ => Some(range),
    }
});
wrapper!(Verb(Method), "an HTTP method such as \"POST\"", |text| text.to_uppercase().parse().ok());
wrapper!(FieldValue(HeaderValue), "a header value, with no line break", |text| text
    .as_bytes()
    .try_into()
    .ok());
wrapper!(FieldName(HeaderName), "a header name", |text| text.parse().ok());
wrapper!(Url(Uri), "a URL that starts with http:// or https://, with no user name", |text| {
    let url: Uri = text.parse().ok()?;
    let authority = url.authority()?;
    let has_port = authority.as_str().len() > authority.host().len();
    let sound = !authority.as_str().contains('@') && has_port == authority.port_u16().is_some();
    (sound && matches!(url.scheme_str()?, "http" | "https")).then_some(url)
});
wrapper!(
    #[derive(Copy)]
    Charset(&'static Encoding),
    "a character set such as \"gbk\", \"shift_jis\" or \"windows-1252\"",
    |text| Encoding::for_label_no_replacement(text.as_bytes())
);
wrapper!(Domain(String), "a domain such as \"shop.example\", or \"\" for none", |text| {
    text.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c)).then(|| text.into())
});
text_setting!(Pattern, "a regular expression such as 'order (\\d+)'");
text_setting!(Selector, "a CSS selector such as \"#basket .total\"");
same_schema!(Vars, BTreeMap<String, Var>);
text_setting!(Template, "a template such as \"{json.order_no}\"");
text_setting!(Rate, "a rate such as \"100/min\", \"5/s\" or \"20/15m\"");

impl Span {
    pub(super) const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl Ord for FieldName {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl PartialOrd for FieldName {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub count: u32,
    pub period: Duration,
    /// Its period is no time, as in "5/.5s". The first release read that with a 1 before it.
    pub(crate) is_misread: bool,
}

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (count, period) = text.split_once('/')?;
            let (count, period) = (count.trim().parse().ok().filter(|it| *it > 0)?, period.trim());
            let is_misread = span(period).is_none() && !period.starts_with(char::is_alphabetic);
            Some(Self {
                count,
                period: span(period).or_else(|| span(&format!("1{period}")))?,
                is_misread,
            })
        };
        parse().ok_or("expected a rate such as \"100/min\", \"5/s\" or \"20/15m\"")
    }
}

/// A list that may be written as its only item.
#[derive(Clone, Debug)]
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self(vec![T::deserialize(StrDeserializer::new(text))?]))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        Ok(Self(vec![T::deserialize(MapAccessDeserializer::new(map))?]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, seq: A) -> Result<Self, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(seq)).map(Self)
    }
}

impl<T: JsonSchema> JsonSchema for List<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}List", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let item = generator.subschema_for::<T>();
        json_schema!({ "anyOf": [item, { "type": "array", "items": item }] })
    }
}

/// A table that may be written as its main text alone.
#[derive(Clone, JsonSchema)]
#[serde(untagged, rename = "TextOr{T}")]
pub(super) enum TextOr<T> {
    Text(String),
    Table(T),
}

// By hand, since a derived one would hide what is wrong with the table.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::Text(String::new()))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for TextOr<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string or a table")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self::Text(text.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map)).map(Self::Table)
    }
}

impl JsonSchema for Condition {
    fn schema_name() -> Cow<'static, str> {
        "Condition".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["object", "array"],
            "description": "A table from template to expected values, or a list of such tables",
        })
    }
}

pub(super) struct Parse<T>(pub &'static str, pub PhantomData<T>);

impl<T: FromStr<Err: fmt::Display>> Visitor<'_> for Parse<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

/// Quotes the text only if it is too short and plain to be a secret.
fn mistake(text: &str, expected: &str) -> String {
    let is_plain =
        text.len() <= 12 && text.chars().all(|c| c.is_ascii_alphanumeric() || " .-".contains(c));
    if is_plain {
        format!("`{text}` won't do: expected {expected}")
    } else {
        format!("expected {expected}")
    }
}

fn duration(text: &str) -> Option<Duration> {
    // Times are added to clocks and pass through Lua's floats; a century is safe in both.
    const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);
    // A capital M could mean minutes or months.
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return None;
    }
    humantime::parse_duration(&text.to_lowercase()).ok().filter(|time| *time <= LONGEST)
}

fn span(text: &str) -> Option<Duration> {
    duration(text).filter(|time| time.as_millis() > 0)
}
