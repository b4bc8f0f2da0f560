//! Statements. `dispatch` hands each to the file that is named for it.
//!
//! The writes share `target`, which finds their table, `rules`, which binds its constraints and defaults, `assign` and
//! `place`.

mod alter;
mod alter_steps;
mod assign;
mod change;
mod convert;
mod copy;
mod copy_into;
mod copy_list;
mod copy_table;
mod create;
mod declaration;
mod describe;
mod dispatch;
mod drop_feature;
mod explain;
mod export;
mod file_table;
mod generated;
mod grants;
mod impact;
mod index;
mod insert;
mod inspect;
mod keys;
mod maintain;
mod merge;
mod modify;
mod naming;
mod on_conflict;
mod options;
mod place;
mod principals;
mod quarantine;
mod reaction;
mod result;
mod rules;
mod sequence;
mod spark;
mod stored;
mod sync_identity;
mod target;
mod truncate;
mod undo;
mod values;
mod view;

pub use dispatch::bind;
pub use reaction::{Departed, bind_reaction};
pub use rules::bind_rules;
pub use values::appends_literals;
