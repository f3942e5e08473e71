//! The limit on open files, divided so that clients can't take those of the store and the backends.

use std::sync::{Arc, LazyLock};

use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::Room;

/// For the log, the listeners, Redis, name lookups, and the files that a reload or a compaction reads.
const SUNDRY: usize = 96;
/// Clients leave the backends this many, or half of a smaller limit.
const FOR_BACKENDS: usize = 2048;

/// The first use raises the process's soft limit, which is often 1,024, to its hard one.
pub static FILES: LazyLock<Files> = LazyLock::new(|| {
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let limit = getrlimit(Resource::Nofile).current.map_or(1 << 30, |limit| limit as usize);
    let (for_store, for_admin) = ((limit / 8).clamp(10, 900), (limit / 32).clamp(4, 256));
    let for_traffic = limit.saturating_sub(for_store + for_admin + SUNDRY).max(2);
    let (admin, traffic) = (Room::new(for_admin), Room::new(for_traffic));
    Files { limit, for_store, for_traffic, admin, traffic }
});

pub struct Files {
    pub limit: usize,
    pub for_store: usize,
    for_traffic: usize,
    /// A seat for each connection.
    pub admin: Arc<Room>,
    /// A seat for each connection with a client or a backend.
    pub traffic: Arc<Room>,
}

impl Files {
    /// How many of the `wanted` clients there is room for.
    pub fn clients(&self, wanted: usize) -> usize {
        wanted.min(self.for_traffic - FOR_BACKENDS.min(self.for_traffic / 2))
    }
}

pub fn none_left() -> std::io::Error {
    Errno::MFILE.into()
}

/// Whether the cause is this process's or this machine's limit on open files.
pub fn is_exhaustion(error: &std::io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}
