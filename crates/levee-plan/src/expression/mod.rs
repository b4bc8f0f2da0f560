//! Expressions. `syntax` takes each node apart, and hands it to the file that is named for its piece of grammar.

mod access;
mod arithmetic;
mod case;
mod column;
mod json;
mod literal;
mod matching;
mod once;
mod operator;
mod predicate;
mod subquery;
mod syntax;
mod variant;

pub(crate) use case::when;
pub(crate) use once::closure_name;
pub(crate) use operator::unqualified;
