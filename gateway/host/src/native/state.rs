//! What an instance has of the host: its grants, its request, and its memory's limit.

use std::sync::Arc;

use store::{Reservation, Store};
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::Usage;
use super::wit::ordergate::plugin::types;
use crate::Grants;
use crate::limits::Memory;
use crate::log::Log;

/// What the host's functions see.
pub(crate) struct State {
    pub(super) grants: Arc<Grants>,
    pub(super) usage: Arc<Usage>,
    pub(super) invocation: Invocation,
    pub(super) memory: Memory,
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
    pub reserved_earlier: Vec<Reservation>,
    /// The call is `answer`, and not `check`.
    pub is_for_answer: bool,
    pub log: Log,
}

impl State {
    pub(super) fn new(grants: &Arc<Grants>, usage: &Arc<Usage>) -> Self {
        let (invocation, memory) = (Invocation::default(), Memory::new(grants));
        Self { grants: grants.clone(), usage: usage.clone(), invocation, memory, wasi: None }
    }
}

impl types::Host for State {}

impl AsMut<Memory> for State {
    fn as_mut(&mut self) -> &mut Memory {
        &mut self.memory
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
