//! Functions of one argument.

use rust_decimal::Decimal;

use crate::evaluate::{Evaluated, Fault, Run, unfit};
use crate::operators::out_of_range;
use crate::term::{FUNCTIONS, Function, Term, name_of};
use crate::tree::Shape;
use crate::value::{Value, decimal};

impl<'a> Run<'_, 'a> {
    pub(crate) fn apply(&mut self, function: Function, term: &'a Term) -> Evaluated<'a> {
        use {Function as F, Value as V};
        let value = self.value(term)?;
        let value = match (function, &value) {
            (F::Sum, _) => value,
            // Elements that hold others are counted. Those that hold text are measured.
            (F::Size, V::Elements(all)) if all.iter().any(|it| !has_text(it.shape())) => value,
            _ => self.as_single(value, term)?,
        };
        let wrong = || unfit(name_of(&FUNCTIONS, function), &[(&value, term)]);
        Ok(match (function, &value) {
            (F::Not, V::Bool(flag)) => V::Bool(!flag),
            (F::Negate, V::Int(number)) => V::Int(-number),
            (F::Negate, V::Decimal(number)) => V::Decimal(-number),
            (F::Size, V::Text(text)) => V::Int(text.chars().count().into()),
            (F::Size, _) => V::Int(self.items(&value)?.ok_or_else(wrong)?.len().into()),
            (F::Sum, V::List(_) | V::Array(_) | V::Elements(_)) => {
                let mut sum = Decimal::ZERO;
                for item in self.items(&value)?.unwrap_or_default().iter() {
                    self.spend(2)?;
                    let number = read_number(&self.as_single(item.clone(), term)?, term)?;
                    sum = sum.checked_add(number).ok_or_else(out_of_range)?;
                }
                V::Decimal(sum)
            }
            (F::Int, V::Time(time)) => V::Int(time.timestamp().into()),
            (F::Int, _) => V::Int(read_number(&value, term)?.trunc()),
            (F::Decimal, _) => V::Decimal(read_number(&value, term)?),
            (F::String, V::Text(_)) => value,
            (F::String, V::Bool(flag)) => V::Text(flag.to_string().into()),
            (F::String, V::Int(it) | V::Decimal(it)) => V::Text(it.normalize().to_string().into()),
            (F::String, V::Time(time)) => {
                V::Text(time.to_utc().to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true).into())
            }
            _ => return Err(wrong()),
        })
    }
}

fn has_text(shape: Shape) -> bool {
    matches!(shape, Shape::Element(Some(text)) if !text.is_empty())
}

/// A number, or its text.
fn read_number(value: &Value, term: &Term) -> Result<Decimal, Fault> {
    let number = if let Value::Text(text) = value { decimal(text.trim()) } else { value.number() };
    number.ok_or_else(|| {
        let name = term.name.as_deref().unwrap_or("a value");
        Fault::Invalid(format!("{name} has {} where a plain number is needed", value.kind()))
    })
}
