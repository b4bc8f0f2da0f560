//! The names that columns have in a plan.

use arrow::datatypes::SchemaRef;
use levee_schema::{Field, fold};
use levee_values::{Zone, arrow_schema};

/// Marks the names that Levee makes up, so that none is a table's own. EXPLAIN shows it as `#`.
pub const HIDDEN: char = '\u{1}';
/// A row's file, as a position among those that are scanned.
pub const FILE_COLUMN: &str = "\u{1}file";
/// A row's position in its file.
pub const ROW_COLUMN: &str = "\u{1}row";
/// Where a row of a file is from, and what reading it has done to it.
pub const TRACE_COLUMN: &str = "\u{1}trace";
/// The version that added a stream's row.
pub const VERSION_COLUMN: &str = "_commit_version";
/// The file that a row is from, and what is known of its place there.
pub const METADATA_COLUMN: &str = "_metadata";

/// A table's columns as a scan gives them: with their names in lower case.
pub fn folded_schema(columns: &[Field], zone: &Zone) -> SchemaRef {
    let folded = columns.iter().map(|column| Field::new(fold(&column.name), column.data_type.clone()));
    arrow_schema(&folded.collect::<Vec<_>>(), zone)
}
