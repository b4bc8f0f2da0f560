//! Arrow arrays as the fields of a row. The type is looked at once for a column, not once for a cell.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::*;
use bytes::{BufMut, BytesMut};
use levee_error::Result;
use levee_schema::{DataType as Type, Field};
use levee_values::{Style, Zone, entries, field_of, from_text, writer};

use super::format::{EPOCH_DAYS, EPOCH_MICROS};
use super::{Format, numeric, record_texts};
use crate::types::{INT2_VECTOR, JSON, Label, OID_VECTOR, type_oid};

type Encoder = Box<dyn FnMut(usize, &mut BytesMut)>;

/// Writes a count of fields, then each with its length: the body of a DataRow, and a row of a binary COPY.
pub struct RowEncoder(Vec<Cells>);

struct Cells {
    nulls: Option<NullBuffer>,
    encode: Encoder,
}

/// Appends a message whose body `write` makes in place.
pub fn message(tag: u8, out: &mut BytesMut, write: impl FnOnce(&mut BytesMut)) {
    out.put_u8(tag);
    prefixed(out, 4, write);
}

/// Appends what `write` makes after its length, which counts `extra` bytes more.
fn prefixed(out: &mut BytesMut, extra: usize, write: impl FnOnce(&mut BytesMut)) {
    let start = out.len();
    out.put_u32(0);
    write(out);
    let length = (out.len() - start - 4 + extra) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

impl RowEncoder {
    /// Prepares to write a batch, each column in its format.
    pub fn new(batch: &RecordBatch, columns: &[Field], formats: &[Format]) -> Result<Self> {
        let cells = |((values, column), format): ((&ArrayRef, &Field), &Format)| {
            let element = match (format, Label::of(column).type_oid) {
                (Format::Binary, INT2_VECTOR) => Type::Short,
                (Format::Binary, OID_VECTOR) => Type::Oid,
                _ => return Cells::new(values, &column.data_type, *format),
            };
            let array = Type::array(element);
            Cells::new(&vectors(values, &array)?, &array, *format)
        };
        batch.columns().iter().zip(columns).zip(formats).map(cells).collect::<Result<_>>().map(Self)
    }

    /// Appends one row.
    pub fn write(&mut self, row: usize, out: &mut BytesMut) {
        out.put_u16(self.0.len() as u16);
        self.0.iter_mut().for_each(|cells| cells.write(row, out));
    }
}

impl Cells {
    fn new(array: &ArrayRef, data_type: &Type, format: Format) -> Result<Self> {
        Ok(Self {
            nulls: array.logical_nulls(),
            encode: if format == Format::Binary {
                binary(array, data_type)?
            } else {
                text(&record_texts(array, data_type)?)?
            },
        })
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    fn write(&mut self, row: usize, out: &mut BytesMut) {
        if self.is_null(row) { out.put_i32(-1) } else { prefixed(out, 0, |out| (self.encode)(row, out)) }
    }
}

/// Numbers with spaces between, as the arrays that they are in binary.
fn vectors(texts: &ArrayRef, array: &Type) -> Result<ArrayRef> {
    let literals = texts.as_string::<i32>().iter().map(|text| Some(format!("{{{}}}", text?.replace(' ', ","))));
    from_text(&literals.collect(), array, &Zone::utc())
}

fn text(array: &ArrayRef) -> Result<Encoder> {
    if let Some(strings) = array.as_string_opt::<i32>().cloned() {
        return Ok(Box::new(move |row, out| out.put_slice(strings.value(row).as_bytes())));
    }
    let (write, mut text) = (writer(array, Style::Postgres)?, String::new());
    Ok(Box::new(move |row, out| {
        text.clear();
        write(row, &mut text);
        out.put_slice(text.as_bytes());
    }))
}

fn each<T: ArrowPrimitiveType>(array: &ArrayRef, put: impl Fn(&mut BytesMut, T::Native) + 'static) -> Encoder {
    let values = array.as_primitive::<T>().clone();
    Box::new(move |row, out| put(out, values.value(row)))
}

fn binary(array: &ArrayRef, data_type: &Type) -> Result<Encoder> {
    Ok(match array.data_type() {
        DataType::Int8 => each::<Int8Type>(array, |out, value| out.put_i16(value.into())),
        DataType::Int16 => each::<Int16Type>(array, BytesMut::put_i16),
        DataType::Int32 => each::<Int32Type>(array, BytesMut::put_i32),
        DataType::Int64 => each::<Int64Type>(array, BytesMut::put_i64),
        DataType::UInt32 => each::<UInt32Type>(array, BytesMut::put_u32),
        DataType::Float32 => each::<Float32Type>(array, BytesMut::put_f32),
        DataType::Float64 => each::<Float64Type>(array, BytesMut::put_f64),
        &DataType::Decimal128(_, scale) => {
            each::<Decimal128Type>(array, move |out, value| numeric::write(value, scale, out))
        }
        DataType::Date32 => each::<Date32Type>(array, |out, days| out.put_i32(days.saturating_sub(EPOCH_DAYS))),
        DataType::Timestamp(..) => {
            each::<TimestampMicrosecondType>(array, |out, micros| out.put_i64(micros.saturating_sub(EPOCH_MICROS)))
        }
        DataType::Boolean => {
            let values = array.as_boolean().clone();
            Box::new(move |row, out| out.put_u8(values.value(row).into()))
        }
        DataType::Binary => {
            let values = array.as_binary::<i32>().clone();
            Box::new(move |row, out| out.put_slice(values.value(row)))
        }
        DataType::Time64(_) => each::<Time64MicrosecondType>(array, BytesMut::put_i64),
        DataType::Interval(_) => each::<IntervalMonthDayNanoType>(array, |out, span| {
            out.put_i64(span.nanoseconds / 1000);
            out.put_i32(span.days);
            out.put_i32(span.months);
        }),
        _ if data_type.is_record() => binary_record(array, data_type.parts())?,
        _ if let Some(element) = data_type.element().filter(|_| type_oid(data_type) != JSON) => {
            binary_array(array, element)?
        }
        _ if *data_type == Type::Jsonb => {
            const VERSION: u8 = 1;
            let mut text = text(array)?;
            Box::new(move |row, out| {
                out.put_u8(VERSION);
                text(row, out);
            })
        }
        _ if *data_type == Type::Uuid => {
            let texts = array.as_string::<i32>().iter();
            let parse = |text: Option<&str>| text.map_or(Ok(uuid::Uuid::nil()), uuid::Uuid::try_parse);
            let ids = texts.map(parse).collect::<Result<Vec<_>, _>>();
            let ids = ids.map_err(|cause| levee_error::error!(CastInvalidInput, "A value is no uuid: {cause}."))?;
            Box::new(move |row, out| out.put_slice(ids[row].as_bytes()))
        }
        // Text and JSON are the same in both formats.
        _ => text(array)?,
    })
}

fn binary_record(array: &ArrayRef, fields: &[Field]) -> Result<Encoder> {
    let cells = |(at, Field { data_type, .. }): (usize, &Field)| {
        Ok((type_oid(data_type), Cells::new(&field_of(array, at)?, data_type, Format::Binary)?))
    };
    let mut fields = fields.iter().enumerate().map(cells).collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |row, out| {
        out.put_u32(fields.len() as u32);
        for (oid, cells) in &mut fields {
            out.put_u32(*oid);
            cells.write(row, out);
        }
    }))
}

fn binary_array(array: &ArrayRef, element: &Type) -> Result<Encoder> {
    let (offsets, items) = entries(array)?;
    let (element, mut items) = (type_oid(element), Cells::new(&items, element, Format::Binary)?);
    Ok(Box::new(move |row, out| {
        let span = offsets[row].as_usize()..offsets[row + 1].as_usize();
        out.put_i32((!span.is_empty()).into());
        out.put_i32(span.clone().any(|item| items.is_null(item)).into());
        out.put_u32(element);
        if !span.is_empty() {
            out.put_u32(span.len() as u32);
            out.put_i32(1);
        }
        span.for_each(|item| items.write(item, out));
    }))
}
