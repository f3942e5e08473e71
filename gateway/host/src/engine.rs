//! The one wasmtime engine: compiling plugins, and the pool of their instances.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use proxy::request::{Digest, Hasher};
use wasmtime::component::{Component, Linker};
use wasmtime::{Enabled, Module, PoolingAllocationConfig};

use super::cache::{Artifact, Cache};
use super::clock::Clock;
use super::{filter, native};

pub struct Engine {
    pub(super) wasm: wasmtime::Engine,
    linker: Linker<native::State>,
    cache: Cache,
    compiled: Mutex<HashMap<Digest, Weak<Code>>>,
    lasting: Mutex<HashMap<String, Lasting>>,
    pub(super) clock: Arc<Clock>,
}

/// What stays with a plugin's name through a reload.
#[derive(Clone, Default)]
pub(super) struct Lasting {
    pub usage: Arc<native::Usage>,
    pub shared: Arc<filter::Shared>,
}

/// A compiled plugin.
pub struct Code {
    pub digest: Digest,
    pub(super) engine: Arc<Engine>,
    pub(super) compiled: Compiled,
}

pub(super) enum Compiled {
    Native(Arc<native::Code>),
    Filter(filter::Code),
}

impl Code {
    pub fn is_filter(&self) -> bool {
        matches!(self.compiled, Compiled::Filter(_))
    }

    /// A filter's instance also waits for the backend's answer, so a filter needs more of them.
    pub fn max_instances(&self, config: &config::Plugin) -> u16 {
        config.max_instances.map_or(if self.is_filter() { 256 } else { 64 }, u16::from)
    }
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
        let (linker, cache) = (native::Code::linker(&wasm)?, Cache::new(cache, &wasm));
        let (compiled, lasting, clock) = Default::default();
        Ok(Arc::new(Self { wasm, linker, cache, compiled, lasting, clock }))
    }

    /// Compiles the file, unless the same content is loaded already or is in the disk cache.
    pub async fn load(self: &Arc<Self>, path: PathBuf) -> anyhow::Result<Arc<Code>> {
        let engine = self.clone();
        let load = move || engine.compile(&path).with_context(|| path.display().to_string());
        tokio::task::spawn_blocking(load).await?
    }

    pub(super) fn lasting(&self, plugin: &str) -> Lasting {
        self.lasting.lock().entry(plugin.into()).or_default().clone()
    }

    fn compile(self: &Arc<Self>, path: &Path) -> anyhow::Result<Arc<Code>> {
        let bytes = std::fs::read(path).context("can't be read")?;
        let digest = Hasher::default().part(&bytes).finish();
        if let Some(code) = self.compiled.lock().get(&digest).and_then(Weak::upgrade) {
            return Ok(code);
        }
        let compiled = match self.cache.get_or(&digest, || self.translate(&bytes))? {
            Artifact::Component(it) => {
                Compiled::Native(native::Code::link(&it, &self.linker)?.into())
            }
            Artifact::Module(it) => Compiled::Filter(filter::Code::link(&it)?),
        };
        let code = Arc::new(Code { digest, engine: self.clone(), compiled });
        let mut compiled = self.compiled.lock();
        compiled.retain(|_, code| code.strong_count() > 0);
        compiled.insert(digest, Arc::downgrade(&code));
        Ok(code)
    }

    /// A filter stays a module, and any other module is wrapped in a component.
    fn translate(&self, bytes: &[u8]) -> anyhow::Result<Artifact> {
        ensure!(bytes.starts_with(b"\0asm"), "is not a WebAssembly file");
        let artifact = if bytes.starts_with(b"\0asm\x01\0\0\0") {
            // First, since the encoder panics on a file that is cut short.
            let valid = Module::validate(&self.wasm, bytes).map_err(anyhow::Error::from);
            valid.context("is damaged WebAssembly")?;
            match filter::Code::is_declared_by(bytes)? {
                true => Module::new(&self.wasm, bytes).map(Artifact::Module),
                false => {
                    Component::new(&self.wasm, native::Code::wrap(bytes)?).map(Artifact::Component)
                }
            }
        } else {
            Component::new(&self.wasm, bytes).map(Artifact::Component)
        };
        let artifact = artifact.map_err(anyhow::Error::from);
        artifact.context("is not valid WebAssembly, or asks for more than a plugin gets")
    }
}
