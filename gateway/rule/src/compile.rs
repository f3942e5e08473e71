//! From an expression's text to its terms, with every name checked.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, SourceInfo};

use crate::library::{self, Borrowed};
use crate::term::{Expression, FUNCTIONS, Input, Kind, LOOPS, Loop, OPERATORS, Term, by_name};
use crate::value::decimal;

const MAX_LENGTH: usize = 16 << 10;
const MAX_DEPTH: usize = 48;
const PARSER_STACK: usize = 256 << 20;

/// The variables that an expression may name.
pub struct Vocabulary {
    pub variables: &'static [(&'static str, Reach)],
    /// The words that follow an unknown name, given the known ones.
    pub hint: fn(&str, &[&str]) -> String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Whole,
    /// Only by fields that the expression spells out, as in `form.qty` or `header['x-tier']`.
    Fields,
}

#[derive(Debug)]
pub struct Mistake {
    /// In the expression's text.
    pub offset: usize,
    pub message: String,
}

struct Compiler<'a> {
    text: &'a str,
    vocabulary: &'a Vocabulary,
    places: &'a SourceInfo,
    inputs: Vec<Input>,
    locals: Vec<&'a str>,
    depth: usize,
}

type Compiled<T = Term> = Result<T, Mistake>;

impl Expression {
    pub fn compile(text: &str, vocabulary: &Vocabulary) -> Compiled<Self> {
        if text.len() > MAX_LENGTH {
            return Err(Mistake { offset: 0, message: "a rule has at most 16 KiB".into() });
        }
        // The parser recurses for each operator, with large frames.
        let parser = std::thread::Builder::new().stack_size(PARSER_STACK);
        let compiled = std::thread::scope(|scope| {
            parser.spawn_scoped(scope, || Self::parse(text, vocabulary)).ok()?.join().ok()
        });
        compiled.unwrap_or(Err(Mistake { offset: 0, message: "it can't be parsed".into() }))
    }

    fn parse(text: &str, vocabulary: &Vocabulary) -> Compiled<Self> {
        // With no macros, so that loops stay as they were written.
        let env = cel::Env::default().with_optional_support(false);
        let parser = env.parser().max_recursion_depth(MAX_DEPTH as u16 / 2);
        let (tree, places) =
            parser.parse_with_source_info(text).map_err(|all| first(text, all, vocabulary))?;
        let (inputs, locals, depth) = Default::default();
        let mut compiler = Compiler { text, vocabulary, places: &places, inputs, locals, depth };
        Ok(Self { term: compiler.term(&tree)?, inputs: compiler.inputs })
    }
}

impl Vocabulary {
    fn unknown(&self, name: &str) -> String {
        let known = Vec::from_iter(self.variables.iter().map(|(known, _)| *known));
        format!("unknown variable `{name}`{}", (self.hint)(name, &known))
    }
}

fn first(text: &str, all: cel::ParseErrors, vocabulary: &Vocabulary) -> Mistake {
    let ((line, column), message) = all.errors.first().map_or(((1, 1), ""), |it| (it.pos, &it.msg));
    let lines = text.split_inclusive('\n').take(line.max(1) as usize - 1);
    let start: usize = lines.map(str::len).sum();
    let within = text[start..].char_indices().nth(column.max(1) as usize - 1);
    let cause = message.trim_start_matches("Syntax error: ").split(" expecting").next();
    let message = match cause.unwrap_or_default() {
        cause if cause.contains("input '<EOF>'") => "the expression ends too soon".into(),
        cause if cause.contains("error at: '=") => "write `==` to compare".into(),
        cause if let Some(word) = cause.strip_prefix("reserved identifier: ") => {
            vocabulary.unknown(word)
        }
        cause => format!("this is not CEL: {cause}"),
    };
    Mistake { offset: within.map_or(text.len(), |(at, _)| start + at), message }
}

