//! Follows a script, from the header `x-script` or else from its config. A script is a JSON object
//! with a list of steps for each callback, such as `{"headers": ["set x-a 1", "pause"]}`.
//! What steps find out is noted, and the steps `tell` and `reply` pass the notes on.
#![cfg(target_arch = "wasm32")]
#![allow(clippy::unwrap_used, reason = "a wrong script fails its test")]

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::{Duration, UNIX_EPOCH};

use proxy_wasm::hostcalls as host;
use proxy_wasm::traits::{Context, HttpContext, RootContext};
use proxy_wasm::types::{Action, BufferType, ContextType, LogLevel, MapType, MetricType};

type Script = HashMap<String, Vec<String>>;

proxy_wasm::main! {{
    proxy_wasm::set_log_level(LogLevel::Info);
    proxy_wasm::set_root_context(|_| Box::new(Actor::default()));
}}

thread_local! {
    static SERVED: Cell<u32> = const { Cell::new(0) };
    static VM_CONFIG: RefCell<String> = const { RefCell::new(String::new()) };
    /// The request that the next tick resumes.
    static SLEEPER: Cell<Option<u32>> = const { Cell::new(None) };
}

#[derive(Default)]
struct Actor {
    id: u32,
    script: Script,
    notes: Vec<String>,
    has_response: bool,
}

impl RootContext for Actor {
    fn on_vm_start(&mut self, _: usize) -> bool {
        VM_CONFIG.set(text(self.get_vm_configuration()));
        true
    }

    fn on_configure(&mut self, size: usize) -> bool {
        if size > 0 {
            let Ok(script) = serde_json::from_slice(&self.get_plugin_configuration().unwrap())
            else {
                host::log(LogLevel::Error, "that is no script").unwrap();
                return false;
            };
            self.script = script;
        }
        self.act("configure");
        true
    }

    fn on_tick(&mut self) {
        self.act("tick");
        if SLEEPER.take().is_some_and(|id| host::set_effective_context(id).is_ok()) {
            host::resume_http_request().unwrap();
        }
    }

    fn get_type(&self) -> Option<ContextType> {
        Some(ContextType::HttpContext)
    }

    fn create_http_context(&self, id: u32) -> Option<Box<dyn HttpContext>> {
        SERVED.set(SERVED.get() + 1);
        Some(Box::new(Self { id, script: self.script.clone(), ..Self::default() }))
    }
}

impl Context for Actor {
    fn on_http_call_response(&mut self, _: u32, _: usize, size: usize, _: usize) {
        let status = self.get_http_call_response_header(":status").unwrap_or("failed".into());
        self.notes.push(format!("{status} {}", text(self.get_http_call_response_body(0, size))));
        self.act("called");
    }
}

impl HttpContext for Actor {
    fn on_http_request_headers(&mut self, _: usize, has_ended: bool) -> Action {
        if let Some(script) = self.get_http_request_header("x-script") {
            self.script = serde_json::from_str(&script).unwrap();
        }
        self.act(if has_ended { "headers alone" } else { "headers before body" });
        self.act("headers")
    }

    fn on_http_request_body(&mut self, _: usize, has_ended: bool) -> Action {
        if has_ended { self.act("body") } else { Action::Pause }
    }

    fn on_http_response_headers(&mut self, _: usize, _: bool) -> Action {
        self.has_response = true;
        self.act("response headers")
    }

    fn on_http_response_body(&mut self, _: usize, has_ended: bool) -> Action {
        if has_ended { self.act("response body") } else { Action::Pause }
    }

    fn on_log(&mut self) {
        self.act("log");
    }
}

impl Actor {
    fn act(&mut self, callback: &str) -> Action {
        let steps = self.script.get(callback).cloned().unwrap_or_default();
        for step in &steps {
            let words = Vec::from_iter(step.splitn(3, ' ').chain(["", ""]));
            let note = self.step(words[0], words[1], words[2]);
            self.notes.extend(note);
        }
        let pauses = steps.iter().any(|step| step == "pause" || step.starts_with("reply"));
        if pauses { Action::Pause } else { Action::Continue }
    }

