//! What a table looks like, and which changes to it are allowed.
//!
//! Every rule here is a pure function from a [`Definition`] and an incoming schema or an [`Alteration`] to a new
//! definition and a [`Shape`] for the rows, or to an error. Nothing here does I/O or knows a query engine.

mod alias;
mod alter;
mod carry;
mod cast;
mod clustering;
mod constraints;
mod definition;
mod diff;
mod dropped;
mod earlier;
mod fit;
mod generated;
mod json;
mod key;
mod keys;
mod mapping;
mod merge;
mod numbering;
mod options;
mod pairing;
mod path;
mod privilege;
mod properties;
mod rebase;
mod replace;
mod tracking;
mod types;
mod widen;

pub use alias::{AliasUse, alias_in_use, find_by_any_name, supplied_twice};
pub use alter::{Alteration, NewColumn, Position};
pub use carry::{Carry, Mentions};
pub use cast::{can_cast, casts_on_assignment, common_type};
pub use definition::{Definition, Dependency, Dependent, MAX_DEPTH, MAX_FIELDS};
pub use diff::{Change, ChangeKind, diff};
pub use dropped::Dropped;
pub use fit::{Evolution, Fit, Matching, fit_assignment, fit_insert, no_column};
pub use generated::{DeltaIdentity, HIGH_WATER_MARK};
pub use json::{schema_from_json, schema_to_json};
pub use key::{IndexForm, IndexPart, Key, KeyKind, Reaction, Reference, Timing};
pub use keys::compared_type;
pub use mapping::{Mapping, hide_unused};
pub use merge::evolve_for_merge;
pub use numbering::{Identity, Numbering};
pub use options::OptionList;
pub use pairing::{Shape, Source, pair_columns, pair_parts};
pub use path::{ColumnPath, FUNCTION_MARK, RESERVED, fold, free_name, quote_identifier, quote_name, same_name};
pub use privilege::Privilege;
pub use properties::{Isolation, Properties};
pub use tracking::Tracked;
pub use types::{DataType, Field, Object, find_field, repeated};
pub use widen::{check_recorded_changes, widens_by_evolution};
