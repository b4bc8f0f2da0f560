//! These modules make the rows of the system tables. A row is a JSON object that names only the columns that it fills;
//! the others become NULL, or a blank value where they cannot be NULL.

mod information;
mod lookup;
mod relations;
mod roles;
mod routines;
mod rows;
mod sequences;
mod server;

pub(crate) use lookup::contents_of;
pub(crate) use rows::{Contents, PerRelation, merged};
pub(crate) use server::UTF8;
