//! Values that arrive in binary format. They become Postgres's text, so that both formats are judged by one parser.

use arrow::datatypes::IntervalMonthDayNano;
use bytes::Buf;
use chrono::{DateTime, NaiveDate};
use levee_error::{Result, error};
use levee_schema::DataType;
use levee_values::{interval_text, time_text};

use super::format::{EPOCH_DAYS, EPOCH_MICROS, declared_type, utf8};
use super::numeric;
use crate::types::{JSONB, UUID};

pub(crate) fn binary_to_text(bytes: &[u8], oid: u32) -> Result<String> {
    let text = match declared_type(oid)? {
        _ if oid == UUID => uuid::Uuid::from_slice(bytes).ok().map(|id| id.to_string()),
        _ if oid == JSONB => bytes.strip_prefix(&[1]).map(utf8).transpose()?.map(str::to_owned),
        Some(DataType::Array(_)) => array(bytes).transpose()?,
        Some(scalar) if !scalar.is_text() => fixed(bytes, &scalar),
        _ => Some(utf8(bytes)?.to_owned()),
    };
    text.ok_or_else(|| {
        error!(BadBinaryValue, "{} bytes are not a value of the type of OID {oid} that Levee can hold.", bytes.len())
    })
}

fn fixed(bytes: &[u8], data_type: &DataType) -> Option<String> {
    let moment =
        || DateTime::from_timestamp_micros(i64::from_be_bytes(bytes.try_into().ok()?).checked_add(EPOCH_MICROS)?);
    Some(match data_type {
        DataType::Boolean => (u8::from_be_bytes(bytes.try_into().ok()?) != 0).to_string(),
        DataType::Short => i16::from_be_bytes(bytes.try_into().ok()?).to_string(),
        DataType::Int => i32::from_be_bytes(bytes.try_into().ok()?).to_string(),
        DataType::Oid => u32::from_be_bytes(bytes.try_into().ok()?).to_string(),
        DataType::Long => i64::from_be_bytes(bytes.try_into().ok()?).to_string(),
        DataType::Float => format!("{:e}", f32::from_be_bytes(bytes.try_into().ok()?)),
        DataType::Double => format!("{:e}", f64::from_be_bytes(bytes.try_into().ok()?)),
        DataType::Decimal(..) => numeric::read(bytes)?,
        DataType::Date => {
            NaiveDate::from_epoch_days(i32::from_be_bytes(bytes.try_into().ok()?).checked_add(EPOCH_DAYS)?)?.to_string()
        }
        DataType::Time => time_text(u64::from_be_bytes(bytes.try_into().ok()?)),
        DataType::Interval => {
            let mut parts = Some(bytes).filter(|bytes| bytes.len() == 16)?;
            let (micros, days, months) = (parts.get_i64(), parts.get_i32(), parts.get_i32());
            interval_text(IntervalMonthDayNano::new(months, days, micros.checked_mul(1000)?))
        }
        DataType::Timestamp => moment()?.to_string(),
        DataType::TimestampNtz => moment()?.naive_utc().to_string(),
        _ => std::iter::once("\\x".to_owned()).chain(bytes.iter().map(|byte| format!("{byte:02x}"))).collect(),
    })
}

/// Nothing unless the bytes are an array of at most one dimension.
fn array(mut bytes: &[u8]) -> Option<Result<String>> {
    let (dimensions, _has_nulls, element) =
        (bytes.try_get_i32().ok()?, bytes.try_get_i32().ok()?, bytes.try_get_u32().ok()?);
    if matches!(declared_type(element), Ok(Some(DataType::Array(_)))) {
        return None;
    }
    let count = match dimensions {
        0 => 0,
        1 => (bytes.try_get_i32().ok()?, bytes.try_get_i32().ok()?).0,
        _ => return None,
    };
    let mut items = Vec::new();
    for _ in 0..count {
        items.push(match usize::try_from(bytes.try_get_i32().ok()?) {
            Ok(length) => binary_to_text(bytes.split_off(..length)?, element)
                .map(|text| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))),
            Err(_) => Ok("NULL".to_owned()),
        });
    }
    bytes.is_empty().then(|| Ok(format!("{{{}}}", items.into_iter().collect::<Result<Vec<_>>>()?.join(","))))
}
