//! A route's `caller` and `roles`.

use async_trait::async_trait;
use config::template::Template;
use proxy::request::{AllCookies, Caller};

use crate::stage::{Passage, Stage, Stop};

/// Fills in the `caller` template, unless a plugin has named the caller.
pub(crate) struct Identify {
    pub template: Template,
    /// A cookie that is given twice with different values is refused, and not taken as both.
    pub is_strict: bool,
}

/// The caller needs one of these.
pub(crate) struct RequireRole(pub Vec<String>);

#[async_trait]
impl Stage for Identify {
    async fn run(&self, Passage { request, .. }: &mut Passage<'_>) -> Result<(), Stop> {
        if request.identity.known().is_none() {
            let caller = match self.is_strict {
                true => Caller::from_template(&self.template, &**request),
                false => Caller::from_template(&self.template, &AllCookies(request)),
            };
            request.identity.caller = caller.map(Some);
        }
        Ok(())
    }

    fn only_reads(&self) -> bool {
        true
    }
}

#[async_trait]
impl Stage for RequireRole {
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        Ok(passage.request.identity.require_role(&self.0)?)
    }

    fn only_reads(&self) -> bool {
        true
    }
}
