//! The running gateway: it listens, reloads, and drains before it stops.

mod acme;
mod build;
mod changes;
mod connection;
mod continuity;
mod front;
mod listen;
mod otlp;
mod proxy_protocol;
mod reload;
mod responses;
mod tls;
mod watch;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::{ArcSwap, ArcSwapOption};
use config::Config;
use engine::history::History;
use engine::pipeline::Gateway;
use proxy::upstream::Tcp;
use store::Store;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

pub(crate) use self::build::{Builder, Built};
use self::front::Front;
use self::reload::Reloader;
pub(crate) use self::reload::start;
pub(crate) use self::watch::Stamps;
use crate::admin::{self, Admin};

/// How long stopping waits for the history to be written.
const LAST_WRITE: Duration = Duration::from_secs(2);

/// `stamps` are from before the config was read, so that no change can slip by unseen.
pub(crate) async fn run(config: Config, mut stamps: Stamps, force: bool) -> anyhow::Result<()> {
    // First, since by default either signal would end the process at once.
    let hangups = signal(SignalKind::hangup())?;
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // So would a limit on the size of files, which is to count as a full disk.
    let _ = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    warn_of_replicas(&config);
    stamps.add(config.named_files());
    let mut builder = Builder::new(Arc::new(Tcp));
    let Built { edition, tls, acme } = builder.build(config).await?;
    stamps.add(edition.parts.referred_files());
    let store = Store::open(&edition.config.store, &edition.config.file).await?;
    let history = Arc::<History>::default();
    let store = store.observed_by(history.clone());
    let (accepting, ()) =
        tokio::join!(continuity::check_start(&edition, &store, force), store.watch());
    let accepting = accepting?;
    let (tracer, exporter) =
        edition.config.telemetry.as_ref().map(otlp::start).transpose()?.unzip();
    let gateway =
        Arc::new(Gateway { edition, store: store.clone(), history: history.clone(), tracer });
    let config = &gateway.edition.config;

    let (reloads, reload_requests) = mpsc::channel(16);
    let admin = Arc::new(Admin {
        gateway: Arc::new(ArcSwap::new(gateway.clone())),
        access: ArcSwap::from_pointee(config.admin.clone().unwrap_or_default()),
        reloads,
        last_reload: ArcSwapOption::empty(),
        stopping: CancellationToken::new(),
        started: SystemTime::now(),
    });
    let front = Arc::new(Front::new(admin.gateway.clone(), tls));
    let mut listeners = vec![(listen::bind("http", *config.server.listen)?, false)];
    if let Some(tls) = &config.tls {
        let listener = listen::bind("https", *tls.listen)?;
        let _ = gateway.edition.parts.https_port.set(listener.local_addr()?.port());
        listeners.push((listener, true));
    }
    if let Some(settings) = &config.admin {
        tokio::spawn(listen::serve_admin(
            listen::bind("admin", *settings.listen)?,
            admin::router(admin.clone()),
        ));
    }
    let mut reloader = Reloader::new(builder, admin.clone(), front.clone(), stamps, accepting);
    if let Some(acme) = acme {
        // Before the first client. If it fails, `tend` tries again and says why.
        let _ = acme.load(&store).await;
        reloader.acme = Some(acme.tend(&store));
    }
    for (listener, is_tls) in listeners {
        tokio::spawn(listen::accept(front.clone(), listener, is_tls));
    }
    drop(gateway);
    tokio::spawn(history.clone().run(store.clone()));
    tokio::spawn(reloader.run(hangups, reload_requests));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "ready");

    let delay = tokio::select! {
        _ = terminate.recv() => *admin.gateway.load().edition.config.server.shutdown_delay,
        _ = interrupt.recv() => Default::default(),
    };
    admin.stopping.cancel();
    tracing::info!("draining");
    let drained = async {
        sleep(delay).await;
        front.closing.cancel();
        store.tasks.close();
        let longest = *admin.gateway.load().edition.config.server.drain_timeout;
        timeout(longest, store.tasks.wait()).await.is_ok()
    };
    let is_drained = tokio::select! {
        is_drained = drained => is_drained,
        _ = interrupt.recv() => false,
    };
    if !is_drained {
        tracing::warn!(
            tasks = store.tasks.len(),
            "work was cut short; any keys that it held are unknown"
        );
    }
    let _ = timeout(LAST_WRITE, history.flush(&store)).await;
    if let Some(exporter) = exporter {
        exporter.finish().await;
    }
    tracing::info!("stopped");
    Ok(())
}

fn warn_of_replicas(config: &Config) {
    if matches!(config.store, config::Store::Embedded(_))
        && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
    {
        tracing::warn!(
            "this looks like Kubernetes, and the store is embedded: replicas would not share keys, \
             and a pod with no volume forgets them. Use Redis (store.url)"
        );
    }
}
