//! What every plugin gets: a log, the clock and random bytes.

use std::time::SystemTime;

use store::{Store, Time};

use super::state::State;
use super::wit::ordergate::plugin::host::Host;
pub(super) use super::wit::ordergate::plugin::host::Level;

const MAX_LINES: usize = 32;
const MAX_LINE: usize = 2 << 10;
const MAX_RANDOM: u32 = 1 << 16;

impl Host for State {
    fn log(&mut self, level: Level, message: String) {
        if self.invocation.logs.len() < MAX_LINES {
            self.invocation.logs.push((level, cut(message)));
        }
    }

    fn panicked(&mut self, message: String) {
        self.invocation.panic = Some(cut(message));
    }

    fn now(&mut self) -> u64 {
        self.invocation
            .store
            .as_ref()
            .map_or_else(|| Time::of(SystemTime::now()), Store::time_of_day)
            .0
    }

    fn random(&mut self, length: u32) -> wasmtime::Result<Vec<u8>> {
        wasmtime::ensure!(length <= MAX_RANDOM, "it asked for more than {MAX_RANDOM} random bytes");
        let mut bytes = vec![0; length as usize];
        rand::fill(&mut bytes[..]);
        Ok(bytes)
    }
}

pub(super) fn emit(level: Level, plugin: &str, request_id: &str, text: &str) {
    match level {
        Level::Info => tracing::info!(plugin, request_id, text, "plugin log"),
        Level::Warn => tracing::warn!(plugin, request_id, text, "plugin log"),
        Level::Error => tracing::error!(plugin, request_id, text, "plugin log"),
    }
}

/// As much of a plugin's text as the log takes.
pub(super) fn cut(text: String) -> String {
    if text.len() <= MAX_LINE { text } else { text[..text.floor_char_boundary(MAX_LINE)].into() }
}
