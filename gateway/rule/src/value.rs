//! The values of an expression.

use std::borrow::Cow;
use std::rc::Rc;
use std::str::FromStr;

use chrono::{DateTime, FixedOffset, TimeDelta};
use rust_decimal::Decimal;

use crate::tree::{Node, Shape, Tree};

#[derive(Clone)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    /// From a literal, `int()` or `size()`. Dividing two of them drops the remainder.
    Int(Decimal),
    Decimal(Decimal),
    /// A number with more digits than a decimal holds. It can be passed over, but not used.
    Unwieldy,
    Text(Cow<'a, str>),
    Time(DateTime<FixedOffset>),
    Duration(TimeDelta),
    List(Rc<Vec<Value<'a>>>),
    Map(Rc<Vec<(Value<'a>, Value<'a>)>>),
    /// A list in a body.
    Array(Node<'a>),
    /// An object in a body.
    Object(Node<'a>),
    /// The XML elements of one name. They are a list to a loop, and one value to anything else.
    Elements(Rc<Vec<Node<'a>>>),
}

impl<'a> Value<'a> {
    pub fn of_tree(tree: &'a dyn Tree) -> Self {
        Self::of_node(Node { tree, at: tree.root() })
    }

    pub fn of_json(json: &'a serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(*flag),
            Json::Number(number) => Self::of_number(&number.to_string()),
            Json::String(text) => Self::text(text),
            Json::Array(items) => Self::list(items.iter().map(Self::of_json)),
            Json::Object(all) => Self::map(all.iter().map(|(k, v)| (&**k, Self::of_json(v)))),
        }
    }

    /// A time in milliseconds since 1970.
    pub fn time(millis: u64) -> Self {
        let time = i64::try_from(millis).ok().and_then(DateTime::from_timestamp_millis);
        Self::Time(time.unwrap_or_default().fixed_offset())
    }

    pub fn text(text: &'a str) -> Self {
        Self::Text(text.into())
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(Rc::new(items.into_iter().collect()))
    }

    pub fn map(members: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Map(Rc::new(members.into_iter().map(|(name, it)| (Self::text(name), it)).collect()))
    }

    pub(crate) fn of_node(node: Node<'a>) -> Self {
        match node.shape() {
            Shape::Null => Self::Null,
            Shape::Bool(flag) => Self::Bool(flag),
            Shape::Number(text) => Self::of_number(text),
            Shape::Text(text) => Self::Text(text),
            Shape::List => Self::Array(node),
            Shape::Object => Self::Object(node),
            Shape::Element(_) => Self::Elements(Rc::new(vec![node])),
        }
    }

    pub(crate) fn of_number(text: &str) -> Self {
        decimal(text).map_or(Self::Unwieldy, Self::Decimal)
    }

    pub(crate) fn number(&self) -> Option<Decimal> {
        if let Self::Int(number) | Self::Decimal(number) = self { Some(*number) } else { None }
    }

    /// For messages, which never quote a value.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) | Self::Decimal(_) => "a number",
            Self::Unwieldy => "a number of more than 28 digits",
            Self::Text(_) => "text",
            Self::Time(_) => "a time",
            Self::Duration(_) => "a duration",
            Self::List(_) | Self::Array(_) => "a list",
            Self::Map(_) | Self::Object(_) => "an object",
            Self::Elements(_) => "an element",
        }
    }
}

/// The number that the text spells, if that is whole and not negative: `2`, `2.0` or `2e0`.
pub fn whole_number(text: &str) -> Option<u128> {
    decimal(text).filter(Decimal::is_integer)?.normalize().mantissa().try_into().ok()
}

/// `None` unless the text is a number that a decimal holds with no rounding.
pub(crate) fn decimal(text: &str) -> Option<Decimal> {
    if let Ok(whole) = i64::from_str(text) {
        return Some(whole.into());
    }
    // The library would skip these, and no backend does.
    if text.contains('_') || text.len() > 64 {
        return None;
    }
    let Some((digits, _)) = text.split_once(['e', 'E']) else {
        return Decimal::from_str_exact(text).ok();
    };
    Decimal::from_str_exact(digits).and_then(|_| Decimal::from_scientific(text)).ok()
}
