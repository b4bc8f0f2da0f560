//! The parser turns each statement into a tree of these types, with [`Statement`] at its root.
//!
//! A tree records what was written, before any name is looked up. The queries and expressions in it are sqlparser's
//! trees. Where a comment gives syntax, brackets mark what is optional and braces a choice.

mod access;
mod control;
mod define;
mod inspect;
mod names;
mod sequence;
mod statement;
mod write;

pub use access::{AccessControl, Giving, GrantTarget, Grantee, Secret};
pub use control::{Control, Modes};
pub use define::{AlterTable, CreateFunction, CreateTable, CreateView, IfExists, Naming, Original};
pub use inspect::{Inspect, Maintenance, Moment};
pub use names::{Level, Lifetime, Name, Options};
pub use sequence::{Counting, DefineSequence, SequenceOptions};
pub use statement::{Parsed, Statement};
pub use write::{
    Action, Assignment, Clause, ConflictTarget, CopyInto, Insert, Merge, Modify, OnConflict, Target, Validation, Verb,
    When,
};
