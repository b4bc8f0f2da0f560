//! From sqlparser's trees to DataFusion's plans, under Levee's rules for names, literals and casts.
//!
//! ```text
//! tree ──rewrite──▶ tree ──load tables──▶ DataFusion's planner, calling back into intrinsic ──▶ plan ──origin──▶ columns
//! ```
//!
//! DataFusion compares names exactly, so `rewrite` folds them all and `origin` restores their spelling. What
//! DataFusion would type otherwise, `rewrite` replaces by an `intrinsic`.

mod binder;
mod calls;
mod generators;
mod intrinsic;
mod literal;
mod origin;
mod postgres;
mod provider;
mod refine;
mod relations;
mod rewrite;
mod select_list;
mod session_functions;
mod sources;
mod tables;
mod views;

pub(crate) use binder::{Binder, LENT, Parameters, PlannedQuery, is_default};
pub(crate) use sources::option_pair;
