//! DDL: creating and altering tables, and changing the catalog's names.

mod alter;
mod create;
mod naming;
