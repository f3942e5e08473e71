//! Swaps in a new config: all of it or none, and one reload at a time.

use std::sync::Arc;
use std::time::SystemTime;

use config::{Config, Diagnostics};
use engine::continuity::Settings;
use engine::pipeline::{Edition, Gateway};
use room::files::FILES;
use room::memory::MEMORY;
use store::Time;
use telemetry::{METRICS, labels};
use tokio::signal::unix::Signal;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::acme::Tending;
use super::continuity::Accepting;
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
    _accepting: Accepting,
    pub acme: Option<Tending>,
}

impl Reloader {
    pub(super) fn new(
        builder: Builder,
        admin: Arc<Admin>,
        front: Arc<Front>,
        stamps: Stamps,
        _accepting: Accepting,
    ) -> Self {
        let gateway = admin.gateway.load_full();
        let at_start = gateway.edition.config.file.settings.clone();
        let (_background, watcher) =
            (start(&gateway, &front.closing), Watcher::new(stamps.clone()));
        Self {
            builder,
            admin,
            front,
            watcher,
            serving: stamps,
            at_start,
            _background,
            _accepting,
            acme: None,
        }
    }

    pub(super) async fn run(
        mut self,
        mut hangups: Signal,
        mut requests: mpsc::Receiver<ReloadRequest>,
    ) {
        loop {
            tokio::select! {
                Some(()) = hangups.recv() => drop(self.reload(false).await),
                Some(ReloadRequest { force, dry_run, reply }) = requests.recv() => {
                    let _ = reply.send(match dry_run {
                        true => self.report(force, true).await,
                        false => self.reload(force).await,
                    });
                }
                () = tokio::time::sleep(POLL) => {
                    let is_watching = self.admin.gateway.load().edition.config.server.watch;
                    if is_watching && self.watcher.has_changed().await {
                        self.reload(false).await;
                    }
                }
            }
        }
    }

    async fn report(&mut self, force: bool, dry_run: bool) -> Arc<Reload> {
        let report = self.attempt(force, dry_run).await;
        let report = report.unwrap_or_else(|errors| Reload { errors, ..Reload::default() });
        Arc::new(Reload { time: Time::of(SystemTime::now()).to_string(), ..report })
    }

    async fn reload(&mut self, force: bool) -> Arc<Reload> {
        let report = self.report(force, false).await;
        METRICS.reload_failed.set((!report.ok).into());
        METRICS
            .reloads
            .get_or_create(&labels([("result", if report.ok { "ok" } else { "refused" })]))
            .inc();
        self.admin.last_reload.store(Some(report.clone()));
        if report.ok {
            report
                .warnings
                .iter()
                .for_each(|warning| tracing::warn!(warning, "the config loads, but"));
            let (changes, needs_restart) =
                (report.changes.join("; "), report.needs_restart.join("; "));
            tracing::info!(changes, needs_restart, "reloaded");
        } else {
            tracing::error!(errors = report.errors.join("\n"), "reload refused");
        }
        report
    }

    async fn attempt(&mut self, force: bool, dry_run: bool) -> Result<Reload, Vec<String>> {
        let lines = |errors: Diagnostics| errors.lines().map(String::from).collect::<Vec<_>>();
        let old = self.admin.gateway.load_full();
        let path = old.edition.config.file.path.clone();
        let mut stamps = Stamps::of(&path);
        if !dry_run {
            self.watcher.loaded = self.watcher.loaded.again();
        }
        let config = tokio::task::spawn_blocking(move || Config::load(&path)).await;
        let mut config = config.map_err(|panic| vec![panic.to_string()])?.map_err(lines)?;
        // Until a restart, nothing listens where clients would be sent.
        if let (Some(tls), None) = (&mut config.tls, old.edition.parts.https_port.get()) {
            tls.redirect = false;
        }
        // Even if the build fails: the file that it lacks may be the next to change.
        stamps.add(config.named_files().into_iter().chain(old.edition.parts.referred_files()));
        let built = self.builder.build(config).await;
        stamps.add(built.iter().flat_map(|built| built.edition.parts.referred_files()));
        if !dry_run {
            self.watcher.loaded = stamps.clone();
        }
        let Built { edition, tls, acme } = built.map_err(lines)?;
        let warnings = match force {
            true => Vec::new(),
            false => continuity::check_reload(&old.edition, &edition, &old.store).await?,
        };
        let needs_restart = changes::needing_restart(&self.at_start, &edition.config.file.settings);
        let changes =
            changes::between(&old.edition.config, &edition.config, stamps.differing(&self.serving));
        let report = Reload { ok: true, changes, needs_restart, warnings, ..Reload::default() };
        if dry_run {
            return Ok(report);
        }

        // The admin listener stays where it is, and must not lose the token that it needs there.
        let access = edition.config.admin.clone().unwrap_or_default();
        if access.token.is_some() || !report.needs_restart.iter().any(|it| it.starts_with("admin"))
        {
            self.admin.access.store(Arc::new(access));
        }
        if tls.is_some() {
            self.front.tls.store(tls);
        }
        // An order that is under way goes on through a reload that leaves its settings alone.
        if self.acme.as_ref().map(|it| Arc::as_ptr(&it.0)) != acme.as_ref().map(Arc::as_ptr) {
            self.acme = acme.map(|acme| acme.tend(&old.store));
        }
        let gateway = Arc::new(Gateway {
            edition,
            store: old.store.clone(),
            history: old.history.clone(),
            tracer: old.tracer.clone(),
        });
        self._background = start(&gateway, &self.front.closing);
        self.admin.gateway.store(gateway.clone());
        self.serving = stamps;
        self._accepting = continuity::accept(Settings::of(&gateway.edition), &gateway.store).await;
        Ok(report)
    }
}

/// Starts a config's background work.
pub(crate) fn start(gateway: &Arc<Gateway>, closing: &CancellationToken) -> DropGuard {
    let edition = &gateway.edition;
    edition
        .config
        .warnings
        .lines()
        .for_each(|warning| tracing::warn!(warning, "the config loads, but"));
    size_rooms(edition);
    gateway.history.configure(edition.config.history);
    edition.parts.upstreams.values().for_each(|upstream| upstream.tend());
    let stop = closing.child_token();
    gateway.start_background(&stop);
    stop.drop_guard()
}

fn size_rooms(Edition { config, parts, .. }: &Edition) {
    MEMORY.resize(*config.server.max_buffered);
    parts.guarded.resize(config.server.max_guarded.get());
    let wanted = config.server.max_connections.get();
    if FILES.clients(wanted) < wanted {
        tracing::warn!(
            limit = FILES.limit,
            max_connections = FILES.clients(wanted),
            "`max_connections` is lowered to fit the limit on open files; raise that limit \
             (`ulimit -Hn`, or systemd's `LimitNOFILE`)"
        );
    }
}
