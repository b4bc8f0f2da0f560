//! Values on the wire: their text and binary formats in both directions.

mod binary;
mod encode;
mod format;
mod numeric;
mod parameter;
mod record;

pub(crate) use binary::binary_to_text;
pub use encode::{RowEncoder, message};
pub use format::{Format, UNKNOWN, declared_type};
pub use parameter::{argument, parameter};
pub use record::record_texts;
