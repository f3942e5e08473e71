//! What an instance has of the host: its grants, its request, and its memory's limit.

use std::sync::Arc;

use bytesize::ByteSize;
use store::{Reservation, Store};
use wasmtime::ResourceLimiter;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::Grants;
use super::wit::ordergate::plugin::host::Level;
use super::wit::ordergate::plugin::types;

/// What the host's functions see.
pub(super) struct State {
    pub grants: Arc<Grants>,
    pub invocation: Invocation,
    pub memory: usize,
    /// Made on first use: the SDK's plugins have none.
    wasi: Option<Box<(WasiCtx, ResourceTable)>>,
}

/// The part of the state that belongs to one request.
#[derive(Default)]
pub(super) struct Invocation {
    /// `None` while the plugin checks its config.
    pub store: Option<Store>,
    pub request_id: Option<http::HeaderValue>,
    pub reservations: Vec<Reservation>,
    /// The call is `answer`, and not `check`.
    pub is_for_answer: bool,
    pub logs: Vec<(Level, String)>,
    pub panic: Option<String>,
}

impl State {
    pub(super) fn new(grants: Arc<Grants>) -> Self {
        Self { grants, invocation: Invocation::default(), memory: 0, wasi: None }
    }
}

impl types::Host for State {}

impl ResourceLimiter for State {
    fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let (wanted, limit) = (self.memory.saturating_add(to - from), *self.grants.config.memory);
        if wanted > limit {
            wasmtime::bail!("it wanted more than its `memory` of {}", ByteSize(limit as u64));
        }
        self.memory = wanted;
        Ok(true)
    }

    fn table_growing(&mut self, _: usize, _: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        // The pool bounds tables.
        Ok(true)
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let (ctx, table) = &mut **self.wasi.get_or_insert_with(|| {
            let mut table = ResourceTable::new();
            table.set_max_capacity(1024);
            let mut ctx = WasiCtx::builder();
            ctx.allow_tcp(false)
                .allow_udp(false)
                .allow_ip_name_lookup(false)
                .max_random_size(1 << 16);
            Box::new((ctx.build(), table))
        });
        WasiCtxView { ctx, table }
    }
}
