//! Rows as the bytes of a file, which Levee reads back with the same values.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray};
use arrow::datatypes::{DataType, SchemaRef};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use levee_error::{Error, Result, error, refuse};
use levee_schema::fold;
use levee_values::{Style, is_variant, render_all};
use parquet::arrow::ArrowWriter;
use parquet::errors::ParquetError;

use crate::compression::{compressed, without_ending};
use crate::dialect::write_quoted;
use crate::{Dialect, Format, Quoting, ReadOptions};

/// A row group is held in memory until it is so large.
const GROUP_BYTES: usize = 16 << 20;

enum Encoder {
    Csv(CsvWriter),
    Json,
    Parquet(Box<ArrowWriter<Vec<u8>>>),
}

struct CsvWriter {
    dialect: Dialect,
    /// A column in which an empty text means NULL, if there is one.
    non_text: Option<usize>,
    /// The bytes that a reader might take for the delimiter.
    lookalikes: Vec<u8>,
}

fn encoding_error(cause: ParquetError) -> Error {
    error!(Internal, "Cannot encode a Parquet file: {cause}")
}

/// The bytes of a file that reads back under these options, as its rows come. Its `name` says how text is compressed.
///
/// Fails with `Unsupported` for Avro, and if the options ask for an encoding, skipped lines or spaces, a date
/// pattern or a decimal comma.
pub fn encode<'a>(
    rows: BoxStream<'a, Result<RecordBatch>>,
    schema: SchemaRef,
    reading: &ReadOptions,
    name: &str,
) -> Result<BoxStream<'a, Result<Bytes>>> {
    if !reading.layout.is_plain() || !reading.spelling.is_plain() {
        refuse!(
            Unsupported,
            "Levee writes no files with an encoding, skipRows, padding, a date format or a decimal comma."
        );
    }
    let mut start = Vec::new();
    let encoder = match reading.format {
        Format::Avro => refuse!(Unsupported, "Levee writes parquet, csv and json, and only reads avro."),
        Format::Json => Encoder::Json,
        Format::Parquet if schema.flattened_fields().iter().any(|field| is_variant(field.data_type())) => {
            return Err(error!(Unsupported, "Levee writes a VARIANT to no Parquet file outside a Delta table.")
                .with_hint("Select to_json of it, which loads as the same VARIANT again."));
        }
        Format::Parquet if without_ending(name) != fold(name) => {
            refuse!(InvalidValue, "A Parquet file is compressed inside, so its name cannot end in .gz or .zst.")
        }
        Format::Parquet => {
            let options = levee_delta::parquet_options(levee_delta::parquet_properties(&Default::default()));
            Encoder::Parquet(
                ArrowWriter::try_new_with_options(Vec::new(), schema, options).map_err(encoding_error)?.into(),
            )
        }
        Format::Csv => {
            let mut dialect = reading.layout.dialect.clone();
            if reading.layout.guesses_delimiter && without_ending(name).ends_with(".tsv") {
                dialect.delimiter = b'\t';
            }
            let non_text = schema.fields().iter().position(|field| *field.data_type() != DataType::Utf8);
            let writer = CsvWriter {
                lookalikes: dialect.lookalikes().map(|(other, _)| other.delimiter).collect(),
                dialect,
                non_text,
            };
            if reading.header {
                writer.line(
                    &schema.fields().iter().map(|field| Some(field.name().as_str())).collect::<Vec<_>>(),
                    &mut start,
                );
            }
            Encoder::Csv(writer)
        }
    };
    let next = |state: Option<(Encoder, BoxStream<'a, Result<RecordBatch>>)>| async move {
        let Some((mut encoder, mut rows)) = state else { return Ok(None) };
        Ok(Some(match rows.try_next().await? {
            Some(batch) => (tokio::task::block_in_place(|| encoder.write(&batch))?, Some((encoder, rows))),
            None => (encoder.finish()?, None),
        }))
    };
    let bytes =
        stream::iter([Ok(start)]).chain(stream::try_unfold(Some((encoder, rows)), next)).map_ok(Bytes::from).boxed();
    Ok(if reading.format.is_text() { compressed(bytes, name) } else { bytes })
}

impl Encoder {
    /// Returns the bytes that are finished.
    fn write(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        match self {
            Self::Parquet(parquet) => {
                parquet.write(batch).map_err(encoding_error)?;
                if parquet.in_progress_size() > GROUP_BYTES {
                    parquet.flush().map_err(encoding_error)?;
                }
                out = std::mem::take(parquet.inner_mut());
            }
            Self::Json => {
                for object in
                    render_all(&(Arc::new(StructArray::from(batch.clone())) as ArrayRef), Style::Json)?.iter().flatten()
                {
                    out.extend_from_slice(object.as_bytes());
                    out.push(b'\n');
                }
            }
            Self::Csv(writer) => {
                let texts = |values: &ArrayRef| {
                    let is_json = values.data_type().is_nested() || *values.data_type() == DataType::Boolean;
                    render_all(values, if is_json { Style::Json } else { Style::Postgres })
                };
                let columns = batch.columns().iter().map(texts).collect::<Result<Vec<_>>>()?;
                let mut columns: Vec<_> = columns.iter().map(IntoIterator::into_iter).collect();
                for _ in 0..batch.num_rows() {
                    writer
                        .line(&columns.iter_mut().map(|column| column.next().flatten()).collect::<Vec<_>>(), &mut out);
                }
            }
        }
        Ok(out)
    }

    fn finish(self) -> Result<Vec<u8>> {
        let Self::Parquet(parquet) = self else { return Ok(Vec::new()) };
        parquet.into_inner().map_err(encoding_error)
    }
}

impl CsvWriter {
    /// A line of nothing but delimiters is what a spreadsheet leaves for no row, and is skipped when it is read. So a
    /// row of NULLs quotes one that cannot be text, or else ends in one more value, which is a space.
    fn line(&self, values: &[Option<&str>], out: &mut Vec<u8>) {
        let Quoting::Quotes { quote, escape } = self.dialect.quoting else { return };
        let looks_empty = self.dialect.nulls[0].is_empty() && values.iter().all(Option::is_none);
        let could_mislead = |text: &str| {
            text.trim_ascii().is_empty()
                || text.starts_with('\u{feff}')
                || text.bytes().any(|byte| self.lookalikes.contains(&byte))
        };
        for (position, value) in values.iter().enumerate() {
            out.extend((position > 0).then_some(self.dialect.delimiter));
            match value {
                Some(text) if could_mislead(text) => write_quoted(text, quote, escape, out),
                None if looks_empty && self.non_text == Some(position) => write_quoted("", quote, escape, out),
                _ => self.dialect.write_field(*value, out),
            }
        }
        if looks_empty && self.non_text.is_none() {
            out.extend([self.dialect.delimiter, b' ']);
        }
        out.push(b'\n');
    }
}
