//! VARIANT: values that bring their own shape, in Parquet's variant encoding.
//!
//! In memory and in a file alike, a variant is a struct of two byte strings: the names of its keys, and its value. In
//! memory the two have names that no client can send, by which any code can tell such a struct from a user's.

mod array;
mod cast;
mod json;
mod path;
mod schema;

pub use array::{each_variant, is_variant, stored_variant_type, variant_array};
pub(crate) use array::{read_variants, store_variants, variant_type};
pub(crate) use cast::{from_variants, to_variants};
pub use json::parse_variants;
pub(crate) use json::variant_texts;
pub use parquet_variant::Variant;
pub use path::VariantPath;
pub use schema::variant_schema;
