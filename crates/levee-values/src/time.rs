//! Time zones, and dates and times as text.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::datatypes::DataType;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta, TimeZone};
use levee_error::{Result, error};
use serde::{Deserialize, Serialize};

/// A time zone that Arrow knows: an IANA name or an offset such as `+02:00`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Zone(Arc<str>);

impl Zone {
    /// Coordinated Universal Time.
    pub fn utc() -> Self {
        Self("UTC".into())
    }

    /// The zone whose [label](Self::label) this is.
    pub fn known(label: &str) -> Self {
        Self(label.into())
    }

    /// A value of the setting TimeZone. There `GMT-08:00` has POSIX's sign, and is east of Greenwich. JDBC sends it so.
    pub fn of_setting(name: &str) -> Result<Self> {
        let flipped = |from, to| name.strip_prefix(from).map(|digits| format!("{to}{digits}"));
        let offset = flipped("GMT-", '+').or(flipped("GMT+", '-')).filter(|offset| offset.contains(':'));
        Self::parse(offset.as_deref().unwrap_or(name))
    }

    /// Refuses a name that is no zone's.
    pub fn parse(name: &str) -> Result<Self> {
        if ["utc", "gmt", "z"].iter().any(|alias| name.eq_ignore_ascii_case(alias)) {
            return Ok(Self::utc());
        }
        rules(name).map(|_| Self(name.into()))
    }

    /// Its name in an Arrow type.
    pub fn label(&self) -> Arc<str> {
        self.0.clone()
    }
}

/// Converts between a timestamp's microseconds and what a clock on the wall shows. The default is that of UTC.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock(Option<Tz>);

impl From<Tz> for Clock {
    fn from(zone: Tz) -> Self {
        Self(Some(zone))
    }
}

impl Clock {
    /// The clock for values of a type: its zone's if it has one.
    pub fn of(data_type: &DataType) -> Result<Self> {
        let DataType::Timestamp(_, Some(zone)) = data_type else { return Ok(Self(None)) };
        rules(zone).map(Some).map(Self)
    }

    /// The clock in a zone.
    pub fn at(zone: &Zone) -> Result<Self> {
        rules(&zone.0).map(Some).map(Self)
    }

    /// Nothing if the year is out of range.
    pub fn local(&self, micros: i64) -> Option<NaiveDateTime> {
        wall_clock(micros, self.0.as_ref()).map(|(local, _)| local)
    }

    /// The seconds east of Greenwich at an instant.
    pub fn offset(&self, micros: i64) -> Option<i32> {
        wall_clock(micros, self.0.as_ref()).map(|(_, offset)| offset)
    }

    /// A time that is shown twice is the earlier one.
    pub fn micros(&self, local: NaiveDateTime) -> Option<i64> {
        self.0.as_ref().map_or(Some(local.and_utc().timestamp_micros()), |zone| instant(local, zone))
    }
}

pub(crate) fn rules(zone: &str) -> Result<Tz> {
    Tz::from_str(zone).map_err(|_| {
        error!(InvalidSetting, "There is no time zone '{zone}'.")
            .with_hint("Use a name such as 'Europe/Oslo' or an offset such as '+02:00'.")
    })
}

/// The instant that a wall clock shows. A repeated time is the earlier one; a skipped one counts from before the gap.
pub(crate) fn instant(local: NaiveDateTime, zone: &Tz) -> Option<i64> {
    let offset = zone
        .offset_from_local_datetime(&local)
        .earliest()
        .or_else(|| zone.offset_from_local_datetime(&local.checked_sub_signed(TimeDelta::days(1))?).earliest())?;
    Some(local.checked_sub_offset(offset.fix())?.and_utc().timestamp_micros())
}

/// The wall clock at an instant, and its offset in seconds.
pub(crate) fn wall_clock(micros: i64, zone: Option<&Tz>) -> Option<(NaiveDateTime, i32)> {
    let utc = DateTime::from_timestamp_micros(micros)?.naive_utc();
    let Some(offset) = zone.map(|zone| zone.offset_from_utc_datetime(&utc).fix()) else { return Some((utc, 0)) };
    Some((utc.checked_add_offset(offset)?, offset.local_minus_utc()))
}

/// A date with the year first, then perhaps a time, then perhaps a zone. Day-first and month-first dates are
/// refused, since `01/02/2026` could be either.
pub fn parse_moment(text: &str) -> Option<(NaiveDateTime, Option<Tz>)> {
    let (date, rest) = match text.split_at_checked("2026-01-31".len()) {
        Some((date, "")) if let Some(day) = parse_date(date) => return Some((day.into(), None)),
        _ => text.split_once([' ', 'T']).unwrap_or((text, "")),
    };
    let rest = rest.trim_start();
    let (time, zone) =
        rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != ':' && c != '.').unwrap_or(rest.len()));
    let time = match time {
        "" => NaiveTime::MIN,
        _ if let Some([hour, minute, second]) = three_numbers(time, 2, b':').filter(|numbers| numbers[2] < 60) => {
            NaiveTime::from_hms_opt(hour, minute, second)?
        }
        _ => ["%H:%M:%S%.f", "%H:%M"].iter().find_map(|format| NaiveTime::parse_from_str(time, format).ok())?,
    };
    let zone = match zone.trim() {
        "" => None,
        // Offsets from before standard time have seconds, which no `Tz` can hold. They are taken off the time.
        offset
            if let Some((sign @ ("+" | "-"), digits)) = offset.split_at_checked(1)
                && let Some([_, _, seconds @ 0..60]) = three_numbers(digits, 2, b':') =>
        {
            let seconds = TimeDelta::seconds(if sign == "+" { seconds.into() } else { -i64::from(seconds) });
            let local = parse_date(date)?.and_time(time).checked_sub_signed(seconds)?;
            return Some((local, Some(rules(offset.rsplit_once(':')?.0).ok()?)));
        }
        name => Some(rules(&Zone::parse(name).ok()?.0).ok()?),
    };
    Some((parse_date(date)?.and_time(time), zone))
}

/// A time of day, in microseconds.
pub(crate) fn parse_time(text: &str) -> Option<i64> {
    let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
    let time = formats.iter().find_map(|format| NaiveTime::parse_from_str(text, format).ok())?;
    let micros = ((time - NaiveTime::MIN).num_nanoseconds()? + 500) / 1000;
    (micros < 86_400_000_000).then_some(micros)
}

/// The usual spellings, `2026-01-31` and `17:45:00`, which a pattern takes ten times as long to read.
fn three_numbers(text: &str, first_digits: usize, separator: u8) -> Option<[u32; 3]> {
    let (first, &[one, a, b, other, c, d]) = text.as_bytes().split_at_checked(first_digits)? else { return None };
    let number =
        |digits: &[u8]| digits.iter().try_fold(0, |value, digit| Some(value * 10 + char::from(*digit).to_digit(10)?));
    ([one, other] == [separator; 2]).then_some([number(first)?, number(&[a, b])?, number(&[c, d])?])
}

fn parse_date(text: &str) -> Option<NaiveDate> {
    if let Some([year, month, day]) = three_numbers(text, 4, b'-') {
        return NaiveDate::from_ymd_opt(year.cast_signed(), month, day);
    }
    let year_digits = text.trim_start_matches(['+', '-']).bytes().take_while(u8::is_ascii_digit).count();
    let format = match (year_digits, text.len()) {
        (8, 8) => "%Y%m%d",
        (4.., _) if text.contains('/') => "%Y/%m/%d",
        (4.., _) => "%Y-%m-%d",
        _ => return None,
    };
    NaiveDate::parse_from_str(text, format).ok()
}
