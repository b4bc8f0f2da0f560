//! The names and counts of the calendar that several spellings of a date share.

use chrono::{Datelike, NaiveDate};

use crate::DAY_NANOS;

pub(crate) const DAY_MICROS: i64 = DAY_NANOS / 1000;
/// The Julian day of the day before 0001-01-01.
const JULIAN_BEFORE_ERA: i32 = 1_721_425;

pub(crate) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(crate) const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// The number of a day, counted from 4714 BC.
pub fn julian_day(day: NaiveDate) -> i32 {
    day.num_days_from_ce() + JULIAN_BEFORE_ERA
}

pub(crate) fn of_julian_day(number: i32) -> Option<NaiveDate> {
    NaiveDate::from_num_days_from_ce_opt(number.checked_sub(JULIAN_BEFORE_ERA)?)
}

/// `st`, `nd`, `rd` or `th`, for a number's digits.
pub(crate) fn ordinal_suffix(digits: &str) -> &'static str {
    match digits.as_bytes() {
        [.., b'1', _] => "th",
        [.., b'1'] => "st",
        [.., b'2'] => "nd",
        [.., b'3'] => "rd",
        _ => "th",
    }
}

/// A number from 1 to 3999 in Roman numerals.
pub(crate) fn roman(number: usize) -> String {
    const DIGITS: [&str; 10] = ["", "0", "00", "000", "01", "1", "10", "100", "1000", "02"];
    let place = |(power, letters): (usize, &'static [u8])| {
        DIGITS[number / power % 10].bytes().map(|which| char::from(letters[usize::from(which - b'0')]))
    };
    [(1000, &b"MMM"[..]), (100, b"CDM"), (10, b"XLC"), (1, b"IVX")].into_iter().flat_map(place).collect()
}
