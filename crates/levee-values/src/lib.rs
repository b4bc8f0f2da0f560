//! Rows in memory: Arrow arrays under Levee's types.
//!
//! [`reshape()`] brings values of one type to another by a [`levee_schema::Shape`]; every write and every read of a
//! file goes through it. [`cast()`] is its leaf on write, and SQL's `CAST`.

mod assign;
mod calendar;
mod cast;
mod coder;
mod digits;
mod failure;
mod input;
mod interval;
mod json;
mod limits;
mod loose;
mod parse;
mod parts;
mod pattern;
mod redefined;
mod reshape;
mod standard;
mod style;
mod text;
mod time;
mod to_json;
mod types;
mod unit;
mod variant;
mod zones;

pub use assign::{keep_hidden, keep_unsupplied, replace_field, set_field};
pub use calendar::julian_day;
pub use cast::{cast, read_as};
pub use coder::Coder;
pub use digits::{Rounding, round_micros, round_text};
pub use failure::Arrow;
pub use input::{from_text, parse_bytea};
pub use interval::{
    DAY_NANOS, Fields, fractional_interval, interval_text, parse_interval, time_text, truncated_interval,
};
pub use json::{json_members, jsonb_key, jsonb_text, parse_json};
pub use limits::{empty_as_null, enforce_limits};
pub use loose::LooseMoment;
pub use parse::{parse_boolean, parse_decimal, short_decimal, uuid_text};
pub use parts::{entries, field_of};
pub use pattern::{DatePattern, NumberPattern, SparkNumberPattern};
pub use redefined::{Projection, each_with_value, narrow};
pub use reshape::{Leaf, check_distinct_keys, reshape};
pub use style::Style;
pub use text::{Writer, render, render_all, writer};
pub use time::{Clock, Zone, parse_moment};
pub use to_json::{SparkSpelling, to_json};
pub use types::{arrow_field, arrow_schema, arrow_type, batch_of, check_storable, column_type, value_type};
pub use unit::Unit;
pub use variant::{
    Variant, VariantPath, each_variant, is_variant, parse_variants, stored_variant_type, variant_array, variant_schema,
};
pub use zones::Place;
