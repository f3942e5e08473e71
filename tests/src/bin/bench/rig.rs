//! What every measurement shares: the backend, a certificate and a folder.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ordergate_tests::{Authority, target};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::TempDir;

use crate::peers::Peer;
use crate::system::{self, LOAD_CORE};

pub(crate) struct Rig {
    pub binary: PathBuf,
    /// The length of one measurement.
    pub turn: Duration,
    pub authority: Authority,
    backend: Peer,
    folder: TempDir,
}

impl Rig {
    pub(crate) async fn start(binary: &Path, turn: Duration) -> Self {
        system::pin(std::process::id(), LOAD_CORE).await;
        let most = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
        // Not in /tmp, which may be in memory, where a sync costs nothing.
        let folder = TempDir::new_in(tools()).expect("the folder that tests/bench/setup makes");
        let authority = Authority::generate();
        let identity = authority.issue(&["127.0.0.1"]);
        std::fs::write(folder.path().join("cert.pem"), identity.cert).unwrap();
        std::fs::write(folder.path().join("key.pem"), identity.key).unwrap();
        let binary = std::path::absolute(binary).unwrap();
        Self { binary, turn, authority, backend: Peer::backend().await, folder }
    }

    pub(crate) fn backend(&self) -> SocketAddr {
        self.backend.address()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

/// Where `tests/bench/setup` puts Envoy and its filter.
pub(crate) fn tools() -> PathBuf {
    target().join("bench")
}
