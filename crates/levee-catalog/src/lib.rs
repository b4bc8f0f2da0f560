//! The catalog: which schemas, tables, views and sequences there are, and what a user may do.
//!
//! [`Names`] is the whole catalog at one moment. It changes only by [`Edit`]s, which the [`Journal`] stores as a small
//! log beside the tables. A table's columns and files are not here but in its own Delta log, so a write or an ALTER of
//! columns does not go through the catalog.
//!
//! The [`Rights`] are a part of those names. A user's [`Authority`] allows or refuses each [`Access`] by them.

mod access;
mod authority;
mod edit;
mod entry;
mod journal;
mod names;
mod rights;
mod role;
mod secret;
mod sequence;
mod user;

pub use access::{Access, Actor, Need, Object};
pub use authority::Authority;
pub use edit::Edit;
pub use entry::{
    FileTable, Kind, NameKey, Oid, Routine, SchemaName, Summary, TableEntry, TableName, View, ViewDialect,
};
pub use journal::{Decision, Journal};
pub use names::{Names, OID_STRIDE};
pub use rights::{Grants, PUBLIC, Principal, Rights, RightsEdit, Securable};
pub use role::Role;
pub use secret::{Token, Verifier};
pub use sequence::{Owner, Sequence};
pub use user::{Account, Accounts, User};
