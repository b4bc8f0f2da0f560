//! Calls of functions.
//!
//! The `registry` lists every function that SQL can call, and is read from the text files in `list/`. A call finds its
//! entry, takes the `signature` that fits its arguments best, and is then built by that signature's implementation.

mod aggregate;
mod call;
mod forms;
mod library;
mod over;
mod overload;
mod registry;
mod scalar;
mod signature;
mod statistics;
mod window;

pub(crate) use call::{function_name, plain_arguments};
pub(crate) use library::aggregate_call;
pub use registry::{Function, FunctionKind, functions};
pub(crate) use registry::{find_databricks_function, find_function};
