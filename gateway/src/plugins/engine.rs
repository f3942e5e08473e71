//! The one wasmtime engine: compiling plugins, the pool of instances, and the clock that stops
//! them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use parking_lot::Mutex;
use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Enabled, Module, PoolingAllocationConfig};

use super::cache::Cache;
use super::instance::State;
use super::storage::Usage;
use super::wit::{Plugin, PluginPre};
use crate::request::{Digest, Hasher};

/// How long a guest runs before others get a turn. Each tick costs two context switches, so the
/// short one is used only for a while after a guest has been seen to run long.
const TICK: Duration = Duration::from_millis(8);
const SHORT_TICK: Duration = Duration::from_millis(1);
const SHORT_TICKS: usize = 1000;
const CONTRACT: &str = "ordergate:plugin/guest@";

pub(crate) struct Engine {
    pub(super) wasm: wasmtime::Engine,
    linker: Linker<State>,
    cache: Cache,
    compiled: Mutex<HashMap<Digest, Weak<Code>>>,
    /// By the plugin's name, so that a reload doesn't forget what it has stored.
    usage: Mutex<HashMap<String, Arc<Usage>>>,
    ticker: Thread,
    clock: Arc<Clock>,
}

#[derive(Default)]
struct Clock {
    running: AtomicUsize,
    short_ticks_left: AtomicUsize,
}

/// A compiled plugin.
pub(crate) struct Code {
    pub digest: Digest,
    pub(super) engine: Arc<Engine>,
    pub(super) pre: PluginPre<State>,
}

/// Keeps the clock ticking.
pub(super) struct Running<'a>(&'a AtomicUsize);

impl Engine {
    /// The most instances of all plugins together. Each reserves address space, not memory.
    pub(crate) const INSTANCES: u32 = 2048;

    pub(crate) fn new(cache: Option<PathBuf>) -> anyhow::Result<Arc<Self>> {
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

        let clock = Arc::new(Clock::default());
        let (engine, shared) = (wasm.clone(), clock.clone());
        let ticker = thread::Builder::new().name("epochs".into()).spawn(move || {
            // In a simulation, real time must not decide when a guest yields.
            while !cfg!(test) {
                // A wake-up always earns a tick, although its guest may have finished: otherwise
                // every quick check would have to wake this thread again.
                if shared.running.load(SeqCst) == 0 {
                    thread::park();
                }
                let hurry = shared
                    .short_ticks_left
                    .fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1));
                thread::sleep(if hurry.is_ok() { SHORT_TICK } else { TICK });
                engine.increment_epoch();
            }
        })?;
        let (compiled, usage) = Default::default();
        let (cache, ticker) = (Cache::new(cache, &wasm), ticker.thread().clone());
        Ok(Arc::new(Self { wasm, linker, cache, compiled, usage, ticker, clock }))
    }

    /// Compiles the file, unless the same content is loaded already or is in the disk cache.
    pub(crate) async fn load(self: &Arc<Self>, path: PathBuf) -> anyhow::Result<Arc<Code>> {
        let engine = self.clone();
        let load = move || engine.compile(&path).with_context(|| path.display().to_string());
        tokio::task::spawn_blocking(load).await?
    }

    pub(super) fn usage_of(&self, plugin: &str) -> Arc<Usage> {
        self.usage.lock().entry(plugin.into()).or_default().clone()
    }

    pub(super) fn run(&self) -> Running<'_> {
        if self.clock.running.fetch_add(1, SeqCst) == 0 {
            self.ticker.unpark();
        }
        Running(&self.clock.running)
    }

    /// Notes that a guest has run for `slice` without a break.
    pub(super) fn saw(&self, slice: Duration) {
        if slice > SHORT_TICK / 2 {
            self.clock.short_ticks_left.store(SHORT_TICKS, SeqCst);
        }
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
                 1.0.0; build it again with the matching SDK"
            ),
            None => bail!("is not an ordergate plugin: it doesn't export `{CONTRACT}1.0.0`"),
        }
        let pre = self.linker.instantiate_pre(&component).map_err(anyhow::Error::from);
        let pre = pre.context(UNSERVED)?;
        let pre = PluginPre::new(pre).map_err(anyhow::Error::from);
        let pre = pre.context("doesn't keep to the plugin contract")?;
        let code = Arc::new(Code { digest, engine: self.clone(), pre });
        let mut compiled = self.compiled.lock();
        compiled.retain(|_, code| code.strong_count() > 0);
        compiled.insert(digest, Arc::downgrade(&code));
        Ok(code)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

const UNSERVED: &str = "has an import that this gateway doesn't serve (it serves version 1.0.0 of \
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
