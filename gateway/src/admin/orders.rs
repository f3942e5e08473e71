//! An operator's order for one change, and the record that is kept of it.

use axum::extract::{FromRequest, Request};
use bytes::Bytes;
use engine::history::{Event, Kind};
use engine::pipeline::Gateway;
use serde::Deserialize;
use store::Seen;

use super::ApiError;

pub(super) struct Order {
    /// What it is about.
    pub id: String,
    pub note: Option<String>,
    /// It holds only for the record as it was listed.
    pub revision: Option<String>,
}

/// The `note` of a body that may have nothing else, or be empty.
pub(super) struct Noted(pub Option<String>);

impl Order {
    pub(super) fn new(id: &str, note: Option<String>) -> Self {
        Self { id: id.into(), note, revision: None }
    }

    pub(super) fn as_listed<T>(&self, seen: Seen<T>) -> Result<Seen<T>, ApiError> {
        match self.revision.as_ref().is_none_or(|listed| *listed == revision(&seen)) {
            true => Ok(seen),
            false => {
                Err(ApiError::conflict("it has changed since it was listed, so it was left alone"))
            }
        }
    }

    /// Made before the change, so that it comes before what that causes.
    pub(super) fn event(&self, action: &str, gateway: &Gateway) -> Event {
        let before = store::Time(gateway.store.time_of_day().0.saturating_sub(1));
        let event =
            Event::new(Kind::Operator, before).with("action", action).with("target", &self.id);
        event.with("note", self.note.as_deref().unwrap_or_default().trim())
    }

    /// If the store fails, that is tried again behind the operator's back.
    pub(super) async fn record(&self, event: Event, gateway: &Gateway) {
        tracing::info!(action = event.fact("action"), target = self.id, "admin change");
        let (history, store) = (gateway.history.clone(), gateway.store.retrying());
        let retries = store.clone();
        let mut keeping = tokio::spawn(async move { history.keep(event, &store).await });
        retries.unless_retrying(&mut keeping).await;
    }

    /// For a change that is about no one record.
    pub(super) async fn record_as(&self, action: &str, gateway: &Gateway) {
        self.record(self.event(action, gateway), gateway).await;
    }
}

/// It differs whenever the record has been written.
pub(super) fn revision<T>(seen: &Seen<T>) -> String {
    seen.record.as_ref().map(|record| hex::encode(&record.version.0[..8])).unwrap_or_default()
}

impl<S: Send + Sync> FromRequest<S> for Noted {
    type Rejection = ApiError;

    /// These calls once took no body, so one that has no note is passed over.
    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Body {
            note: String,
        }
        let body = Bytes::from_request(request, state)
            .await
            .map_err(|why| ApiError::invalid(why.body_text()))?;
        Ok(Self(serde_json::from_slice(&body).ok().map(|Body { note }| note)))
    }
}
