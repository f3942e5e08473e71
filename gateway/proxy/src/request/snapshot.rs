//! Values that are kept after their request has gone.

use std::borrow::Cow;

use bytes::Bytes;
use config::template::{Placeholder, Source};

use super::values::Found;
use super::{Request, Values};
use crate::problem::Problem;

/// Values by their placeholders' names. A missing value has no entry, and an empty entry stands for
/// one that is missing because the body couldn't be read.
#[derive(Clone, Default)]
pub struct Snapshot(pub Vec<(String, Bytes)>);

impl Snapshot {
    /// Adds those of `wanted` that the request has now and the snapshot has not.
    pub fn capture<'a>(
        &mut self,
        request: &Request,
        wanted: impl IntoIterator<Item = &'a Placeholder>,
    ) -> Result<(), Problem> {
        for placeholder in wanted {
            let value = match placeholder.source {
                Source::Caller => request.identity.known().map(|caller| caller.storable()),
                _ => (request.value(placeholder)?.map(Cow::into_owned))
                    .or_else(|| request.tested(placeholder).is_err().then(Vec::new)),
            };
            if let (Some(value), None) = (value, self.entry(placeholder)) {
                self.0.push((placeholder.name.clone(), value.into()));
            }
        }
        Ok(())
    }

    /// The values of a lookup.
    pub fn of_entity(id: Bytes) -> Self {
        Self(vec![("{id}".into(), id)])
    }

    fn entry(&self, placeholder: &Placeholder) -> Option<&[u8]> {
        self.0.iter().find(|(name, _)| *name == placeholder.name).map(|(_, value)| &value[..])
    }
}

impl Values for Snapshot {
    fn value(&self, placeholder: &Placeholder) -> Found<'_> {
        Ok(self.entry(placeholder).filter(|value| !value.is_empty()).map(Cow::from))
    }

    fn tested(&self, placeholder: &Placeholder) -> Found<'_> {
        match self.entry(placeholder) {
            Some([]) => Err(super::values::unreadable(placeholder, "the request had no JSON")),
            value => Ok(value.map(Cow::from)),
        }
    }
}
