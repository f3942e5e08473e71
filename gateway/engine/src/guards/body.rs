//! Reads the body, if a later stage or the backend needs it in hand.

use async_trait::async_trait;
use proxy::request::Content;

use crate::stage::{Passage, Stage, Stop};

pub(super) const SMALL_BODY: u64 = 8 << 10;

/// Each has the route's `max_body`.
pub(crate) enum ReadBody {
    /// A guard, a template or a plugin reads it.
    ForChecks(usize),
    /// The route has no backend.
    ToDiscard(usize),
    /// Old backends need a length, and only the whole body tells it.
    ForLength(usize),
    IfSmall,
    /// As `ForChecks`, but only a form or JSON is read.
    IfFields(usize),
}

#[async_trait]
impl Stage for ReadBody {
    async fn run(&self, Passage { request, .. }: &mut Passage<'_>) -> Result<(), Stop> {
        let limit = match (self, request.content.length()) {
            (Self::IfFields(_), _) if !Content::may_have_fields(&request.head.headers) => {
                return Ok(());
            }
            (Self::ForChecks(limit) | Self::ToDiscard(limit) | Self::IfFields(limit), _)
            | (Self::ForLength(limit), None) => *limit,
            // It then leaves in one packet with its head, and a slow client holds no backend up.
            (_, Some(..=SMALL_BODY)) => return Ok(request.content.gather().await?),
            _ => return Ok(()),
        };
        request.content.read(limit).await?;
        if let Self::ForChecks(_) | Self::IfFields(_) = self {
            request.content.decode(&request.head.headers, limit)?;
            request.content.require_unambiguous(&request.head.headers)?;
        }
        Ok(())
    }

    fn only_reads(&self) -> bool {
        true
    }
}
