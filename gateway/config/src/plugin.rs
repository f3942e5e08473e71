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
    pub config: serde_json::Map<String, serde_json::Value>,
    pub stage: PluginStage,
    pub mode: Mode,
    pub on_error: OnError,
    pub instance: Instance,
    /// Processor time for one request.
    pub cpu: Span,
    /// Memory for one instance.
    pub memory: Size,
    /// Time for one request, waits included.
    pub timeout: Span,
    /// The most instances at once; further requests wait, within `timeout`.
    pub max_instances: NonZeroU16,
    /// Grants a namespace of its own in the store.
    pub storage: bool,
    /// The most that namespace may hold.
    pub max_storage: Size,
    /// Grants HTTP calls to these upstreams.
    pub upstreams: List<String>,
}

impl Default for Plugin {
    fn default() -> Self {
        Self {
            path: PathBuf::new(),
            config: serde_json::Map::new(),
            stage: PluginStage::Business,
            mode: Mode::Enforce,
            on_error: OnError::Deny,
            instance: Instance::Fresh,
            cpu: Span(Duration::from_millis(50)),
            memory: Size(32 << 20),
            timeout: Span::seconds(2),
            max_instances: const { NonZeroU16::new(64).unwrap() },
            storage: false,
            max_storage: Size(256 << 20),
            upstreams: List::default(),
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
