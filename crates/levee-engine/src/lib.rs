//! Runs statements.
//!
//! An [`Engine`] is shared by all connections, and each has a [`Session`]. A statement gets a `Context`: its
//! transaction, its settings and a binder. From there:
//! - `bind` turns queries and expressions into DataFusion plans;
//! - `write` is the one path by which new rows enter a table;
//! - `change` finds and replaces rows, for MERGE, UPDATE and DELETE;
//! - `stream` follows a table's commits;
//! - `define`, `inspect` and `maintain` hold DDL, DESCRIBE and SHOW, and housekeeping.

mod bind;
mod block;
mod change;
mod context;
mod control;
mod cursor;
mod define;
mod dispatch;
mod engine;
mod inspect;
mod maintain;
mod outcome;
mod returning;
mod session;
mod settings;
mod sink;
mod stream;
mod write;

pub use engine::{Config, Engine};
pub use levee_query::{Interrupt, RowStream, STACK_BYTES};
pub use outcome::{Description, Outcome, Rows, Tag};
pub use session::{Request, Sequence, Session, Status};
