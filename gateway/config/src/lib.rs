//! The configuration file, parsed into checked types. Nothing here runs or opens anything else.
//!
//! Doc comments on the settings are also their descriptions in `ordergate schema`.

mod answers;
mod auth;
mod call;
mod check;
mod file;
mod guards;
mod job;
mod login;
mod machine;
mod pages;
mod path_pattern;
mod plugin;
mod route;
mod rule;
pub mod scenario;
mod server;
mod signature;
mod store;
pub mod template;
mod tls;
mod units;
mod upstream;
mod verify;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;

pub use self::rule::{Cel, Operand, Quota, Requirement, Rule};
pub use answers::{Redirect, Respond};
pub use auth::{ApiKeys, Auth, Jwt, JwtKeys};
pub use call::{Call, CallBody, Document};
pub use file::{ConfigFile, Diagnostics, without_value};
pub use guards::{Idempotency, Limit, Lock, Mode, OnUnknown, ReleaseOn, ReplayCookies, Token};
pub use job::Job;
pub use login::{Login, LoginStep};
pub use machine::{Action, Early, Entity, EntityMode, Lookup, Machine};
pub use pages::{FormTokens, IssueToken, PageRead};
pub use path_pattern::{PathPattern, Segment};
pub use plugin::{Instance, OnError, Plugin, PluginStage, Settings};
pub use route::{HeaderEdits, Read, Route};
pub use server::{
    Admin, Cors, ErrorPage, ForwardedHeader, History, LimitHeaders, Server, Telemetry,
};
pub use signature::{Algorithm, Encoding, Scheme, Signature, SignatureFormat};
pub use store::{OnReset, Redis, Sentinel, Store, Topology};
pub use tls::{Acme, Tls};
pub use units::{Charset, FieldName, List, Moment, Network, Size, Span, Url};
pub use upstream::{Health, Pool, Server as UpstreamServer, Upstream};
pub use verify::{Verify, VerifyAnswer};

pub type Named<T> = BTreeMap<String, T>;

/// An ordergate configuration. Only `upstreams` and one route are required.
#[derive(Default, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub server: Server,
    pub tls: Option<Tls>,
    pub admin: Option<Admin>,
    pub store: Store,
    pub history: History,
    pub telemetry: Option<Telemetry>,
    pub cors: Option<Cors>,
    pub errors: Named<ErrorPage>,
    pub upstreams: Named<Upstream>,
    pub auth: Named<Auth>,
    pub limits: Named<Limit>,
    pub tokens: Named<Token>,
    pub rules: Named<Rule>,
    pub quotas: Named<Quota>,
    pub plugins: Named<Plugin>,
    pub machines: Named<Machine>,
    pub jobs: Named<Job>,
    pub routes: Named<Route>,
    #[serde(skip)]
    pub file: ConfigFile,
    #[serde(skip)]
    pub warnings: Diagnostics,
}

impl Config {
    /// Reads and checks the file, reporting every error that it can find in one go.
    pub fn load(path: &Path) -> Result<Self, Diagnostics> {
        let text = ConfigFile::read(path)?;
        Self::parse(path, &text)
    }

    /// `[admin]` alone. Commands must reach the gateway although the rest of the file is broken, or
    /// names variables that only the gateway has.
    pub fn load_admin(path: &Path) -> Result<Option<Admin>, Diagnostics> {
        let text = ConfigFile::read(path)?;
        let mut tables = file::Tables::parse(path, &text, Some("admin"), &Named::new())?;
        let admin = tables.single("admin");
        tables.finish().1.or(admin)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self, Diagnostics> {
        Self::parse_with(path, text, &Named::new())
    }

    /// The variables in `env` come before those of the environment.
    pub fn parse_with(path: &Path, text: &str, env: &Named<String>) -> Result<Self, Diagnostics> {
        let mut tables = file::Tables::parse(path, text, None, env)?;
        let config = Self {
            server: tables.single("server").unwrap_or_default(),
            tls: tables.single("tls"),
            admin: tables.single("admin"),
            store: tables.single("store").unwrap_or_default(),
            history: tables.single("history").unwrap_or_default(),
            telemetry: tables.single("telemetry"),
            cors: tables.single("cors"),
            errors: tables.named("errors"),
            upstreams: tables.named("upstreams"),
            auth: tables.named("auth"),
            limits: tables.named("limits"),
            tokens: tables.named("tokens"),
            rules: tables.named("rules"),
            quotas: tables.named("quotas"),
            plugins: tables.named("plugins"),
            machines: tables.named("machines"),
            jobs: tables.named("jobs"),
            routes: tables.named("routes"),
            ..Self::default()
        };
        let (file, errors) = tables.finish();
        check::check(Self { file, ..config }, errors)
    }

    /// Each `errors` entry with its code, and with its route unless it is global.
    pub fn error_pages(&self) -> impl Iterator<Item = (Option<&str>, &str, &ErrorPage)> {
        let routes = self.routes.iter().map(|(name, route)| (Some(name.as_str()), &route.errors));
        std::iter::once((None, &self.errors)).chain(routes).flat_map(|(route, pages)| {
            pages.iter().map(move |(code, page)| (route, code.as_str(), page))
        })
    }

    pub fn acme(&self) -> Option<&Acme> {
        self.tls.as_ref()?.acme.as_ref()
    }

    /// The other files that it names, and that a reload reads again.
    pub fn named_files(&self) -> Vec<PathBuf> {
        let certificates = self.tls.iter().flat_map(|tls| tls.certificates.iter());
        (self.plugins.values().map(|plugin| &plugin.path))
            .chain(self.rules.values().flat_map(|rule| &rule.schema))
            .chain(certificates.flat_map(|pair| [&pair.cert, &pair.key]))
            .chain(self.upstreams.values().flat_map(Upstream::files))
            .chain(self.acme().and_then(|acme| acme.ca.as_ref()))
            .chain(self.routes.values().filter_map(|route| route.respond.as_ref()?.file.as_ref()))
            .chain(self.error_pages().flat_map(|(_, _, page)| &page.html))
            .chain(self.auth.values().filter_map(Auth::file))
            .map(|path| self.file.resolve(path))
            .collect()
    }
}
