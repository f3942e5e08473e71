//! The caller, and what is known of them.

use std::borrow::Cow;

use config::template::Template;
use serde_json::Value;

use super::{Digest, Hasher, Values};
use crate::problem::Problem;

#[derive(Clone)]
pub struct Identity {
    /// An error if the route's `caller` template had no value; only stages that need one mind.
    pub caller: Result<Option<Caller>, Problem>,
    pub roles: Vec<String>,
    pub claims: Option<Value>,
}

impl Default for Identity {
    fn default() -> Self {
        Self { caller: Ok(None), roles: Vec::new(), claims: None }
    }
}

impl Identity {
    pub fn known(&self) -> Option<&Caller> {
        self.caller.as_ref().ok()?.as_ref()
    }

    /// The caller, or `None` on a route that has no callers.
    pub fn required(&self) -> Result<Option<&Caller>, Problem> {
        self.caller.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    pub fn require_role(&self, any_of: &[String]) -> Result<(), Problem> {
        let allowed = any_of.is_empty() || any_of.iter().any(|role| self.roles.contains(role));
        if allowed { Ok(()) } else { Err(Problem::Forbidden) }
    }
}

#[derive(Clone)]
pub struct Caller {
    pub text: Vec<u8>,
    /// Tells callers apart, even where their parts join to the same text.
    pub id: Digest,
    /// `auth` or a plugin vouches for it.
    pub is_verified: bool,
    /// It is a credential, so not even a job gets it.
    is_secret: bool,
    is_private: bool,
}

impl Caller {
    pub fn verified(name: &str) -> Self {
        let id = Hasher::default().part(name).finish();
        Self { text: name.into(), id, is_verified: true, is_secret: false, is_private: false }
    }

    pub fn from_template(template: &Template, values: &impl Values) -> Result<Self, Problem> {
        let sources = values.vars().sources(template.placeholders());
        Ok(Self {
            text: values.identity(template)?,
            id: values.key(template, &mut Hasher::default())?,
            is_verified: false,
            is_secret: sources.iter().any(|value| value.source.is_credential()),
            is_private: sources.iter().any(|value| value.source.is_private_field()),
        })
    }

    /// What logs and stored records show. A session id would let their reader act as the customer.
    pub fn label(&self) -> Cow<'_, str> {
        if self.is_secret || self.is_private {
            Self::mask(&self.text).into()
        } else {
            String::from_utf8_lossy(&self.text)
        }
    }

    /// The same for templates, whose values are bytes.
    pub(super) fn storable(&self) -> Vec<u8> {
        if self.is_secret { Self::mask(&self.text).into() } else { self.text.clone() }
    }

    /// The label of a secret, which lets someone who has the secret search by it.
    pub fn mask(secret: &[u8]) -> String {
        format!("#{}", hex::encode(&Hasher::default().part(secret).finish()[..12]))
    }
}

/// A JWT's claim by its whole name, which may be a URL, or else by dotted steps into objects. A
/// step's own name may have dots too.
pub fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    let inside = |(at, _)| claim(claims.get(&name[..at])?, &name[at + 1..]);
    claims.get(name).or_else(|| name.match_indices('.').find_map(inside))
}
