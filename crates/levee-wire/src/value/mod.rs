//! Values on the wire: Postgres's types, and their text and binary formats in both directions.

mod binary;
mod encode;
mod numeric;
mod text;
mod types;

pub(crate) use binary::binary_to_text;
pub(crate) use encode::{RowEncoder, prefixed};
pub(crate) use text::{from_text, parameter, utf8};
pub(crate) use types::{Format, UNKNOWN, declared_type, oid, type_modifier, type_size};
