//! DDL: creating and altering tables and views, and changing the catalog's names.

mod alter;
mod create;
mod files;
mod keys;
mod naming;
mod view;
