//! A request's values as rules and quotas read them: whole documents, lists and their items.

use std::borrow::Cow;

use config::template::{Placeholder, Source, Vars};
use rule::Value;

use super::document::{Length, Tree};
use super::values::{Found, Reading, unreadable};
use super::{Request, Values, claim, fields, headers};
use crate::problem::Problem;

/// A request, and one item of a list in its body.
pub struct Item<'a> {
    pub request: &'a Request,
    /// The list, and the item's place in it.
    pub of: Option<(&'a Placeholder, usize)>,
}

impl Request {
    /// Unlike a template, a rule can tell an empty field from a missing one.
    pub fn operand(&self, wanted: &Placeholder) -> Result<Option<Value<'_>>, Problem> {
        let text = match &wanted.source {
            Source::Json(_) => return Ok(Some(Value::of_tree(self.json()?))),
            Source::Xml(_) => {
                let xml = self.content.xml(&self.head.headers)?;
                return Ok(Some(Value::of_tree(xml.labelled.require_content()?)));
            }
            Source::Jwt(name) => {
                let claims = self.identity.claims.as_ref();
                return Ok(claims.and_then(|all| claim(all, name)).map(Value::of_json));
            }
            _ => match self.value(wanted, Reading::Compared)? {
                None => return Ok(self.is_given(&wanted.source).then(|| Value::text(""))),
                Some(Cow::Borrowed(bytes)) => str::from_utf8(bytes).ok().map(Cow::from),
                Some(Cow::Owned(bytes)) => String::from_utf8(bytes).ok().map(Cow::from),
            },
        };
        let undeclared = || unreadable(wanted, "it is not UTF-8, and declares no character set");
        Ok(Some(Value::Text(text.ok_or_else(undeclared)?)))
    }

    pub fn json(&self) -> Result<&dyn rule::Tree, Problem> {
        Ok(self.content.json(&self.head.headers)?.labelled.require_content()?)
    }

    /// How many items a list in the body has.
    pub fn length_of(&self, list: &Placeholder) -> Result<usize, Problem> {
        let lengths = match &list.source {
            Source::Json(path) => self.content.json(&self.head.headers)?.labelled.lengths(path),
            Source::Xml(path) => self.content.xml(&self.head.headers)?.labelled.lengths(path),
            _ => Vec::new(),
        };
        match lengths.first() {
            Some(first) if lengths.iter().any(|other| other != first) => {
                Err(unreadable(list, "it is given twice, with different values"))
            }
            Some(Length::Of(length)) => Ok(*length),
            Some(Length::NoList) => Err(unreadable(list, "it is not a list")),
            None | Some(Length::Missing) => Err(Problem::MissingValue(list.name.clone())),
        }
    }

    fn is_given(&self, source: &Source) -> bool {
        let head = &self.head.headers;
        let in_query = |name| self.in_query(name, Reading::Text).next().is_some();
        let in_form =
            |name| self.in_form(name, Reading::Text).is_ok_and(|mut it| it.next().is_some());
        match source {
            Source::Query(name) => in_query(name),
            Source::Form(name) => in_form(name),
            Source::Param(name) => in_query(name) || in_form(name),
            Source::Header(name) => headers::spellings(head, name).next().is_some(),
            Source::Cookie(name) => fields::cookies(head, name).next().is_some(),
            _ => false,
        }
    }
}

impl Values for Item<'_> {
    fn source(&self, wanted: &Placeholder, reading: Reading) -> Found<'_> {
        let (Source::Item(steps), Some((list, place))) = (&wanted.source, self.of) else {
            return self.request.source(wanted, reading);
        };
        let mut whole = Placeholder { name: wanted.name.clone(), source: list.source.clone() };
        if let Source::Json(path) | Source::Xml(path) = &mut whole.source {
            path.push(place.to_string());
            path.extend_from_slice(steps);
        }
        self.request.source(&whole, reading)
    }

    fn vars(&self) -> &Vars {
        self.request.vars()
    }
}
