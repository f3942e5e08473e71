//! `explain`: the route that a request takes, and its stages in order.

use anyhow::anyhow;
use clap::Args;

use super::ConfigPath;
use super::output::say;
use super::sample::Sample;
use crate::config::Stage;
use crate::pipeline::{Route, Rules};
use crate::problem::Problem;
use crate::template::Phase;

#[derive(Args)]
pub(super) struct Explain {
    #[command(flatten)]
    config: ConfigPath,
    method: String,
    /// The path and query, or a whole URL
    path: String,
    #[command(flatten)]
    sample: Sample,
}

impl Explain {
    pub(super) async fn perform(self) -> anyhow::Result<()> {
        let rules = self.config.rules().await?;
        let mut request = self.sample.request(&self.method, &self.path)?;
        let refused = |why: Problem| anyhow!("{} {}: {why}", why.kind().0.as_u16(), why.code());
        let route = rules.router.choose(&mut request).await.map_err(refused)?;
        say(format!("route {} ({})", route.name, route.config.path.text))?;
        say(format!("canonical path {}", request.path))?;
        request
            .params
            .iter()
            .try_for_each(|(name, value)| say(format!("{{path.{name}}} = {value}")))?;
        stages(route, &rules)
            .iter()
            .zip(1..)
            .try_for_each(|(stage, number)| say(format!("{number:>3}. {stage}")))
    }
}

fn stages(route: &Route, rules: &Rules) -> Vec<String> {
    let setting = |name: &'static str| {
        let value = rules.config.file.setting(&["routes", &route.name, name])?;
        Some(format!("{name} = {value}"))
    };
    let limits = |phase| route.limits(phase).iter().map(|limit| format!("limit {}", limit.name));
    let plugins =
        |stage| route.plugins(stage).iter().map(|plugin| format!("plugin {}", plugin.grants.name));
    let manner = if route.is_guarded {
        "at most once, and heard out if the client leaves"
    } else {
        "streaming"
    };
    (limits(Phase::Head))
        .chain(["auth", "caller"].into_iter().filter_map(setting))
        .chain(limits(Phase::Authenticated))
        .chain(route.reads_body.then(|| "read the body".into()))
        .chain(limits(Phase::Body))
        .chain(plugins(Stage::Auth))
        .chain(limits(Phase::AuthPlugins))
        .chain(
            ["roles", "issue_token", "idempotency", "lock", "entity"]
                .into_iter()
                .filter_map(setting),
        )
        .chain(plugins(Stage::Business))
        .chain(
            route.upstream.iter().map(|upstream| format!("forward to {}: {manner}", upstream.name)),
        )
        .chain(["success", "jobs"].into_iter().filter_map(setting))
        .collect()
}
