//! A plugin's check. What it reserves goes into the request's memo.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use config::template::Template;
use host::{Context, Edit, Fault, Plugin, Verdict};
use proxy::request::{Request, Values};

use crate::stage::{Passage, Stage, Stop};

pub(crate) struct Check {
    pub plugin: Arc<Plugin>,
    /// The id of the route's entity.
    pub entity: Option<Template>,
    /// The route has a `rewrite`.
    pub is_rewritten: bool,
}

#[async_trait]
impl Stage for Check {
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        let mut context = Context {
            route: passage.route,
            entity: passage.entity.as_deref(),
            store: passage.store,
            reservations: &mut passage.holdings.memo.reserved,
            reserved_earlier: &passage.holdings.memo.reserved_earlier,
            visits: &mut passage.visits,
        };
        let mut report = self.plugin.run(passage.request, &mut context).await;
        if let Ok(Verdict::Allow(edits)) = &report.result
            && self.plugin.is_filter()
            && !edits.is_empty()
            && let Err(why) = Box::pin(self.require_same_checks(edits, passage)).await
        {
            report.result = Err(Fault::new(why));
        }
        Ok(self.plugin.enforce(report, passage.request, passage.route)?)
    }

    fn takes(&self) -> bool {
        self.plugin.grants.config.storage
    }

    fn longest(&self) -> Duration {
        *self.plugin.grants.config.timeout
    }
}

impl Check {
    /// A filter may rewrite a request, but not into one that other guards should have seen.
    async fn require_same_checks(
        &self,
        edits: &[Edit],
        passage: &mut Passage<'_>,
    ) -> Result<(), &'static str> {
        let moves = edits.iter().any(Edit::may_move);
        if !moves && self.entity.is_none() {
            return Ok(());
        }
        let mut changed = passage.request.copy();
        Edit::apply(edits, &mut changed).map_err(|_| "it made the URL too long")?;
        if self.is_rewritten && changed.path != passage.request.path {
            return Err("it changed the path, which the route's `rewrite` gives");
        }
        if moves {
            // A route's `when` may have to read a body that is still on its way.
            let lends = !passage.request.content.is_read();
            if lends {
                std::mem::swap(&mut changed.content, &mut passage.request.content);
            }
            let is_detour = passage.router.is_detour(&mut changed, passage.route).await;
            if lends {
                std::mem::swap(&mut changed.content, &mut passage.request.content);
            }
            if is_detour {
                return Err("it changed the request into one for another route, which has checks");
            }
        }
        let id = |request: &Request| self.entity.as_ref().map(|id| request.identity(id).ok());
        match id(passage.request) == id(&changed) {
            true => Ok(()),
            false => Err("it changed the request into one about another entity"),
        }
    }
}
