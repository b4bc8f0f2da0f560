//! Postgres's `to_char` of a date or a time.

use chrono::{Datelike, NaiveDateTime, Timelike};

use super::postgres::{Field, Part};
use crate::calendar::{MONTHS, WEEKDAYS, julian_day, ordinal_suffix, roman};

type Zone = Option<(i32, Option<String>)>;

pub(super) fn print(parts: &[Part], local: NaiveDateTime, zone: Zone) -> String {
    let spelled = |part: &Part| match part {
        Part::Text(sign, _) => sign.to_string(),
        Part::Field(field) => match number(&field.name, local) {
            Some((value, width)) => {
                let is_fraction = field.name.starts_with("FF") || matches!(&field.name[..], "MS" | "US");
                let width = if field.is_tight && !is_fraction { 0 } else { width + usize::from(value < 0) };
                with_ordinal(format!("{value:0width$}"), field)
            }
            None => word(field, local, &zone),
        },
    };
    parts.iter().map(spelled).collect()
}

fn with_ordinal(digits: String, field: &Field) -> String {
    let suffix = field.ordinal.map(|case| case.spell(ordinal_suffix(&digits)));
    digits + &suffix.unwrap_or_default()
}

/// The year before 1 is 1 BC.
fn of_era(year: i32) -> i64 {
    i64::from(if year > 0 { year } else { 1 - year })
}

/// A field that is a number, and the digits that it is padded to.
fn number(name: &str, at: NaiveDateTime) -> Option<(i64, usize)> {
    let last_digits =
        |value: i64, count: usize| (if count < 4 { value % 10_i64.pow(count as u32) } else { value }, count);
    let fraction = |digits: u32| (at.nanosecond() / 10_u32.pow(9 - digits), digits as usize);
    let (value, width) = match name {
        "YYYY" | "YYY" | "YY" | "Y" => return Some(last_digits(of_era(at.year()), name.len())),
        "IYYY" | "IYY" | "IY" | "I" => return Some(last_digits(of_era(at.iso_week().year()), name.len())),
        "CC" => return Some((((of_era(at.year()) - 1) / 100 + 1) * if at.year() > 0 { 1 } else { -1 }, 2)),
        "J" => return Some((julian_day(at.date()).into(), 0)),
        "Q" => (at.quarter(), 0),
        "MM" => (at.month(), 2),
        "WW" => (at.ordinal0() / 7 + 1, 2),
        "IW" => (at.iso_week().week(), 2),
        "W" => (at.day0() / 7 + 1, 0),
        "DDD" => (at.ordinal(), 3),
        "IDDD" => (at.iso_week().week0() * 7 + at.weekday().number_from_monday(), 3),
        "DD" => (at.day(), 2),
        "D" => (at.weekday().number_from_sunday(), 0),
        "ID" => (at.weekday().number_from_monday(), 0),
        "HH24" => (at.hour(), 2),
        "HH12" | "HH" => (at.hour12().1, 2),
        "MI" => (at.minute(), 2),
        "SS" => (at.second(), 2),
        "SSSS" | "SSSSS" => (at.num_seconds_from_midnight(), 0),
        "MS" => fraction(3),
        "US" => fraction(6),
        _ => fraction(name.strip_prefix("FF")?.parse().ok()?),
    };
    Some((value.into(), width))
}

fn word(field: &Field, at: NaiveDateTime, zone: &Zone) -> String {
    let padded = |word: &str, width: usize| format!("{word:0$}", if field.is_tight { 0 } else { width });
    let (month, weekday) = (MONTHS[at.month0() as usize], WEEKDAYS[at.weekday().num_days_from_sunday() as usize]);
    let east = zone.as_ref().map_or(0, |(east, _)| *east);
    let (sign, hours, minutes) = (if east < 0 { '-' } else { '+' }, east.abs() / 3600, east.abs() / 60 % 60);
    let offset = |width: usize| match minutes {
        0 => format!("{sign}{hours:0width$}"),
        _ => format!("{sign}{hours:0width$}:{minutes:02}"),
    };
    let either = |is_second: bool, words: [&str; 2]| words[usize::from(is_second)].to_owned();
    field.case.spell(&match &field.name[..] {
        "MONTH" => padded(month, 9),
        "MON" => month[..3].to_owned(),
        "DAY" => padded(weekday, 9),
        "DY" => weekday[..3].to_owned(),
        "RM" => padded(&roman(at.month() as usize), 4),
        "AM" | "PM" => either(at.hour12().0, ["AM", "PM"]),
        "A.M." | "P.M." => either(at.hour12().0, ["A.M.", "P.M."]),
        "AD" | "BC" => either(at.year() <= 0, ["AD", "BC"]),
        "A.D." | "B.C." => either(at.year() <= 0, ["A.D.", "B.C."]),
        "Y,YYY" => return with_ordinal(format!("{},{:03}", of_era(at.year()) / 1000, of_era(at.year()) % 1000), field),
        "TZ" => zone.as_ref().map(|(_, name)| name.clone().unwrap_or_else(|| offset(2))).unwrap_or_default(),
        "TZH" => format!("{sign}{hours:02}"),
        "TZM" => format!("{minutes:02}"),
        "OF" => offset(if field.is_tight { 0 } else { 2 }),
        _ => String::new(),
    })
}
