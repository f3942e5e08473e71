//! What an edition is made of, beside the config. A reload keeps those that it can.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use config::Named;
use host::Plugin;
use proxy::problem::Pages;
use proxy::upstream::Upstream;
use room::Room;
use rule::Schema;

use crate::guards::auth::Auth;
use crate::workload::Workload;

pub struct Parts {
    pub upstreams: Named<Arc<Upstream>>,
    pub auth: Named<Arc<Auth>>,
    /// By the rule's name.
    pub schemas: Named<Arc<Schema>>,
    pub plugins: Named<Arc<Plugin>>,
    /// By the job's name, or by `verify_workload`.
    pub workloads: Named<Arc<Workload>>,
    pub pages: Pages,
    /// By the name of the route that has the `respond`.
    pub responses: Named<http::Response<Bytes>>,
    /// Known once it is listened on.
    pub https_port: Arc<OnceLock<u16>>,
    /// The room that `server.max_guarded` bounds.
    pub guarded: Arc<Room>,
}

impl Default for Parts {
    fn default() -> Self {
        let (upstreams, auth, schemas, plugins, workloads) = Default::default();
        let ((pages, responses, https_port), guarded) = (Default::default(), Room::new(usize::MAX));
        Self { upstreams, auth, schemas, plugins, workloads, pages, responses, https_port, guarded }
    }
}

impl Parts {
    /// The files that the config names only through its schemas.
    pub fn referred_files(&self) -> impl Iterator<Item = PathBuf> {
        self.schemas.values().flat_map(|schema| schema.parts.clone())
    }

    /// No job's name has a space.
    pub fn verify_workload(route: &str) -> String {
        format!("verify {route}")
    }
}
