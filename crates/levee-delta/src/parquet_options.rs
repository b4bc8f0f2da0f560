//! The settings with which Levee writes every Parquet file.

use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};

/// Snappy compression, and statistics for each column chunk but not for pages.
pub fn parquet_properties() -> WriterPropertiesBuilder {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).set_write_batch_size(8192);
    // Room for the 32 characters that the log keeps of a bound, and for the one after them.
    let properties = properties.set_statistics_truncate_length(Some(33 * 4 + 4));
    properties.set_statistics_enabled(EnabledStatistics::Chunk).set_offset_index_disabled(true)
}

/// A writer's options with these properties. No Arrow schema is embedded, since the log has the table's types.
pub fn parquet_options(properties: WriterPropertiesBuilder) -> ArrowWriterOptions {
    ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true)
}
