//! A route's `allow` and `deny`.

use async_trait::async_trait;
use config::{List, Network};
use proxy::problem::Problem;

use crate::stage::{Passage, Stage, Stop};

pub(crate) struct Addresses {
    pub allow: Option<List<Network>>,
    pub deny: List<Network>,
}

#[async_trait]
impl Stage for Addresses {
    async fn run(&self, Passage { request, .. }: &mut Passage<'_>) -> Result<(), Stop> {
        let is_in =
            |list: &List<Network>| list.iter().any(|range| range.contains(&request.client.ip));
        match request.client.is_named && self.allow.as_ref().is_none_or(is_in) && !is_in(&self.deny)
        {
            true => Ok(()),
            false => Err(Problem::AddressRefused.into()),
        }
    }
}
