//! What `explain` says of forwarding and settling, which are no stages.

use std::sync::Arc;

use host::Plugin;

use super::Planner;

impl Planner<'_> {
    pub(super) fn ending(&self, is_guarded: bool, editors: &[Arc<Plugin>]) -> Vec<String> {
        let manner = match is_guarded {
            true => "at most once, and heard out if the client leaves",
            false if !editors.iter().any(|plugin| plugin.sees_bodies()) => "streaming",
            false => "and read the whole answer",
        };
        let forward = self.route.upstream.iter().map(|name| {
            let has_certificate = self.all.upstreams[name].client_cert.is_some();
            let shown = if has_certificate { ", with its client_cert" } else { "" };
            format!("forward to {name}{shown}: {manner}")
        });
        let forward = ["strip_prefix", "rewrite"]
            .into_iter()
            .filter_map(|it| self.setting(it))
            .chain(forward);
        let settings = ["success", "failure", "read_after", "verify", "jobs"].into_iter();
        let settings = settings.chain(self.route.form_tokens(self.all).map(|_| "issue_token"));
        let editors = editors.iter().map(|it| format!("plugin {} sees the answer", it.grants.name));
        forward.chain(editors).chain(settings.filter_map(|name| self.setting(name))).collect()
    }
}
