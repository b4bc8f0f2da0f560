//! Dates and times: their parts, and their zones.

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array, Time64MicrosecondArray};
use arrow::datatypes::{DataType as ArrowType, IntervalMonthDayNano, Time64MicrosecondType};
use chrono::{Datelike, Days, NaiveDate, NaiveDateTime, Timelike};
use levee_error::{Result, error, refuse};
use levee_values::{Clock, Place, Unit, Zone, julian_day};

use super::call::{Body, Cached, Call};
use super::intervals::{out_of_range, timestamps};

pub(super) const FUNCTIONS: &[(&str, Body)] = &[
    ("date_part", part),
    ("date_trunc", truncate),
    ("make_timestamp", make),
    ("months_between", months_between),
    ("timezone", at_zone),
    ("postgres_timezone", at_place),
    ("timestamp_micros", |call| timestamps(call, |row| Ok(Some(call.long(0, row))))),
    ("unix_micros", |call| call.map::<Int64Array, _>(|row| Ok(Some(call.micros(0, row))))),
];

fn unit(name: &str) -> Result<Unit> {
    Unit::named(name).ok_or_else(|| error!(InvalidValue, "Dates and times have no part `{name}`."))
}

fn time(call: &Call<'_>, row: usize) -> i64 {
    call.arguments[1].as_primitive::<Time64MicrosecondType>().value(row)
}

fn part(call: &Call<'_>) -> Result<ArrayRef> {
    let (of, mut units) = (call.arguments[1].data_type(), Cached::new());
    let clock = Clock::of(of)?;
    call.map::<Float64Array, _>(|row| {
        let (name, unit) = (call.text(0, row), *units.get(call.text(0, row), unit)?);
        let part = match of {
            ArrowType::Interval(_) => interval_part(unit, call.interval(1, row)),
            ArrowType::Time64(_) => time_part(unit, time(call, row)),
            _ => moment_part(unit, call.micros(1, row), clock.local(call.micros(1, row)).ok_or_else(out_of_range)?),
        };
        part.map(Some).ok_or_else(|| error!(InvalidValue, "This value has no part `{name}`."))
    })
}

fn time_part(unit: Unit, micros: i64) -> Option<f64> {
    const MINUTE: i64 = 60_000_000;
    Some(match unit {
        Unit::Epoch => micros as f64 / 1e6,
        Unit::Hour => (micros / MINUTE / 60) as f64,
        Unit::Minute => (micros / MINUTE % 60) as f64,
        Unit::Second => (micros % MINUTE) as f64 / 1e6,
        Unit::Millisecond => (micros % MINUTE) as f64 / 1e3,
        Unit::Microsecond => (micros % MINUTE) as f64,
        Unit::Nanosecond => (micros % MINUTE) as f64 * 1e3,
        _ => return None,
    })
}

fn interval_part(unit: Unit, IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano) -> Option<f64> {
    let whole = match unit {
        Unit::Epoch => {
            let days = f64::from(months / 12) * 365.25 + f64::from(months % 12) * 30.0 + f64::from(days);
            return Some(days * 86_400.0 + nanoseconds as f64 / 1e9);
        }
        Unit::Millennium => months / 12_000,
        Unit::Century => months / 1200,
        Unit::Decade => months / 120,
        Unit::Year => months / 12,
        Unit::Quarter => months % 12 / 3 + 1,
        Unit::Month => months % 12,
        Unit::Day => days,
        _ => return time_part(unit, nanoseconds / 1000),
    };
    Some(whole.into())
}

fn moment_part(unit: Unit, micros: i64, local: NaiveDateTime) -> Option<f64> {
    // Postgres has no year 0: the year before 1 is 1 BC.
    let era = |year: i32| if year > 0 { year } else { year - 1 };
    let ordinal = |years: i32| era((local.year() - 1).div_euclid(years) + 1);
    let offset = || i32::try_from((local.and_utc().timestamp_micros() - micros) / 1_000_000).ok();
    let whole = match unit {
        Unit::Epoch => return Some(micros as f64 / 1e6),
        Unit::Julian => {
            let of_day = local.and_utc().timestamp_micros().rem_euclid(86_400_000_000) as f64 / 86_400e6;
            return Some(f64::from(julian_day(local.date())) + of_day);
        }
        Unit::Millennium => ordinal(1000),
        Unit::Century => ordinal(100),
        Unit::Decade => local.year().div_euclid(10),
        Unit::Year => era(local.year()),
        Unit::IsoYear => era(local.iso_week().year()),
        Unit::Quarter => local.quarter().cast_signed(),
        Unit::Month => local.month().cast_signed(),
        Unit::Week => local.iso_week().week().cast_signed(),
        Unit::Day => local.day().cast_signed(),
        Unit::DayOfYear => local.ordinal().cast_signed(),
        Unit::DayFromSunday => local.weekday().num_days_from_sunday().cast_signed(),
        Unit::DayOfWeek => local.weekday().number_from_sunday().cast_signed(),
        Unit::IsoDayOfWeek => local.weekday().number_from_monday().cast_signed(),
        Unit::Zone => offset()?,
        Unit::ZoneHour => offset()? / 3600,
        Unit::ZoneMinute => offset()? / 60 % 60,
        _ => {
            let micros =
                i64::from(local.num_seconds_from_midnight()) * 1_000_000 + i64::from(local.nanosecond() / 1000);
            return time_part(unit, micros);
        }
    };
    Some(whole.into())
}

