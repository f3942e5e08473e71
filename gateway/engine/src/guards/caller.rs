//! A route's `caller` and `roles`.

use async_trait::async_trait;
use config::template::Template;
use proxy::request::Caller;

use crate::stage::{Passage, Stage, Stop};

/// Fills in the `caller` template, unless a plugin has named the caller.
pub(crate) struct Identify(pub Template);

/// The caller needs one of these.
pub(crate) struct RequireRole(pub Vec<String>);

#[async_trait]
impl Stage for Identify {
    async fn run(&self, Passage { request, .. }: &mut Passage<'_>) -> Result<(), Stop> {
        if request.identity.known().is_none() {
            request.identity.caller = Caller::from_template(&self.0, &**request).map(Some);
        }
        Ok(())
    }
}

#[async_trait]
impl Stage for RequireRole {
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        Ok(passage.request.identity.require_role(&self.0)?)
    }
}
