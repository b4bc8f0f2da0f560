//! Rows as one new file of a table without enforcement.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray};
use arrow::datatypes::{DataType, SchemaRef};
use levee_error::{Error, Result, error, refuse};
use levee_values::{Style, writer};
use parquet::arrow::ArrowWriter;
use parquet::errors::ParquetError;

use crate::{Dialect, Format, ReadOptions};

/// The file is stored by one put, so that it appears whole or not at all.
const MAX_BYTES: usize = 1 << 30;

/// Builds one file in memory.
pub enum Encoder {
    /// The dialect, and the text so far.
    Csv(Dialect, Vec<u8>),
    /// The lines so far.
    Json(Vec<u8>),
    /// The writer, which holds the bytes so far.
    Parquet(Box<ArrowWriter<Vec<u8>>>),
}

fn encoding_error(cause: ParquetError) -> Error {
    error!(Internal, "Cannot encode a Parquet file: {cause}")
}

impl Encoder {
    /// Starts a file that reads back under these options. Fails with `Unsupported` if they ask for an encoding, skipped
    /// lines, a date pattern or a decimal comma.
    pub fn new(reading: &ReadOptions, schema: SchemaRef) -> Result<Self> {
        if !reading.layout.is_plain() || !reading.spelling.is_plain() {
            refuse!(Unsupported, "Levee writes no files with an encoding, skipRows, a date format or a decimal comma.");
        }
        Ok(match reading.format {
            Format::Json => Self::Json(Vec::new()),
            Format::Parquet => Self::Parquet(
                ArrowWriter::try_new_with_options(
                    Vec::new(),
                    schema,
                    levee_delta::parquet_options(levee_delta::parquet_properties(&Default::default())),
                )
                .map_err(encoding_error)?
                .into(),
            ),
            Format::Csv => {
                let dialect = reading.layout.dialect.clone();
                let mut out = Vec::new();
                if reading.header {
                    csv_line(
                        &dialect,
                        schema.fields().iter().map(|field| Some(field.name().clone())).collect(),
                        &mut out,
                    );
                }
                Self::Csv(dialect, out)
            }
        })
    }

    /// Adds rows, and returns the bytes so far. Fails with `LimitExceeded` once the file is over 1 GiB.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<usize> {
        let size = match self {
            Self::Parquet(parquet) => parquet
                .write(batch)
                .map_err(encoding_error)
                .map(|()| parquet.bytes_written() + parquet.in_progress_size())?,
            Self::Json(out) => {
                let objects = texts(&(Arc::new(StructArray::from(batch.clone())) as ArrayRef))?;
                objects.into_iter().flatten().for_each(|object| out.extend(object.bytes().chain([b'\n'])));
                out.len()
            }
            Self::Csv(dialect, out) => {
                let mut columns = batch.columns().iter().map(texts).collect::<Result<Vec<_>>>()?;
                for row in 0..batch.num_rows() {
                    csv_line(dialect, columns.iter_mut().map(|column| column[row].take()).collect(), out);
                }
                out.len()
            }
        };
        if size > MAX_BYTES {
            refuse!(LimitExceeded, "An INSERT into a table of files writes one file, of at most 1 GiB.");
        }
        Ok(size)
    }

    /// The whole file's bytes.
    pub fn finish(self) -> Result<Vec<u8>> {
        match self {
            Self::Csv(_, out) | Self::Json(out) => Ok(out),
            Self::Parquet(parquet) => parquet.into_inner().map_err(encoding_error),
        }
    }
}

fn texts(values: &ArrayRef) -> Result<Vec<Option<String>>> {
    let is_json = values.data_type().is_nested() || *values.data_type() == DataType::Boolean;
    let write = writer(values, if is_json { Style::Json } else { Style::Postgres })?;
    let nulls = values.logical_nulls();
    let text = |row| {
        let mut text = String::new();
        nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| write(row, &mut text)).map(|()| text)
    };
    Ok((0..values.len()).map(text).collect())
}

fn csv_line(dialect: &Dialect, fields: Vec<Option<String>>, out: &mut Vec<u8>) {
    let start = out.len();
    for (index, field) in fields.iter().enumerate() {
        out.extend((index > 0).then_some(dialect.delimiter));
        dialect.write_field(field.as_deref(), out);
    }
    // A blank line would be no row, and a surplus field is ignored.
    if out[start..].trim_ascii().is_empty() {
        out.push(dialect.delimiter);
    }
    out.push(b'\n');
}
