//! `[plugins.NAME]`: a Wasm file, its settings, limits and grants.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Mode;
use super::units::{List, Size, Span};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Plugin {
    /// The `.wasm` file.
    pub path: PathBuf,
    /// The plugin's own settings, which it checks at load.
    pub config: Option<Settings>,
    /// For a Proxy-Wasm filter: what it reads as its instance starts.
    pub vm_config: Option<Settings>,
    /// For a Proxy-Wasm file that holds several filters: which one is meant.
    pub root_id: String,
    /// `false` lets bodies stream past a Proxy-Wasm filter, which then sees only headers.
    pub buffer: bool,
    pub stage: PluginStage,
    pub mode: Mode,
    pub on_error: OnError,
    /// By default `fresh`, but `reused` for a Proxy-Wasm filter.
    pub instance: Option<Instance>,
    /// Processor time for one request.
    pub cpu: Span,
    /// Memory for one instance.
    pub memory: Size,
    /// Time for one request, waits included.
    pub timeout: Span,
    /// The most instances at once; further requests wait, within `timeout`.
    /// By default 64, but 256 for a Proxy-Wasm filter.
    pub max_instances: Option<NonZeroU16>,
    /// Grants a namespace of its own in the store.
    pub storage: bool,
    /// The most that namespace, or the shared data of a Proxy-Wasm filter, may hold.
    pub max_storage: Size,
    /// Grants HTTP calls to these upstreams.
    pub upstreams: List<String>,
}

impl Default for Plugin {
    fn default() -> Self {
        Self {
            path: PathBuf::new(),
            config: None,
            vm_config: None,
            root_id: String::new(),
            buffer: true,
            stage: PluginStage::Business,
            mode: Mode::Enforce,
            on_error: OnError::Deny,
            instance: None,
            cpu: Span(Duration::from_millis(50)),
            memory: Size(32 << 20),
            timeout: Span::seconds(2),
            max_instances: None,
            storage: false,
            max_storage: Size(256 << 20),
            upstreams: List::default(),
        }
    }
}

/// A table, or for a Proxy-Wasm filter a string too.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "serde_json::Value")]
#[schemars(extend("type" = ["object", "string"]))]
pub enum Settings {
    /// As JSON.
    Table(String),
    Text(String),
}

impl Settings {
    pub fn text(&self) -> &str {
        let (Self::Table(text) | Self::Text(text)) = self;
        text
    }
}

impl TryFrom<serde_json::Value> for Settings {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        match value {
            serde_json::Value::String(text) => Ok(Self::Text(text)),
            serde_json::Value::Object(_) => Ok(Self::Table(value.to_string())),
            _ => Err("expected a table, or a string for a Proxy-Wasm filter"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PluginStage {
    /// Before idempotency, so for replays too. May set the caller.
    Auth,
    /// Last before forwarding.
    Business,
}

/// What becomes of a request when the plugin fails.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnError {
    Deny,
    Allow,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Instance {
    /// A new instance for every request.
    Fresh,
    /// Faster, but an instance sees what its earlier requests left in memory.
    Reused,
}
