//! The code behind SQL's operators and functions.
//!
//! The binder has settled every type before it calls anything here, so no function chooses between overloads or
//! coerces an argument. There are three kinds:
//! - An [`Operation`] is one of Levee's own. It is plain data, so a worker can be sent it.
//! - A [`closure()`] holds something of its statement, such as the catalog. It runs only where it was made.
//! - The [`library()`] has those of DataFusion and datafusion-spark, which the binder's registry picks by name.

mod arithmetic;
mod arrays;
mod bytes;
mod call;
mod cast;
mod closure;
mod compare;
mod curve;
mod dates;
mod decimal;
mod excluding;
mod framed;
mod hash;
mod intervals;
mod json;
mod lambda;
mod library;
mod math;
mod nested;
mod operation;
mod ordered;
mod patterns;
mod regex;
mod regex_preference;
mod spelling;
mod text;
mod variant;

pub use call::{Arithmetic, Call, Comparison, Quantifier};
pub use closure::closure;
pub use curve::Curve;
pub use excluding::{Exclusion, excluding};
pub use framed::framed;
pub use lambda::Lambda;
pub use library::library;
pub use operation::Operation;
pub(crate) use operation::Primitive;
pub use text::quote_literal;
