//! Notices changed files by asking after them, which follows symlinks and works on any file system.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::Instant;

pub(super) const POLL: Duration = Duration::from_millis(250);
/// A change loads only once it has held still this long: the file may be half written.
const STILL: Duration = Duration::from_secs(1);

/// Each file's identity, size and time of change; none if it is missing.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Stamps(BTreeMap<PathBuf, Option<[i64; 4]>>);

pub(super) struct Watcher {
    /// As they were when they were last read.
    pub loaded: Stamps,
    changed: Option<(Stamps, Instant)>,
}

impl Stamps {
    pub(crate) fn of(path: &Path) -> Self {
        let mut stamps = Self::default();
        stamps.add([path.into()]);
        stamps
    }

    /// A file that it knows keeps its stamp, which is from before the file was read.
    pub(super) fn add(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        for path in paths {
            self.0.entry(path).or_insert_with_key(|path| {
                let file = std::fs::metadata(path).ok();
                file.map(|f| [f.ino() as i64, f.len() as i64, f.ctime(), f.ctime_nsec()])
            });
        }
    }

    /// The same files, as they are now.
    pub(super) fn again(&self) -> Self {
        let mut stamps = Self::default();
        stamps.add(self.0.keys().cloned());
        stamps
    }

    /// The files that both know, and know differently.
    pub(super) fn differing<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Path> {
        let differs = |(path, stamp): &(&PathBuf, _)| {
            other.0.get(*path).is_some_and(|theirs| theirs != *stamp)
        };
        self.0.iter().filter(differs).map(|(path, _)| path.as_path())
    }
}

impl Watcher {
    pub(super) fn new(loaded: Stamps) -> Self {
        Self { loaded, changed: None }
    }

    pub(super) async fn has_changed(&mut self) -> bool {
        let files = self.loaded.clone();
        let Ok(now) = tokio::task::spawn_blocking(move || files.again()).await else {
            return false;
        };
        match &self.changed {
            _ if now == self.loaded => self.changed = None,
            Some((seen, since)) if *seen == now => return since.elapsed() >= STILL,
            _ => self.changed = Some((now, Instant::now())),
        }
        false
    }
}
