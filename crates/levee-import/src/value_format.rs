//! How a file writes its values, and the one rule by which a text becomes a value of a scalar type.
//!
//! The rule is stricter than a cast in that it drops nothing: `1.9` is no INT, and a time other than midnight no DATE.
//! It is wider in what it reads: `1.0` is an INT, and `31-Jan-2026` a DATE. It gives up only the decimal places that a
//! DECIMAL or a TIMESTAMP lacks, the digits that a float lacks, and a TIMESTAMP_NTZ's offset. Each such row is noted,
//! but for a fraction in a float, which is seldom exact.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, BooleanArray, PrimitiveArray, StringArray, new_null_array};
use arrow::datatypes::*;
use chrono::{DateTime, NaiveDateTime, NaiveTime, Timelike};
use levee_error::{Error, Result, error};
use levee_schema::{DataType, OptionList, fold};
use levee_values::{
    Clock, DatePattern, Zone, arrow_type, from_text, parse_boolean, parse_bytea, parse_decimal, parse_moment,
    short_decimal,
};

use crate::converted::{Converted, Misfit};
use crate::dates::{Order, Spelled};
use crate::numbers::Literal;

/// What R, MySQL and spreadsheets write for a missing value.
const MISSING: [&str; 5] = ["NA", "N/A", "#N/A", "\\N", "NULL"];
/// Each whole number below this is a FLOAT.
const EXACT_IN_FLOAT: f64 = (1 << f32::MANTISSA_DIGITS) as f64;

/// The date patterns, decimal separator and time zone by which text becomes values.
#[derive(Clone, Debug)]
pub struct ValueFormat {
    date: Option<Pattern>,
    timestamp: Option<Pattern>,
    decimal_comma: bool,
    /// Whether a DATE takes the day of a timestamp, as in Postgres's COPY. That counts as rounding.
    pub truncates_to_days: bool,
    /// The zone of a timestamp that names none.
    pub zone: Zone,
}

#[derive(Clone, Debug)]
enum Pattern {
    Written(DatePattern),
    /// A count since 1970, of units that have so many decimal places down to a microsecond.
    Epoch(u8),
}

/// What a clock on the wall shows, and which clock, if the text says.
type Moment = (NaiveDateTime, Option<Clock>);

pub(crate) fn means_missing(text: &str) -> bool {
    MISSING.iter().any(|word| text.eq_ignore_ascii_case(word))
}

impl ValueFormat {
    /// Reads the options `dateFormat`, `timestampFormat` and `decimalSeparator`. Fails if one is unusable.
    pub fn new(given: OptionList<'_>, zone: Zone) -> Result<Self> {
        let pattern = |key| {
            given.text(key).map(|text| match fold(text).as_str() {
                "epoch_s" => Ok(Pattern::Epoch(6)),
                "epoch_ms" => Ok(Pattern::Epoch(3)),
                "epoch_us" => Ok(Pattern::Epoch(0)),
                _ => DatePattern::of_file(text).map(Pattern::Written),
            })
        };
        Ok(Self {
            date: pattern("dateFormat").transpose()?,
            timestamp: pattern("timestampFormat").transpose()?,
            decimal_comma: given.choice("decimalSeparator", [".", ","])? == Some(true),
            ..Self::plain(zone)
        })
    }

    /// The default way, the only one that Levee writes.
    pub fn plain(zone: Zone) -> Self {
        Self { date: None, timestamp: None, decimal_comma: false, truncates_to_days: false, zone }
    }

    /// The default way, but with these patterns for dates and for timestamps.
    pub fn with_patterns([date, timestamp]: [Option<DatePattern>; 2], zone: Zone) -> Self {
        Self { date: date.map(Pattern::Written), timestamp: timestamp.map(Pattern::Written), ..Self::plain(zone) }
    }

    /// Whether it is the default way.
    pub fn is_plain(&self) -> bool {
        self.date.is_none() && self.timestamp.is_none() && !self.decimal_comma
    }

    /// Whether it is up to a file to show how it writes the values of a type.
    pub(crate) fn leaves_dates_open(&self, to: &DataType) -> bool {
        to.is_temporal() && self.pattern(to).is_none()
    }

    fn pattern(&self, to: &DataType) -> Option<&Pattern> {
        if *to == DataType::Date { self.date.as_ref() } else { self.timestamp.as_ref() }
    }

