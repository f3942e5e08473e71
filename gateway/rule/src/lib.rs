//! The two languages of rules: CEL and JSON Schema. Nothing here knows of HTTP or of the config.
//!
//! The `cel` crate parses an expression, and lends its functions for text and time. The evaluation is
//! our own, because that crate's has no bound on its cost, counts money in binary fractions, and
//! would need a copy of every body.

mod access;
mod compile;
mod evaluate;
mod functions;
mod library;
mod operators;
mod schema;
mod term;
#[cfg(test)]
mod tests;
mod tree;
mod value;

pub use compile::{Mistake, Reach, Vocabulary};
pub use evaluate::{Fault, Inputs};
pub use schema::{Schema, Violation};
pub use term::{Expression, Input};
pub use tree::{Shape, Tree};
pub use value::{Value, whole_number};
