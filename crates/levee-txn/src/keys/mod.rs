//! Enforcing keys: at the end of each statement against its transaction's view, and at the commit against what has
//! been committed since.
//!
//! A check looks only at files and at the rows that wait for one, so it does not matter which statement made them. It
//! records no read, and so writers of different keys do not conflict.
//!
//! A unique key concerns one log, whose committer sees every rival. A foreign key concerns two, and the child's log
//! decides the order:
//!
//! ```text
//! insert a child     one put in the child's log, which may be shared with other inserts
//! take away a parent a transaction over both tables, with an empty part in the child's log: the *guard*
//! ```
//!
//! The guard is judged against the children that were committed meanwhile. An insert that comes after it finds in the
//! child's log that such a transaction was published, and looks for its parents again. Adding a foreign key puts a
//! guard in the parent's log likewise, which stops whoever takes a parent away without knowing of the key.

mod check;
mod commit;
mod delta;
mod screen;
mod state;
mod statement;

pub(crate) use commit::Relatives;
pub(crate) use delta::{Contents, Staged};
pub use screen::{Clash, Screen, Screening};
pub(crate) use state::{Checks, KeyState};
