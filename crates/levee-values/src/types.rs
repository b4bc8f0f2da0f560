//! Levee's types as Arrow's, and back.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, IntervalUnit, Schema, SchemaRef, TimeUnit};
use levee_error::{Result, error, refuse};
use levee_schema::{DataType, Field};

use crate::{Arrow, Zone};

/// How values of a type are held in memory. Everything but a map's key is nullable: NOT NULL is checked on write.
pub fn arrow_type(data_type: &DataType, zone: &Zone) -> ArrowType {
    match data_type {
        DataType::Void => ArrowType::Null,
        DataType::Boolean => ArrowType::Boolean,
        DataType::Byte => ArrowType::Int8,
        DataType::Short => ArrowType::Int16,
        DataType::Int => ArrowType::Int32,
        DataType::Long => ArrowType::Int64,
        DataType::Oid => ArrowType::UInt32,
        DataType::Float => ArrowType::Float32,
        DataType::Double => ArrowType::Float64,
        DataType::Decimal(precision, scale) => ArrowType::Decimal128(*precision, scale.cast_signed()),
        DataType::String | DataType::Varchar(_) | DataType::Char(_) => ArrowType::Utf8,
        DataType::Binary => ArrowType::Binary,
        DataType::Date => ArrowType::Date32,
        DataType::Timestamp => ArrowType::Timestamp(TimeUnit::Microsecond, Some(zone.label())),
        DataType::TimestampNtz => ArrowType::Timestamp(TimeUnit::Microsecond, None),
        DataType::Variant => crate::variant::variant_type(),
        DataType::Time => ArrowType::Time64(TimeUnit::Microsecond),
        DataType::Interval => ArrowType::Interval(IntervalUnit::MonthDayNano),
        DataType::Json | DataType::Jsonb | DataType::Uuid => ArrowType::Utf8,
        DataType::Reg(_) => {
            let faces =
                [ArrowField::new("oid", ArrowType::UInt32, true), ArrowField::new("name", ArrowType::Utf8, true)];
            ArrowType::Struct(faces.into_iter().collect())
        }
        DataType::Vector(element) => ArrowType::new_list(arrow_type(element, zone), true),
        DataType::Struct(fields) => ArrowType::Struct(fields.iter().map(|field| arrow_field(field, zone)).collect()),
        DataType::Array(element) => ArrowType::new_list(arrow_type(&element.data_type, zone), true),
        DataType::Map(parts) => {
            let entry = vec![arrow_field(&parts[0], zone).with_nullable(false), arrow_field(&parts[1], zone)];
            ArrowType::Map(Arc::new(ArrowField::new_struct("entries", entry, false)), false)
        }
    }
}

/// A field as it is held in memory.
pub fn arrow_field(field: &Field, zone: &Zone) -> ArrowField {
    ArrowField::new(&field.name, arrow_type(&field.data_type, zone), true)
}

/// Columns as they are held in memory.
pub fn arrow_schema(columns: &[Field], zone: &Zone) -> SchemaRef {
    Arc::new(Schema::new(columns.iter().map(|column| arrow_field(column, zone)).collect::<Vec<_>>()))
}

/// A batch that knows its length even with no columns.
pub fn batch_of(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    RecordBatch::try_new_with_options(schema, columns, &RecordBatchOptions::new().with_row_count(Some(rows)))
        .or_internal()
}

/// The column type that holds values of an Arrow type, if a table can.
pub fn column_type(arrow: &ArrowType) -> Result<DataType> {
    let data_type = value_type(arrow)?;
    check_storable(&data_type).map(|()| data_type)
}

/// Refuses a type that holds a time or an interval, for which Delta has no column.
pub fn check_storable(data_type: &DataType) -> Result<()> {
    let lacked =
        [DataType::Time, DataType::Interval].into_iter().find(|lacked| data_type.contains(&|inner| inner == lacked));
    lacked.map_or(Ok(()), |lacked| Err(unstorable(&lacked.to_string())))
}

/// The type that holds values of an Arrow type.
pub fn value_type(arrow: &ArrowType) -> Result<DataType> {
    use ArrowType::*;
    Ok(match arrow {
        Null => DataType::Void,
        Boolean => DataType::Boolean,
        Int8 => DataType::Byte,
        Int16 | UInt8 => DataType::Short,
        Int32 | UInt16 => DataType::Int,
        Int64 | UInt64 => DataType::Long,
        UInt32 => DataType::Oid,
        Float16 | Float32 => DataType::Float,
        Float64 => DataType::Double,
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => {
            let precision = precision.saturating_add(scale.min(&0).unsigned_abs()).min(DataType::MAX_PRECISION);
            DataType::Decimal(precision, scale.max(&0).unsigned_abs().min(precision))
        }
        Utf8 | LargeUtf8 | Utf8View => DataType::String,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => DataType::Binary,
        Date32 | Date64 => DataType::Date,
        Timestamp(_, Some(_)) => DataType::Timestamp,
        Timestamp(_, None) => DataType::TimestampNtz,
        Dictionary(_, values) => value_type(values)?,
        Struct(_) if crate::is_variant(arrow) => DataType::Variant,
        Struct(fields) => {
            let field = |field: &Arc<ArrowField>| Ok(Field::new(field.name(), value_type(field.data_type())?));
            DataType::Struct(fields.iter().map(field).collect::<Result<_>>()?)
        }
        List(item) | LargeList(item) | FixedSizeList(item, _) => DataType::array(value_type(item.data_type())?),
        Map(entries, _) => match value_type(entries.data_type())?.parts() {
            [key, value] => DataType::map(key.data_type.clone(), value.data_type.clone()),
            _ => refuse!(Internal, "A map's entries are not pairs."),
        },
        Time32(_) | Time64(_) => DataType::Time,
        Interval(_) | Duration(_) => DataType::Interval,
        other => return Err(unstorable(&other.to_string())),
    })
}

fn unstorable(name: &str) -> levee_error::Error {
    error!(UnsupportedType, "A Delta table cannot hold a value of type {name}.").with_hint("Cast it to STRING.")
}
