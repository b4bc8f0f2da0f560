//! Calls of functions.
//!
//! The `registry` lists every function that SQL can call, and is read from the text files in `list/`. A call finds its
//! entry, takes the `signature` that fits its arguments best, and is then built by that signature's implementation.

mod aggregate;
mod arguments;
mod call;
mod forms;
mod higher_order;
mod hypothetical;
mod json;
mod library;
mod over;
mod overload;
mod registry;
mod scalar;
mod signature;
mod spelled;
mod statistics;
mod stored;
mod window;

pub(crate) use arguments::plain_arguments;
pub(crate) use call::function_name;
pub(crate) use library::aggregate_call;
pub use registry::{Function, FunctionKind, dialect_functions, functions};
pub(crate) use registry::{differs_on_databricks, find_function, function_in};
