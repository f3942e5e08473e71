//! Refusing a reload or a start that would cut the gateway off from what it has stored.

use engine::continuity::{Breaks, Settings};
use engine::pipeline::Edition;
use store::{Store, StoreError};
use tokio_util::task::AbortOnDropHandle;

/// Goes on trying to store a config's settings until it is dropped.
pub(super) type Accepting = AbortOnDropHandle<()>;

/// Returns the warnings, or else why the reload is refused.
pub(super) async fn check_reload(
    old: &Edition,
    new: &Edition,
    store: &Store,
) -> Result<Vec<String>, Vec<String>> {
    const OR_FORCE: &str = "or run `ordergate reload --force`";
    match Breaks::of_reload(old, new, store).await {
        Ok(Breaks { losses, warnings }) if losses.is_empty() => Ok(warnings),
        Ok(breaks) => Err(breaks.losses.iter().map(|it| format!("{it}, {OR_FORCE}")).collect()),
        Err(error) => Err(vec![format!(
            "the store can't say what this would orphan ({error}); wait, {OR_FORCE}"
        )]),
    }
}

/// A store that is down stops no start: the test is then made once it is back, and can only warn.
pub(super) async fn check_start(
    edition: &Edition,
    store: &Store,
    force: bool,
) -> anyhow::Result<Accepting> {
    let settings = Settings::of(edition);
    if force {
        return Ok(accept(settings, store).await);
    }
    let losses = review(&settings, store).await;
    if let (Ok(losses @ [_, ..]), true) = (losses.as_deref(), edition.config.server.strict_start) {
        anyhow::bail!("{}\nNot started, since `server.strict_start` is set.", losses.join("\n"));
    }
    let store = store.retrying();
    let is_done = losses.as_deref().map(warn_of).is_ok();
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        if !is_done && let Ok(losses) = review(&settings, &store).await {
            warn_of(&losses);
        }
    })))
}

pub(super) async fn accept(settings: Settings, store: &Store) -> Accepting {
    let is_done = settings.clone().accept(store).await.is_ok();
    let store = store.retrying();
    AbortOnDropHandle::new(tokio::spawn(async move {
        if !is_done {
            let _ = settings.accept(&store).await;
        }
    }))
}

/// Returns what would be lost. If that is nothing, the settings are accepted.
async fn review(settings: &Settings, store: &Store) -> Result<Vec<String>, StoreError> {
    let accepted = Settings::accepted(store).await?.unwrap_or_default();
    let Breaks { losses, warnings } = accepted.breaks(settings, store).await?;
    warnings.iter().for_each(|warning| tracing::warn!(warning, "the config loads, but"));
    if losses.is_empty() {
        settings.clone().accept(store).await?;
    }
    Ok(losses.iter().map(|loss| format!("{loss}, or start with `ordergate run --force`")).collect())
}

fn warn_of(losses: &[String]) {
    for loss in losses {
        tracing::error!(loss, "this config is cut off from what the last one stored");
    }
}
