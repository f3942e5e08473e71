//! What an entity must learn of a request, whoever holds it by then. Telling it twice does no harm.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use store::{Group, Reservation, Seen, Store, StoreError, Stored, Time};
use tokio::time::Instant;

use super::{Entity, Holder, Intent, Machine};
use crate::judgement::Judgement;
use crate::settlement::{Debt, Payer, Settlement};

pub(crate) struct News {
    pub(super) id: Bytes,
    pub(super) action: String,
    /// The action has made the entity, and only its answer told the id.
    pub(super) is_birth: bool,
    /// What the action has reserved for good.
    pub(super) reserved: Vec<Reservation>,
    /// Whether the entity's jobs are to wait for this action from now on, or no longer.
    pub(super) is_awaited: Option<bool>,
    /// This holder's doubt is resolved, and whether its action took effect.
    pub(super) resolved: Option<(Holder, bool)>,
}

#[async_trait]
impl Payer for Machine {
    fn group(&self) -> Group {
        self.group
    }

    async fn pay(
        self: Arc<Self>,
        terms: &[u8],
        until: Instant,
        store: &Store,
    ) -> Result<bool, StoreError> {
        let Some(news) = News::read(terms)? else { return Ok(true) };
        self.end_doubt(&news, store).await?;
        let key = self.key(&news.id);
        let mut waiter = store.waiter(key, until);
        let mut seen = if news.is_birth { Seen::absent(key) } else { store.read(key).await? };
        loop {
            let blank = || Entity::new(&self.name, news.id.clone());
            let before = seen.value.clone().unwrap_or_else(blank);
            let mut entity = before.clone();
            store.give_back(self.tell(&mut entity, &news, seen.now)).await?;
            if entity == before {
                return Ok(true);
            }
            if seen.has_lapsed() {
                if store.replace(&seen, self.at_rest(entity, key), Vec::new()).await? {
                    return Ok(true);
                }
            } else if !waiter.look_again().await {
                return Ok(false);
            }
            seen = store.read(key).await?;
        }
    }
}

impl Machine {
    /// The debt that moves an entity on, once a job's attempt at it has been found.
    pub(crate) fn tell_success(&self, id: Bytes, action: &str, holder: Holder) -> Debt {
        let (is_birth, reserved, is_awaited) = Default::default();
        let (action, resolved) = (action.into(), Some((holder, true)));
        let news = News { id, action, is_birth, reserved, is_awaited, resolved };
        Debt::Guard(self.group, news.encode())
    }

    /// The holder's own gateway may write the entity once more while this goes on, so it looks again.
    async fn end_doubt(self: &Arc<Self>, news: &News, store: &Store) -> Result<(), StoreError> {
        let (Some((holder, is_success)), Some(action)) =
            (&news.resolved, self.config.actions.get(&news.action))
        else {
            return Ok(());
        };
        let intent = Intent::retry(news.id.clone(), &news.action, action, holder.clone());
        let judgement = if *is_success { Judgement::Success } else { Judgement::NotSent };
        while let Some(hold) = self.adopt(&intent, store).await? {
            let mut settlement = Settlement::default();
            hold.settle(&judgement, &news.reserved, &mut settlement);
            settlement.apply(&[], store).await?;
        }
        Ok(())
    }

    /// Returns the reservations that came too late for the action that would have released them.
    pub(super) fn tell<'a>(
        &self,
        entity: &mut Entity,
        news: &'a News,
        now: Time,
    ) -> &'a [Reservation] {
        let Some(action) = self.config.actions.get(&news.action) else { return &[] };
        // If another action has reached it first, that one's state stands.
        if news.is_birth && entity.state.is_none() {
            let doubt = entity.doubt.take();
            entity.advance(action);
            entity.doubt = doubt;
        }
        let could_apply = entity.state.as_ref().is_none_or(|state| action.from.contains(state));
        match news.is_awaited {
            Some(true) if could_apply => entity.begin_awaiting(&news.action, now),
            Some(false) => entity.end_awaiting(&news.action),
            _ => {}
        }
        let has_moved_on = !could_apply && entity.state != action.to;
        if has_moved_on && entity.state.as_ref().is_some_and(|state| self.is_released(state)) {
            return &news.reserved;
        }
        if self.may_release(entity) {
            entity.add_reservations(&news.reserved);
        }
        &[]
    }
}