fn truncate(call: &Call<'_>) -> Result<ArrayRef> {
    let (clock, mut units) = (Clock::of(call.result)?, Cached::new());
    let unusable = |row| error!(InvalidValue, "This value cannot be truncated to `{}`.", call.text(0, row));
    if matches!(call.result, ArrowType::Time64(_)) {
        return call.map::<Time64MicrosecondArray, _>(|row| {
            let length = units.get(call.text(0, row), unit)?.micros().ok_or_else(|| unusable(row))?;
            Ok(Some(time(call, row) / length * length))
        });
    }
    timestamps(call, |row| {
        let (unit, micros) = (*units.get(call.text(0, row), unit)?, call.micros(1, row));
        let local = clock.local(micros).ok_or_else(out_of_range)?;
        // Within a day the offset stays, so that the second of two equal hours is not moved to the first.
        if let Some(length) = unit.micros() {
            return Ok(Some(micros - local.and_utc().timestamp_micros().rem_euclid(length)));
        }
        let first = first_day(unit, local.date()).ok_or_else(|| unusable(row))?;
        Ok(clock.micros(first.into()))
    })
}

fn first_day(unit: Unit, day: NaiveDate) -> Option<NaiveDate> {
    let year = day.year();
    match unit {
        Unit::Millennium => NaiveDate::from_ymd_opt((year - 1).div_euclid(1000) * 1000 + 1, 1, 1),
        Unit::Century => NaiveDate::from_ymd_opt((year - 1).div_euclid(100) * 100 + 1, 1, 1),
        Unit::Decade => NaiveDate::from_ymd_opt(year.div_euclid(10) * 10, 1, 1),
        Unit::Year => NaiveDate::from_ymd_opt(year, 1, 1),
        Unit::Quarter => NaiveDate::from_ymd_opt(year, day.month0() / 3 * 3 + 1, 1),
        Unit::Month => day.with_day(1),
        Unit::Week => day.checked_sub_days(Days::new(day.weekday().num_days_from_monday().into())),
        Unit::Day => Some(day),
        _ => None,
    }
}

/// Of a year, a month, a day, an hour, a minute and a second, which may be 60. A negative year is one BC.
fn make(call: &Call<'_>) -> Result<ArrayRef> {
    timestamps(call, |row| {
        let ([year, month, day, hour, minute], second) =
            ([0, 1, 2, 3, 4].map(|at| call.int(at, row)), call.double(5, row));
        let date = NaiveDate::from_ymd_opt(year + i32::from(year < 0), month.cast_unsigned(), day.cast_unsigned());
        let time = date.and_then(|date| date.and_hms_opt(hour.cast_unsigned(), minute.cast_unsigned(), 0));
        let Some(time) = time.filter(|_| (0.0..=60.0).contains(&second) && year != 0) else {
            refuse!(InvalidValue, "There is no moment {year}-{month}-{day} {hour}:{minute}:{second}.")
        };
        Ok(Some(time.and_utc().timestamp_micros() + (second * 1e6).round() as i64))
    })
}

/// Whole if both are on the same day of their months, or on the last. Otherwise a month has 31 days.
fn months_between(call: &Call<'_>) -> Result<ArrayRef> {
    let clock = Clock::of(call.arguments[0].data_type())?;
    call.map::<Float64Array, _>(|row| {
        let (end, start) =
            clock.local(call.micros(0, row)).zip(clock.local(call.micros(1, row))).ok_or_else(out_of_range)?;
        let months = f64::from((end.year() - start.year()) * 12) + f64::from(end.month()) - f64::from(start.month());
        let is_last = |moment: NaiveDateTime| moment.day() == u32::from(moment.num_days_in_month());
        let seconds = |moment: NaiveDateTime| f64::from(moment.day() * 86_400 + moment.num_seconds_from_midnight());
        let is_whole = end.day() == start.day() || is_last(end) && is_last(start);
        Ok(Some(if is_whole { months } else { months + (seconds(end) - seconds(start)) / (31.0 * 86_400.0) }))
    })
}

/// `AT TIME ZONE` under Postgres's rules for zones.
fn at_place(call: &Call<'_>) -> Result<ArrayRef> {
    let (is_instant, mut places) = (matches!(call.result, ArrowType::Timestamp(_, None)), Cached::new());
    let named =
        |name: &str| Place::named(name).ok_or_else(|| error!(InvalidSetting, "There is no time zone '{name}'."));
    timestamps(call, |row| {
        let (place, micros) = (places.get(call.text(0, row), named)?, call.micros(1, row));
        let shown = Clock::default().local(micros).ok_or_else(out_of_range)?;
        Ok(if is_instant { micros.checked_add(i64::from(place.at(shown).0) * 1_000_000) } else { place.micros(shown) })
    })
}

/// An instant becomes the wall clock in a zone, and a wall clock there the instant.
fn at_zone(call: &Call<'_>) -> Result<ArrayRef> {
    let (ArrowType::Timestamp(_, own), mut clocks) = (call.arguments[1].data_type(), Cached::new()) else {
        refuse!(Internal, "AT TIME ZONE was given no timestamp.")
    };
    let utc = Clock::default();
    timestamps(call, |row| {
        let there = clocks.get(call.text(0, row), |name| Clock::at(&Zone::parse(name)?))?;
        let (from, to) = if own.is_some() { (there, &utc) } else { (&utc, there) };
        Ok(from.local(call.micros(1, row)).and_then(|local| to.micros(local)))
    })
}
