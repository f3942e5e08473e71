//! What a config's rules are made of, beside the config. A reload keeps those that it can.

use std::sync::Arc;

use config::Named;
use host::Plugin;
use proxy::problem::Pages;
use proxy::upstream::Upstream;

use crate::guards::auth::Auth;
use crate::workload::Workload;

#[derive(Default)]
pub struct Parts {
    pub upstreams: Named<Arc<Upstream>>,
    pub auth: Named<Arc<Auth>>,
    pub plugins: Named<Arc<Plugin>>,
    /// By the job's name, or by `verify_workload`.
    pub workloads: Named<Arc<Workload>>,
    pub pages: Pages,
}

impl Parts {
    /// No job's name has a space.
    pub fn verify_workload(route: &str) -> String {
        format!("verify {route}")
    }
}
