//! Functions that Levee adds to DataFusion's, or puts in their place.

mod ansi;
mod arrays;
mod databricks;
mod decimal;
mod interval;
mod kernel;
mod nested;
mod recipe;
mod sleep;
mod text;
mod time;
mod zorder;

pub use ansi::{Arithmetic, OnFailure, cast_to, checked, is_subquery};
pub(crate) use arrays::ARRAY_OF_ROWS;
pub use arrays::{ZERO_BASED, array_of_rows, from_literal, is_zero_based};
pub(crate) use databricks::register;
pub use databricks::taking;
pub use decimal::decimal_arithmetic;
pub use interval::{interval_length, interval_part};
pub use kernel::{effect, kernel};
pub(crate) use nested::only_element;
pub use nested::{MAP, StructField, element_at};
pub(crate) use recipe::{Recipe, is_same};
pub use text::quote_literal;
pub use zorder::ZOrder;