    fn step(&self, verb: &str, first: &str, rest: &str) -> Option<String> {
        let (map, buffer) = match self.has_response {
            false => (MapType::HttpRequestHeaders, BufferType::HttpRequestBody),
            true => (MapType::HttpResponseHeaders, BufferType::HttpResponseBody),
        };
        let notes = serde_json::to_string(&self.notes).unwrap();
        let path = || Vec::from_iter(first.split('.'));
        let metric = |kind| host::define_metric(kind, first).unwrap();
        match verb {
            "note" => return Some(first.into()),
            "get" => return Some(text(host::get_map_value_bytes(map, first).unwrap())),
            "list" => {
                let mut all = host::get_map(map).unwrap();
                all.retain(|(name, _)| name.starts_with(first));
                return Some(format!("{all:?}"));
            }
            "read" => return Some(text(host::get_buffer(buffer, 0, 1 << 30).unwrap())),
            "property" => return Some(text(host::get_property(path()).unwrap())),
            "number" => {
                let bytes = host::get_property(path()).unwrap().unwrap();
                return Some(u64::from_le_bytes(bytes.try_into().unwrap()).to_string());
            }
            "served" => return Some(SERVED.get().to_string()),
            "vm" => return Some(VM_CONFIG.with_borrow(String::clone)),
            "now" => {
                return Some(
                    self.get_current_time()
                        .duration_since(UNIX_EPOCH)
                        .unwrap()
                        .as_secs()
                        .to_string(),
                );
            }
            "shared" => return Some(text(self.get_shared_data(first).0)),
            "swap" => {
                let version =
                    self.get_shared_data(first).1.map(|it| it + u32::from(rest == "stale"));
                return Some(format!(
                    "{:?}",
                    self.set_shared_data(first, Some(rest.as_bytes()), version)
                ));
            }
            "metric" => {
                return Some(host::get_metric(metric(MetricType::Counter)).unwrap().to_string());
            }
            "call" => {
                let head = vec![
                    (":method", "POST"),
                    (":path", rest),
                    (":authority", "called"),
                    ("x-from", "filter"),
                ];
                let time = Duration::from_secs(30);
                let called =
                    self.dispatch_http_call(first, head, Some(notes.as_bytes()), Vec::new(), time);
                return called.err().map(|status| format!("{status:?}"));
            }
            "unserved" => {
                let grpc = self.dispatch_grpc_call("a", "b", "c", Vec::new(), None, Duration::ZERO);
                let (queue, foreign) =
                    (self.resolve_shared_queue("", "q"), self.call_foreign_function("f", None));
                return Some(format!("{grpc:?} {queue:?} {foreign:?}"));
            }
            "set" => host::set_map_value(map, first, Some(rest)).unwrap(),
            "add" => host::add_map_value(map, first, rest).unwrap(),
            "remove" => host::remove_map_value(map, first).unwrap(),
            "rewrite" => {
                let all = host::get_map(map).unwrap();
                let kept = all.iter().filter(|(name, _)| name != first);
                host::set_map(map, kept.map(|(name, value)| (&**name, &**value)).collect())
                    .unwrap();
            }
            "tell" => host::add_map_value(map, "x-notes", &notes).unwrap(),
            "write" => host::set_buffer(buffer, 0, 1 << 30, first.as_bytes()).unwrap(),
            "prepend" => host::set_buffer(buffer, 0, 0, first.as_bytes()).unwrap(),
            "append" => host::set_buffer(buffer, 1 << 30, 0, first.as_bytes()).unwrap(),
            "put" => host::set_property(path(), Some(rest.as_bytes())).unwrap(),
            "reply" => self.send_http_response(
                first.parse().unwrap(),
                vec![("x-by", "filter")],
                Some(notes.as_bytes()),
            ),
            "resume" if self.has_response => self.resume_http_response(),
            "resume" => self.resume_http_request(),
            "reset" => self.reset_http_request(),
            "every" => {
                host::set_tick_period(Duration::from_millis(first.parse().unwrap())).unwrap()
            }
            "sleep" => SLEEPER.set(Some(self.id)),
            "count" => host::increment_metric(metric(MetricType::Counter), 1).unwrap(),
            "gauge" => {
                host::record_metric(metric(MetricType::Gauge), rest.parse().unwrap()).unwrap()
            }
            "sample" => {
                host::record_metric(metric(MetricType::Histogram), rest.parse().unwrap()).unwrap()
            }
            "say" => host::log(LogLevel::Warn, &notes).unwrap(),
            "leak" => std::mem::forget(std::hint::black_box(vec![
                1_u8;
                first.parse::<usize>().unwrap()
                    << 20
            ])),
            "spin" => loop {
                std::hint::black_box(());
            },
            "pause" => {}
            _ => panic!("no step `{verb}`"),
        }
        None
    }
}

fn text(bytes: Option<Vec<u8>>) -> String {
    bytes.map_or("none".into(), |bytes| String::from_utf8_lossy(&bytes).into())
}