    /// A number with a decimal point. Nothing if it has one where a comma is due, which separates thousands.
    pub(crate) fn pointed<'t>(&self, text: &'t str) -> Option<Cow<'t, str>> {
        if self.decimal_comma {
            (!text.contains('.')).then(|| text.replace(',', ".").into())
        } else {
            Some(text.into())
        }
    }

    /// DATE or TIMESTAMP, if a text fits the pattern that is given for one.
    pub(crate) fn patterned_type(&self, text: &str) -> Option<DataType> {
        let fits = |pattern: &Option<Pattern>| matches!(pattern, Some(Pattern::Written(pattern)) if pattern.parse(text, false).is_ok());
        fits(&self.date).then_some(DataType::Date).or_else(|| fits(&self.timestamp).then_some(DataType::Timestamp))
    }

    /// The same without a pattern, in any order of day and month.
    pub(crate) fn temporal_type(&self, text: &str) -> Option<DataType> {
        let has_time = match parse_moment(text) {
            Some(_) => text.contains(['-', '/']).then(|| text.contains(':'))?,
            None => {
                let spelled = Spelled::of(text)?;
                let mut readings = [Order::DayFirst, Order::MonthFirst].into_iter();
                readings.find_map(|order| parse_moment(&spelled.year_first(Some(order))?))?;
                spelled.has_time()
            }
        };
        Some(if has_time { DataType::Timestamp } else { DataType::Date }).filter(|to| self.leaves_dates_open(to))
    }

    /// Reads texts as values of a scalar type. `json` gives the value in a row as its file has it.
    pub(crate) fn parse(
        &self,
        texts: &StringArray,
        (to, order): (&DataType, Option<Order>),
        json: impl Fn(usize) -> Result<String>,
    ) -> Result<Converted> {
        let mut converted = self.values(texts, to, order)?;
        if let Some(nulls) = converted.values.logical_nulls().filter(|nulls| nulls.null_count() > texts.null_count()) {
            for row in (!nulls.inner()).set_indices().filter(|row| texts.is_valid(*row)) {
                converted.misfits.push(Misfit::unfit(row, json(row)?, self.refusal(texts.value(row), to, order)));
            }
        }
        Ok(converted)
    }

    fn values(&self, texts: &StringArray, to: &DataType, order: Option<Order>) -> Result<Converted> {
        let column = Column { texts, to: arrow_type(to, &self.zone) };
        let exact = |values: ArrayRef| Converted::fitting(values);
        Ok(match to {
            DataType::Byte => column.each::<Int8Type>(|text| self.whole(text)),
            DataType::Short => column.each::<Int16Type>(|text| self.whole(text)),
            DataType::Int => column.each::<Int32Type>(|text| self.whole(text)),
            DataType::Long => column.each::<Int64Type>(|text| self.whole(text)),
            DataType::Float => column.each::<Float32Type>(|text| self.float(text)),
            DataType::Double => column.each::<Float64Type>(|text| self.float(text)),
            DataType::Decimal(precision, scale) => {
                column.each::<Decimal128Type>(|text| decimal(&self.pointed(text)?, *precision, *scale))
            }
            DataType::Date => column.each::<Date32Type>(|text| {
                let (moment, _) = self.moment(text, to, order)?;
                let has_time = moment.time() != NaiveTime::MIN;
                (!has_time || self.truncates_to_days).then(|| (moment.date().to_epoch_days(), has_time))
            }),
            DataType::Timestamp | DataType::TimestampNtz => {
                let (session, is_instant) = (Clock::at(&self.zone)?, *to == DataType::Timestamp);
                column.each::<TimestampMicrosecondType>(|text| {
                    let (moment, named) = self.moment(text, to, order)?;
                    let clock = if is_instant { named.unwrap_or(session) } else { Clock::default() };
                    let is_moved =
                        !is_instant && named.is_some_and(|named| named.micros(moment) != session.micros(moment));
                    Some((clock.micros(moment)?, is_moved || moment.nanosecond() % 1000 != 0))
                })
            }
            DataType::Boolean => {
                exact(Arc::new(texts.iter().map(|text| parse_boolean(text?.trim())).collect::<BooleanArray>()))
            }
            DataType::Binary => {
                exact(Arc::new(texts.iter().map(|text| parse_bytea(text?).ok()).collect::<BinaryArray>()))
            }
            DataType::Void => exact(new_null_array(&column.to, texts.len())),
            _ => exact(from_text(texts, to, &self.zone)?),
        })
    }

    #[inline]
    fn whole<T: FromStr + TryFrom<i128>>(&self, text: &str) -> Option<(T, bool)> {
        let with_point = || match decimal(&self.pointed(text)?, DataType::MAX_PRECISION, 0)? {
            (value, false) => value.try_into().ok(),
            (_, true) => None,
        };
        Some((text.parse().ok().or_else(with_point)?, false))
    }

    /// Digits that are out of the type's range would read as infinity or as zero.
    fn float<T: FromStr + Copy + Into<f64>>(&self, text: &str) -> Option<(T, bool)> {
        let text = self.pointed(text)?;
        let value: T = text.parse().ok()?;
        let is_lost = match value.into() {
            0.0 => Literal::of(&text).is_none_or(|number| !number.is_zero()),
            wide => wide.is_infinite() && text.contains(|sign: char| sign.is_ascii_digit()),
        };
        let is_rounded = || text.parse::<i128>().is_ok_and(|whole| whole != value.into() as i128);
        (!is_lost).then(|| (value, value.into().abs() >= EXACT_IN_FLOAT && is_rounded()))
    }

    fn moment(&self, text: &str, to: &DataType, order: Option<Order>) -> Option<Moment> {
        let at = |micros| DateTime::from_timestamp_micros(micros).map(|moment| moment.naive_utc());
        match self.pattern(to) {
            Some(Pattern::Written(pattern)) => match pattern.parse(text, false).ok()? {
                (local, Some(place)) => Some((at(place.micros(local)?)?, Some(Clock::default()))),
                (local, None) => Some((local, None)),
            },
            Some(Pattern::Epoch(places)) => {
                let micros = parse_decimal(&self.pointed(text)?, DataType::MAX_PRECISION, places.cast_signed())?;
                Some((at(micros.try_into().ok()?)?, Some(Clock::default())))
            }
            None => {
                let (moment, zone) =
                    parse_moment(text).or_else(|| parse_moment(&Spelled::of(text)?.year_first(order)?))?;
                Some((moment, zone.map(Clock::from)))
            }
        }
    }

    /// Why a text is no value of a type, with the option that would make it one.
    fn refusal(&self, written: &str, to: &DataType, order: Option<Order>) -> Error {
        let (text, is_date) = (written.trim(), *to == DataType::Date);
        let (option, example) =
            if is_date { ("dateFormat", "dd/MM/yyyy") } else { ("timestampFormat", "dd/MM/yyyy HH:mm") };
        let invalid = error!(CastInvalidInput, "'{written:.100}' is not a value of type {to}.");
        let number = self.pointed(text).filter(|text| Literal::of(text).is_some());
        let hint = match self.pattern(to).filter(|_| to.is_temporal()) {
            _ if means_missing(text) => format!(
                "If it stands for NULL in CSV, set the option nullValue to '{text}'. COPY FROM STDIN calls that option NULL."
            ),
            _ if is_date && self.moment(text, to, order).is_some() => {
                "A DATE would lose its time of day. Load it into a TIMESTAMP, or cast it in a select list.".to_owned()
            }
            Some(Pattern::Written(pattern)) => return pattern.parse(text, false).err().unwrap_or(invalid),
            Some(Pattern::Epoch(_)) => format!("By the option {option}, it must be a count since 1970."),
            None if to.is_temporal() && number.is_some() => {
                format!(
                    "If it counts milliseconds or seconds since 1970, set the option {option} to 'epoch_ms' or 'epoch_s'."
                )
            }
            None if to.is_temporal() => {
                format!("If it is a date that exists, set the option {option} to how it is written, as in '{example}'.")
            }
            None if to.is_float() && number.is_some() => {
                return error!(CastOverflow, "{text:.100} is out of range for {to}.");
            }
            None if to.integer_digits().is_some()
                && number.as_deref().and_then(Literal::of).is_some_and(|number| !number.fits_scale(0)) =>
            {
                "It would lose its fraction. Load it into a DECIMAL or a DOUBLE, or cast it in a select list."
                    .to_owned()
            }
            None if to.is_number() && self.decimal_comma && text.contains('.') => {
                "Write it with a decimal comma, and leave thousands separators out.".to_owned()
            }
            None if to.is_number() && !self.decimal_comma && text.contains(',') => {
                "Leave thousands separators out. For a decimal comma, set the option decimalSeparator to ','."
                    .to_owned()
            }
            None => return invalid,
        };
        invalid.with_hint(hint)
    }
}

