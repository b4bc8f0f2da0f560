//! Sessions, their settings, and the few lines that run each bound statement.
//!
//! An [`Engine`] is shared by all connections, and each has a [`Session`]. A statement takes these steps:
//!
//! ```text
//! session: its transaction ──▶ attempt: bind, authorize ──▶ execute ──▶ session: commit, or run it again
//! ```

mod attempt;
mod authorize;
mod block;
mod connection;
mod control;
mod cursor;
mod engine;
mod execute;
mod holdings;
mod impact;
mod inspect;
mod lock_functions;
mod naming;
mod outcome;
mod rules;
mod sequence_functions;
mod session;
mod settings;
mod spool;
mod statements;
mod transactions;
mod write;

pub use engine::{Config, Engine};
pub use levee_pgcatalog::Ending;
pub use levee_plan::Tag;
pub use levee_query::{Interrupt, RowStream, STACK_BYTES};
pub use levee_sql::Dialect;
pub use outcome::{Description, Outcome, Rows};
pub use session::{Session, Status};
pub use statements::{Request, Sequence};
