//! Operators. Values of the wrong kinds are a fault, and never just unequal: `"1" != 1` must not pass.

use std::cmp::Ordering;

use rust_decimal::Decimal;

use crate::evaluate::{Evaluated, Fault, Run, unfit};
use crate::term::{OPERATORS, Operator, Term, name_of};
use crate::value::Value;

impl<'a> Run<'_, 'a> {
    pub(crate) fn operate(&mut self, operator: Operator, sides: &'a [Term; 2]) -> Evaluated<'a> {
        use Operator as O;
        let [left, right] = sides;
        let a = self.single(left)?;
        let b = if operator == O::In { self.value(right)? } else { self.single(right)? };
        let order = |wanted: fn(Ordering) -> bool| compare(&a, &b).map(wanted).map(Value::Bool);
        let result = match (operator, &a, &b) {
            (O::Equal | O::Unequal, ..) => {
                self.equal(&a, &b, left)?.map(|is| Value::Bool(is == (operator == O::Equal)))
            }
            (O::Less, ..) => order(Ordering::is_lt),
            (O::AtMost, ..) => order(Ordering::is_le),
            (O::Greater, ..) => order(Ordering::is_gt),
            (O::AtLeast, ..) => order(Ordering::is_ge),
            (O::In, ..) => self.is_among(&a, &b, right)?.map(Value::Bool),
            (O::Contains, Value::Text(a), Value::Text(b)) => Some(Value::Bool(a.contains(&**b))),
            (O::StartsWith, Value::Text(a), Value::Text(b)) => {
                Some(Value::Bool(a.starts_with(&**b)))
            }
            (O::EndsWith, Value::Text(a), Value::Text(b)) => Some(Value::Bool(a.ends_with(&**b))),
            (O::Add, Value::Text(a), Value::Text(b)) => {
                Some(Value::Text([&**a, b].concat().into()))
            }
            (O::Add, Value::List(_) | Value::Array(_), Value::List(_) | Value::Array(_)) => {
                let (a, b) =
                    (self.items(&a)?.unwrap_or_default(), self.items(&b)?.unwrap_or_default());
                self.spend(a.len() + b.len())?;
                Some(Value::list(a.iter().chain(b.iter()).cloned()))
            }
            _ => calculate(operator, &a, &b)
                .map(|result| result.ok_or_else(out_of_range))
                .transpose()?,
        };
        result.ok_or_else(|| unfit(name_of(&OPERATORS, operator), &[(&a, left), (&b, right)]))
    }

    /// `None` if it is not there, and something there is of another kind.
    fn is_among(
        &mut self,
        sought: &Value<'a>,
        whole: &Value<'a>,
        term: &Term,
    ) -> Result<Option<bool>, Fault> {
        let Some(items) = self.items(whole)? else { return Ok(None) };
        let mut result = Some(false);
        for item in items.iter() {
            match self.equal(sought, item, term)? {
                Some(true) => return Ok(Some(true)),
                Some(false) => {}
                None => result = None,
            }
        }
        Ok(result)
    }
}

pub(crate) fn out_of_range() -> Fault {
    Fault::Invalid("a result is too large, or comes from dividing by zero".into())
}

fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    Some(match (a, b) {
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        (Value::Time(a), Value::Time(b)) => a.cmp(b),
        (Value::Duration(a), Value::Duration(b)) => a.cmp(b),
        _ => a.number()?.cmp(&b.number()?),
    })
}

/// The outer `None` is for values of the wrong kinds, and the inner for a result out of range.
fn calculate<'a>(operator: Operator, a: &Value, b: &Value) -> Option<Option<Value<'a>>> {
    use {Operator as O, Value as V};
    Some(match (operator, a, b) {
        (O::Add, V::Time(time), V::Duration(span)) | (O::Add, V::Duration(span), V::Time(time)) => {
            time.checked_add_signed(*span).map(V::Time)
        }
        (O::Subtract, V::Time(time), V::Duration(span)) => {
            time.checked_sub_signed(*span).map(V::Time)
        }
        (O::Subtract, V::Time(a), V::Time(b)) => Some(V::Duration(*a - *b)),
        (O::Add, V::Duration(a), V::Duration(b)) => a.checked_add(b).map(V::Duration),
        (O::Subtract, V::Duration(a), V::Duration(b)) => a.checked_sub(b).map(V::Duration),
        _ => {
            let work = match operator {
                O::Add => Decimal::checked_add,
                O::Subtract => Decimal::checked_sub,
                O::Multiply => Decimal::checked_mul,
                O::Divide => Decimal::checked_div,
                O::Remainder => Decimal::checked_rem,
                _ => return None,
            };
            work(a.number()?, b.number()?).map(|result| match (a, b) {
                (V::Int(_), V::Int(_)) => V::Int(result.trunc()),
                _ => V::Decimal(result),
            })
        }
    })
}
