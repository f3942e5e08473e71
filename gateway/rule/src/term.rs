//! A compiled expression.

use regex::Regex;
use rust_decimal::Decimal;

use crate::library::Borrowed;

pub struct Expression {
    pub(crate) term: Term,
    /// What it reads from outside. Evaluation asks for each by its place in this list.
    pub inputs: Vec<Input>,
}

/// A variable, or one field of a variable that is read only by its fields.
pub struct Input {
    pub variable: &'static str,
    pub field: Option<String>,
    /// Where the expression first names it.
    pub offset: usize,
}

pub(crate) struct Term {
    pub kind: Kind,
    /// As in `json.total`, if it is a variable or a way into one.
    pub name: Option<String>,
}

pub(crate) enum Kind {
    Null,
    Bool(bool),
    Int(Decimal),
    Decimal(Decimal),
    Text(String),
    Input(usize),
    /// A loop's variable, counted from the outermost loop.
    Local(usize),
    List(Vec<Term>),
    Map(Vec<(Term, Term)>),
    /// A member, or an item.
    Index(Box<[Term; 2]>),
    /// Whether an `Input` or an `Index` has a value.
    Has(Box<Term>),
    /// `||` with true, and `&&` with false.
    Either(bool, Box<[Term; 2]>),
    Choice(Box<[Term; 3]>),
    Operator(Operator, Box<[Term; 2]>),
    /// Over the first term, with the second for each item.
    Loop(Loop, Box<[Term; 2]>),
    Function(Function, Box<Term>),
    Matches(Box<Term>, Regex),
    Borrowed(Box<Borrowed>, Vec<Term>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    Contains,
    StartsWith,
    EndsWith,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Loop {
    All,
    Exists,
    ExistsOne,
    Filter,
    Map,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Function {
    Not,
    Negate,
    Size,
    Sum,
    Decimal,
    Int,
    String,
}

/// By the names that the parser gives them.
pub(crate) const OPERATORS: [(&str, Operator); 15] = [
    ("_+_", Operator::Add),
    ("_-_", Operator::Subtract),
    ("_*_", Operator::Multiply),
    ("_/_", Operator::Divide),
    ("_%_", Operator::Remainder),
    ("_==_", Operator::Equal),
    ("_!=_", Operator::Unequal),
    ("_<_", Operator::Less),
    ("_<=_", Operator::AtMost),
    ("_>_", Operator::Greater),
    ("_>=_", Operator::AtLeast),
    ("@in", Operator::In),
    ("contains", Operator::Contains),
    ("startsWith", Operator::StartsWith),
    ("endsWith", Operator::EndsWith),
];

pub(crate) const LOOPS: [(&str, Loop); 5] = [
    ("all", Loop::All),
    ("exists", Loop::Exists),
    ("exists_one", Loop::ExistsOne),
    ("filter", Loop::Filter),
    ("map", Loop::Map),
];

pub(crate) const FUNCTIONS: [(&str, Function); 9] = [
    ("!_", Function::Not),
    ("-_", Function::Negate),
    ("size", Function::Size),
    ("sum", Function::Sum),
    ("decimal", Function::Decimal),
    ("double", Function::Decimal),
    ("int", Function::Int),
    ("uint", Function::Int),
    ("string", Function::String),
];

pub(crate) fn by_name<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|(known, _)| *known == name).map(|(_, found)| *found)
}

/// As an author writes it.
pub(crate) fn name_of<T: PartialEq>(table: &[(&'static str, T)], wanted: T) -> &'static str {
    let found = table.iter().find(|(_, known)| *known == wanted);
    found.map_or("", |(name, _)| name.trim_matches(['_', '@']))
}
