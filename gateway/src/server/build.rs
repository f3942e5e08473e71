//! Makes what runs from a config, reading the files that it names. It opens no port and no store.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::ensure;
use config::template::did_you_mean;
use config::{Config, ConfigFile, Diagnostics, ErrorPage, Named};
use engine::guards::auth::{Auth, IssuerKeys};
use engine::pipeline::{Edition, Parts};
use engine::workload::Workload;
use host::{Engine, Plugin};
use proxy::problem::Problem;
use proxy::request::{Digest, Hasher};
use proxy::upstream::{Network, Trust, Upstream, Web};
use room::Room;
use rule::Schema;
use rustls::ServerConfig;

use super::acme::Acme;
use super::{responses, tls};

pub(crate) struct Builder {
    network: Arc<dyn Network>,
    /// Started for the first plugin.
    engine: Option<Arc<Engine>>,
    upstreams: Kept<Upstream>,
    auth: Kept<Auth>,
    issuers: Kept<IssuerKeys>,
    plugins: Kept<Plugin>,
    workloads: Kept<Workload>,
    /// Each upstream's, by its name alone: requests in flight count whatever a reload changes.
    places: Kept<Room>,
    guarded: Arc<Room>,
    acme: Kept<Acme>,
    issued: tls::Issued,
    https_port: Arc<OnceLock<u16>>,
}

pub(crate) struct Built {
    pub edition: Edition,
    pub tls: Option<Arc<ServerConfig>>,
    pub acme: Option<Arc<Acme>>,
}

/// The parts in use, by a digest of all that they were made from. A reload keeps those that it
/// doesn't change, with their connections, health, fetched keys and instances.
struct Kept<T>(HashMap<Digest, Weak<T>>);

impl Builder {
    pub(crate) fn new(network: Arc<dyn Network>) -> Self {
        let (upstreams, auth, plugins) = (Kept::new(), Kept::new(), Kept::new());
        let (workloads, places, guarded) = (Kept::new(), Kept::new(), Room::new(usize::MAX));
        let (acme, (engine, issued, https_port)) = (Kept::new(), Default::default());
        Self {
            network,
            engine,
            upstreams,
            auth,
            issuers: Kept::new(),
            plugins,
            workloads,
            places,
            guarded,
            acme,
            issued,
            https_port,
        }
    }

