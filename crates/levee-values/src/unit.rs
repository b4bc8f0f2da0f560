//! The parts of dates, times and intervals, by the names that Postgres and Databricks have for them.

/// What `extract`, `date_trunc` and an interval count in. Those that an interval may have come first, the longest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "most names say it all")]
pub enum Unit {
    Millennium,
    Century,
    Decade,
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
    Epoch,
    Julian,
    IsoYear,
    DayOfYear,
    /// Postgres's `dow`: Sunday is 0.
    DayFromSunday,
    /// Databricks's `dayofweek`: Sunday is 1.
    DayOfWeek,
    /// Monday is 1.
    IsoDayOfWeek,
    Zone,
    ZoneHour,
    ZoneMinute,
}

impl Unit {
    /// The unit with this name or abbreviation, in any case.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.trim().to_ascii_lowercase().as_str() {
            "millennium" | "millennia" | "millenniums" | "mil" | "mils" => Self::Millennium,
            "century" | "centuries" | "cent" | "c" => Self::Century,
            "decade" | "decades" | "dec" | "decs" => Self::Decade,
            "year" | "years" | "yr" | "yrs" | "y" | "yy" | "yyyy" => Self::Year,
            "quarter" | "quarters" | "qtr" => Self::Quarter,
            "month" | "months" | "mon" | "mons" | "mm" => Self::Month,
            "week" | "weeks" | "w" => Self::Week,
            "day" | "days" | "d" | "dd" => Self::Day,
            "hour" | "hours" | "hr" | "hrs" | "h" => Self::Hour,
            "minute" | "minutes" | "min" | "mins" | "m" => Self::Minute,
            "second" | "seconds" | "sec" | "secs" | "s" => Self::Second,
            "millisecond" | "milliseconds" | "msec" | "msecs" | "mseconds" | "ms" => Self::Millisecond,
            "microsecond" | "microseconds" | "usec" | "usecs" | "useconds" | "microsec" | "us" => Self::Microsecond,
            "nanosecond" | "nanoseconds" => Self::Nanosecond,
            "epoch" => Self::Epoch,
            "julian" => Self::Julian,
            "isoyear" | "yearofweek" => Self::IsoYear,
            "doy" | "dayofyear" => Self::DayOfYear,
            "dow" => Self::DayFromSunday,
            "dayofweek" => Self::DayOfWeek,
            "isodow" | "dayofweek_iso" | "dow_iso" => Self::IsoDayOfWeek,
            "timezone" => Self::Zone,
            "timezone_hour" => Self::ZoneHour,
            "timezone_minute" => Self::ZoneMinute,
            _ => return None,
        })
    }

    /// Its length, if it is an hour or less.
    pub fn micros(self) -> Option<i64> {
        Some(match self {
            Self::Hour => 3_600_000_000,
            Self::Minute => 60_000_000,
            Self::Second => 1_000_000,
            Self::Millisecond => 1000,
            Self::Microsecond => 1,
            _ => return None,
        })
    }

    /// Its length, if it is a month or more.
    pub(crate) fn months(self) -> Option<i32> {
        Some(match self {
            Self::Millennium => 12_000,
            Self::Century => 1200,
            Self::Decade => 120,
            Self::Year => 12,
            Self::Quarter => 3,
            Self::Month => 1,
            _ => return None,
        })
    }
}
