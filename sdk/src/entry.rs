//! From the contract's exports to the author's functions.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use serde::de::DeserializeOwned;

use crate::__private::answering::{AnswerChange, BackendAnswer};
use crate::config::{self, NoSettings};
use crate::{Answer, Changes, Request, Result, Verdict, types};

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

/// A function that can see answers: with a config argument, or without.
#[diagnostic::on_unimplemented(
    message = "this function can't see answers",
    note = "write `fn(&Answer) -> Result<Changes>` or `fn(&Answer, &Config) -> Result<Changes>`"
)]
pub trait AnswerPlugin<Form> {
    #[doc(hidden)]
    type Config: DeserializeOwned + 'static;

    #[doc(hidden)]
    fn call(&self, answer: &Answer, config: &Self::Config) -> Result<Changes>;
}

impl<F: Fn(&Answer) -> Result<Changes>> AnswerPlugin<()> for F {
    type Config = NoSettings;

    fn call(&self, answer: &Answer, _: &NoSettings) -> Result<Changes> {
        self(answer)
    }
}

impl<F: Fn(&Answer, &C) -> Result<Changes>, C: DeserializeOwned + 'static> AnswerPlugin<(C,)>
    for F
{
    type Config = C;

    fn call(&self, answer: &Answer, config: &C) -> Result<Changes> {
        self(answer, config)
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
    judge(&plugin, &Request(request), &*parsed(config)?).map(|verdict| verdict.0)
}

#[doc(hidden)]
pub fn answer<Form, P: AnswerPlugin<Form>>(
    plugin: P,
    answer: BackendAnswer,
    config: &str,
) -> Result<Vec<AnswerChange>, String> {
    let changes = plugin.call(&Answer(answer), &*parsed(config)?);
    changes.map(|changes| changes.0).map_err(|error| error.to_string())
}

/// The settings, which an instance parses once.
fn parsed<C: DeserializeOwned + 'static>(config: &str) -> Result<Rc<C>, String> {
    thread_local!(static PARSED: RefCell<Vec<Rc<dyn Any>>> = const { RefCell::new(Vec::new()) });
    PARSED.with_borrow_mut(|all| {
        if let Some(known) = all.iter().find_map(|known| known.clone().downcast().ok()) {
            return Ok(known);
        }
        report_panics();
        // `configure` has been strict with this text already.
        let new = Rc::<C>::new(serde_json::from_str(config).map_err(|why| why.to_string())?);
        all.push(new.clone());
        Ok(new)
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
