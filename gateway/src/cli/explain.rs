//! `explain`: the route that a request takes, and its stages in order.

use anyhow::anyhow;
use clap::Args;
use proxy::problem::Problem;

use super::ConfigPath;
use super::output::say;
use super::sample::Sample;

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
        let edition = self.config.edition().await?;
        let mut request = self.sample.request(&self.method, &self.path)?;
        let refused = |why: Problem| anyhow!("{} {}: {why}", why.kind().0.as_u16(), why.code());
        let route = edition.router.choose(&mut request, &mut None).await.map_err(refused)?;
        say(format!("route {} ({})", route.name, route.config.path.text))?;
        say(format!("canonical path {}", request.path))?;
        request
            .params
            .iter()
            .try_for_each(|(name, value)| say(format!("{{path.{name}}} = {value}")))?;
        // Those that apply to every route, and are set to something else than `false`.
        let of_gateway = |keys: [&str; 2]| {
            let value =
                edition.config.file.setting(&keys).filter(|it| it.as_bool() != Some(false))?;
            Some(format!("{} = {value}", keys.join(".")))
        };
        let first = [
            ["server", "proxy_protocol"],
            ["server", "forwarded_header"],
            ["tls", "acme"],
            ["tls", "redirect"],
        ];
        let stages = (first.into_iter().filter_map(of_gateway))
            .chain(route.plan.explain().cloned())
            .chain(of_gateway(["server", "compress"]));
        stages.zip(1..).try_for_each(|(stage, number)| say(format!("{number:>3}. {stage}")))
    }
}
