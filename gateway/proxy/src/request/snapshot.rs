//! Values that are kept after their request has gone.

use std::borrow::Cow;

use bytes::Bytes;
use config::template::{Placeholder, Source, Vars};

use super::values::{Found, Reading, derive, unreadable};
use super::{Answer, Request, Values};
use crate::problem::Problem;

/// Values by their placeholders' names. A missing value has no entry. Where a reading differs from
/// the one before it in `READINGS`, it has an entry of its own, which is empty if it failed.
#[derive(Clone, Default, PartialEq)]
pub struct Snapshot(pub Vec<(String, Bytes)>);

/// With what each adds to an entry's name.
const READINGS: [(Reading, &str); 3] =
    [(Reading::Identity, ""), (Reading::Text, "t"), (Reading::Compared, "c")];

/// All that templates can read once the request has gone.
pub struct Scope<'a> {
    pub request: &'a Snapshot,
    pub answer: Option<&'a Answer>,
    pub vars: &'a Vars,
}

impl Snapshot {
    /// The same as `copy`, but a caller that comes from a credential is kept as a digest.
    pub fn capture<'a>(
        &mut self,
        request: &Request,
        wanted: impl IntoIterator<Item = &'a Placeholder>,
    ) -> Result<(), Problem> {
        for placeholder in wanted {
            if placeholder.source != Source::Caller {
                self.copy(request, [placeholder])?;
            } else if let (Some(caller), None) =
                (request.identity.known(), self.entry(placeholder, ""))
            {
                self.0.push((placeholder.name.clone(), caller.storable().into()));
            }
        }
        Ok(())
    }

    /// Adds those of `wanted` that `values` has now and the snapshot has not.
    pub fn copy<'a>(
        &mut self,
        values: &impl Values,
        wanted: impl IntoIterator<Item = &'a Placeholder>,
    ) -> Result<(), Problem> {
        for placeholder in wanted {
            if self.entry(placeholder, "").is_some() {
                continue;
            }
            let name = &placeholder.name;
            let mut before = None;
            for (reading, suffix) in READINGS {
                let value = match values.value(placeholder, reading) {
                    Err(_) if reading == Reading::Compared => Some(Cow::default()),
                    found => found?,
                };
                if let Some(new) = value.as_ref().filter(|_| value != before) {
                    self.0.push((format!("{name}{suffix}"), Bytes::copy_from_slice(new)));
                }
                before = value;
            }
        }
        Ok(())
    }

    /// Replaces a value. With `None` it can't be read, which is not the same as missing.
    pub fn set(&mut self, placeholder: &Placeholder, value: Option<&[u8]>) {
        self.remove(placeholder);
        self.0.push((placeholder.name.clone(), Bytes::copy_from_slice(value.unwrap_or_default())));
    }

    pub fn remove(&mut self, placeholder: &Placeholder) {
        self.0.retain(|(name, _)| !name.starts_with(&placeholder.name));
    }

    /// The values of a lookup.
    pub fn of_entity(id: Bytes) -> Self {
        Self(vec![("{id}".into(), id)])
    }

    fn read(&self, placeholder: &Placeholder, reading: Reading) -> Found<'_> {
        let mut suffixes = READINGS.iter().rev().skip_while(|(other, _)| *other != reading);
        match suffixes.find_map(|(_, suffix)| self.entry(placeholder, suffix)) {
            Some([]) => Err(unreadable(placeholder, "the body or the page didn't give it")),
            value => Ok(value.map(Cow::from)),
        }
    }

    fn entry(&self, placeholder: &Placeholder, suffix: &str) -> Option<&[u8]> {
        let is_it = |name: &str| name.strip_prefix(&placeholder.name) == Some(suffix);
        self.0.iter().find(|(name, _)| is_it(name)).map(|(_, value)| &value[..])
    }
}

impl Values for Scope<'_> {
    fn source(&self, placeholder: &Placeholder, reading: Reading) -> Found<'_> {
        if let (Source::Response(_), Some(answer)) = (&placeholder.source, self.answer) {
            return answer.source(placeholder, reading);
        }
        self.request.read(placeholder, reading)
    }

    fn vars(&self) -> &Vars {
        self.vars
    }

    /// What the snapshot has comes first: it may stand in for what the answer lacks.
    fn value(&self, placeholder: &Placeholder, reading: Reading) -> Found<'_> {
        match self.request.entry(placeholder, "") {
            Some(_) => self.request.read(placeholder, reading),
            None => derive(self, placeholder, reading),
        }
    }
}
