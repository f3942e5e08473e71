//! From the contract's two exports to the author's function.

use std::any::Any;
use std::cell::OnceCell;

use serde::de::DeserializeOwned;

use crate::config::{self, NoSettings};
use crate::{Request, Result, Verdict, types};

/// A function that can be a plugin: with a config argument, or without. `Form` tells them apart.
///
/// ```
/// use ordergate_sdk::testing::Host;
/// use ordergate_sdk::{Plugin, Request, Verdict};
///
/// fn allows_home<Form>(plugin: impl Plugin<Form>) -> bool {
///     Host::new().run(plugin, &Request::get("/")).unwrap().is_allowed()
/// }
///
/// assert!(allows_home(|_: &Request| Ok(Verdict::allow())));
/// ```
#[diagnostic::on_unimplemented(
    message = "this function can't be a plugin",
    note = "write `fn(&Request) -> Result<Verdict>` or `fn(&Request, &Config) -> Result<Verdict>`",
    note = "`Config` needs `#[derive(serde::Deserialize)]`"
)]
pub trait Plugin<Form> {
    #[doc(hidden)]
    type Config: DeserializeOwned + 'static;

    #[doc(hidden)]
    fn call(&self, request: &Request, config: &Self::Config) -> Result<Verdict>;
}

impl<F: Fn(&Request) -> Result<Verdict>> Plugin<()> for F {
    type Config = NoSettings;

    fn call(&self, request: &Request, _: &NoSettings) -> Result<Verdict> {
        self(request)
    }
}

impl<F: Fn(&Request, &C) -> Result<Verdict>, C: DeserializeOwned + 'static> Plugin<(C,)> for F {
    type Config = C;

    fn call(&self, request: &Request, config: &C) -> Result<Verdict> {
        self(request, config)
    }
}

#[doc(hidden)]
pub fn configure<Form, P: Plugin<Form>>(_: P, config: &str) -> Result<(), String> {
    report_panics();
    config::parse::<P::Config>(config).map(drop)
}

#[doc(hidden)]
pub fn check<Form, P: Plugin<Form>>(
    plugin: P,
    request: types::Request,
    config: &str,
) -> Result<types::Verdict, String> {
    thread_local! {
        static CONFIG: OnceCell<Box<dyn Any>> = const { OnceCell::new() };
    }
    CONFIG.with(|parsed| {
        if parsed.get().is_none() {
            report_panics();
            // `configure` has been strict with this text already.
            let config: P::Config = serde_json::from_str(config).map_err(|why| why.to_string())?;
            parsed.get_or_init(|| Box::new(config));
        }
        let config = parsed.get().and_then(|config| config.downcast_ref());
        judge(&plugin, &Request(request), config.ok_or("a crate has one plugin")?).map(|v| v.0)
    })
}

/// A refusal that came by `?` is a verdict like any other.
pub(crate) fn judge<Form, P: Plugin<Form>>(
    plugin: &P,
    request: &Request,
    config: &P::Config,
) -> Result<Verdict, String> {
    plugin.call(request, config).or_else(crate::Error::into_verdict)
}

fn report_panics() {
    #[cfg(target_arch = "wasm32")]
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.payload_as_str().unwrap_or("panicked");
        let place = panic.location().map(|at| format!(" (at {at})")).unwrap_or_default();
        crate::imports::host::panicked(&format!("{message}{place}"));
    }));
}
