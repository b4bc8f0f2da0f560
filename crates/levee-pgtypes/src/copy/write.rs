//! `COPY … TO STDOUT` sends rows to the client as CopyData messages, one for each row.

use arrow::array::{Array, RecordBatch};
use bytes::{BufMut, BytesMut};
use levee_error::Result;
use levee_schema::Field;
use levee_values::{Style, writer};

use super::binary::SIGNATURE;
use super::options::{CopyFormat, Header, Kind};
use crate::value::record_texts;
use crate::value::{Format, RowEncoder, message};

const COPY_DATA: u8 = b'd';

/// Writes the rows of one COPY. Call `start`, then `write` for each batch, and then `finish`.
pub struct CopyWriter {
    format: CopyFormat,
    /// The binary header, until the first message takes it: some clients expect the two together.
    pending: Vec<u8>,
}

impl CopyWriter {
    /// Begins the data, and appends the line of column names to `out` if the format has one.
    pub fn start(format: CopyFormat, columns: &[Field], out: &mut BytesMut) -> Self {
        let writer = Self {
            pending: if format.kind == Kind::Binary { [SIGNATURE, &[0; 8]].concat() } else { Vec::new() },
            format,
        };
        if writer.format.header != Header::Absent {
            writer.line(columns.len(), out, |index, out| writer.field(Some(&columns[index].name), out));
        }
        writer
    }

    /// Appends a message to `out` for each row of the batch. It fails if a column's type cannot be sent.
    pub fn write(&mut self, batch: &RecordBatch, columns: &[Field], out: &mut BytesMut) -> Result<()> {
        if self.format.kind == Kind::Binary {
            let mut encoder = RowEncoder::new(batch, columns, &vec![Format::Binary; batch.num_columns()])?;
            (0..batch.num_rows()).for_each(|row| self.binary(out, |out| encoder.write(row, out)));
            return Ok(());
        }
        let values =
            batch.columns().iter().zip(columns).map(|(values, column)| record_texts(values, &column.data_type));
        let values = values.collect::<Result<Vec<_>>>()?;
        let columns = values.iter().map(|column| Ok((column.logical_nulls(), writer(column, Style::Postgres)?)));
        let (columns, mut text) = (columns.collect::<Result<Vec<_>>>()?, String::new());
        for row in 0..batch.num_rows() {
            self.line(columns.len(), out, |index, out| match &columns[index] {
                (Some(nulls), _) if nulls.is_null(row) => self.field(None, out),
                (_, write) => {
                    text.clear();
                    write(row, &mut text);
                    self.field(Some(&text), out);
                }
            });
        }
        Ok(())
    }

    /// Ends the data. Only the binary format has a trailer to append; the caller sends CopyDone.
    pub fn finish(mut self, out: &mut BytesMut) {
        if self.format.kind == Kind::Binary {
            self.binary(out, |out| out.put_i16(-1));
        }
    }

    fn binary(&mut self, out: &mut BytesMut, write: impl FnOnce(&mut BytesMut)) {
        message(COPY_DATA, out, |out| {
            out.extend(self.pending.drain(..));
            write(out);
        });
    }

    fn line(&self, fields: usize, out: &mut BytesMut, mut field: impl FnMut(usize, &mut BytesMut)) {
        message(COPY_DATA, out, |out| {
            for index in 0..fields {
                out.extend((index > 0).then_some(self.format.layout.dialect.delimiter));
                field(index, out);
            }
            out.put_u8(b'\n');
        });
    }

    fn field(&self, text: Option<&str>, out: &mut BytesMut) {
        self.format.layout.dialect.write_field(text, out);
    }
}
