//! Functions that Levee adds to DataFusion's, or puts in their place.

mod ansi;
mod databricks;
mod decimal;
mod kernel;
mod nested;
mod sleep;
mod time;
mod zorder;

pub use ansi::{Arithmetic, OnFailure, cast_to, checked, is_subquery};
pub(crate) use databricks::register;
pub use decimal::decimal_arithmetic;
pub(crate) use kernel::kernel;
pub(crate) use nested::only_element;
pub use nested::{MAP, StructField, map_value};
pub use time::interval_length;
pub use zorder::ZOrder;
