//! Intervals as text, in Postgres's notation: `1 year 2 mons 3 days 04:05:06.7`.
//!
//! An interval is months, days and a time. A fraction spills downwards, at 30 days a month and 24 hours a day, and
//! nothing is carried upwards: `1.5 weeks` is 10 days and 12 hours, and `36 hours` has no day.

use std::sync::LazyLock;

use arrow::datatypes::IntervalMonthDayNano;
use regex::Regex;

use crate::Unit;

/// The nanoseconds in a day.
pub const DAY_NANOS: i64 = 86_400_000_000_000;
const DAY_MICROS: f64 = (DAY_NANOS / 1000) as f64;

/// What follows an interval's text, as `DAY TO SECOND` does.
#[derive(Clone, Copy, Debug)]
pub struct Fields {
    /// The first unit, if one is given.
    pub first: Option<Unit>,
    /// The unit of a number that names none. Smaller parts are dropped, unless it is the second.
    pub last: Unit,
}

impl Fields {
    /// For a text that nothing follows.
    pub const ANY: Self = Self { first: None, last: Unit::Second };
}

/// The interval of so many months, days and microseconds, if that is in range.
pub fn fractional_interval(months: f64, days: f64, micros: f64) -> Option<IntervalMonthDayNano> {
    // Rounded, so that a third of 90 days is not a hair under 30.
    let days = ((days + months.fract() * 30.0) * 1e12).round() / 1e12;
    let micros = (micros + days.fract() * DAY_MICROS).round_ties_even();
    let whole = |part: f64| Some(part.trunc()).filter(|whole| whole.abs() <= i32::MAX.into()).map(|whole| whole as i32);
    let nanos = (micros.is_finite().then_some(micros as i64))?.checked_mul(1000)?;
    Some(IntervalMonthDayNano::new(whole(months)?, whole(days)?, nanos))
}

/// Reads counts with units, `years-months`, `hours:minutes:seconds` and a last `ago`, or ISO 8601's `P1Y2M3DT4H`.
pub fn parse_interval(text: &str, fields: Fields) -> Option<IntervalMonthDayNano> {
    let text = text.replace('@', " ").trim().to_ascii_lowercase();
    let span = match text.strip_prefix('p') {
        Some(designators) => iso(designators)?,
        None if let Some(past) = text.strip_suffix("ago") => words(past, fields)?.checked_neg()?,
        None => words(&text, fields)?,
    };
    Some(truncated_interval(span, fields.last))
}

/// A signed number or a group of them, and the word after it.
static PART: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"^[\s,]*([+-]?)\s*(\d+-\d+|\d+:\d+(?::\d+)?(?:\.\d*)?|\d+\.?\d*|\.\d+)\s*([a-z]*)\s*").ok()
});

fn parts(mut text: &str) -> Option<Vec<[&str; 3]>> {
    let mut parts = Vec::new();
    while !text.is_empty() {
        let (whole, groups) = PART.as_ref()?.captures(text)?.extract();
        parts.push(groups);
        text = &text[whole.len()..];
    }
    Some(parts)
}

fn words(text: &str, fields: Fields) -> Option<IntervalMonthDayNano> {
    let parts = parts(text).filter(|parts| !parts.is_empty())?;
    let mut sum = IntervalMonthDayNano::ZERO;
    for (at, [sign, number, word]) in parts.iter().enumerate() {
        let unit = match parts.get(at + 1) {
            _ if !word.is_empty() => Unit::named(word),
            None => Some(fields.last),
            Some([_, next, _]) => (next.contains(':') || fields.last == Unit::Hour).then_some(Unit::Day),
        };
        let part = match number.split_once('-') {
            _ if number.contains([':', '-']) && !word.is_empty() => return None,
            _ if number.contains(':') => clock(number, fields)?,
            Some((years, months)) if months.parse::<u8>().ok()? < 12 => {
                count(years, Unit::Year)?.checked_add(count(months, Unit::Month)?)?
            }
            _ => count(number, unit?)?,
        };
        sum = if *sign == "-" { sum.checked_sub(part) } else { sum.checked_add(part) }?;
    }
    Some(sum)
}

/// Two numbers are hours and minutes, unless the second has a fraction or the fields are MINUTE TO SECOND.
fn clock(text: &str, fields: Fields) -> Option<IntervalMonthDayNano> {
    let numbers: Vec<_> = text.split(':').collect();
    let from_minutes = text.contains('.') || (fields.first == Some(Unit::Minute) && fields.last == Unit::Second);
    let units = &[Unit::Hour, Unit::Minute, Unit::Second][usize::from(numbers.len() == 2 && from_minutes)..];
    let in_range = numbers[1..].iter().all(|number| number.parse::<f64>().is_ok_and(|number| number < 60.0));
    let mut counts = numbers.iter().zip(units).map(|(number, unit)| count(number, *unit));
    counts.try_fold(IntervalMonthDayNano::ZERO, |sum, part| sum.checked_add(part?)).filter(|_| in_range)
}

