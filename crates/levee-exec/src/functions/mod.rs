//! Functions that Levee adds to DataFusion's, or puts in their place.

mod ansi;
mod databricks;
mod kernel;
mod nested;
mod zorder;

pub use ansi::{Arithmetic, OnFailure, cast_to, checked, is_subquery};
pub(crate) use databricks::register;
pub use nested::{MAP, StructField, map_value, only_element};
pub use zorder::ZOrder;
