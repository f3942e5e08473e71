//! Members, items and equality, for lists and objects wherever they are kept.

use std::rc::Rc;

use crate::evaluate::{Evaluated, Fault, Run, missing, twice, unfit};
use crate::term::Term;
use crate::tree::{Node, Shape};
use crate::value::Value;

impl<'a> Run<'_, 'a> {
    /// `term` is the whole way to what is sought.
    pub(crate) fn index(
        &mut self,
        (whole, of_whole): (Value<'a>, &Term),
        key: &Value<'a>,
        term: &Term,
    ) -> Evaluated<'a, Option<Value<'a>>> {
        let place = key.number().filter(|it| it.is_integer()).map(usize::try_from);
        match (&whole, key, place) {
            (Value::Object(node), Value::Text(name), _) => self.member(&[*node], name, term),
            (Value::Elements(nodes), Value::Text(name), _) => self.member(nodes, name, term),
            (Value::Map(entries), ..) => {
                for (known, value) in entries.iter() {
                    if self.equal(known, key, term)? == Some(true) {
                        return Ok(Some(value.clone()));
                    }
                }
                Ok(None)
            }
            (Value::List(_) | Value::Array(_) | Value::Elements(_), _, Some(place)) => {
                let items = self.items(&whole)?.unwrap_or_default();
                Ok(place.ok().and_then(|place| items.get(place).cloned()))
            }
            (Value::Null, ..) => Err(missing(of_whole)),
            _ => Err(unfit(term.name.as_deref().unwrap_or("[]"), &[(&whole, of_whole)])),
        }
    }

    /// What a loop goes over: a list's items, or an object's names. `None` for anything else.
    pub(crate) fn items(&mut self, whole: &Value<'a>) -> Evaluated<'a, Option<Rc<Vec<Value<'a>>>>> {
        let name =
            |node: Node| Value::Text(String::from_utf8_lossy(&node.name()).into_owned().into());
        let items: Vec<Value> = match whole {
            Value::List(items) => return Ok(Some(items.clone())),
            Value::Array(node) => node.children().map(Value::of_node).collect(),
            Value::Elements(nodes) => nodes.iter().copied().map(Value::of_node).collect(),
            Value::Object(node) => node.children().map(name).collect(),
            Value::Map(entries) => entries.iter().map(|(key, _)| key.clone()).collect(),
            _ => return Ok(None),
        };
        let texts = items.iter().map(|it| if let Value::Text(text) = it { text.len() } else { 0 });
        self.spend(items.len() * 2 + texts.sum::<usize>() / 16)?;
        Ok(Some(Rc::new(items)))
    }

    /// Elements become their text, if they have one and agree on it.
    pub(crate) fn as_single(&mut self, value: Value<'a>, term: &Term) -> Evaluated<'a> {
        let Value::Elements(nodes) = &value else { return Ok(value) };
        let node = self.one_of(nodes, term)?;
        let Shape::Element(Some(text)) = node.shape() else { return Ok(value) };
        self.spend(node.children().count() + text.len() / 16).map(|()| Value::text(text))
    }

    /// `None` if they are of kinds that can't be compared. Null can be compared with anything.
    pub(crate) fn equal(
        &mut self,
        a: &Value<'a>,
        b: &Value<'a>,
        term: &Term,
    ) -> Result<Option<bool>, Fault> {
        use Value as V;
        self.spend(1)?;
        let (a, b) = (self.as_single(a.clone(), term)?, self.as_single(b.clone(), term)?);
        Ok(Some(match (&a, &b) {
            (V::Null, other) | (other, V::Null) => matches!(other, V::Null),
            (V::Bool(a), V::Bool(b)) => a == b,
            (V::Int(a) | V::Decimal(a), V::Int(b) | V::Decimal(b)) => a == b,
            (V::Text(a), V::Text(b)) => self.spend_on(a).map(|()| a == b)?,
            (V::Time(a), V::Time(b)) => a == b,
            (V::Duration(a), V::Duration(b)) => a == b,
            (V::List(_) | V::Array(_), V::List(_) | V::Array(_)) => {
                return self.equal_items(&a, &b, term, |_, ours, theirs| {
                    Ok((Some(ours.clone()), Some(theirs.clone())))
                });
            }
            (V::Map(_) | V::Object(_), V::Map(_) | V::Object(_)) => {
                return self.equal_items(&a, &b, term, |run, name, _| {
                    let mut member = |of: &Value<'a>| run.index((of.clone(), term), name, term);
                    Ok((member(&a)?, member(&b)?))
                });
            }
            _ => return Ok(None),
        }))
    }

    /// `pair` gives the two values to compare, for each two items in the same place.
    fn equal_items(
        &mut self,
        a: &Value<'a>,
        b: &Value<'a>,
        term: &Term,
        pair: impl Fn(&mut Self, &Value<'a>, &Value<'a>) -> Evaluated<'a, Pair<'a>>,
    ) -> Result<Option<bool>, Fault> {
        let (a, b) = (self.items(a)?.unwrap_or_default(), self.items(b)?.unwrap_or_default());
        if a.len() != b.len() {
            return Ok(Some(false));
        }
        for (ours, theirs) in a.iter().zip(b.iter()) {
            let (Some(ours), Some(theirs)) = pair(self, ours, theirs)? else {
                return Ok(Some(false));
            };
            match self.equal(&ours, &theirs, term)? {
                Some(true) => {}
                other => return Ok(other),
            }
        }
        Ok(Some(true))
    }

    fn member(
        &mut self,
        parents: &[Node<'a>],
        name: &str,
        term: &Term,
    ) -> Evaluated<'a, Option<Value<'a>>> {
        let (mut first, mut others) = (None, Vec::new());
        for child in self.one_of(parents, term)?.children() {
            self.spend(1)?;
            match first {
                _ if *child.name() != *name.as_bytes() => {}
                None => first = Some(child),
                Some(_) => others.push(child),
            }
        }
        let Some(first) = first.filter(|_| !others.is_empty()) else {
            return Ok(first.map(Value::of_node));
        };
        others.insert(0, first);
        Ok(Some(match first.shape() {
            Shape::Element(_) => Value::Elements(Rc::new(others)),
            _ => Value::of_node(self.one_of(&others, term)?),
        }))
    }

    /// If they differ, the backend might pick another than the rule did.
    fn one_of(&mut self, nodes: &[Node<'a>], term: &Term) -> Result<Node<'a>, Fault> {
        let (first, others) = nodes.split_first().ok_or_else(|| missing(term))?;
        for other in others {
            if !self.is_same(*first, *other)? {
                return Err(twice(term));
            }
        }
        Ok(*first)
    }

    fn is_same(&mut self, a: Node<'a>, b: Node<'a>) -> Result<bool, Fault> {
        self.spend(2)?;
        let has_names = match (a.shape(), b.shape()) {
            (Shape::Null, Shape::Null) => return Ok(true),
            (Shape::Bool(a), Shape::Bool(b)) => return Ok(a == b),
            (Shape::Number(a), Shape::Number(b)) => return self.spend_on(a).map(|()| a == b),
            (Shape::Text(a), Shape::Text(b)) => return self.spend_on(&a).map(|()| a == b),
            (Shape::List, Shape::List) => false,
            (Shape::Object, Shape::Object) => true,
            (Shape::Element(a), Shape::Element(b)) if a == b => {
                self.spend_on(a.unwrap_or_default()).map(|()| true)?
            }
            _ => return Ok(false),
        };
        let mut others = b.children();
        for ours in a.children() {
            let theirs = others.next().filter(|it| !has_names || it.name() == ours.name());
            if !theirs.map_or(Ok(false), |theirs| self.is_same(ours, theirs))? {
                return Ok(false);
            }
        }
        Ok(others.next().is_none())
    }
}

type Pair<'a> = (Option<Value<'a>>, Option<Value<'a>>);
