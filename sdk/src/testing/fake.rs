//! The contract's imports, with the signatures of the generated ones, over one state per thread.

pub(crate) mod host;
pub(crate) mod http;
pub(crate) mod storage;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use crate::Request;
use crate::http::Reply;

type Upstream = Rc<dyn Fn(&Request) -> Option<Reply>>;

pub(super) struct State {
    pub now: u64,
    pub is_auth_stage: bool,
    pub is_for_answer: bool,
    /// `None` unless storage is granted.
    pub max_storage: Option<usize>,
    pub is_store_down: bool,
    pub upstreams: HashMap<String, Upstream>,
    pub logs: Vec<String>,
    table: storage::Table,
}

impl State {
    pub(super) fn with<T>(act: impl FnOnce(&mut Self) -> T) -> T {
        thread_local!(static STATE: RefCell<State> = RefCell::default());
        STATE.with_borrow_mut(act)
    }

    pub(super) fn begin_check(&mut self) {
        self.logs.clear();
        self.table.keep_reservations();
    }
}

impl Default for State {
    fn default() -> Self {
        const START_OF_2030: u64 = 1_893_456_000_000;
        Self {
            now: START_OF_2030,
            is_auth_stage: false,
            is_for_answer: false,
            max_storage: None,
            is_store_down: false,
            upstreams: HashMap::new(),
            logs: Vec::new(),
            table: storage::Table::default(),
        }
    }
}