/// The unscaled value, and whether it is rounded.
#[inline]
fn decimal(text: &str, precision: u8, scale: u8) -> Option<(i128, bool)> {
    let any = || Some((parse_decimal(text, precision, scale.cast_signed())?, !Literal::of(text)?.fits_scale(scale)));
    short_decimal(text, precision, scale.cast_signed()).map(|exact| (exact, false)).or_else(any)
}

/// As `trim`, but quick for the many values that have no space.
#[inline]
fn trimmed(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] | [b'!'..=b'~'] => text,
        _ => text.trim(),
    }
}

struct Column<'a> {
    texts: &'a StringArray,
    to: arrow::datatypes::DataType,
}

impl Column<'_> {
    /// `parse` gives a value, and whether it is rounded.
    fn each<T: ArrowPrimitiveType>(&self, parse: impl Fn(&str) -> Option<(T::Native, bool)>) -> Converted {
        let mut rounded = Vec::new();
        let value = |(row, text): (usize, Option<&str>)| {
            let (value, is_rounded) = parse(trimmed(text?))?;
            rounded.extend(is_rounded.then_some(row));
            Some(value)
        };
        let values: PrimitiveArray<T> = self.texts.iter().enumerate().map(value).collect();
        Converted { rounded, ..Converted::fitting(Arc::new(values.with_data_type(self.to.clone()))) }
    }
}
