//! The functions for text and time that the `cel` crate evaluates for us.

use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, Expr};
use cel::{Context, Env, IdedExpr};
use regex::Regex;

use crate::evaluate::{Evaluated, Fault, Run, unfit};
use crate::term::Term;
use crate::value::Value;

const PLAIN: &str = "duration timestamp";
const METHODS: &str = "charAt indexOf join lastIndexOf lowerAscii replace split substring trim \
    upperAscii getDate getDayOfMonth getDayOfWeek getDayOfYear getFullYear getHours \
    getMilliseconds getMinutes getMonth getSeconds";
const ARGUMENTS: [&str; 4] = ["a", "b", "c", "d"];

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    // It fails only for a function that is there already.
    let _ = env.add_extension(cel::extensions::strings);
    Arc::new(env)
});

/// A call of one of them, on variables that are named by `ARGUMENTS`.
pub(crate) struct Borrowed {
    name: String,
    arguments: usize,
    call: IdedExpr,
}

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    PLAIN.split_whitespace().chain(METHODS.split_whitespace())
}

/// The crate reads as far as it can and drops the rest, so it would take `1h 30m` for an hour.
fn is_duration(text: &str) -> bool {
    static WHOLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[+-]?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)(h|m|s|ms|us|ns))+)$")
            .expect("a valid pattern")
    });
    WHOLE.is_match(text)
}

impl Borrowed {
    /// A method's target counts among its `arguments`.
    pub(crate) fn new(name: &str, is_method: bool, arguments: usize) -> Option<Self> {
        let mut known = if is_method { METHODS } else { PLAIN }.split_whitespace();
        let func_name = known.find(|known| *known == name)?.into();
        let node = |expr| IdedExpr { id: 0, expr };
        let mut args = ARGUMENTS.get(..arguments)?.iter().map(|it| node(Expr::Ident((*it).into())));
        let target = is_method.then(|| args.next()).flatten().map(Box::new);
        let call = node(Expr::Call(CallExpr { func_name, target, args: args.collect() }));
        Some(Self { name: name.into(), arguments, call })
    }

    /// The form that its last argument must have, if it has one and this text is not in it.
    pub(crate) fn form_missed_by(&self, text: &str) -> Option<&'static str> {
        let works = || {
            let mut context = Context::with_env(ENV.clone());
            context
                .add_variable_from_value(ARGUMENTS[0], cel::Value::Timestamp(Default::default()));
            context.add_variable_from_value(ARGUMENTS[self.arguments - 1], text);
            cel::Value::resolve(&self.call, &context).is_ok()
        };
        match (&*self.name, self.arguments) {
            ("duration", 1) if !is_duration(text) => {
                Some("a duration in hours, minutes and seconds, as in '36h30m'")
            }
            ("timestamp", 1) if !works() => Some("a time in full, as in '2030-01-31T09:00:00Z'"),
            (name, 2) if name.starts_with("get") && !works() => {
                Some("a time zone, as in 'Europe/Berlin' or '+02:00'")
            }
            _ => None,
        }
    }
}

impl<'a> Run<'_, 'a> {
    pub(crate) fn borrow(&mut self, function: &Borrowed, terms: &'a [Term]) -> Evaluated<'a> {
        let (mut context, mut values, mut cost) = (Context::with_env(ENV.clone()), Vec::new(), 1);
        for (place, term) in terms.iter().enumerate() {
            let is_list = function.name == "join" && place == 0;
            let value = if is_list { self.value(term)? } else { self.single(term)? };
            let mut size = 1;
            let lent = self.lend(&value, term, &mut size)?;
            context.add_variable_from_value(ARGUMENTS[place], lent);
            // A search or a replacement may take the one's length times the other's.
            cost = size.saturating_mul(if place == 0 { 1 } else { cost / 8 + 1 }).max(cost);
            values.push(value);
        }
        self.spend(cost.saturating_add(64))?;
        let result = cel::Value::resolve(&function.call, &context).ok().and_then(take_back);
        // Only `duration` gives a result for text that it has misread.
        if let Some((Value::Text(text), term)) = values.last().zip(terms.last())
            && (result.is_none() || function.name == "duration")
            && let Some(form) = function.form_missed_by(text)
        {
            let name = term.name.as_deref().unwrap_or("a value");
            return Err(Fault::Invalid(format!("{name} must be {form}")));
        }
        result.ok_or_else(|| unfit(&function.name, &Vec::from_iter(values.iter().zip(terms))))
    }

    /// What it has no value for becomes null, which none of the functions takes.
    fn lend(
        &mut self,
        value: &Value<'a>,
        term: &Term,
        size: &mut usize,
    ) -> Evaluated<'a, cel::Value> {
        Ok(match value {
            Value::Text(text) => {
                *size += text.len() + 1;
                self.spend_on(text).map(|()| text.to_string().into())?
            }
            Value::Int(number) | Value::Decimal(number) if number.is_integer() => {
                i64::try_from(*number).map_or(cel::Value::Null, cel::Value::Int)
            }
            Value::Time(time) => cel::Value::Timestamp(time.to_utc().fixed_offset()),
            Value::Duration(span) => cel::Value::Duration(*span),
            Value::List(_) | Value::Array(_) | Value::Elements(_) if *size == 1 => {
                *size += 1;
                let items = self.items(value)?.unwrap_or_default();
                let lent = items.iter().map(|item| {
                    self.as_single(item.clone(), term).and_then(|it| self.lend(&it, term, size))
                });
                cel::Value::List(Arc::new(lent.collect::<Result<_, _>>()?))
            }
            _ => cel::Value::Null,
        })
    }
}

fn take_back<'a>(value: cel::Value) -> Option<Value<'a>> {
    Some(match value {
        cel::Value::Int(number) => Value::Int(number.into()),
        cel::Value::String(text) => Value::Text(Arc::unwrap_or_clone(text).into()),
        cel::Value::Timestamp(time) => Value::Time(time),
        cel::Value::Duration(span) => Value::Duration(span),
        cel::Value::List(items) => Value::list(items.iter().cloned().filter_map(take_back)),
        _ => return None,
    })
}
