//! What every plugin gets: a log, the clock and random bytes.

use std::time::SystemTime;

use store::{Store, Time};

use super::state::State;
use super::wit::ordergate::plugin::host::{Host, Level};
use crate::log;

const MAX_RANDOM: u32 = 1 << 16;

impl Host for State {
    fn log(&mut self, level: Level, message: String) {
        let level = match level {
            Level::Info => log::Level::Info,
            Level::Warn => log::Level::Warn,
            Level::Error => log::Level::Error,
        };
        self.invocation.log.push(level, &message);
    }

    fn panicked(&mut self, message: String) {
        self.invocation.log.panic = Some(log::cut(&message));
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
