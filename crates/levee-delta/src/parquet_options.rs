//! The settings with which Levee writes every Parquet file.

use levee_schema::Properties;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder, WriterVersion};

/// A longer bound in a footer is cut. This is room for the 32 characters that the log keeps, and for the one after them.
pub const MAX_BOUND_BYTES: usize = 33 * 4 + 4;

/// A table's codec, and the word for it in a file's name. One that Levee does not know is Snappy.
pub fn codec(table: &Properties) -> (Compression, &'static str) {
    match table.codec().as_str() {
        "none" | "uncompressed" => (Compression::UNCOMPRESSED, "uncompressed"),
        "gzip" => (Compression::GZIP(Default::default()), "gz"),
        "lz4" => (Compression::LZ4, "lz4hadoop"),
        "lz4_raw" => (Compression::LZ4_RAW, "lz4raw"),
        "zstd" => (Compression::ZSTD(Default::default()), "zstd"),
        _ => (Compression::SNAPPY, "snappy"),
    }
}

/// The table's codec and kind of pages, and statistics for each column chunk but not for pages.
pub fn parquet_properties(table: &Properties) -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(codec(table).0)
        .set_writer_version(if table.writes_parquet_2() {
            WriterVersion::PARQUET_2_0
        } else {
            WriterVersion::PARQUET_1_0
        })
        .set_write_batch_size(8192)
        .set_statistics_truncate_length(Some(MAX_BOUND_BYTES))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
}

/// A writer's options with these properties. No Arrow schema is embedded, since the log has the table's types.
pub fn parquet_options(properties: WriterPropertiesBuilder) -> ArrowWriterOptions {
    ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true)
}
