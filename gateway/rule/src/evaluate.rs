//! Evaluates an expression within a number of steps.

use std::rc::Rc;

use crate::term::{Expression, Kind, LOOPS, Loop, Term, name_of};
use crate::value::Value;

/// Gives an expression's input by its place: `None` if it has no value, and an error if it can't be
/// read.
pub type Inputs<'r, 'a> = &'r dyn Fn(usize) -> Result<Option<Value<'a>>, Fault>;

/// Why an expression has no value. No message quotes one.
#[derive(Debug, PartialEq)]
pub enum Fault {
    /// The input at this place can't be read.
    Unreadable(usize),
    /// With its name.
    Missing(String),
    Invalid(String),
    OutOfSteps,
}

pub(crate) type Evaluated<'a, T = Value<'a>> = Result<T, Fault>;

pub(crate) struct Run<'r, 'a> {
    inputs: Inputs<'r, 'a>,
    locals: Vec<Value<'a>>,
    steps: usize,
}

impl Expression {
    /// A step is one term, one item or member that is looked at, or 16 bytes of text.
    pub fn holds<'a>(&'a self, inputs: Inputs<'_, 'a>, steps: usize) -> Result<bool, Fault> {
        Run { inputs, locals: Vec::new(), steps }.truth(&self.term, "require")
    }
}

impl<'a> Run<'_, 'a> {
    pub(crate) fn spend(&mut self, steps: usize) -> Result<(), Fault> {
        let left = self.steps.checked_sub(steps);
        self.steps = left.unwrap_or(0);
        left.map(drop).ok_or(Fault::OutOfSteps)
    }

    pub(crate) fn spend_on(&mut self, text: &str) -> Result<(), Fault> {
        self.spend(text.len() / 16)
    }

    pub(crate) fn value(&mut self, term: &'a Term) -> Evaluated<'a> {
        self.spend(1)?;
        let value = match &term.kind {
            Kind::Null => Value::Null,
            Kind::Bool(flag) => Value::Bool(*flag),
            Kind::Int(number) => Value::Int(*number),
            Kind::Decimal(number) => Value::Decimal(*number),
            Kind::Text(text) => Value::text(text),
            Kind::Local(place) => self.locals[*place].clone(),
            Kind::Input(_) | Kind::Index(_) => self.find(term)?.ok_or_else(|| missing(term))?,
            Kind::Has(tested) => {
                Value::Bool(!matches!(self.find(tested)?, None | Some(Value::Null)))
            }
            Kind::List(items) => Value::List(Rc::new(
                items.iter().map(|it| self.value(it)).collect::<Result<_, _>>()?,
            )),
            Kind::Map(entries) => {
                let entries = entries.iter().map(|(k, v)| Ok((self.single(k)?, self.value(v)?)));
                Value::Map(Rc::new(entries.collect::<Result<_, _>>()?))
            }
            Kind::Either(decisive, sides) => {
                let name = if *decisive { "||" } else { "&&" };
                self.either(*decisive, sides.iter(), |run, side| run.truth(side, name))?
            }
            Kind::Choice(terms) => {
                let holds = self.truth(&terms[0], "?")?;
                self.value(&terms[if holds { 1 } else { 2 }])?
            }
            Kind::Operator(operator, sides) => self.operate(*operator, sides)?,
            Kind::Loop(kind, terms) => self.repeat(*kind, terms)?,
            Kind::Function(function, argument) => self.apply(*function, argument)?,
            Kind::Matches(subject, pattern) => match self.single(subject)? {
                Value::Text(text) => {
                    self.spend(text.len() / 2)?;
                    Value::Bool(pattern.is_match(&text))
                }
                other => return Err(unfit("matches", &[(&other, subject)])),
            },
            Kind::Borrowed(function, arguments) => self.borrow(function, arguments)?,
        };
        // It has been searched for, or copied.
        if let Value::Text(text) = &value {
            self.spend_on(text)?;
        }
        Ok(value)
    }

    /// The term's value, where one is wanted and not a list of XML elements.
    pub(crate) fn single(&mut self, term: &'a Term) -> Evaluated<'a> {
        let value = self.value(term)?;
        self.as_single(value, term)
    }

    fn find(&mut self, term: &'a Term) -> Evaluated<'a, Option<Value<'a>>> {
        match &term.kind {
            Kind::Input(place) => self.spend(4).and_then(|()| (self.inputs)(*place)),
            Kind::Index(parts) => {
                let (whole, key) = (self.value(&parts[0])?, self.single(&parts[1])?);
                self.index((whole, &parts[0]), &key, term)
            }
            _ => self.value(term).map(Some),
        }
    }

    fn truth(&mut self, term: &'a Term, user: &str) -> Result<bool, Fault> {
        match self.value(term)? {
            Value::Bool(flag) => Ok(flag),
            other => Err(unfit(user, &[(&other, term)])),
        }
    }

    /// One `decisive` result decides, even beside a fault. Otherwise the first fault stands.
    fn either<T>(
        &mut self,
        decisive: bool,
        cases: impl Iterator<Item = T>,
        mut test: impl FnMut(&mut Self, T) -> Result<bool, Fault>,
    ) -> Evaluated<'a> {
        let mut fault = None;
        for case in cases {
            match test(self, case) {
                Ok(result) if result == decisive => return Ok(Value::Bool(decisive)),
                Ok(_) => {}
                Err(Fault::OutOfSteps) => return Err(Fault::OutOfSteps),
                Err(other) => {
                    self.spend(16)?;
                    fault.get_or_insert(other);
                }
            }
        }
        fault.map_or(Ok(Value::Bool(!decisive)), Err)
    }

    fn repeat(&mut self, kind: Loop, [list, each]: &'a [Term; 2]) -> Evaluated<'a> {
        let (name, whole) = (name_of(&LOOPS, kind), self.value(list)?);
        let items = self.items(&whole)?.ok_or_else(|| unfit(name, &[(&whole, list)]))?;
        let test = |run: &mut Self, item: &Value<'a>| run.with(item, |run| run.truth(each, name));
        if let Loop::All | Loop::Exists = kind {
            return self.either(kind == Loop::Exists, items.iter(), test);
        }
        let mut results = Vec::new();
        for item in items.iter() {
            match kind {
                Loop::Map => results.push(self.with(item, |run| run.value(each))?),
                _ => results.extend(test(self, item)?.then(|| item.clone())),
            }
        }
        Ok(match kind {
            Loop::ExistsOne => Value::Bool(results.len() == 1),
            _ => Value::List(Rc::new(results)),
        })
    }

    fn with<T>(&mut self, item: &Value<'a>, work: impl FnOnce(&mut Self) -> T) -> T {
        self.locals.push(item.clone());
        let result = work(self);
        self.locals.pop();
        result
    }
}

pub(crate) fn missing(term: &Term) -> Fault {
    Fault::Missing(term.name.clone().unwrap_or_default())
}

pub(crate) fn twice(term: &Term) -> Fault {
    let name = term.name.as_deref().unwrap_or("a name");
    Fault::Invalid(format!("{name} is given twice, with different values"))
}

/// `user` is an operator or a function that can't take such values.
pub(crate) fn unfit(user: &str, values: &[(&Value, &Term)]) -> Fault {
    let describe = |(value, term): &(&Value, &Term)| match &term.name {
        Some(name) => format!("{} ({name})", value.kind()),
        None => value.kind().into(),
    };
    let values = Vec::from_iter(values.iter().map(describe)).join(" and ");
    Fault::Invalid(format!("`{user}` can't take {values}"))
}
