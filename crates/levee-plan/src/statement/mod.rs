//! Statements. `dispatch` hands each to the file that is named for it.
//!
//! The writes share `target`, which finds their table, `rules`, which binds its constraints and defaults, `assign` and
//! `place`.

mod alter;
mod assign;
mod change;
mod convert;
mod copy;
mod copy_into;
mod copy_list;
mod create;
mod dispatch;
mod export;
mod file_table;
mod impact;
mod insert;
mod inspect;
mod keys;
mod maintain;
mod merge;
mod modify;
mod naming;
mod options;
mod place;
mod quarantine;
mod result;
mod rules;
mod spark;
mod stored;
mod target;
mod undo;
mod values;
mod view;

pub use dispatch::bind;
pub use rules::bind_rules;
pub use values::appends_literals;
