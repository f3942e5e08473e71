//! The settings that stored records depend on. The store keeps those of the last accepted config.
//!
//! These structs are stored as they are, and a released format may never change.

use bytes::Bytes;
use config::template::{Part, Template};
use proxy::request::Hasher;
use serde::{Deserialize, Serialize};
use store::{Encoded, Group, Key, Space, StoreError, Stored};

use super::reach::Reach;
use crate::pipeline::{Edition, Route};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub(super) routes: Vec<RouteSettings>,
    pub(super) machines: Vec<String>,
    pub(super) jobs: Vec<String>,
    /// Jobs that a config has dropped while some were unfinished.
    pub(super) dropped_jobs: Vec<String>,
    /// Those with `storage`.
    pub(super) plugins: Vec<String>,
    pub(super) quotas: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct RouteSettings {
    pub name: String,
    pub reach: Reach,
    pub keys: Option<KeySettings>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct KeySettings {
    pub group: [u8; 5],
    pub scope: String,
    pub token: Option<String>,
    pub per_caller: bool,
    pub vary: Vec<String>,
    pub key: Form,
    pub caller: Option<Form>,
    pub fingerprint: Vec<String>,
}

/// A template as it was written, and its text with `None` for each value. Only the second counts: a
/// value may move, as from a header to the body, and still make the same key.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Form {
    pub written: Option<String>,
    pub text: Vec<Option<String>>,
}

impl Settings {
    pub fn of(edition: &Edition) -> Self {
        let plugins = edition.config.plugins.iter().filter(|(_, plugin)| plugin.storage);
        Self {
            routes: edition.routes.values().map(|route| RouteSettings::of(route)).collect(),
            machines: edition.machines.keys().cloned().collect(),
            jobs: edition.jobs.keys().cloned().collect(),
            dropped_jobs: Vec::new(),
            plugins: plugins.map(|(name, _)| name.clone()).collect(),
            quotas: edition.quotas.keys().cloned().collect(),
        }
    }

    pub(super) fn key() -> Key {
        Group::new(Space::Settings, "").key(&Default::default())
    }
}

impl RouteSettings {
    fn of(route: &Route) -> Self {
        let config = &route.config;
        let has_caller = config.caller.is_some() || route.plan.authenticates();
        let keys = route.idempotency.as_ref().map(|keys| KeySettings {
            group: keys.group.0,
            scope: keys.config.scope.clone().unwrap_or_else(|| route.name.clone()),
            token: keys.config.token.clone(),
            per_caller: keys.config.per_caller,
            vary: keys.config.varying().iter().map(|name| name.0.to_string()).collect(),
            key: Form::of(keys.config.key.as_ref()),
            caller: has_caller.then(|| Form::of(config.caller.as_ref())),
            fingerprint: (keys.config.fingerprint.iter())
                .flat_map(|parts| parts.iter().map(|part| digest(part.outline())))
                .collect(),
        });
        Self { name: route.name.clone(), reach: Reach::of(config), keys }
    }
}

impl Form {
    /// With no template there is one value.
    pub(super) fn of(template: Option<&Template>) -> Self {
        let text =
            |part: &Part| if let Part::Text(text) = part { Some(text.clone()) } else { None };
        Self {
            written: template.map(Template::outline),
            text: template.map_or(vec![None], |it| it.parts.iter().map(text).collect()),
        }
    }
}

impl Stored for Settings {
    fn encode(&self) -> Bytes {
        store::encode(2, self)
    }

    fn decode(value: Encoded) -> Result<Self, StoreError> {
        value.fields(2)
    }
}

pub(super) fn digest(text: String) -> String {
    hex::encode(&Hasher::default().part(text).finish()[..12])
}
