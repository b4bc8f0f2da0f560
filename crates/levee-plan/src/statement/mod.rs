//! Statements. `dispatch` hands each to the file that is named for it.
//!
//! The writes share `target`, which finds their table, `rules`, which binds its constraints and defaults, and `assign`.

mod alter;
mod assign;
mod change;
mod copy;
mod create;
mod dispatch;
mod file_table;
mod insert;
mod inspect;
mod keys;
mod maintain;
mod merge;
mod modify;
mod naming;
mod options;
mod result;
mod rules;
mod spark;
mod stored;
mod target;
mod values;
mod view;

pub use dispatch::bind;
pub use values::appends_literals;
