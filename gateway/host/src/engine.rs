//! The one wasmtime engine: compiling plugins, and the pool of their instances.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use anyhow::{Context, bail, ensure};
use parking_lot::Mutex;
use proxy::request::{Digest, Hasher};
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};
use wasmtime::{Enabled, Module, PoolingAllocationConfig};

use super::cache::Cache;
use super::clock::Clock;
use super::state::State;
use super::storage::Usage;
use super::wit::answering::AnsweringIndices;
use super::wit::{Plugin, PluginIndices};

const CONTRACT: &str = "ordergate:plugin/guest@";
const ANSWERS: &str = "ordergate:plugin/answers@";

pub struct Engine {
    pub(super) wasm: wasmtime::Engine,
    linker: Linker<State>,
    cache: Cache,
    compiled: Mutex<HashMap<Digest, Weak<Code>>>,
    /// By the plugin's name, so that a reload doesn't forget what it has stored.
    usage: Mutex<HashMap<String, Arc<Usage>>>,
    pub(super) clock: Arc<Clock>,
}

/// A compiled plugin.
pub struct Code {
    pub digest: Digest,
    pub(super) engine: Arc<Engine>,
    pub(super) pre: InstancePre<State>,
    pub(super) checking: PluginIndices,
    /// If it exports `answers`.
    pub(super) answering: Option<AnsweringIndices>,
}

impl Engine {
    /// The most instances of all plugins together. Each reserves address space, not memory.
    pub const INSTANCES: u32 = 2048;

    pub fn new(cache: Option<PathBuf>) -> anyhow::Result<Arc<Self>> {
        let engine = Self::with_clock_stopped(cache)?;
        engine.clock.start(engine.wasm.clone())?;
        Ok(engine)
    }

    /// For a simulation, in which real time must not decide when a guest yields.
    pub fn with_clock_stopped(cache: Option<PathBuf>) -> anyhow::Result<Arc<Self>> {
        // Requests on the old config keep their instances through a reload.
        let slots = Self::INSTANCES * 2;
        let mut pool = PoolingAllocationConfig::new();
        pool.total_component_instances(slots)
            .total_core_instances(slots * 64)
            .total_memories(slots)
            .total_stacks(slots)
            .total_tables(slots * 4)
            .max_memories_per_component(2)
            .max_tables_per_component(8)
            .table_elements(50_000)
            .table_keep_resident(64 << 10)
            .linear_memory_keep_resident(2 << 20)
            .pagemap_scan(Enabled::Auto);
        let mut config = wasmtime::Config::new();
        config.epoch_interruption(true).allocation_strategy(pool);
        let wasm = wasmtime::Engine::new(&config)?;
        let mut linker = Linker::new(&wasm);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;

        let (compiled, usage, clock) = Default::default();
        let cache = Cache::new(cache, &wasm);
        Ok(Arc::new(Self { wasm, linker, cache, compiled, usage, clock }))
    }

    /// Compiles the file, unless the same content is loaded already or is in the disk cache.
    pub async fn load(self: &Arc<Self>, path: PathBuf) -> anyhow::Result<Arc<Code>> {
        let engine = self.clone();
        let load = move || engine.compile(&path).with_context(|| path.display().to_string());
        tokio::task::spawn_blocking(load).await?
    }

    pub(super) fn usage_of(&self, plugin: &str) -> Arc<Usage> {
        self.usage.lock().entry(plugin.into()).or_default().clone()
    }

    fn compile(self: &Arc<Self>, path: &Path) -> anyhow::Result<Arc<Code>> {
        let bytes = std::fs::read(path).context("can't be read")?;
        let digest = Hasher::default().part(&bytes).finish();
        if let Some(code) = self.compiled.lock().get(&digest).and_then(Weak::upgrade) {
            return Ok(code);
        }
        let component = self.cache.get_or(&digest, || {
            Component::new(&self.wasm, as_component(&self.wasm, bytes)?)
                .map_err(anyhow::Error::from)
                .context("is not valid WebAssembly, or asks for more than a plugin gets")
        })?;
        let kind = component.component_type();
        match kind.exports(&self.wasm).find_map(|(name, _)| name.strip_prefix(CONTRACT)) {
            Some(version) => ensure!(
                version.starts_with("1."),
                "is built for version {version} of the plugin contract, and this gateway serves \
                 1.0.0 to 1.1.0; build it again with the matching SDK"
            ),
            None => bail!("is not an ordergate plugin: it doesn't export `{CONTRACT}1.0.0`"),
        }
        let pre = self.linker.instantiate_pre(&component).map_err(anyhow::Error::from);
        let pre = pre.context(UNSERVED)?;
        let broken =
            |error| anyhow::Error::from(error).context("doesn't keep to the plugin contract");
        let checking = PluginIndices::new(&pre).map_err(broken)?;
        let sees_answers = kind.exports(&self.wasm).any(|(name, _)| name.starts_with(ANSWERS));
        let answering =
            sees_answers.then(|| AnsweringIndices::new(&pre)).transpose().map_err(broken)?;
        let code = Arc::new(Code { digest, engine: self.clone(), pre, checking, answering });
        let mut compiled = self.compiled.lock();
        compiled.retain(|_, code| code.strong_count() > 0);
        compiled.insert(digest, Arc::downgrade(&code));
        Ok(code)
    }
}

const UNSERVED: &str = "has an import that this gateway doesn't serve (it serves 1.0.0 to 1.1.0 of \
                        the plugin contract, and WASI 0.2)";

/// Wraps the core module that cargo builds; a component stays as it is.
fn as_component(engine: &wasmtime::Engine, bytes: Vec<u8>) -> anyhow::Result<Vec<u8>> {
    ensure!(bytes.starts_with(b"\0asm"), "is not a WebAssembly file");
    if !bytes.starts_with(b"\0asm\x01\0\0\0") {
        return Ok(bytes);
    }
    // First, since the encoder panics on a file that is cut short.
    Module::validate(engine, &bytes)
        .map_err(anyhow::Error::from)
        .context("is damaged WebAssembly")?;
    let wrap =
        || wit_component::ComponentEncoder::default().validate(true).module(&bytes)?.encode();
    wrap().map_err(|error| match format!("{error:#}").contains("failed to resolve import") {
        true => error.context(UNSERVED),
        false => error.context("is not built with the SDK"),
    })
}