    pub(crate) async fn build(&mut self, mut config: Config) -> Result<Built, Diagnostics> {
        let (file, mut errors, mut parts) =
            (&config.file, Diagnostics::default(), Parts::default());
        (parts.guarded, parts.https_port) = (self.guarded.clone(), self.https_port.clone());
        let mut fail =
            |at: &[&str], error: anyhow::Error| file.report(&mut errors, at, format!("{error:#}"));
        // A login may call an upstream that has none, so those come first.
        let (open, others): (Vec<_>, Vec<_>) =
            config.upstreams.iter().partition(|(_, table)| table.login.is_none());
        for (name, table) in open.into_iter().chain(others) {
            match self.upstream(name, table, file, &parts) {
                Ok(upstream) => drop(parts.upstreams.insert(name.clone(), upstream)),
                Err(error) => fail(&["upstreams", name], error),
            }
        }
        for (name, table) in &config.auth {
            match self.auth(name, table, file) {
                Ok(auth) => drop(parts.auth.insert(name.clone(), auth)),
                Err(error) => fail(&["auth", name], error),
            }
        }
        for (name, path) in
            config.rules.iter().filter_map(|(name, it)| Some((name, it.schema.as_ref()?)))
        {
            match Schema::load(&file.resolve(path)) {
                Ok(schema) => drop(parts.schemas.insert(name.clone(), Arc::new(schema))),
                Err(error) => fail(&["rules", name, "schema"], error),
            }
        }
        for name in config.plugins.keys() {
            match self.plugin(name, &config, &parts).await {
                Ok(plugin) => drop(parts.plugins.insert(name.clone(), plugin)),
                Err(error) => fail(&["plugins", name], error),
            }
        }
        let verified = config.routes.iter().filter(|(_, route)| route.has_inquiries());
        let verified = verified.map(|(name, _)| Parts::verify_workload(name));
        for name in config.jobs.keys().cloned().chain(verified) {
            let source = Hasher::default().part(&name).finish();
            parts.workloads.insert(name, self.workloads.get_or_keep(source, Arc::default));
        }
        for (route, code, page) in config.error_pages() {
            match require_code(code, &config).and_then(|()| read(file, page.html.as_ref())) {
                Ok(html) => parts.pages.add(route, code, page, html),
                Err(error) => fail(&ErrorPage::place(route, code), error),
            }
        }
        for (name, route) in &config.routes {
            match route.respond.as_ref().map(|respond| responses::of(respond, file)).transpose() {
                Ok(response) => parts.responses.extend(response.map(|it| (name.clone(), it))),
                Err(error) => fail(&["routes", name, "respond"], error),
            }
        }
        let acme = config.acme().and_then(|table| {
            self.acme(table, file).map_err(|error| fail(&["tls", "acme"], error)).ok()
        });
        let authorities =
            parts.auth.values().flat_map(|auth| auth.authorities()).cloned().collect();
        let tls =
            config.tls.as_ref().map(|tls| tls::server_config(tls, file, &self.issued, authorities));
        let tls =
            tls.and_then(|tls| tls.map_err(|error| fail(&["tls", "certificates"], error)).ok());
        errors.or(())?;
        for (name, plugin) in &parts.plugins {
            for warning in plugin.missing_grants() {
                file.report(&mut config.warnings, &["plugins", name], warning);
            }
        }
        Ok(Built { edition: Edition::new(config, parts), tls, acme })
    }

    fn acme(&mut self, table: &config::Acme, file: &ConfigFile) -> anyhow::Result<Arc<Acme>> {
        let ca = read(file, table.ca.as_ref())?;
        let source = source(file, "tls", "acme").part(ca.as_deref().unwrap_or_default()).finish();
        let (trust, network) = (Trust::new(ca.as_deref())?, self.network.clone());
        let web = Web { name: "acme", trust, network, timeout: Duration::from_secs(30) };
        let kept = self.acme.get(&source);
        Ok(kept.unwrap_or_else(|| self.acme.keep(source, Acme::new(table, web, &self.issued))))
    }

    fn upstream(
        &mut self,
        name: &str,
        table: &config::Upstream,
        file: &ConfigFile,
        parts: &Parts,
    ) -> anyhow::Result<Arc<Upstream>> {
        let names = table.login.iter().flat_map(|login| login.others(name));
        let issuers =
            names.filter_map(|name| Some((name.clone(), parts.upstreams.get(name)?.clone())));
        let issuers: Named<Arc<Upstream>> = issuers.collect();
        let mut source = source(file, "upstreams", name);
        for issuer in issuers.values() {
            source.part(Arc::as_ptr(issuer).addr().to_be_bytes());
        }
        for path in table.files() {
            source.part(file.text_of(path)?);
        }
        let source = source.finish();
        if let Some(upstream) = self.upstreams.get(&source) {
            return Ok(upstream);
        }
        // A `ca` beside plain servers alone is not looked into.
        let has_tls = table.servers.iter().any(|it| it.url.scheme_str() == Some("https"));
        let mut trust = Trust::new(read(file, table.ca.as_ref().filter(|_| has_tls))?.as_deref())?;
        let pair = table.client_cert.as_ref().zip(table.client_key.as_ref());
        trust.identity = pair.map(|(cert, key)| tls::load(cert, key, file)).transpose()?;
        let mut upstream = Upstream::new(name, table, &trust, &self.network)?;
        upstream.issuers = issuers;
        let name = Hasher::default().part(name).finish();
        upstream.places = self.places.get_or_keep(name, || upstream.places.clone());
        Ok(self.upstreams.keep(source, upstream))
    }

