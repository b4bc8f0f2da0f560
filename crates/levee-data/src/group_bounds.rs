//! A file's row groups, each described as the log describes a file, so that one judgement skips both.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use levee_delta::{DataFile, Statistics};
use levee_schema::{DataType, Field};
use levee_values::{Style, Zone, arrow_type, read_as, render};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::Type;
use serde_json::json;

/// `columns` are the table's, each with its position among the stored ones.
pub(crate) fn row_groups(
    file: &DataFile,
    footer: &ArrowReaderMetadata,
    columns: &[(&Field, usize)],
) -> Vec<Arc<DataFile>> {
    let groups = footer.metadata().row_groups();
    let mut statistics: Vec<_> = groups.iter().map(|group| json!({"numRecords": group.num_rows()})).collect();
    for (column, stored) in columns {
        for (section, values) in sections(footer, column, *stored).into_iter().flatten() {
            for (group, known) in statistics.iter_mut().enumerate().filter(|(group, _)| values.is_valid(*group)) {
                known[section][column.physical_name()] = render(&values, group, Style::Cast).ok().into();
            }
        }
    }
    statistics.into_iter().map(|known| file.row_group(Statistics::new(&known.to_string()))).collect()
}

/// Nothing where a footer's bounds can mislead: they leave NaN out, and old writers ordered bytes as if signed.
fn sections(footer: &ArrowReaderMetadata, column: &Field, stored: usize) -> Option<[(&'static str, ArrayRef); 3]> {
    use DataType::{Binary, Double, Float, Interval, Time};
    if column.data_type.is_nested() || matches!(column.data_type, Float | Double | Binary | Time | Interval) {
        return None;
    }
    let groups = footer.metadata().row_groups();
    let name = footer.schema().field(stored).name();
    let converter = StatisticsConverter::try_new(name, footer.schema(), footer.parquet_schema()).ok()?;
    let leaf = converter.parquet_column_index()?;
    let mut chunks = groups.iter().filter_map(|group| group.columns().get(leaf)?.statistics());
    if chunks.any(|chunk| chunk.is_min_max_deprecated() || chunk.physical_type() == Type::INT96) {
        return None;
    }
    let converter = converter.with_missing_null_counts_as_zero(false);
    let typed = |values: ArrayRef| read_as(&values, &arrow_type(&column.data_type, &Zone::utc())).ok();
    Some([
        ("minValues", typed(converter.row_group_mins(groups).ok()?)?),
        ("maxValues", typed(converter.row_group_maxes(groups).ok()?)?),
        (
            "nullCount",
            arrow::compute::cast(&converter.row_group_null_counts(groups).ok()?, &arrow::datatypes::DataType::Int64)
                .ok()?,
        ),
    ])
}
