//! The fake log, clock and random bytes.

use std::hash::{BuildHasher, RandomState};

use super::State;
use crate::__private::wit::ordergate::plugin::host::Level;

pub(crate) fn log(level: Level, message: &str) {
    let level = match level {
        Level::Info => "info",
        Level::Warn => "warn",
        Level::Error => "error",
    };
    State::with(|state| {
        if state.logs.len() < 32 {
            state.logs.push(format!("{level}: {}", &message[..message.floor_char_boundary(2048)]));
        }
    });
}

pub(crate) fn now() -> u64 {
    State::with(|state| state.now)
}

pub(crate) fn random(length: u32) -> Vec<u8> {
    assert!(length <= 65_536, "a plugin can ask for at most 65,536 random bytes");
    let seeded = RandomState::new();
    (0..length).map(|index| seeded.hash_one(index) as u8).collect()
}