    fn auth(
        &mut self,
        name: &str,
        table: &config::Auth,
        file: &ConfigFile,
    ) -> anyhow::Result<Arc<Auth>> {
        let pem = read(file, table.file())?;
        let source = source(file, "auth", name).part(pem.as_deref().unwrap_or_default()).finish();
        if let Some(auth) = self.auth.get(&source) {
            return Ok(auth);
        }
        let url = format!("{:?}", file.setting(&["auth", name, "jwks_url"]));
        let issuer = Hasher::default().part(url).part(pem.as_deref().unwrap_or_default()).finish();
        let known = self.issuers.get_or_keep(issuer, Arc::default);
        Ok(self.auth.keep(source, Auth::new(name, table, pem.as_deref(), known, &self.network)?))
    }

    async fn plugin(
        &mut self,
        name: &str,
        config: &Config,
        parts: &Parts,
    ) -> anyhow::Result<Arc<Plugin>> {
        let (table, file) = (&config.plugins[name], &config.file);
        let engine = match &self.engine {
            Some(engine) => engine,
            None => self
                .engine
                .insert(Engine::new(config.server.plugin_cache.as_ref().map(|p| file.resolve(p)))?),
        };
        let code = engine.load(file.resolve(&table.path)).await?;
        let so_far = parts.plugins.values().map(|plugin| plugin.grants.max_instances);
        let instances: u32 = so_far.chain([code.max_instances(table)]).map(u32::from).sum();
        ensure!(
            instances <= Engine::INSTANCES,
            "all plugins' `max_instances` add up to over {}",
            Engine::INSTANCES
        );
        let mut source = source(file, "plugins", name);
        for upstream in table.upstreams.iter().filter_map(|name| parts.upstreams.get(name)) {
            source.part(Arc::as_ptr(upstream).addr().to_be_bytes());
        }
        let source = source.part(code.digest).finish();
        match self.plugins.get(&source) {
            Some(plugin) => Ok(plugin),
            None => Ok(self
                .plugins
                .keep(source, Plugin::new(name, table, code, &parts.upstreams).await?)),
        }
    }
}

impl<T> Kept<T> {
    fn new() -> Self {
        Self(HashMap::new())
    }

    fn get(&self, source: &Digest) -> Option<Arc<T>> {
        self.0.get(source)?.upgrade()
    }

    fn get_or_keep(&mut self, source: Digest, make: impl FnOnce() -> Arc<T>) -> Arc<T> {
        self.get(&source).unwrap_or_else(|| self.keep(source, make()))
    }

    fn keep(&mut self, source: Digest, part: impl Into<Arc<T>>) -> Arc<T> {
        let part = part.into();
        self.0.retain(|_, part| part.strong_count() > 0);
        self.0.insert(source, Arc::downgrade(&part));
        part
    }
}

fn source(file: &ConfigFile, section: &str, name: &str) -> Hasher {
    let mut hasher = Hasher::default();
    hasher.part(name).part(format!("{:?}", file.setting(&[section, name])));
    hasher
}

fn read(file: &ConfigFile, path: Option<&PathBuf>) -> anyhow::Result<Option<String>> {
    path.map(|path| file.text_of(path)).transpose()
}

/// Plugins have codes of their own, so with any plugin only a near miss counts as a mistake.
fn require_code(code: &str, config: &Config) -> anyhow::Result<()> {
    let of_rules = || config.rules.iter().map(|(name, rule)| rule.code(name));
    let known = || Problem::CODES.split_whitespace().chain(["default"]).chain(of_rules());
    let hint = did_you_mean(code, known());
    let may_be_a_plugins = hint.is_empty() && !config.plugins.is_empty();
    ensure!(
        may_be_a_plugins || known().any(|known| known == code),
        "no refusal has this code{hint}"
    );
    Ok(())
}
