//! How values of different types meet: by a cast, in a common type, or in a comparison.

mod cast;
mod common;
mod compare;
mod number;

pub(crate) use cast::as_sent;
pub(crate) use common::Text;
pub(crate) use compare::Use;
pub(crate) use number::number;
