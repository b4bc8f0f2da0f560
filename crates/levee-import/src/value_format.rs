//! How a file writes its values: parsing them, and telling their types.
//!
//! Inference never picks a type that would lose something. `7` is an INT, but `007` is a STRING, and so is a fraction
//! with more digits than a DOUBLE holds.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray, TimestampMicrosecondArray, new_null_array};
use levee_error::{Result, refuse};
use levee_schema::{DataType, OptionList};
use levee_values::{Arrow, DatePattern, Zone, arrow_type, cast, from_text, parse_moment};

/// A DOUBLE holds no more significant digits than this.
const DOUBLE_DIGITS: usize = 17;

/// The date patterns, decimal separator and time zone by which text becomes values.
#[derive(Clone, Debug)]
pub struct ValueFormat {
    date: Option<DatePattern>,
    timestamp: Option<DatePattern>,
    decimal_comma: bool,
    /// The zone of a timestamp that names none.
    pub zone: Zone,
}

impl ValueFormat {
    /// Reads the options `dateFormat`, `timestampFormat` and `decimalSeparator`. Fails if one is unusable.
    pub fn new(given: OptionList<'_>, zone: Zone) -> Result<Self> {
        let pattern = |key| given.text(key).map(DatePattern::either).transpose();
        let decimal_comma = given.choice("decimalSeparator", [".", ","])? == Some(true);
        Ok(Self { date: pattern("dateFormat")?, timestamp: pattern("timestampFormat")?, decimal_comma, zone })
    }

    /// Whether values are written in the default way, the only one that Levee writes.
    pub fn is_plain(&self) -> bool {
        self.date.is_none() && self.timestamp.is_none() && !self.decimal_comma
    }

    pub(crate) fn parse(&self, texts: &StringArray, to: &DataType) -> Result<ArrayRef> {
        let (pattern, option) =
            if *to == DataType::Date { (&self.date, "dateFormat") } else { (&self.timestamp, "timestampFormat") };
        match pattern {
            Some(pattern) if to.is_temporal() => {
                let clocks = texts.iter().map(|text| text.map(|text| pattern.parse(text)).transpose());
                cast(
                    &(Arc::new(clocks.collect::<Result<TimestampMicrosecondArray>>()?) as ArrayRef),
                    &arrow_type(to, &self.zone),
                )
            }
            _ if to.is_temporal() => from_text(texts, to, &self.zone).map_err(|bad| {
                let example = if *to == DataType::Date { "dd/MM/yyyy" } else { "dd/MM/yyyy HH:mm" };
                bad.with_hint(format!(
                    "Unless the year comes first, as in 2026-01-31, set the option {option}, as in '{example}'."
                ))
            }),
            _ if to.is_number() && self.decimal_comma => {
                let pointed = |text: &str| match text.contains('.') {
                    true => refuse!(
                        CastInvalidInput,
                        "'{text}' is not a number with a decimal comma and no thousands separator."
                    ),
                    false => Ok(text.replace(',', ".")),
                };
                from_text(
                    &texts.iter().map(|text| text.map(pointed).transpose()).collect::<Result<_>>()?,
                    to,
                    &self.zone,
                )
            }
            _ => from_text(texts, to, &self.zone).map_err(|bad| match to.is_number() && bad.hint.is_some() {
                true => bad.with_hint(
                    "Leave thousands separators out. For a decimal comma, set the option decimalSeparator to ','.",
                ),
                false => bad,
            }),
        }
    }

    /// The same, but what does not parse is NULL.
    pub(crate) fn parse_or_null(&self, texts: &StringArray, to: &DataType) -> Result<ArrayRef> {
        match (self.parse(texts, to), texts.len()) {
            (Ok(values), _) => Ok(values),
            (_, rows @ ..=1) => Ok(new_null_array(&arrow_type(to, &self.zone), rows)),
            (_, rows) => {
                let half = |start, length| self.parse_or_null(&texts.slice(start, length), to);
                arrow::compute::concat(&[&half(0, rows / 2)?, &half(rows / 2, rows - rows / 2)?]).or_internal()
            }
        }
    }

    /// The narrowest type that holds a value and loses nothing of it. `007` and `+47` are more likely codes.
    pub(crate) fn type_of(&self, text: &str) -> DataType {
        let text = text.trim();
        let fits = |pattern: &Option<DatePattern>| pattern.as_ref().is_some_and(|pattern| pattern.parse(text).is_ok());
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let point = if self.decimal_comma { ',' } else { '.' };
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once(point).unwrap_or((mantissa, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        let is_number = digits().next().is_some()
            && digits().all(|digit| digit.is_ascii_digit())
            && (whole.len() == 1 || !whole.starts_with('0'))
            && exponent.parse::<i8>().is_ok();
        match text {
            "" => DataType::Void,
            _ if fits(&self.date) => DataType::Date,
            _ if fits(&self.timestamp) => DataType::Timestamp,
            _ if is_number && whole == unsigned => match text.parse::<i32>() {
                Ok(_) => DataType::Int,
                Err(_) => integer_type(text),
            },
            _ if is_number && digits().skip_while(|digit| *digit == b'0').count() <= DOUBLE_DIGITS => DataType::Double,
            _ if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => DataType::Boolean,
            _ if !text.contains(['-', '/']) || parse_moment(text).is_none() => DataType::String,
            _ if text.len() <= "2026-01-31".len() && self.date.is_none() => DataType::Date,
            _ if text.contains(':') && self.timestamp.is_none() => DataType::Timestamp,
            _ => DataType::String,
        }
    }
}

/// The type for a whole number of any length.
pub(crate) fn integer_type(digits: &str) -> DataType {
    match digits.parse::<i64>() {
        Ok(_) => DataType::Long,
        Err(_) if digits.len() <= DataType::MAX_PRECISION.into() => DataType::Decimal(DataType::MAX_PRECISION, 0),
        Err(_) => DataType::String,
    }
}