fn iso(designators: &str) -> Option<IntervalMonthDayNano> {
    let (date, time) = designators.split_once('t').unwrap_or((designators, ""));
    let (date, time) = (&with_designators(date, '-', "ymd"), &with_designators(time, ':', "hms"));
    let date =
        parts(date)?.into_iter().map(|[sign, number, word]| [sign, number, if word == "m" { "mon" } else { word }]);
    let mut all = date.chain(parts(time)?).peekable();
    all.peek()?;
    all.try_fold(IntervalMonthDayNano::ZERO, |sum, [sign, number, word]| {
        sum.checked_add(count(&format!("{sign}{number}"), Unit::named(word)?)?)
    })
}

/// ISO 8601's other form, `0002-10-15` or `103020`, with a letter after each number.
fn with_designators(text: &str, separator: char, letters: &str) -> String {
    let numbers: Vec<_> = match text.len().checked_sub(4) {
        _ if text.contains(char::is_alphabetic) || text.is_empty() => return text.to_owned(),
        Some(first)
            if text.len() == if separator == '-' { 8 } else { 6 } && text.bytes().all(|byte| byte.is_ascii_digit()) =>
        {
            vec![&text[..first], &text[first..first + 2], &text[first + 2..]]
        }
        _ => text.split(separator).collect(),
    };
    numbers
        .iter()
        .zip(letters.chars().chain(std::iter::repeat('?')))
        .map(|(number, letter)| format!("{number}{letter}"))
        .collect()
}

fn count(number: &str, unit: Unit) -> Option<IntervalMonthDayNano> {
    let number: f64 = number.parse().ok()?;
    match (unit, unit.months()) {
        (Unit::Month, _) => fractional_interval(number, 0.0, 0.0),
        (_, Some(months)) => fractional_interval((number * f64::from(months)).round_ties_even(), 0.0, 0.0),
        (Unit::Week, _) => fractional_interval(0.0, number * 7.0, 0.0),
        (Unit::Day, _) => fractional_interval(0.0, number, 0.0),
        _ => fractional_interval(0.0, 0.0, number * unit.micros()? as f64),
    }
}

/// An interval without its parts below a unit, unless that is the second.
pub fn truncated_interval(
    IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano,
    last: Unit,
) -> IntervalMonthDayNano {
    match (last, last.micros()) {
        _ if let Some(length) = last.months() => IntervalMonthDayNano::new(months / length * length, 0, 0),
        (Unit::Day, _) => IntervalMonthDayNano::new(months, days, 0),
        (Unit::Hour | Unit::Minute, Some(length)) => {
            IntervalMonthDayNano::new(months, days, nanoseconds - nanoseconds % (length * 1000))
        }
        _ => IntervalMonthDayNano::new(months, days, nanoseconds),
    }
}

/// An interval as Postgres prints it.
pub fn interval_text(IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano) -> String {
    let (mut words, mut after_negative) = (Vec::new(), false);
    for (count, unit) in
        [(months / 12, "year"), (months % 12, "mon"), (days, "day")].into_iter().filter(|(count, _)| *count != 0)
    {
        let (sign, plural) = (if after_negative && count > 0 { "+" } else { "" }, if count == 1 { "" } else { "s" });
        words.push(format!("{sign}{count} {unit}{plural}"));
        after_negative = count < 0;
    }
    if nanoseconds != 0 || words.is_empty() {
        let sign = match (nanoseconds < 0, after_negative) {
            (true, _) => "-",
            (_, true) => "+",
            _ => "",
        };
        words.push(format!("{sign}{}", time_text(nanoseconds.unsigned_abs() / 1000)));
    }
    words.join(" ")
}

/// Microseconds as `04:05:06.7`.
pub fn time_text(micros: u64) -> String {
    let (seconds, fraction) = (micros / 1_000_000, format!(".{:06}", micros % 1_000_000));
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_read_and_printed_as_postgres_does() {
        let cases = [
            ("1.5 weeks", "10 days 12:00:00"),
            ("1.5 months", "1 mon 15 days"),
            ("@ 1 day 2 hours ago", "-1 days -02:00:00"),
            ("-1 +02:03", "-1 days +02:03:00"),
            ("1-2 3 4:05:06.7", "1 year 2 mons 3 days 04:05:06.7"),
            ("P1Y2M3DT4H5M6S", "1 year 2 mons 3 days 04:05:06"),
            ("36h", "36:00:00"),
            ("90", "00:01:30"),
        ];
        for (written, printed) in cases {
            assert_eq!(parse_interval(written, Fields::ANY).map(interval_text).as_deref(), Some(printed), "{written}");
        }
        for written in ["", "day", "1 fortnight", "1:61", "P", "3000000000 days", "1 2"] {
            assert_eq!(parse_interval(written, Fields::ANY), None, "{written}");
        }
    }
}
