//! A plugin's settings: reading them strictly, and the types that they often need.

use std::time::Duration;

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};

/// The longest time to live that storage takes.
pub(crate) const CENTURY: Duration = Duration::from_secs(100 * 366 * 86_400);

/// A setting that is a time above zero, written as the gateway's own are: `"500ms"`, `"1h"`,
/// `"7d"`.
///
/// ```
/// use ordergate_sdk::Span;
///
/// #[derive(serde::Deserialize)]
/// struct Config {
///     window: Span,
/// }
///
/// let config: Config = serde_json::from_str(r#"{ "window": "1h 30m" }"#)?;
/// assert_eq!(config.window.0.as_secs(), 5400);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span(pub Duration);

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = String::deserialize(from)?;
        // A capital M could mean minutes or months.
        let is_ambiguous = text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M");
        match humantime::parse_duration(&text.to_ascii_lowercase()) {
            Ok(time) if !is_ambiguous && time.as_millis() > 0 && time <= CENTURY => Ok(Self(time)),
            _ => Err(de::Error::custom("expected a time above zero, such as \"30s\" or \"24h\"")),
        }
    }
}

#[doc(hidden)]
#[derive(Deserialize)]
pub struct NoSettings {}

/// Refuses a key that the type doesn't read, which would be a typo that nobody notices.
pub(crate) fn parse<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    // Errors from a `Value` have no line and column, which would not be those of the TOML file.
    let value: serde_json::Value = serde_json::from_str(json).map_err(|why| why.to_string())?;
    let mut unknown = Vec::new();
    let mut note = |path: serde_ignored::Path| unknown.push(format!("unknown setting `{path}`"));
    let parsed =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut note));
    match parsed {
        Ok(config) if unknown.is_empty() => return Ok(config),
        Ok(_) => {}
        Err(why) => unknown.push(why.to_string()),
    }
    Err(unknown.join("; "))
}
