//! Dates as people write them: `31-Jan-2026`, `Feb 3, 2026 5:45 PM`, `31.01.2026`, `1/31/2026`.
//!
//! A month's name leaves no doubt. Of two numbers before the year either may be the day, so a column is read in the
//! one order that all its values allow: `31/01/2026` settles `01/02/2026` as the first of February.

use chrono::{Datelike, NaiveDate, NaiveTime};
use levee_error::{Result, error};
use serde::{Deserialize, Serialize};

/// `%B` takes a month's whole name and its short one, and a space takes any number of spaces.
const PATTERNS: [&str; 13] = [
    "%d-%B-%Y",
    "%d %B %Y",
    "%d/%B/%Y",
    "%d. %B %Y",
    "%d %B, %Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%B-%d-%Y",
    "%A, %d %B %Y",
    "%A, %B %d, %Y",
    "%Y-%B-%d",
    "%Y-%m-%d",
    "%Y/%m/%d",
];
const MAX_LENGTH: usize = 64;

/// Which of the two numbers before the year is the day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Order {
    DayFirst,
    MonthFirst,
}

/// A date that does not start with its year, and what follows it.
pub(crate) struct Spelled<'a> {
    day_first: Option<NaiveDate>,
    month_first: Option<NaiveDate>,
    time: &'a str,
}

/// What the values of one column of one file say of their order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Evidence {
    /// A value that can be read only with the day first.
    day_first: Option<String>,
    month_first: Option<String>,
    /// One that can be read as two different days.
    either: Option<String>,
}

impl<'a> Spelled<'a> {
    /// Nothing if no reading of the text is a date. A year has four digits, since two leave the century open.
    pub(crate) fn of(text: &'a str) -> Option<Self> {
        let named = || {
            let mut readings = PATTERNS.iter().filter_map(|pattern| NaiveDate::parse_and_remainder(text, pattern).ok());
            let (day, time) = readings.find(|(day, _)| (1000..=9999).contains(&day.year()))?;
            Some(Self { day_first: Some(day), month_first: Some(day), time })
        };
        let spelled = Self::numeric(text).or_else(|| (text.len() <= MAX_LENGTH).then(named)?)?;
        let time = spelled.time.trim_start_matches([',', ' ', 'T']);
        (time.is_empty() || time.len() < spelled.time.len()).then_some(Self { time, ..spelled })
    }

    fn numeric(text: &'a str) -> Option<Self> {
        let number = |digits: &str| digits.bytes().all(|digit| digit.is_ascii_digit()).then(|| digits.parse().ok())?;
        let separator = text.chars().take(3).find(|sign| ['/', '.', '-'].contains(sign))?;
        let (first, rest) = text.split_once(separator)?;
        let (second, rest) = rest.split_once(separator).filter(|(second, _)| second.len() <= 2)?;
        let (year, time) = rest.split_at_checked(4)?;
        let (first, second, year): (u32, u32, u32) = (number(first)?, number(second)?, number(year)?);
        let [day_first, month_first] = [(second, first), (first, second)]
            .map(|(month, day)| NaiveDate::from_ymd_opt(year.cast_signed(), month, day));
        day_first.or(month_first).map(|_| Self { day_first, month_first, time })
    }

    pub(crate) fn has_time(&self) -> bool {
        !self.time.is_empty()
    }

    /// The same moment with the year first. Nothing if it has no reading in that order, or two in an unknown one.
    pub(crate) fn year_first(&self, order: Option<Order>) -> Option<String> {
        let day = match (order, self.day_first, self.month_first) {
            (Some(Order::DayFirst), day, _) | (Some(Order::MonthFirst), _, day) => day?,
            (None, Some(one), Some(other)) if one != other => return None,
            (None, one, other) => one.or(other)?,
        };
        let twelve_hours = |pattern: &&str| NaiveTime::parse_and_remainder(self.time, pattern).ok();
        Some(match ["%I:%M:%S%.f %p", "%I:%M %p"].iter().find_map(twelve_hours) {
            Some((time, zone)) => format!("{day} {time}{zone}"),
            None => format!("{day} {}", self.time),
        })
    }
}

impl Evidence {
    pub(crate) fn observe(&mut self, text: &str) {
        let example = match Spelled::numeric(text).map(|spelled| (spelled.day_first, spelled.month_first)) {
            Some((Some(_), None)) => &mut self.day_first,
            Some((None, Some(_))) => &mut self.month_first,
            Some((one, other)) if one != other => &mut self.either,
            _ => return,
        };
        example.get_or_insert_with(|| text.to_owned());
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.day_first = self.day_first.take().or(other.day_first);
        self.month_first = self.month_first.take().or(other.month_first);
        self.either = self.either.take().or(other.either);
    }

    /// The one order that the values allow, if they show one.
    pub(crate) fn order(&self) -> Option<Order> {
        match (&self.day_first, &self.month_first) {
            (Some(_), None) => Some(Order::DayFirst),
            (None, Some(_)) => Some(Order::MonthFirst),
            _ => None,
        }
    }

    /// A value with two readings, unless another settles which is meant.
    pub(crate) fn doubt(&self) -> Option<&str> {
        self.either.as_deref().filter(|_| self.order().is_none())
    }

    /// Two values that no one order reads.
    pub(crate) fn conflict(&self) -> Option<(&str, &str)> {
        self.day_first.as_deref().zip(self.month_first.as_deref())
    }

    /// Refuses values that do not show how to read them.
    pub(crate) fn check(&self, column: &dyn std::fmt::Display, is_date: bool) -> Result<()> {
        let refusal = match (self.conflict(), self.doubt()) {
            (Some((one, other)), _) => {
                error!(CastInvalidInput, "In `{column}`, '{one}' has the day first and '{other}' the month.")
            }
            (_, Some(either)) => {
                error!(
                    CastInvalidInput,
                    "In `{column}`, '{either}' may have the day or the month first, and no value shows which."
                )
            }
            _ => return Ok(()),
        };
        let (option, time) = if is_date { ("dateFormat", "") } else { ("timestampFormat", " HH:mm") };
        Err(refusal.with_hint(format!("Set the option {option}, as in 'dd/MM/yyyy{time}' or 'M/d/yyyy{time}'.")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_has_one_reading_or_none() {
        let read = |text, order| Spelled::of(text).and_then(|spelled| spelled.year_first(order));
        let january = ["31-Jan-2026", "31 january 2026", "31JAN2026", "Jan 31, 2026", "Sat, 31 Jan 2026", "1/31/2026"];
        for text in january {
            assert_eq!(read(text, None).as_deref(), Some("2026-01-31 "), "{text}");
        }
        assert_eq!(read("1.2.2026, 5:45 PM", Some(Order::DayFirst)).as_deref(), Some("2026-02-01 17:45:00"));
        for text in ["01/02/2026", "31-Jan-26", "31/01/20261", "13/13/2026", "Sun, 31 Jan 2026", "31.01/2026"] {
            assert_eq!(read(text, None), None, "{text}");
        }
        assert_eq!(read("31/01/2026", Some(Order::MonthFirst)), None);
    }
}