impl<'a> Compiler<'a> {
    fn term(&mut self, node: &'a IdedExpr) -> Compiled {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.mistake(node, "it is nested too deeply; split it into two rules"));
        }
        let term = match &node.expr {
            Expr::Literal(literal) => self.literal(node, literal)?.into(),
            Expr::Ident(name) => self.variable(node, name)?,
            Expr::Select(select) => {
                self.index(&select.operand, Kind::Text(select.field.clone()).into())?
            }
            Expr::List(list) => Kind::List(self.terms(&list.elements)?).into(),
            Expr::Map(map) => {
                let entries = map.entries.iter().map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(it) => Ok((self.term(&it.key)?, self.term(&it.value)?)),
                    EntryExpr::StructField(_) => Err(self.mistake(node, "rules have no messages")),
                });
                Kind::Map(entries.collect::<Compiled<_>>()?).into()
            }
            Expr::Call(call) => self.call(node, call)?,
            _ => return Err(self.mistake(node, "rules have no messages")),
        };
        self.depth -= 1;
        Ok(term)
    }

    fn terms(&mut self, nodes: impl IntoIterator<Item = &'a IdedExpr>) -> Compiled<Vec<Term>> {
        nodes.into_iter().map(|node| self.term(node)).collect()
    }

    fn pair(&mut self, left: &'a IdedExpr, right: &'a IdedExpr) -> Compiled<Box<[Term; 2]>> {
        Ok(Box::new([self.term(left)?, self.term(right)?]))
    }

    fn literal(&self, node: &IdedExpr, literal: &LiteralValue) -> Compiled<Kind> {
        Ok(match literal {
            LiteralValue::Null => Kind::Null,
            LiteralValue::Boolean(flag) => Kind::Bool(**flag),
            LiteralValue::Int(number) => Kind::Int((**number).into()),
            LiteralValue::UInt(number) => Kind::Int((**number).into()),
            // The parser's float has lost digits, so they are read from the text. Its place has no sign.
            LiteralValue::Double(float) => {
                let (start, last) = self.places.offset_for(node.id).unwrap_or_default();
                let number = self.text.get(start as usize..=last as usize).and_then(decimal);
                let number =
                    number.ok_or_else(|| self.mistake(node, "a number has at most 28 digits"))?;
                Kind::Decimal(if *float.inner() < 0.0 { -number } else { number })
            }
            LiteralValue::String(text) => Kind::Text(text.inner().into()),
            LiteralValue::Bytes(_) => return Err(self.mistake(node, "rules have no bytes")),
        })
    }

    fn variable(&mut self, node: &IdedExpr, name: &str) -> Compiled {
        if let Some(place) = self.locals.iter().rposition(|local| *local == name) {
            return Ok(Term { kind: Kind::Local(place), name: Some(name.into()) });
        }
        match self.vocabulary.variables.iter().find(|(known, _)| *known == name) {
            Some((variable, Reach::Whole)) => Ok(self.input(node, variable, None)),
            Some(_) => Err(self.mistake(node, format!("name one field, as in `{name}.NAME`"))),
            None => Err(self.mistake(node, self.vocabulary.unknown(name))),
        }
    }

    /// The variable that `node` is, if that is read only by its fields.
    fn of_fields(&self, node: &IdedExpr) -> Option<&'static str> {
        let Expr::Ident(name) = &node.expr else { return None };
        let found = self.vocabulary.variables.iter().find(|it| **it == (name, Reach::Fields));
        found.filter(|_| !self.locals.contains(&&**name)).map(|(variable, _)| *variable)
    }

    fn input(&mut self, node: &IdedExpr, variable: &'static str, field: Option<String>) -> Term {
        let name = field.iter().fold(variable.into(), |name, field| format!("{name}.{field}"));
        let known = self.inputs.iter().position(|it| it.variable == variable && it.field == field);
        let place = known.unwrap_or_else(|| {
            self.inputs.push(Input { variable, field, offset: self.offset(node) });
            self.inputs.len() - 1
        });
        Term { kind: Kind::Input(place), name: Some(name) }
    }

    fn index(&mut self, whole: &'a IdedExpr, key: Term) -> Compiled {
        let step = match (&key.kind, self.of_fields(whole)) {
            (Kind::Text(field), Some(variable)) => {
                return Ok(self.input(whole, variable, Some(field.clone())));
            }
            (Kind::Text(field), None) => format!(".{field}"),
            (Kind::Int(place), _) => format!("[{place}]"),
            _ => format!("[{}]", key.name.as_deref().unwrap_or("...")),
        };
        let whole = self.term(whole)?;
        let name = Some(format!("{}{step}", whole.name.as_deref().unwrap_or("(...)")));
        Ok(Term { kind: Kind::Index(Box::new([whole, key])), name })
    }

    fn call(&mut self, node: &'a IdedExpr, call: &'a CallExpr) -> Compiled {
        let name = &*call.func_name;
        let all = Vec::from_iter(call.target.as_deref().into_iter().chain(&call.args));
        let kind = match (name, &all[..]) {
            ("_[_]", [whole, key]) => return self.term(key).and_then(|key| self.index(whole, key)),
            ("_||_" | "_&&_", [a, b]) => Kind::Either(name == "_||_", self.pair(a, b)?),
            ("_?_:_", [test, a, b]) => {
                Kind::Choice(Box::new([self.term(test)?, self.term(a)?, self.term(b)?]))
            }
            ("has", [tested]) => match self.term(tested)? {
                term @ Term { kind: Kind::Input(_) | Kind::Index(_), .. } => Kind::Has(term.into()),
                _ => return Err(self.mistake(node, "write it as `has(json.NAME)`")),
            },
            ("@in", [key, whole]) if self.of_fields(whole).is_some() => {
                Kind::Has(self.term(key).and_then(|key| self.index(whole, key))?.into())
            }
            ("matches", [text, pattern]) => {
                Kind::Matches(self.term(text)?.into(), self.regex(pattern)?)
            }
            ("map", [list, local, test, each]) => {
                let kept =
                    self.term(list).and_then(|it| self.over(Loop::Filter, it, local, test))?;
                self.over(Loop::Map, kept.into(), local, each)?
            }
            (_, [list, local, each]) if let Some(kind) = by_name(&LOOPS, name) => {
                self.term(list).and_then(|list| self.over(kind, list, local, each))?
            }
            (_, [a, b]) if let Some(operator) = by_name(&OPERATORS, name) => {
                Kind::Operator(operator, self.pair(a, b)?)
            }
            (_, [only]) if let Some(function) = by_name(&FUNCTIONS, name) => {
                Kind::Function(function, self.term(only)?.into())
            }
            _ => {
                let function = Borrowed::new(name, call.target.is_some(), all.len());
                let function = function.ok_or_else(|| self.unknown_function(node, name))?;
                if let Some(last) = all.last()
                    && let Expr::Literal(LiteralValue::String(text)) = &last.expr
                    && let Some(form) = function.form_missed_by(text.inner())
                {
                    return Err(self.mistake(last, format!("write {form}")));
                }
                Kind::Borrowed(function.into(), self.terms(all)?)
            }
        };
        Ok(kind.into())
    }

    fn over(
        &mut self,
        kind: Loop,
        list: Term,
        local: &'a IdedExpr,
        each: &'a IdedExpr,
    ) -> Compiled<Kind> {
        let Expr::Ident(name) = &local.expr else {
            return Err(
                self.mistake(local, "a loop names its item first, as in `all(i, i.qty > 0)`")
            );
        };
        self.locals.push(name);
        let each = self.term(each)?;
        self.locals.pop();
        Ok(Kind::Loop(kind, Box::new([list, each])))
    }

    fn regex(&self, pattern: &IdedExpr) -> Compiled<regex::Regex> {
        let Expr::Literal(LiteralValue::String(text)) = &pattern.expr else {
            return Err(self.mistake(pattern, "write the pattern itself here, in quotes"));
        };
        regex::Regex::new(text.inner()).map_err(|error| {
            let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
            self.mistake(pattern, format!("the pattern won't do: {cause}"))
        })
    }

    fn unknown_function(&self, node: &IdedExpr, name: &str) -> Mistake {
        let known = (OPERATORS.map(|it| it.0).into_iter())
            .chain(LOOPS.map(|it| it.0))
            .chain(FUNCTIONS.map(|it| it.0))
            .chain(library::names())
            .chain(["has", "matches"]);
        let known = Vec::from_iter(known);
        let message = match known.contains(&name) {
            true => format!("`{name}` takes other arguments"),
            false => format!("unknown function `{name}`{}", (self.vocabulary.hint)(name, &known)),
        };
        self.mistake(node, message)
    }

    fn offset(&self, node: &IdedExpr) -> usize {
        self.places.offset_for(node.id).map_or(0, |(start, _)| start as usize)
    }

    fn mistake(&self, node: &IdedExpr, message: impl Into<String>) -> Mistake {
        Mistake { offset: self.offset(node), message: message.into() }
    }
}

impl From<Kind> for Term {
    fn from(kind: Kind) -> Self {
        Self { kind, name: None }
    }
}
