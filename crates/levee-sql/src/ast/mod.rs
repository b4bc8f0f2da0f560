//! The parser turns each statement into a tree of these types, with [`Statement`] at its root.
//!
//! A tree records what was written, before any name is looked up. The queries and expressions in it are sqlparser's
//! trees. Where a comment gives syntax, brackets mark what is optional and braces a choice.

mod control;
mod define;
mod inspect;
mod names;
mod statement;
mod write;

pub use control::{Control, Modes};
pub use define::{CreateTable, CreateView, IfExists, Lifetime, Naming};
pub use inspect::{Inspect, Maintenance, Moment};
pub use names::{Level, Name, Options};
pub use statement::{Parsed, Statement};
pub use write::{Action, Assignment, Clause, CopyInto, Insert, Merge, Modify, Target, Validation, Verb, When};
