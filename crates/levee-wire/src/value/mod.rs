//! Values on the wire: Postgres's types, and their text and binary formats in both directions.

mod binary;
mod encode;
mod format;
mod numeric;
mod parameter;

pub(crate) use binary::binary_to_text;
pub(crate) use encode::{RowEncoder, prefixed};
pub(crate) use format::{Format, UNKNOWN, declared_type};
pub(crate) use parameter::{parameter, utf8};
