//! Swaps in a new config: all of it or none, and one reload at a time.

use std::sync::Arc;
use std::time::SystemTime;

use config::{Config, Diagnostics};
use engine::pipeline::Gateway;
use store::Time;
use telemetry::{METRICS, labels};
use tokio::signal::unix::Signal;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::front::Front;
use super::watch::{POLL, Stamps, Watcher};
use super::{Builder, Built, changes, continuity};
use crate::admin::{Admin, Reload, ReloadRequest};

pub(super) struct Reloader {
    builder: Builder,
    admin: Arc<Admin>,
    front: Arc<Front>,
    watcher: Watcher,
    /// The files as they were for the config that is serving.
    serving: Stamps,
    /// The settings that the process started with.
    at_start: toml::Table,
    /// Stops the serving config's background work.
    _background: DropGuard,
}

impl Reloader {
    pub(super) fn new(
        builder: Builder,
        admin: Arc<Admin>,
        front: Arc<Front>,
        stamps: Stamps,
    ) -> Self {
        let gateway = admin.gateway.load_full();
        let at_start = gateway.rules.config.file.settings.clone();
        let (_background, watcher) =
            (start(&gateway, &front.closing), Watcher::new(stamps.clone()));
        Self { builder, admin, front, watcher, serving: stamps, at_start, _background }
    }

    pub(super) async fn run(
        mut self,
        mut hangups: Signal,
        mut requests: mpsc::Receiver<ReloadRequest>,
    ) {
        loop {
            tokio::select! {
                Some(()) = hangups.recv() => drop(self.reload(false).await),
                Some(ReloadRequest { force, reply }) = requests.recv() => {
                    let _ = reply.send(self.reload(force).await);
                }
                () = tokio::time::sleep(POLL) => {
                    let is_watching = self.admin.gateway.load().rules.config.server.watch;
                    if is_watching && self.watcher.has_changed().await {
                        self.reload(false).await;
                    }
                }
            }
        }
    }

    async fn reload(&mut self, force: bool) -> Arc<Reload> {
        let mut report = self
            .attempt(force)
            .await
            .unwrap_or_else(|errors| Reload { errors, ..Reload::default() });
        report.time = Time::of(SystemTime::now()).to_string();
        METRICS.reload_failed.set((!report.ok).into());
        METRICS
            .reloads
            .get_or_create(&labels([("result", if report.ok { "ok" } else { "refused" })]))
            .inc();
        let report = Arc::new(report);
        self.admin.last_reload.store(Some(report.clone()));
        if report.ok {
            let (changes, needs_restart) =
                (report.changes.join("; "), report.needs_restart.join("; "));
            tracing::info!(changes, needs_restart, "reloaded");
        } else {
            tracing::error!(errors = report.errors.join("\n"), "reload refused");
        }
        report
    }

    async fn attempt(&mut self, force: bool) -> Result<Reload, Vec<String>> {
        let lines = |errors: Diagnostics| errors.lines().map(String::from).collect::<Vec<_>>();
        let old = self.admin.gateway.load_full();
        let path = old.rules.config.file.path.clone();
        let mut stamps = Stamps::of(&path);
        self.watcher.loaded = self.watcher.loaded.again();
        let config = tokio::task::spawn_blocking(move || Config::load(&path)).await;
        let config = config.map_err(|panic| vec![panic.to_string()])?.map_err(lines)?;
        // Even if the build fails: the file that it lacks may be the next to change.
        stamps.add(config.named_files());
        self.watcher.loaded = stamps.clone();
        let Built { rules, tls } = self.builder.build(config).await.map_err(lines)?;
        if !force {
            continuity::require(&old.rules, &rules, &old.store).await?;
        }
        let needs_restart = changes::needing_restart(&self.at_start, &rules.config.file.settings);
        let changes =
            changes::between(&old.rules.config, &rules.config, stamps.differing(&self.serving));

        // The admin listener stays where it is, and must not lose the token that it needs there.
        if !needs_restart.iter().any(|setting| setting.starts_with("admin")) {
            self.admin
                .token
                .store(rules.config.admin.as_ref().and_then(|a| a.token.clone()).map(Arc::new));
        }
        if tls.is_some() {
            self.front.tls.store(tls);
        }
        let gateway =
            Arc::new(Gateway { rules, store: old.store.clone(), tracer: old.tracer.clone() });
        self._background = start(&gateway, &self.front.closing);
        self.admin.gateway.store(gateway);
        self.serving = stamps;
        Ok(Reload { ok: true, changes, needs_restart, ..Reload::default() })
    }
}

/// Starts a config's background work.
fn start(gateway: &Arc<Gateway>, closing: &CancellationToken) -> DropGuard {
    let rules = &gateway.rules;
    rules
        .config
        .warnings
        .lines()
        .for_each(|warning| tracing::warn!(warning, "the config loads, but"));
    rules.parts.upstreams.values().for_each(|upstream| upstream.tend());
    let stop = closing.child_token();
    gateway.start_background(&stop);
    stop.drop_guard()
}
