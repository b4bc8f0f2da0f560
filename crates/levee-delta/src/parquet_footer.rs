//! What Levee makes of a Parquet footer, for data files and checkpoints alike.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ParquetMetaData;

/// The Arrow schema by which a file is read, from its Parquet types alone.
///
/// Fails if the footer's count of rows is not that of its row groups, since the reader would go by the smaller.
pub(crate) fn reader_metadata(footer: Arc<ParquetMetaData>) -> Result<ArrowReaderMetadata> {
    let held: i128 = footer.row_groups().iter().map(|group| i128::from(group.num_rows())).sum();
    let counted = footer.file_metadata().num_rows();
    if held != i128::from(counted) {
        return Err(ParquetError::General(format!("its footer counts {counted} rows, and its row groups {held}")));
    }
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::try_new(footer.clone(), options.clone())?;
    let mut leaves = plain.parquet_schema().columns().iter().map(|leaf| leaf.physical_type());
    if leaves.clone().all(|leaf| leaf != Type::INT96) {
        return Ok(plain);
    }
    let fields: Vec<_> = plain.schema().fields().iter().map(|field| with_instants(field, &mut leaves)).collect();
    ArrowReaderMetadata::try_new(footer, options.with_schema(Arc::new(Schema::new(fields))))
}

/// INT96 is an instant. The library would read it as a wall clock in nanoseconds, which wrap outside 1677 to 2262.
fn with_instants(field: &FieldRef, leaves: &mut impl Iterator<Item = Type>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|part| with_instants(part, leaves)).collect()),
        DataType::List(item) => DataType::List(with_instants(item, leaves)),
        DataType::Map(entry, sorted) => DataType::Map(with_instants(entry, leaves), *sorted),
        _ if leaves.next() == Some(Type::INT96) => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
        other => other.clone(),
    };
    Arc::new((**field).clone().with_data_type(data_type))
}
