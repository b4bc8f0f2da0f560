//! Old dates in the files that Spark has written with the Julian calendar.
//!
//! Spark 2, and later ones in their legacy mode, count the days before 1582-10-15 by that calendar. There 0001-01-01 is
//! day -719164, and in Parquet's own it is day -719162. Such a file says so in its footer. Before 1900, its timestamps
//! also follow Java's old rules for the writer's time zone, which Levee has only for UTC.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Date32Type, TimestampMicrosecondType};
use chrono::NaiveDate;
use levee_error::{Result, error};
use levee_values::{Leaf, read_as};
use parquet::basic::Type;
use parquet::file::metadata::FileMetaData;

const FIRST_GREGORIAN_DAY: i32 = -141_427;
const FIRST_MICROS_OF_1900: i64 = -2_208_988_800_000_000;
const DAY_MICROS: i64 = 86_400_000_000;

/// How a file's values are read, or nothing if it has the usual calendar.
pub(crate) fn julian_reader(file: &FileMetaData) -> Option<Leaf> {
    let note = |key: &str| {
        file.key_value_metadata()?.iter().find(|pair| pair.key.strip_prefix("org.apache.spark.") == Some(key))
    };
    let version = note("version")?.value.as_deref()?;
    let dates = version < "3.0.0" || note("legacyDateTime").is_some();
    let instants = match file.schema_descr().columns().iter().any(|leaf| leaf.physical_type() == Type::INT96) {
        true => version < "3.1.0" || note("legacyINT96").is_some(),
        false => dates,
    };
    let in_utc = note("timeZone")
        .and_then(|zone| zone.value.as_deref())
        .is_some_and(|zone| ["UTC", "Etc/UTC", "GMT", "Z"].contains(&zone));
    match (dates, instants, in_utc) {
        (false, false, _) => None,
        (true, false, _) => Some(|values, to| read_as(&with_dates(values), to)),
        (false, true, true) => Some(|values, to| Ok(with_instants(&read_as(values, to)?))),
        (false, true, false) => Some(|values, to| since_1900(read_as(values, to)?)),
        (true, true, true) => Some(|values, to| Ok(with_instants(&read_as(&with_dates(values), to)?))),
        (true, true, false) => Some(|values, to| since_1900(read_as(&with_dates(values), to)?)),
    }
}

/// The day that has the same year, month and day of the month. February 29 of a year that lacks it is March 1.
fn gregorian(day: i32) -> Option<i32> {
    if day >= FIRST_GREGORIAN_DAY {
        return Some(day);
    }
    // Counted from March 1 of the year 0, a leap day is the last of its four years.
    let days = i64::from(day) + 719_470;
    let year = (4 * days + 3).div_euclid(1461);
    let march = NaiveDate::from_ymd_opt(year.try_into().ok()?, 3, 1)?;
    i32::try_from(i64::from(Date32Type::from_naive_date(march)) + days - (1461 * year).div_euclid(4)).ok()
}

fn with_dates(values: &ArrayRef) -> ArrayRef {
    let Some(days) = values.as_primitive_opt::<Date32Type>() else { return values.clone() };
    Arc::new(days.unary::<_, Date32Type>(|day| gregorian(day).unwrap_or(day)))
}

fn instants(values: &ArrayRef) -> Option<&arrow::array::TimestampMicrosecondArray> {
    values.as_primitive_opt().filter(|_| matches!(values.data_type(), DataType::Timestamp(_, Some(_))))
}

fn with_instants(values: &ArrayRef) -> ArrayRef {
    let Some(stored) = instants(values) else { return values.clone() };
    let shifted = |micros: i64| {
        let day = micros.div_euclid(DAY_MICROS) as i32;
        micros.saturating_add(i64::from(gregorian(day).unwrap_or(day) - day) * DAY_MICROS)
    };
    Arc::new(stored.unary::<_, TimestampMicrosecondType>(shifted).with_timezone_opt(stored.timezone()))
}

fn since_1900(values: ArrayRef) -> Result<ArrayRef> {
    if instants(&values).and_then(arrow::compute::min).is_some_and(|least| least < FIRST_MICROS_OF_1900) {
        return Err(error!(Unsupported, "A file holds a time before 1900 in Spark's legacy calendar, and not in UTC.")
            .with_hint(
                "Rewrite it in Spark, with datetimeRebaseModeInWrite and int96RebaseModeInWrite set to CORRECTED.",
            ));
    }
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_julian_day_keeps_its_name() {
        // Spark's table of differences, in RebaseDateTime: the first day of each span, and what is added to it.
        let spans = [
            (-719_164, 2),
            (-682_945, 1),
            (-646_420, 0),
            (-609_895, -1),
            (-536_845, -2),
            (-171_595, -10),
            (-141_427, 0),
        ];
        for (day, difference) in spans {
            assert_eq!(gregorian(day), Some(day + difference), "{day}");
        }
        assert_eq!(gregorian(-682_946), Some(-682_946 + 2));
        assert_eq!(gregorian(-141_428), Some(-141_428 - 10));
    }
}
