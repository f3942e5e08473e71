//! Compiled plugins on disk, so that a start needn't compile them again.
//!
//! The folder may hold anything else. Only a file that starts with our mark is ever removed.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher as _};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use proxy::request::{Digest, Hasher};
use wasmtime::component::Component;
use wasmtime::{Module, Precompiled};

/// An entry is this, the digest of its code, and the code.
const MARK: &[u8; 26] = b"ordergate compiled plugin\n";
const PREFIX: &str = "ordergate-";
/// An entry that has not been loaded for this long is removed.
const KEEP: Duration = Duration::from_secs(30 * 86_400);

pub(super) struct Cache {
    folder: Option<PathBuf>,
    engine: wasmtime::Engine,
}

pub(super) enum Artifact {
    Component(Component),
    Module(Module),
}

impl Cache {
    /// With no `folder`, it is in the user's cache folder.
    pub(super) fn new(folder: Option<PathBuf>, engine: &wasmtime::Engine) -> Self {
        let of_user = || {
            let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
            let named = named.filter(|path| path.is_absolute());
            Some(named.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("ordergate"))
        };
        Self { folder: folder.or_else(of_user), engine: engine.clone() }
    }

    /// The compiled form of the Wasm file with this digest, from the cache or else from `compile`.
    pub(super) fn get_or(
        &self,
        wasm: &Digest,
        compile: impl FnOnce() -> anyhow::Result<Artifact>,
    ) -> anyhow::Result<Artifact> {
        let mut compiler = DefaultHasher::new();
        self.engine.precompile_compatibility_hash().hash(&mut compiler);
        let name = format!("{PREFIX}{}-{:016x}", hex::encode(wasm), compiler.finish());
        if let Some(artifact) = self.read(&name) {
            return Ok(artifact);
        }
        let artifact = compile()?;
        // Without a cache plugins only load more slowly, as on a read-only file system.
        if let Err(error) = self.write(&name, &artifact) {
            let error = format!("{error:#}");
            tracing::warn!(error, "plugins are not cached: set server.plugin_cache");
        }
        Ok(artifact)
    }

    fn read(&self, name: &str) -> Option<Artifact> {
        let path = self.folder.as_ref()?.join(name);
        let entry = std::fs::read(&path).ok()?;
        let (sum, code) = entry.strip_prefix(MARK)?.split_first_chunk()?;
        if *sum != checksum(code) {
            return None;
        }
        // If this fails, the entry is only removed sooner.
        let _ = File::open(&path).and_then(|file| {
            file.set_times(std::fs::FileTimes::new().set_accessed(SystemTime::now()))
        });
        #[allow(unsafe_code, reason = "the checksum shows that `serialize` gave these very bytes")]
        match wasmtime::Engine::detect_precompiled(code)? {
            Precompiled::Component => {
                unsafe { Component::deserialize(&self.engine, code) }.map(Artifact::Component)
            }
            Precompiled::Module => {
                unsafe { Module::deserialize(&self.engine, code) }.map(Artifact::Module)
            }
        }
        .ok()
    }

    fn write(&self, name: &str, artifact: &Artifact) -> anyhow::Result<()> {
        let folder = self.folder.as_ref().context("the user has no cache folder")?;
        std::fs::create_dir_all(folder)?;
        let code = match artifact {
            Artifact::Component(it) => it.serialize()?,
            Artifact::Module(it) => it.serialize()?,
        };
        let mut draft = tempfile::NamedTempFile::with_prefix_in(PREFIX, folder)?;
        draft.write_all(&[&MARK[..], &checksum(&code), &code].concat())?;
        draft.persist(folder.join(name))?;
        for file in folder.read_dir()?.flatten() {
            let has_prefix = file.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes());
            if has_prefix && is_disused_entry(&file.path()).unwrap_or(false) {
                // Another gateway may have been quicker.
                let _ = std::fs::remove_file(file.path());
            }
        }
        Ok(())
    }
}

fn checksum(code: &[u8]) -> Digest {
    Hasher::default().part(code).finish()
}

fn is_disused_entry(path: &Path) -> anyhow::Result<bool> {
    let file = path.symlink_metadata()?;
    if !file.is_file() || file.accessed()?.elapsed()? < KEEP {
        return Ok(false);
    }
    let mut start = [0; MARK.len()];
    File::open(path)?.read_exact(&mut start)?;
    Ok(start == *MARK)
}
